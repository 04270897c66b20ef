use std::fs::File;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use humantime::format_rfc3339_millis;
use leadkey_engine::{BackupReader, Window};

use crate::config::ConfigFile;
use crate::progress::megabytes_reporter;

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    file: ConfigFile,
    /// A file that does not exist yet, or - for standard output
    #[arg(long, value_name = "FILE")]
    to: PathBuf,
}

pub fn run(Arguments { file, to }: Arguments) -> Result<()> {
    let config = file.read()?;
    let (data, settings) = config.embedded("backup")?;
    let copy = |target: &mut dyn Write| -> Result<Window> {
        let window = leadkey_engine::backup(BackupReader::open(data, settings)?, &mut *target, megabytes_reporter())?;
        Ok(target.flush().map(|()| window)?)
    };
    if to == Path::new("-") {
        ensure!(!std::io::stdout().is_terminal(), "a backup is binary: redirect it to a file");
        return copy(&mut std::io::stdout().lock()).map(drop);
    }
    let cannot_write = || format!("cannot write {}", to.display());
    ensure!(!to.exists(), "{} exists, and a backup replaces no file", to.display());
    // The name appears only once the backup is whole and on disk.
    let folder = std::path::absolute(&to)?.parent().with_context(cannot_write)?.to_owned();
    let mut draft =
        tempfile::Builder::new().prefix(".leadkey-backup-").tempfile_in(&folder).with_context(cannot_write)?;
    let Window { from, until } = copy(draft.as_file_mut())?;
    let keep = || {
        draft.as_file().sync_all()?;
        draft.persist_noclobber(&to)?;
        File::open(&folder)?.sync_all()
    };
    keep().with_context(cannot_write)?;
    let [from, until] = [from, until].map(format_rfc3339_millis);
    super::print(format_args!("Wrote {}. It restores to any time from {from} to {until}.", to.display()))
}
