//! The catalog on disk. Each advertisement and holding is a document of its own, so that a change to a type with a
//! thousand sources writes one.

use std::{
    collections::{BTreeMap, BTreeSet},
    io,
};

use serde::{Deserialize, Serialize};
use tidings_model::{EventType, Position, SourceName, VersionId};
use tidings_routing::listing::Advertised;

use super::Entry;
use crate::store::{Changes, Store, Table};

const VERSIONS: Table = Table("versions");
const TYPES: Table = Table("types");
const ADVERTISEMENTS: Table = Table("advertisements");
const HOLDINGS: Table = Table("holdings");
/// Between a type's name and a source's, neither of which can contain it.
const SEPARATOR: char = '\n';

#[derive(Serialize, Deserialize)]
struct StoredType {
    versions: Vec<VersionId>,
}

#[derive(Serialize, Deserialize)]
struct StoredHolding {
    source: SourceName,
    after: Option<Position>,
    predicates: Option<Vec<String>>,
}

pub(super) fn load(store: &Store) -> io::Result<(BTreeMap<String, Entry>, Vec<EventType>)> {
    let type_name = |key: &str| key.split(SEPARATOR).next().unwrap_or_default().to_owned();
    let mut entries = BTreeMap::<_, Entry>::new();
    for (name, StoredType { versions }) in store.load(TYPES)? {
        entries.entry(name).or_default().versions = versions;
    }
    for words in store.load::<Advertised>(ADVERTISEMENTS)?.chunk_by(|a, b| type_name(&a.0) == type_name(&b.0)) {
        entries.entry(type_name(&words[0].0)).or_default().hear(words.iter().map(|(_, word)| word.clone()));
    }
    for (key, StoredHolding { source, after, predicates }) in store.load(HOLDINGS)? {
        let entry = entries.entry(type_name(&key)).or_default();
        if let Some(after) = after {
            entry.carriers.insert(source.clone(), after);
        }
        entry.holdings.insert(source, predicates);
    }
    Ok((entries, store.load(VERSIONS)?.into_iter().map(|(_, version)| version).collect()))
}

pub(super) fn put_version(changes: &mut Changes, version: &EventType) {
    changes.put_json(VERSIONS, version.version().to_string(), version);
}

/// Writes what differs between `old` and `new`.
pub(super) fn put_entry(changes: &mut Changes, name: &str, old: &Entry, new: &Entry) {
    let key = |source: &str| format!("{name}{SEPARATOR}{source}");
    if new.versions != old.versions {
        changes.put_json(TYPES, name, &StoredType { versions: new.versions.clone() });
    }
    for (_, word) in new.words.changes(&old.words) {
        changes.put_json(ADVERTISEMENTS, key(word.source.as_deref().unwrap_or_default()), word);
    }
    let held = new.holdings.changes(&old.holdings).map(|(source, _)| source);
    for source in BTreeSet::from_iter(held.chain(new.carriers.changes(&old.carriers).map(|(source, _)| source))) {
        let (after, predicates) = (new.carriers.get(source).copied(), new.holdings.get(source).cloned().flatten());
        changes.put_json(HOLDINGS, key(source), &StoredHolding { source: source.clone(), after, predicates });
    }
}
