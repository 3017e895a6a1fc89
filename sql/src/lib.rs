//! The SQL that Tidings installs in PostgreSQL: the store, the rule compiler and the outbox.
//!
//! This crate is internal to Tidings, and any release may change its API. Applications use `tidings-client`.
//!
//! Migrations are append-only and applied once each. Functions are replaced by every install, in the order of their
//! paths and without checking their bodies, so they may call each other in any order.
//!
//! Both scripts are one transaction, for `psql` or a driver's simple query. After an error a driver's connection is
//! still inside that transaction: roll it back or close it.

include!(concat!(env!("OUT_DIR"), "/files.rs"));

/// The number of the last migration. A database records those it has had in `tidings._migrations`.
pub const SCHEMA_VERSION: i32 = MIGRATIONS.len() as i32;

/// The script that installs or upgrades the schema `tidings`.
///
/// It needs `CREATE` on the database, waits for a concurrent install, and refuses a schema newer than
/// [`SCHEMA_VERSION`]. A repeat changes nothing, and locks neither the outbox nor any table that has rules.
/// A first installation refuses beside a publication `FOR ALL TABLES`, unless `tidings.allow_publication` is on.
pub fn install_script() -> String {
    let migrations: Vec<_> = MIGRATIONS.iter().map(|text| quoted(text)).collect();
    let functions: Vec<_> = FUNCTIONS.iter().map(|text| quoted(text)).collect();
    let body = include_str!("install.sql")
        .replace(":migrations", &migrations.join(",\n"))
        .replace(":functions", &functions.join(",\n"));
    transaction(&body)
}

/// The script that removes everything of Tidings from a database: rules and their triggers too.
///
/// It fails with `object_in_use` while events are undelivered, and does nothing where Tidings is not installed.
pub fn uninstall_script() -> String {
    removal(false)
}

/// Like [`uninstall_script`], but it discards undelivered events.
pub fn forced_uninstall_script() -> String {
    removal(true)
}

fn removal(force: bool) -> String {
    transaction(&include_str!("uninstall.sql").replace(":force", &force.to_string()))
}

fn transaction(body: &str) -> String {
    format!("{}\n{body}\nCOMMIT;\n", include_str!("begin.sql"))
}

fn quoted(file: &str) -> String {
    format!("$tidings_file$\n{file}$tidings_file$")
}
