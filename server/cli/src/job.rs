//! What the long commands share: their options, and running on a [`Job`].

use std::num::NonZeroU32;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow};
use leadkey_ops::{Checkpoint, Job, Limits, Rate, Usage};
use serde::Serialize;
use serde_json::{Value, json};

use crate::backend::Backend;
use crate::config::{self, ConfigFile};
use crate::progress::{note, reporter};
use crate::project::Project;

#[derive(clap::Args)]
pub struct JobArguments {
    #[command(flatten)]
    pub file: ConfigFile,
    /// Go on from where the same command was interrupted, or start if it was not
    #[arg(long)]
    resume: bool,
    /// Where the command keeps its place [default: a file under ~/.local/state/leadkey]
    #[arg(long, value_name = "FILE")]
    checkpoint: Option<PathBuf>,
    /// Print JSON, one object a line
    #[arg(long)]
    pub json: bool,
}

#[derive(clap::Args)]
pub struct Reads {
    /// Parts of a table to read side by side
    #[arg(long, value_name = "COUNT", default_value = "4", value_parser = segments)]
    pub segments: NonZeroU32,
    /// On each table, or `unlimited` [default: on DynamoDB a quarter of its capacity, up to 1000]
    #[arg(long = "read-units-per-second", value_name = "UNITS")]
    pub read: Option<Rate>,
}

#[derive(clap::Args)]
pub struct Writes {
    /// On each table, or `unlimited` [default: on DynamoDB a quarter of its capacity, up to 500]
    #[arg(long = "write-units-per-second", value_name = "UNITS")]
    pub write: Option<Rate>,
}

fn segments(text: &str) -> Result<NonZeroU32> {
    text.parse().ok().filter(|count: &NonZeroU32| count.get() <= 256).context("give a number from 1 to 256")
}

impl JobArguments {
    pub async fn open(&self) -> Result<(Project, Backend)> {
        let project = Project::read(&self.file, &mut Default::default())?;
        let backend = Backend::attach(&project.config).await?;
        Ok((project, backend))
    }

    /// `command` is all that tells this job from another on the same backend.
    pub async fn run<T>(
        &self,
        (project, backend): (&Project, &Backend),
        command: Value,
        limits: Limits,
        work: impl AsyncFnOnce(&Job<'_>) -> leadkey_ops::Result<T>,
    ) -> Result<(T, Usage)> {
        let mut report = reporter();
        let job = (Job::new(&*backend.store).limited(&*backend.admin, limits))
            .with_objects(crate::objects::offloaded(project, backend).await?)
            .resumable(self.checkpoint(project, backend, command)?)
            .reporting(move |progress| report(progress));
        match work(&job).await {
            Ok(outcome) => Ok((outcome, job.finish()?)),
            Err(error @ leadkey_ops::Error::ObjectsLeftOut { .. }) => Err(job.finish().err().unwrap_or(error).into()),
            Err(error) if job.can_resume() && !matches!(error, leadkey_ops::Error::BadCheckpoint { .. }) => {
                Err(anyhow!("{error}\nThe same command with --resume goes on from here."))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Prints the outcome: as JSON with the units beside it, or as `text` with the units after it.
    pub fn print(&self, outcome: impl Serialize, usage: &Usage, text: impl std::fmt::Display) -> Result<()> {
        if self.json {
            let mut outcome = serde_json::to_value(outcome)?;
            outcome["usage"] = serde_json::to_value(usage)?;
            return crate::commands::print(outcome);
        }
        let Usage { read_units, write_units, resumed, .. } = usage;
        let since = if *resumed { " since resuming" } else { "" };
        crate::commands::print(format_args!("{text}\nUsed {read_units} read and {write_units} write units{since}."))
    }

    fn checkpoint(&self, project: &Project, backend: &Backend, command: Value) -> Result<Option<Checkpoint>> {
        let place = match project.config.backend()? {
            config::Backend::Embedded(path, _) => json!(std::path::absolute(path)?.to_string_lossy()),
            config::Backend::Emulator(emulator) => json!([emulator.endpoint, emulator.region]),
            // The environment can point one configuration at another Region or account.
            config::Backend::DynamoDb(settings) => json!([
                settings.endpoint.clone().or_else(|| std::env::var("AWS_ENDPOINT_URL").ok()),
                backend.admin.provisioner().and_then(|provisioner| provisioner.region()),
                std::env::var("AWS_PROFILE").ok(),
            ]),
        };
        let name = Checkpoint::digest(json!([command, place]).to_string());
        let job = Checkpoint::digest([name.as_bytes(), &project.schema.pool.encode_to_vec()].concat());
        let path = match self.checkpoint.clone().map_or_else(|| default_path(&name), Ok) {
            Err(error) if !self.resume => {
                note(format_args!("This run cannot be resumed: {error:#}"));
                return Ok(None);
            }
            path => path?,
        };
        Ok(Some(Checkpoint::open(path, job, self.resume)?))
    }
}

fn default_path(name: &str) -> Result<PathBuf> {
    let state = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let state = state.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    let folder = state.context("there is no home folder; name a file with --checkpoint")?.join("leadkey");
    let probe = std::fs::create_dir_all(&folder).and_then(|()| tempfile::tempfile_in(&folder));
    probe.with_context(|| format!("cannot write in {}; name a file with --checkpoint", folder.display()))?;
    Ok(folder.join(format!("{name}.checkpoint")))
}
