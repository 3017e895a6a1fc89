//! Starts, stops and kills one cluster. Its port, files and password stay the same throughout.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};
use std::{env, fmt, thread};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::error::cannot;
use crate::folder::Folder;
use crate::{Error, ReservedPort, programs};

/// The name of every private server's superuser.
pub const SUPERUSER: &str = "postgres";

/// Long enough to recover from a crash on a busy machine.
const START_TIMEOUT: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(10);
const LOG_TAIL_LINES: usize = 40;

/// A private server, made by a [`Builder`](crate::Builder). Its methods block.
pub struct Postgres {
    bin_folder: PathBuf,
    pub(crate) folder: Folder,
    port: ReservedPort,
    password: String,
    settings: Vec<(String, String)>,
    postmaster: Option<Child>,
    killed: bool,
}

impl Postgres {
    /// The port, on 127.0.0.1 and in the socket's name.
    pub fn port(&self) -> u16 {
        self.port.number()
    }

    /// The folder of the Unix socket. Whoever can enter it connects as any role without a password.
    pub fn socket_folder(&self) -> &Path {
        self.folder.path()
    }

    /// The cluster's data folder.
    pub fn data_folder(&self) -> PathBuf {
        self.folder.path().join("data")
    }

    /// The random password of the superuser, which [`Self::url`] assumes of every role.
    pub fn password(&self) -> &str {
        &self.password
    }

    /// A connection URL over TCP, password included.
    pub fn url(&self, role: &str, database: &str) -> String {
        let (role, database) = (percent_encode(role), percent_encode(database));
        format!("postgresql://{role}:{}@127.0.0.1:{}/{database}", self.password, self.port())
    }

    /// The path of one of this server's programs, such as `pg_dump`.
    pub fn program(&self, name: &str) -> PathBuf {
        self.bin_folder.join(name)
    }

    /// One of this server's client programs, set to connect through the socket.
    pub fn client(&self, program: &str, role: &str, database: &str) -> Command {
        let mut command = clean_command(&self.program(program));
        command.env("PGHOST", self.socket_folder()).env("PGPORT", self.port().to_string());
        command.env("PGUSER", role).env("PGDATABASE", database).env("PGCLIENTENCODING", "UTF8");
        command
    }

    /// Runs a script through `psql` as the superuser, up to its first error. Returns its rows, with `|` between columns.
    pub fn sql(&self, database: &str, script: &str) -> Result<String, Error> {
        self.sql_as(SUPERUSER, database, script)
    }

