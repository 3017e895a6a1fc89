//! Operators and functions of arrays.

use std::sync::Arc;

use super::{
    Arguments, Signature,
    text::{check_size, count, join},
};
use crate::{
    filter::typing::{
        BOOLEAN, INT, TEXT, TEXT_ARRAY,
        Type::{self, AnyArray, AnyCompatible, AnyCompatibleArray},
    },
    types::Scalar,
    value::{Array, Cause, Value},
};

/// The most elements of an array that an expression makes.
const MAX_ELEMENTS: usize = 1_000_000;

const ARRAYS: &[Type] = &[AnyCompatibleArray, AnyCompatibleArray];
const ARRAY_AND_ELEMENT: &[Type] = &[AnyCompatibleArray, AnyCompatible];

/// An element does not know its type, so each type that can be joined has an overload.
macro_rules! array_to_string {
    ($element:expr) => {
        Signature::new("array_to_string", &[Type::ArrayOf($element), TEXT], TEXT, |a| to_string(a, $element))
    };
    ($element:expr, $null:expr) => {
        Signature { arguments: &[Type::ArrayOf($element), TEXT, $null], ..array_to_string!($element) }.called_on_null()
    };
}

pub(super) const SIGNATURES: &[Signature] = &[
    Signature::new("@>", &[AnyArray, AnyArray], BOOLEAN, |a| contains(a.array(0)?, a.array(1)?)),
    Signature::new("<@", &[AnyArray, AnyArray], BOOLEAN, |a| contains(a.array(1)?, a.array(0)?)),
    Signature::new("&&", &[AnyArray, AnyArray], BOOLEAN, |a| {
        Ok(Value::Boolean(a.array(1)?.elements.iter().any(membership(a.array(0)?))))
    }),
    Signature::new("||", ARRAYS, AnyCompatibleArray, concatenate).called_on_null(),
    Signature::new("||", ARRAY_AND_ELEMENT, AnyCompatibleArray, |a| push(a, 0)).called_on_null(),
    Signature::new("||", &[AnyCompatible, AnyCompatibleArray], AnyCompatibleArray, |a| push(a, 1)).called_on_null(),
    Signature::new("cardinality", &[AnyArray], INT, |a| count(a.array(0)?.elements.len())),
    Signature::new("array_length", &[AnyArray, INT], INT, |a| {
        let dimensions = &a.array(0)?.dimensions;
        let length = usize::try_from(a.integer(1)? - 1).ok().and_then(|place| dimensions.get(place));
        length.map_or(Ok(Value::Null), |&length| count(length))
    }),
    Signature::new("array_position", ARRAY_AND_ELEMENT, INT, position).called_on_null(),
    Signature::new("string_to_array", &[TEXT, TEXT], TEXT_ARRAY, from_string).called_on_null(),
    Signature::new("string_to_array", &[TEXT, TEXT, TEXT], TEXT_ARRAY, from_string).called_on_null(),
    array_to_string!(Scalar::Text),
    array_to_string!(Scalar::Varchar(None)),
    array_to_string!(Scalar::Char(None)),
    array_to_string!(Scalar::Enum),
    array_to_string!(Scalar::Boolean),
    array_to_string!(Scalar::SmallInt),
    array_to_string!(Scalar::Int),
    array_to_string!(Scalar::BigInt),
    array_to_string!(Scalar::Numeric(None)),
    array_to_string!(Scalar::Real),
    array_to_string!(Scalar::Double),
    array_to_string!(Scalar::Date),
    array_to_string!(Scalar::Time(6)),
    array_to_string!(Scalar::Timestamp(6)),
    array_to_string!(Scalar::Timestamptz(6)),
    array_to_string!(Scalar::Uuid),
    array_to_string!(Scalar::Text, TEXT),
    array_to_string!(Scalar::Varchar(None), TEXT),
];

/// Tells whether a value is an element of `array`. NULL never is.
fn membership(array: &Array) -> impl Fn(&Value<'static>) -> bool {
    let mut sorted: Vec<_> = array.elements.iter().filter(|element| !matches!(element, Value::Null)).collect();
    sorted.sort_unstable_by(|a, b| Array::compare_elements(a, b));
    move |value: &Value<'static>| sorted.binary_search_by(|element| Array::compare_elements(element, value)).is_ok()
}

