//! Types, values, events, cursors, filters and wire frames of Tidings. Nothing here opens a socket or a file.

mod diagnostic;
mod event;
mod json;
mod position;
pub mod record;
mod time;
mod types;

pub use diagnostic::suggest;
pub use event::{EventRef, Numbers};
pub use position::{EventId, Incarnation, Mark, Position, VersionId};
pub use time::Timestamp;
pub use types::{Attribute, EventType, TypeError};
