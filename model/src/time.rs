//! Instants of the envelope: when an event happened or was appended. Attribute values have their own, wider, times.

use std::{
    fmt,
    str::FromStr,
    time::{Duration, SystemTime},
};

use jiff::fmt::{StdFmtWrite, temporal::DateTimePrinter};
use serde::{Deserialize, Serialize};

use crate::serde_text::serde_as_text;

/// Microseconds since the Unix epoch. It is written as RFC 3339 in UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Timestamp(i64);

/// Text that is not a time.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a time; write it like 2005-01-14T11:48:23Z")]
pub struct TimestampError(String);

impl Timestamp {
    /// The Unix epoch, which is before every append.
    pub const EPOCH: Self = Self(0);

    /// The system clock's time.
    pub fn now() -> Self {
        Self(jiff::Timestamp::now().as_microsecond())
    }

    /// The instant `micros` microseconds after the Unix epoch.
    pub const fn from_micros(micros: i64) -> Self {
        Self(micros)
    }

    /// Microseconds since the Unix epoch.
    pub const fn as_micros(self) -> i64 {
        self.0
    }

    /// The instant `span` earlier, or the earliest there is.
    pub fn minus(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(i64::try_from(span.as_micros()).unwrap_or(i64::MAX)))
    }

    /// The instant `span` later, or the latest there is.
    pub fn plus(self, span: Duration) -> Self {
        Self(self.0.saturating_add(i64::try_from(span.as_micros()).unwrap_or(i64::MAX)))
    }

    /// How long after `earlier` this is; zero if it is not after it.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(u64::try_from(self.0.saturating_sub(earlier.0)).unwrap_or(0))
    }

    /// Appends its text, without the cost of a formatter.
    pub(crate) fn write(self, out: &mut Vec<u8>) {
        self.printer().print_timestamp(&self.to_jiff(), out).expect("writing to memory does not fail");
    }

    fn printer(self) -> DateTimePrinter {
        DateTimePrinter::new().precision(Some(if self.0 % 1000 == 0 { 3 } else { 6 }))
    }

    fn to_jiff(self) -> jiff::Timestamp {
        let bound = if self.0 < 0 { jiff::Timestamp::MIN } else { jiff::Timestamp::MAX };
        jiff::Timestamp::from_microsecond(self.0).unwrap_or(bound)
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.printer().print_timestamp(&self.to_jiff(), StdFmtWrite(f)).map_err(|_| fmt::Error)
    }
}

impl FromStr for Timestamp {
    type Err = TimestampError;

    /// Reads RFC 3339. A time without an offset, or a bare date, is in UTC.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let in_utc = || jiff::tz::Offset::UTC.to_timestamp(text.parse::<jiff::civil::DateTime>()?);
        let time = text.parse::<jiff::Timestamp>().or_else(|_| in_utc());
        time.map(|time| Self(time.as_microsecond())).map_err(|_| TimestampError(text.chars().take(64).collect()))
    }
}

impl From<Timestamp> for SystemTime {
    fn from(time: Timestamp) -> Self {
        let span = Duration::from_micros(time.0.unsigned_abs());
        if time.0 < 0 { Self::UNIX_EPOCH - span } else { Self::UNIX_EPOCH + span }
    }
}

serde_as_text!(Timestamp);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_people_write_them_and_printed_in_utc() {
        for text in ["2005-01-14T11:48:23.12Z", "2005-01-14 12:48:23.120+01", "2005-01-14T11:48:23.120"] {
            assert_eq!(text.parse::<Timestamp>().unwrap().to_string(), "2005-01-14T11:48:23.120Z");
        }
        assert_eq!("1970-01-02".parse::<Timestamp>().unwrap().as_micros(), 86_400_000_000);
        assert!("yesterday".parse::<Timestamp>().is_err());
    }
}
