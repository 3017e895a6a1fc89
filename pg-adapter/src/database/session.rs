//! Finds out whether a connection has a server session to itself. It only reads, so a pool's connections stay clean.
//!
//! Watching one connection is not enough, because an idle pool gives it the same server process every time. But such
//! a pool gives that process to a second connection too. A pool that rotates its processes, or is busy, changes them
//! between two queries of one connection.

use std::time::Duration;

use tokio::time::{Instant, timeout};
use tokio_postgres::error::SqlState;

use super::{
    Connection,
    connect::{to_host, to_primary},
    settings::Settings,
};
use crate::Error;

/// A pool in session mode that has no second session makes the witness wait. One that shares sessions does not.
const WITNESS_WITHIN: Duration = Duration::from_secs(2);

/// In a busy pool, each round is another chance to see a change.
const ROUNDS: u32 = 5;

const PROCESS: &str = "SELECT pg_catalog.pg_backend_pid()";

/// A connection whose session is its own, and a second to the same host if there is room for one.
pub(crate) async fn open(settings: &Settings) -> Result<(Connection, Option<Connection>), Error> {
    let start = Instant::now();
    let (connection, host) = to_primary(settings).await?;
    let own = connection.ask(PROCESS).await?;
    // A slow network or machine must not be taken for a full pool.
    let witness = match timeout(WITNESS_WITHIN + 3 * start.elapsed(), to_host(settings, host)).await {
        Err(_) | Ok(Err(Error::ConnectTimeout(_))) => None,
        // This limit is on sessions, as for a role that is allowed only one.
        Ok(Err(Error::Database(error))) if error.code() == Some(&SqlState::TOO_MANY_CONNECTIONS) => None,
        Ok(outcome) => Some(outcome?),
    };
    for _ in 0..ROUNDS {
        if let Some(witness) = &witness
            && witness.ask(PROCESS).await? == own
        {
            return Err(Error::Pooler);
        }
        // Twice, or two connections could keep step with a pool that alternates between two processes.
        if connection.ask(PROCESS).await? != own || connection.ask(PROCESS).await? != own {
            return Err(Error::Pooler);
        }
    }
    Ok((connection, witness))
}
