//! Which of the filters that a broker has for one type it forwards towards one home: those that no other covers.
//!
//! A filter is hidden only while its cover is forwarded, and only if the cover holds in every known version. All the
//! changes that one step makes travel in one message, so a hidden filter is never without a cover upstream.

use std::{
    cell::OnceCell,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use tidings_model::{
    EventType,
    filter::{BoundFilter, Filter},
};

use super::Want;

/// A new filter is compared with every forwarded one while there are no more than this many.
const COMPARED: usize = 64;
/// After that it is compared with this many of those that already hide others.
const PROVEN: usize = 8;
/// A longer filter is hidden only by the absence of a filter.
const COMPARED_BYTES: usize = 4 << 10;

/// A filter's text. It is empty for no filter.
pub(super) type Text = Arc<str>;

pub(super) struct Cover {
    type_name: String,
    versions: Vec<EventType>,
    filters: BTreeMap<Text, Entry>,
    /// Each with its id upstream.
    forwarded: BTreeMap<Text, u64>,
    /// For each forwarded filter that hides others, those others.
    hides: BTreeMap<Text, BTreeSet<Text>>,
}

struct Entry {
    filter: Option<Filter>,
    users: usize,
    hidden_by: Option<Text>,
    /// For each version. None where it does not fit, and so lets every event through.
    bound: OnceCell<Vec<Option<BoundFilter>>>,
}

/// What the broker upstream has yet to be told.
#[derive(Default)]
pub(super) struct Changes {
    pub(super) add: BTreeMap<u64, Want>,
    pub(super) remove: Vec<u64>,
    last_id: u64,
}

impl Cover {
    pub(super) fn new(type_name: &str, versions: Vec<EventType>) -> Self {
        let (filters, forwarded, hides) = Default::default();
        Self { type_name: type_name.into(), versions, filters, forwarded, hides }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.filters.is_empty()
    }

    pub(super) fn forwarded(&self) -> impl ExactSizeIterator<Item = Want> {
        self.forwarded.iter().map(|(text, id)| self.want(text, *id))
    }

    pub(super) fn insert(&mut self, text: &Text, filter: Option<&Filter>, changes: &mut Changes) {
        let new = || Entry { filter: filter.cloned(), users: 0, hidden_by: None, bound: OnceCell::new() };
        let entry = self.filters.entry(text.clone()).or_insert_with(new);
        entry.users += 1;
        if entry.users == 1 {
            self.place(text, changes);
        }
    }

    pub(super) fn remove(&mut self, text: &Text, changes: &mut Changes) {
        let entry = self.entry(text);
        entry.users -= 1;
        if entry.users == 0 {
            let exposed = self.unplace(text, changes);
            self.filters.remove(text);
            exposed.iter().for_each(|text| self.place(text, changes));
        }
    }

    /// Takes in a new version. Says whether a filter lost its cover, and so may miss events until it is in force itself.
    pub(super) fn define(&mut self, version: EventType, changes: &mut Changes) -> bool {
        self.versions.push(version);
        self.filters.values_mut().for_each(|entry| drop(entry.bound.take()));
        let pairs = self.hides.iter().flat_map(|(cover, hidden)| hidden.iter().map(move |text| (cover, text)));
        let mut moved: Vec<_> = pairs.filter(|(cover, text)| !self.covers(cover, text)).map(|(_, text)| text).collect();
        let exposed = !moved.is_empty();
        // Nothing could be compared until now.
        if self.versions.len() == 1 {
            moved.extend(self.forwarded.keys().filter(|text| !text.is_empty()).take(COMPARED));
        }
        for text in moved.into_iter().cloned().collect::<Vec<_>>() {
            let hidden = self.unplace(&text, changes);
            [text].iter().chain(&hidden).for_each(|text| self.place(text, changes));
        }
        exposed
    }

    /// Hides a filter or forwards it.
    fn place(&mut self, text: &Text, changes: &mut Changes) {
        let rivals: Vec<_> = match self.forwarded.len() {
            ..=COMPARED => self.forwarded.keys().cloned().collect(),
            _ if text.is_empty() => self.forwarded.keys().cloned().collect(),
            _ => self.hides.keys().take(PROVEN).cloned().collect(),
        };
        if let Some(cover) = rivals.iter().find(|rival| self.covers(rival, text)) {
            return self.hide(text, cover);
        }
        for rival in rivals {
            if self.covers(text, &rival) {
                let hidden = self.unplace(&rival, changes);
                [rival].iter().chain(&hidden).for_each(|covered| self.hide(covered, text));
            }
        }
        changes.last_id += 1;
        changes.add.insert(changes.last_id, self.want(text, changes.last_id));
        self.forwarded.insert(text.clone(), changes.last_id);
        self.entry(text).hidden_by = None;
    }

    /// Leaves a filter neither hidden nor forwarded, and gives those that it hid.
    fn unplace(&mut self, text: &Text, changes: &mut Changes) -> BTreeSet<Text> {
        if let Some(id) = self.forwarded.remove(text) {
            changes.remove.extend(changes.add.remove(&id).is_none().then_some(id));
        } else if let Some(cover) = self.entry(text).hidden_by.take()
            && let Some(hidden) = self.hides.get_mut(&cover)
        {
            hidden.remove(text);
            if hidden.is_empty() {
                self.hides.remove(&cover);
            }
        }
        self.hides.remove(text).unwrap_or_default()
    }

    fn hide(&mut self, text: &Text, cover: &Text) {
        let entry = self.entry(text);
        (entry.hidden_by, entry.bound) = (Some(cover.clone()), OnceCell::new());
        self.hides.entry(cover.clone()).or_default().insert(text.clone());
    }

    fn covers(&self, wide: &Text, narrow: &Text) -> bool {
        if wide.is_empty() || narrow.is_empty() || wide.len().max(narrow.len()) > COMPARED_BYTES {
            return wide.is_empty();
        }
        let [wide, narrow] = [wide, narrow].map(|text| {
            let Entry { filter, bound, .. } = &self.filters[text];
            bound.get_or_init(|| self.versions.iter().map(|version| filter.as_ref()?.bind(version).ok()).collect())
        });
        let holds = |pair: (&Option<BoundFilter>, &Option<BoundFilter>)| match pair {
            (Some(wide), Some(narrow)) => wide.covers(narrow),
            (wide, _) => wide.is_none(),
        };
        !self.versions.is_empty() && wide.iter().zip(narrow).all(holds)
    }

    fn want(&self, text: &Text, id: u64) -> Want {
        Want { id, type_name: self.type_name.clone(), filter: (!text.is_empty()).then(|| text.to_string()) }
    }

    fn entry(&mut self, text: &Text) -> &mut Entry {
        self.filters.get_mut(text).expect("a filter has an entry while anybody uses it")
    }
}
