//! Builds and runs commands, with an environment that the developer's own settings cannot leak into.

use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};

use serde_json::Value;

use crate::Process;
use crate::process::parse_json;

const BINARY_VARIABLE: &str = "TIDINGS_TEST_BINARY";

/// The `tidings` binary under test: `TIDINGS_TEST_BINARY`, else the one built beside the running executable.
pub fn binary() -> PathBuf {
    if let Some(path) = env::var_os(BINARY_VARIABLE) {
        return path.into();
    }
    let this = env::current_exe().expect("the running executable has a path");
    let found = this.ancestors().skip(1).take(2).map(|folder| folder.join("tidings")).find(|path| path.is_file());
    found.expect("no tidings binary was found: run `cargo build --workspace` first, or set TIDINGS_TEST_BINARY")
}

/// A command of the binary under test: `tidings(&["types", "--json"]).run()`.
pub fn tidings(args: &[&str]) -> Run {
    Run::program(binary()).args(args)
}

/// A command that has not started yet.
#[must_use]
pub struct Run {
    command: Command,
    input: Vec<u8>,
    output: Option<File>,
}

impl Run {
    /// Any program, such as `curl`. It inherits no `TIDINGS_*`, `PG*` or proxy variable, except the choice of programs.
    pub fn program(program: impl AsRef<OsStr>) -> Self {
        let mut command = Command::new(program);
        for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
            let ours =
                name.starts_with("TIDINGS_") && ![BINARY_VARIABLE, tidings_pg_scratch::BIN_VARIABLE].contains(&&*name);
            if ours || name.starts_with("PG") || name.to_lowercase().ends_with("_proxy") {
                command.env_remove(name);
            }
        }
        command.into()
    }

    /// Adds one argument.
    pub fn arg(mut self, arg: impl AsRef<OsStr>) -> Self {
        self.command.arg(arg);
        self
    }

    /// Adds arguments.
    pub fn args(mut self, args: &[impl AsRef<OsStr>]) -> Self {
        self.command.args(args);
        self
    }

    /// Sets an environment variable.
    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    /// What the command reads on standard input; by default nothing.
    pub fn stdin(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    /// Sends standard output to a file, instead of to the caller.
    pub fn stdout_to(mut self, file: File) -> Self {
        self.output = Some(file);
        self
    }

    /// Starts the command and leaves it running.
    #[track_caller]
    pub fn spawn(self) -> Process {
        Process::spawn(self.command, self.input, self.output)
    }

    /// Runs the command to its end.
    #[track_caller]
    pub fn run(self) -> Outcome {
        self.spawn().finish()
    }
}

impl From<Command> for Run {
    fn from(command: Command) -> Self {
        Self { command, input: Vec::new(), output: None }
    }
}

/// How a command ended, and what it printed.
#[derive(Debug)]
pub struct Outcome {
    /// Its exit status.
    pub status: ExitStatus,
    /// Its standard output, less what was read while it ran.
    pub stdout: String,
    /// Its standard error.
    pub stderr: String,
}

impl Outcome {
    /// Asserts that the exit status is 0.
    #[track_caller]
    pub fn success(self) -> Self {
        self.exits_with(0)
    }

    /// Asserts the exit status.
    #[track_caller]
    pub fn exits_with(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{}; standard error:\n{}", self.status, self.stderr);
        self
    }

    /// Asserts that standard error contains `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "{text:?} is not in standard error:\n{}", self.stderr);
        self
    }

    /// Standard output as one JSON document.
    #[track_caller]
    pub fn json(&self) -> Value {
        parse_json(&self.stdout)
    }

    /// Standard output as one JSON document a line.
    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(parse_json).collect()
    }
}
