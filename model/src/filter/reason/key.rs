//! Keys that sort as their values do. Two values that a filter can compare have keys in the same order, and equal keys
//! only if they are equal.

use crate::value::{Numeric, Value, midnight};

const SIGN: u64 = 1 << 63;
/// The digits after the point that a number's head holds.
const SCALE: usize = 4;
/// Bytes of text in a head, whose last byte is for the length.
const HEAD_BYTES: usize = 7;

/// A value's place in the order of its type. Most values fit the head, and are compared as one integer.
///
/// If a value's key has no tail, no other value's key has that head. The default is the least key.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    /// Compared first.
    pub head: u64,
    /// Decides between equal heads.
    pub tail: Box<[u8]>,
}

impl Key {
    /// `None` for NULL, and for a type that has no keys.
    pub(super) fn of(value: &Value<'_>) -> Option<Self> {
        Some(match value {
            Value::Boolean(truth) => Self::short(i64::from(*truth)),
            Value::Integer(number) => match number.checked_mul(2 * 10_i64.pow(SCALE as u32)) {
                Some(head) => Self::short(head),
                None => Self::of_decimal(itoa::Buffer::new().format(*number)),
            },
            Value::Numeric(number) => Self::of_numeric(number),
            Value::Float(number) => {
                // NaN is the greatest, and adding zero takes the sign off a negative zero.
                let bits = if number.is_nan() { !SIGN } else { (number + 0.0).to_bits() };
                Self { head: if bits & SIGN == 0 { bits | SIGN } else { !bits }, ..Self::default() }
            }
            Value::Text(text) => Self::of_bytes(text.as_bytes()),
            Value::Bytes(bytes) => Self::of_bytes(bytes),
            Value::Time(micros) | Value::Timestamp(micros) => Self::short(*micros),
            // The dates after the last timestamp share one midnight.
            Value::Date(days) if midnight(*days) == midnight(i32::MAX - 1) => {
                Self::long(midnight(*days), &days.to_be_bytes())
            }
            Value::Date(days) => Self::short(midnight(*days)),
            Value::Interval(interval) => match interval.length() {
                length if length.abs() < i64::MAX.into() => Self::short(length as i64),
                length => Self::long(length.signum() as i64 * i64::MAX, &length.to_be_bytes()),
            },
            Value::Uuid(id) => Self { head: (id >> 64) as u64, tail: (*id as u64).to_be_bytes().into() },
            _ => return None,
        })
    }

    pub(super) fn of_bytes(bytes: &[u8]) -> Self {
        let (first, tail) = bytes.split_at(bytes.len().min(HEAD_BYTES));
        let mut head = [0; 8];
        head[..first.len()].copy_from_slice(first);
        head[HEAD_BYTES] = bytes.len().min(HEAD_BYTES + 1) as u8;
        Self { head: u64::from_be_bytes(head), tail: tail.into() }
    }

    /// A greater key, such that no value's key lies between the two.
    pub(super) fn next(&self) -> Self {
        match self.head.checked_add(1) {
            Some(head) if self.tail.is_empty() => Self { head, ..Self::default() },
            _ => Self { head: self.head, tail: [&self.tail[..], &[0]].concat().into() },
        }
    }

    fn short(head: i64) -> Self {
        Self { head: head as u64 ^ SIGN, ..Self::default() }
    }

    fn long(head: i64, tail: &[u8]) -> Self {
        Self { tail: tail.into(), ..Self::short(head) }
    }

    fn of_numeric(number: &Numeric<'_>) -> Self {
        match number.as_str() {
            "-Infinity" => Self::short(i64::MIN),
            "Infinity" => Self::long(i64::MAX, &[u8::MAX]),
            "NaN" => Self::long(i64::MAX, &[u8::MAX, 0]),
            text => Self::of_decimal(text),
        }
    }

    /// A multiple of 0.0001 of moderate size has an even head. The numbers between two of those share the odd head, and
    /// the huge ones share the last, so these have all their digits in the tail.
    fn of_decimal(text: &str) -> Self {
        let (sign, unsigned) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let fraction = fraction.trim_end_matches('0');
        let mut leading = whole.bytes().chain(fraction.bytes().chain(std::iter::repeat(b'0')).take(SCALE));
        let size = leading.try_fold(0_i64, |sum, digit| sum.checked_mul(10)?.checked_add(2 * i64::from(digit & 15)));
        let size = size.map_or(i64::MAX, |size| size | i64::from(fraction.len() > SCALE));
        if size % 2 == 0 {
            return Self::short(sign * size);
        }
        let mut tail = [&(whole.len() as u32).to_be_bytes(), whole.as_bytes(), fraction.as_bytes(), &[0]].concat();
        if sign < 0 {
            tail.iter_mut().for_each(|byte| *byte = !*byte);
        }
        Self { tail: tail.into(), ..Self::short(sign * size) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        types::{IntervalField, Scalar},
        value::Surplus,
    };

    #[test]
    fn keys_sort_as_values_do() {
        let numbers = "-Infinity -1e30 -9223372036854775808 -461168601842739 -461168601842738.7904 -461168601842738 -10 \
            -1.00012 -1.00011 -1.000101 -1.0001 -1 -0.00001 0 0.000 0.00001 0.0001 0.5 1 1.00 1.000010 1.00001 9.99999 10 \
            461168601842738 461168601842738.7903 461168601842738.79031 461168601842738.7904 461168601842739 \
            9223372036854775807 1e30 Infinity NaN";
        let moments =
            "-infinity 1999-12-31 2000-01-01 2000-01-01T00:00:01 294276-12-31 294277-01-01 300000-01-01 infinity";
        let families: [(&[Scalar], &str); 6] = [
            (&[Scalar::BigInt, Scalar::Numeric(None)], numbers),
            (&[Scalar::Double], "-Infinity -1 -5e-324 -0 0 5e-324 1 Infinity NaN -NaN"),
            (&[Scalar::Text], " a a\0 abcdef abcdefg abcdefg\0 abcdefgh abcdefgha abcdefh é"),
            (&[Scalar::Date, Scalar::Timestamp(6)], moments),
            (&[Scalar::Interval(IntervalField::Second, 6)], "P-900000Y P-800000Y P0D P30D P1M P800000Y P900000Y"),
            (&[Scalar::Uuid], "00000000000000010000000000000002 00000000000000010000000000000100"),
        ];
        for (scalars, texts) in families {
            let read =
                |text| scalars.iter().filter_map(move |&scalar| Value::parse(scalar, text, Surplus::Dropped).ok());
            assert!(texts.split(' ').all(|text| read(text).next().is_some()), "{texts}");
            let values: Vec<_> =
                texts.split(' ').flat_map(read).map(|value| (Key::of(&value).unwrap(), value)).collect();
            for ((first, a), (second, b)) in values.iter().flat_map(|a| values.iter().map(move |b| (a, b))) {
                assert_eq!(Some(first.cmp(second)), a.compare(b), "{a:?} {b:?}");
                assert_eq!(first < second, first.next() <= *second, "{a:?} {b:?}");
            }
        }
    }
}
