//! A running `leadkey dev`.

use std::fs::{self, File};
use std::process::Command;

use tempfile::NamedTempFile;

use crate::{Output, Process, eventually, leadkey, run};

/// Killed when dropped.
pub struct Dev {
    pub process: Process,
    output: NamedTempFile,
    _scratch: tempfile::TempDir,
}

impl Dev {
    /// Runs `leadkey dev ARGUMENTS` on free ports.
    pub async fn start(arguments: &[&str]) -> Self {
        Self::spawn(leadkey().args(["dev", "--listen", "127.0.0.1:0"]).args(arguments)).await
    }

    pub async fn spawn(command: &mut Command) -> Self {
        // A killed server cannot remove its temporary data.
        let (output, scratch) = (NamedTempFile::new().unwrap(), tempfile::tempdir().unwrap());
        let file = File::create(&output).unwrap();
        command.env("TMPDIR", scratch.path()).stdout(file.try_clone().unwrap()).stderr(file);
        let mut dev = Self { process: Process::spawn(command), output, _scratch: scratch };
        dev.wait_for("Ready.").await;
        dev
    }

    /// Standard output and standard error so far.
    pub fn printed(&self) -> String {
        fs::read_to_string(&self.output).unwrap()
    }

    pub async fn wait_for(&mut self, text: &str) {
        eventually(text, async || {
            assert!(self.process.child.try_wait().unwrap().is_none(), "`leadkey dev` ended: {}", self.printed());
            self.printed().contains(text).then_some(())
        })
        .await;
    }

    /// The bound address of `grpc` or `admin`.
    pub fn listening(&self, key: &str) -> String {
        self.printed().lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':')).unwrap().trim().into()
    }

    /// Runs `leadkey ARGUMENTS` against this server.
    pub fn run(&self, arguments: &[&str]) -> Output {
        run(leadkey().env("LEADKEY_ADDRESS", self.listening("grpc")).args(arguments))
    }
}
