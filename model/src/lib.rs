//! Types, values, events, cursors, filters and wire frames of Tidings. Nothing here opens a socket or a file.
//!
//! This crate is internal to Tidings, and any release may change its API. Applications use `tidings-client`.

mod cursor;
mod diagnostic;
pub mod document;
pub mod durable;
mod event;
mod explanation;
pub mod filter;
pub mod input;
pub mod intake;
mod json;
mod listing;
mod network;
mod notice;
mod position;
pub mod record;
mod secret;
mod serde_text;
mod source_name;
mod span;
mod subscription;
mod time;
mod types;
mod value;
pub mod view;
pub mod wire;
pub mod xml;

pub use cursor::{CLOCK_SKEW, Cursor, CursorError, Horizon};
pub use diagnostic::suggest;
pub use event::{EventRef, Numbers};
pub use explanation::{ChosenSource, Explanation, PrunedSource};
pub use listing::{AdvertisementInfo, Receipt, Refusal, RefusalCode, SourceInfo, SourceKind, TypeConflict, TypeInfo};
pub use network::{BrokerInfo, BrokerState, LinkInfo, NetworkInfo};
pub use notice::{Gap, GapCause, Notice};
pub use position::{EventId, Incarnation, Mark, Position, Tip, VersionId};
pub use record::Effect;
pub use secret::Secret;
pub use source_name::{SourceName, SourceNameError};
pub use span::{Span, SpanError};
pub use subscription::{Mode, OnGap, Start, Until};
pub use time::{Timestamp, TimestampError};
pub use types::{Attribute, EventType, TypeError};
