//! Operators, functions and casts of numbers. Integers and floats fail where PostgreSQL's overflow.

use bigdecimal::RoundingMode;

use super::{Arguments, Signature};
use crate::{
    filter::typing::{BIGINT, BOOLEAN, DOUBLE, INT, NUMERIC, REAL, SMALLINT},
    types::Scalar,
    value::{Cause, DIVISION_BY_ZERO, NEGATIVE_ROOT, Numeric, Surplus, Value},
};

type Outcome<'a> = Result<Value<'a>, Cause>;

/// The signatures of one width of integer. `i128` holds any result, which is then checked against the width.
macro_rules! integers {
    ($type:ident, $bits:literal) => {
        &[
            Signature::new("+", &[$type, $type], $type, |a| integer::<$bits>(wide(a, 0)? + wide(a, 1)?)),
            Signature::new("-", &[$type, $type], $type, |a| integer::<$bits>(wide(a, 0)? - wide(a, 1)?)),
            Signature::new("*", &[$type, $type], $type, |a| integer::<$bits>(wide(a, 0)? * wide(a, 1)?)),
            Signature::new("/", &[$type, $type], $type, |a| {
                integer::<$bits>(wide(a, 0)?.checked_div(wide(a, 1)?).ok_or(DIVISION_BY_ZERO)?)
            }),
            Signature::new("%", &[$type, $type], $type, remainder),
            Signature::new("mod", &[$type, $type], $type, remainder),
            Signature::new("+", &[$type], $type, same),
            Signature::new("-", &[$type], $type, |a| integer::<$bits>(-wide(a, 0)?)),
            Signature::new("abs", &[$type], $type, |a| integer::<$bits>(wide(a, 0)?.abs())),
            Signature::cast(&[$type], NUMERIC, |a| Ok(Value::Numeric(a.integer(0)?.into()))).implicit(),
            Signature::cast(&[$type], REAL, |a| Ok(Value::Float((a.integer(0)? as f32).into()))).implicit(),
            Signature::cast(&[$type], DOUBLE, |a| Ok(Value::Float(a.integer(0)? as f64))).implicit(),
            Signature::cast(&[NUMERIC], $type, |a| integer::<$bits>(a.numeric(0)?.to_integer()?)),
            Signature::cast(&[REAL], $type, rounded::<$bits>),
            Signature::cast(&[DOUBLE], $type, rounded::<$bits>),
        ]
    };
}

/// The arithmetic of two floats. Rounding the exact `double precision` result to a `real` gives what `real` arithmetic does.
macro_rules! floats {
    ($left:ident, $right:ident => $result:ident, $narrow:literal) => {
        &[
            Signature::new("+", &[$left, $right], $result, |a| float::<$narrow>(a, a.float(0)? + a.float(1)?, true)),
            Signature::new("-", &[$left, $right], $result, |a| float::<$narrow>(a, a.float(0)? - a.float(1)?, true)),
            Signature::new("*", &[$left, $right], $result, product::<$narrow>),
            Signature::new("/", &[$left, $right], $result, quotient::<$narrow>),
        ]
    };
}

pub(super) const TABLES: [&[Signature]; 8] = [
    integers!(SMALLINT, 16),
    integers!(INT, 32),
    integers!(BIGINT, 64),
    floats!(REAL, REAL => REAL, true),
    floats!(REAL, DOUBLE => DOUBLE, false),
    floats!(DOUBLE, REAL => DOUBLE, false),
    floats!(DOUBLE, DOUBLE => DOUBLE, false),
    OTHERS,
];

