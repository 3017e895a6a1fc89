//! Turns a value from outside into its canonical JSON: what `to_json` prints once PostgreSQL has stored the value in a
//! column of the attribute's type.

use std::{borrow::Cow, collections::BTreeMap};

use serde::de::IgnoredAny;

use super::{Cause, Numeric, Surplus, Value, datetime, float};
use crate::{
    EventId, json,
    record::MAX_EVENT_BYTES,
    types::{Scalar, SqlType},
};

/// PostgreSQL's limit on the dimensions of an array.
pub(super) const MAX_DIMENSIONS: usize = 6;
/// The deepest nesting of a `jsonb` value.
pub(super) const MAX_JSONB_DEPTH: usize = 200;

const NOT_AN_ARRAY: &str = r#"is not an array; write it like ["a","b"] or {a,b}"#;

/// A value as a file gave it.
#[derive(Clone, Copy)]
pub(crate) enum Field<'a> {
    /// Well-formed JSON, without space around it.
    Json(&'a str),
    /// Text, as in a CSV cell or an XML element.
    Text(&'a str),
}

/// Appends the canonical JSON of `field`.
pub(crate) fn write_field(sql_type: SqlType, field: Field<'_>, out: &mut Vec<u8>) -> Result<(), Cause> {
    let mut writer = Writer { scalar: sql_type.scalar, end: out.len() + MAX_EVENT_BYTES, out };
    match field {
        _ if !sql_type.array => writer.scalar(field),
        Field::Json("null") => writer.scalar(field),
        Field::Json(json) if json.starts_with('[') => writer.array(json, false, 0, &mut Shape::default()),
        Field::Json(_) => Err("is not an array".into()),
        Field::Text(text) if text.trim_ascii_start().starts_with('{') => {
            writer.array(&array_literal_to_json(text).ok_or(NOT_AN_ARRAY)?, true, 0, &mut Shape::default())
        }
        Field::Text(text) => write_field(sql_type, Field::Json(well_formed(text).map_err(|_| NOT_AN_ARRAY)?), out),
    }
}

/// The text of a JSON string.
pub(super) fn unescape(json: &str) -> Result<Cow<'_, str>, Cause> {
    json::text(json).ok_or("has an escape for half of a character".into())
}

struct Writer<'a> {
    scalar: Scalar,
    out: &'a mut Vec<u8>,
    /// A short input such as `1e300` can have a long canonical form, so writing stops here.
    end: usize,
}

/// What the parts of an array that have been read demand of the rest.
#[derive(Default)]
struct Shape {
    lengths: [Option<usize>; MAX_DIMENSIONS],
    element_depth: Option<usize>,
}

