//! Finding where a log ends after a stop of any kind. Only the last segment is read, however long the log is.
//!
//! What is unsound beyond the tip in the log's *note*, the file `synced`, was never acknowledged, and is cut off. What is
//! unsound or missing up to that tip was: its numbers stay taken, and readers are told of the gap.

use std::{
    fs::{self, OpenOptions},
    io,
    os::unix::fs::FileExt,
    path::Path,
    sync::Arc,
};

use tidings_model::{Incarnation, Mark, SourceName, Timestamp, Tip};

use super::{
    format::{Batch, HEADER_BYTES, STAMP_BYTES, stamp, stamped},
    segment::{Landmark, Segment},
};
use crate::data_folder::{ADVICE, is_damaged_note, sync_folder};

/// Leaves the log in `folder` ready for appends, and gives its segments and its tip. `visit` is given the last batch of
/// each append that the last segment keeps.
pub(super) fn find(
    folder: &Path,
    note_path: &Path,
    (source, incarnation): (&SourceName, Incarnation),
    visit: impl FnMut(&Batch),
) -> io::Result<(Vec<Arc<Segment>>, Tip)> {
    let mut segments = Segment::list(folder, incarnation)?;
    for segment in segments.iter().filter(|segment| segment.stamp.is_none()) {
        tracing::error!("the first bytes of {} are damaged; they hold no event", segment.path.display());
    }
    let note = match fs::read(note_path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
        note => note?,
    };
    let mut acknowledged = stamped(&note, incarnation)?;
    let is_note_damaged = acknowledged.is_none() && is_damaged_note(&note, STAMP_BYTES as usize);
    if is_note_damaged && let Some(last) = segments.last() {
        let path = note_path.display();
        acknowledged = Some(written_tip(last)?.ok_or_else(|| {
            io::Error::other(format!(
                "{path} is damaged and the log of source {source} has an unsound end, so it is unknown which events \
                 were acknowledged; {ADVICE}. To end the log at the first unsound byte of its last segment, remove that file"
            ))
        })?);
        tracing::error!("{path} is damaged, so all that the log of source {source} has counts as acknowledged");
    }

    let floor = acknowledged.map_or(0, |tip| tip.sequence);
    let found = segments.last().map(|last| cut_torn_end(last, acknowledged, visit)).transpose()?;
    let tip = match (found, acknowledged) {
        (Some(found), _) if found.sequence >= floor => found,
        (_, Some(acknowledged)) => {
            tracing::error!("the log of source {source} is damaged or cut short before event {floor}");
            segments.push(Segment::create(folder, incarnation, acknowledged)?);
            acknowledged
        }
        (_, None) => return Err(io::Error::other(format!("the log of source {source} has no files"))),
    };
    // A broker may have been killed before it synced a new segment's name, and then it wrote nothing there.
    if segments.last().is_some_and(|last| last.bytes() == STAMP_BYTES) {
        sync_folder(folder)?;
    }
    // What was found is about to be served, so it counts as acknowledged from here on.
    let note = OpenOptions::new().write(true).create(true).truncate(false).open(note_path)?;
    note.write_all_at(&stamp(tip, incarnation), 0)?;
    if is_note_damaged {
        note.sync_data()?;
    }
    Ok((segments, tip))
}

/// The tip that the last header of `segment` claims, if the file ends with that batch and so does an append.
fn written_tip(segment: &Segment) -> io::Result<Option<Tip>> {
    let (mut scan, mut tip, mut end) = (segment.scan()?, Some(first_tip(segment, None)), STAMP_BYTES);
    while let Some((offset, header)) = scan.next_header()? {
        (tip, end) = ((!header.continued).then_some(header.tip), offset + (HEADER_BYTES + header.body_bytes()) as u64);
    }
    Ok(tip.filter(|_| end == segment.bytes()))
}

/// The tip before the first batch. A wrong mark there would make the log's source fork.
fn first_tip(segment: &Segment, acknowledged: Option<Tip>) -> Tip {
    let unknown = Tip { sequence: segment.after, mark: Mark(0), time: Timestamp::EPOCH };
    segment.stamp.or(acknowledged.filter(|tip| tip.sequence == segment.after)).unwrap_or(unknown)
}

/// Gives the tip of the segment's last whole append.
fn cut_torn_end(segment: &Segment, acknowledged: Option<Tip>, mut visit: impl FnMut(&Batch)) -> io::Result<Tip> {
    let (mut tip, floor) = (first_tip(segment, acknowledged), acknowledged.map_or(0, |tip| tip.sequence));
    let (mut end, mut reached) = (STAMP_BYTES, segment.after);
    let mut unfinished = Vec::new();
    let mut scan = segment.scan()?;
    while let Some((offset, header)) = scan.next_header()? {
        let Some(batch) = scan.batch(offset, &header)? else { continue };
        if batch.after < reached || batch.after > reached.max(floor) {
            break;
        }
        reached = batch.tip.sequence;
        unfinished.push(Landmark { offset, after: batch.after, time: batch.tip.time });
        if !batch.continued || reached <= floor {
            (tip, end) = (batch.tip, offset + batch.bytes() as u64);
            segment.synced(end, unfinished.drain(..));
            visit(&batch);
        }
    }

    let file = OpenOptions::new().write(true).open(&segment.path)?;
    // Damaged events are left as they are, for whoever wants to salvage them.
    if tip.sequence >= floor {
        file.set_len(end)?;
    }
    // A killed broker may have written more than it synced.
    file.sync_data()?;
    segment.synced(file.metadata()?.len(), []);
    Ok(tip)
}
