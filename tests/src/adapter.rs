//! A `tidings adapter` process that can be killed and started again.

use crate::{Broker, Database, Process, tidings};

/// A running adapter. Starting one waits for nothing, since its database or broker may be down on purpose.
pub struct Adapter {
    process: Process,
    args: Vec<String>,
}

impl Adapter {
    /// Starts an adapter that drains `database`, as its owner, into `broker`.
    #[track_caller]
    pub fn start(database: &Database, broker: &Broker) -> Self {
        Self::start_with(&database.url(), &broker.url(), &[])
    }

    /// Starts an adapter between any two URLs, with further arguments such as `["--grace", "0s"]`.
    #[track_caller]
    pub fn start_with(database_url: &str, broker_url: &str, args: &[&str]) -> Self {
        let fixed = ["adapter", "--database", database_url, "--broker", broker_url];
        let args: Vec<_> = fixed.iter().chain(args).map(ToString::to_string).collect();
        Self { process: tidings(&[]).args(&args).spawn(), args }
    }

    /// The current process, for its signals, standard error and memory.
    pub fn process(&mut self) -> &mut Process {
        &mut self.process
    }

    /// Ends the adapter with SIGKILL.
    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Kills the adapter if it runs, and starts it again with the same arguments.
    #[track_caller]
    pub fn restart(&mut self) {
        self.kill();
        eprint!("{}", self.process.stderr());
        self.process = tidings(&[]).args(&self.args).spawn();
    }
}
