//! What a subscriber chooses: where to start and stop, what its events stand for, and what to do at a gap.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{Cursor, CursorError, Timestamp, serde_text::serde_as_text};

/// Where a subscription starts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
#[non_exhaustive]
pub enum Start {
    /// With the next event. Written `now`.
    #[default]
    Now,
    /// With the oldest event that the broker still has. Written `start`.
    Oldest,
    /// With the newest event of each key, and then every later event. Written `latest`.
    Latest,
    /// With the first event appended at or after this time.
    Time(Timestamp),
    /// Right after what an earlier subscription received.
    Cursor(Cursor),
}

/// Where a subscription stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
#[non_exhaustive]
pub enum Until {
    /// As soon as it has caught up. Written `now`.
    Now,
    /// After the last event appended at or before this time.
    Time(Timestamp),
}

/// What a subscription does when events that it needs are gone.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum OnGap {
    /// It names the range and ends.
    #[default]
    Fail,
    /// It names the range and goes on.
    Skip,
}

/// What a subscription's events stand for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Mode {
    /// What happened.
    #[default]
    Events,
    /// Changes to the set of keys whose newest event passes the filter.
    State,
}

impl Mode {
    /// Where a subscription in this mode starts unless it says otherwise.
    #[doc(hidden)]
    pub fn start(self) -> Start {
        if self == Self::State { Start::Latest } else { Start::Now }
    }
}

impl fmt::Display for Start {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Now => f.write_str("now"),
            Self::Oldest => f.write_str("start"),
            Self::Latest => f.write_str("latest"),
            Self::Time(time) => time.fmt(f),
            Self::Cursor(cursor) => cursor.fmt(f),
        }
    }
}

impl FromStr for Start {
    type Err = CursorError;

    fn from_str(text: &str) -> Result<Self, CursorError> {
        if text.eq_ignore_ascii_case("now") {
            return Ok(Self::Now);
        }
        if text.eq_ignore_ascii_case("latest") {
            return Ok(Self::Latest);
        }
        if text.eq_ignore_ascii_case("start") {
            return Ok(Self::Oldest);
        }
        match text.parse() {
            Ok(cursor) => Ok(Self::Cursor(cursor)),
            Err(newer @ CursorError::Newer(_)) => Err(newer),
            Err(_) => text.parse().map(Self::Time).map_err(|_| CursorError::Start(text.chars().take(64).collect())),
        }
    }
}

impl From<Cursor> for Start {
    fn from(cursor: Cursor) -> Self {
        Self::Cursor(cursor)
    }
}

impl From<Timestamp> for Start {
    fn from(time: Timestamp) -> Self {
        Self::Time(time)
    }
}

impl fmt::Display for Until {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Now => f.write_str("now"),
            Self::Time(time) => time.fmt(f),
        }
    }
}

impl FromStr for Until {
    type Err = CursorError;

    fn from_str(text: &str) -> Result<Self, CursorError> {
        if text.eq_ignore_ascii_case("now") {
            return Ok(Self::Now);
        }
        text.parse().map(Self::Time).map_err(|_| CursorError::Until(text.chars().take(64).collect()))
    }
}

serde_as_text!(Start, Until);
