//! What a stream says besides events. Nothing is skipped without one of these.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Cursor, Incarnation, Position, SourceName};

/// A message about a stream.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "notice", rename_all = "lowercase")]
#[non_exhaustive]
pub enum Notice {
    /// The subscription has caught up; what follows is live.
    Ready,
    /// The cursor has moved.
    Cursor,
    /// A source's history changed, after a restore or a failover. Events may repeat under their old ids.
    #[non_exhaustive]
    Fork {
        /// The source.
        source: SourceName,
        /// Where the subscription goes on.
        position: Position,
        /// The last position that the old numbering shares with the new one, if the source knows it.
        parent: Option<Position>,
    },
    /// Events that the subscription needs are gone.
    Gap(Gap),
    /// No broker within reach has the source's next events. They follow when one does, and other sources go on.
    #[non_exhaustive]
    Unavailable {
        /// The source.
        source: SourceName,
    },
    /// A list in state mode has been reset, and is given again from the latest state.
    #[non_exhaustive]
    Restart {
        /// Why the events could not keep it true.
        cause: String,
        /// Where the subscription goes on.
        from: Box<Cursor>,
    },
    /// An event could not be delivered, or the subscription cannot go on.
    #[non_exhaustive]
    Error {
        /// What went wrong.
        detail: String,
        /// The source of the event that it concerns.
        source: Option<SourceName>,
        /// The event that it concerns.
        position: Option<Position>,
        /// The stream ends here, with its cursor before that event.
        fatal: bool,
    },
}

/// A range of one source's positions that cannot be delivered.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gap {
    /// The source.
    pub source: SourceName,
    /// The numbering.
    pub incarnation: Incarnation,
    /// The first sequence number that is gone.
    pub first: u64,
    /// The last one, unless the broker has never seen this numbering.
    pub last: Option<u64>,
    /// Why they are gone.
    pub cause: GapCause,
    /// The subscriber chose to go on past gaps.
    pub skipped: bool,
}

/// Why events are gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum GapCause {
    /// They were older than the broker's retention.
    Expired,
    /// Their bytes on disk fail their checksum.
    Damaged,
    /// The broker does not have them, and their source could not send them again.
    #[serde(other)]
    Lost,
}

impl Gap {
    /// One that begins right after `after`.
    #[doc(hidden)]
    pub fn new(source: SourceName, after: Position, last: Option<u64>, cause: GapCause, skipped: bool) -> Self {
        Self { source, incarnation: after.incarnation, first: after.sequence + 1, last, cause, skipped }
    }
}

impl Notice {
    /// Tells of a fork.
    #[doc(hidden)]
    pub fn fork(source: SourceName, position: Position, parent: Option<Position>) -> Self {
        Self::Fork { source, position, parent }
    }

    /// Tells of a source that the broker does not hold.
    #[doc(hidden)]
    pub fn unavailable(source: SourceName) -> Self {
        Self::Unavailable { source }
    }

    /// Tells of a source that several brokers have numbered, each by itself.
    #[doc(hidden)]
    pub fn clash(source: SourceName, followed: &str, other: &str) -> Self {
        let detail = format!(
            "brokers {followed} and {other} each have a source named {source}; only the events at {followed} are delivered"
        );
        Self::Error { detail, source: Some(source), position: None, fatal: false }
    }

    /// Tells of a new start.
    #[doc(hidden)]
    pub fn restart(cause: String, from: Cursor) -> Self {
        Self::Restart { cause, from: from.into() }
    }

    /// Ends a stream.
    #[doc(hidden)]
    pub fn fatal(detail: impl fmt::Display, event: Option<(SourceName, Position)>) -> Self {
        let (source, position) = event.unzip();
        Self::Error { detail: detail.to_string(), source, position, fatal: true }
    }

    /// Stands in for one event: what a record marked as a fault says.
    #[doc(hidden)]
    pub fn fault(source: SourceName, position: Position, detail: &[u8]) -> Self {
        let detail = String::from_utf8_lossy(detail).into_owned();
        Self::Error { detail, source: Some(source), position: Some(position), fatal: false }
    }

    /// The notice's name in server-sent events and NDJSON.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::Cursor => "cursor",
            Self::Fork { .. } => "fork",
            Self::Gap(_) => "gap",
            Self::Restart { .. } => "restart",
            Self::Unavailable { .. } => "unavailable",
            Self::Error { .. } => "error",
        }
    }

    /// Whether the stream ends with this notice.
    pub fn is_fatal(&self) -> bool {
        matches!(self, Self::Error { fatal: true, .. } | Self::Gap(Gap { skipped: false, .. }))
    }

    /// Moves `cursor` past what the notice tells of, so that resuming from it does not tell again.
    #[doc(hidden)]
    pub fn advance(&self, cursor: &mut Cursor) {
        match self {
            Self::Fork { source, position, .. } => cursor.advance(source, *position, None),
            Self::Restart { from, .. } => cursor.clone_from(from),
            Self::Error { source: Some(source), position: Some(position), fatal: false, .. } => {
                cursor.advance(source, *position, cursor.seen(source));
            }
            Self::Gap(Gap { source, incarnation, last: Some(last), skipped: true, .. }) => {
                cursor.advance(source, Position { incarnation: *incarnation, sequence: *last }, cursor.seen(source));
            }
            _ => {}
        }
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ready => f.write_str("caught up"),
            Self::Cursor => f.write_str("the cursor has moved"),
            Self::Fork { source, position, .. } => write!(
                f,
                "source {source} was restored or replaced, and goes on after event {} of incarnation {}; \
                 events may repeat under their old ids",
                position.sequence, position.incarnation
            ),
            Self::Gap(gap) => gap.fmt(f),
            Self::Restart { cause, .. } => write!(f, "{cause}, so the list starts again from the latest state"),
            Self::Unavailable { source } => {
                write!(
                    f,
                    "source {source} is unavailable: no broker within reach has its next events; they follow when one does"
                )
            }
            Self::Error { detail, source: Some(source), position: Some(position), .. } => {
                write!(f, "event {} of source {source}: {detail}", position.sequence)
            }
            Self::Error { detail, .. } => f.write_str(detail),
        }
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.last {
            Some(last) => write!(f, "events {} to {last}", self.first)?,
            None => write!(f, "any events from {} on", self.first)?,
        }
        let cause = match self.cause {
            GapCause::Expired => "have expired",
            GapCause::Damaged => "are damaged on the broker's disk",
            GapCause::Lost => "are at no broker",
        };
        write!(f, " of source {} (incarnation {}) {cause}", self.source, self.incarnation)?;
        f.write_str(if self.skipped { "; skipped" } else { "; to go on without them, set on-gap to skip" })
    }
}