fn contains<'a>(whole: &Array, part: &Array) -> Result<Value<'a>, Cause> {
    Ok(Value::Boolean(part.elements.iter().all(membership(whole))))
}

fn position<'a>(a: &Arguments<'a>) -> Result<Value<'a>, Cause> {
    let [Value::Array(array), wanted] = a.values else { return Ok(Value::Null) };
    if array.dimensions.len() > 1 {
        return Err("searching for elements in multidimensional arrays is not supported".into());
    }
    let place = array.elements.iter().position(|element| Array::compare_elements(element, wanted).is_eq());
    place.map_or(Ok(Value::Null), |place| count(place + 1))
}

fn made<'a>(array: Array) -> Result<Value<'a>, Cause> {
    if array.elements.len() > MAX_ELEMENTS {
        return Err(format!("a filter may not make an array of more than {MAX_ELEMENTS} elements").into());
    }
    let bytes = |element: &Value<'_>| match element {
        Value::Text(text) => text.len(),
        Value::Numeric(number) => number.as_str().len(),
        Value::Bytes(bytes) => bytes.len(),
        _ => 0,
    };
    check_size(array.elements.iter().map(bytes).sum())?;
    Ok(Value::Array(Arc::new(array)))
}

/// Joins two arrays along the first dimension. One with a dimension fewer becomes a row of the other.
fn concatenate<'a>(a: &Arguments<'a>) -> Result<Value<'a>, Cause> {
    let (first, second) = match a.values {
        [Value::Array(first), Value::Array(second)] if first.elements.is_empty() => {
            return Ok(Value::Array(second.clone()));
        }
        [Value::Array(first), Value::Array(second)] if !second.elements.is_empty() => (first, second),
        [only @ Value::Array(_), _] | [_, only] => return Ok(only.clone()),
        _ => return Ok(Value::Null),
    };
    let (rows, row) = match (&first.dimensions[..], &second.dimensions[..]) {
        ([m, row @ ..], [n, other @ ..]) if row == other => (m + n, row),
        ([n, row @ ..], other) if row == other => (n + 1, row),
        (other, [n, row @ ..]) if row == other => (n + 1, row),
        _ => return Err("cannot concatenate incompatible arrays".into()),
    };
    made(Array { dimensions: [&[rows], row].concat(), elements: [&first.elements[..], &second.elements].concat() })
}

/// Adds the other argument to the array that is argument number `place`, on the side where it stands.
fn push<'a>(a: &Arguments<'a>, place: usize) -> Result<Value<'a>, Cause> {
    let mut elements = match &a.values[place] {
        Value::Array(array) if array.dimensions.len() > 1 => {
            return Err("an element can only be added to an empty or one-dimensional array".into());
        }
        Value::Array(array) => array.elements.clone(),
        _ => Vec::new(),
    };
    elements.insert(if place == 0 { elements.len() } else { 0 }, a.values[1 - place].clone().into_owned());
    made(Array::list(elements))
}

fn from_string<'a>(a: &Arguments<'a>) -> Result<Value<'a>, Cause> {
    let Ok(whole) = a.text(0) else { return Ok(Value::Null) };
    let fields: &mut dyn Iterator<Item = &str> = match a.text(1) {
        _ if whole.is_empty() => &mut std::iter::empty(),
        Ok("") => &mut std::iter::once(whole),
        Ok(separator) => &mut whole.split(separator),
        Err(_) => &mut whole.split_inclusive(|_| true),
    };
    let null = a.text(2).ok();
    let element = |field: &str| if Some(field) == null { Value::Null } else { Value::Text(field.to_owned().into()) };
    made(Array::list(fields.take(MAX_ELEMENTS + 1).map(element).collect()))
}

fn to_string<'a>(a: &Arguments<'a>, element: Scalar) -> Result<Value<'a>, Cause> {
    let [Value::Array(array), Value::Text(separator), null @ ..] = a.values else { return Ok(Value::Null) };
    let printed = |value: &'a Value<'a>| match (value, null) {
        (Value::Null, [Value::Text(null)]) => Value::Text(null.as_ref().into()),
        (Value::Null, _) => Value::Null,
        _ => Value::Text(value.to_text(element).into()),
    };
    join(&array.elements.iter().map(printed).collect::<Vec<_>>(), separator)
}
