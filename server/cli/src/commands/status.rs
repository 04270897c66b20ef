use anyhow::{Result, ensure};

use super::print;
use crate::backend::Backend;
use crate::config::ConfigFile;
use crate::control::Deployed;
use crate::progress::note;
use crate::project::Project;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    file: ConfigFile,
    /// Let this schema start despite the break of this name, or take this index or `unique` for built; repeat it for more
    #[arg(long, value_name = "NAME")]
    accept: Vec<String>,
    /// End the lease of a sidecar that was killed; repeat it for more
    #[arg(long, value_name = "SIDECAR")]
    evict: Vec<String>,
    /// Drop the record of a schema that is gone for good
    #[arg(long, value_name = "SCHEMA")]
    forget: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(Arguments { file, accept, evict, forget, json }: Arguments) -> Result<()> {
    let project = Project::read(&file, &mut Default::default())?;
    let backend = Backend::attach(&project.config).await?;
    let Deployed { control, layout, tables } = Deployed::open(&project, &backend).await?;
    for name in &evict {
        note(format_args!("giving sidecar `{name}` a few seconds to answer"));
        control.evict(&tables, name).await?;
        note(format_args!("evicted `{name}`"));
    }
    if let Some(id) = &forget {
        control.forget(&tables, id).await?;
        note(format_args!("forgot schema {id}"));
    }
    for name in &accept {
        control.accept(&layout, &tables, name).await?;
        note(format_args!("accepted `{name}`"));
    }
    let status = control.status(&layout, &tables).await?;
    print(if json { serde_json::to_string_pretty(&status)? } else { status.to_string() })?;
    let has_acted = !(accept.is_empty() && evict.is_empty() && forget.is_none());
    ensure!(status.breaks.is_empty() || has_acted, "this schema would not start");
    Ok(())
}
