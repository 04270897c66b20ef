use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write the .proto files that a schema may import, for protoc or buf
    Export {
        /// The folder to write into, which then goes on the import path
        #[arg(default_value = ".")]
        folder: PathBuf,
    },
}

pub fn run(Command::Export { folder }: Command) -> Result<()> {
    for (name, text) in leadkey_schema::BUNDLED {
        let path = folder.join(name);
        // A project may hold Google's own copy of a file, which has options for more languages than ours.
        if !name.starts_with("leadkey/") && path.exists() {
            continue;
        }
        let written = fs::create_dir_all(path.parent().unwrap_or(&folder)).and_then(|()| fs::write(&path, text));
        written.with_context(|| format!("cannot write {}", path.display()))?;
        super::print(path.display())?;
    }
    Ok(())
}
