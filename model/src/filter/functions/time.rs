//! Operators, functions and casts of dates, times and intervals. In UTC a `timestamptz` behaves as a `timestamp`.

use super::{Arguments, Signature, time_fields as fields, time_zones as zones};
use crate::{
    filter::typing::{BOOLEAN, DATE, DOUBLE, INT, INTERVAL, NUMERIC, TEXT, TIME, TIMESTAMP, TIMESTAMPTZ},
    value::{
        Cause, Interval, Value,
        calendar::{self, Day},
        datetime::{DAY, UNIX_EPOCH_DAY},
    },
};

type Outcome<'a> = Result<Value<'a>, Cause>;

pub(super) const SIGNATURES: &[Signature] = &[
    Signature::new("+", &[DATE, INT], DATE, |a| plus_days(a.date(0)?, a.integer(1)?)),
    Signature::new("+", &[INT, DATE], DATE, |a| plus_days(a.date(1)?, a.integer(0)?)),
    Signature::new("-", &[DATE, INT], DATE, |a| plus_days(a.date(0)?, -a.integer(1)?)),
    Signature::new("-", &[DATE, DATE], INT, |a| match (a.date(0)?, a.date(1)?) {
        (i32::MIN | i32::MAX, _) | (_, i32::MIN | i32::MAX) => Err("cannot subtract infinite dates".into()),
        (later, earlier) => Ok(Value::Integer((later - earlier).into())),
    }),
    Signature::new("+", &[DATE, TIME], TIMESTAMP, |a| at_time(a.date(0)?, a.time(1)?)),
    Signature::new("+", &[TIME, DATE], TIMESTAMP, |a| at_time(a.date(1)?, a.time(0)?)),
    Signature::new("+", &[DATE, INTERVAL], TIMESTAMP, plus_interval),
    Signature::new("+", &[INTERVAL, DATE], TIMESTAMP, interval_plus),
    Signature::new("-", &[DATE, INTERVAL], TIMESTAMP, minus_interval),
    Signature::new("+", &[TIMESTAMP, INTERVAL], TIMESTAMP, plus_interval),
    Signature::new("+", &[INTERVAL, TIMESTAMP], TIMESTAMP, interval_plus),
    Signature::new("-", &[TIMESTAMP, INTERVAL], TIMESTAMP, minus_interval),
    Signature::new("-", &[TIMESTAMP, TIMESTAMP], INTERVAL, difference),
    Signature::new("+", &[TIMESTAMPTZ, INTERVAL], TIMESTAMPTZ, plus_interval),
    Signature::new("+", &[INTERVAL, TIMESTAMPTZ], TIMESTAMPTZ, interval_plus),
    Signature::new("-", &[TIMESTAMPTZ, INTERVAL], TIMESTAMPTZ, minus_interval),
    Signature::new("-", &[TIMESTAMPTZ, TIMESTAMPTZ], INTERVAL, difference),
    Signature::new("+", &[TIME, INTERVAL], TIME, |a| shift_time(a.time(0)?, a.interval(1)?, 1)),
    Signature::new("+", &[INTERVAL, TIME], TIME, |a| shift_time(a.time(1)?, a.interval(0)?, 1)),
    Signature::new("-", &[TIME, INTERVAL], TIME, |a| shift_time(a.time(0)?, a.interval(1)?, -1)),
    Signature::new("-", &[TIME, TIME], INTERVAL, |a| lasting(a.time(0)? - a.time(1)?)),
    Signature::new("+", &[INTERVAL, INTERVAL], INTERVAL, |a| interval(a.interval(0)?.plus(a.interval(1)?))),
    Signature::new("-", &[INTERVAL, INTERVAL], INTERVAL, |a| interval(a.interval(0)?.minus(a.interval(1)?))),
    Signature::new("-", &[INTERVAL], INTERVAL, |a| interval(a.interval(0)?.negated())),
    Signature::new("*", &[INTERVAL, DOUBLE], INTERVAL, |a| interval(a.interval(0)?.times(a.float(1)?))),
    Signature::new("*", &[DOUBLE, INTERVAL], INTERVAL, |a| interval(a.interval(1)?.times(a.float(0)?))),
    Signature::new("/", &[INTERVAL, DOUBLE], INTERVAL, |a| interval(a.interval(0)?.divided_by(a.float(1)?))),
    Signature::new("extract", &[TEXT, DATE], NUMERIC, fields::extract).prepared_by(fields::prepare),
    Signature::new("extract", &[TEXT, TIME], NUMERIC, fields::extract).prepared_by(fields::prepare),
    Signature::new("extract", &[TEXT, TIMESTAMP], NUMERIC, fields::extract).prepared_by(fields::prepare),
    Signature::new("extract", &[TEXT, TIMESTAMPTZ], NUMERIC, fields::extract).prepared_by(fields::prepare),
    Signature::new("extract", &[TEXT, INTERVAL], NUMERIC, fields::extract).prepared_by(fields::prepare),
    Signature::new("date_part", &[TEXT, TIME], DOUBLE, fields::date_part).prepared_by(fields::prepare),
    Signature::new("date_part", &[TEXT, TIMESTAMP], DOUBLE, fields::date_part).prepared_by(fields::prepare),
    Signature::new("date_part", &[TEXT, TIMESTAMPTZ], DOUBLE, fields::date_part).prepared_by(fields::prepare),
    Signature::new("date_part", &[TEXT, INTERVAL], DOUBLE, fields::date_part).prepared_by(fields::prepare),
    Signature::new("date_trunc", &[TEXT, TIMESTAMP], TIMESTAMP, fields::truncate).prepared_by(fields::prepare),
    Signature::new("date_trunc", &[TEXT, TIMESTAMPTZ], TIMESTAMPTZ, fields::truncate).prepared_by(fields::prepare),
    Signature::new("date_trunc", &[TEXT, INTERVAL], INTERVAL, fields::truncate).prepared_by(fields::prepare),
    Signature::new("timezone", &[TEXT, TIMESTAMPTZ], TIMESTAMP, zones::to_local).prepared_by(zones::prepare),
    Signature::new("timezone", &[TEXT, TIMESTAMP], TIMESTAMPTZ, zones::from_local).prepared_by(zones::prepare),
    Signature::new("age", &[TIMESTAMP, TIMESTAMP], INTERVAL, age),
    Signature::new("age", &[TIMESTAMPTZ, TIMESTAMPTZ], INTERVAL, age),
    Signature::new("isfinite", &[DATE], BOOLEAN, |a| Ok(Value::Boolean(!matches!(a.date(0)?, i32::MIN | i32::MAX)))),
    Signature::new("isfinite", &[TIMESTAMP], BOOLEAN, is_finite),
    Signature::new("isfinite", &[TIMESTAMPTZ], BOOLEAN, is_finite),
    Signature::new("isfinite", &[INTERVAL], BOOLEAN, |a| Ok(Value::Boolean(a.interval(0)?.infinite_sign() == 0))),
    Signature::new("to_timestamp", &[DOUBLE], TIMESTAMPTZ, from_epoch),
    Signature::new("make_date", &[INT, INT, INT], DATE, make_date),
    Signature::cast(&[DATE], TIMESTAMP, to_timestamp).implicit(),
    Signature::cast(&[DATE], TIMESTAMPTZ, to_timestamp).implicit(),
    Signature::cast(&[TIMESTAMP], TIMESTAMPTZ, to_timestamp).implicit(),
    Signature::cast(&[TIMESTAMPTZ], TIMESTAMP, to_timestamp),
    Signature::cast(&[TIMESTAMP], DATE, to_date),
    Signature::cast(&[TIMESTAMPTZ], DATE, to_date),
    Signature::cast(&[TIMESTAMP], TIME, to_time),
    Signature::cast(&[TIMESTAMPTZ], TIME, to_time),
    Signature::cast(&[TIME], INTERVAL, |a| lasting(a.time(0)?)).implicit(),
    Signature::cast(&[INTERVAL], TIME, |a| shift_time(0, a.interval(0)?, 1)),
];

