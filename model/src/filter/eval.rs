//! Typed expressions. The binder makes them, so each operation gets only values of the types that it takes.

use std::{
    cmp::Ordering,
    hash::{Hash, Hasher},
};

use super::{
    EvalError, Row,
    convert::Conversion,
    evaluation::Evaluation,
    functions::{Prepared, Signature},
    like::Pattern,
    syntax::Comparison,
};
use crate::{types::Scalar, value::Value};

/// Expressions that are equal have the same value for every row.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Expression {
    Constant(Value<'static>),
    /// The attribute's place in its type, and how to read it.
    Attribute(usize, Scalar),
    /// The attribute's place, and how to read its elements.
    ArrayAttribute(usize, Scalar),
    Envelope(Envelope),
    Convert(Box<Conversion>, Box<Expression>),
    Call(Box<Call>),
    Compare(Comparison, Box<[Expression; 2]>),
    NotDistinct(Box<[Expression; 2]>),
    In {
        value: Box<Expression>,
        sorted: Vec<Value<'static>>,
        has_null: bool,
    },
    /// Whether a value passes the test with any element of an array.
    Any(Test, Box<[Expression; 2]>),
    Like(Box<Expression>, Box<Pattern>),
    IsNull(Box<Expression>),
    /// Conditions with their results, and the result if none is true.
    Case(Vec<[Expression; 2]>, Box<Expression>),
    Coalesce(Vec<Expression>),
    /// `GREATEST` or `LEAST`.
    Extreme(Ordering, Vec<Expression>),
    Array(Vec<Expression>),
    /// An array of one more dimension than these arrays.
    Stack(Vec<Expression>),
    Subscript(Box<Expression>, Vec<Expression>),
    Not(Box<Expression>),
    And(Vec<Expression>),
    Or(Vec<Expression>),
}

/// An operator or function, with its arguments.
#[derive(Clone, Debug)]
pub(super) struct Call {
    pub signature: &'static Signature,
    pub arguments: Box<[Expression]>,
    /// It follows from the other two.
    pub prepared: Option<Prepared>,
}

/// The operator of an `ANY`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Test {
    Compare(Comparison),
    /// Passed if the operator gives this.
    Call(&'static Signature, bool),
}

/// What a filter can read of an event besides its attributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Envelope {
    Source,
    Type,
    Time,
    Id,
}

impl Expression {
    pub(crate) fn value<'a>(&'a self, row: &'a Row<'_>) -> Result<Value<'a>, EvalError> {
        let evaluation = Evaluation::new(Some(row));
        evaluation.value(self).map_err(|cause| evaluation.error(cause))
    }

    /// Whether a condition is `wanted`, rather than the opposite or unknown. It fails only if that hangs on an error.
    pub(crate) fn is(&self, wanted: bool, row: &Row<'_>) -> Result<bool, EvalError> {
        let evaluation = Evaluation::new(Some(row));
        evaluation.is(wanted, self).map_err(|cause| evaluation.error(cause))
    }
}

impl PartialEq for Call {
    fn eq(&self, other: &Self) -> bool {
        self.signature == other.signature && self.arguments == other.arguments
    }
}

impl Eq for Call {}

impl Hash for Call {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.signature, &self.arguments).hash(state);
    }
}
