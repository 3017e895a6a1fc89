//! Tests whose expected values come from a real PostgreSQL.

mod filters;
mod generator;
mod grammar;
mod values;

use super::{oracle_rng, seeded_rng};
use tidings_pg_scratch::{Builder, Postgres, SUPERUSER};
use tokio_postgres::{Client, NoTls};

/// A server of its own, and a session in a database that orders and folds text as filters do.
async fn connect() -> (Postgres, Client) {
    let server = Builder::new().setting("log_min_messages", "fatal").setting("jit", "off").start().unwrap();
    server.sql("postgres", "CREATE DATABASE oracle TEMPLATE template0 LC_COLLATE 'C' LC_CTYPE 'C.UTF-8'").unwrap();
    let (client, connection) = tokio_postgres::connect(&server.url(SUPERUSER, "oracle"), NoTls).await.unwrap();
    tokio::spawn(connection);
    (server, client)
}
