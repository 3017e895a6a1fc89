//! The index against plain evaluation. These are unit tests so that buckets can be small and work can be counted.

mod generate;

use std::collections::BTreeMap;

use fastrand::Rng;
use tidings_model::{
    EventId, EventRef, EventType, Incarnation, Position,
    filter::{BoundFilter, Filter, Row},
};
use tidings_test_seed::seeded_rng;

use crate::{FilterId, Matcher};

fn bind(text: &str, event_type: &EventType) -> BoundFilter {
    Filter::parse(text).and_then(|filter| filter.bind(event_type)).unwrap_or_else(|error| panic!("{error}"))
}

fn row<'a>(event_type: &'a EventType, data: &'a str) -> Row<'a> {
    let position = Position { incarnation: Incarnation(7), sequence: 42 };
    let time = "2005-01-14T11:48:23Z".parse().unwrap();
    Row::new(EventRef {
        id: EventId(1),
        source: "ab",
        position,
        time,
        txid: None,
        effect: Default::default(),
        event_type,
        data: data.as_bytes(),
    })
}

/// A matcher, and the plain list that it stands for.
struct Subscriptions {
    event_type: EventType,
    matcher: Matcher,
    list: Vec<(FilterId, String, BoundFilter)>,
}

impl Subscriptions {
    fn new(attributes: &str) -> Self {
        Self { event_type: EventType::parse("T", attributes, &[]).unwrap(), matcher: Matcher::new(), list: Vec::new() }
    }

    fn add(&mut self, text: String) -> FilterId {
        let filter = bind(&text, &self.event_type);
        let id = self.matcher.insert(filter.clone());
        self.list.push((id, text, filter));
        id
    }

    fn remove_any(&mut self, rng: &mut Rng) {
        self.matcher.remove(self.list.swap_remove(rng.usize(..self.list.len())).0);
    }

    /// Returns how many filters select the event, and how many fail on it.
    fn check(&mut self, data: &str) -> (usize, usize) {
        let (row, mut found) = (row(&self.event_type, data), BTreeMap::new());
        self.matcher.matches(&row, |id, outcome| assert!(found.insert(id, outcome.is_ok()).is_none(), "{id:?} twice"));
        let mut unclaimed = found.clone();
        for (id, text, filter) in &self.list {
            let expected = filter.matches(&row).map_or(Some(false), |selected| selected.then_some(true));
            assert_eq!(found.get(id).copied(), expected, "{text} on {data}");
            unclaimed.remove(id);
        }
        assert!(unclaimed.is_empty(), "removed filters were found: {unclaimed:?}");
        let selected = found.values().filter(|&&selected| selected).count();
        (selected, found.len() - selected)
    }

    fn empty(mut self, rng: &mut Rng) {
        while !self.list.is_empty() {
            self.remove_any(rng);
        }
        let Matcher { forms, subjects, root, .. } = self.matcher;
        assert_eq!((forms.end(), subjects.all.end(), root.is_empty()), (0, 0, true));
    }
}

#[test]
fn the_index_agrees_with_plain_evaluation_under_churn() {
    let (mut rng, mut selected, mut failed) = (seeded_rng(), 0, 0);
    // A few columns make deep trees, and many make wide ones.
    for width in [1, 1, 2, 2, 3, 4, generate::COLUMNS.len()] {
        let columns = rng.choose_multiple(generate::COLUMNS.iter(), width);
        let mut subscriptions = Subscriptions::new(&generate::attributes());
        for target in [500, 30, 250] {
            while subscriptions.list.len() != target {
                let growing = subscriptions.list.len() < target;
                if subscriptions.list.is_empty() || growing == (rng.u8(..8) > 0) {
                    subscriptions.add(generate::filter(&mut rng, &columns, 3));
                } else {
                    subscriptions.remove_any(&mut rng);
                }
                if rng.u8(..12) == 0 {
                    let counts = subscriptions.check(&generate::event(&mut rng));
                    (selected, failed) = (selected + counts.0, failed + counts.1);
                }
            }
        }
        subscriptions.empty(&mut rng);
    }
    assert!(selected > 1000 && failed > 100, "{selected} selected and {failed} failed");
}

