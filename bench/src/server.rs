//! The PostgreSQL that every contender runs on, and the load that is put on it.

use anyhow::{Context, Result};
use tidings_pg_scratch::Builder;
use tidings_tests::{Database, Outcome, Run};

/// PostgreSQL's defaults, `fsync` and `synchronous_commit` included, with background work kept out of the timings.
pub fn settings() -> Builder {
    Builder::new().setting("shared_buffers", "1GB").setting("max_wal_size", "16GB").setting("autovacuum", "off")
}

/// Writes out what preparing a run has left dirty.
pub async fn checkpoint(database: &Database) -> Result<()> {
    Ok(database.connect_as_superuser().await.batch_execute("CHECKPOINT").await?)
}

/// `pgbench`, set to repeat `script` as prepared statements.
pub fn pgbench(database: &Database, clients: u32, script: &str) -> Run {
    let options = ["--no-vacuum", "--protocol=prepared", "--file=-", "--jobs=2", "--client", &clients.to_string()];
    // pgbench 15 garbles a prepared statement that ends with a variable.
    database.client("pgbench").args(&options).stdin(format!("{script};\n"))
}

/// The rate that a finished `pgbench` reports.
pub fn transactions_per_second(pgbench: Outcome) -> Result<f64> {
    let report = pgbench.success().stdout;
    let rate = report.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next()?.parse().ok());
    rate.with_context(|| format!("pgbench reported no rate:\n{report}"))
}
