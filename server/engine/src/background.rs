//! The thread that sweeps expired items, trims the change log and resumes interrupted builds.

use std::io;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use leadkey_store::Result;
use tokio::sync::oneshot;

use crate::Engine;
use crate::engine::Core;

/// Stops when dropped.
pub struct Background(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl Background {
    pub fn start(engine: Engine) -> io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (stop, stopped) = oneshot::channel();
        let run = move || runtime.block_on(chores(&engine.core, stopped));
        let thread = thread::Builder::new().name("leadkey-chores".into()).spawn(run)?;
        Ok(Self(Some((stop, thread))))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let Some((stop, thread)) = self.0.take() else { return };
        drop(stop);
        if thread.join().is_err() {
            tracing::error!("the engine's background thread had stopped");
        }
    }
}

async fn chores(core: &Core, stopped: oneshot::Receiver<()>) {
    let trim_interval = (core.settings.history / 4).min(Duration::from_mins(1));
    tokio::select! {
        _ = stopped => {}
        () = repeat("sweep expired items", core.settings.ttl_sweep_interval, async || core.sweep().await) => {}
        () = repeat("trim the change log", trim_interval, async || core.trim_history().await) => {}
        () = repeat("build an index", Duration::from_secs(10), async || resume_builds(core).await) => {}
    }
}

async fn repeat(what: &str, interval: Duration, chore: impl AsyncFn() -> Result<()>) {
    loop {
        if let Err(error) = chore().await {
            tracing::warn!(%error, "cannot {what}; trying again later");
        }
        tokio::time::sleep(interval).await;
    }
}

async fn resume_builds(core: &Core) -> Result<()> {
    let catalog = core.view()?.catalog.clone();
    for table in catalog.tables() {
        core.finish_building(&table.record.name).await?;
    }
    Ok(())
}
