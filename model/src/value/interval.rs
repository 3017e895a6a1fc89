//! Intervals, as PostgreSQL's months, days and microseconds. They are read in its own style and in that of ISO 8601.

use super::{
    Cause, append,
    datetime::{self, DAY, HOUR, MINUTE, SECOND},
    numeric::{split_point, split_sign},
};
use crate::types::IntervalField;

/// The three parts are kept apart, since a month and a day have no fixed length.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Interval {
    pub months: i32,
    pub days: i32,
    pub micros: i64,
}

#[derive(Clone, Copy)]
enum Unit {
    Years(i64),
    Month,
    Days(i64),
    Micros(i64),
}

pub(super) const INFINITY: Interval = Interval { months: i32::MAX, days: i32::MAX, micros: i64::MAX };
pub(super) const NEGATIVE_INFINITY: Interval = Interval { months: i32::MIN, days: i32::MIN, micros: i64::MIN };

impl Interval {
    pub(super) fn parse(text: &str, smallest: IntervalField) -> Result<Self, Cause> {
        let read = match (datetime::infinity(text), text.strip_prefix('P')) {
            (Some(negative), _) => Some(if negative { NEGATIVE_INFINITY } else { INFINITY }),
            (_, Some(parts)) => Self::parse_iso(parts),
            _ => Self::parse_words(text, smallest),
        };
        read.ok_or("is not an interval in range; write it like 1 day 02:30:00, 90 minutes or P1DT2H".into())
    }

    /// The length by which intervals are ordered, for which a month has 30 days.
    pub(crate) fn length(self) -> i128 {
        (i128::from(self.months) * 30 + i128::from(self.days)) * i128::from(DAY) + i128::from(self.micros)
    }

    /// Appends the interval, without what is below `smallest` and rounded to `digits`.
    pub(super) fn write(self, smallest: IntervalField, digits: u32, out: &mut Vec<u8>) {
        if self == INFINITY || self == NEGATIVE_INFINITY {
            return datetime::write_date(self.days, out);
        }
        let kept = |field, count: i32| if smallest >= field { count } else { 0 };
        let micros = match smallest {
            IntervalField::Second => datetime::round(self.micros, digits),
            IntervalField::Minute => self.micros / MINUTE * MINUTE,
            IntervalField::Hour => self.micros / HOUR * HOUR,
            _ => 0,
        };
        let parts = [
            (self.months / 12, "year"),
            (kept(IntervalField::Month, self.months % 12), "mon"),
            (kept(IntervalField::Day, self.days), "day"),
        ];
        // A positive part that follows a negative one shows its sign.
        let (mut space, mut plus) = ("", "");
        for (count, unit) in parts.into_iter().filter(|&(count, _)| count != 0) {
            let sign = if count > 0 { plus } else { "" };
            append(out, format_args!("{space}{sign}{count} {unit}{}", if count == 1 { "" } else { "s" }));
            (space, plus) = (" ", if count < 0 { "+" } else { "" });
        }
        if micros != 0 || space.is_empty() {
            append(out, format_args!("{space}{}", if micros < 0 { "-" } else { plus }));
            datetime::write_clock(micros.unsigned_abs(), out);
        }
    }

    fn parse_words(text: &str, smallest: IntervalField) -> Option<Self> {
        let mut sum = Self::default();
        let mut rest = text.strip_prefix('@').unwrap_or(text).trim_ascii_start();
        loop {
            let (number, after) = split_run(rest, |c| c.is_ascii_digit() || "+-.:".contains(c));
            let (word, after) = match number.contains(':') {
                true => ("", after),
                false => split_run(after.trim_ascii_start(), |c| c.is_ascii_alphabetic()),
            };
            rest = after.trim_ascii_start();
            match word {
                "" if number.contains(':') => sum.add_clock(number)?,
                "" if rest.is_empty() && smallest == IntervalField::Second => sum.add(number, Unit::Micros(SECOND))?,
                "" if rest.split(' ').next()?.contains(':') => sum.add(number, Unit::Days(1))?,
                _ => sum.add(number, unit(word)?)?,
            }
            if rest.eq_ignore_ascii_case("ago") {
                let Self { months, days, micros } = sum;
                return Some(Self {
                    months: months.checked_neg()?,
                    days: days.checked_neg()?,
                    micros: micros.checked_neg()?,
                });
            }
            if rest.is_empty() {
                return Some(sum);
            }
        }
    }

