//! The types of expressions. They have no length or precision, so `==` says whether two are the same type.

use crate::types::{IntervalField, Scalar};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Type {
    /// Quoted text or NULL, which takes the type that its place calls for.
    Unknown,
    Of(Scalar),
    ArrayOf(Scalar),
    /// In a signature, `anyelement` and `anyarray`: all stand for exactly one type, and for arrays of it.
    AnyElement,
    AnyArray,
    /// In a signature, `anycompatible` and `anycompatiblearray`: the arguments are cast to their common type.
    AnyCompatible,
    AnyCompatibleArray,
    /// In a signature, `anynonarray` as `||` takes it: the function gets the argument cast to text.
    AnyAsText,
    /// In a signature, `"any"` as `concat` takes it: the function gets the argument as it is printed.
    AnyPrinted,
}

pub(crate) const BOOLEAN: Type = Type::Of(Scalar::Boolean);
pub(crate) const SMALLINT: Type = Type::Of(Scalar::SmallInt);
pub(crate) const INT: Type = Type::Of(Scalar::Int);
pub(crate) const BIGINT: Type = Type::Of(Scalar::BigInt);
pub(crate) const NUMERIC: Type = Type::Of(Scalar::Numeric(None));
pub(crate) const REAL: Type = Type::Of(Scalar::Real);
pub(crate) const DOUBLE: Type = Type::Of(Scalar::Double);
pub(crate) const TEXT: Type = Type::Of(Scalar::Text);
pub(crate) const VARCHAR: Type = Type::Of(Scalar::Varchar(None));
pub(crate) const CHAR: Type = Type::Of(Scalar::Char(None));
pub(crate) const DATE: Type = Type::Of(Scalar::Date);
pub(crate) const TIME: Type = Type::Of(Scalar::Time(6));
pub(crate) const TIMESTAMP: Type = Type::Of(Scalar::Timestamp(6));
pub(crate) const TIMESTAMPTZ: Type = Type::Of(Scalar::Timestamptz(6));
pub(crate) const INTERVAL: Type = Type::Of(Scalar::Interval(IntervalField::Second, 6));
pub(crate) const UUID: Type = Type::Of(Scalar::Uuid);
pub(crate) const BYTEA: Type = Type::Of(Scalar::Bytea);
pub(crate) const JSON: Type = Type::Of(Scalar::Json);
pub(crate) const JSONB: Type = Type::Of(Scalar::Jsonb);
pub(crate) const TEXT_ARRAY: Type = Type::ArrayOf(Scalar::Text);
