//! Types: their versions, who advertises them, and which sources have carried them.
//!
//! A version and its carrier are on disk before the first event that needs them is accepted, and versions are never
//! forgotten. So whatever a crash leaves in a log can be found and read.

use std::{
    collections::{BTreeMap, HashMap},
    io,
    sync::Arc,
};

use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use tidings_model::{
    AdvertisementInfo, EventType, Position, Refusal, RefusalCode, SourceName, TypeInfo, VersionId, suggest,
};

use crate::store::{self, Documents, Store};

const TYPES: Documents = Documents::new("types");
const VERSIONS: Documents = Documents::new("versions");
const MAX_VERSIONS: usize = 1_000_000;

pub(crate) struct Catalog {
    entries: RwLock<BTreeMap<String, Arc<Entry>>>,
    versions: RwLock<HashMap<VersionId, EventType>>,
    changing: Mutex<()>,
}

/// All that is known of one type.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    /// Oldest first.
    pub(crate) versions: Vec<VersionId>,
    /// Oldest first, so the last is the type's current definition.
    pub(crate) advertisements: Vec<AdvertisementInfo>,
    /// For each source that has had events of the type, a position before the first of them.
    pub(crate) carriers: BTreeMap<SourceName, Position>,
}

/// Changes that take effect together.
pub(crate) struct Draft<'a> {
    catalog: &'a Catalog,
    entries: BTreeMap<String, Entry>,
    versions: HashMap<VersionId, EventType>,
}

impl Entry {
    pub(crate) fn advertisement(&self, source: Option<&SourceName>) -> Option<&AdvertisementInfo> {
        self.advertisements.iter().find(|advertisement| advertisement.source.as_ref() == source)
    }

    /// Puts `advertisement` in place of its source's earlier one. Repeating it does not make it the newest.
    pub(crate) fn advertise(&mut self, advertisement: AdvertisementInfo) {
        if !self.advertisements.contains(&advertisement) {
            self.advertisements.retain(|other| other.source != advertisement.source);
            self.advertisements.push(advertisement);
        }
    }
}

impl Catalog {
    pub(crate) fn load(store: &Store) -> io::Result<Self> {
        let entries = store.load(TYPES)?.into_iter().collect();
        let versions = store.load::<EventType>(VERSIONS)?.into_iter().map(|(_, one)| (one.version(), one)).collect();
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

    /// An advertised type.
    pub(crate) fn info(&self, type_name: &str) -> Result<TypeInfo, Refusal> {
        let entry = self.entry(type_name);
        let version = entry.advertisements.last().ok_or_else(|| self.unknown_type(type_name))?.version;
        let (versions, advertisements) = (entry.versions.clone(), entry.advertisements.clone());
        Ok(TypeInfo { event_type: self.version(version)?, version, versions, advertisements })
    }

    /// The advertised types, by name.
    pub(crate) fn infos(&self) -> Vec<TypeInfo> {
        let advertised = self.entries().into_iter().filter(|(_, entry)| !entry.advertisements.is_empty());
        advertised.filter_map(|(name, _)| self.info(&name).ok()).collect()
    }

    pub(crate) fn unknown_type(&self, type_name: &str) -> Refusal {
        let shown: String = type_name.chars().take(255).collect();
        let entries = self.entries.read();
        let advertised = entries.iter().filter(|(_, entry)| !entry.advertisements.is_empty());
        let hint = suggest(&shown, advertised.map(|(name, _)| name.as_str()));
        let hint = hint.map(|name| format!("; did you mean {name}?")).unwrap_or_default();
        Refusal::new(RefusalCode::NotFound, format!("unknown type {shown:?}: nobody advertises it{hint}"))
    }

    /// Applies what `change` drafts, if it succeeds, and gives the names of the types that changed. It blocks.
    pub(crate) fn change(
        &self,
        store: &Store,
        change: impl FnOnce(&mut Draft<'_>) -> Result<(), Refusal>,
    ) -> Result<Vec<String>, Refusal> {
        let _changing = self.changing.lock();
        let mut draft = Draft { catalog: self, entries: BTreeMap::new(), versions: HashMap::new() };
        change(&mut draft)?;
        let Draft { mut entries, versions, .. } = draft;
        entries.retain(|name, entry| *entry != *self.entry(name));
        if !entries.is_empty() {
            store.write(|transaction| {
                versions.iter().try_for_each(|(id, one)| store::put(transaction, VERSIONS, &id.to_string(), one))?;
                entries.iter().try_for_each(|(name, entry)| store::put(transaction, TYPES, name, entry))
            })?;
        }
        let changed = entries.keys().cloned().collect();
        self.versions.write().extend(versions);
        self.entries.write().extend(entries.into_iter().map(|(name, entry)| (name, Arc::new(entry))));
        Ok(changed)
    }
}

impl Draft<'_> {
    pub(crate) fn entry(&mut self, type_name: &str) -> &mut Entry {
        self.entries.entry(type_name.into()).or_insert_with(|| Entry::clone(&self.catalog.entry(type_name)))
    }

    /// Makes a version known, and gives its type's entry.
    pub(crate) fn define(&mut self, event_type: &EventType) -> Result<&mut Entry, Refusal> {
        let version = event_type.version();
        match self.catalog.version(version) {
            Ok(known) if known == *event_type => {}
            Ok(_) => {
                return Err(Refusal::new(RefusalCode::Conflict, format!("another definition has version {version}")));
            }
            Err(_) if self.catalog.versions.read().len() + self.versions.len() >= MAX_VERSIONS => {
                let detail = format!("a broker holds at most {MAX_VERSIONS} type versions");
                return Err(Refusal::new(RefusalCode::TooLarge, detail));
            }
            Err(_) => {
                if self.versions.insert(version, event_type.clone()).is_none() {
                    self.entry(event_type.name()).versions.push(version);
                }
            }
        }
        Ok(self.entry(event_type.name()))
    }
}
