//! Creating a log, and opening one after a stop of any kind. Only the last segment is read, however long the log is.
//!
//! What is unsound beyond the tip in the file `synced` was never acknowledged, and is cut off. What is unsound or
//! missing up to that tip was: its numbers stay taken, and readers are told of the gap.

use std::{
    fs::{self, OpenOptions},
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::{Mutex, RwLock};
use tidings_model::{Incarnation, Mark, SourceName, Timestamp};
use tokio::sync::watch;

use super::{
    Disk, Log, Tip,
    append::Queue,
    format::{STAMP_BYTES, stamp},
    keys::{Keyed, Keys},
    segment::{Landmark, Segment, read_stamp},
    writer::{SYNCED_FILE, open_synced_file},
};
use crate::{Error, data_folder::sync_folder};

impl Log {
    /// Makes an empty log whose first event will follow `tip`, in place of whatever a crash left of an earlier try.
    pub(crate) fn create(
        disk: &Arc<Disk>,
        source: SourceName,
        incarnation: Incarnation,
        tip: Tip,
    ) -> io::Result<Arc<Self>> {
        let folder = folder(disk, incarnation);
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir(&folder)?;
        let segment = Segment::create(&folder, incarnation, tip)?;
        sync_folder(&disk.folder)?;
        Ok(Self::new(disk, source, tip.sequence, vec![segment], tip, Keys::new(incarnation)))
    }

    /// Opens a log that was created to follow sequence number `start`.
    pub(crate) fn open(
        disk: &Arc<Disk>,
        source: SourceName,
        incarnation: Incarnation,
        start: u64,
    ) -> Result<Arc<Self>, Error> {
        let folder = folder(disk, incarnation);
        let keys = Keys::new(incarnation);
        let (segments, tip) = recover(&folder, &source, &keys).map_err(Error::at(&folder))?;
        Ok(Self::new(disk, source, start, segments, tip, keys))
    }

    fn new(
        disk: &Arc<Disk>,
        source: SourceName,
        start: u64,
        segments: Vec<Arc<Segment>>,
        tip: Tip,
        keys: Keys,
    ) -> Arc<Self> {
        Arc::new(Self {
            source,
            incarnation: keys.incarnation,
            start,
            folder: folder(disk, keys.incarnation),
            disk: disk.clone(),
            queue: Mutex::new(Queue { tip, batches: Vec::new(), room: Vec::new(), writing: false }),
            writer: Mutex::default(),
            segments: RwLock::new(segments),
            synced: watch::Sender::new(tip),
            keys,
            run: Mark(Incarnation::random().0),
            numbered: u64::MAX.into(),
            dispatched: tip.sequence.into(),
        })
    }
}

pub(super) fn folder(disk: &Disk, incarnation: Incarnation) -> PathBuf {
    disk.folder.join(incarnation.to_string())
}

fn recover(folder: &Path, source: &SourceName, keys: &Keys) -> io::Result<(Vec<Arc<Segment>>, Tip)> {
    let incarnation = keys.incarnation;
    let mut segments = Segment::list(folder, incarnation)?;
    let acknowledged = read_stamp(&folder.join(SYNCED_FILE), incarnation)?;
    let floor = acknowledged.map_or(0, |tip| tip.sequence);
    let found = segments.last().map(|last| recover_segment(last, floor, keys)).transpose()?;

    let tip = match (found, acknowledged) {
        (Some(found), _) if found.sequence >= floor => found,
        (_, Some(acknowledged)) => {
            tracing::error!("the log of source {source} is damaged or cut short before event {floor}");
            segments.push(Segment::create(folder, incarnation, acknowledged)?);
            acknowledged
        }
        (_, None) => return Err(io::Error::other(format!("the log of source {source} has no files"))),
    };
    // What was found is about to be served, so it counts as acknowledged from here on.
    open_synced_file(folder)?.write_all_at(&stamp(tip, incarnation), 0)?;
    Ok((segments, tip))
}

/// Cuts a torn end off `segment`, and gives the tip of its last whole append. Events up to `floor` were acknowledged.
fn recover_segment(segment: &Segment, floor: u64, keys: &Keys) -> io::Result<Tip> {
    let mut tip = segment.stamp.unwrap_or(Tip { sequence: segment.after, mark: Mark(0), time: Timestamp::EPOCH });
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
            Keyed::from_note(&batch).into_iter().for_each(|keyed| keys.remember(keyed));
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
