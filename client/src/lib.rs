//! Publish and subscribe to Tidings events from Rust.
//!
//! A [`Client`] shares one connection among its clones. When that is lost, subscriptions resume from their cursors and
//! publishes are sent again under their idempotency keys, so nothing is lost or repeated. Given
//! [several brokers](Client::connect_any) of one network, it moves to the next when one fails. [`Options`] give it
//! a token, and the authorities to trust for `https` URLs.
//!
//! ```no_run
//! use futures_util::TryStreamExt;
//! use tidings_client::{Client, EventType, attr};
//!
//! #[derive(serde::Serialize, serde::Deserialize)]
//! struct Reading {
//!     sensor: String,
//!     celsius: f64,
//! }
//!
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let client = Client::connect("http://127.0.0.1:8433").await?;
//! client.advertise(EventType::parse("Reading", "sensor text, celsius float8", &["sensor"])?).send().await?;
//!
//! let mut hot = client.subscribe("Reading").filter(attr("celsius").gt(30)).open::<Reading>().await?;
//! client.publisher("Reading").publish(&Reading { sensor: "roof".into(), celsius: 31.5 }).await?;
//!
//! while let Some(event) = hot.try_next().await? {
//!     println!("{} is at {}; resume from {}", event.data.sensor, event.data.celsius, hot.cursor());
//! }
//! # Ok(())
//! # }
//! ```
//!
//! # Compatibility
//!
//! What these pages show follows semantic versioning, the types from `tidings-model` included. Take those from here:
//! every other `tidings-` crate is internal. So is any item that the pages hide.

mod advertise;
mod brokers;
pub mod claim;
mod client;
mod connection;
pub mod documents;
pub mod durable;
mod error;
mod event;
mod gather;
mod handshake;
mod metadata;
mod options;
#[cfg(feature = "postgres")]
pub mod postgres;
mod publish;
mod resume;
mod state;
mod subscribe;
pub mod transport;
pub mod views;

pub use advertise::Advertise;
pub use client::Client;
pub use error::Error;
pub use event::{Event, Message};
pub use options::Options;
pub use publish::{Batch, Publisher};
pub use state::{Change, Changes};
pub use subscribe::{Messages, Subscribe, Subscription};
pub use tidings_model::{
    AdvertisementInfo, Attribute, BrokerInfo, BrokerState, ChosenSource, Cursor, CursorError, Effect, EventId,
    EventType, Explanation, Gap, GapCause, Incarnation, LinkInfo, Mode, NetworkInfo, Notice, Numbers, OnGap, Position,
    PrunedSource, Receipt, Refusal, RefusalCode, Secret, SourceInfo, SourceKind, SourceName, SourceNameError, Span,
    SpanError, Start, Timestamp, TimestampError, TypeConflict, TypeError, TypeInfo, Until, VersionId,
    filter::{Attr, Condition, Operand, attr},
};
