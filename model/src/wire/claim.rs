//! How a source that numbers its own events and a broker agree on where it goes on.

use serde::{Deserialize, Serialize};

use crate::{Incarnation, Mark, Position, SourceName, Timestamp};

/// What the brokers have of a source that has just been claimed at one of them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claimed {
    /// How far this broker has it, on disk; none if it has never seen it.
    pub head: Option<Head>,
    /// The highest epoch that any broker is known to have been given.
    pub epoch: u64,
    /// The other brokers that have been its home, from the latest back.
    pub others: Vec<Holder>,
}

/// Another broker that has a log of the source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    /// Its name.
    pub broker: SourceName,
    /// None if it did not answer in time.
    pub kept: Option<Kept>,
}

/// What one broker has of a source.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Kept {
    /// The end of its latest incarnation.
    pub head: Head,
    /// The sequence number before the oldest event that it has of that one.
    pub oldest: u64,
    /// The incarnations that it knows to have been followed by another.
    pub ended: Vec<Incarnation>,
}

/// The end of a source's log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Head {
    /// The last event.
    pub position: Position,
    /// The mark that came with it.
    pub mark: Mark,
}

/// Where a claimed source goes on.
///
/// In the broker's current incarnation, `after` must be the broker's head, mark included, or lie beyond it; the broker
/// then lacks what is between. An incarnation that the broker has not seen becomes the current one. Anything else is
/// refused as [forked](crate::RefusalCode::Forked).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Begin {
    /// The event before the first that will be appended.
    pub after: Head,
    /// A time by which that event had been numbered.
    pub sealed: Timestamp,
    /// Where this incarnation left the one before it, if there was one.
    pub parent: Option<Position>,
    /// The last number that the source has given out. A cursor beyond it is from another history.
    pub numbered: u64,
    /// Above the [known one](Claimed::epoch), which makes this broker the source's home.
    pub epoch: u64,
}
