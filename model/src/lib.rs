//! Types, values, events, cursors, filters and wire frames of Tidings. Nothing here opens a socket or a file.

mod position;
pub mod record;
mod time;

pub use position::{EventId, Incarnation, Mark, Position, VersionId};
pub use time::Timestamp;
