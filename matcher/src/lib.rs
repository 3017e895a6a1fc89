//! An index from an event to the filters that it matches. Nothing here opens a socket or a file.

use std::collections::HashMap;

use tidings_model::filter::{BoundFilter, EvalError, Row};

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
    filters: Vec<Option<(BoundFilter, usize)>>,
    ids: HashMap<String, FilterId>,
    free: Vec<FilterId>,
}

impl Matcher {
    /// A matcher with no filters.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds `filter`. Equal filters share one id, which lasts until it is removed as often as it was inserted.
    pub fn insert(&mut self, filter: BoundFilter) -> FilterId {
        let id = *self.ids.entry(format!("{filter:?}")).or_insert_with(|| {
            self.free.pop().unwrap_or_else(|| {
                self.filters.push(None);
                FilterId(self.filters.len() as u32 - 1)
            })
        });
        self.filters[id.index()].get_or_insert((filter, 0)).1 += 1;
        id
    }

    /// Undoes one insertion. An id that is not in use is ignored.
    pub fn remove(&mut self, id: FilterId) {
        let Some(Some((filter, count))) = self.filters.get_mut(id.index()) else { return };
        *count -= 1;
        if *count == 0 {
            self.ids.remove(&format!("{filter:?}"));
            self.filters[id.index()] = None;
            self.free.push(id);
        }
    }

    /// Calls `found` once for each filter that selects `row` or fails on it, in no particular order.
    pub fn matches(&mut self, row: &Row<'_>, mut found: impl FnMut(FilterId, Result<(), EvalError>)) {
        for (id, slot) in (0..).zip(&self.filters) {
            match slot.as_ref().map(|(filter, _)| filter.matches(row)) {
                Some(Ok(true)) => found(FilterId(id), Ok(())),
                Some(Err(error)) => found(FilterId(id), Err(error)),
                _ => {}
            }
        }
    }

    /// The number of distinct filters.
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    /// Whether there are no filters.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}
