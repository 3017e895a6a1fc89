//! The Tidings broker. It keeps each source's events in a checksummed log, acknowledges them once they are synced,
//! and delivers them over HTTP and the native protocol, on one port.
//!
//! This crate is internal to Tidings, and any release may change its API. Applications use `tidings-client`.
//!
//! ```no_run
//! # async fn example() -> Result<(), tidings_broker::Error> {
//! let broker = tidings_broker::Broker::start(tidings_broker::Config::new("tidings-data")).await?;
//! println!("listening on {}", broker.address());
//! broker.shutdown().await
//! # }
//! ```

mod access;
mod advertise;
mod backup;
mod catalog;
mod claim;
mod config;
mod console;
mod data_folder;
mod delivery;
mod demand;
mod descriptors;
mod durable;
mod error;
mod explain;
mod health;
mod holds;
mod http;
mod intake;
mod journal;
mod latest;
mod listings;
mod log;
mod metadata;
mod metrics;
mod native;
mod network;
mod node;
mod owned;
mod plan;
mod promise;
mod publish;
mod readiness;
mod refusal;
mod replica;
mod republish;
mod retention;
mod server;
mod sources;
mod store;
mod succession;
mod trace;
mod views;

pub use access::{Jwks, Token};
pub use backup::{Backup, check_backup, restore_backup};
pub use config::{Config, Limits, TlsFiles};
pub use error::Error;
pub use http::{Origin, OriginError};
pub use metrics::serve_adapter_metrics;
pub use server::Broker;
