//! The sources that this broker holds, each a line of incarnations with a log for each.
//!
//! A log's files exist before the store names them, so a crash never leaves a source without its log.

use std::{
    collections::{BTreeMap, HashMap},
    io,
    path::Path,
    sync::Arc,
};

use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use tidings_model::{Incarnation, Mark, Position, Refusal, RefusalCode, SourceKind, SourceName, Timestamp};

use crate::{
    Error,
    log::{Disk, Log, Tip},
    store::{Changes, Store, Table},
};

const SOURCES: Table = Table("sources");
const MAX_SOURCES: usize = 100_000;

pub(crate) struct Sources {
    disk: Arc<Disk>,
    by_name: RwLock<BTreeMap<SourceName, Arc<Source>>>,
    changing: Mutex<()>,
    /// The source of each log.
    owners: Mutex<HashMap<Incarnation, SourceName>>,
}

/// A source as it stands. A fork replaces it with a longer one.
#[derive(Clone)]
pub(crate) struct Source {
    pub(crate) kind: SourceKind,
    /// A database raises this whenever it begins at a broker, so its home is the holder with the highest. It is 0 for
    /// publishers, which never move.
    pub(crate) epoch: u64,
    /// Oldest first, and never empty.
    pub(crate) line: Vec<Stretch>,
}

/// One incarnation.
#[derive(Clone)]
pub(crate) struct Stretch {
    pub(crate) log: Arc<Log>,
    pub(crate) parent: Option<Position>,
    /// The mark and time at the log's start, from which a journal makes the log again.
    begun: (Mark, Timestamp),
}

#[derive(Serialize, Deserialize)]
struct StoredSource {
    kind: SourceKind,
    epoch: u64,
    incarnations: Vec<StoredStretch>,
}

#[derive(Serialize, Deserialize)]
struct StoredStretch {
    start: Position,
    parent: Option<Position>,
    begun: (Mark, Timestamp),
}

/// Every log that the store names, and the tip with which it was created.
pub(crate) fn starts(store: &Store) -> io::Result<Vec<(Incarnation, Tip)>> {
    let stretches = store.load::<StoredSource>(SOURCES)?.into_iter().flat_map(|(_, source)| source.incarnations);
    let start = |StoredStretch { start, begun: (mark, time), .. }| {
        (start.incarnation, Tip { sequence: start.sequence, mark, time })
    };
    Ok(stretches.map(start).collect())
}

impl Stretch {
    /// The sequence number from which it numbers on: where it left its parent, or with none where its log starts.
    pub(crate) fn origin(&self) -> u64 {
        self.parent.map_or(self.log.start, |parent| parent.sequence.min(self.log.start))
    }
}

impl Source {
    /// The log that appends go to.
    pub(crate) fn current(&self) -> &Arc<Log> {
        &self.line.last().expect("a source has an incarnation").log
    }

    /// Whether its first log begins with the source's very first event.
    pub(crate) fn is_whole(&self) -> bool {
        self.line[0].parent.is_none() && self.line[0].log.start == 0
    }

    /// The line from `incarnation` on; empty if this broker never had it.
    pub(crate) fn line_from(&self, incarnation: Incarnation) -> &[Stretch] {
        &self.line[self.line.iter().take_while(|stretch| stretch.log.incarnation != incarnation).count()..]
    }

    /// The incarnations that are known to have been followed by another, whether or not this broker had them.
    pub(crate) fn ended(&self) -> impl Iterator<Item = Incarnation> {
        let parents = self.line.iter().filter_map(|stretch| Some(stretch.parent?.incarnation));
        self.line.iter().rev().skip(1).map(|stretch| stretch.log.incarnation).chain(parents)
    }

    /// Databases number their own events, so their sources and those of publishers cannot share a name.
    pub(crate) fn admit(&self, writer: SourceKind) -> Result<(), Refusal> {
        let name = &self.current().source;
        let detail = match (self.kind == SourceKind::Database, writer == SourceKind::Database) {
            _ if self.kind == writer => return Ok(()),
            _ if self.kind == SourceKind::View => format!("source {name} is a view; only its query makes its events"),
            _ if writer == SourceKind::View => format!("{name} is already a source; give the view another name"),
            (true, false) => format!("source {name} is a database; publish under another source name"),
            (false, true) => {
                format!("source {name} belongs to publishers; rename the database's with tidings.set_source")
            }
            _ => return Ok(()),
        };
        Err(Refusal::new(RefusalCode::Conflict, detail))
    }
}

