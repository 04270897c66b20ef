//! Keeps work on large values off the threads that serve calls.

use std::sync::LazyLock;

use tokio::sync::Semaphore;

/// Up to this size, the work takes little longer than handing it to another thread.
const IN_PLACE_BYTES: usize = 32 << 10;

/// Runs work whose time grows with `bytes`.
pub async fn off_thread<T: Send + 'static>(bytes: usize, work: impl FnOnce() -> T + Send + 'static) -> T {
    // One more than the cores, so that one long job cannot hold up every short one.
    static WORKERS: LazyLock<Semaphore> =
        LazyLock::new(|| Semaphore::new(std::thread::available_parallelism().map_or(1, usize::from) + 1));
    if bytes <= IN_PLACE_BYTES {
        return work();
    }
    // The work holds its permit until it ends, even if its caller has gone.
    let turn = WORKERS.acquire().await;
    blocking(move || (work(), drop(turn)).0).await
}

pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(outcome) => outcome,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and drops this task next.
        Err(Err(_)) => std::future::pending().await,
    }
}
