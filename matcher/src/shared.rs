//! Values that are kept once however often they are added, under the lowest ids that are free.

use std::{
    collections::BTreeSet,
    hash::{BuildHasher, Hash, RandomState},
    ops::Index,
};

use crate::table::Table;

pub(crate) struct Shared<T> {
    /// Each value and its count of uses. The last slot is never empty.
    slots: Vec<Option<(T, usize)>>,
    free: BTreeSet<u32>,
    ids: Table<u32>,
    hasher: RandomState,
}

impl<T> Default for Shared<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), free: BTreeSet::new(), ids: Table::default(), hasher: RandomState::new() }
    }
}

impl<T: Eq + Hash> Shared<T> {
    pub(crate) fn len(&self) -> usize {
        self.ids.len()
    }

    /// One more than the greatest id in use.
    pub(crate) fn end(&self) -> usize {
        self.slots.len()
    }

    pub(crate) fn uses(&self, id: u32) -> usize {
        self.slots.get(id as usize).and_then(Option::as_ref).map_or(0, |(_, uses)| *uses)
    }

    /// Counts one use of `value`, and gives it back if an equal one was there.
    pub(crate) fn add(&mut self, value: T) -> (u32, Option<T>) {
        let hash = self.hasher.hash_one(&value) as u32;
        if let Some(&id) = self.ids.get(hash, |&id| self[id] == value) {
            self.retain(id);
            return (id, Some(value));
        }
        let id = self.free.pop_first().unwrap_or_else(|| {
            self.slots.push(None);
            u32::try_from(self.slots.len() - 1).expect("memory runs out before ids do")
        });
        self.slots[id as usize] = Some((value, 1));
        self.ids.insert(hash, id);
        (id, None)
    }

    /// Counts one more use.
    pub(crate) fn retain(&mut self, id: u32) {
        if let Some((_, uses)) = &mut self.slots[id as usize] {
            *uses += 1;
        }
    }

    /// Ends one use, and gives the value if that was its last.
    pub(crate) fn release(&mut self, id: u32) -> Option<T> {
        let (value, _) = self.slots.get_mut(id as usize)?.take_if(|(_, uses)| {
            *uses -= 1;
            *uses == 0
        })?;
        self.ids.remove(self.hasher.hash_one(&value) as u32, |&other| other == id);
        self.free.insert(id);
        if id as usize + 1 == self.slots.len() {
            let end = self.slots.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
            self.slots.truncate(end);
            self.free.split_off(&(end as u32));
            trim(&mut self.slots);
        }
        Some(value)
    }
}

impl<T> Index<u32> for Shared<T> {
    type Output = T;

    fn index(&self, id: u32) -> &T {
        &self.slots[id as usize].as_ref().expect("the id is in use").0
    }
}

/// Gives back the room of a list that has shrunk.
pub(crate) fn trim<T>(list: &mut Vec<T>) {
    if list.len() <= list.capacity() / 3 {
        list.shrink_to(list.len() + list.len() / 2);
    }
}
