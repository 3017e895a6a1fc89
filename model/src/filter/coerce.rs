//! PostgreSQL's rules for which types can meet in a comparison, and what happens to each side first.

use std::borrow::Cow;

use crate::{
    types::Scalar,
    value::{Cause, Surplus, Value},
};

/// A change that a value undergoes before it is compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Conversion {
    ToReal,
    ToDouble,
    /// The spaces that pad a `char(n)` do not count.
    Unpad,
}

/// What happens to a value of type `own` before it is compared with one of type `other`.
pub(super) fn before_comparing(own: Scalar, other: Scalar) -> Option<Conversion> {
    use Scalar::*;
    match (own, other) {
        (SmallInt | Int | BigInt | Numeric(_), Real | Double) => Some(Conversion::ToDouble),
        (Char(_), _) | (Varchar(_), Char(_)) => Some(Conversion::Unpad),
        _ => None,
    }
}

/// What happens to a constant of type `own` when it joins a list of type `list`.
pub(super) fn on_joining(own: Scalar, list: Scalar) -> Option<Conversion> {
    match (own, list) {
        (Scalar::SmallInt | Scalar::Int | Scalar::BigInt | Scalar::Numeric(_), Scalar::Real) => {
            Some(Conversion::ToReal)
        }
        (Scalar::Text, Scalar::Char(_)) => Some(Conversion::Unpad),
        _ => before_comparing(own, list),
    }
}

/// The type that holds values of both, as for the items of an `IN` list. `None` if the two cannot be compared.
pub(super) fn common(first: Scalar, second: Scalar) -> Option<Scalar> {
    let rank = |scalar| match scalar {
        Scalar::Int | Scalar::Timestamp(_) => 1,
        Scalar::BigInt | Scalar::Timestamptz(_) => 2,
        Scalar::Numeric(_) => 3,
        Scalar::Real => 4,
        Scalar::Double => 5,
        _ => 0,
    };
    let families = [Scalar::is_number, Scalar::is_text, Scalar::has_date];
    let related = families.iter().any(|has| has(first) && has(second))
        || std::mem::discriminant(&first) == std::mem::discriminant(&second);
    related.then_some(if rank(second) > rank(first) { second } else { first })
}

impl Conversion {
    pub fn apply(self, value: Value<'_>) -> Result<Value<'_>, Cause> {
        let float = if self == Self::ToReal { Scalar::Real } else { Scalar::Double };
        Ok(match (self, value) {
            (Self::ToReal, Value::Integer(number)) => Value::Float((number as f32).into()),
            (Self::ToDouble, Value::Integer(number)) => Value::Float(number as f64),
            (Self::ToReal | Self::ToDouble, Value::Numeric(number)) => {
                Value::parse(float, number.as_str(), Surplus::Dropped)?.into_owned()
            }
            (Self::Unpad, Value::Text(Cow::Borrowed(text))) => Value::Text(text.trim_end_matches(' ').into()),
            (Self::Unpad, Value::Text(text)) => Value::Text(text.trim_end_matches(' ').to_owned().into()),
            (_, value) => value,
        })
    }
}
