//! A `redis-server` for the fleet link, on a Unix socket of its own.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::{Process, Signal, eventually};

pub struct Redis {
    folder: TempDir,
    process: Option<Process>,
}

impl Redis {
    pub async fn start() -> Self {
        let mut redis = Self { folder: TempDir::new().unwrap(), process: None };
        redis.restart().await;
        redis
    }

    /// The `[fleet]` section that links to it.
    pub fn config(&self) -> String {
        format!("[fleet]\nurl = 'unix://{}'\n", self.socket().display())
    }

    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("socket")
    }

    /// Comes back with no data.
    pub async fn restart(&mut self) {
        self.kill();
        let socket = self.socket();
        let mut command = Command::new("redis-server");
        command.args(["--port", "0", "--save", "", "--unixsocket"]).arg(&socket);
        self.process = Some(Process::spawn(command.current_dir(&self.folder).stdout(Stdio::null())));
        eventually("redis-server to listen", async || UnixStream::connect(&socket).ok()).await;
    }

    /// Sends an inline command, which must succeed.
    pub fn command(&self, command: &str) {
        let (mut connection, mut answer) = (UnixStream::connect(self.socket()).unwrap(), [0]);
        connection.write_all(format!("{command}\r\n").as_bytes()).unwrap();
        connection.read_exact(&mut answer).unwrap();
        assert_ne!(&answer, b"-", "{command}");
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    /// `STOP` leaves its connections open and unanswered, as a network fault does.
    pub fn signal(&mut self, signal: Signal) {
        self.process.as_mut().expect("redis-server runs").signal(signal);
    }
}
