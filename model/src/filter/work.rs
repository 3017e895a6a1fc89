//! Bounds the work of one evaluation, in steps of very roughly a nanosecond.
//!
//! An expression is a tree, so each value is used once. Paying for what is read, made and passed to functions therefore
//! pays for all that is linear. What is worse than linear pays for itself.

use std::cell::Cell;

use crate::value::{Cause, Value};

const MAX_STEPS: usize = 250_000_000;

/// What a function may spend on a byte, and on an element, which it may sort.
pub(super) const BYTE: usize = 4;
const ELEMENT: usize = 128;
/// Arithmetic is quadratic in the digits, and refuses more than this many.
const MAX_DIGITS: usize = 2000;

/// A ration is so many steps, and so many more for each byte of the event.
const RATION: (usize, usize) = (100_000, 64);

pub(crate) struct Work {
    spent: Cell<usize>,
    limit: usize,
}

impl Default for Work {
    fn default() -> Self {
        Self { spent: Cell::new(0), limit: MAX_STEPS }
    }
}

impl Work {
    /// As much as ordinary filters need for an event of this size, and not much more.
    pub(crate) fn rationed(event_bytes: usize) -> Self {
        Self { spent: Cell::new(0), limit: (RATION.0 + RATION.1 * event_bytes).min(MAX_STEPS) }
    }

    pub(crate) fn steps(&self) -> usize {
        self.spent.get()
    }

    pub(crate) fn is_past_ration(&self) -> bool {
        self.limit < MAX_STEPS && self.steps() > self.limit
    }

    /// Once it has failed, it always does.
    pub(crate) fn spend(&self, steps: usize) -> Result<(), Cause> {
        self.spent.set(self.steps().saturating_add(steps));
        if self.steps() > self.limit { Err("the filter takes too much work for one event".into()) } else { Ok(()) }
    }

    /// Pays for a function to go through `value`.
    pub(crate) fn spend_on(&self, value: &Value<'_>) -> Result<(), Cause> {
        self.spend(match value {
            Value::Array(array) => array.elements.len() * ELEMENT + value.size(),
            Value::Numeric(_) => value.size() * (BYTE + value.size().min(MAX_DIGITS) / 8),
            Value::Jsonb(_) => value.size(),
            _ => value.size() * BYTE,
        })
    }
}
