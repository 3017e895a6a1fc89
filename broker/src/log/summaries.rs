//! The file beside a segment that holds a summary of each *run* of its batches. What a summary says is its reader's
//! business. All of it blocks.
//!
//! The file is derived and never synced. Whatever in it is damaged, in another format or from another history of the
//! segment is ignored, and written again.
//!
//! ```text
//! file:   entry*
//! entry:  "TS" | format u16 | after u64 | upto u64 | time i64 | offset of the first batch u64 | offset of the last u64
//!         | checksum of the last batch's header u32 | summary length u32 | checksum of the summary u32
//!         | checksum of all this u32 | summary
//! ```
//!
//! A batch's header covers its events, mark and append time. So if the last run still ends with the batch that its
//! entry names, the segment has the history that the file was written for.

use std::{
    fs::{self, File, OpenOptions},
    io,
    os::unix::fs::FileExt,
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

use bytes::{Buf, BufMut};
use parking_lot::{MappedMutexGuard, MutexGuard};
use tidings_model::Timestamp;

use super::{
    Batch, Log,
    format::{HEADER_BYTES, STAMP_BYTES, sealed, unsealed},
    read::READ_BYTES,
    scan::Scan,
    segment::Segment,
};

const MAGIC: [u8; 4] = *b"TS\x01\0";
const ENTRY_BYTES: usize = 60;
/// The end of a full segment gets a summary if it has this much. Less is as quickly read.
const LEAST_RUN_BYTES: usize = 32 << 10;

/// Consecutive sound batches, with the events `(after, upto]`.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Run {
    after: u64,
    upto: u64,
    /// When its last batch was appended.
    time: Timestamp,
    first_offset: u64,
    last_offset: u64,
    last_checksum: u32,
    /// Where its entry is.
    entry_offset: u64,
    summary_bytes: u32,
    summary_checksum: u32,
}

/// What the summaries say of the events that follow a sequence number.
pub(crate) enum Ahead {
    /// Those up to here need not be read.
    Skip(u64),
    /// Those up to here must be read before the summaries are asked again.
    Read(u64),
}

impl Log {
    /// Passes over the runs from `after` on whose summaries are not `wanted`, within one segment. It passes nothing that
    /// follows `upto` or was appended after `until`.
    pub(crate) fn look_ahead(
        &self,
        (after, upto): (u64, u64),
        until: Option<Timestamp>,
        mut wanted: impl FnMut(&[u8]) -> bool,
    ) -> Ahead {
        let segments = self.segments.read();
        let segment = segments[..segments.partition_point(|segment| segment.after <= after)].last().cloned();
        drop(segments);
        let Some(segment) = segment else { return Ahead::Read(upto) };
        let runs = segment.runs();
        let ahead = runs[runs.partition_point(|run| run.upto <= after)..].to_vec();
        drop(runs);
        let (mut reached, mut stop, mut file) = (after, upto, None);
        for run in ahead {
            if run.after > reached || run.upto > upto || until.is_some_and(|until| run.time > until) {
                break;
            }
            let file = file.get_or_insert_with(|| File::open(segment.summaries_path()).ok());
            let Some(summary) = file.as_ref().and_then(|file| run.summary(file)) else {
                segment.discard_summaries();
                break;
            };
            if wanted(&summary) {
                stop = run.upto;
                break;
            }
            reached = run.upto;
        }
        if reached > after { Ahead::Skip(reached) } else { Ahead::Read(stop) }
    }

    /// Gives summaries to the runs that lack one, in the newest segments first, until `deadline`. It must not be called
    /// while a segment is being removed, or twice at once.
    pub(crate) fn summarise(&self, deadline: Instant, summarise: impl Fn(&[Batch]) -> Vec<u8>) {
        let segments: Vec<Arc<Segment>> = self.segments.read().clone();
        for (age, segment) in segments.iter().rev().enumerate() {
            let (full, bytes) = (age > 0, segment.bytes());
            let seen = segment.summarised.load(Ordering::Acquire);
            if bytes.saturating_sub(seen) < if full { LEAST_RUN_BYTES } else { READ_BYTES } as u64 {
                continue;
            }
            if Instant::now() >= deadline {
                return;
            }
            if let Err(error) = segment.summarise(full, deadline, &summarise) {
                tracing::warn!(
                    "replays will read all of {}, which cannot be summarised: {error}",
                    segment.path.display()
                );
                segment.summarised.store(u64::MAX, Ordering::Release);
            }
        }
    }
}

impl Segment {
    /// Where the run that holds the event after `after` starts, if the runs are in memory and there is one.
    pub(super) fn run_offset(&self, after: u64) -> Option<u64> {
        let runs = self.runs.lock();
        let runs = runs.as_ref()?;
        runs.get(runs.partition_point(|run| run.upto <= after))
            .filter(|run| run.after <= after)
            .map(|run| run.first_offset)
    }

    pub(super) fn discard_summaries(&self) {
        let mut runs = self.runs.lock();
        // If it stays, its entries are checked again before they are believed.
        let _ = fs::remove_file(self.summaries_path());
        *runs = Some(Vec::new());
        self.summarised.store(0, Ordering::Release);
    }

    fn summaries_path(&self) -> std::path::PathBuf {
        self.path.with_extension("summaries")
    }

