//! Exact decimal numbers, kept as the text that PostgreSQL prints. That text can be compared and copied without
//! arithmetic or allocation; `bigdecimal` is called only for other spellings and for rounding.

use std::{borrow::Cow, cmp::Ordering};

use bigdecimal::{BigDecimal, RoundingMode};

use super::Cause;

/// PostgreSQL's limits on the digits before and after the point.
const MAX_WHOLE_DIGITS: i64 = 131_072;
const MAX_SCALE: i64 = 16_383;
/// Enough for any `double precision`. An exponent turns a few bytes of input into that many digits.
const MAX_EXPONENT: i64 = 400;

/// `NaN`, `Infinity`, `-Infinity`, or digits without an exponent, needless leading zeros or a negative zero.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Numeric<'a>(pub(super) Cow<'a, str>);

impl<'a> Numeric<'a> {
    pub(crate) fn parse(text: &'a str) -> Result<Self, Cause> {
        let (negative, unsigned) = split_sign(text);
        let is = |word: &str| unsigned.eq_ignore_ascii_case(word);
        if is("infinity") || is("inf") {
            return Ok(Self(if negative { "-Infinity" } else { "Infinity" }.into()));
        }
        if text.eq_ignore_ascii_case("nan") {
            return Ok(Self("NaN".into()));
        }
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = split_point(mantissa);
        let digits = || whole.bytes().chain(fraction.bytes());
        let well_formed = digits().next().is_some() && digits().all(|byte| byte.is_ascii_digit());
        let exponent = i64::from(exponent.parse::<i32>().ok().filter(|_| well_formed).ok_or("is not a number")?);
        if exponent.abs() > MAX_EXPONENT {
            return Err(format!("has an exponent past the limit of {MAX_EXPONENT}").into());
        }
        if whole.len() as i64 + exponent.max(0) > MAX_WHOLE_DIGITS || fraction.len() as i64 - exponent > MAX_SCALE {
            return Err("has more digits than a numeric can hold".into());
        }
        let as_printed = mantissa.len() + usize::from(negative) == text.len()
            && (whole == "0" || whole.starts_with(|c| c != '0'))
            && !mantissa.ends_with('.')
            && (!negative || digits().any(|byte| byte != b'0'));
        if as_printed {
            return Ok(Self(text.into()));
        }
        let number: BigDecimal = format!("{}0{whole}.{fraction}e{exponent}", if negative { "-" } else { "" })
            .parse()
            .map_err(|_| "is not a number")?;
        Ok(Self::printed(&number))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    pub(crate) fn into_owned(self) -> Numeric<'static> {
        Numeric(self.0.into_owned().into())
    }

    /// The number without its point, if only zeros follow that.
    pub(crate) fn as_whole(&self) -> Option<&str> {
        let (whole, fraction) = split_point(&self.0);
        fraction.bytes().all(|byte| byte == b'0').then_some(whole)
    }

    pub(crate) fn compare(&self, other: &Numeric<'_>) -> Ordering {
        let rank = |text: &str| match text {
            "-Infinity" => -2,
            "Infinity" => 2,
            "NaN" => 3,
            _ if text.starts_with('-') => -1,
            _ => 1,
        };
        fn size(text: &str) -> (usize, &str, &str) {
            let (whole, fraction) = split_point(text);
            (whole.len(), whole, fraction.trim_end_matches('0'))
        }
        match (rank(&self.0), rank(&other.0)) {
            (1, 1) => size(&self.0).cmp(&size(&other.0)),
            (-1, -1) => size(&other.0).cmp(&size(&self.0)),
            (a, b) => a.cmp(&b),
        }
    }

    pub(crate) fn compare_integer(&self, other: i64) -> Ordering {
        self.compare(&Numeric(itoa::Buffer::new().format(other).into()))
    }

    /// Appends the JSON of the number, rounded to a type's precision and scale.
    pub(crate) fn write(&self, limits: Option<(i64, i64)>, out: &mut Vec<u8>) -> Result<(), Cause> {
        if !self.0.ends_with(|c: char| c.is_ascii_digit()) {
            if limits.is_some() && self.0 != "NaN" {
                return Err("does not fit a numeric that has a precision".into());
            }
            crate::json::write_string(&self.0, out);
            return Ok(());
        }
        let Some((precision, scale)) = limits else {
            out.extend_from_slice(self.0.as_bytes());
            return Ok(());
        };
        let too_large = || Err(format!("is too large: it must be below 1e{}", precision - scale).into());
        if self.whole_digits() > precision - scale {
            return too_large();
        }
        let rounded = match scale - split_point(&self.0).1.len() as i64 {
            0.. => Numeric(self.as_str().into()),
            _ => {
                let number: BigDecimal = self.0.parse().map_err(|_| "is not a number")?;
                Numeric::printed(&number.with_scale_round(scale, RoundingMode::HalfUp))
            }
        };
        if rounded.whole_digits() > precision - scale {
            return too_large();
        }
        let fraction = split_point(&rounded.0).1;
        out.extend_from_slice(rounded.0.as_bytes());
        if scale > 0 {
            out.extend(fraction.is_empty().then_some(b'.'));
            out.resize(out.len() + scale as usize - fraction.len(), b'0');
        }
        Ok(())
    }

    /// The least `n` for which the number is below 10 to the power `n` in size.
    fn whole_digits(&self) -> i64 {
        match split_point(split_sign(&self.0).1) {
            ("0", fraction) => fraction.find(|c| c != '0').map_or(i64::MIN, |zeros| -(zeros as i64)),
            (whole, _) => whole.len() as i64,
        }
    }

    pub(super) fn printed(number: &BigDecimal) -> Self {
        Self(number.with_scale(number.fractional_digit_count().max(0)).to_plain_string().into())
    }
}

/// Whether `text` is negative, and the rest of it.
pub(super) fn split_sign(text: &str) -> (bool, &str) {
    (text.starts_with('-'), text.strip_prefix(['-', '+']).unwrap_or(text))
}

/// The parts before and after the decimal point.
pub(super) fn split_point(text: &str) -> (&str, &str) {
    text.bytes().position(|byte| byte == b'.').map_or((text, ""), |at| (&text[..at], &text[at + 1..]))
}
