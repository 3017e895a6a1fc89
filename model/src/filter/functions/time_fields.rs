//! The fields of dates, times and intervals: `extract`, `date_part` and `date_trunc`.

use std::sync::Arc;

use Field::*;

use super::{Arguments, Prepared};
use crate::{
    diagnostic::quote,
    value::{
        Cause, Interval, Numeric, Value,
        calendar::{self, Day},
        datetime::{DAY, HOUR, MINUTE, SECOND, UNIX_EPOCH_DAY},
    },
};

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Microsecond,
    Millisecond,
    Second,
    Minute,
    Hour,
    DayOfMonth,
    Week,
    Month,
    Quarter,
    Year,
    Decade,
    Century,
    Millennium,
    DayOfWeek,
    IsoDayOfWeek,
    DayOfYear,
    IsoYear,
    Epoch,
}

const NAMES: [(&str, Field); 18] = [
    ("microseconds microsecond us usec usecs usecond useconds", Microsecond),
    ("milliseconds millisecond ms msec msecs msecond mseconds", Millisecond),
    ("second seconds s sec secs", Second),
    ("minute minutes m min mins", Minute),
    ("hour hours h hr hrs", Hour),
    ("day days d", DayOfMonth),
    ("week weeks w", Week),
    ("month months mon mons", Month),
    ("quarter qtr", Quarter),
    ("year years y yr yrs", Year),
    ("decade decades dec decs", Decade),
    ("century centuries c cent", Century),
    ("millennium millennia mil mils", Millennium),
    ("dow", DayOfWeek),
    ("isodow", IsoDayOfWeek),
    ("doy", DayOfYear),
    ("isoyear", IsoYear),
    ("epoch", Epoch),
];

/// The value of a field.
enum Part {
    Whole(i64),
    /// `units` with so many of its digits after the point, and what PostgreSQL's floating-point steps make of it.
    Fraction {
        units: i128,
        scale: u32,
        float: f64,
    },
    /// A field of an infinity: infinite with this sign if the field only grows, and otherwise NULL.
    Infinite(Option<i8>),
}

pub(super) fn prepare(constants: &[Option<&Value<'_>>]) -> Result<Option<Prepared>, Cause> {
    let [Some(Value::Text(name)), _] = constants else { return Ok(None) };
    Ok(Some(Arc::new(Field::named(name)?)))
}

pub(super) fn extract<'a>(a: &Arguments<'a>) -> Result<Value<'a>, Cause> {
    let text = match part(a)? {
        Part::Whole(number) => number.to_string(),
        Part::Fraction { units, scale, .. } => {
            let (sign, size, one) = (if units < 0 { "-" } else { "" }, units.abs(), 10_i128.pow(scale));
            format!("{sign}{}.{:02$}", size / one, size % one, scale as usize)
        }
        Part::Infinite(Some(sign)) => if sign < 0 { "-Infinity" } else { "Infinity" }.into(),
        Part::Infinite(None) => return Ok(Value::Null),
    };
    Ok(Value::Numeric(Numeric::parse(&text)?.into_owned()))
}

pub(super) fn date_part<'a>(a: &Arguments<'a>) -> Result<Value<'a>, Cause> {
    Ok(match part(a)? {
        Part::Whole(number) => Value::Float(number as f64),
        Part::Fraction { float, .. } => Value::Float(float),
        Part::Infinite(sign) => sign.map_or(Value::Null, |sign| Value::Float(f64::from(sign) * f64::INFINITY)),
    })
}

pub(super) fn truncate<'a>(a: &Arguments<'a>) -> Result<Value<'a>, Cause> {
    let field = Field::of(a)?;
    let refusal = || format!("date_trunc cannot cut this type to {}", quote(a.text(0).unwrap_or_default()));
    if let Value::Interval(interval) = a.values[1] {
        let cut = match (field.micros(), field.months()) {
            (Some(step), _) => Interval { micros: interval.micros / step * step, ..interval },
            (_, Some(step)) => Interval { months: interval.months / step * step, days: 0, micros: 0 },
            _ if field == DayOfMonth => Interval { micros: 0, ..interval },
            _ => return Err(refusal().into()),
        };
        return Ok(Value::Interval(if interval.infinite_sign() == 0 { cut } else { interval }));
    }
    let timestamp = a.timestamp(1)?;
    let (days, time) = (timestamp.div_euclid(DAY), timestamp.rem_euclid(DAY));
    let day = Day::at(days);
    let start = match (field, field.micros(), field.months().map(i64::from)) {
        (_, Some(step), _) => Some((days, time / step * step)),
        (DayOfMonth, ..) => Some((days, 0)),
        (Week, ..) => Some((days - i64::from(day.in_cycle.weekday().to_monday_zero_offset()), 0)),
        (.., Some(step)) => {
            // Centuries and millennia start with a year that ends in 1.
            let first = if matches!(field, Century | Millennium) { 12 } else { 0 };
            let months = (day.year() * 12 + day.month() - 1 - first).div_euclid(step) * step + first;
            Day::new(months.div_euclid(12), months.rem_euclid(12) + 1, 1).map(|day| (day.number(), 0))
        }
        _ => None,
    };
    let (days, time) = start.ok_or_else(refusal)?;
    let is_finite = calendar::infinite_sign(timestamp) == 0;
    Ok(Value::Timestamp(if is_finite { calendar::checked_timestamp(days, time)? } else { timestamp }))
}

impl Field {
    fn named(name: &str) -> Result<Self, Cause> {
        let known = NAMES.iter().find(|(names, _)| names.split(' ').any(|known| known.eq_ignore_ascii_case(name)));
        Ok(known.ok_or_else(|| format!("the field {} is not supported in a filter", quote(name)))?.1)
    }

