//! Counts and sums from which a value can be taken out again without a trace. Every sum is exact, that of floats too,
//! and NaN and the infinities are counted apart. So a total depends only on the values that it has now.

use std::fmt::Write;

use bigdecimal::{
    BigDecimal, ToPrimitive,
    num_bigint::{BigInt, Sign},
};
use tidings_model::filter::query::{Kind, interval_mean, interval_parts, numeric_mean, write_float};

use crate::{
    Error,
    log::{damaged, number},
    plan::Function,
    row::{NULL, allocated},
};

pub(crate) enum Total {
    Count(i64),
    Whole { count: i64, sum: i128 },
    Exact(Box<Exact>),
}

#[derive(Default)]
pub(crate) struct Exact {
    count: i64,
    /// How many are NaN, infinity and minus infinity.
    unbounded: [i64; 3],
    /// The sum is this over 10 to the power of `scale`, or for floats over 2 to that power.
    digits: BigInt,
    scale: u32,
    /// How many `numeric` values have each scale. The greatest is that of the sum.
    scales: Vec<(u32, i64)>,
    /// The months, days and microseconds of intervals.
    parts: [i128; 3],
}

impl Total {
    pub(crate) fn new(function: Function) -> Self {
        match function {
            Function::Sum(Kind::Int | Kind::BigInt) | Function::Avg(Kind::Int | Kind::BigInt) => {
                Self::Whole { count: 0, sum: 0 }
            }
            Function::Sum(_) | Function::Avg(_) => Self::Exact(Box::default()),
            _ => Self::Count(0),
        }
    }

    /// Adds a value that is not NULL, or with a `sign` of -1 takes it out.
    pub(crate) fn add(&mut self, function: Function, json: &str, sign: i64) -> Result<(), Error> {
        match (self, function) {
            (Self::Whole { count, sum }, _) => {
                *count += sign;
                *sum += i128::from(sign) * i128::from(json.parse::<i64>().map_err(|_| not_a_number(json))?);
            }
            (Self::Exact(exact), Function::Sum(kind) | Function::Avg(kind)) => exact.add(kind, json, sign)?,
            (Self::Count(count), _) => *count += sign,
            (Self::Exact(_), _) => {}
        }
        Ok(())
    }

    /// Appends its value as JSON.
    pub(crate) fn write(&self, function: Function, out: &mut String) -> Result<(), Error> {
        let mut digits = itoa::Buffer::new();
        match (self, function) {
            (Self::Count(count), _) => out.push_str(digits.format(*count)),
            (Self::Whole { count: 0, .. }, _) => out.push_str(NULL),
            (Self::Whole { count, sum }, Function::Avg(_)) => numeric_mean(digits.format(*sum), *count, out)?,
            (Self::Whole { sum, .. }, _) => match i64::try_from(*sum) {
                Ok(sum) => out.push_str(digits.format(sum)),
                Err(_) if function == Function::Sum(Kind::Int) => return Err(Error("bigint out of range".into())),
                Err(_) => out.push_str(digits.format(*sum)),
            },
            (Self::Exact(exact), Function::Sum(kind)) if exact.count > 0 => exact.write(kind, None, out)?,
            (Self::Exact(exact), Function::Avg(kind)) if exact.count > 0 => {
                exact.write(kind, Some(exact.count), out)?
            }
            (Self::Exact(_), _) => out.push_str(NULL),
        }
        Ok(())
    }

    /// What it takes besides its own size.
    pub(crate) fn heap_bytes(&self) -> usize {
        let Self::Exact(exact) = self else { return 0 };
        size_of::<Exact>() + allocated(exact.digits.bits() as usize / 8) + exact.scales.len() * 16
    }

    /// Appends its stored form: numbers with spaces between them.
    pub(crate) fn dump(&self, out: &mut String) {
        // Writing to a string does not fail.
        let _ = match self {
            Self::Count(count) => write!(out, "{count}"),
            Self::Whole { count, sum } => write!(out, "{count} {sum}"),
            Self::Exact(exact) => {
                let Exact { count, unbounded: [nan, above, below], digits, scale, scales, parts: [a, b, c] } = &**exact;
                write!(out, "{count} {nan} {above} {below} {digits} {scale} {a} {b} {c} {}", scales.len())
                    .and_then(|()| scales.iter().try_for_each(|(scale, count)| write!(out, " {scale} {count}")))
            }
        };
    }

    pub(crate) fn restore(&mut self, text: &str) -> Result<(), Error> {
        let fields = &mut text.split(' ');
        match self {
            Self::Count(count) => *count = number(fields)?,
            Self::Whole { count, sum } => (*count, *sum) = (number(fields)?, number(fields)?),
            Self::Exact(exact) => {
                exact.count = number(fields)?;
                exact.unbounded = [number(fields)?, number(fields)?, number(fields)?];
                (exact.digits, exact.scale) = (number(fields)?, number(fields)?);
                exact.parts = [number(fields)?, number(fields)?, number(fields)?];
                for _ in 0..number::<usize>(fields)? {
                    exact.scales.push((number(fields)?, number(fields)?));
                }
            }
        }
        if fields.next().is_some() { Err(damaged()) } else { Ok(()) }
    }
}

