//! Operators and functions of text. Places count characters from 1. A `char(n)` loses its padding on the way in, except
//! where it has an overload of its own.

use std::{borrow::Cow, collections::BTreeSet};

use md5::{Digest, Md5};

use super::{Arguments, MAX_VALUE_BYTES, Signature};
use crate::{
    filter::{
        case,
        typing::{BOOLEAN, BYTEA, CHAR, INT, TEXT, Type},
    },
    value::{Cause, Value},
};

pub(super) const SIGNATURES: &[Signature] = &[
    Signature::new("||", &[TEXT, TEXT], TEXT, |a| join(a.values, "")),
    Signature::new("||", &[TEXT, Type::AnyAsText], TEXT, |a| join(a.values, "")),
    Signature::new("||", &[Type::AnyAsText, TEXT], TEXT, |a| join(a.values, "")),
    Signature::new("||", &[BYTEA, BYTEA], BYTEA, |a| {
        check_size(a.bytes(0)?.len() + a.bytes(1)?.len())?;
        Ok(Value::Bytes([a.bytes(0)?, a.bytes(1)?].concat()))
    }),
    Signature::new("concat", &[Type::AnyPrinted], TEXT, |a| join(a.values, "")).variadic().called_on_null(),
    Signature::new("concat_ws", &[TEXT, Type::AnyPrinted], TEXT, |a| match a.values {
        [Value::Text(separator), parts @ ..] => join(parts, separator),
        _ => Ok(Value::Null),
    })
    .variadic()
    .called_on_null(),
    Signature::new("length", &[TEXT], INT, length),
    Signature::new("length", &[BYTEA], INT, |a| count(a.bytes(0)?.len())),
    Signature::new("char_length", &[TEXT], INT, length),
    Signature::new("character_length", &[TEXT], INT, length),
    Signature::new("octet_length", &[TEXT], INT, |a| count(a.text(0)?.len())),
    Signature::new("octet_length", &[CHAR], INT, |a| count(a.text(0)?.len())),
    Signature::new("octet_length", &[BYTEA], INT, |a| count(a.bytes(0)?.len())),
    Signature::new("lower", &[TEXT], TEXT, |a| text(case::to_lower(a.text(0)?))),
    Signature::new("upper", &[TEXT], TEXT, |a| text(case::to_upper(a.text(0)?))),
    Signature::new("substring", &[TEXT, INT], TEXT, substring),
    Signature::new("substring", &[TEXT, INT, INT], TEXT, substring),
    Signature::refused("substring", &[TEXT, TEXT], TEXT),
    Signature::refused("substring", &[TEXT, TEXT, TEXT], TEXT),
    Signature::new("substr", &[TEXT, INT], TEXT, substring),
    Signature::new("substr", &[TEXT, INT, INT], TEXT, substring),
    Signature::new("left", &[TEXT, INT], TEXT, |a| match a.integer(1)? {
        count @ 0.. => text(split(a.text(0)?, count).0),
        count => text(split_from_end(a.text(0)?, -count).0),
    }),
    Signature::new("right", &[TEXT, INT], TEXT, |a| match a.integer(1)? {
        count @ 0.. => text(split_from_end(a.text(0)?, count).1),
        count => text(split(a.text(0)?, -count).1),
    }),
    Signature::new("position", &[TEXT, TEXT], INT, position),
    Signature::new("strpos", &[TEXT, TEXT], INT, position),
    Signature::new("btrim", &[TEXT], TEXT, |a| text(a.text(0)?.trim_matches(' '))),
    Signature::new("ltrim", &[TEXT], TEXT, |a| text(a.text(0)?.trim_start_matches(' '))),
    Signature::new("rtrim", &[TEXT], TEXT, |a| text(a.text(0)?.trim_end_matches(' '))),
    Signature::new("btrim", &[TEXT, TEXT], TEXT, |a| text(a.text(0)?.trim_matches(one_of(a.text(1)?)))),
    Signature::new("ltrim", &[TEXT, TEXT], TEXT, |a| text(a.text(0)?.trim_start_matches(one_of(a.text(1)?)))),
    Signature::new("rtrim", &[TEXT, TEXT], TEXT, |a| text(a.text(0)?.trim_end_matches(one_of(a.text(1)?)))),
    Signature::new("replace", &[TEXT, TEXT, TEXT], TEXT, replace),
    Signature::new("starts_with", &[TEXT, TEXT], BOOLEAN, starts_with),
    Signature::new("^@", &[TEXT, TEXT], BOOLEAN, starts_with),
    Signature::new("split_part", &[TEXT, TEXT, INT], TEXT, split_part),
    Signature::new("reverse", &[TEXT], TEXT, |a| text(a.text(0)?.chars().rev().collect::<String>())),
    Signature::new("lpad", &[TEXT, INT], TEXT, lpad),
    Signature::new("lpad", &[TEXT, INT, TEXT], TEXT, lpad),
    Signature::new("rpad", &[TEXT, INT], TEXT, rpad),
    Signature::new("rpad", &[TEXT, INT, TEXT], TEXT, rpad),
    Signature::new("repeat", &[TEXT, INT], TEXT, |a| text(repeat(a.text(0)?, a.integer(1)?)?)),
    Signature::new("md5", &[TEXT], TEXT, |a| md5(a.text(0)?.as_bytes())),
    Signature::new("md5", &[BYTEA], TEXT, |a| md5(a.bytes(0)?)),
];

