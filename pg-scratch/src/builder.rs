//! Chooses a server's programs and settings, and creates its cluster.

use std::process::Stdio;

use crate::error::cannot;
use crate::folder::Folder;
use crate::server::{clean_command, stdout_of};
use crate::{Error, Postgres, ReservedPort, SUPERUSER, programs};

/// How to make a [`Postgres`]. The defaults are PostgreSQL's own, with UTF-8, the C locale and UTC.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    host_authentication: String,
    settings: Vec<(String, String)>,
}

impl Builder {
    /// The defaults.
    pub fn new() -> Self {
        Self { host_authentication: "scram-sha-256".into(), settings: Vec::new() }
    }

    /// The `pg_hba.conf` method for connections over TCP; by default `scram-sha-256`.
    pub fn host_authentication(mut self, method: &str) -> Self {
        self.host_authentication = method.into();
        self
    }

    /// Sets a server parameter. Of two values for one name, the later counts.
    pub fn setting(mut self, name: &str, value: &str) -> Self {
        self.settings.push((name.into(), value.into()));
        self
    }

    /// Creates a cluster in a new temporary folder, starts it, and waits until it accepts connections.
    pub fn start(self) -> Result<Postgres, Error> {
        let bin_folder = programs::find(None)?;
        let port = ReservedPort::new().map_err(cannot("find a free port on 127.0.0.1"))?;
        let password = random_password()?;
        let mut folder = Folder::create()?;
        let password_file = folder.write("password", &password)?;

        let mut initdb = clean_command(&bin_folder.join("initdb"));
        initdb
            .args(["--pgdata=data", "--encoding=UTF8", "--locale=C", "--no-sync", "--auth-local=trust"])
            .args(["--username", SUPERUSER, "--auth-host", &self.host_authentication])
            .arg("--pwfile")
            .arg(password_file)
            .env("TZ", "UTC")
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let output = folder.spawn(&mut initdb)?.wait_with_output();
        folder.ended();
        stdout_of("initdb", output)?;

        let mut server = Postgres::stopped(bin_folder, folder, port, password, self.settings);
        server.start()?;
        Ok(server)
    }
}

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}

fn random_password() -> Result<String, Error> {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes)
        .map_err(|error| std::io::Error::other(error.to_string()))
        .map_err(cannot("draw a random password"))?;
    Ok(format!("{:032x}", u128::from_le_bytes(bytes)))
}
