//! The signals that stop and reload a sidecar.

use std::io;

use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct Stop(Vec<Signal>);

impl Stop {
    /// Call this first: as a container's first process, we would otherwise ignore SIGTERM while starting.
    pub fn on(also: &[SignalKind]) -> io::Result<Self> {
        let kinds = [SignalKind::terminate(), SignalKind::interrupt()];
        kinds.iter().chain(also).map(|kind| signal(*kind)).collect::<Result<_, _>>().map(Self)
    }

    pub async fn requested(&mut self) {
        std::future::poll_fn(|context| match self.0.iter_mut().any(|signal| signal.poll_recv(context).is_ready()) {
            true => std::task::Poll::Ready(()),
            false => std::task::Poll::Pending,
        })
        .await;
    }
}
