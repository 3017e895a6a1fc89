//! Putting queued batches on disk. Everything here blocks, and holds the log's writer lock.
//!
//! After each sync the tip is noted in the file `synced`, which is not itself synced. It can lag, but never leads, so
//! recovery can tell a torn write, which nobody was told of, from damage to events that were acknowledged.

use std::{
    fs::{File, OpenOptions},
    io::{self, BufWriter, Write},
    os::unix::fs::FileExt,
    path::Path,
    sync::Arc,
};

use tidings_model::Refusal;

use super::{
    Batch, Log, Tip,
    format::stamp,
    segment::{Landmark, Segment},
};
use crate::{descriptors::patiently, journal::Ticket};

pub(super) const SYNCED_FILE: &str = "synced";

impl Log {
    /// Writes and syncs until the queue is empty.
    pub(super) fn write_queue(self: Arc<Self>) {
        loop {
            let (batches, _room) = {
                let mut queue = self.queue.lock();
                queue.writing = !queue.room.is_empty();
                if !queue.writing {
                    return;
                }
                (std::mem::take(&mut queue.batches), std::mem::take(&mut queue.room))
            };
            // Those who wait for these batches learn of a failure from the broker's health.
            if self.change(|| self.write(&batches)).is_ok() {
                for batch in &batches {
                    self.disk.meters.appended.add(batch.tip.sequence - batch.after, batch.bytes());
                }
                self.disk.feed.push(&self, batches);
            }
        }
    }

    /// Goes on after `tip`, which is past the end. The events between are lost, and readers are told so. No append
    /// may be under way.
    pub(crate) fn skip_to(&self, tip: Tip) -> Result<(), Refusal> {
        self.change(|| {
            let ticket = self.journal(tip, &[]);
            self.roll(tip)?;
            self.disk.store.wait_for_journal(ticket).map_err(io::Error::other)?;
            self.queue.lock().tip = tip;
            self.publish(tip, ticket);
            Ok(())
        })
    }

    /// Changes the log's files. If that fails, the broker writes nothing more.
    pub(super) fn change(&self, change: impl FnOnce() -> io::Result<()>) -> Result<(), Refusal> {
        let _writer = self.writer.lock();
        self.disk.health.check()?;
        change().map_err(|cause| self.disk.health.fail(format!("the log of source {}", self.source), cause))
    }

    /// Begins a new segment after `tip`.
    pub(super) fn roll(&self, tip: Tip) -> io::Result<()> {
        // Recovery reads only the last segment, so the keys in this one must be kept elsewhere first.
        self.checkpoint_keys(0).map_err(io::Error::other)?;
        let segment = Segment::create(&self.folder, self.incarnation, tip)?;
        self.segments.write().push(segment);
        Ok(())
    }

    fn publish(&self, tip: Tip, ticket: Option<Ticket>) {
        self.synced.send_replace(tip);
        if let Some((journal, ticket)) = self.disk.store.journal().zip(ticket) {
            journal.done(ticket);
        }
    }

    pub(super) fn write(&self, batches: &[Batch]) -> io::Result<()> {
        let Some(last) = batches.last() else { return Ok(()) };
        // The journal's round trip and the sync overlap. A restart copies what only one of them finished.
        let ticket = self.journal(self.tip(), batches);
        if self.active().bytes() >= self.disk.segment_bytes {
            self.roll(self.tip())?;
        }
        let segment = self.active();
        // Opening costs little beside a sync, and a broker with many sources could not keep them all open.
        let (file, synced_file) = patiently(|| {
            let synced_file = open_synced_file(&self.folder)?;
            Ok((OpenOptions::new().append(true).open(&segment.path)?, synced_file))
        })?;

        let mut end = segment.bytes();
        if let Err(error) = self.disk.meters.log_syncs.time(|| write_and_sync(&file, batches)) {
            // The page cache may keep bytes that the disk refused. A restart must not take them for stored.
            let _ = file.set_len(end);
            return Err(error);
        }
        self.disk.store.wait_for_journal(ticket).map_err(io::Error::other)?;
        synced_file.write_all_at(&stamp(last.tip, self.incarnation), 0)?;

        let landmarks: Vec<_> = (batches.iter())
            .map(|batch| {
                let offset = end;
                end += batch.bytes() as u64;
                Landmark { offset, after: batch.after, time: batch.tip.time }
            })
            .collect();
        segment.synced(end, landmarks);
        self.publish(last.tip, ticket);
        Ok(())
    }
}

/// It is written in place. A power cut could leave a new file empty, and then old damage would look like a torn end.
pub(super) fn open_synced_file(folder: &Path) -> io::Result<File> {
    OpenOptions::new().write(true).create(true).truncate(false).open(folder.join(SYNCED_FILE))
}

fn write_and_sync(file: &File, batches: &[Batch]) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(batches.iter().map(Batch::bytes).sum::<usize>().min(64 << 10) + 1, file);
    for batch in batches {
        out.write_all(&batch.header())?;
        out.write_all(&batch.notes)?;
        out.write_all(&batch.records)?;
    }
    out.into_inner()?.sync_data()
}
