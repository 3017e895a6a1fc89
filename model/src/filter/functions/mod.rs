//! Every operator, function and cast of the language, as tables of signatures. Each is a pure function of its arguments.
//!
//! To add one, put a [`Signature`] in the table of its topic, under PostgreSQL's name and with PostgreSQL's argument
//! types, and give it a production in the differential test:
//!
//! ```text
//! Signature::new("length", &[TEXT], INT, |a| Ok(Value::Integer(a.text(0)?.chars().count() as i64))),
//! Signature::cast(&[DATE], TIMESTAMP, date_to_timestamp).implicit(),
//! ```
//!
//! The binder chooses among overloads as PostgreSQL does, and casts the arguments. So an overload that PostgreSQL would
//! choose must be listed even if it is not implemented, with [`Signature::refused`]. Special syntax has these names:
//!
//! | Syntax | Signature |
//! |---|---|
//! | `LIKE`, `ILIKE` | `~~`, `~~*`, under `NOT` if negated. `!~`, `!~*`, `!~~` and `!~~*` are `NOT` of the plain operator |
//! | `ESCAPE e` | The pattern is `like_escape(pattern, e)` |
//! | `EXTRACT(f FROM x)`, `x AT TIME ZONE z` | `extract('f', x)`, `timezone(z, x)` |
//! | `POSITION(a IN b)`, `SUBSTRING`, `TRIM` | `position(b, a)`, `substring`, and `btrim`, `ltrim` or `rtrim` |
//! | `j[k]` on `jsonb` | `#>` |
//!
//! Comparisons, `ANY`, `ALL`, `ARRAY[…]`, subscripts of arrays, casts to and from text, casts between arrays, and lengths
//! and precisions in casts are not in the tables: they work for every type.

mod array;
pub(super) mod json;
mod number;
pub(super) mod pattern;
mod text;
mod time;
mod time_fields;
mod time_zones;

use std::{
    any::Any,
    collections::BTreeMap,
    fmt,
    hash::{Hash, Hasher},
    sync::{Arc, LazyLock},
};

use super::{typing::Type, work::Work};
use crate::value::{Cause, Value};

/// The longest text that an expression may make.
pub(crate) const MAX_VALUE_BYTES: usize = 4 << 20;

const TABLES: [&[Signature]; 5] =
    [text::SIGNATURES, pattern::SIGNATURES, time::SIGNATURES, array::SIGNATURES, json::SIGNATURES];

/// The name of every cast.
pub(crate) const CAST: &str = "::";

/// A failure is a whole message, such as "division by zero".
pub(crate) type Run = for<'a> fn(&Arguments<'a>) -> Result<Value<'a>, Cause>;

/// Gets each argument that is a constant, which is never NULL if the function is strict. A failure refuses the filter.
pub(crate) type Prepare = fn(&[Option<&Value<'_>>]) -> Result<Option<Prepared>, Cause>;

/// What a function has worked out from its constant arguments, such as a compiled pattern.
pub(crate) type Prepared = Arc<dyn Any + Send + Sync>;

/// One overload of an operator or function, or one cast.
pub(crate) struct Signature {
    pub name: &'static str,
    pub arguments: &'static [Type],
    pub result: Type,
    /// A NULL argument gives NULL without a call.
    pub strict: bool,
    /// The last argument may be repeated.
    pub variadic: bool,
    /// A cast that is applied without being written.
    pub implicit: bool,
    /// `None` for an overload that PostgreSQL has and filters refuse.
    pub run: Option<Run>,
    pub prepare: Option<Prepare>,
}

/// The values that a function is called with. They have the types of its signature.
pub(crate) struct Arguments<'a> {
    pub values: &'a [Value<'a>],
    pub prepared: Option<&'a Prepared>,
    /// Going through the values once is paid for already.
    pub work: &'a Work,
}

/// All signatures.
pub(crate) fn all() -> impl Iterator<Item = &'static Signature> {
    number::TABLES.into_iter().chain(TABLES).flatten()
}

/// The overloads of an operator or function.
pub(super) fn named(name: &str) -> &'static [&'static Signature] {
    static BY_NAME: LazyLock<BTreeMap<&str, Vec<&Signature>>> = LazyLock::new(|| {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        all().for_each(|signature| by_name.entry(signature.name).or_default().push(signature));
        by_name
    });
    BY_NAME.get(name).map_or(&[], Vec::as_slice)
}

pub(super) fn cast(from: Type, to: Type) -> Option<&'static Signature> {
    static CASTS: LazyLock<&[&Signature]> = LazyLock::new(|| named(CAST));
    CASTS.iter().copied().find(|cast| cast.result == to && cast.arguments == [from])
}

impl Signature {
    pub(crate) const fn new(name: &'static str, arguments: &'static [Type], result: Type, run: Run) -> Self {
        Self { run: Some(run), ..Self::refused(name, arguments, result) }
    }

    pub(crate) const fn refused(name: &'static str, arguments: &'static [Type], result: Type) -> Self {
        Self { name, arguments, result, strict: true, variadic: false, implicit: false, run: None, prepare: None }
    }

    pub(crate) const fn cast(from: &'static [Type; 1], to: Type, run: Run) -> Self {
        Self::new(CAST, from, to, run)
    }

    pub(crate) const fn implicit(self) -> Self {
        Self { implicit: true, ..self }
    }

    pub(crate) const fn called_on_null(self) -> Self {
        Self { strict: false, ..self }
    }

    pub(crate) const fn variadic(self) -> Self {
        Self { variadic: true, ..self }
    }

    pub(crate) const fn prepared_by(self, prepare: Prepare) -> Self {
        Self { prepare: Some(prepare), ..self }
    }
}

impl PartialEq for Signature {
    fn eq(&self, other: &Self) -> bool {
        (self.name, self.arguments, self.result) == (other.name, other.arguments, other.result)
    }
}

impl Eq for Signature {}

impl Hash for Signature {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl fmt::Debug for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?} -> {:?}", self.name, self.arguments, self.result)
    }
}

/// Defines the method that gives the argument at a place, if it is of the variant.
macro_rules! accessors {
    ($($method:ident: $variant:ident($inner:ident) -> $type:ty = $result:expr;)*) => {$(
        pub(crate) fn $method(&self, place: usize) -> Result<$type, Cause> {
            match self.values.get(place) {
                Some(Value::$variant($inner)) => Ok($result),
                _ => Err(concat!("a function got an argument that is not ", stringify!($method)).into()),
            }
        }
    )*};
}

impl<'a> Arguments<'a> {
    accessors! {
        boolean: Boolean(truth) -> bool = *truth;
        integer: Integer(number) -> i64 = *number;
        numeric: Numeric(number) -> &'a crate::value::Numeric<'a> = number;
        float: Float(number) -> f64 = *number;
        text: Text(text) -> &'a str = text;
        date: Date(days) -> i32 = *days;
        time: Time(micros) -> i64 = *micros;
        timestamp: Timestamp(micros) -> i64 = *micros;
        interval: Interval(interval) -> crate::value::Interval = *interval;
        bytes: Bytes(bytes) -> &'a [u8] = bytes;
        array: Array(array) -> &'a crate::value::Array = array;
        jsonb: Jsonb(json) -> &'a crate::value::Jsonb = json;
    }

    /// What the signature's [`Prepare`] made, if it made anything.
    pub(crate) fn prepared<T: Any>(&self) -> Option<&'a T> {
        self.prepared?.downcast_ref()
    }
}
