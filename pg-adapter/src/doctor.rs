//! Examines a database, and says what is wrong and how to mend it. It changes nothing.

use std::time::Duration;

use serde::Serialize;
use tokio_postgres::{Client, Row, error::SqlState};

use crate::{Database, Error, error::version_fix, install::check_schema};

/// A running adapter whose oldest undelivered event is older than this is not keeping up.
const BACKLOG_AGE: Duration = Duration::from_mins(1);

/// Checks that need an author's rights. Each query gives a problem and its fix in each row.
const STORE_CHECKS: [(&str, &str); 4] = [
    ("rule", include_str!("doctor/rules.sql")),
    ("errors", include_str!("doctor/errors.sql")),
    ("trigger", include_str!("doctor/triggers.sql")),
    ("rights", include_str!("doctor/authors.sql")),
];

/// What [`examine`] found.
#[derive(Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// What is wrong. A healthy database has none.
    pub findings: Vec<Finding>,
    /// The checks that the role has no right to make.
    pub skipped: Vec<&'static str>,
}

/// One thing that is wrong.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The check that found it.
    pub check: &'static str,
    /// What is wrong.
    pub problem: String,
    /// SQL that mends it, or else what to do.
    pub fix: String,
}

/// Makes every check that the state of the database allows. An error means that it could not be examined.
pub async fn examine(database: &Database) -> Result<Report, Error> {
    let mut report = Report::default();
    let connection = match database.connect_session().await {
        // The other checks leave nothing in their session, so they work through any pooler.
        Err(Error::Pooler) => {
            let fix = "connect to PostgreSQL directly, or through a pool with pool_mode = session";
            report.add("pooler", "a pooler shares this connection's session, and the adapter needs its own", fix);
            database.connect().await?
        }
        sessions => sessions?.0,
    };
    let client = &connection.client;
    report.add_rows("publication", &client.query_typed(include_str!("doctor/publications.sql"), &[]).await?)?;
    if !report.check_installation(client).await? {
        return Ok(report);
    }
    for (check, query) in STORE_CHECKS {
        match client.query_typed(query, &[]).await {
            Err(error) if error.code() == Some(&SqlState::INSUFFICIENT_PRIVILEGE) => report.skipped.push(check),
            rows => report.add_rows(check, &rows?)?,
        }
    }
    report.check_drain(client).await?;
    Ok(report)
}

impl Report {
    /// Says whether the schema is fit for the other checks.
    async fn check_installation(&mut self, client: &Client) -> Result<bool, Error> {
        let lacking = client.query_typed(include_str!("doctor/role.sql"), &[]).await?;
        if !lacking.is_empty() {
            return self.add_rows("rights", &lacking).map(|()| false);
        }
        match check_schema(client).await.map_err(Error::of_drain) {
            Ok(()) => return Ok(true),
            Err(Error::NotInstalled(_)) => {
                self.add("schema", "this release of Tidings is not installed", "run `tidings install`");
            }
            Err(Error::SchemaVersion { installed }) => {
                let needed = tidings_sql::SCHEMA_VERSION;
                let problem = format!("the schema has version {installed}, and this program needs version {needed}");
                self.add("schema", problem, version_fix(installed));
            }
            Err(error) => return Err(error),
        }
        Ok(false)
    }

    async fn check_drain(&mut self, client: &Client) -> Result<(), Error> {
        let status = "SELECT tidings._copy_of() AS original, adapter_connected, backlog_events,
            coalesce(pg_catalog.date_part('epoch', backlog_age), 0)::bigint AS seconds FROM tidings.status";
        let status = client.query_typed_one(status, &[]).await?;
        if let Some(original) = status.try_get::<_, Option<String>>("original")? {
            let problem = format!("this is a copy of the database {original:?}, and has the same source name");
            self.add("copy", problem, "SELECT tidings.set_source('new_name');");
        }
        self.add_rows("lock", &client.query_typed(include_str!("doctor/lock.sql"), &[]).await?)?;
        let connected: bool = status.try_get("adapter_connected")?;
        if !connected {
            self.add("adapter", "no adapter is connected", "start `tidings adapter`, or `tidings broker --database`");
        }
        let (events, seconds): (i64, i64) = (status.try_get("backlog_events")?, status.try_get("seconds")?);
        if events > 0 && (!connected || seconds >= BACKLOG_AGE.as_secs().cast_signed()) {
            let noun = if events == 1 { "event" } else { "events" };
            let fix = if connected {
                "see in the adapter's log whether it reaches its broker, and start the broker or give it room"
            } else {
                "start an adapter, which delivers them all"
            };
            self.add("backlog", format!("a backlog of {events} {noun} has waited for up to {seconds} s"), fix);
        }
        Ok(())
    }

    fn add_rows(&mut self, check: &'static str, rows: &[Row]) -> Result<(), Error> {
        for row in rows {
            self.add(check, row.try_get::<_, String>(0)?, row.try_get::<_, String>(1)?);
        }
        Ok(())
    }

    fn add(&mut self, check: &'static str, problem: impl Into<String>, fix: impl Into<String>) {
        self.findings.push(Finding { check, problem: problem.into(), fix: fix.into() });
    }
}
