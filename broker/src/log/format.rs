//! The bytes of a log. Numbers are little-endian, and every checksum is CRC-32.
//!
//! ```text
//! segment:  stamp | batch*
//! stamp:    "TIDINGS\n" | format u32 | incarnation u64 | sequence u64 | mark u64 | time i64 | checksum u32
//! batch:    magic u32 | first u64 | count u32 | flags u32 | time i64 | mark u64
//!           | notes length u32 | records length u32 | checksum of notes and records u32 | checksum of all this u32
//!           | notes | records
//! note:     kind u8 | length u32 | value
//! ```
//!
//! A stamp holds a [`Tip`]: in a segment, the one before its first batch. Notes are state that must agree with the
//! events after a crash. The magic is not UTF-8, so event data cannot pose as a batch when damage is searched past.

use std::io;

use bytes::{Buf, BufMut, Bytes};
use tidings_model::{Incarnation, Mark, Timestamp, Tip};

use crate::error::newer_format;

pub(super) const STAMP_BYTES: u64 = 48;
pub(super) const HEADER_BYTES: usize = 52;
pub(super) const BATCH_MAGIC: [u8; 4] = *b"\xffTB\xfe";
const STAMP_MAGIC: [u8; 8] = *b"TIDINGS\n";
const FORMAT: u32 = 1;
const CONTINUED: u32 = 1;
/// The kinds of note.
pub(super) const KEY_NOTE: u8 = 1;
pub(super) const INTAKE_NOTE: u8 = 2;

/// Consecutive events that are checksummed together.
#[derive(Clone, Debug)]
pub(crate) struct Batch {
    /// The sequence number before its first event.
    pub(crate) after: u64,
    pub(crate) tip: Tip,
    /// The next batch belongs to the same append, and recovery keeps both or neither.
    pub(crate) continued: bool,
    pub(crate) notes: Bytes,
    pub(crate) records: Bytes,
}

/// What is known of a batch before its body is read.
#[derive(Clone, Copy)]
pub(super) struct Header {
    pub(super) after: u64,
    pub(super) tip: Tip,
    pub(super) continued: bool,
    notes_bytes: usize,
    records_bytes: usize,
    checksum: u32,
}

pub(super) fn stamp(tip: Tip, incarnation: Incarnation) -> Vec<u8> {
    let mut bytes = STAMP_MAGIC.to_vec();
    bytes.put_u32_le(FORMAT);
    bytes.put_u64_le(incarnation.0);
    bytes.put_u64_le(tip.sequence);
    bytes.put_u64_le(tip.mark.0);
    bytes.put_i64_le(tip.time.as_micros());
    sealed(bytes)
}

/// None if the stamp is damaged or another log's.
pub(super) fn stamped(bytes: &[u8], incarnation: Incarnation) -> io::Result<Option<Tip>> {
    let Some(mut fields) = unsealed(bytes, STAMP_BYTES as usize, &STAMP_MAGIC) else { return Ok(None) };
    match fields.get_u32_le() {
        FORMAT => Ok((fields.get_u64_le() == incarnation.0).then(|| Tip {
            sequence: fields.get_u64_le(),
            mark: Mark(fields.get_u64_le()),
            time: Timestamp::from_micros(fields.get_i64_le()),
        })),
        other => Err(newer_format(other, FORMAT)),
    }
}

impl Batch {
    /// What is written before its notes and records.
    pub(super) fn header(&self) -> Vec<u8> {
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(&self.notes);
        checksum.update(&self.records);
        let mut bytes = Vec::with_capacity(HEADER_BYTES);
        bytes.put_slice(&BATCH_MAGIC);
        bytes.put_u64_le(self.after + 1);
        bytes.put_u32_le((self.tip.sequence - self.after) as u32);
        bytes.put_u32_le(if self.continued { CONTINUED } else { 0 });
        bytes.put_i64_le(self.tip.time.as_micros());
        bytes.put_u64_le(self.tip.mark.0);
        bytes.put_u32_le(self.notes.len() as u32);
        bytes.put_u32_le(self.records.len() as u32);
        bytes.put_u32_le(checksum.finalize());
        sealed(bytes)
    }

    /// Adds it as it is on disk.
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        [&self.header()[..], &self.notes, &self.records].into_iter().for_each(|part| out.extend_from_slice(part));
    }

    /// Takes one off the front of `bytes`.
    pub(crate) fn decode(bytes: &mut Bytes) -> Option<Self> {
        let header = Header::decode(bytes).filter(|header| HEADER_BYTES + header.body_bytes() <= bytes.len())?;
        bytes.advance(HEADER_BYTES);
        header.with_body(bytes.split_to(header.body_bytes()))
    }

    /// Its size on disk.
    pub(crate) fn bytes(&self) -> usize {
        HEADER_BYTES + self.notes.len() + self.records.len()
    }

    /// What a pulled source noted of its messages.
    pub(crate) fn intake_note(&self) -> Option<&[u8]> {
        self.note(INTAKE_NOTE)
    }

    /// The value of its note of this kind.
    pub(super) fn note(&self, wanted: u8) -> Option<&[u8]> {
        let mut notes = &self.notes[..];
        loop {
            let (kind, length) = (notes.try_get_u8().ok()?, notes.try_get_u32_le().ok()?);
            let value = notes.split_off(..length as usize)?;
            if kind == wanted {
                return Some(value);
            }
        }
    }
}

/// Encodes one note.
pub(super) fn note(kind: u8, value: &[u8]) -> Bytes {
    [&[kind], &(value.len() as u32).to_le_bytes()[..], value].concat().into()
}

impl Header {
    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        let mut fields = unsealed(bytes, HEADER_BYTES, &BATCH_MAGIC)?;
        let after = fields.get_u64_le().checked_sub(1)?;
        let sequence = after.checked_add(fields.get_u32_le().into())?;
        let continued = fields.get_u32_le() & CONTINUED != 0;
        let time = Timestamp::from_micros(fields.get_i64_le());
        Some(Self {
            after,
            tip: Tip { sequence, time, mark: Mark(fields.get_u64_le()) },
            continued,
            notes_bytes: fields.get_u32_le() as usize,
            records_bytes: fields.get_u32_le() as usize,
            checksum: fields.get_u32_le(),
        })
    }

    pub(super) fn body_bytes(&self) -> usize {
        self.notes_bytes + self.records_bytes
    }

    /// The batch, if `body` is what the header promises.
    pub(super) fn with_body(&self, mut body: Bytes) -> Option<Batch> {
        (body.len() == self.body_bytes() && crc32fast::hash(&body) == self.checksum).then(|| Batch {
            after: self.after,
            tip: self.tip,
            continued: self.continued,
            notes: body.split_to(self.notes_bytes),
            records: body,
        })
    }
}

pub(super) fn sealed(mut bytes: Vec<u8>) -> Vec<u8> {
    bytes.put_u32_le(crc32fast::hash(&bytes));
    bytes
}

/// The fields between `magic` and the checksum, if the first `length` bytes are sound.
pub(super) fn unsealed<'a>(bytes: &'a [u8], length: usize, magic: &[u8]) -> Option<&'a [u8]> {
    let (sealed, checksum) = bytes.get(..length)?.split_last_chunk()?;
    sealed.strip_prefix(magic).filter(|_| crc32fast::hash(sealed) == u32::from_le_bytes(*checksum))
}
