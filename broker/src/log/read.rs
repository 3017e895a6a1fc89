//! Reading a log from a sequence number or a time. Both block. Whatever cannot be read is named, never passed over.

use std::{io, sync::Arc};

use tidings_model::{GapCause, Timestamp};

use super::{Batch, Log, scan::Scan, segment::Segment};

/// A read stops once it has this much.
pub(super) const READ_BYTES: usize = 256 << 10;

/// What follows a sequence number.
#[derive(Debug)]
pub(crate) enum Read {
    /// Consecutive batches. The first may begin before what was asked for.
    Batches(Vec<Batch>),
    /// The events up to `last` are gone.
    Gap { last: u64, cause: GapCause },
}

impl Log {
    /// Reads what follows `after`, towards `upto`, which is synced and above it.
    pub(crate) fn read(&self, after: u64, upto: u64) -> io::Result<Read> {
        let (segment, end) = {
            let segments = self.segments.read();
            let next = segments.partition_point(|segment| segment.after <= after);
            if next == 0 && after < self.start {
                return Ok(Read::Gap { last: self.start, cause: GapCause::Lost });
            } else if next == 0 {
                return Ok(Read::Gap { last: segments[0].after, cause: GapCause::Expired });
            }
            (segments[next - 1].clone(), segments.get(next).map_or(upto, |next| next.after))
        };
        match read_segment(&segment, after, upto.min(end), end) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && self.oldest() > after => self.read(after, upto),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Read::Gap { last: end, cause: GapCause::Lost }),
            Ok(gap @ Read::Gap { cause: GapCause::Damaged, .. }) => {
                self.disk.meters.damaged_reads.inc();
                Ok(gap)
            }
            read => read,
        }
    }

    /// Whether the events before its first are known to be older than `time`.
    pub(crate) fn began_before(&self, time: Timestamp) -> bool {
        self.segments.read()[0].stamp.is_some_and(|stamp| Timestamp::EPOCH < stamp.time && stamp.time < time)
    }

    /// The sequence number before the first event appended at or after `time`. Where events that are gone may be
    /// among those, it is before them, so that reading from it tells of the gap.
    pub(crate) fn seek(&self, time: Timestamp) -> io::Result<u64> {
        let tip = self.tip();
        if tip.time < time {
            return Ok(tip.sequence);
        }
        let earlier = |segment: &&Arc<Segment>| segment.stamp.is_some_and(|stamp| stamp.time < time);
        let segment = self.segments.read().iter().rfind(earlier).cloned();
        let (mut reached, mut scan) = match segment.map(|segment| (segment.scan_from(|at| at.time < time), segment)) {
            None => return Ok(self.start),
            Some((Err(error), segment)) if error.kind() == io::ErrorKind::NotFound => return Ok(segment.after),
            Some((scan, segment)) => (segment.after, scan?),
        };
        while let Some((_, header)) = scan.next_header()?.filter(|(_, header)| header.tip.time < time) {
            reached = header.tip.sequence;
        }
        Ok(reached.min(tip.sequence))
    }
}

/// Reads from a segment whose events end at `end`.
fn read_segment(segment: &Segment, after: u64, upto: u64, end: u64) -> io::Result<Read> {
    // Building the index reads the whole segment, which would undo the skipping of a replay.
    let mut scan = match segment.run_offset(after).filter(|_| !segment.has_index()) {
        Some(offset) => Scan::open(&segment.path, offset, segment.bytes())?,
        None => segment.scan_from(|landmark| landmark.after <= after)?,
    };
    let (mut batches, mut bytes, mut reached, mut resumes) = (Vec::new(), 0, after, end);
    while reached < upto
        && bytes < READ_BYTES
        && let Some((offset, header)) = scan.next_header()?
    {
        if header.tip.sequence <= reached {
            continue;
        }
        let Some(batch) = scan.batch(offset, &header)? else { continue };
        if batch.after > reached {
            resumes = batch.after.min(end);
            break;
        }
        (reached, bytes) = (batch.tip.sequence, bytes + batch.bytes());
        batches.push(batch);
    }
    if batches.is_empty() {
        return Ok(Read::Gap { last: resumes, cause: if scan.damaged { GapCause::Damaged } else { GapCause::Lost } });
    }
    Ok(Read::Batches(batches))
}
