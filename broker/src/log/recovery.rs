//! Creating a log, and opening one after a stop of any kind.

use std::{fs, io, path::PathBuf, sync::Arc};

use parking_lot::{Mutex, RwLock};
use tidings_model::{Incarnation, Mark, SourceName};
use tokio::sync::watch;

use super::{
    Batch, Disk, Log, Tip,
    append::Queue,
    end,
    keys::{Keyed, Keys},
    segment::Segment,
    writer::SYNCED_FILE,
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
        let remember = |batch: &Batch| Keyed::from_note(batch).into_iter().for_each(|keyed| keys.remember(keyed));
        let (segments, tip) = end::find(&folder, &folder.join(SYNCED_FILE), (&source, incarnation), remember)
            .map_err(Error::at(&folder))?;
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
