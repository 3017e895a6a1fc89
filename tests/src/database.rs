//! A fresh database for one test, owned by a role with no special rights.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use tidings_pg_scratch::{Builder, Postgres, SUPERUSER};
use tokio_postgres::error::DbError;
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

use crate::{Run, in_time};

/// A static is never dropped; the server's reaper ends it when the test process exits.
static SHARED: LazyLock<Postgres> = LazyLock::new(|| start(Database::server_builder()));

/// An empty database. Unless a method says otherwise, it acts as the database's owner.
pub struct Database {
    name: String,
    owner: String,
    private: Option<Postgres>,
}

impl Database {
    /// A database on the server that all tests of this process share.
    pub async fn new() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        Self::create(format!("test_{}", NEXT.fetch_add(1, Ordering::Relaxed)), None)
    }

    /// Like [`Self::new`], with the store installed.
    pub async fn installed() -> Self {
        let database = Self::new().await;
        database.install().await;
        database
    }

    /// A database named `shop` on a server of its own, which the test may stop or kill.
    pub async fn private() -> Self {
        Self::private_with(Self::server_builder()).await
    }

    /// Like [`Self::private`], on a server with other settings.
    pub async fn private_with(builder: Builder) -> Self {
        Self::create("shop".into(), Some(start(builder)))
    }

    /// This database as it is on a server that was made from its own, such as a standby.
    pub fn on(&self, server: Postgres) -> Self {
        Self { name: self.name.clone(), owner: self.owner.clone(), private: Some(server) }
    }

    /// The settings of test servers, to add to.
    pub fn server_builder() -> Builder {
        Builder::new()
            // SCRAM costs an unoptimised client a tenth of a second for each connection.
            .host_authentication("password")
            // What was written survives SIGKILL without a sync; only a power cut would tell the difference.
            .setting("fsync", "off")
            .setting("max_connections", "400")
            .setting("max_prepared_transactions", "32")
    }

    /// The database's name, which is also its default source name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The role that owns the database.
    pub fn owner(&self) -> &str {
        &self.owner
    }

    /// The server that holds the database.
    pub fn server(&self) -> &Postgres {
        self.private.as_ref().unwrap_or_else(|| &SHARED)
    }

    /// The server of a [private](Self::private) database, to stop, kill or start.
    #[track_caller]
    pub fn server_mut(&mut self) -> &mut Postgres {
        self.private.as_mut().expect("other tests use this server; make the database with Database::private")
    }

    /// The owner's connection URL, password included.
    pub fn url(&self) -> String {
        self.url_as(&self.owner)
    }

    /// Another role's connection URL.
    pub fn url_as(&self, role: &str) -> String {
        self.server().url(role, &self.name)
    }

    /// Creates a role with no rights. Roles span the server, so the name returned is `label` made unique.
    pub fn create_role(&self, label: &str) -> String {
        let role = format!("{}_{label}", self.name);
        self.server().create_role(&role).unwrap_or_else(|error| panic!("{error}"));
        role
    }

    /// A new connection.
    pub async fn connect(&self) -> Client {
        self.connect_as(&self.owner).await
    }

    /// A new connection as another role.
    pub async fn connect_as(&self, role: &str) -> Client {
        connect(&self.url_as(role)).await.unwrap_or_else(|error| panic!("cannot connect as {role}: {error:?}"))
    }

    /// A new connection as the superuser.
    pub async fn connect_as_superuser(&self) -> Client {
        self.connect_as(SUPERUSER).await
    }

    /// Installs the store.
    pub async fn install(&self) {
        self.execute(&tidings_sql::install_script()).await;
    }

    /// Runs statements that must succeed, as one transaction on a new connection.
    pub async fn execute(&self, sql: &str) {
        self.rows(sql).await;
    }

    /// Like [`Self::execute`], and returns the [`rows`].
    pub async fn rows(&self, sql: &str) -> Vec<String> {
        rows(&self.connect().await, sql).await
    }

    /// Runs statements that must fail, and returns the server's error.
    pub async fn error(&self, sql: &str) -> DbError {
        match in_time("the statements fail", self.connect().await.batch_execute(sql)).await {
            Ok(()) => panic!("no error from: {sql}"),
            Err(error) => error.as_db_error().unwrap_or_else(|| panic!("not the server's error: {error:?}")).clone(),
        }
    }

    /// `psql` reading `script`, unaligned and without headers, stopping at the first error: `.psql(…).run().success()`.
    pub fn psql(&self, script: &str) -> Run {
        self.client("psql").args(&["-XqAt", "--set=ON_ERROR_STOP=1", "--file=-"]).stdin(script)
    }

    /// One of the server's client programs, such as `pg_dump`, set to connect to this database.
    pub fn client(&self, program: &str) -> Run {
        self.server().client(program, &self.owner, &self.name).into()
    }

    fn create(name: String, private: Option<Postgres>) -> Self {
        let mut database = Self { name, owner: String::new(), private };
        database.owner = database.create_role("owner");
        database.server().create_database(&database.name, &database.owner).unwrap_or_else(|error| panic!("{error}"));
        database
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("---- end of the log of the server of {} ----\n{}", self.name, self.server().log_tail());
        }
        if self.private.is_none() {
            // This only saves disk space: the whole server goes when the process ends.
            let _ = SHARED.sql("postgres", &format!("DROP DATABASE {} WITH (FORCE)", self.name));
        }
    }
}

/// Connects to any URL, for tasks that reconnect while a server comes and goes.
pub async fn connect(url: &str) -> Result<Client, tokio_postgres::Error> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

/// Runs statements that must succeed. Returns their rows as text, with `|` between columns and `NULL` for a null.
pub async fn rows(client: &Client, sql: &str) -> Vec<String> {
    let messages = in_time("the statements end", client.simple_query(sql)).await;
    let messages = messages.unwrap_or_else(|error| panic!("{error:?}\nfrom: {sql:.2000}"));
    let text = |message| match message {
        SimpleQueryMessage::Row(row) => {
            Some((0..row.len()).map(|column| row.get(column).unwrap_or("NULL")).collect::<Vec<_>>().join("|"))
        }
        _ => None,
    };
    messages.into_iter().filter_map(text).collect()
}

fn start(builder: Builder) -> Postgres {
    builder.start().unwrap_or_else(|error| panic!("{:#}", anyhow::Error::new(error)))
}
