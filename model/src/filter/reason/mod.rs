//! What an index needs to know of a filter: its [`NormalForm`], a union of conjunctions that each confine a few
//! [`Subject`]s to sets of [`Key`]s.
//!
//! A constraint is *wanted* for a row if the subject's key is in its set, or if the subject fails. Whenever a filter is
//! true or fails, every constraint of one of its conjunctions is wanted.

mod key;
mod normal;
mod set;

pub use key::Key;
pub use normal::{Constraint, NormalForm};
pub use set::KeySet;

use super::{EvalError, Row, eval::Expression};
use crate::value::Value;

/// An attribute, a field of the envelope, or any other expression that a filter compares with constants.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Subject {
    expression: Expression,
    elements: bool,
}

impl Subject {
    /// The key of its value in `row`, or `None` for NULL.
    pub fn read(&self, row: &Row<'_>) -> Result<Option<Key>, EvalError> {
        Ok(match &self.expression.value(row)? {
            Value::Null => None,
            // A value of a type without keys is only ever tested for NULL, so any key will do.
            value => Some(Key::of(value).unwrap_or_default()),
        })
    }

    /// Whether it stands for the elements of an array. Its constraints are then lists, of which the array must have a
    /// member, and the form is not exact.
    pub fn has_elements(&self) -> bool {
        self.elements
    }

    /// The distinct keys of its elements in `row`.
    pub fn read_elements(&self, row: &Row<'_>) -> Result<Vec<Key>, EvalError> {
        Ok(match self.expression.value(row)? {
            Value::Array(array) => KeySet::of(array.elements.iter().filter_map(Key::of).collect()).keys.into_vec(),
            _ => Vec::new(),
        })
    }
}
