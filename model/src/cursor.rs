//! Where a subscriber stands.
//!
//! A cursor's text is URL-safe base64 of:
//!
//! ```text
//! cursor:  format u8 | CRC-32 of the type's name u32 | began i64 | [0 u8] | source* | CRC-32 u32
//! source:  name length u8 | name | position | flags u8 | [tip] | [position of the horizon]
//! position:  incarnation u64 | sequence u64
//! tip:     sequence u64 | mark u64 | time i64
//! ```
//!
//! The zero marks a subscription from the latest state. The tip is that of the source's log when it was last read, by
//! which a broker can tell that its log is no longer that one.

use std::{collections::BTreeMap, fmt, str::FromStr, time::Duration};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};

use crate::{Incarnation, Mark, Position, SourceName, Timestamp, Tip, serde_text::serde_as_text};

const FORMAT: u8 = 1;
const HAS_TIP: u8 = 1;
const COMPACTED: u8 = 2;
const HAS_HORIZON: u8 = 4;

/// How far clocks may differ. A source that a cursor does not know is read from this long before the cursor began.
#[doc(hidden)]
pub const CLOCK_SKEW: Duration = Duration::from_secs(5);

/// For each source, the position up to which a subscriber has everything. Keep its text, and resume from that
/// with the same type.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Cursor {
    type_hash: u32,
    began: Timestamp,
    positions: BTreeMap<SourceName, (Position, Option<Tip>)>,
    /// If it began with the latest state: the sources that are still read from that, each with its horizon if known.
    compacted: Option<BTreeMap<SourceName, Option<Position>>>,
}

/// Where a subscription from the latest state leaves a source's state for its log.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Horizon {
    /// The end of the log when the subscription began, if its home answered then.
    pub position: Option<Position>,
    /// Otherwise, a time that had passed at every broker by then.
    pub time: Timestamp,
}

/// Text that names no place in a stream.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CursorError {
    /// It is not a cursor, or not a whole one.
    #[error("this is not a cursor, or it was cut short or changed")]
    Malformed,
    /// It is a cursor of a later format.
    #[error("this cursor has format {0}, from a newer Tidings; this one reads format {FORMAT}")]
    Newer(u8),
    /// It is no [`Start`](crate::Start).
    #[error("cannot start from {0:?}: give now, start, latest, a time such as 2005-01-14T11:48:23Z, or a whole cursor")]
    Start(String),
    /// It is no [`Until`](crate::Until).
    #[error("cannot stop at {0:?}: give now, or a time such as 2005-01-14T11:48:23Z")]
    Until(String),
}

impl Cursor {
    /// A cursor that knows no source yet.
    #[doc(hidden)]
    pub fn new(type_name: &str, began: Timestamp) -> Self {
        Self { type_hash: crc32fast::hash(type_name.as_bytes()), began, positions: BTreeMap::new(), compacted: None }
    }

    /// A cursor that reads each source's latest state first.
    #[doc(hidden)]
    pub fn latest(type_name: &str, began: Timestamp) -> Self {
        Self { compacted: Some(BTreeMap::new()), ..Self::new(type_name, began) }
    }

    /// Whether it began with the latest state.
    #[doc(hidden)]
    pub fn is_latest(&self) -> bool {
        self.compacted.is_some()
    }

    /// Some while `source` may still be read from its latest state, which only its holders have.
    #[doc(hidden)]
    pub fn horizon(&self, source: &str) -> Option<Horizon> {
        let unmet = || (!self.positions.contains_key(source)).then_some(None);
        let position = self.compacted.as_ref()?.get(source).copied().or_else(unmet)?;
        Some(Horizon { position, time: self.began.minus(CLOCK_SKEW) })
    }

    /// Fixes the horizon of a source that the cursor does not know yet.
    #[doc(hidden)]
    pub fn set_horizon(&mut self, source: &SourceName, horizon: Option<Position>) {
        if let Some(compacted) = &mut self.compacted {
            compacted.insert(source.clone(), horizon);
        }
    }

    /// Whether it came from a subscription to this type.
    #[doc(hidden)]
    pub fn is_of(&self, type_name: &str) -> bool {
        self.type_hash == crc32fast::hash(type_name.as_bytes())
    }

    /// The tip of the log of `source` when it was last read.
    #[doc(hidden)]
    pub fn seen(&self, source: &str) -> Option<Tip> {
        self.positions.get(source)?.1
    }

    /// The instant from which a source that the cursor does not know is read.
    #[doc(hidden)]
    pub fn began(&self) -> Timestamp {
        self.began
    }

    /// How far the subscriber has come in `source`.
    pub fn position(&self, source: &str) -> Option<Position> {
        self.positions.get(source).map(|(position, _)| *position)
    }

    /// The sources that the cursor knows.
    #[doc(hidden)]
    pub fn sources(&self) -> impl Iterator<Item = &SourceName> {
        self.positions.keys()
    }

    /// Records that the subscriber has everything of `source` up to `position`, from a log that ended at `seen`.
    #[doc(hidden)]
    pub fn advance(&mut self, source: &SourceName, position: Position, seen: Option<Tip>) {
        if let Some(horizon) = self.horizon(source)
            && let Some(compacted) = &mut self.compacted
        {
            let is_past = match horizon.position {
                Some(end) => position.incarnation == end.incarnation && position.sequence >= end.sequence,
                None => seen.is_some_and(|tip| position.sequence >= tip.sequence && tip.time >= horizon.time),
            };
            let _ = if is_past { compacted.remove(source) } else { compacted.insert(source.clone(), horizon.position) };
        }
        match self.positions.get_mut(source) {
            Some(known) => *known = (position, seen),
            None => drop(self.positions.insert(source.clone(), (position, seen))),
        }
    }

