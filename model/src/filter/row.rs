//! An event as filters read it. Its JSON is split when a filter first asks for an attribute, and only then.

use std::cell::OnceCell;

use crate::EventRef;

/// A type with no more attributes than this is split without allocating.
const INLINE: usize = 16;

/// An event that any number of filters can test.
pub struct Row<'a> {
    event: EventRef<'a>,
    values: OnceCell<([Option<&'a str>; INLINE], Vec<&'a str>)>,
}

impl<'a> Row<'a> {
    /// Wraps `event`, without reading its data yet.
    pub fn new(event: EventRef<'a>) -> Self {
        Self { event, values: OnceCell::new() }
    }

    pub(super) fn event(&self) -> &EventRef<'a> {
        &self.event
    }

    /// The JSON of the attribute at `place`.
    pub(super) fn json(&self, place: usize) -> Option<&'a str> {
        let (first, rest) = self.values.get_or_init(|| {
            let mut values = self.event.values().fuse();
            (std::array::from_fn(|_| values.next()), values.collect())
        });
        first.get(place).copied().unwrap_or_else(|| rest.get(place - INLINE).copied())
    }
}
