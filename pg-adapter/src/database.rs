//! Connects to PostgreSQL. Nothing else reads a connection string, and nothing here prints its password.

use std::{fmt, str::FromStr, time::Duration};

use tokio_postgres::{Client, NoTls, config::Host};
use tokio_util::sync::CancellationToken;

use crate::Error;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const KEEPALIVE_IDLE: Duration = Duration::from_secs(2);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(1);
const KEEPALIVE_RETRIES: u32 = 3;

/// Where a database is, and as whom to connect. It is parsed from a URL or from `keyword=value` pairs, and is displayed
/// without its password.
#[derive(Clone)]
pub struct Database(tokio_postgres::Config);

/// An open connection, which ends when this is dropped.
pub(crate) struct Connection {
    pub client: Client,
    /// Cancelled once the connection has ended.
    pub closed: CancellationToken,
}

impl Database {
    pub(crate) async fn connect(&self) -> Result<Connection, Error> {
        // The driver's own timeout ends with the TCP handshake.
        let patience = self.0.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        let patience = patience.saturating_mul(u32::try_from(self.0.get_hosts().len().max(1)).unwrap_or(u32::MAX));
        let connecting = tokio::time::timeout(patience, self.0.connect(NoTls));
        let (client, driver) = connecting.await.map_err(|_| Error::ConnectTimeout(patience))??;

        let closed = CancellationToken::new();
        let end = closed.clone();
        tokio::spawn(async move {
            if let Some(Err(error)) = end.run_until_cancelled(driver).await {
                tracing::debug!("the connection to the database ended: {}", Error::from(error));
            }
            end.cancel();
        });
        Ok(Connection { client, closed })
    }
}

impl Drop for Connection {
    /// Closes the socket at once. Left to itself, the driver would first wait for every answer that is still due.
    fn drop(&mut self) {
        self.closed.cancel();
    }
}

impl FromStr for Database {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        // The parser's own message can quote a piece of a password that was not escaped.
        let mut config: tokio_postgres::Config =
            text.parse().map_err(|error| Error::ConnectionString(fault(&error)))?;
        if config.get_hosts().is_empty() && config.get_hostaddrs().is_empty() {
            return Err(Error::ConnectionString("it names no host".into()));
        }
        if config.get_hosts().iter().any(|host| matches!(host, Host::Tcp(name) if name.contains('@')))
            || config.get_dbname().is_some_and(|name| name.contains('@') && config.get_user().is_none())
        {
            return Err(Error::ConnectionString("an @ or / in its password must be written %40 or %2F".into()));
        }
        if config.get_application_name().is_none() {
            config.application_name("tidings");
        }
        if config.get_connect_timeout().is_none() {
            config.connect_timeout(CONNECT_TIMEOUT);
        }
        if config.get_keepalives_idle() == tokio_postgres::Config::new().get_keepalives_idle() {
            config.keepalives_idle(KEEPALIVE_IDLE);
        }
        config.keepalives_interval(config.get_keepalives_interval().unwrap_or(KEEPALIVE_INTERVAL));
        config.keepalives_retries(config.get_keepalives_retries().unwrap_or(KEEPALIVE_RETRIES));
        config.tcp_user_timeout(config.get_tcp_user_timeout().copied().unwrap_or(CONNECT_TIMEOUT));
        Ok(Self(config))
    }
}

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let host = match (self.0.get_hosts().first(), self.0.get_hostaddrs().first()) {
            (Some(Host::Tcp(name)), _) => name.clone(),
            (Some(Host::Unix(folder)), _) => folder.display().to_string(),
            (None, address) => address.map(ToString::to_string).unwrap_or_default(),
        };
        let port = self.0.get_ports().first().unwrap_or(&5432);
        let name = self.0.get_dbname().or(self.0.get_user()).unwrap_or_default();
        write!(f, "{}:{port}/{}", host.escape_debug(), name.escape_debug())
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// What is wrong with a connection string, in words that quote nothing but the name of a known option.
fn fault(error: &tokio_postgres::Error) -> String {
    let cause = std::error::Error::source(error).map(ToString::to_string).unwrap_or_default();
    if cause.starts_with("invalid value for option") {
        cause
    } else if cause.starts_with("unknown option") {
        "it has an unknown option".into()
    } else {
        "it is neither a URL nor keyword=value pairs".into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_database_is_shown_without_its_password() {
        for text in
            ["postgres://ann:s3cret@db.example:6432/shop", "host=db.example port=6432 dbname=shop password=s3cret"]
        {
            let database: Database = text.parse().unwrap();
            assert_eq!(format!("{database} {database:?}"), "db.example:6432/shop db.example:6432/shop");
        }
    }

    #[test]
    fn a_bad_connection_string_is_refused_without_quoting_its_password() {
        let texts = [
            "postgres://ann:a@s3cret@db/shop",
            "postgres://ann:s3cret@db:port/shop",
            "postgres://ann:s3cret@/shop",
            "host=db password=a s3cret=b",
            "mysql://ann:s3cret@db/shop",
        ];
        for text in texts {
            let message = text.parse::<Database>().unwrap_err().to_string();
            assert!(message.contains("postgres://") && !message.contains("s3cret"), "{text}: {message}");
        }
    }
}
