//! Finds why a filter does not select an event: the terms of its `AND` that are false or NULL, each tested by itself.

use std::{collections::BTreeSet, fmt};

use serde::Serialize;
use serde_json::json;
use tidings_model::{
    EventRef,
    filter::{
        Filter, Row,
        query::{Name, Reader},
    },
};
use tidings_routing::select::Selector;

use crate::access::Sight;

const MAX_OBJECTIONS: usize = 5;
const MAX_VALUES: usize = 10;
/// A term or a value is cut to this many characters.
const SHOWN: usize = 200;

/// One filter, ready for any number of events.
pub(super) struct Examiner {
    text: String,
    whole: Option<Selector>,
    /// Split off when they are first needed.
    terms: Option<Vec<Term>>,
}

struct Term {
    text: String,
    names: Vec<Name>,
    is_true: Selector,
    is_null: Selector,
}

pub(super) enum Outcome {
    Selected,
    Rejected(Vec<Objection>),
    /// The grants that the subscription was made with do not show the event.
    Hidden(Vec<Objection>),
    /// It cannot be evaluated for the event.
    Failed(String),
}

/// A term that is not true.
#[derive(Serialize)]
pub(super) struct Objection {
    term: String,
    /// `false`, or none for NULL.
    result: Option<bool>,
    values: Vec<Read>,
}

/// What a term reads of the event.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Read {
    name: String,
    /// Its JSON, perhaps cut short. None if the event's version has no such attribute.
    value: Option<String>,
}

impl Examiner {
    pub(super) fn new(text: Option<&str>) -> Self {
        let whole = text.map(Filter::parse).transpose().ok().map(Selector::new);
        Self { text: text.unwrap_or_default().into(), whole, terms: None }
    }

    /// With a `sight`, the filter meets only what that shows.
    pub(super) fn examine(&mut self, event: EventRef<'_>, sight: Option<&Sight>) -> Outcome {
        let Some(sight) = sight else { return self.examine_whole(event) };
        match sight.show(event) {
            Some((narrow, data)) => {
                self.examine_whole(EventRef { event_type: &narrow, data: data.as_bytes(), ..event })
            }
            None => match Self::new(sight.rows().as_deref()).examine_whole(event) {
                Outcome::Rejected(terms) => Outcome::Hidden(terms),
                _ => Outcome::Hidden(Vec::new()),
            },
        }
    }

    fn examine_whole(&mut self, event: EventRef<'_>) -> Outcome {
        let row = Row::new(event);
        match self.whole.as_mut().map_or(Err("it cannot be read".into()), |whole| test(whole, &event, &row)) {
            Ok(true) => return Outcome::Selected,
            Ok(false) => {}
            Err(why) => return Outcome::Failed(why),
        }
        let terms = self.terms.get_or_insert_with(|| split(&self.text).unwrap_or_default());
        let objection = |term: &mut Term| {
            (test(&mut term.is_true, &event, &row) == Ok(false)).then(|| {
                let values: BTreeSet<_> = term.names.iter().map(|name| read(name, &event)).collect();
                let result = (test(&mut term.is_null, &event, &row) != Ok(true)).then_some(false);
                Objection { term: cut(&term.text), result, values: values.into_iter().take(MAX_VALUES).collect() }
            })
        };
        Outcome::Rejected(terms.iter_mut().filter_map(objection).take(MAX_OBJECTIONS).collect())
    }
}

fn test(selector: &mut Selector, event: &EventRef<'_>, row: &Row<'_>) -> Result<bool, String> {
    selector.bound_to(event.event_type)?.map_or(Ok(true), |filter| filter.matches(row).map_err(|why| why.to_string()))
}

fn split(filter: &str) -> Option<Vec<Term>> {
    let parsed = Reader::new(filter).ok()?.expression().ok()?;
    let terms = parsed.expr().conjuncts().into_iter().filter_map(|term| {
        let text = filter.get(term.place())?;
        let mut names: Vec<_> = term.all().into_iter().filter_map(|part| Some(part.as_name()?.1)).collect();
        names.sort_by(|a, b| a.text.cmp(&b.text));
        names.dedup();
        let selector = |text: &str| Some(Selector::new(Some(Filter::parse(text).ok()?)));
        let is_null = selector(&format!("({text}) IS NULL"))?;
        Some(Term { text: text.into(), names, is_true: selector(text)?, is_null })
    });
    Some(terms.collect())
}

/// As in a filter, an exact name comes before one in another letter case, and an attribute before the envelope.
fn read(name: &Name, event: &EventRef<'_>) -> Read {
    let own = || event.event_type.attributes().iter().map(|attribute| attribute.name()).zip(event.values());
    if let Some((own, value)) =
        own().find(|(own, _)| *own == name.text).or_else(|| own().find(|(own, _)| name.fits(own)))
    {
        return Read { name: own.into(), value: Some(cut(value)) };
    }
    let envelope = [
        ("_source", json!(event.source)),
        ("_type", json!(event.event_type.name())),
        ("_time", json!(event.time)),
        ("_id", json!(event.id)),
    ];
    let value = envelope.iter().find(|(field, _)| name.fits(field)).map(|(_, value)| value.to_string());
    Read { name: name.text.clone(), value }
}

fn cut(text: &str) -> String {
    text.char_indices().nth(SHOWN).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}

impl fmt::Display for Objection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let term: Vec<_> = self.term.lines().map(str::trim).collect();
        write!(f, "`{}` is {}", term.join(" "), if self.result.is_some() { "false" } else { "NULL" })?;
        for (place, Read { name, value }) in self.values.iter().enumerate() {
            f.write_str(if place == 0 { ", with " } else { ", " })?;
            match value {
                Some(value) => write!(f, "{name} = {value}")?,
                None => write!(f, "no attribute {name}")?,
            }
        }
        Ok(())
    }
}
