//! Exact arithmetic on `numeric`, with as many digits after the point as PostgreSQL keeps.

use bigdecimal::{BigDecimal, RoundingMode, Signed, num_bigint::BigInt};

use super::{
    Cause, Numeric,
    numeric::{split_point, split_sign},
};

pub(crate) const DIVISION_BY_ZERO: &str = "division by zero";
pub(crate) const NEGATIVE_ROOT: &str = "cannot take the square root of a negative number";

/// The time of an operation grows with the square of this.
const MAX_DIGITS: usize = 2000;
/// A quotient or root has at least this many significant digits, and at most so many after the point.
const SIGNIFICANT_DIGITS: i64 = 16;
const MAX_INEXACT_SCALE: i64 = 1000;

type Outcome = Result<Numeric<'static>, Cause>;

impl From<i64> for Numeric<'static> {
    fn from(number: i64) -> Self {
        Self(number.to_string().into())
    }
}

impl Numeric<'_> {
    /// The float, rounded to so many significant digits.
    pub(crate) fn of_float(number: f64, digits: usize) -> Outcome {
        if !number.is_finite() || number == 0.0 {
            return Ok(special(number));
        }
        let rounded: BigDecimal = format!("{number:.*e}", digits - 1).parse().map_err(|_| "not a number")?;
        Ok(Numeric::printed(&rounded.normalized()))
    }

    /// The nearest integer, or one that is out of the range of every integer type.
    pub(crate) fn to_integer(&self) -> Result<i128, Cause> {
        if !self.is_finite() {
            return Err(format!("cannot convert {} to an integer", self.as_str()).into());
        }
        Ok(self.rounded(0, RoundingMode::HalfUp)?.as_str().parse().unwrap_or(i128::MAX))
    }

    pub(crate) fn negated(&self) -> Numeric<'static> {
        if self.class() > 0.0 { Numeric(format!("-{}", self.as_str()).into()) } else { self.abs() }
    }

    pub(crate) fn abs(&self) -> Numeric<'static> {
        Numeric(split_sign(self.as_str()).1.to_owned().into())
    }

    pub(crate) fn sign(&self) -> Numeric<'static> {
        let class = self.class();
        if class.is_nan() { special(class) } else { Numeric::from(class.clamp(-1.0, 1.0) as i64) }
    }

    pub(crate) fn plus(&self, other: &Numeric<'_>) -> Outcome {
        if !self.is_finite() || !other.is_finite() {
            return Ok(special(self.class() + other.class()));
        }
        let scale = self.scale().max(other.scale());
        Ok(scaled(self.digits(scale)? + other.digits(scale)?, scale))
    }

    pub(crate) fn times(&self, other: &Numeric<'_>) -> Outcome {
        if !self.is_finite() || !other.is_finite() {
            return Ok(special(self.class() * other.class()));
        }
        Ok(scaled(self.digits(self.scale())? * other.digits(other.scale())?, self.scale() + other.scale()))
    }

    pub(crate) fn divided_by(&self, divisor: &Numeric<'_>) -> Outcome {
        let ((weight, first), (divisor_weight, divisor_first)) = (self.leading_group(), divisor.leading_group());
        let weight = weight - divisor_weight - i64::from(first <= divisor_first);
        let scale = (SIGNIFICANT_DIGITS - 4 * weight).max(self.scale()).max(divisor.scale()).min(MAX_INEXACT_SCALE);
        self.quotient(divisor, scale + 1)?.rounded_if_finite(divisor, scale)
    }

    pub(crate) fn whole_quotient(&self, divisor: &Numeric<'_>) -> Outcome {
        self.quotient(divisor, 0)
    }

    pub(crate) fn remainder(&self, divisor: &Numeric<'_>) -> Outcome {
        self.check_divisor(divisor)?;
        if !self.is_finite() || divisor.class().is_nan() {
            return Ok(special(f64::NAN));
        }
        if !divisor.is_finite() {
            return Ok(self.clone().into_owned());
        }
        let scale = self.scale().max(divisor.scale());
        Ok(scaled(self.digits(scale)? % divisor.digits(scale)?, scale))
    }

    pub(crate) fn root(&self) -> Outcome {
        if self.class() < 0.0 {
            return Err(NEGATIVE_ROOT.into());
        }
        if !self.is_finite() {
            return Ok(special(self.class()));
        }
        let scale = (SIGNIFICANT_DIGITS - 2 * self.leading_group().0 - 1).max(self.scale()).min(MAX_INEXACT_SCALE);
        scaled(self.digits(2 * (scale + 1))?.sqrt(), scale + 1).rounded(scale, RoundingMode::HalfUp)
    }

    /// With a negative `scale`, that many digits before the point become zeros.
    pub(crate) fn rounded(&self, scale: i64, mode: RoundingMode) -> Outcome {
        if !self.is_finite() {
            return Ok(special(self.class()));
        }
        if scale > MAX_DIGITS as i64 {
            return Err(too_long());
        }
        let number = BigDecimal::new(self.digits(self.scale())?, self.scale());
        Ok(Numeric::printed(&number.with_scale_round(scale.max(-1 - MAX_DIGITS as i64), mode)))
    }

    /// A number that is divided by an infinity gives a plain zero.
    fn rounded_if_finite(self, divisor: &Numeric<'_>, scale: i64) -> Outcome {
        self.rounded(if divisor.is_finite() { scale } else { 0 }, RoundingMode::HalfUp)
    }

    /// The quotient, cut off after `scale` digits.
    fn quotient(&self, divisor: &Numeric<'_>, scale: i64) -> Outcome {
        self.check_divisor(divisor)?;
        if !self.is_finite() || !divisor.is_finite() {
            return Ok(special(self.class() / divisor.class()));
        }
        Ok(scaled(self.digits(divisor.scale() + scale)? / divisor.digits(divisor.scale())?, scale))
    }

    fn check_divisor(&self, divisor: &Numeric<'_>) -> Result<(), Cause> {
        if divisor.class() == 0.0 && !self.class().is_nan() { Err(DIVISION_BY_ZERO.into()) } else { Ok(()) }
    }

    fn is_finite(&self) -> bool {
        self.as_str().ends_with(|c: char| c.is_ascii_digit())
    }

    /// The number if it is NaN or infinite, or else its sign. Floats have the same rules for such values.
    fn class(&self) -> f64 {
        match self.as_str() {
            text if !self.is_finite() => text.parse().unwrap_or(f64::NAN),
            text if text.starts_with('-') => -1.0,
            text => f64::from(u8::from(text.contains(|c| matches!(c, '1'..='9')))),
        }
    }

    fn scale(&self) -> i64 {
        split_point(self.as_str()).1.len() as i64
    }

    /// The number times ten to the power `scale`, without what is then left after the point.
    fn digits(&self, scale: i64) -> Result<BigInt, Cause> {
        if self.as_str().len() > MAX_DIGITS {
            return Err(too_long());
        }
        let (whole, fraction) = split_point(self.as_str());
        let scale = scale as usize;
        format!("{whole}{fraction:0<scale$.scale$}").parse().map_err(|_| "not a number".into())
    }

    /// PostgreSQL holds digits in groups of four, counted from the point, and estimates a result's size from the place
    /// and the value of the first group that is not zero.
    fn leading_group(&self) -> (i64, u32) {
        let (whole, fraction) = split_point(split_sign(self.as_str()).1);
        let digits = || whole.chars().chain(fraction.chars());
        let Some(zeros) = digits().position(|digit| digit != '0') else { return (0, 0) };
        let exponent = whole.len() as i64 - zeros as i64 - 1;
        let group = digits().skip(zeros).chain(['0'; 3]).take(exponent.rem_euclid(4) as usize + 1);
        (exponent.div_euclid(4), group.fold(0, |value, digit| value * 10 + digit.to_digit(10).unwrap_or(0)))
    }
}

/// NaN, an infinity or zero.
fn special(class: f64) -> Numeric<'static> {
    Numeric(Cause::Borrowed(match class {
        f64::INFINITY => "Infinity",
        f64::NEG_INFINITY => "-Infinity",
        _ if class.is_nan() => "NaN",
        _ => "0",
    }))
}

fn scaled(digits: BigInt, scale: i64) -> Numeric<'static> {
    let (sign, scale) = (if digits.is_negative() { "-" } else { "" }, scale as usize);
    let text = format!("{:0>1$}", digits.magnitude().to_string(), scale + 1);
    let (whole, fraction) = text.split_at(text.len() - scale);
    Numeric(format!("{sign}{whole}{}{fraction}", if scale > 0 { "." } else { "" }).into())
}

fn too_long() -> Cause {
    format!("arithmetic on a numeric of more than {MAX_DIGITS} digits is not supported in a filter").into()
}
