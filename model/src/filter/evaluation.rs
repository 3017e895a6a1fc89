//! Evaluates expressions in three-valued logic: `None` is SQL's unknown.
//!
//! The outcome does not depend on the order of the terms of `AND` and `OR`, since an index reorders them: a term that
//! decides the whole wins over another term's error.

use std::{cell::Cell, cmp::Ordering, sync::Arc};

use super::{
    EvalError, Row,
    convert::within_limit,
    eval::{Call, Envelope, Expression, Test},
    functions::{Arguments, Prepared, Signature, json::values_of},
    typing::{JSONB, TEXT},
    work::{self, Work},
};
use crate::{
    diagnostic::quote,
    types::Scalar,
    value::{Array, Cause, Jsonb, Value, timestamp_of},
};

/// The size of all the values that one evaluation may make.
const MAX_MADE_BYTES: usize = 64 << 20;
const MAX_DIMENSIONS: usize = 6;
const STEPS_AN_ELEMENT: usize = 8;
const STEPS_A_CALL: usize = 64;
const STEPS_A_PARSED_BYTE: usize = 32;

/// The work on one row, or on constants alone.
pub(super) struct Evaluation<'r, 'e> {
    row: Option<&'r Row<'e>>,
    /// Without a row, the JSON of each of a query's columns.
    cells: &'r [&'e str],
    made_bytes: Cell<usize>,
    pub work: Work,
}

type Truth = Result<Option<bool>, Cause>;

impl<'r, 'e> Evaluation<'r, 'e> {
    pub(crate) fn new(row: Option<&'r Row<'e>>) -> Self {
        Self { row, cells: &[], made_bytes: Cell::new(0), work: row.map_or_else(Work::default, Row::work) }
    }

