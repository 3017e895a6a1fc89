//! A private, disposable PostgreSQL server, for the demo, the tests and the benchmarks.
//!
//! This crate is internal to Tidings, and any release may change its API. Applications use `tidings-client`.
//!
//! The server belongs to the process that made it. It is stopped and its files are removed when its [`Postgres`] is
//! dropped, or when that process dies in any way. Other local users can reach it only over TCP, which asks for a
//! random password.
//!
//! ```
//! let server = tidings_pg_scratch::Builder::new().setting("work_mem", "7MB").start()?;
//! assert_eq!(server.sql("postgres", "SHOW work_mem")?, "7MB");
//! # Ok::<(), tidings_pg_scratch::Error>(())
//! ```

mod builder;
mod copies;
mod error;
mod folder;
mod port;
mod programs;
mod server;

pub use builder::Builder;
pub use error::Error;
pub use port::ReservedPort;
pub use programs::BIN_VARIABLE;
pub use server::{Postgres, SUPERUSER};
