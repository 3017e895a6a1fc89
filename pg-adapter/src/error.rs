//! What can go wrong, and the one decision on which of it is tried again.

use std::{error::Error as _, io, time::Duration};

use tidings_client::RefusalCode;
use tidings_sql::SCHEMA_VERSION;
use tokio_postgres::error::SqlState;

/// An error of the adapter. [`run`](crate::run) returns only those that waiting cannot mend.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A connection string cannot be used.
    #[error("the database's connection string is wrong: {0}; write it like postgres://USER:PASSWORD@HOST:5432/NAME")]
    ConnectionString(String),
    /// The database did not answer.
    #[error("the database did not answer within {0:?}")]
    ConnectTimeout(Duration),
    /// No primary can be reached for now.
    #[error("{0}")]
    Unreachable(String),
    /// A connection lacks the password, certificate or encryption that one side demands.
    #[error("{0}")]
    Rejected(String),
    /// Connections share their server sessions.
    #[error(
        "the connection goes through a pooler in transaction or statement mode, where the adapter's lock and settings \
         would pass to other clients; connect to PostgreSQL directly, or through a pool with pool_mode = session"
    )]
    Pooler,
    /// The connection to the database ended.
    #[error("the connection to the database was lost")]
    ConnectionLost,
    /// The database could not be reached, or refused something.
    #[error("{}", describe(.0))]
    Database(tokio_postgres::Error),
    /// The database has not heard from this adapter in time.
    #[error("this adapter was out of touch with the database for too long, and another may have taken over")]
    LeaseLost,
    /// The store is absent, or lacks a part.
    #[error("this release of Tidings is not installed in the database; run `tidings install` as the database's owner")]
    NotInstalled(tokio_postgres::Error),
    /// The store is that of another release.
    #[error(
        "the database has version {installed} of the Tidings schema, and this program needs version {SCHEMA_VERSION}; {}",
        version_fix(*.installed)
    )]
    SchemaVersion {
        /// The version that the database has.
        installed: i32,
    },
    /// The role may not drain.
    #[error("{}; have the role that installed Tidings run SELECT tidings.grant_adapter('this_role')", describe(.0))]
    NotGranted(tokio_postgres::Error),
    /// After a restore, the drain needs a moment in which no open transaction has written events.
    #[error("the database has been restored, and its open transactions that wrote events must end first")]
    Unsettled,
    /// The store's private tables are not as Tidings left them.
    #[error("{0}; the private tables of the schema tidings must not be changed by hand")]
    Damaged(String),
    /// The broker could not be reached, or refused something.
    #[error(transparent)]
    Broker(#[from] tidings_client::Error),
    /// Another database's adapter has the source.
    #[error(
        "another database is publishing as source {name:?}, so this one is a copy of it or has the same name; give it \
         a name of its own with SELECT tidings.set_source('new_name')"
    )]
    Copy {
        /// The name that both have.
        name: String,
    },
    /// The database was made from another of its cluster, and has kept that one's source name.
    #[error(
        "this database is a copy of the database {original:?}; give it a name of its own with \
         SELECT tidings.set_source('new_name'), or drop or rename the original if this one replaces it"
    )]
    CopyOf {
        /// The name of the other database.
        original: String,
    },
}

impl Error {
    /// Whether the database refused something with this code.
    pub(crate) fn is(&self, code: &SqlState) -> bool {
        matches!(self, Self::Database(error) if error.code() == Some(code))
    }

    /// Whether the adapter tries again. It does when time alone may mend the cause, and stops when a person must.
    pub(crate) fn is_retried(&self) -> bool {
        match self {
            Self::ConnectTimeout(_) | Self::ConnectionLost | Self::LeaseLost | Self::Unsettled => true,
            Self::SchemaVersion { .. } | Self::NotGranted(_) | Self::CopyOf { .. } => false,
            Self::ConnectionString(_) | Self::NotInstalled(_) | Self::Damaged(_) | Self::Copy { .. } => false,
            Self::Unreachable(_) => true,
            Self::Rejected(_) | Self::Pooler => false,
            Self::Broker(error) => {
                error.is_transient() || matches!(error.code(), Some(RefusalCode::Held | RefusalCode::Forked))
            }
            Self::Database(error) => match error.code() {
                // Connection, deadlock, resources, locks, shutdown and the server's own I/O.
                Some(code) if matches!(code.code().get(..2), Some("08" | "40" | "53" | "55" | "57" | "58")) => true,
                Some(&SqlState::IDLE_IN_TRANSACTION_SESSION_TIMEOUT) => true,
                // A standby may be promoted, and a tick that another adapter has made can be read.
                Some(code) => [SqlState::READ_ONLY_SQL_TRANSACTION, SqlState::UNIQUE_VIOLATION].contains(code),
                None => error.is_closed() || error.source().is_some_and(|cause| cause.is::<io::Error>()),
            },
        }
    }

    /// For an error of one of the drain's own calls, in which every name is the store's.
    pub(crate) fn of_drain(self) -> Self {
        let missing = [SqlState::INVALID_SCHEMA_NAME, SqlState::UNDEFINED_FUNCTION, SqlState::UNDEFINED_TABLE];
        match self {
            Self::Database(error) if error.code().is_some_and(|code| missing.contains(code)) => {
                Self::NotInstalled(error)
            }
            Self::Database(error) if error.code() == Some(&SqlState::INSUFFICIENT_PRIVILEGE) => Self::NotGranted(error),
            other => other,
        }
    }
}

impl From<tokio_postgres::Error> for Error {
    fn from(error: tokio_postgres::Error) -> Self {
        if error.is_closed() { Self::ConnectionLost } else { Self::Database(error) }
    }
}

/// What to do about a schema of another version.
pub(crate) fn version_fix(installed: i32) -> &'static str {
    if installed < SCHEMA_VERSION {
        "run `tidings install` as the role that installed Tidings"
    } else {
        "use a newer release of Tidings"
    }
}

/// The driver's own message names only the kind of error.
fn describe(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => {
            let parts = [Some(refusal.message()), refusal.detail(), refusal.hint()];
            parts.into_iter().flatten().collect::<Vec<_>>().join("; ")
        }
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}
