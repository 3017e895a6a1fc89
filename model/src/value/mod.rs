//! Typed values. Each is read, ordered and printed as PostgreSQL does it, in UTC and with default settings. A spelling
//! that is not understood is refused; it never gets another meaning.

mod arithmetic;
mod array;
pub(crate) mod calendar;
mod canonical;
pub(crate) mod datetime;
mod float;
mod interval;
mod interval_math;
mod jsonb;
mod numeric;
mod print;

use std::{
    borrow::Cow,
    cmp::Ordering,
    hash::{Hash, Hasher},
    sync::Arc,
};

pub(crate) use arithmetic::{DIVISION_BY_ZERO, NEGATIVE_ROOT};
pub(crate) use array::Array;
pub(crate) use canonical::{Field, write_field};
pub(crate) use datetime::{Surplus, midnight, timestamp_of};
pub(crate) use interval::Interval;
pub(crate) use jsonb::Jsonb;
pub(crate) use numeric::Numeric;

use crate::types::Scalar;

/// Why a text is not a value of its type: the rest of a sentence that begins with the text.
pub(crate) type Cause = Cow<'static, str>;

/// A value. `==` and hashing are structural, so 1.0 differs from 1.00 and NULL equals NULL; SQL's order is
/// [`Value::compare`].
#[derive(Clone, Debug)]
pub(crate) enum Value<'a> {
    Null,
    Boolean(bool),
    Integer(i64),
    Numeric(Numeric<'a>),
    /// A `real` is held as the `double precision` that equals it.
    Float(f64),
    /// Also the label of an enum, and the text of a `json`.
    Text(Cow<'a, str>),
    /// Days since 2000-01-01. The least and greatest numbers are the infinities, here and in `Timestamp`.
    Date(i32),
    /// Microseconds since midnight.
    Time(i64),
    /// Microseconds since 2000-01-01, in UTC if the type has a time zone.
    Timestamp(i64),
    Interval(interval::Interval),
    Uuid(u128),
    Bytes(Vec<u8>),
    Array(Arc<Array>),
    Jsonb(Arc<Jsonb>),
    /// Not null, and of a type that is not looked into.
    Opaque,
}

impl<'a> Value<'a> {
    /// Reads `text` as a value of `scalar`, without regard to the type's length or precision.
    pub(crate) fn parse(scalar: Scalar, text: &'a str, surplus: Surplus) -> Result<Self, Cause> {
        let trimmed = text.trim_ascii();
        Ok(match scalar {
            Scalar::Boolean => Self::Boolean(parse_boolean(trimmed)?),
            Scalar::SmallInt => Self::Integer(parse_integer(trimmed, i16::MAX.into())?),
            Scalar::Int => Self::Integer(parse_integer(trimmed, i32::MAX.into())?),
            Scalar::BigInt => Self::Integer(parse_integer(trimmed, i64::MAX)?),
            Scalar::Numeric(_) => Self::Numeric(Numeric::parse(trimmed)?),
            Scalar::Real => Self::Float(float::parse::<f32>(trimmed)?),
            Scalar::Double => Self::Float(float::parse::<f64>(trimmed)?),
            Scalar::Text | Scalar::Varchar(_) | Scalar::Char(_) | Scalar::Enum => Self::Text(text.into()),
            Scalar::Date => Self::Date(datetime::parse_date(trimmed, surplus)?),
            Scalar::Time(_) => Self::Time(datetime::parse_time(trimmed, surplus)?),
            Scalar::Timestamp(_) => Self::Timestamp(datetime::parse_timestamp(trimmed, surplus)?),
            Scalar::Timestamptz(_) => Self::Timestamp(datetime::parse_timestamptz(trimmed)?),
            Scalar::Interval(field, _) => Self::Interval(interval::Interval::parse(trimmed, field)?),
            Scalar::Uuid => Self::Uuid(parse_uuid(trimmed)?),
            Scalar::Bytea => Self::Bytes(parse_bytea(text)?),
            Scalar::Json => canonical::well_formed(text).map(|_| Self::Text(text.into()))?,
            Scalar::Jsonb => Self::Jsonb(Arc::new(Jsonb::parse(text)?)),
            Scalar::Other => Self::Opaque,
        })
    }

    /// Reads canonical JSON as a value of `scalar`.
    pub(crate) fn from_json(scalar: Scalar, json: &'a str) -> Result<Self, Cause> {
        if json == "null" {
            return Ok(Self::Null);
        }
        if scalar.is_any_json() {
            return Self::parse(scalar, json, Surplus::Dropped);
        }
        match canonical::unescape(json)? {
            Cow::Borrowed(text) => Self::parse(scalar, text, Surplus::Dropped),
            Cow::Owned(text) => Value::parse(scalar, &text, Surplus::Dropped).map(Value::into_owned),
        }
    }

    /// About how many bytes it takes.
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Numeric(number) => number.as_str().len(),
            Self::Text(text) => text.len(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Array(array) => array.elements.iter().map(|element| size_of::<Self>() + element.size()).sum(),
            Self::Jsonb(json) => jsonb_size(json),
            _ => 0,
        }
    }

    /// The same value, without a copy of its text.
    pub(crate) fn borrowed(&self) -> Value<'_> {
        match self {
            Self::Numeric(number) => Value::Numeric(Numeric(number.as_str().into())),
            Self::Text(text) => Value::Text(Cow::Borrowed(text)),
            _ => self.clone(),
        }
    }

    /// The same value, borrowing nothing.
    pub(crate) fn into_owned(self) -> Value<'static> {
        match self {
            Self::Numeric(number) => Value::Numeric(number.into_owned()),
            Self::Text(text) => Value::Text(text.into_owned().into()),
            Self::Null => Value::Null,
            Self::Boolean(truth) => Value::Boolean(truth),
            Self::Integer(number) => Value::Integer(number),
            Self::Float(number) => Value::Float(number),
            Self::Date(days) => Value::Date(days),
            Self::Time(micros) => Value::Time(micros),
            Self::Timestamp(micros) => Value::Timestamp(micros),
            Self::Interval(interval) => Value::Interval(interval),
            Self::Uuid(id) => Value::Uuid(id),
            Self::Bytes(bytes) => Value::Bytes(bytes),
            Self::Array(array) => Value::Array(array),
            Self::Jsonb(json) => Value::Jsonb(json),
            Self::Opaque => Value::Opaque,
        }
    }

    /// PostgreSQL's order, with text as `COLLATE "C"`. `None` if either is null, or if the two cannot be compared.
    pub(crate) fn compare(&self, other: &Value<'_>) -> Option<Ordering> {
        use Value::*;
        Some(match (self, other) {
            (Boolean(a), Boolean(b)) => a.cmp(b),
            (Integer(a), Integer(b)) | (Time(a), Time(b)) | (Timestamp(a), Timestamp(b)) => a.cmp(b),
            (Numeric(a), Numeric(b)) => a.compare(b),
            (Numeric(a), Integer(b)) => a.compare_integer(*b),
            (Integer(a), Numeric(b)) => b.compare_integer(*a).reverse(),
            // NaN equals itself and is above every number.
            (Float(a), Float(b)) => a.partial_cmp(b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan())),
            (Text(a), Text(b)) => a.as_ref().cmp(b.as_ref()),
            (Date(a), Date(b)) => a.cmp(b),
            (Date(a), Timestamp(b)) => midnight(*a).cmp(b),
            (Timestamp(a), Date(b)) => a.cmp(&midnight(*b)),
            (Interval(a), Interval(b)) => a.length().cmp(&b.length()),
            (Uuid(a), Uuid(b)) => a.cmp(b),
            (Bytes(a), Bytes(b)) => a.cmp(b),
            (Array(a), Array(b)) => a.compare(b),
            (Jsonb(a), Jsonb(b)) => a.compare(b),
            _ => return None,
        })
    }
}

