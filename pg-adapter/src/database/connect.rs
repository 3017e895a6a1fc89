//! Tries each address of each host until one is a primary. A failure that time may mend moves on to the next; any
//! other, such as a wrong password, ends the search, as it does in libpq.

use std::{error::Error as _, io, net::IpAddr};

use tokio::io::{AsyncRead, AsyncWrite};
use tokio_postgres::{Client, Config, NoTls, config::SslMode, error::SqlState};
use tokio_util::sync::CancellationToken;

use super::{
    Connection,
    settings::{Host, Settings},
    tls::Mode,
};
use crate::Error;

/// A connection, and the host that gave it.
pub(crate) async fn to_primary(settings: &Settings) -> Result<(Connection, &Host), Error> {
    let mut hosts: Vec<_> = settings.hosts.iter().collect();
    if settings.shuffle {
        fastrand::shuffle(&mut hosts);
    }
    let mut failures = Vec::new();
    for host in hosts {
        match to_host(settings, host).await {
            Err(error) if error.is_retried() && settings.hosts.len() > 1 => failures.push(format!("{host}: {error}")),
            outcome => return Ok((outcome?, host)),
        }
    }
    // In one order, so that the adapter logs a lasting failure once.
    failures.sort();
    Err(Error::Unreachable(format!("no host will do ({})", failures.join("; "))))
}

pub(crate) async fn to_host(settings: &Settings, host: &Host) -> Result<Connection, Error> {
    let mut failure = Error::Unreachable("the host's name has no address".into());
    for address in in_time(settings, addresses(host)).await? {
        match in_time(settings, to_address(settings, host, address)).await {
            Err(error) if error.is_retried() => failure = error,
            outcome => return outcome,
        }
    }
    Err(failure)
}

async fn in_time<T>(settings: &Settings, work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let Some(patience) = settings.timeout else { return work.await };
    tokio::time::timeout(patience, work).await.map_err(|_| Error::ConnectTimeout(patience))?
}

/// A socket has one entry, with no address.
async fn addresses(host: &Host) -> Result<Vec<Option<IpAddr>>, Error> {
    if host.is_socket() || host.address.is_some() {
        return Ok(vec![host.address]);
    }
    let found = tokio::net::lookup_host((host.name.as_str(), host.port)).await;
    let found = found.map_err(|error| Error::Unreachable(format!("cannot find the host: {error}")))?;
    Ok(found.map(|address| Some(address.ip())).collect())
}

async fn to_address(settings: &Settings, host: &Host, address: Option<IpAddr>) -> Result<Connection, Error> {
    let mut config = settings.driver.clone();
    config.port(host.port);
    match address {
        Some(address) => config.hostaddr(address).host(super::tls::server_name(&host.name, address)),
        None => config.host_path(&host.name),
    };
    let attempt = Attempt { settings, host, config, password: settings.password(host) };
    let connection = attempt.negotiate().await?;

    let standing = "SELECT CASE WHEN pg_catalog.pg_is_in_recovery() THEN 'standby' \
                    ELSE pg_catalog.current_setting('transaction_read_only') END";
    match connection.ask(standing).await?.as_deref() {
        Some("standby") => Err(Error::Unreachable("the server is a read-only standby, not a primary".into())),
        Some("on") if settings.read_write => Err(Error::Unreachable("the server is read-only by default".into())),
        _ => Ok(connection),
    }
}

/// The tries at one address, with and without TLS.
struct Attempt<'a> {
    settings: &'a Settings,
    host: &'a Host,
    /// It has no password.
    config: Config,
    /// Or why there is none.
    password: Result<Vec<u8>, String>,
}

