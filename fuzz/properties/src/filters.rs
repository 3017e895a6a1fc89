//! Filters, and all that reasons about them. Evaluating a filter is the oracle for the rest.

use std::sync::LazyLock;

use tidings_matcher::Matcher;
use tidings_model::filter::{BoundFilter, Filter, Row, Summariser, Summary};

use crate::{
    input::texts,
    sample::{ROWS, TYPE, canonical, event},
};

static SUMMARY: LazyLock<Vec<u8>> = LazyLock::new(|| summarised(&ROWS[0]));

/// Takes two filters and an event's data. The matcher, summaries and covering never lose an event that a filter selects.
pub fn filters(input: &[u8]) {
    let Some(([first, second], json)) = texts(input) else { return };
    let Some(filter) = bound(first) else { return };
    let other = bound(second).map(|other| (other.covers(&filter), other.overlaps(&filter), other));
    let mut matcher = Matcher::new();
    let id = matcher.insert(filter.clone());
    let own = canonical(&TYPE, json).ok();
    for data in ROWS.iter().chain(&own) {
        let (row, shown) = (Row::new(event(&TYPE, data)), data.escape_ascii());
        let outcome = filter.matches(&row).ok();
        let mut found = Some(false);
        matcher.matches(&row, |_, outcome| found = outcome.ok().map(|()| true));
        assert_eq!(found, outcome, "the matcher differs for {shown}");
        if outcome != Some(false) {
            let summary = summarised(data);
            assert!(Summary::read(&summary, &TYPE).unwrap().may_interest(&filter), "a replay skips {shown}");
        }
        if let (Some(true), Some((covers, overlaps, other))) = (outcome, &other) {
            match other.matches(&row) {
                Ok(true) => assert!(overlaps, "both select {shown}"),
                Ok(false) => assert!(!covers, "only the first selects {shown}"),
                Err(_) => {}
            }
        }
    }
    matcher.remove(id);
    assert!(matcher.is_empty());
}

/// Reads a real summary with these bytes laid over it. The start of one is never taken for the whole.
pub fn summary(changes: &[u8]) {
    static FILTER: LazyLock<BoundFilter> = LazyLock::new(|| {
        let each = TYPE.attributes().iter().map(|attribute| format!("\"{}\" IS NULL OR ", attribute.name()));
        let terms =
            "id IN (5, 6) OR s = 'x' OR n > 7 OR u = 'b0eebc999c0b4ef8bb6d6bb9bd380a11' OR _time < '2001-01-01'";
        bound(&(each.collect::<String>() + terms)).unwrap()
    });
    let mut bytes = SUMMARY.clone();
    assert!(Summary::read(&bytes[..changes.len() % bytes.len()], &TYPE).is_none());
    bytes.iter_mut().zip(changes).for_each(|(byte, change)| *byte ^= change);
    Summary::read(&bytes, &TYPE).map(|summary| summary.may_interest(&FILTER));
}

fn bound(text: &str) -> Option<BoundFilter> {
    let filter = Filter::parse(text).ok()?;
    filter.check(&TYPE).ok()?;
    if let Some(on_key) = filter.on_key(&TYPE) {
        Filter::parse(&on_key).and_then(|part| part.check(&TYPE)).expect(&on_key);
    }
    Some(filter.bind(&TYPE).expect("it has been checked"))
}

fn summarised(data: &[u8]) -> Vec<u8> {
    let mut summariser = Summariser::new(&TYPE);
    summariser.add(&event(&TYPE, data));
    summariser.finish()
}