    fn of(a: &Arguments<'_>) -> Result<Self, Cause> {
        a.prepared().copied().map_or_else(|| Self::named(a.text(0)?), Ok)
    }

    /// The length of a field of the time of day.
    fn micros(self) -> Option<i64> {
        let lengths = [(Microsecond, 1), (Millisecond, 1000), (Second, SECOND), (Minute, MINUTE), (Hour, HOUR)];
        lengths.into_iter().find_map(|(field, length)| (field == self).then_some(length))
    }

    /// The length of a field that is made of months.
    fn months(self) -> Option<i32> {
        let lengths = [(Month, 1), (Quarter, 3), (Year, 12), (Decade, 120), (Century, 1200), (Millennium, 12_000)];
        lengths.into_iter().find_map(|(field, length)| (field == self).then_some(length))
    }

    fn only_grows(self) -> bool {
        matches!(self, Year | Decade | Century | Millennium | IsoYear | Epoch)
    }
}

fn part(a: &Arguments<'_>) -> Result<Part, Cause> {
    let field = Field::of(a)?;
    let infinite = |sign| Part::Infinite(field.only_grows().then_some(sign));
    let part = match a.values[1] {
        Value::Date(days @ (i32::MIN | i32::MAX)) => field.micros().is_none().then(|| infinite(days.signum() as i8)),
        Value::Date(days) => of_day(field, days.into()).map(Part::Whole),
        Value::Time(micros) if field == Epoch => Some(seconds(micros.into(), micros as f64 / 1e6)),
        Value::Time(micros) => of_clock(field, micros),
        Value::Timestamp(micros @ (i64::MIN | i64::MAX)) => Some(infinite(micros.signum() as i8)),
        Value::Timestamp(micros) if field == Epoch => Some(epoch(micros)),
        Value::Timestamp(micros) => {
            of_clock(field, micros.rem_euclid(DAY)).or_else(|| of_day(field, micros.div_euclid(DAY)).map(Part::Whole))
        }
        Value::Interval(interval) => of_interval(field, interval).map(|part| match interval.infinite_sign() {
            0 => part,
            sign if matches!(field, Hour | DayOfMonth) => Part::Infinite(Some(sign)),
            sign => infinite(sign),
        }),
        _ => None,
    };
    part.ok_or_else(|| format!("this type has no field {}", quote(a.text(0).unwrap_or_default())).into())
}

fn seconds(micros: i128, float: f64) -> Part {
    Part::Fraction { units: micros, scale: 6, float }
}

fn epoch(timestamp: i64) -> Part {
    let start = UNIX_EPOCH_DAY * DAY;
    match timestamp.checked_sub(start) {
        Some(micros) => seconds(micros.into(), micros as f64 / 1e6),
        // In the last 30 years of the range, PostgreSQL divides with four digits after the point.
        None => {
            let rounded = (i128::from(timestamp) - i128::from(start) + 50) / 100 * 100;
            seconds(rounded, (timestamp as f64 - start as f64) / 1e6)
        }
    }
}

fn of_clock(field: Field, micros: i64) -> Option<Part> {
    let in_minute = micros % MINUTE;
    let (whole, fraction) = ((in_minute / SECOND) as f64, (in_minute % SECOND) as f64);
    Some(match field {
        Microsecond => Part::Whole(in_minute),
        Millisecond => Part::Fraction { units: in_minute.into(), scale: 3, float: whole * 1e3 + fraction / 1e3 },
        Second => seconds(in_minute.into(), whole + fraction / 1e6),
        Minute => Part::Whole(micros % HOUR / MINUTE),
        Hour => Part::Whole(micros / HOUR),
        _ => return None,
    })
}

fn of_day(field: Field, days: i64) -> Option<i64> {
    let day = Day::at(days);
    // There is no year, century or millennium number 0.
    let ordinal = |year: i64, length| (year - 1).div_euclid(length) + i64::from(year > 0);
    Some(match field {
        DayOfMonth => day.day(),
        Week => day.in_cycle.iso_week_date().week().into(),
        Month => day.month(),
        Quarter => (day.month() + 2) / 3,
        Year => ordinal(day.year(), 1),
        Decade => day.year().div_euclid(10),
        Century => ordinal(day.year(), 100),
        Millennium => ordinal(day.year(), 1000),
        DayOfWeek => day.in_cycle.weekday().to_sunday_zero_offset().into(),
        IsoDayOfWeek => day.in_cycle.weekday().to_monday_one_offset().into(),
        DayOfYear => day.in_cycle.day_of_year().into(),
        IsoYear => ordinal(day.iso_year(), 1),
        Epoch => (days - UNIX_EPOCH_DAY) * 86_400,
        _ => return None,
    })
}

fn of_interval(field: Field, interval: Interval) -> Option<Part> {
    let (years, months, days) =
        (i64::from(interval.months / 12), i64::from(interval.months % 12), interval.days.into());
    Some(Part::Whole(match (field, field.months()) {
        (DayOfMonth, _) => days,
        (Week, _) => days / 7,
        (Month, _) => months,
        (Quarter, _) => months / 3 + if interval.months < 0 { -1 } else { 1 },
        (_, Some(length)) => (interval.months / length).into(),
        (Epoch, _) => {
            // A year has 365.25 days, and a month 30.
            let parts = [years * 31_557_600, months * 2_592_000, days * 86_400];
            let micros = i128::from(parts.iter().sum::<i64>()) * i128::from(SECOND) + i128::from(interval.micros);
            return Some(seconds(
                micros,
                parts.iter().fold(interval.micros as f64 / 1e6, |sum, &part| sum + part as f64),
            ));
        }
        _ => return of_clock(field, interval.micros),
    }))
}
