//! The stored form of a chooser's state. A piece is the version of the format, in one byte, and then any number of parts:
//!
//! ```text
//! kind u8 | length u64, little-endian | a piece of one of its views, or all its bindings or rows in JSON
//! ```

use serde::{Serialize, de::DeserializeOwned};

use crate::{Error, log::damaged};

const VERSION: u8 = 1;

/// The order is part of the format.
#[derive(Clone, Copy)]
pub(super) enum Part {
    View,
    Values,
    Bindings,
    Rows,
}

impl Part {
    /// Appends it to a piece, which may be empty. One without bytes is left out.
    pub(crate) fn write(self, bytes: &[u8], piece: &mut Vec<u8>) {
        if !bytes.is_empty() {
            piece.extend(piece.is_empty().then_some(VERSION));
            piece.push(self as u8);
            piece.extend_from_slice(&(bytes.len() as u64).to_le_bytes());
            piece.extend_from_slice(bytes);
        }
    }

    pub(crate) fn write_json(self, value: &impl Serialize, piece: &mut Vec<u8>) {
        self.write(&serde_json::to_vec(value).expect("it is plain data"), piece);
    }
}

pub(super) fn parts(piece: &[u8]) -> Result<Vec<(Part, &[u8])>, Error> {
    let Some((&version, mut rest)) = piece.split_first() else { return Ok(Vec::new()) };
    if version != VERSION {
        return Err(Error(format!("the view's bindings have format {version}, and this program reads {VERSION}")));
    }
    let mut parts = Vec::new();
    while !rest.is_empty() {
        let (&[kind, length @ ..], after) = rest.split_first_chunk::<9>().ok_or_else(damaged)?;
        let (bytes, after) = after.split_at_checked(u64::from_le_bytes(length) as usize).ok_or_else(damaged)?;
        let kinds = [Part::View, Part::Values, Part::Bindings, Part::Rows];
        parts.push((*kinds.get(usize::from(kind)).ok_or_else(damaged)?, bytes));
        rest = after;
    }
    Ok(parts)
}

pub(super) fn json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(bytes).map_err(|_| damaged())
}
