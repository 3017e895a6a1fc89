//! The stored form of a view's state. Changes are what was done to it, which is done again to restore it. A dump is what
//! it holds. Both are lists of entries of one shape, and each piece begins with the version of the format.

use crate::Error;

const VERSION: i64 = 1;
/// The kind, the side, the number and the length of the text.
const HEADER_BYTES: usize = 1 + 1 + 8 + 4;

#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub kind: Kind,
    pub side: usize,
    pub number: i64,
    pub text: &'a str,
}

/// What an entry says. The order is part of the format.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    /// The number is the version.
    Format,
    /// A row came, with this event time.
    Row,
    /// The row of this identity went.
    Retract,
    /// The rows of this source and type went.
    Reset,
    /// The watermark moved to this time.
    Advance,
    /// The latest states have been read.
    Ready,
    /// The changes to the answer were given out.
    Flush,
    /// Counters and times.
    Progress,
    /// In a dump: a row in a window, with its event time.
    Kept,
    /// In a dump: a group, and then the values that its aggregates keep.
    Group,
    Value,
    /// In a dump: a row of the answer.
    Held,
    /// A source and type, and the key that its rows now have. That is empty for the planned one.
    Keyed,
    /// The rows of this source went, whatever their types.
    Release,
    /// In a dump: a row of the answer that was given before the query was rewritten.
    Given,
}

const KINDS: [Kind; 15] = {
    use Kind::*;
    [Format, Row, Retract, Reset, Advance, Ready, Flush, Progress, Kept, Group, Value, Held, Keyed, Release, Given]
};

/// Parts the fields of an entry's text. Like the character between cells, JSON never has it.
pub(crate) const BETWEEN_FIELDS: char = '\x01';

impl<'a> Entry<'a> {
    pub(crate) fn new(kind: Kind, number: i64, text: &'a str) -> Self {
        Self { kind, side: 0, number, text }
    }

    /// Appends it to a piece, which may be empty.
    pub(crate) fn write(self, piece: &mut Vec<u8>) {
        if piece.is_empty() && self.kind != Kind::Format {
            Entry::new(Kind::Format, VERSION, "").write(piece);
        }
        piece.extend_from_slice(&[self.kind as u8, self.side as u8]);
        piece.extend_from_slice(&self.number.to_le_bytes());
        piece.extend_from_slice(&(self.text.len() as u32).to_le_bytes());
        piece.extend_from_slice(self.text.as_bytes());
    }

    /// Takes the first entry off `piece`.
    pub(crate) fn read(piece: &mut &'a [u8]) -> Result<Self, Error> {
        let (header, rest) = piece.split_first_chunk::<HEADER_BYTES>().ok_or_else(damaged)?;
        let [kind, side, number @ .., a, b, c, d] = *header;
        let (text, rest) = rest.split_at_checked(u32::from_le_bytes([a, b, c, d]) as usize).ok_or_else(damaged)?;
        *piece = rest;
        let (kind, number) = (*KINDS.get(usize::from(kind)).ok_or_else(damaged)?, i64::from_le_bytes(number));
        if kind == Kind::Format && number != VERSION {
            return Err(Error(format!("the view's state has format {number}, and this program reads {VERSION}")));
        }
        Ok(Self { kind, side: side.into(), number, text: str::from_utf8(text).map_err(|_| damaged())? })
    }
}

pub(crate) fn damaged() -> Error {
    Error("the view's stored state is damaged".into())
}

/// The next of an entry's fields, as a number.
pub(crate) fn number<'a, T: std::str::FromStr>(fields: &mut impl Iterator<Item = &'a str>) -> Result<T, Error> {
    fields.next().and_then(|field| field.parse().ok()).ok_or_else(damaged)
}
