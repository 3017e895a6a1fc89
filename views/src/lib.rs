//! Standing queries: they take events and the time, and give events. Nothing here has I/O or a clock.
//!
//! This crate is internal to Tidings, and any release may change its API. Applications use `tidings-client`.
//!
//! A [`Query`] is planned as a [`View`]. Each event becomes a row (`intake`), which enters and leaves a `window` as the
//! `clock` says. Rows are joined (`tables`), filtered and `groups` are kept of them, and the `answer` gives net changes.
//! One that has a `METADATA` clause is a [`Chooser`], which decides whose events its view gets.

mod answer;
mod choose;
mod clock;
pub mod dataflow;
mod groups;
mod intake;
mod log;
mod machine;
mod plan;
mod query;
mod row;
mod state;
mod tables;
mod total;
mod view;
mod window;

pub use choose::{Choice, Chooser, Survey};
pub use machine::{Emit, Error, Figures, Input, InputId, Machine, Output, Reads};
pub use query::Query;
pub use view::{Settings, View};
