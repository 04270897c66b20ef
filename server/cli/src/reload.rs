//! Loading the project again when its files change or SIGHUP arrives. A load that fails changes nothing.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use leadkey_gateway::{Gateway, Parts};
use leadkey_lint::changes::Version;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::control::Deployed;
use crate::dev_data;
use crate::project::Project;
use crate::sidecar::Sidecar;
use crate::telemetry::logs::LIFECYCLE;
use crate::watch::Stamps;

const POLL: Duration = Duration::from_millis(200);
/// What a failed load lacks, such as a table or an imported file, can appear without any watched file changing.
const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

type Load = dyn Fn(&mut Stamps) -> Result<Project> + Send + Sync;

pub struct Reloader {
    load: Arc<Load>,
    hangup: Signal,
    loaded: Stamps,
    failure: Option<Failure>,
}

struct Failure {
    error: String,
    at: Instant,
    retry_after: Duration,
}

impl Reloader {
    /// Also gives the first load.
    pub fn new(load: impl Fn(&mut Stamps) -> Result<Project> + Send + Sync + 'static) -> Result<(Self, Project)> {
        let (hangup, mut loaded) = (signal(SignalKind::hangup())?, Stamps::default());
        let project = load(&mut loaded)?;
        Ok((Self { load: Arc::new(load), hangup, loaded, failure: None }, project))
    }

    pub async fn run(&mut self, sidecar: &Sidecar) -> Infallible {
        let failing = metrics::gauge!("leadkey_reload_failing");
        failing.set(0);
        loop {
            let trigger = self.trigger().await;
            let error = self.reload(sidecar).await.err().map(|error| format!("{error:#}"));
            let repeated = self.failure.take().filter(|last| trigger == "retry" && Some(&last.error) == error.as_ref());
            sidecar.wiring.notices.problem.lock().clone_from(&error);
            failing.set(u8::from(error.is_some()));
            metrics::counter!("leadkey_reloads_total", "outcome" => if error.is_some() { "failed" } else { "ok" })
                .increment(1);
            match &error {
                None => tracing::info!(target: LIFECYCLE, trigger, "reloaded"),
                Some(_) if repeated.is_some() => {}
                Some(error) if sidecar.wiring.is_dev() => {
                    eprintln!("reload failed; the old schema still serves\n{error}")
                }
                Some(error) => tracing::error!(target: LIFECYCLE, trigger, error, "reload failed"),
            }
            let retry_after = repeated.map_or(FIRST_RETRY, |last| LONGEST_RETRY.min(2 * last.retry_after));
            self.failure = error.map(|error| Failure { error, at: Instant::now(), retry_after });
        }
    }

    async fn trigger(&mut self) -> &'static str {
        let mut before = self.loaded.clone();
        loop {
            if tokio::time::timeout(POLL, self.hangup.recv()).await.is_ok() {
                return "SIGHUP";
            }
            let now = self.loaded.again();
            // Files that are still changing may be half written.
            if now != before {
                before = now;
            } else if now != self.loaded {
                return "change";
            } else if self.failure.as_ref().is_some_and(|failure| failure.at.elapsed() > failure.retry_after) {
                return "retry";
            }
        }
    }

    async fn reload(&mut self, sidecar: &Sidecar) -> Result<()> {
        let (load, mut stamps) = (self.load.clone(), self.loaded.again());
        // Compiling a schema would otherwise hold up calls on a single core.
        let (project, stamps) = tokio::task::spawn_blocking(move || (load(&mut stamps), stamps)).await?;
        self.loaded = stamps;
        let project = project?;
        let (running, newer) = (&sidecar.project.config, &project.config);
        ensure!(running.listen.tls.is_some() == newer.listen.tls.is_some(), "turning TLS on or off needs a restart");
        let (wiring, server) = (&sidecar.wiring, &sidecar.server);
        let prepared = wiring.prepare(&project).await?;
        let Parts { schema, tables, .. } = server.gateway().parts().clone();
        if let Some(rollout) = &sidecar.rollout {
            let admitted = rollout.admit(&project.layout().id, Deployed::open(&project, &wiring.backend)).await?;
            match wiring.commit(&project, prepared) {
                Ok((parts, tls)) => {
                    server.replace_tls(tls);
                    rollout.install(parts, admitted).await;
                }
                Err(error) => {
                    rollout.withdraw(admitted).await;
                    return Err(error);
                }
            }
        } else {
            server.replace_gateway(Gateway::new(wiring.commit(&project, prepared)?.0));
        }
        if wiring.is_dev()
            && let Err(error) = dev_data::follow(Version { schema: &schema, names: &tables }, &project, sidecar).await
        {
            tracing::warn!(target: LIFECYCLE, "the backfill failed: {error:#}");
        }
        let sections = running.needs_restart(newer);
        if !sections.is_empty() {
            tracing::warn!(target: LIFECYCLE, sections = sections.join(", "), "these changes wait for a restart");
        }
        Ok(())
    }
}
