//! The binary form of an event. It is the same in an append, in the log and in a delivery, so it is encoded once.
//!
//! ```text
//! data length u32 | flags u8 | sequence u64 | version u64 | time i64 | appended i64 | id u128 | [txid u64] | data
//! ```
//!
//! Numbers are little-endian. Records follow one another with nothing between them.

use bytes::{Buf, BufMut};

use crate::{EventId, Timestamp, VersionId};

/// The most bytes of JSON that one event's data may have.
pub const MAX_EVENT_BYTES: usize = 8 << 20;

const FAULT: u8 = 1;
const HAS_TXID: u8 = 2;
const RETRACT: u8 = 4;
const RESET: u8 = 8;
const SEQUENCE_AT: usize = 5;
const APPENDED_AT: usize = 29;
const LONGEST_HEADER_BYTES: usize = 61;

/// One event, borrowed from the bytes that hold it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    /// The event's number in its source.
    pub sequence: u64,
    /// The version of its type.
    pub version: VersionId,
    /// When it happened.
    pub time: Timestamp,
    /// When its home appended it. Until then it means nothing.
    pub appended: Timestamp,
    /// Its id.
    pub id: EventId,
    /// The database transaction that made it.
    pub txid: Option<u64>,
    /// What it does to its source's latest state.
    pub effect: Effect,
    /// The event could not be carried: it keeps its position, and `data` is a sentence that says why.
    pub fault: bool,
    /// A JSON object in UTF-8, with the version's attributes in order.
    pub data: &'a [u8],
}

/// What an event does to the latest state of its type in its source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Effect {
    /// It becomes the latest of its key.
    #[default]
    Upsert,
    /// It removes its key.
    Retract,
    /// It removes every key, as `TRUNCATE` does. Its own key is null.
    Reset,
}

/// Bytes that are not a run of records.
#[derive(Debug, thiserror::Error)]
#[error("an event record is malformed")]
pub struct MalformedRecord;

impl<'a> Record<'a> {
    /// An upsert that has no place in a log yet.
    pub const fn unplaced(version: VersionId, time: Timestamp, id: EventId, data: &'a [u8]) -> Self {
        let (appended, effect) = (Timestamp::EPOCH, Effect::Upsert);
        Self { sequence: 0, version, time, appended, id, txid: None, effect, fault: false, data }
    }

    /// Appends the record to `out`.
    ///
    /// # Panics
    /// If the data has 4 GiB or more. Callers hold it to [`MAX_EVENT_BYTES`].
    pub fn encode(&self, out: &mut Vec<u8>) {
        let flag = |set: bool, flag: u8| if set { flag } else { 0 };
        let effect = flag(self.effect == Effect::Retract, RETRACT) | flag(self.effect == Effect::Reset, RESET);
        let mut header = [0; LONGEST_HEADER_BYTES];
        let mut rest = &mut header[..];
        rest.put_u32_le(u32::try_from(self.data.len()).expect("events are limited in size"));
        rest.put_u8(effect | flag(self.fault, FAULT) | flag(self.txid.is_some(), HAS_TXID));
        rest.put_u64_le(self.sequence);
        rest.put_u64_le(self.version.0);
        rest.put_i64_le(self.time.as_micros());
        rest.put_i64_le(self.appended.as_micros());
        rest.put_u128_le(self.id.0);
        if let Some(txid) = self.txid {
            rest.put_u64_le(txid);
        }
        let length = LONGEST_HEADER_BYTES - rest.len();
        out.reserve(length + self.data.len());
        out.extend_from_slice(&header[..length]);
        out.extend_from_slice(self.data);
    }

    /// Reads the record at the start of `bytes`, and gives it with its encoded length.
    pub fn decode(bytes: &'a [u8]) -> Result<(Self, usize), MalformedRecord> {
        let read = || {
            let mut rest = bytes;
            let length = rest.try_get_u32_le().ok()? as usize;
            let flags = rest.try_get_u8().ok()?;
            let effect = match flags & !(FAULT | HAS_TXID) {
                0 => Effect::Upsert,
                RETRACT => Effect::Retract,
                RESET => Effect::Reset,
                _ => return None,
            };
            let record = Self {
                sequence: rest.try_get_u64_le().ok()?,
                version: VersionId(rest.try_get_u64_le().ok()?),
                time: Timestamp::from_micros(rest.try_get_i64_le().ok()?),
                appended: Timestamp::from_micros(rest.try_get_i64_le().ok()?),
                id: EventId(rest.try_get_u128_le().ok()?),
                txid: if flags & HAS_TXID == 0 { None } else { Some(rest.try_get_u64_le().ok()?) },
                effect,
                fault: flags & FAULT != 0,
                data: rest.get(..length)?,
            };
            Some((record, bytes.len() - rest.len() + length))
        };
        read().ok_or(MalformedRecord)
    }
}

/// The records in `bytes`, each with its own encoding. A malformed one is the last item.
pub fn records(mut bytes: &[u8]) -> impl Iterator<Item = Result<(Record<'_>, &[u8]), MalformedRecord>> {
    std::iter::from_fn(move || {
        let all = std::mem::take(&mut bytes);
        (!all.is_empty()).then(|| {
            let (record, length) = Record::decode(all)?;
            bytes = &all[length..];
            Ok((record, &all[..length]))
        })
    })
}

/// Gives the records in `bytes` their place in a log: numbers from `first`, and the time of the append.
pub fn place(mut bytes: &mut [u8], first: u64, appended: Timestamp) -> Result<(), MalformedRecord> {
    let mut sequence = first;
    while !bytes.is_empty() {
        let length = Record::decode(bytes)?.1;
        bytes[SEQUENCE_AT..SEQUENCE_AT + 8].copy_from_slice(&sequence.to_le_bytes());
        bytes[APPENDED_AT..APPENDED_AT + 8].copy_from_slice(&appended.as_micros().to_le_bytes());
        bytes = &mut bytes[length..];
        sequence += 1;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const PLAIN: Record = Record {
        sequence: 1,
        version: VersionId(2),
        time: Timestamp::from_micros(3),
        appended: Timestamp::from_micros(6),
        id: EventId(4),
        txid: None,
        effect: Effect::Upsert,
        fault: false,
        data: b"{}",
    };

    #[test]
    fn the_layout_is_fixed() {
        let mut bytes = Vec::new();
        PLAIN.encode(&mut bytes);
        assert_eq!(
            bytes,
            b"\x02\0\0\0\0\x01\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0\x03\0\0\0\0\0\0\0\
              \x06\0\0\0\0\0\0\0\x04\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0{}"
        );
    }

    #[test]
    fn records_are_placed_and_a_cut_one_is_refused() {
        let full = Record { txid: Some(5), effect: Effect::Reset, fault: true, ..PLAIN };
        let mut bytes = Vec::new();
        PLAIN.encode(&mut bytes);
        full.encode(&mut bytes);
        let appended = Timestamp::from_micros(9);
        place(&mut bytes, 7, appended).unwrap();
        let read: Vec<_> = records(&bytes).map(|item| item.unwrap().0).collect();
        assert_eq!(read, [Record { sequence: 7, appended, ..PLAIN }, Record { sequence: 8, appended, ..full }]);
        assert!(records(&bytes[..bytes.len() - 1]).last().unwrap().is_err());
    }
}
