//! A sidecar's life, from binding its ports to the end of its drain.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, bail};
use leadkey_auth::DevIssuer;
use leadkey_fleet::Fleet;
use leadkey_gateway::Gateway;
use leadkey_grpc::{Address, Listener, Options, Server};
use tokio::task::JoinHandle;
use tokio_util::task::AbortOnDropHandle;

use crate::config::Backend;
use crate::control::Deployed;
use crate::project::Project;
use crate::reload::Reloader;
use crate::rollout::{self, Rollout};
use crate::signals::Stop;
use crate::telemetry::logs::LIFECYCLE;
use crate::telemetry::traces::Exporter;
use crate::wiring::Wiring;
use crate::{admin, commands, descriptors, telemetry};

pub struct Sidecar {
    /// As it was at the start.
    pub project: Project,
    pub wiring: Arc<Wiring>,
    pub server: Arc<Server>,
    pub grpc: Address,
    pub http: admin::Addresses,
    /// `leadkey dev` keeps no control table on an emulator.
    pub rollout: Option<Arc<Rollout>>,
    polling: Option<AbortOnDropHandle<Infallible>>,
    serving: JoinHandle<()>,
    exporter: Option<Exporter>,
    fleet: Option<Fleet>,
}

impl Sidecar {
    /// `prepare` runs once the tables are known to be there, and before the first call.
    pub async fn start(
        mut project: Project,
        dev: Option<DevIssuer>,
        prepare: impl AsyncFnOnce(&Project, &Wiring) -> Result<()>,
    ) -> Result<Self> {
        let metrics = telemetry::metrics::start()?;
        let (exporter, tracer) = project.config.tracing.as_ref().map(Exporter::start).transpose()?.unzip();
        let wiring = Arc::new(Wiring::new(&project, dev.as_ref()).await?);
        let (mut parts, tls) = wiring.commit(&project, wiring.prepare(&project).await?)?;
        let deployed = match project.config.backend()? {
            Backend::Emulator(_) => None,
            _ => Some(rollout::patiently(async || Deployed::open(&project, &wiring.backend).await).await?),
        };
        let pulse = deployed.as_ref().map(rollout::pulse);
        parts.tenure.pulse.clone_from(&pulse);
        prepare(&project, &wiring).await?;

        descriptors::fit(&mut project.config);
        let (config, listen) = (&project.config, &project.config.listen);
        let setting = if dev.is_some() { "--listen chooses another" } else { "listen.grpc" };
        let dev_tokens = dev.map(commands::dev::signer);
        let options = Options { limits: config.limits.clone(), reflection: listen.reflection, tracer, dev_tokens };
        let server = Server::new(Gateway::new(parts), tls, options);
        let listener = Listener::bind(&listen.grpc, listen.socket_mode).await;
        let listener = listener.with_context(|| format!("cannot listen on {} ({setting})", listen.grpc))?;
        // Late, since a sidecar that joins and then fails to start holds a share of every budget for a while.
        let fleet = wiring.join_fleet(config).await?;
        let has_started = Arc::<AtomicBool>::default();
        let state =
            admin::State { server: server.clone(), wiring: wiring.clone(), metrics, has_started: has_started.clone() };
        let http = admin::serve(listen, state).await?;
        let grpc = listener.address()?;
        // Last, since taking a lease can change what other sidecars may do.
        let mut joined = None;
        if let Some((deployed, pulse)) = deployed.zip(pulse) {
            let holder = rollout::holder(&grpc, http.admin);
            match Rollout::join(server.clone(), pulse, deployed, holder, wiring.is_dev()).await {
                Ok(rollout) => joined = Some(rollout),
                Err(error) => {
                    if let Some(fleet) = fleet {
                        fleet.leave().await;
                    }
                    return Err(error);
                }
            }
        }
        let (rollout, polling) = joined.unzip();
        has_started.store(true, Ordering::Relaxed);
        Ok(Self {
            rollout,
            polling,
            serving: tokio::spawn(server.clone().run(listener)),
            project,
            wiring,
            server,
            grpc,
            http,
            exporter,
            fleet,
        })
    }

    /// Serves and reloads until told to stop. Then calls end, then started writes, then the backend is closed.
    pub async fn run(mut self, mut reloader: Reloader, mut stop: Stop) -> Result<()> {
        tokio::select! {
            never = reloader.run(&self) => match never {},
            never = self.wiring.collect() => match never {},
            () = stop.requested() => {}
        }
        self.server.drain();
        tracing::info!(target: LIFECYCLE, calls = self.server.calls_in_flight(), "draining");
        let writes = &self.wiring.writes;
        let drained = async {
            let _ = (&mut self.serving).await;
            writes.close();
            writes.wait().await;
        };
        let cut_short = tokio::select! {
            () = drained => None,
            () = tokio::time::sleep(self.project.config.shutdown.timeout) => Some("shutdown.timeout"),
            () = stop.requested() => Some("a second signal"),
        };
        let (calls, writes) = (self.server.calls_in_flight(), writes.len());
        self.serving.abort();
        drop(self.polling.take());
        // A write that is still on its way must not land after the others have moved on.
        if let Some(rollout) = self.rollout.filter(|_| writes == 0) {
            rollout.leave().await;
        }
        if let Some(fleet) = self.fleet {
            fleet.leave().await;
        }
        self.wiring.close();
        if let Some(exporter) = self.exporter {
            exporter.flush().await;
        }
        if calls + writes > 0
            && let Some(cause) = cut_short
        {
            bail!("{cause} ended the drain with {calls} calls and {writes} writes unfinished");
        }
        tracing::info!(target: LIFECYCLE, "stopped");
        Ok(())
    }
}
