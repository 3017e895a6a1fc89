//! How far a database's outbox is drained.

use std::time::Duration;

use crate::{Database, Error};

const STATUS: &str = "SELECT source, adapter_connected, backlog_events, \
                      coalesce(pg_catalog.date_part('epoch', backlog_age), 0), outbox_bytes FROM tidings.status";

/// The row of the view `tidings.status`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Status {
    /// The database's source name.
    pub source: String,
    /// Whether an adapter holds the database.
    pub adapter_connected: bool,
    /// Committed events that no broker is known to have.
    pub backlog_events: i64,
    /// The time since the oldest of them was written; zero if there is none.
    pub backlog_age: Duration,
    /// The outbox on disk.
    pub outbox_bytes: i64,
}

/// Reads the status on a connection of its own. The server gives up after `patience`.
pub async fn status(database: &Database, patience: Duration) -> Result<Status, Error> {
    let connection = database.connect().await?;
    let client = &connection.client;
    client.batch_execute(&format!("BEGIN; SET LOCAL statement_timeout = {}", patience.as_millis())).await?;
    let rows = client.query_typed(STATUS, &[]).await?;
    client.batch_execute("COMMIT").await?;
    let row = rows.first().ok_or_else(|| Error::Damaged("tidings.status has no row".into()))?;
    Ok(Status {
        source: row.try_get(0)?,
        adapter_connected: row.try_get(1)?,
        backlog_events: row.try_get(2)?,
        backlog_age: Duration::try_from_secs_f64(row.try_get(3)?).unwrap_or_default(),
        outbox_bytes: row.try_get(4)?,
    })
}