impl Sources {
    /// Opens every log. `state` is the store's path, for errors.
    pub(crate) fn open(disk: Arc<Disk>, state: &Path) -> Result<Self, Error> {
        let mut by_name = BTreeMap::new();
        for (name, stored) in disk.store.load::<StoredSource>(SOURCES).map_err(Error::at(state))? {
            let name: SourceName = name.parse()?;
            let open = |StoredStretch { start, parent, begun }| {
                Ok(Stretch { log: Log::open(&disk, name.clone(), start.incarnation, start.sequence)?, parent, begun })
            };
            let line = stored.incarnations.into_iter().map(open).collect::<Result<_, Error>>()?;
            by_name.insert(name, Arc::new(Source { kind: stored.kind, epoch: stored.epoch, line }));
        }
        let logs = by_name.values().flat_map(|source| &source.line).map(|stretch| &stretch.log);
        let owners = Mutex::new(logs.map(|log| (log.incarnation, log.source.clone())).collect());
        Ok(Self { disk, by_name: RwLock::new(by_name), changing: Mutex::new(()), owners })
    }

    pub(crate) fn get(&self, name: &str) -> Option<Arc<Source>> {
        self.by_name.read().get(name).cloned()
    }

    /// All of them, by name.
    pub(crate) fn all(&self) -> Vec<Arc<Source>> {
        self.by_name.read().values().cloned().collect()
    }

    pub(crate) fn logs(&self) -> Vec<Arc<Log>> {
        self.by_name.read().values().flat_map(|source| &source.line).map(|stretch| stretch.log.clone()).collect()
    }

    /// The source that the broker numbers under this name, made if need be, and whether it was. It blocks.
    pub(crate) fn get_or_create(&self, name: &SourceName, kind: SourceKind) -> Result<(Arc<Source>, bool), Refusal> {
        let _changing = self.changing.lock();
        let start = (Incarnation::random(), Tip { sequence: 0, mark: Mark(0), time: Timestamp::EPOCH });
        self.get(name)
            .map_or_else(|| Ok((self.extend(name, kind, 0, start, None)?, true)), |source| Ok((source, false)))
    }

    /// Makes a new incarnation of a database its current one. Its first event will follow `start`. It blocks.
    pub(crate) fn begin(
        &self,
        name: &SourceName,
        epoch: u64,
        start: (Incarnation, Tip),
        parent: Option<Position>,
    ) -> Result<Arc<Source>, Refusal> {
        let _changing = self.changing.lock();
        if self.get(name).is_some_and(|source| source.ended().any(|ended| ended == start.0)) {
            return Err(Refusal::new(RefusalCode::Forked, format!("source {name} has left incarnation {}", start.0)));
        }
        self.extend(name, SourceKind::Database, epoch, start, parent)
    }

    /// Records that a database goes on in its current incarnation under a new epoch. It blocks.
    pub(crate) fn raise_epoch(&self, name: &SourceName, epoch: u64) -> Result<(), Refusal> {
        let _changing = self.changing.lock();
        let behind = self.get(name).filter(|source| source.epoch < epoch);
        behind.map_or(Ok(()), |source| self.save(name, Source { epoch, ..Source::clone(&source) }).map(drop))
    }

    fn extend(
        &self,
        name: &SourceName,
        kind: SourceKind,
        epoch: u64,
        (incarnation, tip): (Incarnation, Tip),
        parent: Option<Position>,
    ) -> Result<Arc<Source>, Refusal> {
        self.disk.health.check()?;
        let (epoch, mut line) = match self.get(name) {
            Some(source) => source.admit(kind).map(|()| (source.epoch.max(epoch), source.line.clone()))?,
            None if self.by_name.read().len() < MAX_SOURCES => (epoch, Vec::new()),
            None => {
                return Err(Refusal::new(
                    RefusalCode::TooLarge,
                    format!("a broker holds at most {MAX_SOURCES} sources"),
                ));
            }
        };
        if let Some(owner) = self.owners.lock().get(&incarnation) {
            let detail = format!("incarnation {incarnation} already belongs to source {owner}");
            return Err(Refusal::new(RefusalCode::Forked, detail));
        }
        let log = Log::create(&self.disk, name.clone(), incarnation, tip)
            .map_err(|cause| self.disk.health.fail(format!("a new log for source {name}"), cause))?;
        line.push(Stretch { log, parent, begun: (tip.mark, tip.time) });
        let source = self.save(name, Source { kind, epoch, line })?;
        self.owners.lock().insert(incarnation, name.clone());
        Ok(source)
    }

    fn save(&self, name: &SourceName, source: Source) -> Result<Arc<Source>, Refusal> {
        let stored = |Stretch { log, parent, begun }: &Stretch| StoredStretch {
            start: log.position(log.start),
            parent: *parent,
            begun: *begun,
        };
        let stored = StoredSource {
            kind: source.kind,
            epoch: source.epoch,
            incarnations: source.line.iter().map(stored).collect(),
        };
        let mut changes = Changes::default();
        changes.put_json(SOURCES, &**name, &stored);
        self.disk.store.commit(changes)?;
        let source = Arc::new(source);
        self.by_name.write().insert(name.clone(), source.clone());
        Ok(source)
    }
}
