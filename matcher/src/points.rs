//! A branch with a child for each value of a subject. An entry is under every value in its list.

use std::hash::{BuildHasher, Hasher, RandomState};

use tidings_model::filter::reason::Key;

use crate::{
    entry::Entry,
    form::Constraint,
    key::{KeyRef, LEAST, borrowed, owned},
    node::{Node, Path, Search},
    table::Table,
};

pub(crate) struct Points {
    subject: u32,
    elements: bool,
    /// `None` is NULL. No child is empty.
    children: Table<Child>,
}

type Child = (Option<Key>, Node);

impl Points {
    pub(crate) fn of(subject: u32, entries: Vec<Entry>, path: &mut Path<'_>) -> Self {
        let elements = path.constraint(&entries[0], subject).elements;
        let mut points = Self { subject, elements, children: Table::default() };
        entries.into_iter().for_each(|entry| points.insert(entry, path));
        points
    }

    pub(crate) fn insert(&mut self, entry: Entry, path: &mut Path<'_>) {
        path.settled.push(self.subject);
        let entry = Entry::new(entry.filter, entry.start(), path);
        for key in path.constraint(&entry, self.subject).members() {
            let hash = hash(path.hasher, key);
            match self.children.get_mut(hash, is(key)) {
                Some((_, child)) => child.insert(entry, path),
                None => self.children.insert(hash, (key.map(owned), Node::of(vec![entry], path))),
            }
        }
        path.settled.pop();
    }

    /// Returns whether that leaves it empty.
    pub(crate) fn remove(&mut self, entry: Entry, path: &mut Path<'_>) -> bool {
        path.settled.push(self.subject);
        for key in path.constraint(&entry, self.subject).members() {
            let hash = hash(path.hasher, key);
            let (_, child) = self.children.get_mut(hash, is(key)).expect("the entry is under each of its values");
            child.remove(entry, path);
            if child.is_empty() {
                self.children.remove(hash, is(key));
            }
        }
        path.settled.pop();
        self.children.len() == 0
    }

    pub(crate) fn search(&self, search: &mut Search<'_, '_>, sure: bool) {
        let child = |hasher, key: Option<&Key>| {
            let key = key.map(borrowed);
            self.children.get(hash(hasher, key), is(key)).map(|(_, child)| child)
        };
        if self.elements {
            if let Some(keys) = search.readings.elements(self.subject) {
                let hasher = search.hasher;
                return keys
                    .iter()
                    .filter_map(|key| child(hasher, Some(key)))
                    .for_each(|child| child.search(search, false));
            }
        } else if let Ok(key) = search.readings.get(self.subject) {
            return child(search.hasher, key.as_ref()).into_iter().for_each(|child| child.search(search, sure));
        }
        // The subject failed, so every list is wanted.
        self.children.iter().for_each(|(_, child)| child.search(search, false));
    }
}

/// How many of `lists` a search would skip, on average over their members. A few members stand for a long list.
pub(crate) fn skipped<'a>(lists: impl ExactSizeIterator<Item = Constraint<'a>>) -> f64 {
    let count = lists.len() as f64;
    let mut members: Vec<_> = lists.flat_map(|list| list.members().take(8)).collect();
    members.sort_unstable();
    let met: usize = members.chunk_by(|a, b| a == b).map(|equal| equal.len().pow(2)).sum();
    count - met as f64 / members.len() as f64
}

fn hash(hasher: &RandomState, key: Option<KeyRef<'_>>) -> u32 {
    let KeyRef { head, tail } = key.unwrap_or(LEAST);
    let mut state = hasher.build_hasher();
    state.write_u64(head);
    state.write(tail);
    state.finish() as u32
}

fn is(key: Option<KeyRef<'_>>) -> impl Fn(&Child) -> bool {
    move |(own, _)| own.as_ref().map(borrowed) == key
}
