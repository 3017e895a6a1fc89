//! A summary never rules out an event that plain evaluation selects or fails on, and does rule out others.

use fastrand::Rng;
use tidings_model::{
    EventRef, EventType, Timestamp,
    filter::{Filter, Row, Summariser, Summary},
};

use super::*;

/// Each attribute's name, type and values as JSON. `oops` cannot be read.
const ATTRIBUTES: [(&str, &str, &[&str]); 10] = [
    ("i", "bigint", &["-9223372036854775808", "-1", "0", "1", "2", "7", "9223372036854775807"]),
    ("n", "numeric", &["\"-Infinity\"", "-1.5", "0", "1", "1.00", "2.5", "\"NaN\""]),
    ("f", "double precision", &["\"-Infinity\"", "-0", "0", "1", "2.5", "\"Infinity\"", "\"NaN\""]),
    ("r", "real", &["0.1", "1", "2.5", "\"NaN\""]),
    ("t", "text", &["\"\"", "\"a\"", "\"\\u0061\"", "\"a \"", "\"b\"", "\"é\""]),
    ("c", "char(2)", &["\"a \"", "\"b \"", "\"ab\""]),
    ("b", "boolean", &["true", "false"]),
    ("d", "date", &["\"-infinity\"", "\"2005-01-14\"", "\"2005-01-15\"", "\"infinity\""]),
    ("v", "interval", &["\"1 day\"", "\"24:00:00\"", "\"1 mon\"", "\"-00:00:01\""]),
    ("u", "uuid", &["\"00000000-0000-0000-0000-000000000001\"", "\"ffffffff-0000-0000-0000-000000000000\""]),
];

fn every_kind() -> EventType {
    event_type(&ATTRIBUTES.map(|(name, kind, _)| format!("{name} {kind}")).join(", "))
}

fn long_text() -> String {
    "z".repeat(300)
}

fn data(rng: &mut Rng) -> String {
    let members = ATTRIBUTES.map(|(name, _, values)| match rng.u8(..60) {
        0 => format!(r#""{name}":"oops""#),
        1..10 => format!(r#""{name}":null"#),
        10..16 if name == "t" => format!(r#""t":"{}""#, long_text()),
        _ => format!(r#""{name}":{}"#, values[rng.usize(..values.len())]),
    });
    format!("{{{}}}", members.join(","))
}

fn condition(rng: &mut Rng, depth: u8) -> String {
    let (name, _, values) = ATTRIBUTES[rng.usize(..ATTRIBUTES.len())];
    let constant = |rng: &mut Rng| match (rng.u8(..8), name) {
        (0, _) => "NULL".into(),
        (1 | 2, "i" | "n" | "f" | "r") => ["1.0", "0.1", "2", "1::float8"][rng.usize(..4)].into(),
        (1, "d") => "TIMESTAMP '2005-01-14 12:00'".into(),
        (1, "t") => format!("'{}'", long_text()),
        _ => format!("'{}'", values[rng.usize(..values.len())].trim_matches('"')),
    };
    let operator = ["=", "=", "<>", "<", "<=", ">", ">="][rng.usize(..7)];
    let not = ["", "NOT "][rng.usize(..2)];
    match rng.u8(..if depth == 0 { 8 } else { 14 }) {
        0 | 1 => format!("{name} {operator} {}", constant(rng)),
        2 => format!("{} {operator} {name}", constant(rng)),
        3 => format!("{name} {not}IN ({}, {}, {})", constant(rng), constant(rng), constant(rng)),
        4 => format!("{name} {not}BETWEEN {} AND {}", constant(rng), constant(rng)),
        5 => format!("{name} IS {not}NULL"),
        6 => format!("_time {operator} '1970-01-01 00:00:0{}Z'", rng.u8(..4)),
        7 => ["b", "t LIKE 'a%'", "i < n", "NULL", "true", "false"][rng.usize(..6)].into(),
        8 | 9 => format!("NOT ({})", condition(rng, depth - 1)),
        kind => {
            let joint = if kind < 12 { "AND" } else { "OR" };
            format!("({}) {joint} ({})", condition(rng, depth - 1), condition(rng, depth - 1))
        }
    }
}

fn summary_of(event_type: &EventType, events: &[EventRef<'_>]) -> Vec<u8> {
    let mut summariser = Summariser::new(event_type);
    events.iter().for_each(|event| summariser.add(event));
    summariser.finish()
}

#[test]
fn what_a_summary_rules_out_is_neither_selected_nor_failed_on() {
    let (mut rng, event_type) = (super::seeded_rng(), every_kind());
    let texts: Vec<_> = (0..600).map(|_| condition(&mut rng, 2)).collect();
    let filters: Vec<_> = texts.iter().map(|text| Filter::parse(text).unwrap().bind(&event_type).unwrap()).collect();
    let (mut unwanted, mut ruled_out) = (0, 0);
    for _ in 0..200 {
        let rows: Vec<_> = (0..rng.usize(1..4)).map(|_| data(&mut rng)).collect();
        let timed =
            |data| EventRef { time: Timestamp::from_micros(rng.i64(0..4) * 1_000_000), ..event(&event_type, data) };
        let events: Vec<_> = rows.iter().map(String::as_str).map(timed).collect();
        let bytes = summary_of(&event_type, &events);
        let summary = Summary::read(&bytes, &event_type).unwrap();
        let split: Vec<_> = events.iter().copied().map(Row::new).collect();
        for (text, filter) in texts.iter().zip(&filters) {
            let wanted = split.iter().any(|row| !matches!(filter.matches(row), Ok(false)));
            assert!(summary.may_interest(filter) || !wanted, "{text} wants one of {rows:?}");
            unwanted += usize::from(!wanted);
            ruled_out += usize::from(!summary.may_interest(filter));
        }
    }
    assert!(ruled_out * 2 > unwanted, "only {ruled_out} of {unwanted} were ruled out");
}

#[test]
fn equality_is_ruled_out_between_the_least_and_the_greatest_value() {
    let event_type = event_type("tenant text");
    let rows: Vec<_> = (0..1000).map(|n| format!(r#"{{"tenant":"t{}"}}"#, 2 * n)).collect();
    let bytes = summary_of(&event_type, &rows.iter().map(|data| event(&event_type, data)).collect::<Vec<_>>());
    let summary = Summary::read(&bytes, &event_type).unwrap();
    let may = |n: &usize| {
        summary.may_interest(&Filter::parse(&format!("tenant = 't{n}'")).unwrap().bind(&event_type).unwrap())
    };
    assert!((0..2000).step_by(2).all(|n| may(&n)));
    assert!((1..2000).step_by(2).filter(may).count() < 20);
    assert!((0..bytes.len()).all(|cut| Summary::read(&bytes[..cut], &event_type).is_none()));
}