impl PartialEq for Value<'_> {
    fn eq(&self, other: &Self) -> bool {
        use Value::*;
        match (self, other) {
            (Null, Null) | (Opaque, Opaque) => true,
            (Numeric(a), Numeric(b)) => a == b,
            (Float(a), Float(b)) => a.to_bits() == b.to_bits(),
            (Interval(a), Interval(b)) => a == b,
            (Array(a), Array(b)) => a == b,
            (Jsonb(a), Jsonb(b)) => a == b,
            (a, b) => std::mem::discriminant(a) == std::mem::discriminant(b) && a.compare(b) == Some(Ordering::Equal),
        }
    }
}

impl Eq for Value<'_> {}

impl Hash for Value<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self {
            Self::Null | Self::Opaque => state.write_u8(0),
            Self::Boolean(truth) => truth.hash(state),
            Self::Integer(number) | Self::Time(number) | Self::Timestamp(number) => number.hash(state),
            Self::Numeric(number) => number.hash(state),
            Self::Float(number) => number.to_bits().hash(state),
            Self::Text(text) => text.hash(state),
            Self::Date(days) => days.hash(state),
            Self::Interval(interval) => interval.length().hash(state),
            Self::Uuid(id) => id.hash(state),
            Self::Bytes(bytes) => bytes.hash(state),
            Self::Array(array) => array.hash(state),
            Self::Jsonb(json) => json.hash(state),
        }
    }
}

