//! The native protocol. A client upgrades an HTTP connection at [`PATH`] to [`PROTOCOL`], then both sides send frames.
//!
//! Every request has an id, chosen by the client, which its responses repeat. A subscription's responses go on until
//! it ends; every other request has at most one. Receivers ignore members that they do not know.

mod claim;
mod frame;
mod message;

use std::time::Duration;

pub use claim::{Begin, Claimed, Head, Holder, Kept};
pub use frame::{Frame, FrameError};
pub use message::{IdempotencyKey, MetadataCommand, Offer, Range, Request, Response, Subscribe};

/// The route that is upgraded.
pub const PATH: &str = "/v1/native";

/// The value of the `Upgrade` header, which names the protocol's version.
pub const PROTOCOL: &str = "tidings/1";

/// The most bytes in a frame.
pub const MAX_FRAME_BYTES: usize = 17 << 20;

/// The most bytes of records in one publish or append.
pub const MAX_PAYLOAD_BYTES: usize = 16 << 20;

/// How long either side may have nothing to say before it sends a ping.
pub const PING_INTERVAL: Duration = Duration::from_secs(5);

/// The broker's interval on a connection that has asked it to [ping quickly](Request::PingQuickly).
pub const QUICK_PING_INTERVAL: Duration = Duration::from_secs(1);

/// How long the holder of a claim may be silent before another may take it.
pub const CLAIM_LEASE: Duration = Duration::from_secs(3);

/// The credit with which a subscription starts. The broker sends no frame that the credit does not cover, so a
/// subscriber that stops reading holds up neither the connection nor its other subscriptions.
pub const WINDOW: u32 = 2 << 20;

/// The credit that a subscription's frame uses. It is capped so that the largest event still fits the window.
pub fn credit_cost(payload: &[u8]) -> u32 {
    u32::try_from(payload.len() + 256).unwrap_or(u32::MAX).min(WINDOW / 2)
}
