//! The names of things in a stream. A position names one event, forever.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize, Serializer};

use crate::{Timestamp, serde_text::serde_as_text};

/// Declares a 64-bit id that is written as 16 hexadecimal digits.
macro_rules! hex_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(into = "String", try_from = "String")]
        pub struct $name(#[doc(hidden)] pub u64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, "{:016x}", self.0)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                fmt::Display::fmt(self, f)
            }
        }

        impl FromStr for $name {
            type Err = std::num::ParseIntError;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                u64::from_str_radix(text, 16).map(Self)
            }
        }

        serde_as_text!($name);
    };
}

hex_id! {
    /// One unbroken numbering of a source.
    Incarnation
}

hex_id! {
    /// One schema of a type: the first eight bytes of the SHA-256 of its definition.
    VersionId
}

hex_id! {
    /// The random id of the step (a database's tick, or one run of a broker) in which a source numbered some events.
    ///
    /// Two copies of a source reach the same sequence number with different marks, which tells a fork from a repeat.
    Mark
}

impl Incarnation {
    /// An incarnation that no source has had.
    #[doc(hidden)]
    pub fn random() -> Self {
        Self(EventId::random().0 as u64)
    }
}

/// A place in one source's stream. The first event has sequence number 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Position {
    /// The numbering that `sequence` belongs to.
    pub incarnation: Incarnation,
    /// The event's number.
    pub sequence: u64,
}

impl Position {
    /// The highest sequence number. It fits PostgreSQL's `bigint`, and adding to it cannot overflow.
    #[doc(hidden)]
    pub const MAX_SEQUENCE: u64 = i64::MAX as u64;
}

/// The end of a log at some moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tip {
    /// Its last event's number.
    pub sequence: u64,
    /// That event's mark.
    pub mark: Mark,
    /// When that event was appended.
    pub time: Timestamp,
}

/// An event's identity: unique across sources and the same on every redelivery. It is written like a UUID.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct EventId(pub u128);

impl EventId {
    /// An id that no event has had.
    #[doc(hidden)]
    pub fn random() -> Self {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).expect("the operating system provides random numbers");
        Self(u128::from_le_bytes(bytes))
    }

    /// The id's text, without allocating.
    pub(crate) fn to_ascii(self) -> [u8; 36] {
        let (high, low, mut text) = (hex_digits((self.0 >> 64) as u64), hex_digits(self.0 as u64), [b'-'; 36]);
        text[..8].copy_from_slice(&high[..8]);
        text[9..13].copy_from_slice(&high[8..12]);
        text[14..18].copy_from_slice(&high[12..]);
        text[19..23].copy_from_slice(&low[..4]);
        text[24..].copy_from_slice(&low[4..]);
        text
    }
}

pub(crate) fn hex_digits(number: u64) -> [u8; 16] {
    std::array::from_fn(|place| b"0123456789abcdef"[(number >> (60 - 4 * place) & 15) as usize])
}

impl fmt::Display for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(str::from_utf8(&self.to_ascii()).map_err(|_| fmt::Error)?)
    }
}

impl fmt::Debug for EventId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for EventId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for EventId {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        let digits = Some(text.replace('-', "")).filter(|digits| digits.len() == 32);
        let id = digits.and_then(|digits| u128::from_str_radix(&digits, 16).ok());
        id.map(Self).ok_or_else(|| serde::de::Error::custom(format!("{text:.64?} is not an event's id")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_id_reads_like_a_uuid() {
        let id = EventId(0x0123_4567_89ab_cdef << 64 | 42);
        assert_eq!(id.to_string(), "01234567-89ab-cdef-0000-00000000002a");
    }
}
