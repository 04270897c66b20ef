//! Waiting for a condition, never for a length of time.

use std::time::{Duration, Instant};

const PATIENCE: Duration = Duration::from_secs(60);

/// Asks until the answer is `Some`. Fails, naming `what`, after a minute.
pub async fn eventually<T>(what: &str, mut ask: impl AsyncFnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(answer) = ask().await {
            return answer;
        }
        assert!(began.elapsed() < PATIENCE, "gave up waiting for {what}");
        tokio::time::sleep((began.elapsed() / 8).clamp(Duration::from_millis(3), Duration::from_millis(100))).await;
    }
}
