//! Makes one server from another, with PostgreSQL's own tools. The new one has its own folder and port.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::server::{clean_command, stdout_of};
use crate::{Error, Postgres, SUPERUSER};

impl Postgres {
    /// Starts a standby that streams from this server. `SELECT pg_promote()` promotes it.
    pub fn standby(&self) -> Result<Self, Error> {
        let mut standby = self.sibling(None)?;
        let mut backup = self.client("pg_basebackup", SUPERUSER, "postgres");
        backup.args(["--pgdata=data", "--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"]);
        standby.run("pg_basebackup", &mut backup)?;
        standby.start().map(|()| standby)
    }

    /// Stops this server, and starts another on a copy of its files.
    pub fn disk_copy(&mut self) -> Result<Self, Error> {
        self.stop();
        let mut copy = self.sibling(None)?;
        copy.run("cp", clean_command(Path::new("cp")).arg("-Rp").arg(self.data_folder()).arg("data"))?;
        copy.start().map(|()| copy)
    }

    /// Stops this server, and starts what `pg_upgrade` makes of it with the programs in `bin_folder`, by default its own.
    pub fn upgraded(&mut self, bin_folder: Option<PathBuf>) -> Result<Self, Error> {
        self.start()?;
        let checksums = self.sql("postgres", "SHOW data_checksums")? == "on";
        self.stop();
        let mut new = self.sibling(bin_folder)?;
        let mut initdb = clean_command(&new.program("initdb"));
        initdb.args(["--pgdata=data", "--encoding=UTF8", "--locale=C", "--no-sync", "--data-checksums"]);
        new.run("initdb", initdb.args(["--auth-local=trust", "--auth-host=md5", "--username", SUPERUSER]))?;
        // Both clusters must agree on checksums, and only the newer versions of initdb can be told to leave them out.
        if !checksums {
            let mut disable = clean_command(&new.program("pg_checksums"));
            new.run("pg_checksums", disable.args(["--pgdata=data", "--disable", "--no-sync"]))?;
        }

        let mut upgrade = clean_command(&new.program("pg_upgrade"));
        upgrade.arg("--old-bindir").arg(self.program("")).arg("--old-datadir").arg(self.data_folder());
        upgrade.arg("--new-bindir").arg(new.program("")).arg("--new-datadir").arg(new.data_folder());
        new.run("pg_upgrade", upgrade.args(["--username", SUPERUSER]))?;
        new.start().map(|()| new)
    }

    fn run(&mut self, program: &'static str, command: &mut Command) -> Result<(), Error> {
        let output = self.folder.spawn(command.stdout(Stdio::piped()).stderr(Stdio::piped()))?.wait_with_output();
        self.folder.ended();
        // pg_upgrade explains its failures on standard output.
        let output = output.map(|mut output| {
            output.stderr.append(&mut output.stdout);
            output
        });
        stdout_of(program, output).map(drop)
    }
}