    pub(crate) fn of_cells(cells: &'r [&'e str]) -> Self {
        Self { cells, ..Self::new(None) }
    }

    /// Past a ration any cause may be a wrong one, since a term that was cut short might have decided the whole.
    pub(crate) fn error(&self, cause: Cause) -> EvalError {
        EvalError(if self.work.is_past_ration() { EvalError::COSTLY.into() } else { cause.into() })
    }

    /// Whether `condition` is `wanted`. Here a term that is unknown can decide the whole too.
    pub(crate) fn is(&self, wanted: bool, condition: &Expression) -> Result<bool, Cause> {
        let (terms, one_suffices) = match condition {
            Expression::Not(inner) => return self.is(!wanted, inner),
            Expression::And(terms) => (terms, !wanted),
            Expression::Or(terms) => (terms, wanted),
            _ => return Ok(self.truth(condition)? == Some(wanted)),
        };
        Ok(decide(one_suffices, terms.iter().map(|term| self.is(wanted, term).map(Some)))? == Some(true))
    }

    pub(crate) fn value(&self, expression: &'r Expression) -> Result<Value<'r>, Cause> {
        match expression {
            Expression::Constant(value) => Ok(value.borrowed()),
            Expression::Attribute(place, Scalar::Jsonb) => {
                self.attribute(*place, |json| self.parsed(*place, || Value::from_json(Scalar::Jsonb, json)))
            }
            Expression::Attribute(place, scalar) => self.attribute(*place, |json| Value::from_json(*scalar, json)),
            Expression::ArrayAttribute(place, element) => self.attribute(*place, |json| match json {
                "null" => Ok(Value::Null),
                _ => self.parsed(*place, || Ok(Value::Array(Arc::new(Array::from_json(*element, json)?)))),
            }),
            Expression::Envelope(field) => self.envelope(*field),
            Expression::Convert(conversion, value) => self.make(|| {
                let value = self.value(value)?;
                self.work.spend_on(&value).and_then(|()| conversion.apply(&value))
            }),
            Expression::Call(call) if let Some(place) = keyed_attribute(call) => self.attribute(place, |json| {
                member(json, call).map_or(Ok(Value::Null), |json| {
                    let parsed_bytes = if json.starts_with(['[', '{']) { json.len() } else { 0 };
                    self.work
                        .spend(parsed_bytes * STEPS_A_PARSED_BYTE)
                        .and_then(|()| member_value(json, call.signature))
                })
            }),
            Expression::Call(call) => self.call(call.signature, &self.values(&call.arguments)?, call.prepared.as_ref()),
            Expression::Case(branches, otherwise) => self.value(self.branch(branches)?.unwrap_or(otherwise)),
            Expression::Coalesce(list) => {
                let mut values = list.iter().map(|item| self.value(item));
                values.find(|value| !matches!(value, Ok(Value::Null))).unwrap_or(Ok(Value::Null))
            }
            Expression::Extreme(order, list) => Ok(extreme(*order, self.values(list)?)),
            Expression::Array(list) => self.make(|| array(self.values(list)?)),
            Expression::Stack(list) => self.make(|| stack(&self.values(list)?)),
            Expression::Subscript(array, places) => match self.value(array)? {
                Value::Array(array) => Ok(element(&array, &self.values(places)?).unwrap_or(Value::Null)),
                _ => Ok(Value::Null),
            },
            condition => Ok(self.truth(condition)?.map_or(Value::Null, Value::Boolean)),
        }
    }

    fn truth(&self, condition: &Expression) -> Truth {
        Ok(match condition {
            Expression::Compare(comparison, sides) => {
                self.value(&sides[0])?.compare(&self.value(&sides[1])?).map(|order| comparison.holds(order))
            }
            Expression::NotDistinct(sides) => match (self.value(&sides[0])?, self.value(&sides[1])?) {
                (Value::Null, Value::Null) => Some(true),
                (left, right) => Some(left.compare(&right) == Some(Ordering::Equal)),
            },
            Expression::In { value, sorted, has_null } => match self.value(value)? {
                Value::Null => None,
                value => {
                    let found = sorted.binary_search_by(|item| item.compare(&value).unwrap_or(Ordering::Less)).is_ok();
                    (found || !has_null).then_some(found)
                }
            },
            Expression::Any(test, sides) => self.any(*test, sides)?,
            Expression::Like(value, pattern) => match self.value(value)? {
                Value::Text(text) => self.work.spend(text.len() * work::BYTE).map(|()| Some(pattern.matches(&text)))?,
                _ => None,
            },
            Expression::IsNull(value) => Some(matches!(self.value(value)?, Value::Null)),
            Expression::Not(inner) => self.truth(inner)?.map(|truth| !truth),
            Expression::And(terms) => decide(false, terms.iter().map(|term| self.truth(term)))?,
            Expression::Or(terms) => decide(true, terms.iter().map(|term| self.truth(term)))?,
            other => truth_of(&self.value(other)?),
        })
    }

    fn values(&self, list: &'r [Expression]) -> Result<Vec<Value<'r>>, Cause> {
        list.iter().map(|item| self.value(item)).collect()
    }

    fn branch<'v>(&self, branches: &'v [[Expression; 2]]) -> Result<Option<&'v Expression>, Cause> {
        for [condition, result] in branches {
            if self.is(true, condition)? {
                return Ok(Some(result));
            }
        }
        Ok(None)
    }

    fn any(&self, test: Test, sides: &[Expression; 2]) -> Truth {
        let (value, Value::Array(array)) = (self.value(&sides[0])?, self.value(&sides[1])?) else { return Ok(None) };
        let digits = if matches!(value, Value::Numeric(_)) { value.size() } else { 0 };
        self.work.spend(array.elements.len() * (STEPS_AN_ELEMENT + digits))?;
        let passes = |element: &Value<'static>| match test {
            Test::Compare(comparison) => Ok(value.compare(element).map(|order| comparison.holds(order))),
            Test::Call(signature, wanted) => {
                let outcome = self.call(signature, &[value.borrowed(), element.borrowed()], None)?;
                Ok(truth_of(&outcome).map(|truth| truth == wanted))
            }
        };
        decide(true, array.elements.iter().map(passes))
    }

    fn call(
        &self,
        signature: &Signature,
        values: &[Value<'_>],
        prepared: Option<&Prepared>,
    ) -> Result<Value<'static>, Cause> {
        match signature.run {
            Some(run) if !(signature.strict && values.contains(&Value::Null)) => {
                self.work.spend(STEPS_A_CALL)?;
                values.iter().try_for_each(|value| self.work.spend_on(value))?;
                self.make(|| Ok(run(&Arguments { values, prepared, work: &self.work })?.into_owned()))
            }
            _ => Ok(Value::Null),
        }
    }

    fn make(&self, work: impl FnOnce() -> Result<Value<'static>, Cause>) -> Result<Value<'static>, Cause> {
        if self.made_bytes.get() > MAX_MADE_BYTES {
            return Err(
                format!("the filter makes more than {} MiB of values for one event", MAX_MADE_BYTES >> 20).into()
            );
        }
        let value = work()?;
        self.made_bytes.set(self.made_bytes.get() + value.size());
        Ok(value)
    }

    fn row(&self) -> Result<&'r Row<'e>, Cause> {
        self.row.ok_or(Cause::Borrowed("the expression is not a constant"))
    }

    fn parsed(&self, place: usize, parse: impl FnOnce() -> Result<Value<'e>, Cause>) -> Result<Value<'e>, Cause> {
        match self.row {
            Some(row) => row.parsed(place, parse),
            None => parse(),
        }
    }

    fn envelope(&self, field: Envelope) -> Result<Value<'r>, Cause> {
        let event = self.row()?.event();
        Ok(match field {
            Envelope::Source => Value::Text(event.source.into()),
            Envelope::Type => Value::Text(event.event_type.name().into()),
            Envelope::Time => Value::Timestamp(timestamp_of(event.time)),
            Envelope::Id => Value::Text(event.id.to_string().into()),
        })
    }

    fn attribute(
        &self,
        place: usize,
        read: impl FnOnce(&'e str) -> Result<Value<'e>, Cause>,
    ) -> Result<Value<'e>, Cause> {
        if let Some(json) = self.cells.get(place) {
            self.work.spend(json.len())?;
            return read(json).map_err(|cause| format!("{} {cause}", quote(json)).into());
        }
        let row = self.row()?;
        let name = || quote(row.event().event_type.attributes().get(place).map_or("", |attribute| attribute.name()));
        let json = row.json(place).ok_or_else(|| format!("the event's data lacks the attribute {}", name()))?;
        self.work.spend(json.len())?;
        read(json).map_err(|cause| format!("attribute {}: {} {cause}", name(), quote(json)).into())
    }
}

