//! The rule editor's way to a database. Each request brings its login, and has one connection and one transaction.

use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tidings_model::{Refusal, Secret};
use tidings_pg_adapter::Error;
use tokio::{sync::Semaphore, time::timeout};
use tokio_postgres::{Client, Row, error::SqlState};

use super::change::Change;
use crate::refusal::{invalid, unavailable};

/// Writers queue behind a change that waits for their table, so it does not wait long. The planner overrates the
/// store's views, and would spend seconds compiling a query of them.
const BEGIN: &str = "BEGIN; SET LOCAL lock_timeout = '2s'; SET LOCAL statement_timeout = '15s'; \
                     SET LOCAL idle_in_transaction_session_timeout = '15s'; SET LOCAL jit = off";
const PATIENCE: Duration = Duration::from_secs(45);
static CONNECTIONS: Semaphore = Semaphore::const_new(8);

const STORE: &str = include_str!("store.sql");
/// The type of this name, or those that the rule of this name sends.
const TYPES: &str = "SELECT coalesce(jsonb_agg(_definition ORDER BY name), '[]')::text FROM tidings.notification_types \
                     WHERE CASE WHEN $2 THEN name = $1 \
                     ELSE name IN (SELECT type FROM tidings.rule_notifications WHERE rule = $1) END";

/// Without a change, it asks for the store. Without `commit`, the change is tried and rolled back.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Editing {
    login: Login,
    change: Option<Change>,
    #[serde(default)]
    commit: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Login {
    host: String,
    port: Option<u16>,
    database: String,
    user: String,
    password: Secret,
    sslmode: Option<String>,
}

pub(crate) async fn edit(Editing { login, change, commit }: Editing) -> Result<Value, Refusal> {
    let sql = change.as_ref().map(Change::sql).transpose().map_err(invalid)?;
    let _turn = CONNECTIONS.try_acquire().map_err(|_| unavailable("the rule editor is busy; try again in a moment"))?;
    let login = tidings_pg_adapter::Login {
        host: &login.host,
        port: login.port.unwrap_or(5432),
        database: &login.database,
        user: &login.user,
        password: login.password.expose(),
        sslmode: login.sslmode.as_deref().unwrap_or("prefer"),
    };
    let work = async {
        let connection = login.connect().await.map_err(|error| invalid(format!("cannot log in: {error}")))?;
        let answer = match change.as_ref().zip(sql) {
            Some((change, sql)) => apply(&connection.client, change, sql, commit).await,
            None => store(&connection.client).await,
        };
        // This rolls back a transaction that is still open.
        connection.close().await;
        answer
    };
    let late = |_| unavailable("the database did not answer in time; list the rules to see whether it took a change");
    timeout(PATIENCE, work).await.map_err(late)?
}

async fn store(client: &Client) -> Result<Value, Refusal> {
    let read = async {
        client.batch_execute(BEGIN).await?;
        client.query_one(STORE, &[]).await
    };
    document(&read.await.map_err(|error| {
        let advice = match error.code() {
            Some(&SqlState::UNDEFINED_TABLE | &SqlState::INVALID_SCHEMA_NAME) => {
                "Tidings is not installed in this database; run `tidings install` as its owner"
            }
            Some(&SqlState::INSUFFICIENT_PRIVILEGE) => {
                "this role may not write rules; have the role that installed Tidings run \
                 SELECT tidings.grant_author('this_role')"
            }
            _ => return unavailable(Error::from(error)),
        };
        invalid(advice)
    })?)
}

/// What the database has against the change is an answer, and no failure of the request.
async fn apply(client: &Client, change: &Change, sql: String, commit: bool) -> Result<Value, Refusal> {
    let (subject, of_a_type) = (change.subject(), change.is_of_a_type());
    let run = async {
        client.batch_execute(BEGIN).await?;
        // The extended protocol takes one statement and no more.
        let rows = client.execute(sql.as_str(), &[]).await?;
        let types = client.query_one(TYPES, &[&subject, &of_a_type]).await?;
        client.batch_execute(if commit && rows > 0 { "COMMIT" } else { "ROLLBACK" }).await?;
        Ok::<_, tokio_postgres::Error>((rows > 0).then_some(types))
    };
    let error = match run.await {
        Ok(Some(types)) => return Ok(json!({ "sql": sql, "committed": commit, "types": document(&types)? })),
        Ok(None) => {
            json!({ "message": format!("there is no {} {subject:?}", if of_a_type { "type" } else { "rule" }) })
        }
        Err(error) => {
            let Some(refusal) = error.as_db_error() else { return Err(unavailable(Error::from(error))) };
            let waited = (*refusal.code() == SqlState::LOCK_NOT_AVAILABLE)
                .then_some("Another transaction is using the table or changing rules. Try again when it has ended.");
            json!({ "message": refusal.message(), "detail": refusal.detail(), "hint": refusal.hint().or(waited) })
        }
    };
    Ok(json!({ "sql": sql, "committed": false, "error": error }))
}

fn document(row: &Row) -> Result<Value, Refusal> {
    serde_json::from_str(row.try_get::<_, &str>(0).map_err(unavailable)?).map_err(unavailable)
}
