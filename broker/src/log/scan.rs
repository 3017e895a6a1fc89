//! Walking a segment file batch by batch. Damaged bytes are passed over and remembered, never returned.

use std::{fs::File, io, os::unix::fs::FileExt, path::Path};

use bytes::Bytes;

use super::format::{BATCH_MAGIC, Batch, HEADER_BYTES, Header};
use crate::descriptors::patiently;

const READ_AHEAD_BYTES: usize = 128 << 10;

pub(super) struct Scan {
    file: File,
    /// Where the next header is expected.
    offset: u64,
    end: u64,
    window: Bytes,
    window_offset: u64,
    /// Whether anything unsound has been passed over.
    pub(super) damaged: bool,
}

impl Scan {
    /// Walks the bytes from `offset` to `end`.
    pub(super) fn open(path: &Path, offset: u64, end: u64) -> io::Result<Self> {
        let file = patiently(|| File::open(path))?;
        let end = end.min(file.metadata()?.len());
        Ok(Self { file, offset, end, window: Bytes::new(), window_offset: 0, damaged: false })
    }

    /// The next sound header, and its offset.
    pub(super) fn next_header(&mut self) -> io::Result<Option<(u64, Header)>> {
        while self.offset < self.end {
            let at = self.offset;
            if let Some(header) = Header::decode(&self.read(at, HEADER_BYTES)?) {
                self.offset += (HEADER_BYTES + header.body_bytes()) as u64;
                return Ok(Some((at, header)));
            }
            self.damaged = true;
            let ahead = self.read(at + 1, READ_AHEAD_BYTES)?;
            // A magic that the end of these bytes cuts in two is found in the next round.
            let unsearched = ahead.len().saturating_sub(BATCH_MAGIC.len());
            self.offset += 1 + memchr::memmem::find(&ahead, &BATCH_MAGIC).unwrap_or(unsearched) as u64;
        }
        Ok(None)
    }

    /// The batch whose header is at `offset`, if its body is sound.
    pub(super) fn batch(&mut self, offset: u64, header: &Header) -> io::Result<Option<Batch>> {
        let batch = header.with_body(self.read(offset + HEADER_BYTES as u64, header.body_bytes())?);
        self.damaged |= batch.is_none();
        Ok(batch)
    }

    /// Up to `length` bytes; fewer only at the end.
    fn read(&mut self, offset: u64, length: usize) -> io::Result<Bytes> {
        let left = usize::try_from(self.end.saturating_sub(offset)).unwrap_or(usize::MAX);
        let length = length.min(left);
        if offset < self.window_offset || offset + length as u64 > self.window_offset + self.window.len() as u64 {
            let mut window = vec![0; length.max(READ_AHEAD_BYTES).min(left)];
            self.file.read_exact_at(&mut window, offset)?;
            (self.window, self.window_offset) = (window.into(), offset);
        }
        let start = (offset - self.window_offset) as usize;
        Ok(self.window.slice(start..start + length))
    }
}
