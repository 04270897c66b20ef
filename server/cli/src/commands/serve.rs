use anyhow::Result;

use crate::config::ConfigFile;
use crate::project::Project;
use crate::reload::Reloader;
use crate::sidecar::Sidecar;
use crate::signals::Stop;
use crate::telemetry::logs::{self, LIFECYCLE};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    file: ConfigFile,
}

pub async fn run(Arguments { file }: Arguments) -> Result<()> {
    let mut stop = Stop::on(&[])?;
    let (reloader, project) = Reloader::new(move |stamps| Project::read(&file, stamps))?;
    logs::start(&project.config.log);
    let sidecar = tokio::select! {
        sidecar = Sidecar::start(project, None, async |_, _| Ok(())) => sidecar?,
        () = stop.requested() => return Ok(()),
    };
    tracing::info!(
        target: LIFECYCLE,
        grpc = %sidecar.grpc,
        admin = %sidecar.http.admin,
        metrics = sidecar.http.metrics.map(tracing::field::display),
        probes = sidecar.http.probes.map(tracing::field::display),
        threads = tokio::runtime::Handle::current().metrics().num_workers(),
        version = env!("CARGO_PKG_VERSION"),
        "ready"
    );
    sidecar.run(reloader, stop).await
}
