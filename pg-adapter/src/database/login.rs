//! Connects for somebody else than this process. The login borrows nothing: no variable, service, password file or
//! certificate, and not the trust that the server may have in this machine or account.

use super::{Connection, connect, options::Options, settings::Settings};
use crate::Error;

/// All that a person gives to log in.
pub struct Login<'a> {
    /// A name, an address or a socket's folder.
    pub host: &'a str,
    /// The server's port.
    pub port: u16,
    /// The database's name.
    pub database: &'a str,
    /// The role.
    pub user: &'a str,
    /// The role's password, which the server must ask for.
    pub password: &'a str,
    /// As in libpq. `verify-full` trusts the system's roots.
    pub sslmode: &'a str,
}

impl Login<'_> {
    /// Connects, unless the server would have let the role in without its password.
    pub async fn connect(&self) -> Result<Connection, Error> {
        let Self { host, port, database, user, password, sslmode } = *self;
        let given = [("host", host), ("dbname", database), ("user", user), ("password", password)];
        if given.iter().any(|(_, value)| value.is_empty()) {
            return Err(Error::Rejected("a login needs a host, a database, a user and a password".into()));
        }
        let (port, roots) = (port.to_string(), if sslmode == "verify-full" { "system" } else { "" });
        let rest =
            [("port", &*port), ("sslmode", sslmode), ("sslrootcert", roots), ("application_name", "tidings console")];
        let options = Options::only(given.into_iter().chain(rest));
        let mut settings = options.and_then(Settings::new).map_err(Error::Rejected)?;
        settings.password_only = true;
        Ok(connect::to_primary(&settings).await?.0)
    }
}
