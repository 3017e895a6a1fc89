//! Arithmetic on intervals. It is PostgreSQL's down to the order of the floating-point steps, which shows in the result.

use super::{
    datetime::DAY,
    interval::{INFINITY, Interval, NEGATIVE_INFINITY},
};

const OUT_OF_RANGE: &str = "interval out of range";
const SECONDS_IN_DAY: f64 = 86_400.0;

type Outcome = Result<Interval, &'static str>;

impl Interval {
    /// -1 or 1 for an infinity, and otherwise 0.
    pub(crate) fn infinite_sign(self) -> i8 {
        i8::from(self == INFINITY) - i8::from(self == NEGATIVE_INFINITY)
    }

    /// An interval from parts that may have overflowed.
    pub(super) fn finite(months: Option<i32>, days: Option<i32>, micros: Option<i64>) -> Outcome {
        let interval = months.zip(days).zip(micros).map(|((months, days), micros)| Self { months, days, micros });
        interval.filter(|interval| interval.infinite_sign() == 0).ok_or(OUT_OF_RANGE)
    }

    /// The sum of two terms with these infinite signs, unless both are finite.
    pub(super) fn of_infinities(a: i8, b: i8) -> Option<Outcome> {
        (a != 0 || b != 0).then(|| Self::infinity(f64::from(a + b)))
    }

    pub(crate) fn negated(self) -> Outcome {
        Self::default().minus(self)
    }

    pub(crate) fn plus(self, other: Self) -> Outcome {
        Self::of_infinities(self.infinite_sign(), other.infinite_sign()).unwrap_or_else(|| {
            let Self { months, days, micros } = other;
            Self::finite(self.months.checked_add(months), self.days.checked_add(days), self.micros.checked_add(micros))
        })
    }

    pub(crate) fn minus(self, other: Self) -> Outcome {
        Self::of_infinities(self.infinite_sign(), -other.infinite_sign()).unwrap_or_else(|| {
            let Self { months, days, micros } = other;
            Self::finite(self.months.checked_sub(months), self.days.checked_sub(days), self.micros.checked_sub(micros))
        })
    }

    pub(crate) fn times(self, factor: f64) -> Outcome {
        if self.infinite_sign() != 0 || factor.is_infinite() {
            return Self::infinity(self.length().signum() as f64 * factor);
        }
        self.scaled(|part| part * factor)
    }

    pub(crate) fn divided_by(self, divisor: f64) -> Outcome {
        match self.infinite_sign() {
            _ if divisor == 0.0 => Err("division by zero"),
            0 => self.scaled(|part| part / divisor),
            sign => Self::infinity(f64::from(sign) / divisor),
        }
    }

    fn infinity(sign: f64) -> Outcome {
        match sign {
            _ if sign > 0.0 => Ok(INFINITY),
            _ if sign < 0.0 => Ok(NEGATIVE_INFINITY),
            _ => Err(OUT_OF_RANGE),
        }
    }

    /// A fraction of a month spills into days, and one of a day into the time. Nothing is carried upwards.
    fn scaled(self, scale: impl Fn(f64) -> f64) -> Outcome {
        let to_micro = |number: f64| (number * 1e6).round_ties_even() / 1e6;
        let whole = |number: f64| (-(2_f64.powi(31))..2_f64.powi(31)).contains(&number).then_some(number as i32);
        let (months, days) = (scale(self.months.into()), scale(self.days.into()));
        let spilled_days = to_micro(months.fract() * 30.0);
        let seconds = to_micro((days.fract() + spilled_days - spilled_days.trunc()) * SECONDS_IN_DAY);
        let carried_days = (seconds / SECONDS_IN_DAY).trunc();
        let seconds = seconds - carried_days * SECONDS_IN_DAY;
        let micros = (scale(self.micros as f64) + seconds * 1e6).round_ties_even();
        Self::finite(
            whole(months),
            whole(days).and_then(|days| days.checked_add(carried_days as i32)?.checked_add(spilled_days as i32)),
            (-(2_f64.powi(63))..2_f64.powi(63)).contains(&micros).then_some(micros as i64),
        )
    }

    /// The time of day that is this long after `time`, or before it if `sign` is -1.
    pub(crate) fn shift_time(self, time: i64, sign: i64) -> Result<i64, &'static str> {
        match self.infinite_sign() {
            0 => Ok(time.wrapping_add(self.micros.wrapping_mul(sign)).rem_euclid(DAY)),
            _ => Err("an infinite interval cannot be added to a time"),
        }
    }
}
