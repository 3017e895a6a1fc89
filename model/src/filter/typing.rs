//! The types of expressions. They have no length or precision, so `==` says whether two are the same type.

use std::fmt;

use crate::types::{IntervalField, Scalar, SqlType};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Type {
    /// Quoted text or NULL, which takes the type that its place calls for.
    Unknown,
    Of(Scalar),
    ArrayOf(Scalar),
    /// In a signature, `anyarray`: all such arguments have exactly the same type.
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

/// PostgreSQL's groups of types. Values of one group can have a common type.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Category {
    Boolean,
    Number,
    Text,
    Moment,
    Interval,
    Array,
    Polymorphic,
    Other,
}

impl Type {
    pub(super) fn of(SqlType { scalar, array }: SqlType) -> Self {
        let scalar = match scalar {
            Scalar::Numeric(_) => Scalar::Numeric(None),
            Scalar::Varchar(_) => Scalar::Varchar(None),
            Scalar::Char(_) => Scalar::Char(None),
            Scalar::Time(_) => Scalar::Time(6),
            Scalar::Timestamp(_) => Scalar::Timestamp(6),
            Scalar::Timestamptz(_) => Scalar::Timestamptz(6),
            Scalar::Interval(..) => Scalar::Interval(IntervalField::Second, 6),
            other => other,
        };
        if array { Self::ArrayOf(scalar) } else { Self::Of(scalar) }
    }

    /// The type itself, or that of its elements.
    pub(super) fn scalar(self) -> Option<Scalar> {
        match self {
            Self::Of(scalar) | Self::ArrayOf(scalar) => Some(scalar),
            _ => None,
        }
    }

    pub(super) fn is_array(self) -> bool {
        matches!(self, Self::ArrayOf(_))
    }

    pub(super) fn category(self) -> Category {
        match self {
            BOOLEAN => Category::Boolean,
            INTERVAL => Category::Interval,
            Self::Of(scalar) if scalar.is_number() => Category::Number,
            Self::Of(scalar) if scalar.is_text() => Category::Text,
            DATE | TIME | TIMESTAMP | TIMESTAMPTZ => Category::Moment,
            Self::Of(_) | Self::Unknown => Category::Other,
            Self::ArrayOf(_) => Category::Array,
            _ => Category::Polymorphic,
        }
    }

    /// Whether it is the type that its category leans to.
    pub(super) fn is_preferred(self) -> bool {
        matches!(self, BOOLEAN | DOUBLE | TEXT | TIMESTAMPTZ | INTERVAL)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self {
            Self::ArrayOf(element) => return write!(f, "{}[]", Self::Of(element)),
            BOOLEAN => "boolean",
            SMALLINT => "smallint",
            INT => "int",
            BIGINT => "bigint",
            NUMERIC => "numeric",
            REAL => "real",
            DOUBLE => "double precision",
            TEXT => "text",
            VARCHAR => "varchar",
            CHAR => "char",
            DATE => "date",
            TIME => "time",
            TIMESTAMP => "timestamp",
            TIMESTAMPTZ => "timestamptz",
            INTERVAL => "interval",
            UUID => "uuid",
            BYTEA => "bytea",
            JSON => "json",
            JSONB => "jsonb",
            Self::Of(Scalar::Enum) => "enum",
            Self::Unknown => "unknown",
            Self::AnyArray | Self::AnyCompatibleArray => "anyarray",
            _ => "any",
        })
    }
}
