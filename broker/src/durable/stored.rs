//! A durable subscription in the store. It blocks. Keys begin with its name and a line feed, and numbers in them are
//! big-endian.
//!
//! ```text
//! subscriptions          name              JSON: the definition, whether it is paused, its past, and any tenant
//! checkpoints            name              JSON: the checkpoint
//! subscription_versions  name version      JSON: a version that a parked or dead event names
//! parked                 name ordinal      JSON: source and incarnation | line feed | record
//! attempts               name ordinal      JSON: a parked event's failed attempts, the time of the next, the last reason
//! dead_letters           name number       JSON: the letter | line feed | record, if it has one
//! ```

use std::{
    collections::{HashMap, HashSet},
    io,
    ops::ControlFlow::{self, Continue},
    sync::Arc,
    time::Instant,
};

use bytes::Bytes;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tidings_model::{
    EventRef, Incarnation, Refusal, RefusalCode, SourceName, Timestamp, VersionId,
    durable::{DeadLetter, Definition},
    record::Record,
};

use super::{
    past::Past,
    queue::{Checkpoint, Ordinal, Queue, Remains, Write},
    tenant::Tenant,
};
use crate::{
    access::Sight,
    node::Node,
    store::{Changes, Table},
};

pub(super) const SUBSCRIPTIONS: Table = Table("subscriptions");
pub(super) const CHECKPOINTS: Table = Table("checkpoints");
const VERSIONS: Table = Table("subscription_versions");
const PARKED: Table = Table("parked");
const ATTEMPTS: Table = Table("attempts");
const DEAD_LETTERS: Table = Table("dead_letters");

/// What its users have set, and what a trace needs to know of its past.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Settings {
    pub(super) definition: Definition,
    pub(super) paused: bool,
    /// None if an administrator made it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) tenant: Option<Tenant>,
    #[serde(default)]
    pub(super) past: Past,
}

