//! Puts the store into a database and takes it out. Each is one transaction.

use tokio_postgres::{Client, error::SqlState};

use crate::{Database, Error};

/// The scripts lock many tables, and PostgreSQL may pick them as the victim of a deadlock with a writer or an adapter.
const ATTEMPTS: u32 = 3;

/// Installs or upgrades the schema `tidings`. Doing so again changes nothing.
pub async fn install(database: &Database) -> Result<(), Error> {
    execute(database, &tidings_sql::install_script()).await
}

/// Removes the schema `tidings`, with its rules and their triggers. It refuses while events are undelivered, unless
/// `force` says to discard them.
pub async fn uninstall(database: &Database, force: bool) -> Result<(), Error> {
    let script = if force { tidings_sql::forced_uninstall_script() } else { tidings_sql::uninstall_script() };
    execute(database, &script).await
}

/// Refuses a schema that is not this release's.
pub(crate) async fn check_schema(client: &Client) -> Result<(), Error> {
    match client.query_typed_one("SELECT tidings._schema_version()", &[]).await?.try_get(0)? {
        tidings_sql::SCHEMA_VERSION => Ok(()),
        installed => Err(Error::SchemaVersion { installed }),
    }
}

async fn execute(database: &Database, script: &str) -> Result<(), Error> {
    let mut attempt = 1;
    loop {
        match database.connect().await?.client.batch_execute(script).await {
            Err(error) if error.code() == Some(&SqlState::T_R_DEADLOCK_DETECTED) && attempt < ATTEMPTS => attempt += 1,
            outcome => return Ok(outcome?),
        }
    }
}