    fn decode(mut bytes: &[u8]) -> Option<Self> {
        let sequence =
            |bytes: &mut &[u8]| bytes.try_get_u64_le().ok().filter(|number| *number <= Position::MAX_SEQUENCE);
        let time = |bytes: &mut &[u8]| bytes.try_get_i64_le().ok().map(Timestamp::from_micros);
        let type_hash = bytes.try_get_u32_le().ok()?;
        let position = |bytes: &mut &[u8]| {
            Some(Position { incarnation: Incarnation(bytes.try_get_u64_le().ok()?), sequence: sequence(bytes)? })
        };
        let mut cursor = Self { type_hash, began: time(&mut bytes)?, positions: BTreeMap::new(), compacted: None };
        if let [0, rest @ ..] = bytes {
            (cursor.compacted, bytes) = (Some(BTreeMap::new()), rest);
        }
        while let Ok(length) = bytes.try_get_u8() {
            let name: SourceName = str::from_utf8(bytes.split_off(..usize::from(length))?).ok()?.parse().ok()?;
            let (reached, flags) = (position(&mut bytes)?, bytes.try_get_u8().ok()?);
            let seen = match flags & HAS_TIP {
                0 => None,
                _ => Some(Tip {
                    sequence: sequence(&mut bytes)?,
                    mark: Mark(bytes.try_get_u64_le().ok()?),
                    time: time(&mut bytes)?,
                }),
            };
            if flags & COMPACTED != 0 {
                let horizon = if flags & HAS_HORIZON == 0 { None } else { Some(position(&mut bytes)?) };
                cursor.compacted.as_mut()?.insert(name.clone(), horizon);
            }
            cursor.positions.insert(name, (reached, seen));
        }
        Some(cursor)
    }
}

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut bytes = Vec::with_capacity(128);
        bytes.put_u8(FORMAT);
        bytes.put_u32_le(self.type_hash);
        bytes.put_i64_le(self.began.as_micros());
        bytes.extend(self.is_latest().then_some(0));
        for (name, (position, seen)) in &self.positions {
            bytes.put_u8(name.len() as u8);
            bytes.put_slice(name.as_bytes());
            bytes.put_u64_le(position.incarnation.0);
            bytes.put_u64_le(position.sequence);
            let horizon = self.horizon(name).map(|horizon| horizon.position);
            let compacted = horizon.map_or(0, |known| known.map_or(COMPACTED, |_| COMPACTED | HAS_HORIZON));
            bytes.put_u8(compacted | seen.map_or(0, |_| HAS_TIP));
            if let Some(seen) = seen {
                bytes.put_u64_le(seen.sequence);
                bytes.put_u64_le(seen.mark.0);
                bytes.put_i64_le(seen.time.as_micros());
            }
            if let Some(horizon) = horizon.flatten() {
                bytes.put_u64_le(horizon.incarnation.0);
                bytes.put_u64_le(horizon.sequence);
            }
        }
        bytes.put_u32_le(crc32fast::hash(&bytes));
        f.write_str(&URL_SAFE_NO_PAD.encode(bytes))
    }
}

impl FromStr for Cursor {
    type Err = CursorError;

    fn from_str(text: &str) -> Result<Self, CursorError> {
        let text = text.trim_start_matches('\u{feff}').trim();
        let bytes = URL_SAFE_NO_PAD.decode(text).map_err(|_| CursorError::Malformed)?;
        match bytes.split_last_chunk().filter(|(body, sum)| crc32fast::hash(body) == u32::from_le_bytes(**sum)) {
            Some(([FORMAT, body @ ..], _)) => Self::decode(body).ok_or(CursorError::Malformed),
            Some(([format, ..], _)) if *format > FORMAT => Err(CursorError::Newer(*format)),
            _ => Err(CursorError::Malformed),
        }
    }
}

serde_as_text!(Cursor);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Start;

    fn cursor() -> Cursor {
        let mut cursor = Cursor::new("T", Timestamp::from_micros(1_105_703_303_120_000));
        cursor.advance(
            &"shop".parse().unwrap(),
            Position { incarnation: Incarnation(7), sequence: 42 },
            Some(Tip { sequence: 50, mark: Mark(9), time: Timestamp::EPOCH }),
        );
        cursor.advance(
            &"Zürich 2".parse().unwrap(),
            Position { incarnation: Incarnation(u64::MAX), sequence: 0 },
            None,
        );
        cursor
    }

    #[test]
    fn a_cursor_survives_being_saved_by_an_editor() {
        assert_eq!(format!("\u{feff}{}\r\n", cursor()).parse::<Cursor>().unwrap(), cursor());
    }

    #[test]
    fn a_cut_or_changed_cursor_is_refused() {
        let text = cursor().to_string();
        for at in 0..text.len() {
            assert!(text[..at].parse::<Cursor>().is_err(), "cut at {at}");
            let other = if text.as_bytes()[at] == b'x' { "y" } else { "x" };
            assert!(format!("{}{other}{}", &text[..at], &text[at + 1..]).parse::<Cursor>().is_err(), "changed at {at}");
        }
    }

    #[test]
    fn a_cursor_of_a_later_format_says_so() {
        let mut bytes = vec![2, 0, 0];
        bytes.put_u32_le(crc32fast::hash(&bytes));
        assert!(matches!(URL_SAFE_NO_PAD.encode(bytes).parse::<Start>(), Err(CursorError::Newer(2))));
    }

    #[test]
    fn every_start_reads_back_from_its_text() {
        for start in [Start::Now, Start::Oldest, Timestamp::from_micros(1).into(), cursor().into()] {
            assert_eq!(start.to_string().parse::<Start>().unwrap(), start);
        }
        assert!("strat".parse::<Start>().unwrap_err().to_string().contains("give now, start"));
    }
}
