//! Compares what arrived with what was committed. It knows the product only by the JSON that it prints.
//!
//! One unfiltered stream, the *witness*, is held against the tables and the acknowledged publishes. That fixes each row's
//! id and position, to which every other reader is then held.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// A row of a table, or of a publish.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub id: i64,
    /// Its transaction or publish, within which ids rise.
    pub batch: i64,
    /// The key. Its versions are committed in rising order.
    pub account: i64,
    pub version: i64,
    pub amount: i64,
    pub note: String,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct Event {
    pub id: String,
    pub source: String,
    pub incarnation: String,
    pub sequence: String,
    pub data: Row,
}

/// Some positions of one log.
#[derive(Clone, Debug, PartialEq)]
pub struct Range {
    pub incarnation: String,
    pub first: u64,
    pub last: u64,
}

/// One line of a reader's output.
#[derive(Clone, Debug)]
pub enum Item {
    Event(Event),
    Damaged(Range),
    /// The reader died here, perhaps before it had saved its cursor.
    Killed,
}

/// What the writers know, by source.
#[derive(Clone, Default, Serialize)]
pub struct Written {
    pub committed: BTreeMap<String, Vec<Row>>,
    /// Publishes that got no answer. Each may be stored, whole.
    pub doubtful: BTreeMap<String, Vec<Row>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Wrong {
    Lost,
    Repeated,
    Reordered,
    Changed,
    /// It was never committed, or the reader did not ask for it.
    Unwanted,
    /// A notice that no fault explains, or a fault that no notice tells.
    Misreported,
}

pub type Verdict<T = ()> = Result<T, (Wrong, String)>;
pub type Selects = fn(&Row) -> bool;

/// Every event that exists.
pub struct Truth<'a> {
    in_order: Vec<&'a Event>,
    by_row: HashMap<(&'a str, i64), &'a Event>,
}

impl Event {
    pub fn number(&self) -> u64 {
        self.sequence.parse().expect("a sequence is a number")
    }

    fn row(&self) -> (&str, i64) {
        (&self.source, self.data.id)
    }

    fn key(&self) -> (&str, i64) {
        (&self.source, self.data.account)
    }
}

impl Range {
    pub fn has(&self, incarnation: &str, number: u64) -> bool {
        (self.first..=self.last).contains(&number) && self.incarnation == incarnation
    }
}

impl Item {
    /// None for a notice that says nothing of what is there.
    pub fn parse(line: &str) -> Verdict<Option<Self>> {
        if let Ok(event) = serde_json::from_str(line) {
            return Ok(Some(Self::Event(event)));
        }
        let notice: Value = serde_json::from_str(line).unwrap_or_default();
        let number = |name: &str| notice[name].as_u64().or_else(|| notice[name].as_str()?.parse().ok());
        match (notice["notice"].as_str(), notice["incarnation"].as_str(), number("first").zip(number("last"))) {
            (Some("ready" | "cursor" | "unavailable"), ..) => Ok(None),
            (Some("killed"), ..) => Ok(Some(Self::Killed)),
            (Some("gap"), Some(incarnation), Some((first, last))) if notice["cause"] == "damaged" => {
                Ok(Some(Self::Damaged(Range { incarnation: incarnation.into(), first, last })))
            }
            (Some(_), ..) => Err((Wrong::Misreported, line.into())),
            (None, ..) => Err((Wrong::Changed, line.into())),
        }
    }
}

impl<'a> Truth<'a> {
    /// Holds the witness to what was written: all of it, once, unchanged, and in the order that is promised.
    pub fn new(written: &Written, witness: &'a [Item]) -> Verdict<Self> {
        let (committed, doubtful) = (by_row(&written.committed), by_row(&written.doubtful));
        let mut truth = Self { in_order: events(witness).collect(), by_row: HashMap::new() };
        let (mut ids, mut batches) = (HashSet::new(), HashSet::new());
        let (mut of_source, mut of_key) = (HashMap::new(), HashMap::new());
        for &event in &truth.in_order {
            let row = committed.get(&event.row()).or(doubtful.get(&event.row()));
            require(row.is_some(), Wrong::Unwanted, event)?;
            require(row == Some(&&event.data), Wrong::Changed, &(event, row))?;
            require(
                truth.by_row.insert(event.row(), event).is_none() && ids.insert(&event.id),
                Wrong::Repeated,
                event,
            )?;

            let before: Option<&Event> = of_source.insert(&event.source, event);
            let follows = |before: &Event| before.incarnation == event.incarnation && before.number() < event.number();
            require(before.is_none_or(follows), Wrong::Reordered, &(before, event))?;
            let together = match before.filter(|before| before.data.batch == event.data.batch) {
                Some(before) => before.data.id < event.data.id,
                None => batches.insert((&*event.source, event.data.batch)),
            };
            require(together, Wrong::Reordered, &(before, event))?;
            let older = of_key.insert(event.key(), event);
            require(
                older.is_none_or(|older| older.data.version < event.data.version),
                Wrong::Reordered,
                &(older, event),
            )?;
        }
        let begun = doubtful.iter().filter(|((source, _), row)| batches.contains(&(*source, row.batch)));
        let mut lost: Vec<_> = committed.iter().chain(begun).map(|(row, _)| *row).collect();
        lost.retain(|row| !truth.by_row.contains_key(row));
        lost.sort_unstable();
        require(lost.is_empty(), Wrong::Lost, &(lost.len(), lost.first(), lost.last()))?;
        Ok(truth)
    }

