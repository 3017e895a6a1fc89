//! Where a constant cuts the values of a type. Integers have none between 5 and 6, so `> 5` and `>= 6` are one cut.

use std::{cmp::Ordering, ops::RangeInclusive};

use super::set::{Beside, Cut};
use crate::{types::Scalar, value::Value};

const MICROS_IN_DAY: i128 = 86_400_000_000;

/// The values of a subject.
#[derive(Clone, Debug)]
pub(super) enum Scale {
    /// They can be counted off in order: these are their ranks, and this gives the value of each.
    Ranked(RangeInclusive<i128>, fn(i128) -> Value<'static>),
    /// Nothing is known but their order.
    Ordered,
}

impl Scale {
    pub(crate) const BOOLEAN: Self = Self::Ranked(0..=1, |rank| Value::Boolean(rank == 1));
    /// How one value compares with another.
    pub(crate) const ORDERING: Self = Self::Ranked(-1..=1, |rank| Value::Integer(rank as i64));

    pub(crate) fn of(scalar: Scalar) -> Self {
        let signed = |greatest: i64| -i128::from(greatest) - 1..=greatest.into();
        // A float's bits are in order of size. NaN comes right after infinity, and there is one zero.
        let floats = |infinity: u64| -i128::from(infinity)..=i128::from(infinity) + 1;
        let integer = |rank| Value::Integer(rank as i64);
        match scalar {
            Scalar::Boolean => Self::BOOLEAN,
            Scalar::SmallInt => Self::Ranked(signed(i16::MAX.into()), integer),
            Scalar::Int => Self::Ranked(signed(i32::MAX.into()), integer),
            Scalar::BigInt => Self::Ranked(signed(i64::MAX), integer),
            Scalar::Real => Self::Ranked(floats(f32::INFINITY.to_bits().into()), |rank| {
                Value::Float(f64::from(f32::from_bits(rank.unsigned_abs() as u32)).copysign(rank as f64))
            }),
            Scalar::Double => Self::Ranked(floats(f64::INFINITY.to_bits()), |rank| {
                Value::Float(f64::from_bits(rank.unsigned_abs() as u64).copysign(rank as f64))
            }),
            Scalar::Date => Self::Ranked(signed(i32::MAX.into()), |rank| Value::Date(rank as i32)),
            Scalar::Time(_) => Self::Ranked(0..=MICROS_IN_DAY, |rank| Value::Time(rank as i64)),
            Scalar::Timestamp(_) | Scalar::Timestamptz(_) => {
                Self::Ranked(signed(i64::MAX), |rank| Value::Timestamp(rank as i64))
            }
            Scalar::Uuid => Self::Ranked(i128::MIN..=i128::MAX, |rank| Value::Uuid((rank ^ i128::MIN) as u128)),
            _ => Self::Ordered,
        }
    }

    /// The cuts around the values that equal `constant`. They are the same if the type has no such value.
    pub(crate) fn around<'a>(&self, constant: &'a Value<'a>) -> (Cut<'a>, Cut<'a>) {
        match self {
            Self::Ranked(ranks, value) => {
                let first = |is_past: fn(Ordering) -> bool| {
                    first_rank(ranks, |rank| value(rank).compare(constant).is_some_and(is_past))
                };
                (first(Ordering::is_ge), first(Ordering::is_gt))
            }
            Self::Ordered => {
                let (is_least, is_greatest) = match constant {
                    Value::Text(text) => (text.is_empty(), false),
                    Value::Bytes(bytes) => (bytes.is_empty(), false),
                    Value::Numeric(number) => (number.as_str() == "-Infinity", number.as_str() == "NaN"),
                    _ => (false, false),
                };
                let beside = |after| Cut::Beside(Beside { value: constant, after });
                (if is_least { Cut::Least } else { beside(false) }, if is_greatest { Cut::End } else { beside(true) })
            }
        }
    }
}

/// The cut before the first rank that is past something.
fn first_rank(ranks: &RangeInclusive<i128>, is_past: impl Fn(i128) -> bool) -> Cut<'static> {
    let (mut before, mut past) = (*ranks.start(), *ranks.end());
    if is_past(before) {
        return Cut::Least;
    } else if !is_past(past) {
        return Cut::End;
    }
    while before + 1 < past {
        let middle = before.midpoint(past);
        *(if is_past(middle) { &mut past } else { &mut before }) = middle;
    }
    Cut::Rank(past)
}
