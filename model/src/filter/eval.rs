//! Typed expressions, and their evaluation in three-valued logic: `None` is SQL's unknown.

use std::{borrow::Cow, cmp::Ordering};

use super::{
    EvalError, Row,
    coerce::Conversion,
    functions::{Arguments, Prepared, Signature},
    like::Pattern,
    syntax::Comparison,
};
use crate::{
    diagnostic::quote,
    types::Scalar,
    value::{Value, timestamp_of},
};

/// Expressions that are equal have the same value for every row.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Expression {
    Constant(Value<'static>),
    /// The attribute's place in its type, and how to read it.
    Attribute(usize, Scalar),
    Envelope(Envelope),
    Convert(Conversion, Box<Expression>),
    Call(Box<Call>),
    Compare(Comparison, Box<[Expression; 2]>),
    In {
        value: Box<Expression>,
        sorted: Vec<Value<'static>>,
        has_null: bool,
    },
    Like(Box<Expression>, Box<Pattern>),
    IsNull(Box<Expression>),
    Not(Box<Expression>),
    And(Vec<Expression>),
    Or(Vec<Expression>),
}

/// An operator, function or cast, with its arguments.
#[derive(Clone, Debug)]
pub(super) struct Call {
    pub signature: &'static Signature,
    pub arguments: Box<[Expression]>,
    /// It follows from the other two.
    pub prepared: Option<Prepared>,
}

impl PartialEq for Call {
    fn eq(&self, other: &Self) -> bool {
        self.signature == other.signature && self.arguments == other.arguments
    }
}

impl Eq for Call {}

impl std::hash::Hash for Call {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        (self.signature, &self.arguments).hash(state);
    }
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
    /// Evaluates a Boolean expression.
    pub fn truth(&self, row: &Row<'_>) -> Result<Option<bool>, EvalError> {
        Ok(match *self.value(row)? {
            Value::Boolean(truth) => Some(truth),
            _ => None,
        })
    }

    fn value<'a>(&'a self, row: &'a Row<'_>) -> Result<Cow<'a, Value<'a>>, EvalError> {
        let logical = |truth: Option<bool>| truth.map_or(Value::Null, Value::Boolean);
        Ok(Cow::Owned(match self {
            Self::Constant(value) => return Ok(Cow::Borrowed(value)),
            Self::Attribute(place, scalar) => attribute(row, *place, *scalar)?,
            Self::Envelope(Envelope::Source) => Value::Text(row.event().source.into()),
            Self::Envelope(Envelope::Type) => Value::Text(row.event().event_type.name().into()),
            Self::Envelope(Envelope::Time) => Value::Timestamp(timestamp_of(row.event().time)),
            Self::Envelope(Envelope::Id) => Value::Text(row.event().id.to_string().into()),
            Self::Convert(conversion, value) => conversion.apply(value.value(row)?.into_owned()).map_err(|cause| {
                EvalError(format!("a numeric that is compared with a floating-point number {cause}"))
            })?,
            Self::Call(call) => {
                let values = call.arguments.iter().map(|argument| argument.value(row).map(Cow::into_owned));
                let values = values.collect::<Result<Vec<_>, _>>()?;
                match call.signature.run {
                    Some(run) if !(call.signature.strict && values.contains(&Value::Null)) => {
                        let arguments = Arguments { values: &values, prepared: call.prepared.as_ref() };
                        run(&arguments).map_err(|cause| EvalError(cause.into()))?.into_owned()
                    }
                    _ => Value::Null,
                }
            }
            Self::Compare(comparison, sides) => {
                logical(sides[0].value(row)?.compare(&*sides[1].value(row)?).map(|order| comparison.holds(order)))
            }
            Self::In { value, sorted, has_null } => match &*value.value(row)? {
                Value::Null => Value::Null,
                value => {
                    let found = sorted.binary_search_by(|item| item.compare(value).unwrap_or(Ordering::Less)).is_ok();
                    logical((found || !has_null).then_some(found))
                }
            },
            Self::Like(value, pattern) => match &*value.value(row)? {
                Value::Text(text) => Value::Boolean(pattern.matches(text)),
                _ => Value::Null,
            },
            Self::IsNull(value) => Value::Boolean(matches!(*value.value(row)?, Value::Null)),
            Self::Not(condition) => logical(condition.truth(row)?.map(|truth| !truth)),
            Self::And(terms) => logical(decide(terms, false, row)?),
            Self::Or(terms) => logical(decide(terms, true, row)?),
        }))
    }
}

/// One term that is `decisive` settles the whole. Failing that, one that is unknown makes the whole unknown.
fn decide(terms: &[Expression], decisive: bool, row: &Row<'_>) -> Result<Option<bool>, EvalError> {
    let mut outcome = Some(!decisive);
    for term in terms {
        match term.truth(row)? {
            Some(truth) if truth == decisive => return Ok(Some(decisive)),
            Some(_) => {}
            None => outcome = None,
        }
    }
    Ok(outcome)
}

fn attribute<'a>(row: &Row<'a>, place: usize, scalar: Scalar) -> Result<Value<'a>, EvalError> {
    let name = || quote(row.event().event_type.attributes().get(place).map_or("", |attribute| attribute.name()));
    let json = row.json(place).ok_or_else(|| EvalError(format!("the event's data lacks the attribute {}", name())))?;
    Value::from_json(scalar, json).map_err(|cause| EvalError(format!("attribute {}: {} {cause}", name(), quote(json))))
}