const OTHERS: &[Signature] = &[
    Signature::new("+", &[REAL], REAL, same),
    Signature::new("+", &[DOUBLE], DOUBLE, same),
    Signature::new("-", &[REAL], REAL, |a| mapped(a, |x| -x)),
    Signature::new("-", &[DOUBLE], DOUBLE, |a| mapped(a, |x| -x)),
    Signature::new("abs", &[REAL], REAL, |a| mapped(a, f64::abs)),
    Signature::new("abs", &[DOUBLE], DOUBLE, |a| mapped(a, f64::abs)),
    Signature::new("sign", &[DOUBLE], DOUBLE, |a| mapped(a, |x| f64::from(i8::from(x > 0.0) - i8::from(x < 0.0)))),
    Signature::new("round", &[DOUBLE], DOUBLE, |a| mapped(a, f64::round_ties_even)),
    Signature::new("trunc", &[DOUBLE], DOUBLE, |a| mapped(a, f64::trunc)),
    Signature::new("ceil", &[DOUBLE], DOUBLE, |a| mapped(a, f64::ceil)),
    Signature::new("ceiling", &[DOUBLE], DOUBLE, |a| mapped(a, f64::ceil)),
    Signature::new("floor", &[DOUBLE], DOUBLE, |a| mapped(a, f64::floor)),
    Signature::new("sqrt", &[DOUBLE], DOUBLE, |a| {
        if a.float(0)? < 0.0 { Err(NEGATIVE_ROOT.into()) } else { mapped(a, f64::sqrt) }
    }),
    Signature::new("^", &[DOUBLE, DOUBLE], DOUBLE, power),
    Signature::new("power", &[DOUBLE, DOUBLE], DOUBLE, power),
    Signature::new("pow", &[DOUBLE, DOUBLE], DOUBLE, power),
    // The digits that these keep differ between versions of PostgreSQL.
    Signature::refused("^", &[NUMERIC, NUMERIC], NUMERIC),
    Signature::refused("power", &[NUMERIC, NUMERIC], NUMERIC),
    Signature::refused("pow", &[NUMERIC, NUMERIC], NUMERIC),
    Signature::new("+", &[NUMERIC, NUMERIC], NUMERIC, |a| exact(a.numeric(0)?.plus(a.numeric(1)?))),
    Signature::new("-", &[NUMERIC, NUMERIC], NUMERIC, |a| exact(a.numeric(0)?.plus(&a.numeric(1)?.negated()))),
    Signature::new("*", &[NUMERIC, NUMERIC], NUMERIC, |a| exact(a.numeric(0)?.times(a.numeric(1)?))),
    Signature::new("/", &[NUMERIC, NUMERIC], NUMERIC, |a| exact(a.numeric(0)?.divided_by(a.numeric(1)?))),
    Signature::new("div", &[NUMERIC, NUMERIC], NUMERIC, |a| exact(a.numeric(0)?.whole_quotient(a.numeric(1)?))),
    Signature::new("%", &[NUMERIC, NUMERIC], NUMERIC, |a| exact(a.numeric(0)?.remainder(a.numeric(1)?))),
    Signature::new("mod", &[NUMERIC, NUMERIC], NUMERIC, |a| exact(a.numeric(0)?.remainder(a.numeric(1)?))),
    Signature::new("+", &[NUMERIC], NUMERIC, same),
    Signature::new("-", &[NUMERIC], NUMERIC, |a| exact(Ok(a.numeric(0)?.negated()))),
    Signature::new("abs", &[NUMERIC], NUMERIC, |a| exact(Ok(a.numeric(0)?.abs()))),
    Signature::new("sign", &[NUMERIC], NUMERIC, |a| exact(Ok(a.numeric(0)?.sign()))),
    Signature::new("sqrt", &[NUMERIC], NUMERIC, |a| exact(a.numeric(0)?.root())),
    Signature::new("round", &[NUMERIC], NUMERIC, |a| exact(a.numeric(0)?.rounded(0, RoundingMode::HalfUp))),
    Signature::new("round", &[NUMERIC, INT], NUMERIC, |a| {
        exact(a.numeric(0)?.rounded(a.integer(1)?, RoundingMode::HalfUp))
    }),
    Signature::new("trunc", &[NUMERIC], NUMERIC, |a| exact(a.numeric(0)?.rounded(0, RoundingMode::Down))),
    Signature::new("trunc", &[NUMERIC, INT], NUMERIC, |a| {
        exact(a.numeric(0)?.rounded(a.integer(1)?, RoundingMode::Down))
    }),
    Signature::new("ceil", &[NUMERIC], NUMERIC, |a| exact(a.numeric(0)?.rounded(0, RoundingMode::Ceiling))),
    Signature::new("ceiling", &[NUMERIC], NUMERIC, |a| exact(a.numeric(0)?.rounded(0, RoundingMode::Ceiling))),
    Signature::new("floor", &[NUMERIC], NUMERIC, |a| exact(a.numeric(0)?.rounded(0, RoundingMode::Floor))),
    Signature::cast(&[SMALLINT], INT, same).implicit(),
    Signature::cast(&[SMALLINT], BIGINT, same).implicit(),
    Signature::cast(&[INT], BIGINT, same).implicit(),
    Signature::cast(&[REAL], DOUBLE, same).implicit(),
    Signature::cast(&[INT], SMALLINT, |a| integer::<16>(wide(a, 0)?)),
    Signature::cast(&[BIGINT], SMALLINT, |a| integer::<16>(wide(a, 0)?)),
    Signature::cast(&[BIGINT], INT, |a| integer::<32>(wide(a, 0)?)),
    Signature::cast(&[DOUBLE], REAL, |a| float::<true>(a, a.float(0)?, a.float(0)? == 0.0)),
    Signature::cast(&[NUMERIC], REAL, |a| approximate(a, Scalar::Real)).implicit(),
    Signature::cast(&[NUMERIC], DOUBLE, |a| approximate(a, Scalar::Double)).implicit(),
    Signature::cast(&[REAL], NUMERIC, |a| exact(Numeric::of_float(a.float(0)?, 6))),
    Signature::cast(&[DOUBLE], NUMERIC, |a| exact(Numeric::of_float(a.float(0)?, 15))),
    Signature::cast(&[INT], BOOLEAN, |a| Ok(Value::Boolean(a.integer(0)? != 0))),
    Signature::cast(&[BOOLEAN], INT, |a| Ok(Value::Integer(a.boolean(0)?.into()))),
];

