//! The rows of `VALUES`: the answer that the nested query has now.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use tidings_metadata::oxrdf::Term;
use tidings_model::{Effect, EventRef, EventType, Timestamp};

use super::value::term;
use crate::{Emit, Error, InputId, Machine, Output, View, row::NULL};

/// The metadata is searched for each of them, whenever one changes.
const MAX_ROWS: usize = 1000;

/// The JSON of each row's columns, by its key. A stream has no key, so its newest row takes the place of the last.
pub(super) type Rows = BTreeMap<String, Vec<String>>;

pub(super) struct Parameters {
    pub view: View,
    pub rows: Rows,
    /// Results that are not among the rows yet.
    results: Vec<(Effect, Vec<u8>)>,
}

impl Parameters {
    pub(crate) fn new(view: View) -> Self {
        Self { view, rows: Rows::new(), results: Vec::new() }
    }

    pub(crate) fn event(&mut self, input: InputId, event: &EventRef<'_>) -> Result<(), Error> {
        self.gather(|view, emit| view.event(input, event, emit))
    }

    /// Gives whether the rows have changed.
    pub(crate) fn step(&mut self, now: Timestamp) -> Result<bool, Error> {
        self.gather(|view, emit| view.step(now, emit))?;
        let mut changed = false;
        for (effect, data) in std::mem::take(&mut self.results) {
            let (key, row) = read(self.view.output(), self.view.selected(), &data);
            changed |= match effect {
                Effect::Upsert => self.rows.insert(key, row.clone()) != Some(row),
                Effect::Retract | Effect::Reset => self.rows.remove(&key).is_some(),
            };
        }
        if self.rows.len() > MAX_ROWS {
            let hint = "give it a smaller window, like [ROWS 1], or group it";
            return Err(Error(format!("the query in VALUES has passed its limit of {MAX_ROWS} rows; {hint}")));
        }
        Ok(changed)
    }

    /// Each different row once.
    pub(crate) fn terms(&self) -> Vec<Vec<Option<Term>>> {
        let (columns, rows) =
            (self.view.output().attributes(), std::collections::BTreeSet::from_iter(self.rows.values()));
        let terms = |row: &Vec<String>| columns.iter().zip(row).map(|(column, json)| term(column, json)).collect();
        rows.into_iter().map(terms).collect()
    }

    pub(crate) fn bytes(&self) -> u64 {
        let texts = self.rows.iter().flat_map(|(key, row)| row.iter().chain([key]));
        self.view.figures().state_bytes + texts.map(|text| (size_of::<String>() + text.len()) as u64).sum::<u64>()
    }

    pub(crate) fn gather(&mut self, work: impl FnOnce(&mut View, Emit<'_>) -> Result<(), Error>) -> Result<(), Error> {
        let Self { view, results, .. } = self;
        let is_stream = view.output().key().is_empty();
        let keep = &mut |Output { data, effect, .. }: Output<'_>| {
            if is_stream {
                results.clear();
            }
            results.push((effect, data.into()));
        };
        work(view, keep).map_err(|Error(cause)| Error(format!("in VALUES: {cause}")))
    }
}

/// A result's key, and its selected columns.
fn read(output: &EventType, selected: usize, data: &[u8]) -> (String, Vec<String>) {
    let members: BTreeMap<String, &RawValue> = serde_json::from_slice(data).unwrap_or_default();
    let json = |name: &str| members.get(name).map_or(NULL, |value| value.get()).to_owned();
    let key: Vec<_> = output.key().iter().map(|name| json(name)).collect();
    (key.join(","), output.attributes()[..selected].iter().map(|column| json(column.name())).collect())
}