#[test]
fn work_follows_the_matches() {
    const FILTERS: u64 = 2048;
    type Shape = fn(u64, u64) -> String;
    let shapes: [Shape; 11] = [
        |n, _| format!("a = {} AND b = {}", n / 2, n % 2),
        |n, _| format!("k = 0 AND a = {n}"),
        |n, _| format!("k = 0 AND a BETWEEN {n} AND {}", n + 3),
        |n, m| format!("a BETWEEN {n} AND {} AND b BETWEEN {m} AND {}", n + 64, m + 64),
        |n, _| format!("a > {}", n + FILTERS - 4),
        |n, _| format!("a < {}", 4 - n as i64),
        |n, m| format!("(a = {n} OR b IN ({m}, {n})) AND k <> 7"),
        |n, _| format!("'{n}' = ANY(tags)"),
        |n, _| format!("upper(t) = 'HTTPS://EXAMPLE.COM/{n}/X' AND 10 / k > 1"),
        |n, _| format!("t LIKE 'https://example.com/{n}/%'"),
        |n, _| format!("t = 'https://example.com/{n}/x' AND t LIKE '%x'"),
    ];
    let mut rng = seeded_rng();
    for shape in shapes {
        let mut subscriptions = Subscriptions::new("a int, b int, k int, t text, tags text[]");
        // Rising order is the worst for a tree that does not balance itself.
        for n in 0..FILTERS {
            subscriptions.add(shape(n, rng.u64(..FILTERS)));
        }
        for _ in 0..10 {
            let (a, b) = (rng.u64(..FILTERS), rng.u64(..FILTERS));
            subscriptions
                .check(&format!(r#"{{"a":{a},"b":{b},"k":0,"t":"https://example.com/{a}/x","tags":["{a}","{b}"]}}"#));
        }
        let steps = subscriptions.matcher.steps / 10;
        assert!(steps < FILTERS / 12, "{steps} steps an event for {}", shape(1, 2));
    }
}

#[test]
fn equal_filters_share_an_id_until_the_last_is_removed() {
    let mut subscriptions = Subscriptions::new("a int, b int");
    let ids = ["a = 1 AND b > 2", "2 < b and A = 1", "a = 2"].map(|text| subscriptions.add(text.into()));
    assert_eq!((ids.map(FilterId::index), subscriptions.matcher.len()), ([0, 0, 1], 2));
    for selected in [1, 0] {
        subscriptions.matcher.remove(subscriptions.list.remove(0).0);
        assert_eq!(subscriptions.check(r#"{"a":1,"b":3}"#), (selected, 0));
    }
    subscriptions.matcher.remove(ids[0]);
    assert_eq!(subscriptions.add("b = 9".into()), ids[0]);
}

#[test]
fn long_and_explosive_filters_are_indexed_in_proportion_to_their_size() {
    let join = |count: u32, glue: &str, term: fn(u32) -> String| (0..count).map(term).collect::<Vec<_>>().join(glue);
    let list = join(10_000, ", ", |n| (2 * n).to_string());
    let texts = [
        format!("a IN ({list})"),
        format!("a IN ({list}) AND b IN ({list}) AND k NOT IN ({list})"),
        join(1000, " OR ", |n| format!("(a = {n} AND b > {n})")),
        format!("k = 1 AND {}", join(200, " AND ", |n| format!("(a <> {n} OR b > {n} OR k < {n})"))),
        join(2000, " AND ", |n| format!("a <> {}", 3 * n)),
    ];
    let (mut rng, mut subscriptions) = (seeded_rng(), Subscriptions::new("a int, b int, k int"));
    for text in texts {
        let form = bind(&text, &subscriptions.event_type).normal_form();
        let size: usize = form.conjunctions.iter().flatten().map(|constraint| 1 + constraint.set.keys.len()).sum();
        assert!(size < 2 * text.len(), "{size} words for {} bytes", text.len());
        subscriptions.add(text);
    }
    let mut selected = 0;
    for _ in 0..40 {
        selected += subscriptions.check(&format!(r#"{{"a":{},"b":{},"k":1}}"#, rng.u32(..300), rng.u32(..300))).0;
    }
    assert!(selected > 40);
    subscriptions.empty(&mut rng);
}
