//! An event as filters read it. Its JSON is split only as far as the last attribute that a filter has asked for.

use std::{cell::RefCell, collections::BTreeMap};

use super::work::Work;
use crate::{
    EventRef,
    json::{self, Items},
    value::{Cause, Value},
};

/// The first attributes are kept without allocating.
const INLINE: usize = 16;

/// An event that any number of filters can test.
pub struct Row<'a> {
    event: EventRef<'a>,
    rationed: bool,
    split: RefCell<Option<Split<'a>>>,
    /// The arrays and `jsonb` values that have been parsed, by place.
    parsed: RefCell<BTreeMap<usize, Result<Value<'a>, Cause>>>,
}

struct Split<'a> {
    /// The keys and values that are not split off yet.
    rest: Items<'a>,
    count: usize,
    first: [&'a str; INLINE],
    later: Vec<&'a str>,
}

impl<'a> Row<'a> {
    /// Wraps `event`, without reading its data yet.
    pub fn new(event: EventRef<'a>) -> Self {
        Self { event, rationed: false, split: RefCell::new(None), parsed: RefCell::default() }
    }

    /// A row for filters that share a thread. One that would take long over it fails as
    /// [costly](super::EvalError::is_costly) instead.
    #[doc(hidden)]
    pub fn rationed(event: EventRef<'a>) -> Self {
        Self { rationed: true, ..Self::new(event) }
    }

    /// What one filter may spend on it.
    pub(super) fn work(&self) -> Work {
        if self.rationed { Work::rationed(self.event.data.len()) } else { Work::default() }
    }

    pub(super) fn event(&self) -> &EventRef<'a> {
        &self.event
    }

    /// What `parse` gives for the attribute at `place`. It is called once, however many terms and filters ask.
    pub(super) fn parsed(
        &self,
        place: usize,
        parse: impl FnOnce() -> Result<Value<'a>, Cause>,
    ) -> Result<Value<'a>, Cause> {
        self.parsed.borrow_mut().entry(place).or_insert_with(parse).clone()
    }

    /// The JSON of the attribute at `place`.
    pub(super) fn json(&self, place: usize) -> Option<&'a str> {
        let mut split = self.split.borrow_mut();
        let Split { rest, count, first, later } = split.get_or_insert_with(|| Split {
            rest: json::items(str::from_utf8(self.event.data).unwrap_or("")),
            count: 0,
            first: [""; INLINE],
            later: Vec::new(),
        });
        while *count <= place {
            let value = rest.nth(1)?;
            match first.get_mut(*count) {
                Some(slot) => *slot = value,
                None => later.push(value),
            }
            *count += 1;
        }
        Some(first.get(place).copied().unwrap_or_else(|| later[place - INLINE]))
    }
}
