//! Applying the journal's entries to the folder before the broker serves: all of them to an empty one, or those after
//! its checkpoint to one that has crashed. What the folder already has is passed over. Everything here blocks.

use std::{collections::HashMap, error::Error, fs, sync::Arc};

use bytes::Bytes;
use tidings_bridge::amqp::Retention;
use tidings_model::{Incarnation, Tip};

use super::{Entry, message::Missed, note::Checkpoint};
use crate::{
    data_folder::DataFolder,
    log::{Batch, Disk, Log},
    sources,
};

/// Entries gather up to about this size, and then share their syncs.
const BUFFER_BYTES: usize = 16 << 20;
const OLD_COPY: &str = "the folder lacks what was written to it, so it is damaged or an old copy. Start with an empty \
                        folder, which is rebuilt from the journal";

pub(super) type Outcome<T = ()> = Result<T, Box<dyn Error + Send + Sync>>;

pub(crate) struct Replay<'a> {
    folder: &'a DataFolder,
    disk: &'a Arc<Disk>,
    rebuilding: bool,
    /// Whether what has been read is enough for a rebuild.
    pub(super) whole: bool,
    in_snapshot: bool,
    /// As the last snapshot says.
    pub(super) retention: Option<Retention>,
    /// How far the journal has each log, and the store.
    pub(super) tips: HashMap<Incarnation, Tip>,
    pub(super) serial: u64,
    /// The folder's last commit, with those buffered.
    applied: u64,
    logs: HashMap<Incarnation, (Arc<Log>, Vec<Batch>)>,
    changes: Vec<Bytes>,
    buffered: usize,
}

impl<'a> Replay<'a> {
    /// Empties the folder.
    pub(crate) fn rebuild(folder: &'a DataFolder, disk: &'a Arc<Disk>) -> Outcome<Self> {
        disk.store.clear()?;
        for log in fs::read_dir(&folder.logs)? {
            fs::remove_dir_all(log?.path())?;
        }
        Ok(Self::new(folder, disk, true))
    }

    pub(super) fn resume(folder: &'a DataFolder, disk: &'a Arc<Disk>, checkpoint: &Checkpoint) -> Outcome<Self> {
        let (applied, tips) = (disk.store.serial()?, checkpoint.tips.iter().copied().collect());
        if applied < checkpoint.serial {
            return Err(OLD_COPY.into());
        }
        Ok(Self { applied, tips, serial: checkpoint.serial, ..Self::new(folder, disk, false) })
    }

    fn new(folder: &'a DataFolder, disk: &'a Arc<Disk>, rebuilding: bool) -> Self {
        Self {
            folder,
            disk,
            rebuilding,
            whole: false,
            in_snapshot: false,
            retention: None,
            tips: HashMap::new(),
            serial: 0,
            applied: 0,
            logs: HashMap::new(),
            changes: Vec::new(),
            buffered: 0,
        }
    }

    /// A row may have been removed in what was missed, so only a later snapshot can make a rebuild whole.
    pub(super) fn miss(&mut self, missed: &Missed) -> Outcome {
        match missed {
            _ if !self.rebuilding => {}
            Missed::Claim => *self = Self::rebuild(self.folder, self.disk)?,
            Missed::Messages(_) => {
                self.flush()?;
                self.disk.store.clear()?;
                (self.whole, self.in_snapshot) = (false, false);
            }
        }
        Ok(())
    }

    pub(crate) fn apply(&mut self, mut bundle: Bytes) -> Outcome {
        self.buffered += bundle.len();
        while !bundle.is_empty() {
            match Entry::decode(&mut bundle).ok_or("it has an entry that this version cannot read")? {
                Entry::Events { log, after, batches } => self.extend(log, after, batches)?,
                Entry::Changes { changes, .. } if self.rebuilding => self.changes.push(changes),
                Entry::Changes { serial, .. } if serial > self.applied + 1 => return Err(OLD_COPY.into()),
                Entry::Changes { serial, changes } => {
                    self.serial = self.serial.max(serial);
                    if serial > self.applied {
                        self.applied = serial;
                        self.changes.push(changes);
                    }
                }
                Entry::Reset if self.rebuilding => *self = Self::rebuild(self.folder, self.disk)?,
                Entry::Reset => return Err(OLD_COPY.into()),
                Entry::Begin(retention) => (self.in_snapshot, self.retention) = (true, Some(retention)),
                Entry::End => self.whole |= self.in_snapshot,
            }
        }
        if self.buffered >= BUFFER_BYTES { self.flush() } else { Ok(()) }
    }

    /// Leaves the folder ready to be opened.
    pub(crate) fn finish(&mut self) -> Outcome {
        self.flush()?;
        self.logs.clear();
        for (log, start) in sources::starts(&self.disk.store)? {
            if !self.tips.contains_key(&log) && !Log::exists(self.disk, log) {
                Log::create(self.disk, self.folder.name.clone(), log, start)?;
            }
        }
        Ok(())
    }

    fn extend(&mut self, incarnation: Incarnation, after: Tip, batches: Vec<Batch>) -> Outcome {
        let end = batches.last().map_or(after, |last| last.tip);
        let known = self.tips.get(&incarnation).map(|tip| tip.sequence);
        if known.is_some_and(|known| known >= end.sequence) {
            return Ok(());
        }
        self.tips.insert(incarnation, end);
        if !self.logs.contains_key(&incarnation) {
            // Which source the log belongs to may not have been read yet, and only messages would show it.
            let name = self.folder.name.clone();
            let log = match (Log::exists(self.disk, incarnation), known) {
                (true, _) => Log::open(self.disk, name, incarnation, 0)?,
                (false, None) => Log::create(self.disk, name, incarnation, after)?,
                (false, Some(_)) => return Err(OLD_COPY.into()),
            };
            self.logs.insert(incarnation, (log, Vec::new()));
        }
        let (log, buffer) = self.logs.get_mut(&incarnation).expect("it was just opened");
        let reached = buffer.last().map_or(log.tip(), |last| last.tip);
        if after.sequence > reached.sequence {
            if !self.rebuilding && !batches.is_empty() {
                return Err(OLD_COPY.into());
            }
            log.restore(&std::mem::take(buffer))?;
            log.skip_to(Tip { time: after.time.max(reached.time), ..after })?;
        }
        buffer.extend(batches.into_iter().filter(|batch| batch.after >= reached.sequence));
        Ok(())
    }

    fn flush(&mut self) -> Outcome {
        // The store first: it has the versions that the events name.
        self.disk.store.restore(&std::mem::take(&mut self.changes), self.applied)?;
        for (log, buffer) in self.logs.values_mut() {
            log.restore(&std::mem::take(buffer))?;
        }
        self.buffered = 0;
        Ok(())
    }
}