/// The date or timestamp at `place`, as a timestamp.
fn instant(a: &Arguments<'_>, place: usize) -> Result<i64, Cause> {
    match a.values[place] {
        Value::Date(date) => Ok(calendar::date_at_time(date, 0)?),
        _ => a.timestamp(place),
    }
}

fn interval<'a>(outcome: Result<Interval, &'static str>) -> Outcome<'a> {
    Ok(Value::Interval(outcome?))
}

fn lasting<'a>(micros: i64) -> Outcome<'a> {
    Ok(Value::Interval(Interval { micros, ..Interval::default() }))
}

fn plus_days<'a>(date: i32, days: i64) -> Outcome<'a> {
    Ok(Value::Date(calendar::date_plus_days(date, days)?))
}

fn at_time<'a>(date: i32, time: i64) -> Outcome<'a> {
    Ok(Value::Timestamp(calendar::date_at_time(date, time)?))
}

fn shift_time<'a>(time: i64, by: Interval, sign: i64) -> Outcome<'a> {
    Ok(Value::Time(by.shift_time(time, sign)?))
}

fn plus_interval<'a>(a: &Arguments<'a>) -> Outcome<'a> {
    Ok(Value::Timestamp(calendar::plus_interval(instant(a, 0)?, a.interval(1)?)?))
}

