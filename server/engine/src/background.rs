//! The thread that sweeps expired items, trims the change log, resumes builds and answers the control socket.

use std::io;
use std::path::Path;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use leadkey_store::Result;
use tokio::sync::oneshot;

use crate::Engine;
use crate::control::Listener;
use crate::engine::Core;

/// Stops when dropped.
pub struct Background(Option<(oneshot::Sender<()>, JoinHandle<()>)>);

impl Background {
    pub fn start(engine: Engine, directory: &Path) -> io::Result<Self> {
        let (directory, (stop, stopped)) = (directory.to_owned(), oneshot::channel());
        let (ready, started) = mpsc::channel();
        // Built on its own thread, because a runtime may not be dropped inside the caller's.
        let run = move || {
            match tokio::runtime::Builder::new_current_thread().enable_all().build() {
            Err(error) => drop(ready.send(Err(error))),
            Ok(runtime) => runtime.block_on(async {
                let listener = Listener::bind(&directory).inspect_err(|error| {
                    tracing::warn!(%error, "no control socket: commands can use the data directory only once it is closed");
                });
                drop(ready.send(Ok(())));
                chores(&engine, listener.ok(), stopped).await;
            }),
        }
        };
        let background = Self(Some((stop, thread::Builder::new().name("leadkey-chores".into()).spawn(run)?)));
        started.recv().map_err(io::Error::other)?.map(|()| background)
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

async fn chores(engine: &Engine, listener: Option<Listener>, stopped: oneshot::Receiver<()>) {
    let (core, forgets) = (&engine.core, engine.core.settings.forgets);
    let trim_interval = (core.settings.history / 4).min(Duration::from_mins(1));
    tokio::select! {
        _ = stopped => {}
        Some(never) = async { Some(listener.as_ref()?.serve(engine).await) } => match never {},
        () = repeat("sweep expired items", core.settings.ttl_sweep_interval, async || core.sweep().await), if forgets => {}
        () = repeat("trim the change log", trim_interval, async || core.trim_history().await), if forgets => {}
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