fn jsonb_size(json: &Jsonb) -> usize {
    size_of::<Jsonb>()
        + match json {
            Jsonb::Null | Jsonb::Boolean(_) => 0,
            Jsonb::Number(number) => number.as_str().len(),
            Jsonb::String(text) => text.len(),
            Jsonb::Array(items) => items.iter().map(jsonb_size).sum(),
            Jsonb::Object(members) => members.iter().map(|(key, value)| key.len() + jsonb_size(value)).sum(),
        }
}

fn parse_boolean(text: &str) -> Result<bool, Cause> {
    let is_one_of = |words: [&str; 6]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    if is_one_of(["true", "t", "yes", "y", "on", "1"]) {
        return Ok(true);
    }
    is_one_of(["false", "f", "no", "n", "off", "0"]).then_some(false).ok_or("is not true or false".into())
}

fn parse_integer(text: &str, greatest: i64) -> Result<i64, Cause> {
    use std::num::IntErrorKind::{NegOverflow, PosOverflow};
    match text.parse::<i64>() {
        Ok(number) if (-greatest - 1..=greatest).contains(&number) => Ok(number),
        Err(error) if !matches!(error.kind(), PosOverflow | NegOverflow) => Err("is not a whole number".into()),
        _ => Err(format!("is outside the range from {} to {greatest}", -greatest - 1).into()),
    }
}

fn parse_uuid(text: &str) -> Result<u128, Cause> {
    let inner = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')).unwrap_or(text);
    let (mut id, mut digits) = (0_u128, 0);
    let well_formed = inner.split('-').all(|group| {
        digits += group.len();
        !group.is_empty()
            && group.len() % 4 == 0
            && group.chars().all(|c| c.to_digit(16).inspect(|&digit| id = id << 4 | u128::from(digit)).is_some())
    });
    (well_formed && digits == 32).then_some(id).ok_or("is not a UUID of 32 hexadecimal digits".into())
}

fn parse_bytea(text: &str) -> Result<Vec<u8>, Cause> {
    const WRONG: &str = r"is not a bytea; write \x and then two hexadecimal digits for each byte";
    let mut bytes = Vec::new();
    if let Some(hex) = text.strip_prefix("\\x") {
        let digit = |byte: Option<&u8>| byte.and_then(|&byte| char::from(byte).to_digit(16)).ok_or(WRONG);
        for pair in hex.split_ascii_whitespace().flat_map(|run| run.as_bytes().chunks(2)) {
            bytes.push((digit(pair.first())? << 4 | digit(pair.get(1))?) as u8);
        }
        return Ok(bytes);
    }
    let mut rest = text.as_bytes();
    loop {
        let (byte, after) = match rest {
            [] => return Ok(bytes),
            [b'\\', b'\\', after @ ..] => (b'\\', after),
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', after @ ..] => {
                ((a & 7) << 6 | (b & 7) << 3 | c & 7, after)
            }
            [b'\\', ..] => return Err(WRONG.into()),
            [byte, after @ ..] => (*byte, after),
        };
        bytes.push(byte);
        rest = after;
    }
}

/// Appends formatted text.
fn append(out: &mut Vec<u8>, text: std::fmt::Arguments<'_>) {
    std::io::Write::write_fmt(out, text).expect("writing to memory does not fail");
}
