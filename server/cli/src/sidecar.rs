//! A sidecar's life, from binding its ports to the end of its drain.

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use leadkey_auth::DevIssuer;
use leadkey_fleet::Fleet;
use leadkey_grpc::{Address, Listener, Options, Server};
use tokio::task::JoinHandle;

use crate::config::Config;
use crate::project::Project;
use crate::reload::Reloader;
use crate::signals::Stop;
use crate::telemetry::logs::LIFECYCLE;
use crate::telemetry::traces::Exporter;
use crate::wiring::Wiring;
use crate::{admin, commands, descriptors, telemetry};

pub struct Sidecar {
    /// As it was at the start.
    pub config: Config,
    pub wiring: Arc<Wiring>,
    pub server: Arc<Server>,
    pub grpc: Address,
    pub http: admin::Addresses,
    serving: JoinHandle<()>,
    exporter: Option<Exporter>,
    fleet: Option<Fleet>,
}

impl Sidecar {
    /// `prepare` runs once the tables are known to be there, and before the first call.
    pub async fn start(
        project: Project,
        dev: Option<DevIssuer>,
        prepare: impl AsyncFnOnce(&Project, &Wiring) -> Result<()>,
    ) -> Result<Self> {
        let metrics = telemetry::metrics::start()?;
        let (exporter, tracer) = project.config.tracing.as_ref().map(Exporter::start).transpose()?.unzip();
        let wiring = Arc::new(Wiring::new(&project, dev.as_ref()).await?);
        let (gateway, tls) = wiring.build(&project).await?;
        prepare(&project, &wiring).await?;

        let mut config = project.config;
        descriptors::fit(&mut config);
        let listen = &config.listen;
        let setting = if dev.is_some() { "--listen chooses another" } else { "listen.grpc" };
        let dev_tokens = dev.map(commands::dev::signer);
        let options = Options { limits: config.limits.clone(), reflection: listen.reflection, tracer, dev_tokens };
        let server = Server::new(gateway, tls, options);
        let listener = Listener::bind(&listen.grpc, listen.socket_mode).await;
        let listener = listener.with_context(|| format!("cannot listen on {} ({setting})", listen.grpc))?;
        // Late, since a sidecar that joins and then fails to start holds a share of every budget for a while.
        let fleet = wiring.join_fleet(&config).await?;
        let http =
            admin::serve(listen, admin::State { server: server.clone(), wiring: wiring.clone(), metrics }).await?;
        let grpc = listener.address()?;
        Ok(Self {
            serving: tokio::spawn(server.clone().run(listener)),
            config,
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
            () = tokio::time::sleep(self.config.shutdown.timeout) => Some("shutdown.timeout"),
            () = stop.requested() => Some("a second signal"),
        };
        let (calls, writes) = (self.server.calls_in_flight(), writes.len());
        self.serving.abort();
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
