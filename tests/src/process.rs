//! A running child process, which never outlives its [`Process`].

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::{Outcome, PATIENCE, eventually_blocking};

/// Lines of standard output read ahead of the test. Past these the child blocks, as behind a reader that has stalled.
const READ_AHEAD_LINES: usize = 1024;

/// A running command. Dropping it kills it, and prints its standard error if the test is failing.
pub struct Process {
    name: String,
    child: Child,
    stdout: Receiver<String>,
    stderr: Arc<Mutex<String>>,
    stderr_reader: JoinHandle<()>,
}

impl Process {
    /// The process id.
    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// The next line of standard output, without its line ending.
    #[track_caller]
    pub fn next_line(&mut self) -> String {
        let Some(line) = self.read_line() else { panic!("`{}` ended its output", self.name) };
        line.trim_end_matches(['\r', '\n']).to_owned()
    }

    /// The next line of standard output, as JSON.
    #[track_caller]
    pub fn next_json(&mut self) -> Value {
        parse_json(&self.next_line())
    }

    /// Standard error so far.
    pub fn stderr(&self) -> String {
        self.stderr.lock().unwrap().clone()
    }

    /// Waits for a line of standard error that contains `text`, and returns the first.
    #[track_caller]
    pub fn wait_for_stderr(&self, text: &str) -> String {
        let find = || self.stderr().lines().find(|line| line.contains(text)).map(str::to_owned);
        let what = format!("`{}` prints {text:?}", self.name);
        eventually_blocking(&what, || self.stderr_reader.is_finished() || find().is_some());
        let Some(line) = find() else { panic!("`{}` ended without printing {text:?}", self.name) };
        line
    }

    /// Whether the process has not ended.
    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().expect("a child can be waited for").is_none()
    }

    /// Sends a signal.
    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        assert!(self.is_running(), "`{}` ended before {signal}", self.name);
        kill(Pid::from_raw(self.pid().cast_signed()), signal).expect("a child can be signalled");
    }

    /// Sends SIGKILL unless the process has ended, and waits until it is gone.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }

    /// Waits for the process to end, without reading its output.
    #[track_caller]
    pub fn wait(&mut self) -> ExitStatus {
        eventually_blocking(&format!("`{}` exits", self.name), || !self.is_running());
        self.child.wait().expect("a child can be waited for")
    }

    /// Reads the rest of the output, and waits for the process to end.
    #[track_caller]
    pub fn finish(&mut self) -> Outcome {
        let mut stdout = String::new();
        while let Some(line) = self.read_line() {
            stdout += &line;
        }
        let status = self.wait();
        eventually_blocking("standard error is closed", || self.stderr_reader.is_finished());
        Outcome { status, stdout, stderr: self.stderr() }
    }

    /// The most memory that the running process has had resident. Linux only.
    #[track_caller]
    pub fn peak_rss_bytes(&self) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap_or_default();
        let field = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        let kibibytes: u64 = field.and_then(|text| text.trim().parse().ok()).expect("the process runs, on Linux");
        kibibytes * 1024
    }

    #[track_caller]
    pub(crate) fn spawn(mut command: Command, input: Vec<u8>, output: Option<File>) -> Self {
        // Later arguments may hold a password.
        let program = Path::new(command.get_program()).file_name();
        let words: Vec<_> = program.into_iter().chain(command.get_args().next()).map(|w| w.to_string_lossy()).collect();
        let name = words.join(" ");
        let output = output.map_or_else(Stdio::piped, Stdio::from);
        let mut child = match command.stdin(Stdio::piped()).stdout(output).stderr(Stdio::piped()).spawn() {
            Ok(child) => child,
            Err(error) => panic!("cannot run {}: {error}", command.get_program().display()),
        };

        let mut stdin = child.stdin.take().unwrap();
        thread::spawn(move || stdin.write_all(&input));

        let (sender, stdout) = mpsc::sync_channel(READ_AHEAD_LINES);
        let mut printed = child.stdout.take().into_iter().flat_map(lines);
        thread::spawn(move || printed.try_for_each(|line| sender.send(line)));

        let stderr = Arc::new(Mutex::new(String::new()));
        let (logged, log) = (lines(child.stderr.take().unwrap()), Arc::clone(&stderr));
        let stderr_reader = thread::spawn(move || logged.for_each(|line| log.lock().unwrap().push_str(&line)));

        Self { name, child, stdout, stderr, stderr_reader }
    }

    #[track_caller]
    fn read_line(&mut self) -> Option<String> {
        match self.stdout.recv_timeout(PATIENCE) {
            Ok(line) => Some(line),
            Err(RecvTimeoutError::Disconnected) => None,
            Err(RecvTimeoutError::Timeout) => panic!("`{}` printed nothing for {PATIENCE:?}", self.name),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            eprintln!("---- standard error of `{}` (process {}) ----\n{}", self.name, self.pid(), self.stderr());
        }
    }
}

#[track_caller]
pub(crate) fn parse_json(text: &str) -> Value {
    match serde_json::from_str(text) {
        Ok(value) => value,
        Err(error) => panic!("not JSON ({error}): {text}"),
    }
}

/// Lines with their endings, so that joining them gives the output back.
fn lines(from: impl Read) -> impl Iterator<Item = String> {
    let mut reader = BufReader::with_capacity(64 * 1024, from);
    std::iter::from_fn(move || {
        let mut line = Vec::new();
        (reader.read_until(b'\n', &mut line).ok()? > 0).then(|| String::from_utf8_lossy(&line).into_owned())
    })
}
