//! Puts the store into a database and takes it out. Each is one transaction.

use tokio_postgres::error::SqlState;

use crate::{Database, Error};

/// The scripts lock many tables, and PostgreSQL may pick them as the victim of a deadlock with a writer or an adapter.
const ATTEMPTS: u32 = 3;

/// Installs or upgrades the schema `tidings`. Doing so again changes nothing.
pub async fn install(database: &Database) -> Result<(), Error> {
    execute(database, &tidings_sql::install_script()).await
}

/// Removes the schema `tidings`, with its rules, their triggers and any events that have not been delivered.
pub async fn uninstall(database: &Database) -> Result<(), Error> {
    execute(database, &tidings_sql::uninstall_script()).await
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
