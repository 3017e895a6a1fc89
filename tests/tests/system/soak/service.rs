//! A `tidings` process that is started again whenever it exits, and whose output is kept through all its lives.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use nix::sys::signal::kill;
use nix::unistd::Pid;
use tidings_tests::{Outcome, Process, Signal, at_length, tidings};

pub struct Service {
    pub name: String,
    args: Vec<String>,
    environment: Vec<(&'static str, PathBuf)>,
    /// It may exit with status 1 if this holds of its standard error.
    excuse: fn(&str) -> bool,
    folder: PathBuf,
    process: Mutex<Option<Process>>,
}

impl Service {
    /// Its output goes to `NAME.ndjson` in `folder`, and its standard error to `NAME.log`. It is not started yet.
    pub fn new(folder: &Path, name: &str, args: &[impl ToString], excuse: fn(&str) -> bool) -> Self {
        let args = args.iter().map(ToString::to_string).collect();
        Self { name: name.into(), args, environment: Vec::new(), excuse, folder: folder.into(), process: None.into() }
    }

    pub fn with(mut self, environment: Vec<(&'static str, PathBuf)>) -> Self {
        self.environment = environment;
        self
    }

    pub fn start(&self) {
        *self.process.lock().unwrap() = Some(self.spawn());
    }

    /// Starts a broker and waits until it serves, or else gives how it ended.
    pub fn try_start(&self) -> Result<(), Outcome> {
        let mut process = self.spawn();
        at_length(&format!("{} serves or exits", self.name), || {
            !process.is_running() || process.stderr().contains("listening on")
        });
        if !process.is_running() {
            return Err(self.bury(process));
        }
        *self.process.lock().unwrap() = Some(process);
        Ok(())
    }

    /// Starts it again if it has exited by itself, which it must have had a reason for.
    pub fn tend(&self) -> Result<(), String> {
        let mut process = self.process.lock().unwrap();
        let Some(dead) = process.take_if(|process| !process.is_running()) else { return Ok(()) };
        let Outcome { status, stderr, .. } = self.bury(dead);
        *process = Some(self.spawn());
        let last = stderr.lines().last().unwrap_or_default();
        let excused = status.code() == Some(1) && (self.excuse)(&stderr);
        if excused { Ok(()) } else { Err(format!("{} ended by itself ({status}): {last}", self.name)) }
    }

    pub fn signal(&self, signal: Signal) {
        self.process.lock().unwrap().iter_mut().for_each(|process| send(process, signal));
    }

    /// Whether the kernel has it as stopped.
    pub fn is_frozen(&self) -> bool {
        let pid = self.process.lock().unwrap().as_ref().map(Process::pid);
        let status = pid.and_then(|pid| fs::read_to_string(format!("/proc/{pid}/status")).ok());
        status.is_some_and(|status| status.contains("T (stopped)"))
    }

    /// Its standard error since it last started.
    pub fn stderr(&self) -> String {
        self.process.lock().unwrap().as_ref().map(Process::stderr).unwrap_or_default()
    }

    /// Ends it with a signal, until it is started again. Gives whether that is what it died of.
    pub fn end(&self, signal: Signal) -> bool {
        let Some(mut process) = self.process.lock().unwrap().take() else { return false };
        send(&mut process, signal);
        self.bury(process).status.signal() == Some(signal as i32)
    }

    fn spawn(&self) -> Process {
        let run = tidings(&[]).args(&self.args).stdout_to(append(&self.path("ndjson")));
        self.environment.iter().fold(run, |run, (name, value)| run.env(name, value)).spawn()
    }

    fn bury(&self, mut process: Process) -> Outcome {
        let outcome = process.finish();
        writeln!(append(&self.path("log")), "{}---- {}", outcome.stderr, outcome.status).unwrap();
        if !outcome.status.success() {
            let (printed, mut output) = (fs::read(self.path("ndjson")).unwrap(), append(&self.path("ndjson")));
            output.set_len(printed.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end as u64 + 1)).unwrap();
            output.write_all(b"{\"notice\":\"killed\"}\n").unwrap();
        }
        outcome
    }

    fn path(&self, extension: &str) -> PathBuf {
        self.folder.join(&self.name).with_extension(extension)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        if let Some(mut process) = self.process.get_mut().unwrap_or_else(|poisoned| poisoned.into_inner()).take() {
            process.kill();
            let _ = append(&self.path("log")).write_all(process.stderr().as_bytes());
        }
    }
}

/// Signals a process that may end at any moment.
pub fn send(process: &mut Process, signal: Signal) {
    if process.is_running() {
        kill(Pid::from_raw(process.pid().cast_signed()), signal).expect("a child can be signalled");
    }
}

pub fn append(path: &Path) -> File {
    File::options().create(true).append(true).open(path).unwrap()
}