fn same<'a>(a: &Arguments<'a>) -> Outcome<'a> {
    Ok(a.values[0].borrowed())
}

fn wide(a: &Arguments<'_>, place: usize) -> Result<i128, Cause> {
    a.integer(place).map(i128::from)
}

fn integer<const BITS: u32>(number: i128) -> Outcome<'static> {
    if (-(1 << (BITS - 1))..1 << (BITS - 1)).contains(&number) {
        return Ok(Value::Integer(number as i64));
    }
    Err(Cause::Borrowed(match BITS {
        16 => "smallint out of range",
        32 => "integer out of range",
        _ => "bigint out of range",
    }))
}

fn remainder<'a>(a: &Arguments<'a>) -> Outcome<'a> {
    integer::<64>(wide(a, 0)?.checked_rem(wide(a, 1)?).ok_or(DIVISION_BY_ZERO)?)
}

fn rounded<'a, const BITS: u32>(a: &Arguments<'a>) -> Outcome<'a> {
    let number = a.float(0)?;
    integer::<BITS>(if number.is_nan() { i128::MAX } else { number.round_ties_even() as i128 })
}

fn exact(number: Result<Numeric<'static>, Cause>) -> Outcome<'static> {
    number.map(Value::Numeric)
}

fn approximate<'a>(a: &Arguments<'a>, float: Scalar) -> Outcome<'a> {
    Value::parse(float, a.numeric(0)?.as_str(), Surplus::Dropped)
        .map_err(|_| "a numeric is out of range for a floating-point type".into())
}

fn mapped(a: &Arguments<'_>, function: fn(f64) -> f64) -> Outcome<'static> {
    Ok(Value::Float(function(a.float(0)?)))
}

/// A result may be infinite only if an argument is.
fn float<const NARROW: bool>(a: &Arguments<'_>, result: f64, may_be_zero: bool) -> Outcome<'static> {
    let result = if NARROW { f64::from(result as f32) } else { result };
    if result.is_infinite() && !a.values.iter().any(|value| matches!(value, Value::Float(x) if x.is_infinite())) {
        Err("value out of range: overflow".into())
    } else if result == 0.0 && !may_be_zero {
        Err("value out of range: underflow".into())
    } else {
        Ok(Value::Float(result))
    }
}

fn product<'a, const NARROW: bool>(a: &Arguments<'a>) -> Outcome<'a> {
    let (x, y) = (a.float(0)?, a.float(1)?);
    float::<NARROW>(a, x * y, x == 0.0 || y == 0.0)
}

fn quotient<'a, const NARROW: bool>(a: &Arguments<'a>) -> Outcome<'a> {
    let (x, y) = (a.float(0)?, a.float(1)?);
    if y == 0.0 && !x.is_nan() {
        return Err(DIVISION_BY_ZERO.into());
    }
    float::<NARROW>(a, x / y, x == 0.0 || y.is_infinite())
}

fn power<'a>(a: &Arguments<'a>) -> Outcome<'a> {
    let (base, exponent) = (a.float(0)?, a.float(1)?);
    if base == 0.0 && exponent < 0.0 {
        return Err("zero raised to a negative power is undefined".into());
    }
    if base < 0.0 && exponent.floor() < exponent {
        return Err("a negative number raised to a power that is not whole is undefined".into());
    }
    float::<false>(a, base.powf(exponent), base == 0.0 || base.is_infinite() || exponent.is_infinite())
}
