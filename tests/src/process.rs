//! Child processes that never outlive their test.

use std::ffi::OsString;
use std::process::{Child, Command, ExitStatus, Stdio};

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, kill_process, setrlimit};

/// Killed when dropped, and when the test process dies without dropping it.
pub struct Process {
    pub child: Child,
    watchdog: Child,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program()));
        // The watchdog's input closes only when this process ends.
        let mut watchdog = Command::new("sh");
        watchdog.args(["-c", "read _; kill -9 $0", &child.id().to_string()]);
        let watchdog = watchdog.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        Self { child, watchdog }
    }

    pub fn signal(&mut self, signal: Signal) {
        assert!(self.child.try_wait().unwrap().is_none(), "the process has already ended");
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn wait(&mut self) -> ExitStatus {
        let status = self.child.wait().unwrap();
        self.dismiss_watchdog();
        status
    }

    /// SIGKILL.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        self.wait();
    }

    fn dismiss_watchdog(&mut self) {
        let _ = self.watchdog.kill();
        let _ = self.watchdog.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The number after `name` in a file of `/proc/PID`, such as `VmRSS:` in `status`. Linux only.
pub fn process_counter(pid: u32, file: &str, name: &str) -> u64 {
    let text = std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    text.split_whitespace().skip_while(|word| *word != name).nth(1).unwrap().parse().unwrap()
}

/// Raises this process's limit on open files as far as it goes.
pub fn allow_all_files() {
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most }).unwrap();
}

/// Variables that point every AWS client of a child at `endpoint`, and away from real credentials.
pub fn aws_environment(endpoint: &str) -> [(&'static str, &str); 8] {
    [
        ("AWS_ENDPOINT_URL", endpoint),
        ("AWS_ACCESS_KEY_ID", "dummy"),
        ("AWS_SECRET_ACCESS_KEY", "dummy"),
        ("AWS_REGION", "us-east-1"),
        ("AWS_DEFAULT_REGION", "us-east-1"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_CONFIG_FILE", "/dev/null"),
        ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
    ]
}

/// `LEADKEY_TEST_PYTHON`, else `python3`.
pub fn python() -> OsString {
    std::env::var_os("LEADKEY_TEST_PYTHON").unwrap_or_else(|| "python3".into())
}
