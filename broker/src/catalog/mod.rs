//! What this broker has stored of types: their versions, who advertises them, and which of its logs have carried them.
//!
//! A version and its carrier are on disk before the first event that needs them is accepted, and versions are never
//! forgotten. So whatever a crash leaves in a log can be found and read.

mod entry;
mod leaves;
mod stored;

use std::{
    collections::{BTreeMap, HashMap},
    io,
    sync::Arc,
};

use parking_lot::{Mutex, RwLock};
use tidings_model::{EventType, Position, Refusal, RefusalCode, SourceName, VersionId};

pub(crate) use self::entry::Entry;
use crate::store::{Changes, Store};

const MAX_VERSIONS: usize = 1_000_000;

pub(crate) struct Catalog {
    entries: RwLock<BTreeMap<String, Arc<Entry>>>,
    /// Those that are stored, and those learnt from other brokers.
    versions: RwLock<HashMap<VersionId, EventType>>,
    changing: Mutex<()>,
}

/// Changes that take effect together.
pub(crate) struct Draft<'a> {
    catalog: &'a Catalog,
    entries: BTreeMap<String, Entry>,
    versions: HashMap<VersionId, EventType>,
}

impl Catalog {
    pub(crate) fn load(store: &Store) -> io::Result<Self> {
        let (entries, versions) = stored::load(store)?;
        let entries = entries.into_iter().map(|(name, entry)| (name, Arc::new(entry))).collect();
        let versions = versions.into_iter().map(|one| (one.version(), one)).collect();
        Ok(Self { entries: RwLock::new(entries), versions: RwLock::new(versions), changing: Mutex::new(()) })
    }

    /// The entry of a type; an empty one if it was never heard of.
    pub(crate) fn entry(&self, type_name: &str) -> Arc<Entry> {
        self.entries.read().get(type_name).cloned().unwrap_or_default()
    }

    /// Every entry, by name.
    pub(crate) fn entries(&self) -> Vec<(String, Arc<Entry>)> {
        self.entries.read().iter().map(|(name, entry)| (name.clone(), entry.clone())).collect()
    }

    pub(crate) fn version(&self, version: VersionId) -> Result<EventType, Refusal> {
        let unknown = || Refusal::new(RefusalCode::Invalid, format!("type version {version} was never advertised"));
        self.versions.read().get(&version).cloned().ok_or_else(unknown)
    }

    /// The stored versions of a type and of its subtypes, oldest first.
    pub(crate) fn local_versions(&self, type_name: &str) -> Vec<EventType> {
        self.entry(type_name).versions.iter().filter_map(|version| self.version(*version).ok()).collect()
    }

    /// Makes another broker's version known to [`Self::version`], without storing it.
    pub(crate) fn learn(&self, event_type: &EventType) {
        if !self.versions.read().contains_key(&event_type.version()) {
            self.versions.write().entry(event_type.version()).or_insert_with(|| event_type.clone());
        }
    }

    /// Applies what `change` drafts, if it succeeds. `changed` is told of each type that it changes, before the next
    /// change can begin. It blocks.
    pub(crate) fn change<T>(
        &self,
        store: &Store,
        change: impl FnOnce(&mut Draft<'_>) -> Result<T, Refusal>,
        changed: impl Fn(&str),
    ) -> Result<T, Refusal> {
        let _changing = self.changing.lock();
        let mut draft = Draft { catalog: self, entries: BTreeMap::new(), versions: HashMap::new() };
        let result = change(&mut draft)?;
        let Draft { mut entries, versions, .. } = draft;
        entries.retain(|name, entry| *entry != *self.entry(name));
        if !entries.is_empty() {
            let mut changes = Changes::default();
            versions.values().for_each(|one| stored::put_version(&mut changes, one));
            entries.iter().for_each(|(name, new)| stored::put_entry(&mut changes, name, &self.entry(name), new));
            store.commit(changes)?;
        }
        let names: Vec<_> = entries.keys().cloned().collect();
        self.versions.write().extend(versions);
        self.entries.write().extend(entries.into_iter().map(|(name, entry)| (name, Arc::new(entry))));
        names.iter().for_each(|name| changed(name));
        Ok(result)
    }
}

impl Draft<'_> {
    pub(crate) fn entry(&mut self, type_name: &str) -> &mut Entry {
        self.entries.entry(type_name.into()).or_insert_with(|| Entry::clone(&self.catalog.entry(type_name)))
    }

    /// Stores a version, under its type and each supertype, and gives its type's entry.
    pub(crate) fn define(&mut self, event_type: &EventType) -> Result<&mut Entry, Refusal> {
        let version = event_type.version();
        match self.catalog.version(version) {
            Ok(known) if known != *event_type => {
                return Err(Refusal::new(RefusalCode::Conflict, format!("another definition has version {version}")));
            }
            Err(_) if self.catalog.versions.read().len() + self.versions.len() >= MAX_VERSIONS => {
                let detail = format!("a broker holds at most {MAX_VERSIONS} type versions");
                return Err(Refusal::new(RefusalCode::TooLarge, detail));
            }
            _ => {}
        }
        if !self.entry(event_type.name()).versions.contains(&version) {
            self.versions.insert(version, event_type.clone());
            event_type.line().for_each(|name| self.entry(name).versions.push(version));
        }
        Ok(self.entry(event_type.name()))
    }

    /// Records that a source's log here may get events of this version that satisfy `predicate`. With `after`, it is
    /// about to: they will follow that position.
    pub(crate) fn hold(
        &mut self,
        event_type: &EventType,
        source: &SourceName,
        predicate: Option<&str>,
        after: Option<Position>,
    ) -> Result<(), Refusal> {
        self.define(event_type)?;
        for name in event_type.line() {
            self.entry(name).hold(source, predicate, after);
        }
        Ok(())
    }
}