impl Attempt<'_> {
    async fn negotiate(&self) -> Result<Connection, Error> {
        let mode = if self.host.is_socket() { Mode::Disable } else { self.settings.tls.mode };
        let encrypt_first = mode >= Mode::Prefer;
        let first = match self.open(encrypt_first).await {
            Err(error) if matches!(mode, Mode::Allow | Mode::Prefer) && !is_down(&error) => error,
            outcome => return outcome,
        };
        self.open(!encrypt_first).await.map_err(|second| {
            let (encrypted, plain) = if encrypt_first { (first, second) } else { (second, first) };
            let reason = encrypted.to_string();
            if reason == NO_TLS || reason == plain.to_string() || plain.is_retried() {
                plain
            } else if encrypted.is_retried() {
                encrypted
            } else {
                Error::Rejected(format!("with TLS: {reason}; without TLS: {plain}"))
            }
        })
    }

    async fn open(&self, encrypt: bool) -> Result<Connection, Error> {
        // The driver does not tell whether it was asked for the password, so the server is first tried without.
        if self.settings.password_only {
            match self.dial(self.config.clone(), encrypt).await? {
                Ok(_) => return Err(Error::Rejected(NO_PASSWORD_ASKED.into())),
                Err(error) if error.source().is_some_and(|cause| cause.to_string() == PASSWORD_MISSING) => {}
                Err(error) => return Err(self.explain(error)),
            }
        }
        let mut config = self.config.clone();
        if let Ok(password) = &self.password {
            config.password(password);
        }
        self.dial(config, encrypt).await?.map_err(|error| self.explain(error))
    }

    async fn dial(
        &self,
        mut config: Config,
        encrypt: bool,
    ) -> Result<Result<Connection, tokio_postgres::Error>, Error> {
        Ok(if encrypt {
            let tls = &self.settings.tls;
            let connector = tls.connector(&self.host.name).map_err(Error::Rejected)?;
            config.ssl_mode(SslMode::Require).ssl_negotiation(tls.negotiation).connect(connector).await.map(drive)
        } else {
            config.ssl_mode(SslMode::Disable).connect(NoTls).await.map(drive)
        })
    }

    /// The driver tells these causes apart only by their words, and reports a bad certificate as a network error.
    fn explain(&self, error: tokio_postgres::Error) -> Error {
        if let Some(path) = self.settings.passfile().filter(|_| error.code() == Some(&SqlState::INVALID_PASSWORD)) {
            let source = format!("the password came from {}, where spaces count", path.display());
            return Error::Rejected(format!("{}; {source}", Error::from(error)));
        }
        let Some(cause) = error.source() else { return error.into() };
        if let Some(fault) = cause.downcast_ref::<io::Error>().and_then(|error| error.get_ref()?.downcast_ref()) {
            return Error::Rejected(match fault {
                rustls::Error::General(reason) => reason.clone(),
                other => format!("TLS failed: {other}"),
            });
        }
        match (cause.to_string().as_str(), &self.password) {
            ("server does not support TLS", _) => Error::Rejected(NO_TLS.into()),
            (PASSWORD_MISSING, Err(reason)) => {
                Error::Rejected(format!("the server asks for a password, but none was given and {reason}"))
            }
            _ => error.into(),
        }
    }
}

const PASSWORD_MISSING: &str = "password missing";
const NO_PASSWORD_ASKED: &str = "the server lets this role in from the broker's machine without a password, so the login \
                                 would prove nothing; use a role and address for which pg_hba.conf asks for one";
const NO_TLS: &str = "the server does not offer TLS, which sslmode asks for";

/// Whether the other kind of connection would fare no better. A handshake that is cut off says nothing about that.
fn is_down(error: &Error) -> bool {
    error.is_retried() && !error.to_string().contains("TLS handshake")
}

fn drive<S, T>((client, driver): (Client, tokio_postgres::Connection<S, T>)) -> Connection
where
    S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    T: AsyncRead + AsyncWrite + Unpin + Send + 'static,
{
    let closed = CancellationToken::new();
    let end = closed.clone();
    tokio::spawn(async move {
        if let Some(Err(error)) = end.run_until_cancelled(driver).await {
            tracing::debug!("the connection to the database ended: {}", Error::from(error));
        }
        end.cancel();
    });
    Connection { ends: closed.clone().drop_guard(), client, closed }
}
