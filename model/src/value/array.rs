//! Arrays of any dimensions, whose elements are all of one type.

use std::cmp::Ordering;

use super::{Cause, Value};
use crate::types::Scalar;

/// `==` and hashing are structural, as for [`Value`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Array {
    /// The length of each dimension. An empty array has none.
    pub dimensions: Vec<usize>,
    /// The last subscript varies fastest.
    pub elements: Vec<Value<'static>>,
}

const REFUSED: &str = "is an array, which is not supported in a filter";

impl Array {
    /// Reads a literal such as `{1,NULL}`.
    pub fn parse(_element: Scalar, _text: &str) -> Result<Self, Cause> {
        Err(REFUSED.into())
    }

    /// Reads an attribute's canonical JSON, which is not `null`.
    pub fn from_json(_element: Scalar, _json: &str) -> Result<Self, Cause> {
        Err(REFUSED.into())
    }

    /// The array as PostgreSQL prints it.
    pub fn to_text(&self, _element: Scalar) -> String {
        String::new()
    }

    /// PostgreSQL's order.
    pub fn compare(&self, _other: &Self) -> Ordering {
        Ordering::Equal
    }
}