fn interval_plus<'a>(a: &Arguments<'a>) -> Outcome<'a> {
    Ok(Value::Timestamp(calendar::plus_interval(instant(a, 1)?, a.interval(0)?)?))
}

fn minus_interval<'a>(a: &Arguments<'a>) -> Outcome<'a> {
    Ok(Value::Timestamp(calendar::plus_interval(instant(a, 0)?, a.interval(1)?.negated()?)?))
}

fn difference<'a>(a: &Arguments<'a>) -> Outcome<'a> {
    interval(calendar::difference(a.timestamp(0)?, a.timestamp(1)?))
}

fn age<'a>(a: &Arguments<'a>) -> Outcome<'a> {
    interval(calendar::age(a.timestamp(0)?, a.timestamp(1)?))
}

fn is_finite<'a>(a: &Arguments<'a>) -> Outcome<'a> {
    Ok(Value::Boolean(calendar::infinite_sign(a.timestamp(0)?) == 0))
}

fn to_timestamp<'a>(a: &Arguments<'a>) -> Outcome<'a> {
    instant(a, 0).map(Value::Timestamp)
}

fn to_date<'a>(a: &Arguments<'a>) -> Outcome<'a> {
    Ok(Value::Date(calendar::date_of(a.timestamp(0)?)))
}

fn to_time<'a>(a: &Arguments<'a>) -> Outcome<'a> {
    Ok(match a.timestamp(0)? {
        i64::MIN | i64::MAX => Value::Null,
        timestamp => Value::Time(timestamp.rem_euclid(DAY)),
    })
}

fn from_epoch<'a>(a: &Arguments<'a>) -> Outcome<'a> {
    let seconds = a.float(0)?;
    if seconds.is_nan() {
        return Err("timestamp cannot be NaN".into());
    }
    // The cast saturates, which turns the infinities of one type into those of the other.
    let micros = ((seconds + (UNIX_EPOCH_DAY * 86_400) as f64) * 1e6).round_ties_even() as i64;
    Ok(Value::Timestamp(if seconds.is_infinite() { micros } else { calendar::checked_timestamp(0, micros)? }))
}

fn make_date<'a>(a: &Arguments<'a>) -> Outcome<'a> {
    let year = a.integer(0)?;
    let day = Day::new(year + i64::from(year < 0), a.integer(1)?, a.integer(2)?).filter(|_| year != 0);
    Ok(Value::Date(calendar::checked_date(day.ok_or("date field value out of range")?.number())?))
}