    /// Like [`Self::sql`], as another role.
    fn sql_as(&self, role: &str, database: &str, script: &str) -> Result<String, Error> {
        let mut psql = self
            .client("psql", role, database)
            .args(["--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--set=ON_ERROR_STOP=1", "--file=-"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(cannot("run psql"))?;
        let input = psql.stdin.take();
        let output = thread::scope(|scope| {
            // psql stops reading at an error, and then its own message is the one to report.
            scope.spawn(|| input.map(|mut input| input.write_all(script.as_bytes())));
            psql.wait_with_output()
        });
        stdout_of("psql", output)
    }

    /// Creates a role with no special rights that can log in with [`Self::password`].
    pub fn create_role(&self, name: &str) -> Result<(), Error> {
        self.sql("postgres", &format!("CREATE ROLE {} LOGIN PASSWORD '{}'", quote(name), self.password)).map(drop)
    }

    /// Creates an empty database.
    pub fn create_database(&self, name: &str, owner: &str) -> Result<(), Error> {
        self.sql("postgres", &format!("CREATE DATABASE {} OWNER {}", quote(name), quote(owner))).map(drop)
    }

    /// The last lines of the server's log.
    pub fn log_tail(&self) -> String {
        let log = fs::read(self.log_path()).unwrap_or_default();
        let log = String::from_utf8_lossy(&log);
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(LOG_TAIL_LINES)..].join("\n")
    }

    /// The process id of the postmaster, while it runs.
    pub fn pid(&self) -> Option<u32> {
        self.postmaster.as_ref().map(Child::id)
    }

    /// Starts the server unless it runs, and waits until it has recovered and accepts connections.
    pub fn start(&mut self) -> Result<(), Error> {
        let deadline = Instant::now() + START_TIMEOUT;
        while !self.is_ready() {
            let exited = self.postmaster.as_mut().is_some_and(|child| !matches!(child.try_wait(), Ok(None)));
            if exited {
                self.reap();
            }
            // After a kill, PostgreSQL refuses to start until the last old backend has let go of its shared memory.
            let too_soon = || self.killed && self.log_tail().lines().rev().take(2).any(|l| l.contains("pre-existing"));
            if (exited && !too_soon()) || Instant::now() > deadline {
                self.end_with(Signal::SIGQUIT);
                return Err(Error::Failed { program: "postgres", output: self.log_tail() });
            }
            if self.postmaster.is_none() {
                self.spawn()?;
            }
            thread::sleep(POLL_INTERVAL);
        }
        self.killed = false;
        Ok(())
    }

    /// Disconnects all clients and shuts down cleanly.
    pub fn stop(&mut self) {
        self.end_with(Signal::SIGINT);
    }

    /// Stops the server if it runs, and starts it again.
    pub fn restart(&mut self) -> Result<(), Error> {
        self.stop();
        self.start()
    }

    /// Ends every process of the server with SIGKILL. The next [`Self::start`] recovers from the write-ahead log.
    pub fn kill(&mut self) {
        self.killed |= self.pid().is_some();
        self.signal_all(Signal::SIGKILL);
        self.reap();
    }

    /// Stops every process of the server with SIGSTOP: its connections stay open, and silent.
    pub fn freeze(&mut self) {
        self.signal_all(Signal::SIGSTOP);
    }

    /// Undoes [`Self::freeze`].
    pub fn thaw(&mut self) {
        self.signal_all(Signal::SIGCONT);
    }

    fn signal_all(&self, sent: Signal) {
        let Some(postmaster) = self.pid() else { return };
        // Each backend leads a session of its own, so a signal to the group would miss it. A stopped postmaster
        // neither forks new ones nor reacts to the death of the others.
        signal(postmaster, Signal::SIGSTOP);
        for process in children_of(postmaster).into_iter().chain([postmaster]) {
            signal(process, sent);
        }
    }

    pub(crate) fn stopped(
        bin_folder: PathBuf,
        folder: Folder,
        port: ReservedPort,
        password: String,
        settings: Vec<(String, String)>,
    ) -> Self {
        Self { bin_folder, folder, port, password, settings, postmaster: None, killed: false }
    }

    /// A server with this one's password and settings, and as yet no data folder.
    pub(crate) fn sibling(&self, bin_folder: Option<PathBuf>) -> Result<Self, Error> {
        let bin_folder = programs::find(bin_folder.or_else(|| Some(self.bin_folder.clone())))?;
        let port = ReservedPort::new().map_err(cannot("find a free port on 127.0.0.1"))?;
        Ok(Self::stopped(bin_folder, Folder::create()?, port, self.password.clone(), self.settings.clone()))
    }

    fn spawn(&mut self) -> Result<(), Error> {
        let log = || File::options().create(true).append(true).open(self.log_path()).map_err(cannot("open the log"));
        let mut command = clean_command(&self.program("postgres"));
        command.arg("-D").arg(self.data_folder()).arg("-k").arg(self.socket_folder());
        command.args(["-h", "127.0.0.1", "-p", &self.port().to_string()]).stdout(log()?).stderr(log()?);
        for (name, value) in &self.settings {
            command.arg("-c").arg(format!("{name}={value}"));
        }
        self.postmaster = Some(self.folder.spawn(&mut command)?);
        Ok(())
    }

    /// The lock file's first line is the postmaster's id, which tells it from one left by a kill; its eighth is the state.
    fn is_ready(&self) -> bool {
        let Some(pid) = self.pid() else { return false };
        let lock_file = fs::read_to_string(self.data_folder().join("postmaster.pid")).unwrap_or_default();
        let mut lines = lock_file.lines().map(str::trim);
        lines.next() == Some(&pid.to_string()) && matches!(lines.nth(6), Some("ready" | "standby"))
    }

    fn end_with(&mut self, ending: Signal) {
        if let Some(pid) = self.pid() {
            signal(pid, ending);
            signal(pid, Signal::SIGCONT);
            self.reap();
        }
    }

    fn reap(&mut self) {
        if let Some(mut postmaster) = self.postmaster.take() {
            let _ = postmaster.wait();
            self.folder.ended();
        }
    }

    fn log_path(&self) -> PathBuf {
        self.folder.path().join("log")
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if self.killed {
            // Only the next postmaster frees the shared memory that a killed one leaves.
            let _ = self.start();
        }
        self.end_with(Signal::SIGQUIT);
    }
}

impl fmt::Debug for Postgres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Postgres").field("folder", &self.folder.path()).field("port", &self.port()).finish()
    }
}

/// A command that the user's `PG*` variables cannot point at another server, and whose messages are in English.
pub(crate) fn clean_command(program: &Path) -> Command {
    let mut command = Command::new(program);
    for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"PG")) {
        command.env_remove(name);
    }
    command.env("LC_ALL", "C");
    command
}

pub(crate) fn stdout_of(program: &'static str, output: io::Result<Output>) -> Result<String, Error> {
    let output = output.map_err(cannot(format!("wait for {program}")))?;
    let text = |bytes| String::from_utf8_lossy(bytes).trim_end().to_owned();
    if output.status.success() {
        Ok(text(&output.stdout))
    } else {
        Err(Error::Failed { program, output: text(&output.stderr) })
    }
}

/// A process that has ended already needs no signal, so failure is not an error.
fn signal(pid: u32, signal: Signal) {
    let _ = kill(Pid::from_raw(pid.cast_signed()), signal);
}

/// Empty on systems without `/proc`, where backends exit by themselves once they see that the postmaster is gone.
fn children_of(parent: u32) -> Vec<u32> {
    let line = format!("\nPPid:\t{parent}\n");
    let processes = fs::read_dir("/proc").into_iter().flatten().flatten();
    processes
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(|pid| fs::read_to_string(format!("/proc/{pid}/status")).is_ok_and(|status| status.contains(&line)))
        .collect()
}

fn quote(identifier: &str) -> String {
    format!("\"{}\"", identifier.replace('"', "\"\""))
}

fn percent_encode(name: &str) -> String {
    let plain = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_';
    name.bytes().map(|byte| if plain(byte) { char::from(byte).to_string() } else { format!("%{byte:02X}") }).collect()
}
