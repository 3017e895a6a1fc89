//! Parsed JSON, as `jsonb` holds it. A `json` value is kept as its text instead.

use std::cmp::Ordering;

use super::{
    Cause, Numeric,
    canonical::{MAX_JSONB_DEPTH, unescape, well_formed},
};
use crate::json;

/// `@>` may have to try each element of one array against each of another.
const MAX_CONTAINMENT_STEPS: usize = 10_000_000;

/// `==` and hashing are structural, as for [`super::Value`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Jsonb {
    Null,
    Boolean(bool),
    Number(Numeric<'static>),
    String(String),
    Array(Vec<Jsonb>),
    /// The keys are distinct, and ordered by length and then by bytes.
    Object(Vec<(String, Jsonb)>),
}

impl Jsonb {
    pub(crate) fn parse(text: &str) -> Result<Self, Cause> {
        Self::read(well_formed(text)?, 0)
    }

    /// An object in which the last of equal keys counts.
    pub(crate) fn object(mut members: Vec<(String, Self)>) -> Self {
        members.reverse();
        members.sort_by(|(a, _), (b, _)| key_order(a, b));
        members.dedup_by(|(a, _), (b, _)| a == b);
        Self::Object(members)
    }

    fn read(json: &str, depth: usize) -> Result<Self, Cause> {
        if depth > MAX_JSONB_DEPTH {
            return Err(format!("is nested more than {MAX_JSONB_DEPTH} deep").into());
        }
        let string = |json| match unescape(json)? {
            text if text.contains('\0') => Err(Cause::from("has a zero byte, which text cannot hold")),
            text => Ok(text.into_owned()),
        };
        Ok(match json.as_bytes().first() {
            Some(b'[') => {
                Self::Array(json::items(json).map(|item| Self::read(item, depth + 1)).collect::<Result<_, _>>()?)
            }
            Some(b'{') => {
                let members = json::members(json).map(|(key, value)| Ok((string(key)?, Self::read(value, depth + 1)?)));
                Self::object(members.collect::<Result<_, Cause>>()?)
            }
            Some(b'"') => Self::String(string(json)?),
            Some(b'n') => Self::Null,
            Some(b't' | b'f') => Self::Boolean(json == "true"),
            _ => Self::Number(Numeric::parse(json)?.into_owned()),
        })
    }

    /// The value of an object's key.
    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        let Self::Object(members) = self else { return None };
        members.binary_search_by(|(known, _)| key_order(known, key)).ok().map(|place| &members[place].1)
    }

    /// The elements of an array. Any other value stands for an array of itself.
    pub(crate) fn as_elements(&self) -> &[Self] {
        match self {
            Self::Array(elements) => elements,
            _ => std::slice::from_ref(self),
        }
    }

    /// What `jsonb_typeof` calls it.
    pub(crate) fn kind(&self) -> &'static str {
        ["null", "string", "number", "boolean", "array", "object"][self.rank()]
    }

    /// The value as PostgreSQL prints it.
    pub(crate) fn to_text(&self) -> String {
        let mut out = Vec::new();
        self.write(&mut out);
        String::from_utf8(out).expect("JSON is written as UTF-8")
    }

    fn write(&self, out: &mut Vec<u8>) {
        let separator = |place| if place > 0 { &b", "[..] } else { b"" };
        match self {
            Self::Null => out.extend(b"null"),
            Self::Boolean(truth) => out.extend(truth.to_string().bytes()),
            Self::Number(number) => out.extend(number.as_str().bytes()),
            Self::String(text) => json::write_string(text, out),
            Self::Array(elements) => {
                out.push(b'[');
                for (place, element) in elements.iter().enumerate() {
                    out.extend(separator(place));
                    element.write(out);
                }
                out.push(b']');
            }
            Self::Object(members) => {
                out.push(b'{');
                for (place, (key, value)) in members.iter().enumerate() {
                    out.extend(separator(place));
                    json::write_string(key, out);
                    out.extend(b": ");
                    value.write(out);
                }
                out.push(b'}');
            }
        }
    }

    /// PostgreSQL's order, in which an empty array at the top is below every scalar.
    pub(crate) fn compare(&self, other: &Self) -> Ordering {
        let is_filled = |json: &Self| !json.as_elements().is_empty();
        is_filled(self).cmp(&is_filled(other)).then_with(|| self.compare_nested(other))
    }

    fn compare_nested(&self, other: &Self) -> Ordering {
        fn pairwise<T>(a: &[T], b: &[T], order: impl Fn(&T, &T) -> Ordering) -> Ordering {
            let first_difference = || a.iter().zip(b).map(|(a, b)| order(a, b)).find(|order| order.is_ne());
            a.len().cmp(&b.len()).then_with(|| first_difference().unwrap_or(Ordering::Equal))
        }
        match (self, other) {
            (Self::Boolean(a), Self::Boolean(b)) => a.cmp(b),
            (Self::Number(a), Self::Number(b)) => a.compare(b),
            (Self::String(a), Self::String(b)) => a.cmp(b),
            (Self::Array(a), Self::Array(b)) => pairwise(a, b, Self::compare_nested),
            (Self::Object(a), Self::Object(b)) => {
                pairwise(a, b, |a, b| a.0.cmp(&b.0).then_with(|| a.1.compare_nested(&b.1)))
            }
            _ => self.rank().cmp(&other.rank()),
        }
    }

    fn rank(&self) -> usize {
        match self {
            Self::Null => 0,
            Self::String(_) => 1,
            Self::Number(_) => 2,
            Self::Boolean(_) => 3,
            Self::Array(_) => 4,
            Self::Object(_) => 5,
        }
    }

    /// `@>`. Only at the top does an array contain a bare scalar. It adds its comparisons to `steps`.
    pub(crate) fn contains(&self, part: &Self, steps: &mut usize) -> Result<bool, Cause> {
        let found = match part {
            Self::Array(_) | Self::Object(_) => self.contains_nested(part, steps),
            _ => self.as_elements().iter().any(|element| element.compare_nested(part).is_eq()),
        };
        if *steps > MAX_CONTAINMENT_STEPS {
            return Err(format!("@> on these JSON values takes more than {MAX_CONTAINMENT_STEPS} steps").into());
        }
        Ok(found)
    }

    fn contains_nested(&self, part: &Self, steps: &mut usize) -> bool {
        *steps += 1;
        match (self, part) {
            _ if *steps > MAX_CONTAINMENT_STEPS => false,
            (Self::Array(elements), Self::Array(parts)) => {
                parts.iter().all(|part| elements.iter().any(|element| element.contains_nested(part, steps)))
            }
            (Self::Object(_), Self::Object(parts)) => {
                parts.iter().all(|(key, part)| self.get(key).is_some_and(|value| value.contains_nested(part, steps)))
            }
            _ => self.compare_nested(part).is_eq(),
        }
    }
}

fn key_order(a: &str, b: &str) -> Ordering {
    (a.len(), a).cmp(&(b.len(), b))
}
