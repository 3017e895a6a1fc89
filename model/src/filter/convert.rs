//! Casts: those in the tables of signatures, and those that work alike for every type.

use std::sync::Arc;

use super::{
    functions::{self, Arguments, MAX_VALUE_BYTES, Signature},
    typing::{BIGINT, BOOLEAN, CHAR, DOUBLE, INT, REAL, SMALLINT, TEXT, Type, VARCHAR},
    work::Work,
};
use crate::{
    diagnostic::quote,
    types::{Scalar, SqlType},
    value::{Array, Cause, Field, Surplus, Value, write_field},
};

/// What a cast does to a value that is not NULL.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Conversion {
    /// The two types hold the value alike.
    Keep,
    Listed(&'static Signature),
    /// The spaces that pad a `char(n)` do not count.
    Unpad,
    /// A `boolean` is printed as `t`, but cast to `true`.
    Spell,
    Print(Type),
    Read(Type),
    /// Applies the type's length or precision.
    Fit(Scalar),
    Each(Box<Conversion>),
}

impl Conversion {
    /// `None` if there is no such cast.
    pub(crate) fn between(from: Type, to: Type) -> Option<Self> {
        let is_text = |own| matches!(own, TEXT | VARCHAR | CHAR);
        Some(match (from, to) {
            _ if from == to => Self::Keep,
            (SMALLINT, INT | BIGINT) | (INT, BIGINT) | (REAL, DOUBLE) => Self::Keep,
            (CHAR, TEXT | VARCHAR) => Self::Unpad,
            (TEXT | VARCHAR | Type::Unknown | Type::Of(Scalar::Enum), _) if is_text(to) => Self::Keep,
            (Type::ArrayOf(from), Type::ArrayOf(to)) => Self::between(Type::Of(from), Type::Of(to))?.for_each(),
            _ if let Some(cast) = functions::cast(from, to) => return cast.run.map(|_| Self::Listed(cast)),
            (BOOLEAN, _) if is_text(to) => Self::Spell,
            _ if is_text(to) => Self::Print(from),
            _ if is_text(from) || from == Type::Unknown => Self::Read(to),
            _ => return None,
        })
    }

    pub(crate) fn for_each(self) -> Self {
        if self == Self::Keep { self } else { Self::Each(Box::new(self)) }
    }

    pub(crate) fn apply(&self, value: &Value<'_>) -> Result<Value<'static>, Cause> {
        Ok(match (self, value) {
            (_, Value::Null) => Value::Null,
            (Self::Listed(Signature { run: Some(run), .. }), _) => {
                run(&Arguments { values: std::slice::from_ref(value), prepared: None, work: &Work::default() })?
                    .into_owned()
            }
            (Self::Unpad, Value::Text(text)) => Value::Text(text.trim_end_matches(' ').to_owned().into()),
            (Self::Spell, Value::Boolean(truth)) => Value::Text(truth.to_string().into()),
            (Self::Print(from), _) => Value::Text(value.to_text(from.scalar().unwrap_or(Scalar::Text)).into()),
            (Self::Read(to), Value::Text(text)) => read(*to, text)?,
            (Self::Fit(scalar), _) => fit(*scalar, value)?,
            (Self::Each(conversion), Value::Array(array)) => {
                let (mut converted, mut bytes) = (Array::clone(array), 0);
                for element in &mut converted.elements {
                    *element = conversion.apply(element)?;
                    bytes += element.size();
                    within_limit(bytes)?;
                }
                Value::Array(Arc::new(converted))
            }
            _ => value.clone().into_owned(),
        })
    }
}

/// Reads `text` as a value of `target`.
pub(super) fn read(target: Type, text: &str) -> Result<Value<'static>, Cause> {
    match target {
        Type::ArrayOf(element) => Array::parse(element, text).map(|array| Value::Array(Arc::new(array))),
        _ => Value::parse(target.scalar().unwrap_or(Scalar::Text), text, Surplus::Dropped).map(Value::into_owned),
    }
    .map_err(|cause| format!("{} {cause}", quote(text)).into())
}

pub(super) fn within_limit(bytes: usize) -> Result<(), Cause> {
    match bytes {
        ..=MAX_VALUE_BYTES => Ok(()),
        _ => Err(format!("a value would be larger than the limit of {} MiB", MAX_VALUE_BYTES >> 20).into()),
    }
}

/// Text is cut short. Any other value is rounded as it would be when published.
fn fit(scalar: Scalar, value: &Value<'_>) -> Result<Value<'static>, Cause> {
    if let (Scalar::Varchar(Some(length)) | Scalar::Char(Some(length)), Value::Text(text)) = (scalar, value) {
        let mut fitted: String = text.chars().take(length).collect();
        if matches!(scalar, Scalar::Char(_)) {
            within_limit(length)?;
            fitted.push_str(&" ".repeat(length - fitted.chars().count()));
        }
        return Ok(Value::Text(fitted.into()));
    }
    let (text, mut json) = (value.to_text(scalar), Vec::new());
    write_field(SqlType { scalar, array: false }, Field::Text(&text), &mut json)
        .and_then(|()| Value::from_json(scalar, &String::from_utf8_lossy(&json)).map(Value::into_owned))
        .map_err(|cause| format!("{} {cause}", quote(&text)).into())
}
