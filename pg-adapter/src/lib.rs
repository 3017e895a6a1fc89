//! Installs Tidings in a PostgreSQL database, and drains its outbox to a broker.
//!
//! This crate is internal to Tidings, and any release may change its API. Applications use `tidings-client`.
//!
//! The database numbers its events and commits the numbering before anyone sees it. So the adapter keeps nothing: after
//! any failure it asks the broker how far it got, and goes on from there.
//!
//! ```no_run
//! use tidings_pg_adapter::{CancellationToken, Config};
//!
//! # async fn example() -> Result<(), tidings_pg_adapter::Error> {
//! let config = Config::new("postgres://app@localhost/shop".parse()?, vec!["http://127.0.0.1:8433".into()]);
//! tidings_pg_adapter::run(config, CancellationToken::new()).await
//! # }
//! ```

mod adapter;
mod catalog;
mod database;
mod doctor;
mod drain;
mod error;
mod install;
mod lease;
mod outbox;
mod resume;
mod row;
mod status;

pub use adapter::{Config, run};
pub use database::Database;
#[doc(hidden)]
pub use database::{Connection, Login};
pub use doctor::{Finding, Report, examine};
pub use error::Error;
pub use install::{install, uninstall};
pub use status::{Status, status};
pub use tokio_util::sync::CancellationToken;
