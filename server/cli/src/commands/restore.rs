use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use humantime::format_rfc3339_millis;
use leadkey_engine::{BackupReader, Settings};

use crate::config::ConfigFile;
use crate::progress::megabytes_reporter;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    file: ConfigFile,
    /// A backup, - for standard input, or a data directory [default: the configured one, served or not]
    #[arg(long, value_name = "PATH")]
    from: Option<PathBuf>,
    /// Undo the changes after this time, such as 2027-01-02T10:30:00Z [default: undo none]
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    at: Option<SystemTime>,
    /// The new data directory: missing or empty
    #[arg(long, value_name = "FOLDER")]
    to: PathBuf,
}

fn parse_time(text: &str) -> Result<SystemTime> {
    let time = chrono::DateTime::parse_from_rfc3339(text);
    Ok(time
        .context("write a date, a time and a zone, such as 2027-01-02T10:30:00Z or 2027-01-02T11:30:00+01:00")?
        .into())
}

pub fn run(Arguments { file, from, at, to }: Arguments) -> Result<()> {
    // A backup must be usable when the configuration is lost along with the data.
    let (from, settings) = match from {
        Some(from) if !file.path().exists() => (from, Settings::default()),
        from => {
            let config = file.read()?;
            let (data, settings) = config.embedded("restore")?;
            (from.unwrap_or_else(|| data.into()), settings.clone())
        }
    };
    let source: Box<dyn Read> = match from {
        _ if from == Path::new("-") => Box::new(std::io::stdin()),
        _ if from.is_dir() => Box::new(BackupReader::open(&from, &settings)?),
        _ => Box::new(File::open(&from).with_context(|| format!("cannot read {}", from.display()))?),
    };
    let window = leadkey_engine::restore(source, at, &to, &settings, megabytes_reporter())?;
    let time = format_rfc3339_millis(at.unwrap_or(window.until));
    super::print(format_args!(
        "Restored {} as of {time}. To serve it, set `path` in [backend] and restart.",
        to.display()
    ))
}