    fn runs(&self) -> MappedMutexGuard<'_, Vec<Run>> {
        MutexGuard::map(self.runs.lock(), |runs| runs.get_or_insert_with(|| self.load_runs().unwrap_or_default()))
    }

    fn load_runs(&self) -> Option<Vec<Run>> {
        let file = File::open(self.summaries_path()).ok()?;
        let length = file.metadata().ok()?.len();
        let mut runs = Vec::<Run>::new();
        while let Some(run) = Run::read(&file, runs.last().map_or(0, Run::entry_end))
            && run.entry_end() <= length
            && runs.last().is_none_or(|last| last.upto <= run.after)
        {
            runs.push(run);
        }
        let (last, mut header) = (runs.last()?, [0; HEADER_BYTES]);
        File::open(&self.path).ok()?.read_exact_at(&mut header, last.last_offset).ok()?;
        (header_checksum(&header) == last.last_checksum).then_some(runs)
    }

    fn summarise(&self, full: bool, deadline: Instant, summarise: impl Fn(&[Batch]) -> Vec<u8>) -> io::Result<()> {
        let (mut previous, end) = (self.runs().last().copied(), self.bytes());
        let mut scan = Scan::open(&self.path, previous.map_or(STAMP_BYTES, |run| run.last_offset), end)?;
        let (mut batches, mut offsets, mut bytes) = (Vec::<Batch>::new(), (0, 0), 0);
        loop {
            let next = scan.next_header()?;
            if let Some((offset, header)) = next {
                if header.after < previous.map_or(self.after, |run| run.upto) {
                    continue;
                }
                let Some(batch) = scan.batch(offset, &header)? else { continue };
                // A run never spans a gap, which its reader must be told of.
                if batches.last().is_none_or(|last| last.tip.sequence != batch.after) {
                    (batches, offsets.0, bytes) = (Vec::new(), offset, 0);
                }
                (offsets.1, bytes) = (offset, bytes + batch.bytes());
                batches.push(batch);
            }
            if bytes >= if full && next.is_none() { LEAST_RUN_BYTES } else { READ_BYTES } {
                previous = self.add_run(previous, &batches, offsets, &summarise(&batches))?;
                (batches, bytes) = (Vec::new(), 0);
                if previous.is_none() || Instant::now() >= deadline {
                    return Ok(());
                }
            }
            if next.is_none() {
                let mut runs = self.runs.lock();
                if runs.as_ref().is_some_and(|runs| runs.last() == previous.as_ref()) {
                    self.summarised.store(if full { end } else { end - bytes as u64 }, Ordering::Release);
                }
                // After a start this visits every segment, and their runs must not pile up.
                runs.take_if(|_| full);
                return Ok(());
            }
        }
    }

    /// None if the file was discarded meanwhile, and so no longer ends with `previous`.
    fn add_run(
        &self,
        previous: Option<Run>,
        batches: &[Batch],
        (first_offset, last_offset): (u64, u64),
        summary: &[u8],
    ) -> io::Result<Option<Run>> {
        let (first, last) = (&batches[0], &batches[batches.len() - 1]);
        let run = Run {
            after: first.after,
            upto: last.tip.sequence,
            time: last.tip.time,
            first_offset,
            last_offset,
            last_checksum: header_checksum(&last.header()),
            entry_offset: previous.as_ref().map_or(0, Run::entry_end),
            summary_bytes: u32::try_from(summary.len()).map_err(io::Error::other)?,
            summary_checksum: crc32fast::hash(summary),
        };
        let mut runs = self.runs();
        if runs.last() != previous.as_ref() {
            return Ok(None);
        }
        let file = OpenOptions::new().write(true).create(true).truncate(false).open(self.summaries_path())?;
        file.set_len(run.entry_offset)?;
        file.write_all_at(&[&run.entry(), summary].concat(), run.entry_offset)?;
        runs.push(run);
        Ok(Some(run))
    }
}

impl Run {
    fn read(file: &File, entry_offset: u64) -> Option<Self> {
        let mut entry = [0; ENTRY_BYTES];
        file.read_exact_at(&mut entry, entry_offset).ok()?;
        let mut fields = unsealed(&entry, ENTRY_BYTES, &MAGIC)?;
        Some(Self {
            after: fields.get_u64_le(),
            upto: fields.get_u64_le(),
            time: Timestamp::from_micros(fields.get_i64_le()),
            first_offset: fields.get_u64_le(),
            last_offset: fields.get_u64_le(),
            last_checksum: fields.get_u32_le(),
            summary_bytes: fields.get_u32_le(),
            summary_checksum: fields.get_u32_le(),
            entry_offset,
        })
    }

    fn entry(&self) -> Vec<u8> {
        let mut entry = MAGIC.to_vec();
        let wide = [self.after, self.upto, self.time.as_micros().cast_unsigned(), self.first_offset, self.last_offset];
        wide.into_iter().for_each(|field| entry.put_u64_le(field));
        [self.last_checksum, self.summary_bytes, self.summary_checksum]
            .into_iter()
            .for_each(|field| entry.put_u32_le(field));
        sealed(entry)
    }

    fn entry_end(&self) -> u64 {
        self.entry_offset + ENTRY_BYTES as u64 + u64::from(self.summary_bytes)
    }

    fn summary(&self, file: &File) -> Option<Vec<u8>> {
        let mut summary = vec![0; self.summary_bytes as usize];
        file.read_exact_at(&mut summary, self.entry_offset + ENTRY_BYTES as u64).ok()?;
        (crc32fast::hash(&summary) == self.summary_checksum).then_some(summary)
    }
}

/// A header ends with its own checksum, and the checksum of the two together would always be the same.
fn header_checksum(header: &[u8]) -> u32 {
    crc32fast::hash(&header[..HEADER_BYTES - size_of::<u32>()])
}
