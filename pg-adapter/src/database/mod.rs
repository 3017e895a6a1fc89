//! Connects to PostgreSQL as libpq would. Nothing else reads a connection string, and nothing here prints a password.

mod chain;
mod connect;
mod files;
mod host_name;
mod login;
mod options;
mod passfile;
mod service;
mod session;
mod settings;
mod syntax;
mod tls;
mod verifier;

use std::{fmt, str::FromStr, sync::Arc};

use tokio_postgres::Client;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::login::Login;
use self::{options::Options, settings::Settings};
use crate::Error;

/// Where a database is, and as whom to connect. It is parsed from what `psql` takes: a URL, `keyword=value` pairs or a
/// name, completed from the `PG*` variables and the service file. It is displayed without its password.
#[derive(Clone)]
pub struct Database(Arc<Settings>);

/// An open connection, which ends when this is dropped.
pub struct Connection {
    /// Closes the socket at once. Left to itself, the driver would first wait for every answer that is still due.
    ends: DropGuard,
    /// Sends its statements.
    pub client: Client,
    /// Cancelled once the connection has ended.
    pub closed: CancellationToken,
}

impl Database {
    /// Connects to the first host that is a primary.
    pub(crate) async fn connect(&self) -> Result<Connection, Error> {
        Ok(connect::to_primary(&self.0).await?.0)
    }

    /// A connection that keeps one server session to itself, and so may hold locks and settings. Behind a pooler in
    /// transaction or statement mode there is none, and the error is [`Error::Pooler`]. A second one comes with it,
    /// unless the role or the pool allows only one.
    pub(crate) async fn connect_session(&self) -> Result<(Connection, Option<Connection>), Error> {
        session::open(&self.0).await
    }
}

impl Connection {
    /// Takes leave of the server, which would otherwise log a broken connection.
    pub async fn close(self) {
        let Self { ends: _ends, client, closed } = self;
        drop(client);
        closed.cancelled().await;
    }

    /// The one value of a query. The simple protocol prepares nothing, so it suits every pooler.
    async fn ask(&self, query: &str) -> Result<Option<String>, Error> {
        Ok(self.client.simple_query(query).await?.iter().find_map(|message| match message {
            tokio_postgres::SimpleQueryMessage::Row(row) => row.try_get(0).ok()?.map(String::from),
            _ => None,
        }))
    }
}

impl FromStr for Database {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let settings = Options::gather(text, &|name| std::env::var(name).ok()).and_then(Settings::new);
        Ok(Self(Arc::new(settings.map_err(Error::ConnectionString)?)))
    }
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts: Vec<_> = self.0.hosts.iter().map(ToString::to_string).collect();
        write!(f, "{}/{}", hosts.join(","), self.0.dbname.escape_debug())
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn show(text: &str) -> Result<String, String> {
        let environment = |name: &str| (name == "PGUSER").then(|| "bob".into());
        let settings = Options::gather(text, &environment).and_then(Settings::new)?;
        Ok(format!("{:?}", Database(Arc::new(settings))))
    }

    #[test]
    fn a_database_is_shown_without_its_password() {
        for text in
            ["postgres://ann:s3cret@db.example:6432/shop", "host=db.example port=6432 dbname=shop password=s3cret"]
        {
            assert_eq!(show(text).unwrap(), "db.example:6432/shop");
        }
        assert_eq!(show("postgres://[::1]:1,b/").unwrap(), "[::1]:1,b:5432/bob");
    }

    #[test]
    fn an_empty_string_means_the_local_socket_and_the_database_of_the_user() {
        assert!(["/var/run/postgresql:5432/bob", "/tmp:5432/bob"].contains(&show("").unwrap().as_str()));
    }

    #[test]
    fn a_bad_connection_string_is_refused_without_quoting_its_password() {
        let texts = [
            "postgres://ann:a@s3cret@db/shop",
            "postgres://ann:12/s3cret@db/shop",
            "postgres://ann:s3cret@db:port/shop",
            "postgres://ann:s3cret%zz@db/shop",
            "postgres://ann:s3cret/shop",
            "postgres://db/shop?password=a&s3cret=b",
            "host=db password=a s3cret=b",
            "host=db password='s3cret",
            "host=db user= password=s3cret",
            "dbname=postgres://ann:s3cret@db/shop",
            "mysql://ann:s3cret@db/shop",
            "jdbc:postgresql://ann:s3cret@db/shop?ssl=true",
            "ann:s3cret@db/shop",
        ];
        for text in texts {
            let message = show(text).unwrap_err();
            assert!(!message.contains("s3cret"), "{text}: {message}");
        }
    }

    #[test]
    fn an_option_that_cannot_be_honoured_is_refused_by_name() {
        let options =
            ["sslcrl=a", "gssencmode=require", "require_auth=md5", "requirepeer=a", "sslcertmode=require", "sslmod=a"];
        for option in options.into_iter().chain(["target_session_attrs=standby", "sslmode=", "port=65536"]) {
            let message = show(option).unwrap_err();
            assert!(message.contains(option.split('=').next().unwrap()), "{message}");
        }
    }

    #[test]
    fn no_string_panics() {
        let pieces =
            ["postgres://", "host", "=", "'", "\\", " ", "%", "4", "é", "[", "]", ":", ",", "@", "/", "?", "&"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let text: String = (0..random.usize(..9)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            assert!(!show(&text).unwrap_or_else(|message| message).is_empty());
        }
    }
}
