//! The bytes of a backup. Numbers are little-endian, and checksums are CRC-32.
//!
//! ```text
//! backup:  "TIDINGS BACKUP\n\0" | format u32 | frame*
//! frame:   kind u8 | length u64 | checksum of the body u32 | link u32 | body
//! ```
//!
//! A link is the checksum of the link before it (0 at first) and of the fields beside it, so a frame that is missing or
//! out of place is found too. The first frame is a manifest, and the last a summary, both in JSON. Each of the others is
//! an entry of the journal: the store's rows, and then each log's batches.

use std::io::{self, Read};

use bytes::{Buf, BufMut, Bytes};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tidings_model::SourceName;

use crate::{Error, error::newer_format};

const MAGIC: &[u8; 16] = b"TIDINGS BACKUP\n\0";
const FORMAT: u32 = 1;
const HEADER_BYTES: usize = 17;

pub(super) const MANIFEST: u8 = 1;
pub(super) const ENTRY: u8 = 2;
pub(super) const SUMMARY: u8 = 3;

/// What a restore must know before it writes.
#[derive(Serialize, Deserialize)]
pub(super) struct Manifest {
    pub(super) name: SourceName,
    /// The format of the data folder, whose rows and batches these are.
    pub(super) folder_format: u32,
    pub(super) segment_bytes: u64,
}

#[derive(Default)]
pub(super) struct Writer {
    link: Option<u32>,
}

pub(super) struct Reader<'a> {
    input: &'a mut dyn Read,
    link: u32,
    offset: u64,
}

impl Writer {
    /// What comes before this body.
    pub(super) fn header(&mut self, kind: u8, body: &[u8]) -> Bytes {
        let mut header = vec![kind];
        header.put_u64_le(body.len() as u64);
        header.put_u32_le(crc32fast::hash(body));
        let link = link(self.link.unwrap_or(0), &header);
        header.put_u32_le(link);
        match self.link.replace(link) {
            None => [&MAGIC[..], &FORMAT.to_le_bytes(), &header].concat().into(),
            Some(_) => header.into(),
        }
    }
}

impl<'a> Reader<'a> {
    pub(super) fn open(input: &'a mut dyn Read) -> Result<Self, Error> {
        let mut reader = Self { input, link: 0, offset: 0 };
        match &reader.at_most(MAGIC.len() as u64)?[..] {
            [] => return Err(unusable("it is empty")),
            start if !MAGIC.starts_with(start) => return Err(unusable("it is not a backup of a Tidings broker")),
            _ => {}
        }
        match reader.exactly(4)?.get_u32_le() {
            FORMAT => Ok(reader),
            other => Err(Error::Backup(newer_format(other, FORMAT))),
        }
    }

    /// The next frame's kind and body.
    pub(super) fn frame(&mut self) -> Result<(u8, Bytes), Error> {
        let start = self.offset;
        let damaged = || unusable(format!("it is damaged, in the part that begins at byte {start}"));
        let mut header = self.exactly(HEADER_BYTES as u64)?;
        self.link = link(self.link, &header[..HEADER_BYTES - 4]);
        let (kind, length, checksum) = (header.get_u8(), header.get_u64_le(), header.get_u32_le());
        if header.get_u32_le() != self.link {
            return Err(damaged());
        }
        let body = self.exactly(length)?;
        if crc32fast::hash(&body) == checksum { Ok((kind, body)) } else { Err(damaged()) }
    }

    pub(super) fn end(mut self) -> Result<(), Error> {
        let end = self.offset;
        match self.at_most(1)?.is_empty() {
            true => Ok(()),
            false => Err(unusable(format!("other data follows its end, at byte {end}"))),
        }
    }

    fn exactly(&mut self, length: u64) -> Result<Bytes, Error> {
        let bytes = Some(self.at_most(length)?).filter(|bytes| bytes.len() as u64 == length);
        bytes.ok_or_else(|| unusable(format!("it is cut short, after {} bytes", self.offset)))
    }

    /// Memory grows only with what arrives, whatever the length says.
    fn at_most(&mut self, length: u64) -> Result<Bytes, Error> {
        let mut bytes = Vec::with_capacity(length.min(1 << 20) as usize);
        self.offset += Read::take(&mut *self.input, length).read_to_end(&mut bytes).map_err(Error::Backup)? as u64;
        Ok(bytes.into())
    }
}

/// The JSON of a frame that must be of this kind.
pub(super) fn document<T: DeserializeOwned>(wanted: u8, (kind, body): (u8, Bytes)) -> Result<T, Error> {
    let read = serde_json::from_slice(&body).ok().filter(|_| kind == wanted);
    read.ok_or_else(|| unusable("it has a part that this version cannot read"))
}

fn link(earlier: u32, fields: &[u8]) -> u32 {
    crc32fast::hash(&[&earlier.to_le_bytes()[..], fields].concat())
}

fn unusable(cause: impl Into<String>) -> Error {
    Error::Backup(io::Error::new(io::ErrorKind::InvalidData, cause.into()))
}
