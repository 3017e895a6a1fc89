//! Named texts of which every broker has a copy. Of two versions the later wins, and a deletion is a version.
//!
//! The tables `metadata` and `roles` have a [`Statement`] as JSON under each name. Their format is that of the data
//! folder.

pub(crate) mod exchange;

use std::{
    collections::{BTreeMap, HashMap},
    io,
    sync::Arc,
    time::Duration,
};

use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tidings_model::{Incarnation, Refusal, RefusalCode, Timestamp};
use tokio::sync::watch;

use self::exchange::Cursors;
use crate::{
    node::Node,
    store::{Changes, Store, Table},
};

/// The most that a network has on one subject.
const MAX_BYTES: usize = 256 << 20;
/// What a statement costs beside its text.
const OVERHEAD_BYTES: usize = 128;

/// What a replica's texts are.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Subject {
    /// N-Triples by source. The empty name has what is stated of no source.
    Metadata,
    /// Roles as JSON.
    Roles,
}

/// One version of a name's text.
#[derive(Serialize, Deserialize)]
pub(crate) struct Statement {
    #[serde(rename = "source")]
    pub(crate) name: String,
    /// It is later than that of the version that it replaced, whatever the clocks say.
    stamp: Timestamp,
    /// A random number, which decides between equal stamps.
    lot: u64,
    /// None once it is deleted.
    #[serde(rename = "triples")]
    pub(crate) text: Option<String>,
}

/// How far a replica had got. Statements are numbered as they arrive, anew in each run of a broker.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Mark {
    run: u64,
    arrival: u64,
}

pub(crate) struct Replica {
    subject: Subject,
    cursors: Cursors,
    state: RwLock<State>,
    /// Held from deciding what is new until that is stored.
    storing: Mutex<()>,
    changed: watch::Sender<()>,
}

#[derive(Default)]
struct State {
    end: Mark,
    arrivals: HashMap<String, u64>,
    statements: BTreeMap<u64, Arc<Statement>>,
    /// The same in replicas that have the same versions, and 0 in an empty one.
    digest: u64,
    bytes: usize,
}

impl Subject {
    fn name(self) -> &'static str {
        match self {
            Self::Metadata => "metadata",
            Self::Roles => "roles",
        }
    }

    fn replica(self, node: &Node) -> &Replica {
        match self {
            Self::Metadata => &node.metadata.replica,
            Self::Roles => &node.access.roles,
        }
    }
}

impl Replica {
    pub(crate) fn new(subject: Subject) -> Self {
        let (cursors, state, storing, changed) = Default::default();
        Self { subject, cursors, state, storing, changed }
    }

    /// Tells of each change after this call.
    pub(crate) fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    pub(crate) fn load(&self, store: &Store) -> io::Result<()> {
        let stored = store.load::<Statement>(Table(self.subject.name()))?;
        let mut state = self.state.write();
        state.end.run = Incarnation::random().0;
        stored.into_iter().for_each(|(_, statement)| state.insert(statement));
        Ok(())
    }

    pub(crate) fn get(&self, name: &str) -> Option<Arc<Statement>> {
        self.state.read().get(name).cloned()
    }

    /// Its digest, and the mark at which it has that.
    pub(crate) fn summary(&self) -> (u64, Mark) {
        let state = self.state.read();
        (state.digest, state.end)
    }

    /// The statements that arrived after `mark`, up to the one that passes `bytes`, and the mark after them.
    pub(crate) fn after(&self, mark: Mark, bytes: usize) -> (Vec<Arc<Statement>>, Mark) {
        let state = self.state.read();
        let (mut page, mut taken) = (Vec::new(), 0);
        let first = if mark.run == state.end.run { mark.arrival.saturating_add(1) } else { 0 };
        for (&arrival, statement) in state.statements.range(first..) {
            page.push(statement.clone());
            taken += statement.bytes();
            if taken >= bytes {
                return (page, Mark { arrival, ..state.end });
            }
        }
        (page, state.end)
    }

    /// Refuses new texts that would take the replica past its limit.
    pub(crate) fn check_room(&self, texts: &[(String, Option<String>)]) -> Result<(), Refusal> {
        let state = self.state.read();
        let added: usize = texts.iter().map(|(name, text)| bytes(name, text.as_deref())).sum();
        let freed: usize = texts.iter().filter_map(|(name, _)| Some(state.get(name)?.bytes())).sum();
        if added > freed && state.bytes + added - freed > MAX_BYTES {
            let detail =
                format!("a network has at most {} MiB of {}; delete some", MAX_BYTES >> 20, self.subject.name());
            return Err(Refusal::new(RefusalCode::TooLarge, detail));
        }
        Ok(())
    }

    /// Stores new versions for these names, all or none. It blocks.
    pub(crate) fn write(&self, store: &Store, texts: Vec<(String, Option<String>)>) -> Result<(), Refusal> {
        let _storing = self.storing.lock();
        let (now, lot) = (Timestamp::now(), Incarnation::random().0);
        let version = |(name, text): (String, Option<String>)| {
            let stamp = self.get(&name).map_or(now, |known| now.max(known.stamp.plus(Duration::from_micros(1))));
            Statement { name, stamp, lot, text }
        };
        self.store(store, texts.into_iter().map(version).collect())
    }

    /// Stores those of another broker's statements that are later than this one's. It blocks.
    pub(crate) fn adopt(&self, store: &Store, mut statements: Vec<Statement>) -> Result<(), Refusal> {
        let _storing = self.storing.lock();
        statements.retain(|new| self.get(&new.name).is_none_or(|old| (old.stamp, old.lot) < (new.stamp, new.lot)));
        self.store(store, statements)
    }

    fn store(&self, store: &Store, statements: Vec<Statement>) -> Result<(), Refusal> {
        if statements.is_empty() {
            return Ok(());
        }
        let mut changes = Changes::default();
        statements
            .iter()
            .for_each(|statement| changes.put_json(Table(self.subject.name()), &statement.name, statement));
        store.commit(changes)?;
        let mut state = self.state.write();
        statements.into_iter().for_each(|statement| state.insert(statement));
        self.changed.send_replace(());
        Ok(())
    }
}

impl State {
    fn get(&self, name: &str) -> Option<&Arc<Statement>> {
        self.statements.get(self.arrivals.get(name)?)
    }

    fn insert(&mut self, statement: Statement) {
        self.end.arrival += 1;
        let earlier = self.arrivals.insert(statement.name.clone(), self.end.arrival);
        if let Some(replaced) = earlier.and_then(|arrival| self.statements.remove(&arrival)) {
            self.digest ^= replaced.digest();
            self.bytes -= replaced.bytes();
        }
        self.digest ^= statement.digest();
        self.bytes += statement.bytes();
        self.statements.insert(self.end.arrival, Arc::new(statement));
    }
}

impl Statement {
    fn digest(&self) -> u64 {
        let hash = Sha256::digest(format!("{} {} {}", self.stamp.as_micros(), self.lot, self.name));
        hash.iter().take(8).fold(0, |digest, &byte| digest << 8 | u64::from(byte))
    }

    fn bytes(&self) -> usize {
        bytes(&self.name, self.text.as_deref())
    }
}

fn bytes(name: &str, text: Option<&str>) -> usize {
    OVERHEAD_BYTES + name.len() + text.map_or(0, str::len)
}
