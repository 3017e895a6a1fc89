//! The right to be a database's one adapter: a lock, in a session that the server ends when the adapter falls silent.
//!
//! The lease has a session to itself. One that also read batches could be blocked on writing to the adapter, where no
//! timeout of the server's tells a frozen adapter from one that waits for a slow broker.

use std::time::Duration;

use tidings_model::wire::CLAIM_LEASE;
use tokio::time::{Instant, sleep, sleep_until};

use crate::{Database, Error, database::Connection, install::check_schema};

/// As long as a claim's, so that a silent adapter loses both together.
const TERM: Duration = CLAIM_LEASE;
const RENEW_AFTER: Duration = Duration::from_millis(500);

/// A session that has the lock, or is trying for it.
pub(crate) struct Lease {
    connection: Connection,
    /// When the last statement that the server answered was sent. The server's own count starts later.
    renewed_at: Instant,
}

impl Lease {
    pub async fn open(database: &Database) -> Result<Self, Error> {
        let connection = database.connect_session().await?;
        check_schema(&connection.client).await?;
        let settings = format!("SET statement_timeout = 0; SET idle_session_timeout = {}", TERM.as_millis());
        connection.client.batch_execute(&settings).await?;
        Ok(Self { connection, renewed_at: Instant::now() })
    }

    /// The process id of the session, if it now has the lock.
    pub async fn try_take(&mut self) -> Result<Option<i32>, Error> {
        self.renewed_at = Instant::now();
        let attempt = "SELECT CASE WHEN tidings._lock_source() THEN pg_catalog.pg_backend_pid() END";
        Ok(self.connection.client.query_typed_one(attempt, &[]).await?.try_get(0)?)
    }

    /// Does `work` for as long as the lease lasts. The term is checked before each step of it, so an adapter that wakes
    /// or is cut off stops without needing to hear from the server.
    pub async fn hold(mut self, work: impl Future<Output = Result<(), Error>>) -> Result<(), Error> {
        let mut work = std::pin::pin!(work);
        loop {
            let end = self.renewed_at + TERM;
            let renewal = async {
                sleep(RENEW_AFTER).await;
                let sent_at = Instant::now();
                self.connection.client.batch_execute("").await.map(|()| sent_at)
            };
            // A timer that is due may not have fired yet, so the clock is read too.
            let step = std::future::poll_fn(|context| {
                if Instant::now() < end { work.as_mut().poll(context) } else { Err(Error::LeaseLost).into() }
            });
            self.renewed_at = tokio::select! {
                biased;
                () = sleep_until(end) => return Err(Error::LeaseLost),
                () = self.connection.closed.cancelled() => return Err(Error::ConnectionLost),
                sent_at = renewal => sent_at?,
                outcome = step => return outcome,
            };
        }
    }
}