    pub fn events(&self) -> &[&'a Event] {
        &self.in_order
    }

    /// Each event is one that exists, under its one id and position.
    pub fn genuine(&self, items: &[Item], selects: Selects) -> Verdict {
        events(items).try_for_each(|event| {
            let known = self.by_row.get(&event.row());
            require(known.is_some_and(|known| selects(&known.data)), Wrong::Unwanted, event)?;
            require(known == Some(&event), Wrong::Changed, &(event, known))
        })
    }

    /// Exactly once and in order, but for damage that is told and was `flipped`. A killed reader may go back.
    pub fn stream(&self, items: &[Item], selects: Selects, flipped: &[Range]) -> Verdict {
        self.genuine(items, selects)?;
        let gaps: Vec<_> = gaps(items).collect();
        for gap in &gaps {
            let planted = |number| flipped.iter().any(|range| range.has(&gap.incarnation, number));
            require((gap.first..=gap.last).all(planted), Wrong::Misreported, gap)?;
        }
        let mut expected = BTreeMap::<&str, Vec<&Event>>::new();
        for event in self.in_order.iter().filter(|event| selects(&event.data)) {
            if !gaps.iter().any(|gap| gap.has(&event.incarnation, event.number())) {
                expected.entry(&event.source).or_default().push(event);
            }
        }
        for (source, expected) in expected {
            let (mut next, mut furthest, mut may_go_back) = (0, 0_usize, false);
            for item in items {
                may_go_back |= matches!(item, Item::Killed);
                let Item::Event(event) = item else { continue };
                if event.source != source {
                    continue;
                }
                let place = expected.binary_search_by_key(&&event.sequence, |expected| &expected.sequence);
                let place = place.map_err(|_| (Wrong::Misreported, format!("it is in a gap: {event:?}")))?;
                let (earliest, latest) = if may_go_back { (0, furthest) } else { (next, next) };
                require(place >= earliest, Wrong::Repeated, event)?;
                if place > latest {
                    let comes = events(items).any(|other| other == expected[latest]);
                    require(false, if comes { Wrong::Reordered } else { Wrong::Lost }, &(expected[latest], event))?;
                }
                (next, furthest, may_go_back) = (place + 1, furthest.max(place + 1), false);
            }
            require(furthest == expected.len(), Wrong::Lost, &(expected.len() - furthest, expected.get(furthest)))?;
        }
        Ok(())
    }

    /// At least once, and no event for the first time before the previous one of its key.
    pub fn queue(&self, items: &[Item], selects: Selects) -> Verdict {
        self.genuine(items, selects)?;
        let (mut seen, mut of_key) = (HashSet::new(), HashMap::new());
        for event in events(items).filter(|event| seen.insert(event.row())) {
            let older = of_key.insert(event.key(), event);
            require(older.is_none_or(|older| older.number() < event.number()), Wrong::Reordered, &(older, event))?;
        }
        let mut lost = self.in_order.iter().filter(|event| selects(&event.data) && !seen.contains(&event.row()));
        lost.next().map_or(Ok(()), |first| require(false, Wrong::Lost, &(1 + lost.count(), first)))
    }

    /// Each key ends with its newest event.
    pub fn latest(&self, items: &[Item]) -> Verdict {
        self.genuine(items, |_| true)?;
        let got: HashMap<_, _> = events(items).map(|event| (event.key(), event)).collect();
        let newest: HashMap<_, _> = self.in_order.iter().map(|&event| (event.key(), event)).collect();
        newest.iter().try_for_each(|(key, event)| require(got.get(key) == Some(event), Wrong::Lost, event))
    }
}

/// A view's rows are PostgreSQL's, in any order.
pub fn same_rows(mut view: Vec<String>, mut postgres: Vec<String>) -> Verdict {
    view.sort_unstable();
    postgres.sort_unstable();
    let first = view.iter().zip(&postgres).find(|(ours, theirs)| ours != theirs);
    require(view == postgres, Wrong::Lost, &(view.len(), postgres.len(), first))
}

/// Damage that nothing could mend is told.
pub fn told(items: &[Item], flipped: &Range) -> Verdict {
    require(gaps(items).any(|gap| gap.has(&flipped.incarnation, flipped.last)), Wrong::Misreported, flipped)
}

pub fn events(items: &[Item]) -> impl Iterator<Item = &Event> {
    items.iter().filter_map(|item| if let Item::Event(event) = item { Some(event) } else { None })
}

fn gaps(items: &[Item]) -> impl Iterator<Item = &Range> {
    items.iter().filter_map(|item| if let Item::Damaged(range) = item { Some(range) } else { None })
}

fn by_row(rows: &BTreeMap<String, Vec<Row>>) -> HashMap<(&str, i64), &Row> {
    rows.iter().flat_map(|(source, rows)| rows.iter().map(|row| ((source.as_str(), row.id), row))).collect()
}

fn require(holds: bool, wrong: Wrong, evidence: &dyn std::fmt::Debug) -> Verdict {
    if holds { Ok(()) } else { Err((wrong, format!("{evidence:?}"))) }
}