impl Writer<'_> {
    fn put(&mut self, text: &str) -> Result<(), Cause> {
        if self.out.len() > self.end {
            return Err(format!("is larger than the {} MiB that an event may have", MAX_EVENT_BYTES >> 20).into());
        }
        self.out.extend_from_slice(text.as_bytes());
        Ok(())
    }

    /// With `as_text`, each element is a string that holds the element's text.
    fn array(&mut self, json: &str, as_text: bool, depth: usize, shape: &mut Shape) -> Result<(), Cause> {
        const RAGGED: &str = "is an array whose rows differ in length or depth";
        if depth == MAX_DIMENSIONS {
            return Err(format!("has more than {MAX_DIMENSIONS} dimensions").into());
        }
        let mut length = 0;
        self.put("[")?;
        for item in json::items(json) {
            self.put(if length > 0 { "," } else { "" })?;
            length += 1;
            if item.starts_with('[') && (as_text || !self.scalar.is_any_json()) {
                self.array(item, as_text, depth + 1, shape)?;
                continue;
            }
            if *shape.element_depth.get_or_insert(depth) != depth {
                return Err(RAGGED.into());
            }
            let written = match as_text && item != "null" {
                true => self.scalar(Field::Text(&unescape(item)?)),
                false => self.scalar(Field::Json(item)),
            };
            written.map_err(|cause| format!("has an element, number {length}, that {cause}"))?;
        }
        if *shape.lengths[depth].get_or_insert(length) != length || (length == 0 && depth > 0) {
            return Err(RAGGED.into());
        }
        self.put("]")
    }

    fn scalar(&mut self, field: Field<'_>) -> Result<(), Cause> {
        match (self.scalar, field) {
            (_, Field::Json("null")) => self.put("null"),
            (Scalar::Json | Scalar::Other, Field::Json(json)) => self.put(json),
            (Scalar::Jsonb, Field::Json(json)) => self.jsonb(json, 0),
            (Scalar::Json | Scalar::Jsonb, Field::Text(text)) => self.scalar(Field::Json(well_formed(text)?)),
            (Scalar::Other, Field::Text(text)) => self.string(text),
            (_, Field::Text(text)) => self.typed(text),
            // A string without escapes is canonical as it is.
            (Scalar::Text | Scalar::Varchar(None), Field::Json(json))
                if json.starts_with('"') && !json.contains('\\') =>
            {
                self.put(json)
            }
            (_, Field::Json(json)) if json.starts_with('"') => self.typed(&unescape(json)?),
            // Some JSON writers know only floats, and give 3.0 or 1e3 for a whole number.
            (scalar, Field::Json(json)) if scalar.is_integer() && json.contains(['.', 'e', 'E']) => {
                self.typed(Numeric::parse(json)?.as_whole().unwrap_or(json))
            }
            (scalar, Field::Json(json)) if scalar.is_number() || scalar == Scalar::Boolean => self.typed(json),
            (_, Field::Json(_)) => Err("is not a JSON string; put it in double quotes".into()),
        }
    }

    fn typed(&mut self, text: &str) -> Result<(), Cause> {
        match (Value::parse(self.scalar, text, Surplus::Refused)?, self.scalar) {
            (Value::Boolean(truth), _) => self.put(if truth { "true" } else { "false" })?,
            (Value::Integer(number), _) => self.put(itoa::Buffer::new().format(number))?,
            (Value::Numeric(number), Scalar::Numeric(limits)) => number.write(limits, self.out)?,
            (Value::Float(number), Scalar::Real) => float::write(number as f32, self.out),
            (Value::Float(number), _) => float::write(number, self.out),
            (Value::Text(text), Scalar::Varchar(Some(length))) => self.string(cut(&text, length)?)?,
            (Value::Text(text), Scalar::Char(Some(length))) => {
                let text = cut(&text, length)?;
                self.string(text)?;
                self.out.pop();
                self.out.resize(self.out.len() + length - text.chars().count(), b' ');
                self.out.push(b'"');
            }
            (Value::Text(text), _) => self.string(&text)?,
            (value, scalar) => {
                self.out.push(b'"');
                write_plain(value, scalar, self.out);
                self.out.push(b'"');
            }
        }
        Ok(())
    }

    fn string(&mut self, text: &str) -> Result<(), Cause> {
        if text.contains('\0') {
            return Err("has a zero byte, which text cannot hold".into());
        }
        json::write_string(text, self.out);
        Ok(())
    }

    /// `jsonb` orders keys by length and then by bytes, and keeps the last of equal ones.
    fn jsonb(&mut self, json: &str, depth: usize) -> Result<(), Cause> {
        if depth > MAX_JSONB_DEPTH {
            return Err(format!("is nested more than {MAX_JSONB_DEPTH} deep").into());
        }
        let separator = |place| if place > 0 { ", " } else { "" };
        match json.as_bytes().first() {
            Some(b'[') => {
                self.put("[")?;
                for (place, item) in json::items(json).enumerate() {
                    self.put(separator(place))?;
                    self.jsonb(item, depth + 1)?;
                }
                self.put("]")
            }
            Some(b'{') => {
                let mut members = BTreeMap::new();
                for (key, value) in json::members(json) {
                    let key = unescape(key)?;
                    members.insert((key.len(), key), value);
                }
                self.put("{")?;
                for (place, ((_, key), value)) in members.iter().enumerate() {
                    self.put(separator(place))?;
                    self.string(key)?;
                    self.put(": ")?;
                    self.jsonb(value, depth + 1)?;
                }
                self.put("}")
            }
            Some(b'"') => self.string(&unescape(json)?),
            Some(b't' | b'f' | b'n') => self.put(json),
            _ => self.put(Numeric::parse(json)?.as_str()),
        }
    }
}