pub(super) fn text<'a>(text: impl Into<Cow<'a, str>>) -> Result<Value<'a>, Cause> {
    Ok(Value::Text(text.into()))
}

pub(super) fn count<'a>(count: usize) -> Result<Value<'a>, Cause> {
    Ok(Value::Integer(count as i64))
}

pub(super) fn check_size(bytes: usize) -> Result<(), Cause> {
    if bytes > MAX_VALUE_BYTES {
        return Err(format!("a filter may not make a value of more than {} MiB", MAX_VALUE_BYTES >> 20).into());
    }
    Ok(())
}

/// Joins those of `parts` that are not NULL.
pub(super) fn join<'a>(parts: &[Value<'_>], separator: &str) -> Result<Value<'a>, Cause> {
    let parts: Vec<&str> =
        parts.iter().filter_map(|part| if let Value::Text(text) = part { Some(&**text) } else { None }).collect();
    check_size(parts.iter().map(|part| part.len() + separator.len()).sum())?;
    text(parts.join(separator))
}

/// The first `count` characters, and the rest.
fn split(text: &str, count: i64) -> (&str, &str) {
    text.split_at(text.char_indices().nth(count.max(0) as usize).map_or(text.len(), |(at, _)| at))
}

fn split_from_end(text: &str, count: i64) -> (&str, &str) {
    split(text, text.chars().count() as i64 - count)
}

fn one_of(characters: &str) -> impl Fn(char) -> bool {
    let set: BTreeSet<char> = characters.chars().collect();
    move |c| set.contains(&c)
}

fn length<'a>(a: &Arguments<'a>) -> Result<Value<'a>, Cause> {
    count(a.text(0)?.chars().count())
}

fn starts_with<'a>(a: &Arguments<'a>) -> Result<Value<'a>, Cause> {
    Ok(Value::Boolean(a.text(0)?.starts_with(a.text(1)?)))
}

fn position<'a>(a: &Arguments<'a>) -> Result<Value<'a>, Cause> {
    count(a.text(0)?.split_once(a.text(1)?).map_or(0, |(before, _)| before.chars().count() + 1))
}

fn substring<'a>(a: &Arguments<'a>) -> Result<Value<'a>, Cause> {
    let (whole, skipped) = (a.text(0)?, a.integer(1)? - 1);
    let up_to_end = match a.values.get(2) {
        Some(Value::Integer(..0)) => return Err("negative substring length not allowed".into()),
        Some(Value::Integer(length)) => split(whole, skipped + length).0,
        _ => whole,
    };
    text(split(up_to_end, skipped).1)
}

fn replace<'a>(a: &Arguments<'a>) -> Result<Value<'a>, Cause> {
    let (whole, from, to) = (a.text(0)?, a.text(1)?, a.text(2)?);
    if from.is_empty() {
        return text(whole);
    }
    check_size(whole.len() + whole.matches(from).count() * to.len().saturating_sub(from.len()))?;
    text(whole.replace(from, to))
}

fn split_part<'a>(a: &Arguments<'a>) -> Result<Value<'a>, Cause> {
    let (whole, separator) = (a.text(0)?, a.text(1)?);
    // A separator may overlap itself, so fields are found from the start even when they are counted from the end.
    let place = match a.integer(2)? {
        0 => return Err("field position must not be zero".into()),
        place if separator.is_empty() => return text(if place.abs() == 1 { whole } else { "" }),
        place @ 1.. => place - 1,
        place => whole.split(separator).count() as i64 + place,
    };
    text(usize::try_from(place).ok().and_then(|place| whole.split(separator).nth(place)).unwrap_or(""))
}

fn repeat(text: &str, times: i64) -> Result<String, Cause> {
    let times = times.max(0) as usize;
    check_size(text.len().saturating_mul(times)).map(|()| text.repeat(times))
}

/// The text cut to the length, and what fills it up to that.
fn padding<'a>(a: &Arguments<'a>) -> Result<(&'a str, String), Cause> {
    let (kept, fill) = (split(a.text(0)?, a.integer(1)?).0, a.text(2).unwrap_or(" "));
    let (missing, fill_length) = (a.integer(1)? - kept.chars().count() as i64, fill.chars().count().max(1) as i64);
    Ok((kept, repeat(fill, missing / fill_length)? + split(fill, missing % fill_length).0))
}

fn lpad<'a>(a: &Arguments<'a>) -> Result<Value<'a>, Cause> {
    padding(a).and_then(|(kept, padding)| text(padding + kept))
}

fn rpad<'a>(a: &Arguments<'a>) -> Result<Value<'a>, Cause> {
    padding(a).and_then(|(kept, padding)| text([kept, &padding].concat()))
}

fn md5<'a>(bytes: &[u8]) -> Result<Value<'a>, Cause> {
    text(format!("{:032x}", u128::from_be_bytes(Md5::digest(bytes).into())))
}
