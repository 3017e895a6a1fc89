//! Dates and times over the whole of PostgreSQL's range, as its integer days and microseconds. Only spellings that put
//! the year first are read, since no setting changes their meaning.

use super::{Cause, calendar::Day};
use crate::Timestamp;

pub(crate) const SECOND: i64 = 1_000_000;
pub(crate) const MINUTE: i64 = 60 * SECOND;
pub(crate) const HOUR: i64 = 60 * MINUTE;
pub(crate) const DAY: i64 = 24 * HOUR;

/// 4714-11-24 BC, and the days after the last `date` and the last `timestamp`.
pub(super) const FIRST_DAY: i64 = -2_451_545;
pub(super) const END_OF_DATES: i64 = 2_145_031_949;
pub(super) const END_OF_TIMESTAMPS: i64 = 106_751_983;
pub(crate) const UNIX_EPOCH_DAY: i64 = -10_957;

const OUT_OF_RANGE: &str = "is outside the range of the type";

/// What becomes of a part that the type cannot hold, such as the offset of a `timestamp`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Surplus {
    /// As in PostgreSQL, which filters follow.
    Dropped,
    /// Unless it is zero, so that published data loses nothing in silence.
    Refused,
}

pub(super) fn parse_date(text: &str, surplus: Surplus) -> Result<i32, Cause> {
    if let Some(negative) = infinity(text) {
        return Ok(if negative { i32::MIN } else { i32::MAX });
    }
    let Moment { days, micros, .. } = Moment::parse(text, "is not a date; write it like 2005-01-14")?;
    if micros != 0 && surplus == Surplus::Refused {
        return Err("has a time of day, which a date would lose".into());
    }
    (FIRST_DAY..END_OF_DATES).contains(&days).then_some(days as i32).ok_or(OUT_OF_RANGE.into())
}

pub(super) fn parse_time(text: &str, surplus: Surplus) -> Result<i64, Cause> {
    let mut scanner = Scanner(text);
    let read = scanner.clock().zip(scanner.offset()).filter(|_| scanner.0.is_empty());
    let (micros, offset) = read.ok_or("is not a time of day; write it like 11:48:23")?;
    surplus.check_offset(offset).map(|()| micros)
}

pub(super) fn parse_timestamp(text: &str, surplus: Surplus) -> Result<i64, Cause> {
    parse_instant(text, |offset| surplus.check_offset(offset).map(|()| 0))
}

pub(super) fn parse_timestamptz(text: &str) -> Result<i64, Cause> {
    parse_instant(text, Ok)
}

fn parse_instant(text: &str, shift: impl Fn(i64) -> Result<i64, Cause>) -> Result<i64, Cause> {
    if let Some(negative) = infinity(text) {
        return Ok(if negative { i64::MIN } else { i64::MAX });
    }
    let wrong = "is not a timestamp; write it like 2005-01-14 11:48:23, with any time zone as an offset such as +01";
    let Moment { days, micros, offset } = Moment::parse(text, wrong)?;
    let time = micros - shift(offset)?;
    let instant = days.checked_mul(DAY).and_then(|midnight| midnight.checked_add(time));
    instant.filter(|instant| (FIRST_DAY * DAY..END_OF_TIMESTAMPS * DAY).contains(instant)).ok_or(OUT_OF_RANGE.into())
}

/// The start of a date as a timestamp. A date past the last timestamp gives one that is after it and before infinity.
pub(crate) fn midnight(days: i32) -> i64 {
    match days {
        i32::MIN => i64::MIN,
        i32::MAX => i64::MAX,
        _ => i64::from(days).min(END_OF_TIMESTAMPS) * DAY,
    }
}

/// An envelope's time as a timestamp.
pub(crate) fn timestamp_of(time: Timestamp) -> i64 {
    time.as_micros().saturating_add(UNIX_EPOCH_DAY * DAY)
}

/// Rounds microseconds to so many fractional digits of a second, with halves going away from zero.
pub(super) fn round(micros: i64, digits: u32) -> i64 {
    let step = 10_i64.pow(6 - digits);
    micros.checked_add(micros.signum() * (step / 2)).map_or(micros, |nudged| nudged / step * step)
}

/// `Some` for an infinity, with whether it is the negative one.
pub(super) fn infinity(text: &str) -> Option<bool> {
    let (negative, word) = super::numeric::split_sign(text);
    word.eq_ignore_ascii_case("infinity").then_some(negative)
}

pub(super) fn write_date(days: i32, out: &mut Vec<u8>) {
    match days {
        i32::MIN => out.extend_from_slice(b"-infinity"),
        i32::MAX => out.extend_from_slice(b"infinity"),
        _ => write_day(days.into(), out, |_| {}),
    }
}

/// Appends a timestamp, rounded to `digits`, with `zone` after its time.
pub(super) fn write_timestamp(micros: i64, digits: u32, zone: &str, out: &mut Vec<u8>) {
    match micros {
        i64::MIN => write_date(i32::MIN, out),
        i64::MAX => write_date(i32::MAX, out),
        _ => {
            let micros = round(micros, digits);
            write_day(micros.div_euclid(DAY), out, |out| {
                out.push(b'T');
                write_clock(micros.rem_euclid(DAY).unsigned_abs(), out);
                out.extend_from_slice(zone.as_bytes());
            });
        }
    }
}