    fn parse_iso(text: &str) -> Option<Self> {
        let mut sum = Self::default();
        let (date, time) = text.split_once('T').unwrap_or((text, ""));
        for (parts, in_time) in [(date, false), (time, true)] {
            for part in parts.split_inclusive(|c: char| c.is_ascii_uppercase()) {
                let (number, letter) = part.split_at_checked(part.len() - 1)?;
                let unit = match (letter, in_time) {
                    ("M", false) => Unit::Month,
                    ("Y" | "W" | "D", false) | ("H" | "M" | "S", true) => unit(letter)?,
                    _ => return None,
                };
                sum.add(number, unit)?;
            }
        }
        (!text.is_empty()).then_some(sum)
    }

    fn add_clock(&mut self, clock: &str) -> Option<()> {
        let (negative, unsigned) = split_sign(clock);
        let mut time = Self::default();
        let mut parts = unsigned.split(':');
        for (unit, part) in [HOUR, MINUTE, SECOND].into_iter().zip(&mut parts) {
            let in_range = unit == HOUR || part.parse::<f64>().ok()? < 60.0;
            let plain = !part.contains(['+', '-']) && (unit == SECOND || !part.contains('.'));
            (in_range && plain).then(|| time.add_signed(negative, part, Unit::Micros(unit)))??;
        }
        self.micros = self.micros.checked_add(time.micros)?;
        parts.next().is_none().then_some(())
    }

    fn add(&mut self, number: &str, unit: Unit) -> Option<()> {
        let (negative, unsigned) = split_sign(number);
        self.add_signed(negative, unsigned, unit)
    }

    /// A fraction of a year becomes whole months. A fraction of any other unit spills into days and microseconds.
    fn add_signed(&mut self, negative: bool, number: &str, unit: Unit) -> Option<()> {
        let (whole, decimals) = split_point(number);
        if whole.len() + decimals.len() == 0 || !whole.bytes().chain(decimals.bytes()).all(|byte| byte.is_ascii_digit())
        {
            return None;
        }
        let sign = if negative { -1 } else { 1 };
        let fraction = if decimals.is_empty() { 0.0 } else { number[whole.len()..].parse::<f64>().ok()? };
        let whole = if whole.is_empty() { 0 } else { i128::from(whole.parse::<u64>().ok()?) };
        let of = |size: i64| whole * i128::from(size);
        let rounded = |size: i64| (fraction * size as f64).round_ties_even() as i128;
        let micros_of = |micros: f64| (micros - 0.5).ceil() as i128;
        let spill = |days: f64| (days as i128, micros_of(days.fract() * DAY as f64));
        let (months, days, (spilled_days, micros)) = match unit {
            Unit::Years(years) => (of(years * 12) + rounded(years * 12), 0, (0, 0)),
            Unit::Month => (whole, 0, spill(fraction * 30.0)),
            Unit::Days(days) => (0, of(days), spill(fraction * days as f64)),
            Unit::Micros(size) => (0, 0, (0, of(size) + micros_of(fraction * size as f64))),
        };
        self.months = (i128::from(self.months) + sign * months).try_into().ok()?;
        self.days = (i128::from(self.days) + sign * (days + spilled_days)).try_into().ok()?;
        self.micros = (i128::from(self.micros) + sign * micros).try_into().ok()?;
        Some(())
    }
}

fn split_run(text: &str, within: impl Fn(char) -> bool) -> (&str, &str) {
    text.split_at(text.find(|c| !within(c)).unwrap_or(text.len()))
}

fn unit(word: &str) -> Option<Unit> {
    const UNITS: [(&str, Unit); 12] = [
        ("d day days", Unit::Days(1)),
        ("mon mons month months", Unit::Month),
        ("y yr yrs year years", Unit::Years(1)),
        ("h hr hrs hour hours", Unit::Micros(HOUR)),
        ("m min mins minute minutes", Unit::Micros(MINUTE)),
        ("s sec secs second seconds", Unit::Micros(SECOND)),
        ("w week weeks", Unit::Days(7)),
        ("ms msec msecs millisecond milliseconds", Unit::Micros(1000)),
        ("us usec usecs microsecond microseconds", Unit::Micros(1)),
        ("decade decades", Unit::Years(10)),
        ("century centuries", Unit::Years(100)),
        ("millennium millennia", Unit::Years(1000)),
    ];
    UNITS.iter().find(|(names, _)| names.split(' ').any(|name| name.eq_ignore_ascii_case(word))).map(|&(_, unit)| unit)
}
