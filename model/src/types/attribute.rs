//! One attribute of a type, and lists of them as SQL writes them. What a database defines is never refused.

use std::{fmt, ops::Range};

use serde::{Deserialize, Serialize};

use super::{MAX_ATTRIBUTES, MAX_NAME_BYTES, Scalar, SqlType, TypeError, sql_type::UnknownType};
use crate::{
    diagnostic::{point_at, quote},
    json,
};

/// The most bytes in the name of an attribute's type, which may have a schema, quotes and a modifier.
const MAX_TYPE_BYTES: usize = 1024;

/// A name and a PostgreSQL type.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Definition")]
pub struct Attribute {
    name: String,
    #[serde(rename = "type")]
    type_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) base: Option<String>,
    #[serde(skip)]
    pub(crate) sql_type: SqlType,
    /// The name as a JSON string.
    #[serde(skip)]
    pub(crate) json_name: Vec<u8>,
}

#[derive(Deserialize)]
struct Definition {
    name: String,
    #[serde(rename = "type")]
    type_name: String,
    base: Option<String>,
}

impl Attribute {
    /// An attribute of a built-in type, or of one written as `schema.name`.
    pub fn new(name: &str, type_name: &str) -> Result<Self, TypeError> {
        Self::with_base(name, type_name, None)
    }

    /// Attributes as SQL writes them: `a int, b text`.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, TypeError> {
        entries(text).take(MAX_ATTRIBUTES + 1).collect()
    }

    /// An attribute whose type, if it has a `base`, is a database's own.
    pub(crate) fn with_base(name: &str, type_name: &str, base: Option<&str>) -> Result<Self, TypeError> {
        Definition { name: name.into(), type_name: type_name.into(), base: base.map(Into::into) }.try_into()
    }

    /// The attribute's name, in the letter case of its definition.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The canonical name of its type, such as `int` or `varchar(20)[]`.
    pub fn type_name(&self) -> &str {
        &self.type_name
    }

    fn build(Definition { name, type_name, base }: Definition) -> Result<Self, UnknownType> {
        if type_name.len().max(base.as_ref().map_or(0, String::len)) > MAX_TYPE_BYTES {
            let hint = format!("it may have {MAX_TYPE_BYTES} bytes");
            return Err(UnknownType { message: "the name of the type is too long".into(), hint });
        }
        let (sql_type, type_name, base) = match base {
            None => SqlType::parse(&type_name).map(|(sql_type, name)| (sql_type, name, None))?,
            Some(base) => {
                let (mut sql_type, base) = SqlType::parse(&base).unwrap_or_else(|_| {
                    let scalar = if base.trim_end_matches("[]") == "enum" { Scalar::Enum } else { Scalar::Other };
                    (SqlType { scalar, array: base.ends_with("[]") }, base)
                });
                sql_type.array |= type_name.ends_with("[]");
                (sql_type, type_name, Some(base))
            }
        };
        let mut json_name = Vec::new();
        json::write_string(&name, &mut json_name);
        Ok(Self { name, type_name, base, sql_type, json_name })
    }

    /// Whether this attribute can take over from `earlier` without breaking its readers.
    pub(super) fn holds(&self, earlier: &Self) -> bool {
        (self.type_name == earlier.type_name && self.sql_type == earlier.sql_type)
            || self.sql_type.holds(earlier.sql_type)
    }
}

/// The attribute as it is written in a list: `id int`.
impl fmt::Display for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.name.chars().all(|c| c.is_alphanumeric() || c == '_') {
            return write!(f, "{} {}", self.name, self.type_name);
        }
        write!(f, "\"{}\" {}", self.name.replace('"', "\"\""), self.type_name)
    }
}

impl TryFrom<Definition> for Attribute {
    type Error = TypeError;

    fn try_from(definition: Definition) -> Result<Self, TypeError> {
        check_name(&definition.name).map_err(TypeError)?;
        let name = quote(&definition.name);
        Self::build(definition)
            .map_err(|error| TypeError(format!("attribute {name}: {}; {}", error.message, error.hint)))
    }
}

fn check_name(name: &str) -> Result<(), String> {
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.contains('\0') {
        return Err(format!(
            "{} cannot name an attribute: a name has 1 to {MAX_NAME_BYTES} bytes, none of them zero",
            quote(name)
        ));
    }
    Ok(())
}

/// Reads a list such as `a int, "b c" numeric(10,2)`.
fn entries(text: &str) -> impl Iterator<Item = Result<Attribute, TypeError>> {
    let text = text.trim_start_matches('\u{feff}');
    split_list(text).map(|span| {
        let refuse = |message: &str, span, hint: &str| TypeError(point_at(message, text, span, hint));
        let entry = text[span.clone()].trim_start();
        let start = span.end - entry.len();
        let entry = entry.trim_end();
        let whole = start..start + entry.len();
        let (name, rest) =
            split_name(entry).map_err(|message| refuse(message, whole.clone(), "write it like: id int"))?;
        check_name(&name).map_err(|message| refuse(&message, whole.clone(), ""))?;
        let type_name = rest.trim_start();
        if type_name.is_empty() {
            return Err(refuse(
                &format!("attribute {} has no type", quote(&name)),
                whole,
                "add one, such as int or text",
            ));
        }
        Attribute::build(Definition { name, type_name: type_name.into(), base: None }).map_err(|error| {
            let hint = if type_name.contains(';') { "separate attributes with commas" } else { &error.hint };
            refuse(&error.message, whole.end - type_name.len()..whole.end, hint)
        })
    })
}

/// The places of the entries between commas that are outside quotes and parentheses.
fn split_list(text: &str) -> impl Iterator<Item = Range<usize>> {
    let (mut quoted, mut depth, mut start) = (false, 0_usize, 0);
    let commas = text.bytes().enumerate().filter_map(move |(at, byte)| {
        match byte {
            b'"' => quoted = !quoted,
            b'(' if !quoted => depth += 1,
            b')' if !quoted => depth = depth.saturating_sub(1),
            _ => {}
        }
        (byte == b',' && !quoted && depth == 0).then_some(at)
    });
    let last = (!text.trim().is_empty()).then_some(text.len());
    commas.chain(last).map(move |end| std::mem::replace(&mut start, end + 1)..end)
}

fn split_name(entry: &str) -> Result<(String, &str), &'static str> {
    let Some(mut rest) = entry.strip_prefix('"') else {
        let (name, rest) = entry.split_at(entry.find(char::is_whitespace).unwrap_or(entry.len()));
        if name.is_empty() {
            return Err("an attribute is missing here");
        }
        if name.chars().any(|c| c.is_ascii() && !c.is_ascii_alphanumeric() && c != '_' && c != '$') {
            return Err("a name with punctuation needs double quotes, and a space comes before its type");
        }
        return Ok((name.into(), rest));
    };
    let mut name = String::new();
    loop {
        let (part, after) = rest.split_once('"').ok_or("this name lacks its closing quote")?;
        name.push_str(part);
        match after.strip_prefix('"') {
            Some(more) => rest = more,
            None => return Ok((name, after)),
        }
        name.push('"');
    }
}
