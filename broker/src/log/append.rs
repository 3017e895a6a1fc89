//! Giving events their place in a log, and waiting for them to be synced.
//!
//! Appends queue up while a sync is under way, and the next sync takes them all: that is the group commit.

use std::sync::Arc;

use bytes::Bytes;
use tidings_model::{
    Mark, Position, Receipt, Refusal, RefusalCode, Timestamp,
    record::{self, Record},
};
use tokio::sync::OwnedSemaphorePermit;

use super::{Batch, Key, Log, Tip, UNSYNCED_BYTES, format, keys::Keyed};

/// An append is cut into batches of about this size, which is how much a reader must hold at once.
const BATCH_BYTES: usize = 384 << 10;

/// The records of one append, cut into batches.
#[derive(Default)]
pub(crate) struct Pieces {
    pieces: Vec<(Vec<u8>, u64)>,
    expected_bytes: usize,
    bytes: usize,
    count: u64,
}

pub(super) struct Queue {
    /// The end of what has been given a place, synced or not.
    pub(super) tip: Tip,
    pub(super) batches: Vec<Batch>,
    pub(super) room: Vec<OwnedSemaphorePermit>,
    /// Whether a thread is writing, and will look here again before it stops.
    pub(super) writing: bool,
}

impl Pieces {
    /// For about `expected_bytes` of records.
    pub(crate) fn new(expected_bytes: usize) -> Self {
        Self { expected_bytes, ..Self::default() }
    }

    pub(crate) fn push(&mut self, record: &Record<'_>) {
        if self.pieces.last().is_none_or(|(records, _)| records.len() >= BATCH_BYTES) {
            let capacity = self.expected_bytes.saturating_sub(self.bytes).min(BATCH_BYTES + BATCH_BYTES / 16);
            self.pieces.push((Vec::with_capacity(capacity), 0));
        }
        let (records, count) = self.pieces.last_mut().expect("one was just added");
        let before = records.len();
        record.encode(records);
        *count += 1;
        self.bytes += records.len() - before;
        self.count += 1;
    }

    pub(crate) fn extend(&mut self, other: &Self) {
        let records = other.pieces.iter().flat_map(|(records, _)| record::records(records));
        records.for_each(|record| self.push(&record.expect("these records were encoded here").0));
    }

    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(crate) fn count(&self) -> u64 {
        self.count
    }
}

impl Log {
    /// Appends events that their source has numbered to follow `after`, whose mark is `previous`. Gives the last number.
    pub(crate) async fn append_numbered(
        self: &Arc<Self>,
        (after, previous): (u64, Mark),
        mark: Mark,
        pieces: Pieces,
    ) -> Result<u64, Refusal> {
        let room = self.room(&pieces).await?;
        let mut queue = self.queue.lock();
        let Tip { sequence: have, mark: have_mark, .. } = queue.tip;
        if (have, have_mark) != (after, previous) {
            let detail =
                format!("the append follows event {after} ({previous}), but the log ends at {have} ({have_mark})");
            return Err(Refusal::new(RefusalCode::Forked, detail));
        }
        self.enqueue(&mut queue, pieces, mark, Bytes::new(), room)?;
        Ok(queue.tip.sequence)
    }

    /// Numbers events and appends them, unless `key` has been seen: then the receipt is the earlier one.
    pub(crate) async fn append(self: &Arc<Self>, key: Option<Key>, pieces: Pieces) -> Result<Receipt, Refusal> {
        let room = self.room(&pieces).await?;
        let mut queue = self.queue.lock();
        if let Some(earlier) = self.earlier(key)? {
            return Ok(earlier);
        }
        let (first, count) = (queue.tip.sequence + 1, pieces.count);
        let keyed = key.filter(|_| count > 0).map(|key| Keyed { key, first, count });
        self.enqueue(&mut queue, pieces, self.run, keyed.map(Keyed::to_note).unwrap_or_default(), room)?;
        keyed.into_iter().for_each(|keyed| self.keys.remember(keyed));
        Ok(self.receipt(first, count, false))
    }

    /// Numbers the events of a pulled source, and appends them with its note. Gives the last number.
    pub(crate) async fn append_pulled(self: &Arc<Self>, pieces: Pieces, note: &[u8]) -> Result<u64, Refusal> {
        let room = self.room(&pieces).await?;
        let mut queue = self.queue.lock();
        self.enqueue(&mut queue, pieces, self.run, format::note(format::INTAKE_NOTE, note), room)?;
        Ok(queue.tip.sequence)
    }

    /// The receipt of an earlier publish with this key. That publish may still await its sync.
    pub(crate) fn earlier(&self, key: Option<Key>) -> Result<Option<Receipt>, Refusal> {
        let Some(key) = key else { return Ok(None) };
        let earlier = self.keys.find(&self.disk.store, key)?;
        Ok(earlier.map(|earlier| self.receipt(earlier.first, earlier.count, true)))
    }

    /// Waits until the events up to `sequence` are on disk.
    pub(crate) async fn synced(&self, sequence: u64) -> Result<(), Refusal> {
        let mut synced = self.synced.subscribe();
        tokio::select! {
            biased;
            _ = synced.wait_for(|tip| tip.sequence >= sequence) => Ok(()),
            failure = self.disk.health.failed() => Err(failure),
        }
    }

    /// Waits until everything appended so far is on disk.
    pub(crate) async fn settle(&self) -> Result<Tip, Refusal> {
        let tip = self.queue.lock().tip;
        self.synced(tip.sequence).await.map(|()| tip)
    }

    async fn room(&self, pieces: &Pieces) -> Result<OwnedSemaphorePermit, Refusal> {
        self.disk.check()?;
        let bytes = (pieces.bytes + 256).min(UNSYNCED_BYTES) as u32;
        let room = self.disk.unsynced.clone().acquire_many_owned(bytes).await.expect("the semaphore is never closed");
        self.disk.health.check().map(|()| room)
    }

    fn enqueue(
        self: &Arc<Self>,
        queue: &mut Queue,
        Pieces { pieces, count, .. }: Pieces,
        mark: Mark,
        mut notes: Bytes,
        room: OwnedSemaphorePermit,
    ) -> Result<(), Refusal> {
        let last = queue.tip.sequence + count;
        if last > Position::MAX_SEQUENCE {
            return Err(Refusal::new(RefusalCode::TooLarge, "the source has run out of sequence numbers"));
        }
        // Append times never fall, even when the clock does, so that they can be searched.
        let time = Timestamp::now().max(queue.tip.time);
        for (mut records, count) in pieces {
            let after = queue.tip.sequence;
            record::place(&mut records, after + 1, time).expect("these records were encoded here");
            queue.tip = Tip { sequence: after + count, mark, time };
            let continued = queue.tip.sequence < last;
            let notes = if continued { Bytes::new() } else { std::mem::take(&mut notes) };
            queue.batches.push(Batch { after, tip: queue.tip, continued, notes, records: records.into() });
        }
        queue.room.push(room);
        if !std::mem::replace(&mut queue.writing, true) {
            let log = self.clone();
            tokio::task::spawn_blocking(move || log.write_queue());
        }
        Ok(())
    }

    fn receipt(&self, first: u64, count: u64, duplicate: bool) -> Receipt {
        Receipt::new(self.source.clone(), self.incarnation, first, count, duplicate)
    }
}
