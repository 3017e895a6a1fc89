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

#[derive(Default)]
pub(crate) struct Work(Cell<usize>);

impl Work {
    pub fn steps(&self) -> usize {
        self.0.get()
    }

    /// Once it has failed, it always does.
    pub fn spend(&self, steps: usize) -> Result<(), Cause> {
        self.0.set(self.0.get().saturating_add(steps));
        if self.0.get() > MAX_STEPS { Err("the filter takes too much work for one event".into()) } else { Ok(()) }
    }

    /// Pays for a function to go through `value`.
    pub fn spend_on(&self, value: &Value<'_>) -> Result<(), Cause> {
        self.spend(match value {
            Value::Array(array) => array.elements.len() * ELEMENT + value.size(),
            Value::Numeric(_) => value.size() * (BYTE + value.size().min(MAX_DIGITS) / 8),
            Value::Jsonb(_) => value.size(),
            _ => value.size() * BYTE,
        })
    }
}
