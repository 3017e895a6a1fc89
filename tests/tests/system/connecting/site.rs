//! A server whose roles each get in one way only, so that success shows how a client connected, and a home folder.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tidings_pg_scratch::Postgres;
use tidings_tests::{Database, Outcome, Run, tidings};

const ACCESS: &str = "
local all postgres,socket trust
hostssl shop encrypted 127.0.0.1/32 trust
hostnossl shop plain 127.0.0.1/32 trust
hostssl shop certified 127.0.0.1/32 cert
hostssl shop scram 127.0.0.1/32 scram-sha-256
host sameuser ann 127.0.0.1/32 password
host \"é b\" ann 127.0.0.1/32 password
host shop any 127.0.0.1/32 trust
";

const ROLES: &str = r#"
    CREATE USER socket; CREATE USER encrypted; CREATE USER plain; CREATE USER certified; CREATE USER "any";
    CREATE USER scram PASSWORD 's3cret'; CREATE USER ann PASSWORD 's3cret:@/ ''\é';
    CREATE DATABASE shop; CREATE DATABASE ann; CREATE DATABASE "é b""#;

pub struct Site {
    pub server: Postgres,
    home: TempDir,
}

impl Site {
    pub fn new() -> Self {
        let mut server = Database::server_builder().start().unwrap();
        server.sql("postgres", ROLES).unwrap();
        fs::write(server.data_folder().join("pg_hba.conf"), ACCESS).unwrap();
        server.restart().unwrap();
        Self { server, home: TempDir::new().unwrap() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// Writes a file in the home folder.
    pub fn write(&self, name: &str, text: &str, mode: u32) {
        write(&self.path(name), self.fill(text).as_bytes(), mode);
    }

    /// Restarts the server with TLS, and the certificate and key of this name.
    pub fn serve(&mut self, name: &str) {
        let data = self.server.data_folder();
        let owner = fs::metadata(&data).unwrap().uid();
        let (certificate, key) = (format!("{name}.crt"), format!("{name}.key"));
        for (from, to) in [(&*certificate, "server.crt"), (&*key, "server.key"), ("root.crt", "root.crt")] {
            write(&data.join(to), &fs::read(self.path(from)).unwrap(), 0o600);
            chown(data.join(to), Some(owner), None).unwrap();
        }
        self.server.sql("postgres", "ALTER SYSTEM SET ssl = on; ALTER SYSTEM SET ssl_ca_file = 'root.crt'").unwrap();
        self.server.restart().unwrap();
    }

    /// Asserts that `psql` and Tidings both connect, or both do not. A case is `VARIABLE=value|…|string`.
    #[track_caller]
    pub fn agree(&self, connects: bool, cases: &[&str]) {
        for case in cases {
            let psql = Run::program(self.server.program("psql")).args(&["-Xw", "--command=", "--dbname"]);
            for (who, outcome) in [("psql", self.run(psql, case)), ("tidings", self.tidings(case))] {
                assert_eq!(outcome.status.success(), connects, "{who}: {case}\n{}", outcome.stderr);
            }
        }
    }

    /// Runs a command that needs a connection and no rights.
    #[track_caller]
    pub fn tidings(&self, case: &str) -> Outcome {
        let outcome = self.run(tidings(&["uninstall", "--database"]), case);
        assert!(!outcome.stderr.contains("s3cret") && !outcome.stderr.contains("panicked"), "{}", outcome.stderr);
        outcome
    }

    /// Every default points at this site.
    fn run(&self, mut run: Run, case: &str) -> Outcome {
        let case = self.fill(&format!("HOME=~|PGSYSCONFDIR=~/etc|PGHOST=127.0.0.1|PGPORT=$PORT|{case}"));
        let (variables, string) = case.rsplit_once('|').unwrap();
        for (name, value) in variables.split('|').map(|variable| variable.split_once('=').unwrap()) {
            run = run.env(name, value);
        }
        run.arg(string).run()
    }

    fn fill(&self, text: &str) -> String {
        text.replace('~', self.home.path().to_str().unwrap())
            .replace("$PORT", &self.server.port().to_string())
            .replace("$SOCKET", self.server.socket_folder().to_str().unwrap())
    }
}

fn write(path: &Path, bytes: &[u8], mode: u32) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, bytes).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}