/// Appends hours, minutes and seconds, and the fraction without its trailing zeros.
pub(super) fn write_clock(micros: u64, out: &mut Vec<u8>) {
    let (seconds, fraction) = (micros / 1_000_000, micros % 1_000_000);
    write_padded("", seconds / 3600, 2, out);
    write_padded(":", seconds / 60 % 60, 2, out);
    write_padded(":", seconds % 60, 2, out);
    if fraction > 0 {
        write_padded(".", fraction, 6, out);
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

fn write_day(days: i64, out: &mut Vec<u8>, write_time: impl FnOnce(&mut Vec<u8>)) {
    let date = Day::at(days);
    let year = date.year();
    write_padded("", if year > 0 { year } else { 1 - year }.unsigned_abs(), 4, out);
    write_padded("-", date.month().unsigned_abs(), 2, out);
    write_padded("-", date.day().unsigned_abs(), 2, out);
    write_time(out);
    if year <= 0 {
        out.extend_from_slice(b" BC");
    }
}

fn write_padded(before: &str, number: u64, width: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number);
    out.extend_from_slice(before.as_bytes());
    out.resize(out.len() + width.saturating_sub(digits.len()), b'0');
    out.extend_from_slice(digits.as_bytes());
}

impl Surplus {
    fn check_offset(self, offset: i64) -> Result<(), Cause> {
        if offset != 0 && self == Self::Refused {
            return Err("has a time zone offset, which this type would lose; remove it, or use timestamptz".into());
        }
        Ok(())
    }
}

/// A date, a time of day and an offset from UTC, as they were written.
struct Moment {
    days: i64,
    micros: i64,
    offset: i64,
}

impl Moment {
    fn parse(text: &str, wrong: &'static str) -> Result<Self, Cause> {
        if text.eq_ignore_ascii_case("epoch") {
            return Ok(Self { days: UNIX_EPOCH_DAY, micros: 0, offset: 0 });
        }
        let mut scanner = Scanner(text);
        let (year, month, day) = scanner.date().ok_or(wrong)?;
        let has_time = scanner.eat("T") || (scanner.0.starts_with(' ') && scanner.skip_spaces().at_digit());
        let (micros, offset) = if has_time { scanner.clock().zip(scanner.offset()).ok_or(wrong)? } else { (0, 0) };
        let before_christ = scanner.skip_spaces().eat("BC");
        if !scanner.0.is_empty() {
            return Err(wrong.into());
        }
        let date = Day::new(if before_christ { 1 - year } else { year }, month, day);
        let days = date.filter(|_| year > 0).ok_or("is not a day of the calendar")?.number();
        Ok(Self { days, micros, offset })
    }
}

/// The text that is still to be read.
struct Scanner<'a>(&'a str);

impl Scanner<'_> {
    fn eat(&mut self, word: &str) -> bool {
        let found = self.0.split_at_checked(word.len()).filter(|(head, _)| head.eq_ignore_ascii_case(word));
        found.inspect(|(_, rest)| self.0 = rest).is_some()
    }

    fn skip_spaces(&mut self) -> &mut Self {
        self.0 = self.0.trim_ascii_start();
        self
    }

    fn at_digit(&self) -> bool {
        self.digits() > 0
    }

    fn digits(&self) -> usize {
        self.0.bytes().take_while(u8::is_ascii_digit).count()
    }

    /// Takes a number of at least `least` digits, and no more than `most` of them.
    fn number(&mut self, least: usize, most: usize) -> Option<i64> {
        let (digits, rest) = self.0.split_at(self.digits().min(most));
        self.0 = rest;
        (digits.len() >= least).then(|| digits.bytes().fold(0, |number, digit| number * 10 + i64::from(digit - b'0')))
    }

    fn date(&mut self) -> Option<(i64, i64, i64)> {
        if self.digits() == 8 {
            return Some((self.number(4, 4)?, self.number(2, 2)?, self.number(2, 2)?));
        }
        let year = self.number(4, 7)?;
        let separator = ["-", "/", "."].into_iter().find(|separator| self.eat(separator))?;
        let month = self.number(1, 2).filter(|_| self.eat(separator))?;
        Some((year, month, self.number(1, 2)?))
    }

    fn clock(&mut self) -> Option<i64> {
        let mut hours = self.number(1, 2).filter(|_| self.eat(":"))?;
        let minutes = self.number(2, 2).filter(|&minutes| minutes < 60)?;
        let mut micros = 0;
        if self.eat(":") {
            micros = self.number(2, 2).filter(|&seconds| seconds <= 60)? * SECOND;
            if let Some(after_point) = self.0.strip_prefix('.') {
                let (fraction, rest) = self.0.split_at(1 + Scanner(after_point).digits());
                micros += (fraction.parse::<f64>().ok()? * 1e6).round_ties_even() as i64;
                self.0 = rest;
            }
        }
        if let Some(half) = ["AM", "PM"].iter().position(|half| self.skip_spaces().eat(half)) {
            hours = (hours <= 12).then_some(hours % 12 + 12 * half as i64)?;
        }
        Some(hours * HOUR + minutes * MINUTE + micros).filter(|&micros| micros <= DAY)
    }

    /// Takes an offset from UTC, which is zero if there is none.
    fn offset(&mut self) -> Option<i64> {
        if ["Z", "UTC", "GMT"].iter().any(|zone| self.skip_spaces().eat(zone)) {
            return Some(0);
        }
        let Some((_, sign)) = [("+", 1), ("-", -1)].into_iter().find(|(sign, _)| self.eat(sign)) else {
            return Some(0);
        };
        let compact = self.digits() == 4;
        let mut offset = self.number(1, 2).filter(|&hours| hours < 16)? * HOUR;
        for unit in [MINUTE, SECOND] {
            if (compact && unit == MINUTE) || (!compact && self.eat(":")) {
                offset += self.number(2, 2).filter(|&count| count < 60)? * unit;
            }
        }
        Some(sign * offset)
    }
}
