//! An index from an event to the filters that it matches. Nothing here opens a socket or a file.
//!
//! This crate is internal to Tidings, and any release may change its API. Applications use `tidings-client`.
//!
//! It reports exactly the filters for which [`BoundFilter::matches`] is true or fails. Each filter is put in normal
//! form, and each conjunction of that is an entry in a tree. A bucket of entries that grows too large is divided: by
//! hash on a subject that its entries compare for equality, or else by their ranges. No change rebuilds more than a
//! small part of the tree.

mod entry;
mod form;
mod key;
mod node;
mod points;
mod ranges;
mod shared;
mod subjects;
mod table;
#[cfg(test)]
mod tests;

use std::hash::RandomState;

use tidings_model::filter::{BoundFilter, EvalError, Row};

use crate::{
    entry::Entry,
    form::Form,
    node::{Node, Path, Search},
    shared::Shared,
    subjects::Subjects,
};

/// Names a filter in one [`Matcher`]. Ids are small and dense, and are used again after removal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FilterId(u32);

impl FilterId {
    /// The id as a place in a `Vec`.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Filters that are bound to one version of a type.
#[derive(Default)]
pub struct Matcher {
    forms: Shared<Form>,
    subjects: Subjects,
    root: Node,
    /// Keyed at random, since users choose what is hashed.
    hasher: RandomState,
    /// How many branches have been made.
    branches: u64,
    /// Room for the results of a search.
    found: Vec<node::Found>,
    /// Entries and branches that searches have looked at.
    steps: u64,
}

impl Matcher {
    /// A matcher with no filters.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds `filter`. Equal filters share one id, which lasts until it is removed as often as it was inserted.
    pub fn insert(&mut self, filter: BoundFilter) -> FilterId {
        let form = Form::new(filter, &mut self.subjects);
        let (id, surplus) = self.forms.add(form);
        match surplus {
            Some(form) => form.release(&mut self.subjects),
            None => self.for_each_entry(id, Node::insert),
        }
        FilterId(id)
    }

    /// Undoes one insertion. An id that is not in use is ignored.
    pub fn remove(&mut self, FilterId(id): FilterId) {
        if self.forms.uses(id) == 1 {
            self.for_each_entry(id, Node::remove);
        }
        if let Some(form) = self.forms.release(id) {
            form.release(&mut self.subjects);
            self.found.shrink_to(2 * self.forms.len());
        }
    }

    /// Calls `found` once for each filter that selects `row` or fails on it, in no particular order.
    pub fn matches(&mut self, row: &Row<'_>, mut found: impl FnMut(FilterId, Result<(), EvalError>)) {
        let mut search =
            Search { readings: self.subjects.read(row), hasher: &self.hasher, found: &mut self.found, steps: 0 };
        search.found.clear();
        self.root.search(&mut search, true);
        self.steps += search.steps;
        // Only a filter that can be reached in several ways needs the sorting that finds repeats.
        search.found.retain(|hit| {
            let done = hit.alone && !hit.unsure;
            if done {
                found(FilterId(hit.filter), Ok(()));
            }
            !done
        });
        search.found.sort_unstable_by_key(|hit| u64::from(hit.filter) << 1 | u64::from(hit.unsure));
        search.found.dedup_by_key(|hit| hit.filter);
        for hit in search.found {
            match if hit.unsure { self.forms[hit.filter].matches(&mut search.readings) } else { Ok(true) } {
                Ok(false) => {}
                outcome => found(FilterId(hit.filter), outcome.map(drop)),
            }
        }
    }

    /// The number of distinct filters.
    pub fn len(&self) -> usize {
        self.forms.len()
    }

    /// Whether there are no filters.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    fn for_each_entry(&mut self, id: u32, change: fn(&mut Node, Entry, &mut Path<'_>)) {
        let mut path = Path::new(&self.forms, &self.hasher, &mut self.branches);
        for start in self.forms[id].starts() {
            change(&mut self.root, Entry::new(id, start, &path), &mut path);
        }
    }
}
