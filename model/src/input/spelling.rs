//! Numbers and dates as spreadsheets and people spell them, rewritten as PostgreSQL does. A spelling that has two
//! readings is refused with both.

use std::borrow::Cow;

use crate::{types::SqlType, value::Cause};

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
/// What stands for NULL in a cell that cannot be text.
const NULLS: [&str; 6] = ["", "null", "\\N", "NA", "N/A", "#N/A"];

/// The text of a CSV cell in a spelling that its type reads, or `None` for NULL.
pub(super) fn respell(
    sql_type: SqlType,
    cell: &str,
    quoted: bool,
    delimiter: u8,
) -> Result<Option<Cow<'_, str>>, Cause> {
    let scalar = sql_type.scalar;
    if sql_type.may_be_blank() {
        return Ok((quoted || !cell.is_empty()).then_some(cell.into()));
    }
    let cell = cell.trim();
    match scalar {
        _ if NULLS.iter().any(|null| null.eq_ignore_ascii_case(cell)) => Ok(None),
        _ if sql_type.array => Ok(Some(cell.into())),
        _ if scalar.is_number() => number(cell, scalar.is_integer(), delimiter == b';').map(Some),
        _ if scalar.has_date() => Ok(Some(date(cell)?.map_or(cell.into(), Cow::Owned))),
        _ => Ok(Some(cell.into())),
    }
}

/// Files with semicolons mostly come from places where a point separates thousands, hence `point_may_group`.
fn number(cell: &str, whole: bool, point_may_group: bool) -> Result<Cow<'_, str>, Cause> {
    if cell.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-' || (byte == b'.' && !whole && !point_may_group))
        && cell.bytes().filter(|&byte| byte == b'.').count() < 2
    {
        return Ok(cell.into());
    }
    let sign = if cell.starts_with(['-', '−']) { "-" } else { "" };
    let unsigned = cell.strip_prefix(['-', '−', '+']).unwrap_or(cell);
    let (mantissa, exponent) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let is_mark = |c: char| matches!(c, ',' | '.' | '\'' | '’' | ' ' | '\u{a0}' | '\u{202f}' | '\u{2009}');
    // A spreadsheet that writes a whole number with an exponent has dropped some of its digits.
    if !mantissa.chars().all(|c| c.is_ascii_digit() || is_mark(c)) || (whole && !exponent.is_empty()) {
        return Ok(cell.into());
    }
    let (grouped, fraction) = match mantissa.rfind([',', '.']) {
        Some(at) if mantissa.matches(&mantissa[at..=at]).count() == 1 => (&mantissa[..at], &mantissa[at + 1..]),
        _ => (mantissa, ""),
    };
    let groups: Vec<&str> = grouped.split(is_mark).collect();
    let could_lead = (1..=3).contains(&groups[0].len()) && !groups[0].starts_with('0');
    let could_group = whole || point_may_group || mantissa.contains(',');
    if groups.len() == 1 && could_lead && could_group && fraction.len() == 3 && exponent.is_empty() {
        return Err(format!("is ambiguous; write {sign}{grouped}{fraction} or {sign}{grouped}.{fraction}0").into());
    }
    // India groups by two digits before the last three.
    let well_grouped = match &groups[1..] {
        [] => true,
        [middle @ .., last] => {
            could_lead && last.len() == 3 && [2, 3].iter().any(|&size| middle.iter().all(|group| group.len() == size))
        }
    };
    Ok(match fraction {
        _ if !well_grouped => cell.into(),
        _ if fraction.is_empty() || (whole && fraction.bytes().all(|digit| digit == b'0')) => {
            format!("{sign}{}{exponent}", groups.concat()).into()
        }
        _ => format!("{sign}{}.{fraction}{exponent}", groups.concat()).into(),
    })
}

/// Rewrites a date that does not begin with its year, and keeps any time after it.
fn date(cell: &str) -> Result<Option<String>, Cause> {
    let separates = |c: char| matches!(c, '/' | '.' | '-' | ' ' | ',');
    let mut rest = cell;
    let [first, second, year] = [(); 3].map(|()| {
        let from = rest.trim_start_matches(separates);
        let (part, after) = from.split_at(from.find(separates).unwrap_or(from.len()));
        rest = after;
        part
    });
    let small = |part: &str| part.parse::<usize>().ok().filter(|_| part.len() <= 2);
    let named = |part: &str| {
        let begins = |month: &&str| {
            part.len() >= 3 && month.get(..part.len()).is_some_and(|head| head.eq_ignore_ascii_case(part))
        };
        MONTHS.iter().position(begins).map(|month| month + 1)
    };
    let (month, day) = match (small(first), small(second), named(first), named(second)) {
        (Some(day), _, _, Some(month)) | (_, Some(day), Some(month), _) => (month, day),
        (Some(a), Some(b), ..) if a <= 12 && b <= 12 && a != b && year.len() == 4 => {
            return Err(format!("is ambiguous; write {year}-{a:02}-{b:02} or {year}-{b:02}-{a:02}").into());
        }
        (Some(a), Some(b), ..) => (a.min(b), a.max(b)),
        _ => return Ok(None),
    };
    if year.len() != 4 {
        return Err("needs a year of four digits; write it like 2005-01-14".into());
    }
    Ok(Some(format!("{year}-{month:02}-{day:02}{}", rest.trim_start_matches(',').replace('\u{202f}', " "))))
}