#[derive(Serialize, Deserialize)]
struct Attempts(u32, Timestamp, #[serde(default)] Option<String>);

/// One subscription's rows.
pub(super) struct Rows {
    node: Arc<Node>,
    name: SourceName,
    /// What the next [`Self::commit`] takes.
    changes: Changes,
    versions: HashSet<VersionId>,
    next_letter: u64,
    /// The number and size of its dead letters.
    pub(super) dead: (usize, usize),
}

/// A dead letter as it is stored.
pub(super) struct Letter {
    pub(super) number: u64,
    pub(super) letter: DeadLetter,
    /// Empty if it has no event.
    pub(super) record: Bytes,
}

impl Settings {
    /// What it reads of its type, unless that is all.
    pub(super) fn sight(&self) -> Option<Sight> {
        self.tenant.as_ref()?.sight.clone()
    }
}

impl Rows {
    pub(super) fn open(node: Arc<Node>, name: SourceName) -> Result<Self, Refusal> {
        let (mut versions, mut next_letter, mut dead) = (HashSet::new(), 0, (0, 0));
        let rows = Self { node, name, changes: Changes::default(), versions: HashSet::new(), next_letter, dead };
        rows.scan(VERSIONS, 0, |version, json| {
            // A version that only another broker has carried is not in this one's catalog.
            rows.node.catalog.learn(&serde_json::from_slice(json)?);
            versions.insert(VersionId(version));
            Ok(Continue(()))
        })?;
        rows.scan(DEAD_LETTERS, 0, |number, row| {
            (next_letter, dead) = (number + 1, (dead.0 + 1, dead.1 + split::<DeadLetter>(row)?.1.len()));
            Ok(Continue(()))
        })?;
        Ok(Self { versions, next_letter, dead, ..rows })
    }

    /// The queue as it was last stored.
    pub(super) fn queue(&self, definition: &Definition) -> Result<Queue, Refusal> {
        let checkpoint = self.node.disk.store.get(CHECKPOINTS, self.name.as_bytes())?.unwrap_or_default();
        let mut queue = Queue::new(serde_json::from_slice(&checkpoint).map_err(unreadable)?, definition.ordered);
        let (mut attempts, now, clock) = (HashMap::new(), Instant::now(), Timestamp::now());
        self.scan(ATTEMPTS, 0, |ordinal, json| {
            let Attempts(count, next, _) = serde_json::from_slice(json)?;
            attempts.insert(ordinal, (count, Some(now + next.since(clock))));
            Ok(Continue(()))
        })?;
        self.scan(PARKED, 0, |ordinal, row| {
            let ((source, incarnation), encoded): ((SourceName, Incarnation), _) = split(row)?;
            let (record, bytes) = Record::decode(encoded).map_err(io::Error::other)?;
            let version = self.node.catalog.version(record.version).map_err(io::Error::other)?;
            let event = EventRef::new(&source, incarnation, &version, &record);
            queue.restore(ordinal, (source.clone(), &event, bytes), attempts.remove(&ordinal).unwrap_or_default());
            Ok(Continue(()))
        })?;
        Ok(queue)
    }

    /// A parked event's record.
    pub(super) fn record(&self, ordinal: Ordinal) -> Result<Bytes, Refusal> {
        let row = Bytes::from(self.node.disk.store.get(PARKED, &self.key(ordinal))?.unwrap_or_default());
        Ok(row.slice_ref(split::<(SourceName, Incarnation)>(&row).map_err(unreadable)?.1))
    }

    /// Visits the dead letters from the number `first` on.
    pub(super) fn letters(&self, first: u64, mut visit: impl FnMut(Letter) -> ControlFlow<()>) -> Result<(), Refusal> {
        self.scan(DEAD_LETTERS, first, |number, row| {
            let (letter, record) = split(row)?;
            Ok(visit(Letter { number, letter, record: Bytes::copy_from_slice(record) }))
        })
    }

    /// The number that the next dead letter will have.
    pub(super) fn next_letter(&self) -> u64 {
        self.next_letter
    }

    pub(super) fn remove_letter(&mut self, Letter { number, record, .. }: &Letter) {
        self.changes.remove(DEAD_LETTERS, self.key(*number));
        self.dead = (self.dead.0 - 1, self.dead.1 - record.len());
    }

    pub(super) fn put_settings(&mut self, settings: &Settings) {
        self.changes.put_json(SUBSCRIPTIONS, &*self.name, settings);
    }

    pub(super) fn remove_parked(&mut self) {
        [PARKED, ATTEMPTS].into_iter().for_each(|table| self.changes.remove_all(table, self.prefix()));
    }

    /// Stores `writes`, the checkpoint and whatever else has been changed, all together.
    pub(super) fn commit(&mut self, writes: Vec<Write>, checkpoint: &Checkpoint) -> Result<(), Refusal> {
        self.stage_all(writes)?;
        self.changes.put_json(CHECKPOINTS, &*self.name, checkpoint);
        self.node.disk.store.commit(std::mem::take(&mut self.changes))
    }

    pub(super) fn delete(&mut self) -> Result<(), Refusal> {
        self.remove_parked();
        [VERSIONS, DEAD_LETTERS].into_iter().for_each(|table| self.changes.remove_all(table, self.prefix()));
        [SUBSCRIPTIONS, CHECKPOINTS].into_iter().for_each(|table| self.changes.remove(table, &*self.name));
        self.node.disk.store.commit(std::mem::take(&mut self.changes))
    }

    /// Adds `writes` to the next [`Self::commit`].
    pub(super) fn stage_all(&mut self, writes: Vec<Write>) -> Result<(), Refusal> {
        writes.into_iter().try_for_each(|write| self.stage(write))
    }

    fn stage(&mut self, write: Write) -> Result<(), Refusal> {
        match write {
            Write::Park(ordinal, source, incarnation, record) => {
                self.put(PARKED, ordinal, &(source, incarnation), &record)?
            }
            Write::Attempts(ordinal, count, pause, reason) => {
                let attempts = Attempts(count, Timestamp::now().plus(pause), Some(reason));
                self.changes.put_json(ATTEMPTS, self.key(ordinal), &attempts);
            }
            Write::Unpark(ordinal) => {
                [PARKED, ATTEMPTS].into_iter().for_each(|table| self.changes.remove(table, self.key(ordinal)));
            }
            Write::Bury(letter, remains) => {
                let record = match remains {
                    Remains::None => Bytes::new(),
                    Remains::Here(record) => record,
                    Remains::Parked(ordinal) => self.record(ordinal)?,
                };
                self.put(DEAD_LETTERS, self.next_letter, &letter, &record)?;
                (self.next_letter, self.dead) = (self.next_letter + 1, (self.dead.0 + 1, self.dead.1 + record.len()));
            }
        }
        Ok(())
    }

    fn put(&mut self, table: Table, number: u64, head: &impl Serialize, record: &[u8]) -> Result<(), Refusal> {
        if let Ok((Record { version, .. }, _)) = Record::decode(record)
            && self.versions.insert(version)
        {
            self.changes.put_json(VERSIONS, self.key(version.0), &self.node.catalog.version(version)?);
        }
        let head = serde_json::to_vec(head).expect("a head is plain data");
        self.changes.put(table, self.key(number), [&head[..], b"\n", record].concat());
        Ok(())
    }

    fn scan(
        &self,
        table: Table,
        first: u64,
        mut visit: impl FnMut(u64, &[u8]) -> io::Result<ControlFlow<()>>,
    ) -> Result<(), Refusal> {
        self.node.disk.store.scan(table, (&self.prefix(), &self.key(first)), |key, row| {
            visit(u64::from_be_bytes(*key.last_chunk().ok_or_else(|| io::Error::other("a key is too short"))?), row)
        })
    }

    fn prefix(&self) -> Vec<u8> {
        prefix(&self.name)
    }

    fn key(&self, number: u64) -> Vec<u8> {
        key(&self.name, number)
    }
}

/// Why the last attempt at a parked event failed. Like [`each_letter`], it does not keep the subscription waiting.
pub(super) fn last_error(node: &Node, name: &str, ordinal: Ordinal) -> Result<Option<String>, Refusal> {
    let Some(json) = node.disk.store.get(ATTEMPTS, &key(name, ordinal))? else { return Ok(None) };
    Ok(serde_json::from_slice::<Attempts>(&json).map_err(unreadable)?.2)
}

/// Visits the dead letters that are stored, oldest first.
pub(super) fn each_letter(node: &Node, name: &str, mut visit: impl FnMut(DeadLetter)) -> Result<(), Refusal> {
    node.disk.store.scan(DEAD_LETTERS, (&prefix(name), &[]), |_, row| {
        visit(split(row)?.0);
        Ok(Continue(()))
    })
}

fn prefix(name: &str) -> Vec<u8> {
    format!("{name}\n").into()
}

fn key(name: &str, number: u64) -> Vec<u8> {
    [name.as_bytes(), b"\n", &number.to_be_bytes()].concat()
}

fn split<T: DeserializeOwned>(row: &[u8]) -> io::Result<(T, &[u8])> {
    let end = memchr::memchr(b'\n', row).ok_or_else(|| io::Error::other("a row has no head"))?;
    Ok((serde_json::from_slice(&row[..end])?, &row[end + 1..]))
}

fn unreadable(cause: impl std::fmt::Display) -> Refusal {
    Refusal::new(RefusalCode::Unavailable, format!("the broker cannot read the subscription's state: {cause}"))
}
