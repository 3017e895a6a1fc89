//! The right to be a database's one adapter: a lock, in a session that the server ends when the adapter falls silent.
//!
//! The lease has a session to itself. One that also read batches could be blocked on writing to the adapter, where no
//! timeout of the server's tells a frozen adapter from one that waits for a slow broker. Where only one session
//! is to be had, no standby could connect either, so the lease shares it and has no term.

use std::{sync::Arc, time::Duration};

use tidings_model::wire::CLAIM_LEASE;
use tokio::time::{Instant, sleep, sleep_until};

use crate::{Database, Error, database::Connection, install::check_schema, outbox::Outbox};

/// As long as a claim's, so that a silent adapter loses both together.
const TERM: Duration = CLAIM_LEASE;
const RENEW_AFTER: Duration = Duration::from_millis(500);

/// A session that has the lock, or is trying for it.
pub(crate) struct Lease {
    connection: Arc<Connection>,
    has_term: bool,
    /// When the last statement that the server answered was sent. The server's own count starts later.
    renewed_at: Instant,
}

impl Lease {
    /// A lease that is yet to be taken, and the outbox to drain under it.
    pub(crate) async fn open(database: &Database) -> Result<(Self, Outbox), Error> {
        let (connection, second) = database.connect_session().await?;
        check_schema(&connection.client).await?;
        let (connection, has_term) = (Arc::new(connection), second.is_some());
        let outbox = if let Some(second) = second {
            // The server ends a batch that stands still for this long, in case no later adapter has the right to.
            second.client.batch_execute("SET tcp_user_timeout = '5min'").await?;
            let settings = format!("SET statement_timeout = 0; SET idle_session_timeout = {}", TERM.as_millis());
            connection.client.batch_execute(&settings).await?;
            Outbox::open(Arc::new(second)).await?
        } else {
            tracing::warn!("{database}: there is no second session, so no adapter can take over if this one freezes");
            Outbox::open(connection.clone()).await?
        };
        Ok((Self { connection, has_term, renewed_at: Instant::now() }, outbox))
    }

    /// The process id of the session, if it now has the lock.
    pub(crate) async fn try_take(&mut self) -> Result<Option<i32>, Error> {
        self.renewed_at = Instant::now();
        let attempt = "SELECT CASE WHEN tidings._lock_source() THEN pg_catalog.pg_backend_pid() END";
        Ok(self.connection.client.query_typed_one(attempt, &[]).await?.try_get(0)?)
    }

    /// Does `work` for as long as the lease lasts. The term is checked before each step of it, so an adapter that wakes
    /// or is cut off stops without needing to hear from the server.
    pub(crate) async fn hold(mut self, work: impl Future<Output = Result<(), Error>>) -> Result<(), Error> {
        if !self.has_term {
            return work.await;
        }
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
