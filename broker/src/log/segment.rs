//! One file of a log, named after the sequence number before its first event, and a sparse index into it.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;
use tidings_model::{Incarnation, Timestamp, Tip};

use super::{
    format::{STAMP_BYTES, stamp, stamped},
    scan::Scan,
    summaries::Run,
};
use crate::{data_folder::sync_folder, descriptors::patiently};

/// The index has a batch for about this many bytes.
const INDEX_STRIDE_BYTES: u64 = 64 << 10;

pub(super) struct Segment {
    pub(super) path: PathBuf,
    /// The sequence number before its first event.
    pub(super) after: u64,
    /// The log's tip when the segment was begun; none if its stamp is damaged.
    pub(super) stamp: Option<Tip>,
    /// How much of the file is synced.
    bytes: AtomicU64,
    /// Always there for the segment being written. For others it is built when needed, and dropped again.
    index: Mutex<Option<Index>>,
    /// The runs that have a summary. They are read when needed, and dropped with the index.
    pub(super) runs: Mutex<Option<Vec<Run>>>,
    /// How much of the file is known to need no more summaries.
    pub(super) summarised: AtomicU64,
}

#[derive(Default)]
pub(super) struct Index(Vec<Landmark>);

/// Where a batch starts.
#[derive(Clone, Copy)]
pub(super) struct Landmark {
    pub(super) offset: u64,
    pub(super) after: u64,
    pub(super) time: Timestamp,
}

impl Index {
    pub(super) fn add(&mut self, landmark: Landmark) {
        if self.0.last().is_none_or(|last| landmark.offset >= last.offset + INDEX_STRIDE_BYTES) {
            self.0.push(landmark);
        }
    }
}

impl Segment {
    /// Makes an empty segment that follows `tip`. It appears whole or not at all.
    pub(super) fn create(folder: &Path, incarnation: Incarnation, tip: Tip) -> io::Result<Arc<Self>> {
        let (draft, path) = (folder.join("draft"), folder.join(format!("{:020}.log", tip.sequence)));
        let mut file = patiently(|| File::create(&draft))?;
        file.write_all(&stamp(tip, incarnation))?;
        file.sync_all()?;
        drop(file);
        fs::rename(draft, &path)?;
        sync_folder(folder)?;
        Ok(Self::new(path, tip.sequence, Some(tip), STAMP_BYTES, Some(Index::default())))
    }

    /// The segments in `folder`, oldest first.
    pub(super) fn list(folder: &Path, incarnation: Incarnation) -> io::Result<Vec<Arc<Self>>> {
        let mut segments = Vec::new();
        for entry in fs::read_dir(folder)? {
            let path = entry?.path();
            let number = path.file_name().and_then(|name| name.to_str()?.strip_suffix(".log")?.parse().ok());
            let Some(after) = number else { continue };
            let bytes = fs::metadata(&path)?.len();
            let stamp = read_stamp(&path, incarnation)?.filter(|stamp| stamp.sequence == after);
            segments.push(Self::new(path, after, stamp, bytes, None));
        }
        segments.sort_by_key(|segment| segment.after);
        Ok(segments)
    }

    fn new(path: PathBuf, after: u64, stamp: Option<Tip>, bytes: u64, index: Option<Index>) -> Arc<Self> {
        let (index, runs) = (Mutex::new(index), Mutex::new(None));
        Arc::new(Self { path, after, stamp, bytes: bytes.into(), index, runs, summarised: 0.into() })
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes.load(Ordering::Acquire)
    }

    /// Records that the file is synced up to `bytes`, with these batches new in it.
    pub(super) fn synced(&self, bytes: u64, batches: impl IntoIterator<Item = Landmark>) {
        self.bytes.store(bytes, Ordering::Release);
        let mut index = self.index.lock();
        let index = index.get_or_insert_default();
        batches.into_iter().for_each(|landmark| index.add(landmark));
    }

    /// When the first batch of the segment being written was appended.
    pub(super) fn first_time(&self) -> Option<Timestamp> {
        Some(self.index.lock().as_ref()?.0.first()?.time)
    }

    pub(super) fn has_index(&self) -> bool {
        self.index.lock().is_some()
    }

    pub(super) fn drop_index(&self) {
        *self.index.lock() = None;
        *self.runs.lock() = None;
    }

    /// A scan from the segment's start.
    pub(super) fn scan(&self) -> io::Result<Scan> {
        Scan::open(&self.path, STAMP_BYTES, self.bytes())
    }

    /// A scan from the last indexed batch that is `early`, or else from the start.
    pub(super) fn scan_from(&self, early: impl Fn(&Landmark) -> bool) -> io::Result<Scan> {
        let mut index = self.index.lock();
        let Index(landmarks) = match &mut *index {
            Some(index) => index,
            none => none.insert(self.build_index()?),
        };
        let offset = landmarks[..landmarks.partition_point(early)].last().map_or(STAMP_BYTES, |last| last.offset);
        drop(index);
        Scan::open(&self.path, offset, self.bytes())
    }

    fn build_index(&self) -> io::Result<Index> {
        let (mut index, mut scan) = (Index::default(), self.scan()?);
        while let Some((offset, header)) = scan.next_header()? {
            index.add(Landmark { offset, after: header.after, time: header.tip.time });
        }
        Ok(index)
    }
}

/// The stamp at the start of a file; none if the file is missing or the stamp is damaged.
fn read_stamp(path: &Path, incarnation: Incarnation) -> io::Result<Option<Tip>> {
    let mut bytes = Vec::new();
    match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        file => file?.take(STAMP_BYTES).read_to_end(&mut bytes)?,
    };
    stamped(&bytes, incarnation)
}