/// Appends the inside of the JSON string for a value that holds none of its author's text.
fn write_plain(value: Value<'_>, scalar: Scalar, out: &mut Vec<u8>) {
    match (value, scalar) {
        (Value::Date(days), _) => datetime::write_date(days, out),
        (Value::Time(micros), Scalar::Time(digits)) => {
            datetime::write_clock(datetime::round(micros, digits).unsigned_abs(), out)
        }
        (Value::Timestamp(micros), Scalar::Timestamp(digits)) => datetime::write_timestamp(micros, digits, "", out),
        (Value::Timestamp(micros), Scalar::Timestamptz(digits)) => {
            datetime::write_timestamp(micros, digits, "+00:00", out)
        }
        (Value::Interval(interval), Scalar::Interval(field, digits)) => interval.write(field, digits, out),
        (Value::Uuid(id), _) => out.extend_from_slice(&EventId(id).to_ascii()),
        (Value::Bytes(bytes), _) => {
            out.extend_from_slice(br"\\x");
            out.extend(
                bytes
                    .iter()
                    .flat_map(|byte| [byte >> 4, byte & 15])
                    .map(|digit| b"0123456789abcdef"[usize::from(digit)]),
            );
        }
        (value, _) => unreachable!("{value:?} is not read from text as {scalar:?}"),
    }
}

/// `text` within `length` characters. As in SQL, only spaces may be cut off.
fn cut(text: &str, length: usize) -> Result<&str, Cause> {
    match text.char_indices().nth(length) {
        None => Ok(text),
        Some((end, _)) if text[end..].bytes().all(|byte| byte == b' ') => Ok(&text[..end]),
        Some(_) => Err(format!("is longer than {length} characters").into()),
    }
}

pub(super) fn well_formed(text: &str) -> Result<&str, Cause> {
    serde_json::from_str::<IgnoredAny>(text)
        .map(|_| text.trim_ascii())
        .map_err(|error| format!("is not JSON: {error}").into())
}

/// Rewrites PostgreSQL's `{a,"b c",NULL}` as `["a","b c",null]`.
pub(super) fn array_literal_to_json(literal: &str) -> Option<String> {
    let mut json = Vec::new();
    let mut chars = literal.chars().peekable();
    while let Some(&first) = chars.peek() {
        if matches!(first, '{' | '}' | ',') || first.is_ascii_whitespace() {
            json.push(match chars.next()? {
                '{' => b'[',
                '}' => b']',
                other => other as u8,
            });
            continue;
        }
        let quoted = chars.next_if_eq(&'"').is_some();
        let mut element = String::new();
        while let Some(c) = chars.next_if(|&c| c != '"' && (quoted || !matches!(c, '{' | '}' | ','))) {
            element.push(if c == '\\' { chars.next().filter(|_| quoted)? } else { c });
        }
        match quoted {
            true => chars.next().map(|_| json::write_string(&element, &mut json))?,
            false if element.trim_ascii().eq_ignore_ascii_case("null") => json.extend_from_slice(b"null"),
            false => json::write_string(element.trim_ascii(), &mut json),
        }
    }
    String::from_utf8(json).ok().filter(|json| well_formed(json).is_ok())
}
