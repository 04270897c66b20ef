//! Running the real binary to its end.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::aws_environment;

/// For [`leadkey_under`]: 1 GB of memory, a minute of CPU time, and the common soft limit on open files.
pub const CAPS: &[&str] = &["-d 1048576", "-t 60", "-S -n 1024"];

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// The binary that Cargo built beside this program, cut off from AWS and from the user's `LEADKEY_` variables.
pub fn leadkey() -> Command {
    leadkey_under(&[])
}

/// The same, under these arguments of `ulimit`.
pub fn leadkey_under(limits: &[&str]) -> Command {
    leadkey_at(&binary(), limits)
}

pub(crate) fn leadkey_at(binary: &Path, limits: &[&str]) -> Command {
    let mut command = Command::new(binary);
    if !limits.is_empty() {
        let script = String::from_iter(limits.iter().map(|limit| format!("ulimit {limit} && "))) + r#"exec "$0" "$@""#;
        command = Command::new("sh");
        command.args(["-c", &script]).arg(binary);
    }
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"LEADKEY_")) {
        command.env_remove(name);
    }
    command.envs(aws_environment("http://127.0.0.1:9")).env("XDG_STATE_HOME", binary.with_file_name("state"));
    command
}

pub(crate) fn binary() -> PathBuf {
    let this = std::env::current_exe().unwrap();
    let mut beside = this.ancestors().skip(1).take(2).map(|folder| folder.join("leadkey"));
    beside.find(|path| path.is_file()).expect("the leadkey binary is built: run `cargo build -p leadkey`")
}

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn run(command: &mut Command) -> Output {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Output { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}

impl Output {
    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.code, Some(0), "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// The standard error of a command that must have failed, without a panic, and said each of `causes`.
    #[track_caller]
    pub fn failed(self, causes: &[&str]) -> String {
        assert!(matches!(self.code, Some(1 | 2)), "exit {:?}: {}{}", self.code, self.stdout, self.stderr);
        for cause in causes {
            assert!(self.stderr.contains(cause), "expected {cause:?} in: {}", self.stderr);
        }
        self.stderr
    }
}
