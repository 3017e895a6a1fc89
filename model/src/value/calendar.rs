//! Arithmetic on dates and timestamps, with PostgreSQL's rules for the infinities and its errors at the ends of the
//! range. The time zone is UTC, so one set of functions serves `timestamp` and `timestamptz`.

use super::{
    datetime::{DAY, END_OF_DATES, END_OF_TIMESTAMPS, FIRST_DAY, midnight},
    interval::Interval,
};

/// The calendar repeats itself every 400 years, which brings any year into the range of `jiff`.
pub(crate) const DAYS_IN_400_YEARS: i64 = 146_097;
const DAY_ZERO: jiff::civil::Date = jiff::civil::date(2000, 1, 1);

pub(crate) const DATE_OUT_OF_RANGE: &str = "date out of range";
pub(crate) const TIMESTAMP_OUT_OF_RANGE: &str = "timestamp out of range";

/// A day of the Gregorian calendar. The year 0 is 1 BC.
#[derive(Clone, Copy)]
pub(crate) struct Day {
    /// The day in the same place of the cycle that starts with the year 2000.
    pub in_cycle: jiff::civil::Date,
    cycles: i64,
}

impl Day {
    /// The day that is `days` after 2000-01-01.
    pub(crate) fn at(days: i64) -> Self {
        let since = jiff::SignedDuration::from_hours(days.rem_euclid(DAYS_IN_400_YEARS) * 24);
        Self { in_cycle: DAY_ZERO.saturating_add(since), cycles: days.div_euclid(DAYS_IN_400_YEARS) }
    }

    pub(crate) fn new(year: i64, month: i64, day: i64) -> Option<Self> {
        let in_cycle = 2000 + year.rem_euclid(400) as i16;
        let in_cycle = jiff::civil::Date::new(in_cycle, month.try_into().ok()?, day.try_into().ok()?).ok()?;
        Some(Self { in_cycle, cycles: (year - 2000).div_euclid(400) })
    }

    /// Days since 2000-01-01.
    pub(crate) fn number(self) -> i64 {
        self.in_cycle.duration_since(DAY_ZERO).as_hours() / 24 + self.cycles * DAYS_IN_400_YEARS
    }

    pub(crate) fn year(self) -> i64 {
        i64::from(self.in_cycle.year()) + self.cycles * 400
    }

    pub(crate) fn iso_year(self) -> i64 {
        i64::from(self.in_cycle.iso_week_date().year()) + self.cycles * 400
    }

    pub(crate) fn month(self) -> i64 {
        self.in_cycle.month().into()
    }

    pub(crate) fn day(self) -> i64 {
        self.in_cycle.day().into()
    }

    /// The same day of a later month, or the last of that month if it is too short.
    fn plus_months(self, months: i64) -> Option<Self> {
        let months = self.year() * 12 + self.month() - 1 + months;
        let first = Self::new(months.div_euclid(12), months.rem_euclid(12) + 1, 1)?;
        Self::new(first.year(), first.month(), self.day().min(first.in_cycle.days_in_month().into()))
    }
}

/// -1 or 1 for an infinite timestamp, and otherwise 0.
pub(crate) fn infinite_sign(timestamp: i64) -> i8 {
    i8::from(timestamp == i64::MAX) - i8::from(timestamp == i64::MIN)
}

pub(crate) fn checked_date(days: i64) -> Result<i32, &'static str> {
    (FIRST_DAY..END_OF_DATES).contains(&days).then_some(days as i32).ok_or(DATE_OUT_OF_RANGE)
}

/// The finite timestamp that is `micros` after the start of the day `days`.
pub(crate) fn checked_timestamp(days: i64, micros: impl Into<i128>) -> Result<i64, &'static str> {
    let timestamp = i64::try_from(i128::from(days) * i128::from(DAY) + micros.into()).ok();
    timestamp.filter(|at| (FIRST_DAY * DAY..END_OF_TIMESTAMPS * DAY).contains(at)).ok_or(TIMESTAMP_OUT_OF_RANGE)
}

pub(crate) fn date_of(timestamp: i64) -> i32 {
    match timestamp {
        i64::MIN => i32::MIN,
        i64::MAX => i32::MAX,
        _ => timestamp.div_euclid(DAY) as i32,
    }
}

pub(crate) fn date_at_time(date: i32, time: i64) -> Result<i64, &'static str> {
    match date {
        i32::MIN | i32::MAX => Ok(midnight(date)),
        _ => checked_timestamp(date.into(), time),
    }
}

pub(crate) fn date_plus_days(date: i32, days: i64) -> Result<i32, &'static str> {
    if matches!(date, i32::MIN | i32::MAX) { Ok(date) } else { checked_date(i64::from(date) + days) }
}

/// Adds the months, then the days, then the time. Each step has to stay in range.
pub(crate) fn plus_interval(timestamp: i64, interval: Interval) -> Result<i64, &'static str> {
    match (infinite_sign(timestamp), interval.infinite_sign()) {
        (0, 0) => {}
        (1, -1) | (-1, 1) => return Err(TIMESTAMP_OUT_OF_RANGE),
        (a, b) => return Ok(if a + b > 0 { i64::MAX } else { i64::MIN }),
    }
    let (mut days, time) = (timestamp.div_euclid(DAY), timestamp.rem_euclid(DAY));
    if interval.months != 0 {
        days = Day::at(days).plus_months(interval.months.into()).ok_or(TIMESTAMP_OUT_OF_RANGE)?.number();
        checked_timestamp(days, time)?;
    }
    checked_timestamp(
        0,
        i128::from(checked_timestamp(days + i64::from(interval.days), time)?) + i128::from(interval.micros),
    )
}

/// `later - earlier` in days and time.
pub(crate) fn difference(later: i64, earlier: i64) -> Result<Interval, &'static str> {
    Interval::of_infinities(infinite_sign(later), -infinite_sign(earlier)).unwrap_or_else(|| {
        let micros = later.checked_sub(earlier);
        Interval::finite(Some(0), micros.map(|micros| (micros / DAY) as i32), micros.map(|micros| micros % DAY))
    })
}

/// `a - b` field by field. A borrowed month is as long as that of the earlier of the two.
pub(crate) fn age(a: i64, b: i64) -> Result<Interval, &'static str> {
    if let Some(infinite) = Interval::of_infinities(infinite_sign(a), -infinite_sign(b)) {
        return infinite;
    }
    if a < b {
        return age(b, a)?.negated();
    }
    let (later, earlier) = (Day::at(a.div_euclid(DAY)), Day::at(b.div_euclid(DAY)));
    let micros = a.rem_euclid(DAY) - b.rem_euclid(DAY);
    let mut days = later.day() - earlier.day() + micros.div_euclid(DAY);
    let mut months = (later.year() - earlier.year()) * 12 + later.month() - earlier.month();
    if days < 0 {
        days += i64::from(earlier.in_cycle.days_in_month());
        months -= 1;
    }
    Ok(Interval { months: months as i32, days: days as i32, micros: micros.rem_euclid(DAY) })
}
