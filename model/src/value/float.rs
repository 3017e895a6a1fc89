//! `real` and `double precision`, printed with the digits and in the layout that PostgreSQL chooses.

use std::str::FromStr;

use bigdecimal::BigDecimal;

use super::{
    Cause, append,
    numeric::{split_point, split_sign},
};

/// What differs between the two widths.
pub(super) trait Float: ryu::Float + FromStr + Into<f64> {
    /// From this power of ten on, a number is printed with an exponent.
    const EXPONENT_FROM: i32;
    /// From here on, not every whole number can be held.
    const SPARSE_FROM: f64;

    fn neighbours(self) -> [Self; 2];
}

impl Float for f32 {
    const EXPONENT_FROM: i32 = 6;
    const SPARSE_FROM: f64 = (1_u64 << Self::MANTISSA_DIGITS) as f64;

    fn neighbours(self) -> [Self; 2] {
        [self.next_down(), self.next_up()]
    }
}

impl Float for f64 {
    const EXPONENT_FROM: i32 = 15;
    const SPARSE_FROM: f64 = (1_u64 << Self::MANTISSA_DIGITS) as f64;

    fn neighbours(self) -> [Self; 2] {
        [self.next_down(), self.next_up()]
    }
}

pub(super) fn parse<F: Float>(text: &str) -> Result<f64, Cause> {
    let number: f64 = text.parse::<F>().map_err(|_| "is not a number")?.into();
    let mantissa_is_not_zero =
        || text.bytes().take_while(|byte| !byte.eq_ignore_ascii_case(&b'e')).any(|byte| matches!(byte, b'1'..=b'9'));
    if (number.is_infinite() || number == 0.0) && mantissa_is_not_zero() {
        return Err("is outside the range of the type".into());
    }
    Ok(number)
}

/// Appends the JSON of `number`.
pub(super) fn write<F: Float>(number: F, out: &mut Vec<u8>) {
    let wide: f64 = number.into();
    if !wide.is_finite() {
        let word = if wide.is_nan() {
            "NaN"
        } else if wide < 0.0 {
            "-Infinity"
        } else {
            "Infinity"
        };
        return crate::json::write_string(word, out);
    }
    let mut buffer = ryu::Buffer::new();
    let shortest = buffer.format_finite(number);
    if wide.abs() < F::SPARSE_FROM || !is_halfway(number, shortest) {
        return lay_out(shortest, F::EXPONENT_FROM, out);
    }
    // PostgreSQL spends more digits rather than print a number that lies exactly between two floats.
    let names_it = |text: &String| text.parse::<F>().is_ok_and(|read| read.into() == wide) && !is_halfway(number, text);
    let longer = (1..17).map(|decimals| format!("{wide:.decimals$e}")).find(names_it);
    lay_out(longer.as_deref().unwrap_or(shortest), F::EXPONENT_FROM, out);
}

fn is_halfway<F: Float>(number: F, text: &str) -> bool {
    let exact = |number: F| BigDecimal::try_from(number.into()).ok();
    let mirrored =
        text.parse::<BigDecimal>().ok().zip(exact(number)).map(|(printed, number)| printed.double() - number);
    mirrored.is_some() && number.neighbours().into_iter().any(|neighbour| exact(neighbour) == mirrored)
}

/// Appends the number in `text`, such as `-12.50e3`, in the layout of C's `%g`.
fn lay_out(text: &str, exponent_from: i32, out: &mut Vec<u8>) {
    let (negative, unsigned) = split_sign(text);
    let (mantissa, exponent) = unsigned.split_once('e').unwrap_or((unsigned, "0"));
    let (whole, fraction) = split_point(mantissa);
    let all = || whole.bytes().chain(fraction.bytes());
    out.extend(negative.then_some(b'-'));
    let Some(leading_zeros) = all().position(|digit| digit != b'0') else { return out.push(b'0') };
    let count = whole.len() + fraction.len() - leading_zeros - all().rev().take_while(|&digit| digit == b'0').count();
    let mut digits = all().skip(leading_zeros).take(count);
    let exponent = exponent.parse::<i32>().unwrap_or(0) + whole.len() as i32 - leading_zeros as i32 - 1;
    let scientific = exponent < -4 || exponent >= exponent_from;
    if exponent < 0 && !scientific {
        out.extend_from_slice(&b"0.000"[..(1 - exponent) as usize]);
    } else {
        let before_point = if scientific { 1 } else { exponent as usize + 1 };
        out.extend((0..before_point).map(|_| digits.next().unwrap_or(b'0')));
        out.extend((count > before_point).then_some(b'.'));
    }
    out.extend(digits);
    if scientific {
        append(out, format_args!("e{exponent:+03}"));
    }
}
