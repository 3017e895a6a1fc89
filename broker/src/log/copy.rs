//! Copying a log to the journal or a backup and back, batch for batch, so that marks, times and keys stay as they are. It blocks.

use std::io;

use tidings_model::{Incarnation, Mark, Refusal, Timestamp};

use super::{Batch, Disk, Log, Read, Tip, keys::Keyed, recovery::folder, segment::Segment, writer::SYNCED_FILE};
use crate::journal::{Entry, Ticket};

impl Log {
    /// Whether its creation was ever completed.
    pub(crate) fn exists(disk: &Disk, incarnation: Incarnation) -> bool {
        let folder = folder(disk, incarnation);
        folder.join(SYNCED_FILE).exists() || Segment::list(&folder, incarnation).is_ok_and(|all| !all.is_empty())
    }

    /// Writes batches that follow the tip, to a log that takes no appends until it is opened again.
    pub(crate) fn restore(&self, batches: &[Batch]) -> Result<(), Refusal> {
        // A segment ends only between writes, and retention removes whole ones.
        let mut bytes = 0;
        let fills_a_segment = |batch: &Batch| {
            bytes += batch.bytes() as u64;
            !batch.continued && bytes >= self.disk.segment_bytes && std::mem::take(&mut bytes) > 0
        };
        for run in batches.split_inclusive(fills_a_segment) {
            self.change(|| self.write(run))?;
            run.iter().filter_map(Keyed::from_note).for_each(|keyed| self.keys.remember(keyed));
        }
        Ok(())
    }

    /// Gives `send` all that follows `from`, or all that is kept, as runs of whole appends with the tip before each.
    pub(crate) fn export(
        &self,
        from: Option<Tip>,
        mut send: impl FnMut(Tip, Vec<Batch>) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let fail = |cause| self.disk.health.fail(format!("a copy of the log of source {}", self.source), cause);
        self.export_upto((from, self.tip()), &fail, &mut send)
    }

    /// The same up to `end`, which was the tip once.
    pub(crate) fn export_upto(
        &self,
        (from, end): (Option<Tip>, Tip),
        unreadable: &dyn Fn(io::Error) -> Refusal,
        send: &mut dyn FnMut(Tip, Vec<Batch>) -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let oldest = self.oldest();
        let mut after = from.filter(|from| from.sequence >= oldest).unwrap_or_else(|| self.tip_at(oldest, None));
        let (mut run, mut reached) = (Vec::<Batch>::new(), after);
        if from.is_none() {
            send(after, Vec::new())?;
        }
        while reached.sequence < end.sequence {
            match self.read(reached.sequence, end.sequence).map_err(unreadable)? {
                Read::Batches(batches) => {
                    reached = batches.last().map_or(reached, |last| last.tip);
                    run.extend(batches);
                    if let Some(last) = run.iter().rposition(|batch| !batch.continued) {
                        send(std::mem::replace(&mut after, run[last].tip), run.drain(..=last).collect())?;
                    }
                }
                Read::Gap { last, .. } => {
                    send(after, std::mem::take(&mut run))?;
                    reached = if last >= end.sequence { end } else { self.tip_at(last, Some(reached)) };
                    after = reached;
                    send(after, Vec::new())?;
                }
            }
        }
        if run.is_empty() { Ok(()) } else { send(after, run) }
    }

    /// Tells the journal, if there is one, that the log goes on from `after`.
    pub(super) fn journal(&self, after: Tip, batches: &[Batch]) -> Option<Ticket> {
        let journal = self.disk.store.journal()?;
        Some(journal.append(&Entry::Events { log: self.incarnation, after, batches: batches.to_vec() }))
    }

    /// Where damage has taken the mark and the time, those of an `earlier` tip stand in.
    fn tip_at(&self, sequence: u64, earlier: Option<Tip>) -> Tip {
        let stamp = self.segments.read().iter().find(|segment| segment.after == sequence).and_then(|at| at.stamp);
        let unknown = Tip { sequence, mark: Mark(0), time: Timestamp::EPOCH };
        stamp.unwrap_or(Tip { sequence, ..earlier.unwrap_or(unknown) })
    }
}