/// The place of the `jsonb` attribute, if `call` is like `attribute -> 'a' ->> 'b'`. Only the member that it finds is parsed.
fn keyed_attribute(call: &Call) -> Option<usize> {
    let is_step = matches!(call.signature.name, "->" | "->>") && call.signature.arguments == [JSONB, TEXT];
    match &*call.arguments {
        [Expression::Attribute(place, _), Expression::Constant(_)] if is_step => Some(*place),
        [Expression::Call(inner), Expression::Constant(_)] if is_step => keyed_attribute(inner),
        _ => None,
    }
}

/// What such a call finds in the attribute's JSON.
fn member<'j>(json: &'j str, call: &Call) -> Option<&'j str> {
    match &*call.arguments {
        [Expression::Call(inner), Expression::Constant(Value::Text(key))] => {
            values_of(member(json, inner)?, key).last()
        }
        [_, Expression::Constant(Value::Text(key))] => values_of(json, key).last(),
        _ => None,
    }
}

fn member_value<'j>(json: &'j str, step: &Signature) -> Result<Value<'j>, Cause> {
    Ok(match json {
        _ if step.result == JSONB => Value::Jsonb(Arc::new(Jsonb::parse(json)?)),
        _ if json == "null" || json.starts_with('"') => Value::from_json(Scalar::Text, json)?,
        _ => Value::Text(Jsonb::parse(json)?.to_text().into()),
    })
}

/// One term that is `decisive` settles the whole. Failing that, the first error does, and then a term that is unknown.
fn decide(decisive: bool, terms: impl Iterator<Item = Truth>) -> Truth {
    let mut outcome = Ok(Some(!decisive));
    for term in terms {
        match term {
            Ok(Some(truth)) if truth == decisive => return term,
            Ok(Some(_)) => {}
            _ => outcome = outcome.and(term),
        }
    }
    outcome
}

fn truth_of(value: &Value<'_>) -> Option<bool> {
    if let Value::Boolean(truth) = value { Some(*truth) } else { None }
}

fn extreme(order: Ordering, values: Vec<Value<'_>>) -> Value<'_> {
    let beats = |next: &Value<'_>, best: &Value<'_>| matches!(best, Value::Null) || next.compare(best) == Some(order);
    values.into_iter().fold(Value::Null, |best, next| if beats(&next, &best) { next } else { best })
}

fn array(values: Vec<Value<'_>>) -> Result<Value<'static>, Cause> {
    within_limit(values.iter().map(Value::size).sum())?;
    Ok(Value::Array(Arc::new(Array::list(values.into_iter().map(Value::into_owned).collect()))))
}

/// An array that is NULL counts as an empty one.
fn stack(values: &[Value<'_>]) -> Result<Value<'static>, Cause> {
    within_limit(values.iter().map(Value::size).sum())?;
    let filled = values.iter().filter_map(|value| match value {
        Value::Array(array) if !array.elements.is_empty() => Some(array),
        _ => None,
    });
    let Some(first) = filled.clone().next() else { return array(Vec::new()) };
    if filled.clone().filter(|array| array.dimensions == first.dimensions).count() < values.len() {
        return Err("the arrays in an array must have the same dimensions".into());
    }
    if first.dimensions.len() == MAX_DIMENSIONS {
        return Err(format!("an array has at most {MAX_DIMENSIONS} dimensions").into());
    }
    let dimensions = [&[values.len()], &first.dimensions[..]].concat();
    let elements = filled.flat_map(|array| array.elements.iter().cloned()).collect();
    Ok(Value::Array(Arc::new(Array { dimensions, elements })))
}

fn element(array: &Array, places: &[Value<'_>]) -> Option<Value<'static>> {
    let offset = array.dimensions.iter().zip(places).try_fold(0, |offset, (&length, place)| match *place {
        Value::Integer(place) if (1..=length as i64).contains(&place) => Some(offset * length + place as usize - 1),
        _ => None,
    });
    array.elements.get(offset.filter(|_| places.len() == array.dimensions.len())?).cloned()
}
