//! Operators, functions and casts of JSON. A `json` is searched as text, so what is taken from it keeps its spelling.

use std::sync::Arc;

use super::{
    Arguments, CAST, Signature,
    text::{count, text},
};
use crate::{
    filter::typing::{BIGINT, BOOLEAN, DOUBLE, INT, JSON, JSONB, NUMERIC, REAL, SMALLINT, TEXT, TEXT_ARRAY, Type},
    json,
    value::{Array, Cause, Jsonb, Value},
};

/// The longest path into a `json`, each step of which reads what is left of the text.
const MAX_PATH_STEPS: usize = 200;
const STEPS_A_COMPARISON: usize = 16;

pub(super) const SIGNATURES: &[Signature] = &[
    Signature::new("->", &[JSONB, TEXT], JSONB, |a| Ok(as_jsonb(in_jsonb(a)?))),
    Signature::new("->", &[JSONB, INT], JSONB, |a| Ok(as_jsonb(in_jsonb(a)?))),
    Signature::new("#>", &[JSONB, TEXT_ARRAY], JSONB, |a| Ok(as_jsonb(in_jsonb(a)?))),
    Signature::new("->>", &[JSONB, TEXT], TEXT, |a| jsonb_as_text(in_jsonb(a)?)),
    Signature::new("->>", &[JSONB, INT], TEXT, |a| jsonb_as_text(in_jsonb(a)?)),
    Signature::new("#>>", &[JSONB, TEXT_ARRAY], TEXT, |a| jsonb_as_text(in_jsonb(a)?)),
    Signature::new("->", &[JSON, TEXT], JSON, |a| in_json(a)?.map_or(Ok(Value::Null), text)),
    Signature::new("->", &[JSON, INT], JSON, |a| in_json(a)?.map_or(Ok(Value::Null), text)),
    Signature::new("#>", &[JSON, TEXT_ARRAY], JSON, |a| in_json(a)?.map_or(Ok(Value::Null), text)),
    Signature::new("->>", &[JSON, TEXT], TEXT, |a| json_as_text(in_json(a)?)),
    Signature::new("->>", &[JSON, INT], TEXT, |a| json_as_text(in_json(a)?)),
    Signature::new("#>>", &[JSON, TEXT_ARRAY], TEXT, |a| json_as_text(in_json(a)?)),
    Signature::new("?", &[JSONB, TEXT], BOOLEAN, |a| Ok(Value::Boolean(has_key(a.jsonb(0)?)(a.text(1)?)))),
    Signature::new("?|", &[JSONB, TEXT_ARRAY], BOOLEAN, |a| {
        Ok(Value::Boolean(texts(a.array(1)?).flatten().any(has_key(a.jsonb(0)?))))
    }),
    Signature::new("?&", &[JSONB, TEXT_ARRAY], BOOLEAN, |a| {
        Ok(Value::Boolean(texts(a.array(1)?).flatten().all(has_key(a.jsonb(0)?))))
    }),
    Signature::new("@>", &[JSONB, JSONB], BOOLEAN, |a| contains(a, 0, 1)),
    Signature::new("<@", &[JSONB, JSONB], BOOLEAN, |a| contains(a, 1, 0)),
    Signature::refused("||", &[JSONB, JSONB], JSONB),
    Signature::new("jsonb_typeof", &[JSONB], TEXT, |a| text(a.jsonb(0)?.kind())),
    Signature::new("json_typeof", &[JSON], TEXT, |a| text(kind(a.text(0)?))),
    Signature::new("jsonb_array_length", &[JSONB], INT, |a| match a.jsonb(0)? {
        Jsonb::Array(elements) => count(elements.len()),
        other => Err(not_an_array(other.kind())),
    }),
    Signature::new("json_array_length", &[JSON], INT, |a| match kind(a.text(0)?) {
        "array" => count(json::items(a.text(0)?).count()),
        other => Err(not_an_array(other)),
    }),
    Signature::cast(&[JSONB], JSON, |a| text(a.jsonb(0)?.to_text())),
    Signature::cast(&[JSON], JSONB, |a| {
        Ok(Value::Jsonb(Arc::new(Jsonb::parse(a.text(0)?).map_err(|cause| format!("a json value {cause}"))?)))
    }),
    Signature::cast(&[JSONB], BOOLEAN, |a| match a.jsonb(0)? {
        Jsonb::Null => Ok(Value::Null),
        Jsonb::Boolean(truth) => Ok(Value::Boolean(*truth)),
        other => Err(format!("cannot cast a jsonb {} to boolean", other.kind()).into()),
    }),
    Signature::cast(&[JSONB], NUMERIC, |a| to_number(a, NUMERIC)),
    Signature::cast(&[JSONB], SMALLINT, |a| to_number(a, SMALLINT)),
    Signature::cast(&[JSONB], INT, |a| to_number(a, INT)),
    Signature::cast(&[JSONB], BIGINT, |a| to_number(a, BIGINT)),
    Signature::cast(&[JSONB], REAL, |a| to_number(a, REAL)),
    Signature::cast(&[JSONB], DOUBLE, |a| to_number(a, DOUBLE)),
];

fn contains<'a>(a: &Arguments<'a>, whole: usize, part: usize) -> Result<Value<'a>, Cause> {
    let mut comparisons = 0;
    let found = a.jsonb(whole)?.contains(a.jsonb(part)?, &mut comparisons);
    a.work.spend(comparisons * STEPS_A_COMPARISON)?;
    found.map(Value::Boolean)
}