impl Exact {
    fn add(&mut self, kind: Kind, json: &str, sign: i64) -> Result<(), Error> {
        self.count += sign;
        let unbounded =
            ["\"NaN\"", "\"Infinity\"", "\"-Infinity\""].iter().position(|one| one.eq_ignore_ascii_case(json));
        if let Some(place) = unbounded {
            self.unbounded[place] += sign;
            return Ok(());
        }
        let (digits, scale, radix) = match kind {
            Kind::Interval => {
                self.parts
                    .iter_mut()
                    .zip(interval_parts(json)?)
                    .for_each(|(sum, part)| *sum += i128::from(sign) * i128::from(part));
                return Ok(());
            }
            Kind::Numeric => {
                let scale = json.split_once('.').map_or(0, |(_, fraction)| fraction.len() as u32);
                match self.scales.iter_mut().find(|(own, _)| *own == scale) {
                    Some((_, count)) => *count += sign,
                    None => {
                        self.scales.reserve_exact(1);
                        self.scales.push((scale, sign));
                    }
                }
                self.scales.retain(|&(_, count)| count != 0);
                (json.replace('.', "").parse::<BigInt>().map_err(|_| not_a_number(json))?, scale, 10)
            }
            _ => {
                let float = if kind == Kind::Real { json.parse::<f32>().map(f64::from) } else { json.parse() };
                let (digits, scale) = binary_fraction(float.map_err(|_| not_a_number(json))?);
                (digits, scale, 2)
            }
        };
        let shifted = |digits: BigInt, by: u32| match radix {
            _ if by == 0 => digits,
            2 => digits << by,
            _ => digits * BigInt::from(radix).pow(by),
        };
        if scale > self.scale {
            self.digits = shifted(std::mem::take(&mut self.digits), scale - self.scale);
            self.scale = scale;
        }
        self.digits += shifted(digits * sign, self.scale - scale);
        Ok(())
    }

    /// Appends the sum, or the mean of `count` values.
    fn write(&self, kind: Kind, count: Option<i64>, out: &mut String) -> Result<(), Error> {
        let is_interval = kind == Kind::Interval;
        match self.unbounded {
            [0, 0, 0] if is_interval => interval_mean(self.parts, count.unwrap_or(1), out)?,
            [0, 0, 0] if kind == Kind::Numeric => {
                let scale = self.scales.iter().map(|&(scale, _)| scale).max().unwrap_or(0);
                let sum =
                    BigDecimal::new(self.digits.clone(), self.scale.into()).with_scale(scale.into()).to_plain_string();
                match count {
                    Some(count) => numeric_mean(&sum, count, out)?,
                    None => out.push_str(&sum),
                }
            }
            [0, 0, 0] => {
                let (real, sum) = (kind == Kind::Real && count.is_none(), nearest_float(&self.digits, self.scale));
                if sum.is_infinite() || (real && (sum as f32).is_infinite()) {
                    return Err(Error("value out of range: overflow".into()));
                }
                write_float(sum / count.unwrap_or(1) as f64, real, out);
            }
            [0, _, 0] => out.push_str(if is_interval { "\"infinity\"" } else { "\"Infinity\"" }),
            [0, 0, _] => out.push_str(if is_interval { "\"-infinity\"" } else { "\"-Infinity\"" }),
            _ if is_interval => return Err(Error("interval out of range".into())),
            _ => out.push_str("\"NaN\""),
        }
        Ok(())
    }
}

/// A finite float as a whole number over a power of two.
fn binary_fraction(float: f64) -> (BigInt, u32) {
    let (exponent, fraction) = ((float.to_bits() >> 52 & 0x7ff) as i32, (float.to_bits() & ((1 << 52) - 1)) as i64);
    let (whole, exponent) = if exponent == 0 { (fraction, -1074) } else { (fraction | 1 << 52, exponent - 1075) };
    if whole == 0 {
        return (BigInt::ZERO, 0);
    }
    let (odd, exponent) = (whole >> whole.trailing_zeros(), exponent + whole.trailing_zeros() as i32);
    (BigInt::from(if float < 0.0 { -odd } else { odd }) << exponent.max(0), (-exponent).max(0) as u32)
}

fn nearest_float(digits: &BigInt, scale: u32) -> f64 {
    // The last of the bits that are kept says whether any that were cut off is set, so there is one rounding.
    let cut = digits.bits().saturating_sub(100);
    let is_inexact = digits.trailing_zeros().is_some_and(|zeros| zeros < cut);
    let kept = (digits.magnitude() >> cut).to_u128().unwrap_or(0) | u128::from(is_inexact);
    // The power itself may be out of range, but its halves are not.
    let exponent = cut as i32 - scale as i32;
    let size = kept as f64 * 2_f64.powi(exponent / 2) * 2_f64.powi(exponent - exponent / 2);
    if digits.sign() == Sign::Minus { -size } else { size }
}

fn not_a_number(json: &str) -> Error {
    Error(format!("{:?} is not a number", json.chars().take(60).collect::<String>()))
}