/// What the second argument, which is a key, an index or a path, finds in the first.
fn in_jsonb<'a>(a: &Arguments<'a>) -> Result<Option<&'a Jsonb>, Cause> {
    let whole = a.jsonb(0)?;
    let element = |elements: &'a [Jsonb], index| elements.get(place(index, || elements.len())?);
    Ok(match &a.values[1] {
        Value::Text(key) => whole.get(key),
        Value::Integer(_) if matches!(whole, Jsonb::Object(_)) => None,
        // PostgreSQL stores a lone scalar as an array of one, which shows here.
        Value::Integer(index) => element(whole.as_elements(), *index),
        _ => texts(a.array(1)?).try_fold(whole, |json, step| match json {
            Jsonb::Array(elements) => element(elements, index(step?)?),
            _ => json.get(step?),
        }),
    })
}

fn in_json<'a>(a: &Arguments<'a>) -> Result<Option<&'a str>, Cause> {
    let whole = a.text(0)?.trim_ascii();
    Ok(match &a.values[1] {
        Value::Text(key) => values_of(whole, key).last(),
        Value::Integer(index) => element_of(whole, *index),
        // PostgreSQL keeps the space before a lone scalar.
        _ if a.array(1)?.elements.is_empty() && !whole.starts_with(['[', '{']) => Some(a.text(0)?.trim_ascii_end()),
        _ if a.array(1)?.elements.len() > MAX_PATH_STEPS => {
            return Err(format!("a path into a json may have at most {MAX_PATH_STEPS} steps").into());
        }
        _ => {
            a.work.spend(whole.len() * a.array(1)?.elements.len())?;
            texts(a.array(1)?).collect::<Option<Vec<_>>>().and_then(|path| follow(whole, &path))
        }
    })
}

/// Of equal keys, the last under which the rest of the path exists counts.
fn follow<'a>(json: &'a str, path: &[&str]) -> Option<&'a str> {
    match path {
        [] => Some(json),
        [step, rest @ ..] if json.starts_with('[') => follow(element_of(json, index(step)?)?, rest),
        [step, rest @ ..] => values_of(json, step).filter_map(|value| follow(value, rest)).last(),
    }
}

pub(in crate::filter) fn values_of<'a>(json: &'a str, key: &str) -> impl Iterator<Item = &'a str> {
    let members = json::members(if json.starts_with('{') { json } else { "" });
    members.filter(move |(name, _)| json::text(name).is_some_and(|name| name == key)).map(|(_, value)| value)
}

fn element_of(json: &str, index: i64) -> Option<&str> {
    json.starts_with('[').then(|| json::items(json).nth(place(index, || json::items(json).count())?))?
}

/// A step of a path as an index.
fn index(step: &str) -> Option<i64> {
    step.trim_ascii_start().parse().ok()
}

/// A negative index counts from the end.
fn place(index: i64, length: impl Fn() -> usize) -> Option<usize> {
    usize::try_from(if index < 0 { index + length() as i64 } else { index }).ok()
}

fn texts(array: &Array) -> impl Iterator<Item = Option<&str>> {
    array.elements.iter().map(|element| if let Value::Text(text) = element { Some(&**text) } else { None })
}

fn as_jsonb<'a>(found: Option<&Jsonb>) -> Value<'a> {
    found.map_or(Value::Null, |json| Value::Jsonb(Arc::new(json.clone())))
}

fn jsonb_as_text(found: Option<&Jsonb>) -> Result<Value<'_>, Cause> {
    match found {
        None | Some(Jsonb::Null) => Ok(Value::Null),
        Some(Jsonb::String(string)) => text(string),
        Some(json) => text(json.to_text()),
    }
}

fn json_as_text(found: Option<&str>) -> Result<Value<'_>, Cause> {
    let Some(json) = found else { return Ok(Value::Null) };
    match kind(json) {
        "null" => Ok(Value::Null),
        "string" => {
            let string = json::text(json.trim_ascii_start()).filter(|string| !string.contains('\0'));
            text(string.ok_or("a json string has an escape that text cannot hold")?)
        }
        _ => text(json),
    }
}

/// Tells whether a text is a key of `json`, one of its elements, or all of it.
fn has_key(json: &Jsonb) -> impl Fn(&str) -> bool {
    let strings = json.as_elements().iter().filter_map(|element| match element {
        Jsonb::String(string) => Some(string.as_str()),
        _ => None,
    });
    let strings: std::collections::BTreeSet<&str> = strings.collect();
    move |key| json.get(key).is_some() || strings.contains(key)
}

fn kind(json: &str) -> &'static str {
    match json.trim_ascii_start().bytes().next() {
        Some(b'{') => "object",
        Some(b'[') => "array",
        Some(b'"') => "string",
        Some(b't' | b'f') => "boolean",
        Some(b'n') => "null",
        _ => "number",
    }
}

fn not_an_array(kind: &str) -> Cause {
    format!("cannot get the array length of a JSON {kind}").into()
}

fn to_number<'a>(a: &Arguments<'a>, to: Type) -> Result<Value<'a>, Cause> {
    let number = match a.jsonb(0)? {
        Jsonb::Null => return Ok(Value::Null),
        Jsonb::Number(number) => Value::Numeric(number.clone()),
        other => return Err(format!("cannot cast a jsonb {} to a number", other.kind()).into()),
    };
    let cast = super::all().find(|cast| cast.result == to && cast.arguments == [NUMERIC] && cast.name == CAST);
    match cast.and_then(|cast| cast.run) {
        Some(run) => run(&Arguments { values: &[number], prepared: None, work: a.work }).map(Value::into_owned),
        None => Ok(number),
    }
}
