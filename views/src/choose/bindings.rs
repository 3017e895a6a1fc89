//! What is bound now: the solutions of the `METADATA` clause, and an input for each type of each of their sources.
//!
//! An input keeps its id for as long as its source is in some solution, whatever else changes. No id is used twice.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tidings_metadata::{Graph, oxrdf::Term};
use tidings_model::Timestamp;

use super::{Shape, clause::in_clause, value::Value};
use crate::{Error, Input, InputId, Reads, plan::of_source};

/// Each is a subscription, whose place is stored with every turn.
const MAX_INPUTS: usize = 2000;
const MAX_SOLUTIONS: usize = 10_000;

/// A value for each variable that the clause selects.
pub(super) type Solution = Vec<Value>;

/// Its form in JSON is stored.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Bindings {
    pub solutions: BTreeSet<Solution>,
    sources: BTreeMap<String, Bound>,
    /// How many inputs there have been.
    opened: InputId,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Bound {
    since: Timestamp,
    /// By type.
    feeds: BTreeMap<String, Feed>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Feed {
    number: InputId,
    /// The source was bound before it was known to have this type.
    late: bool,
    /// The type has an attribute `_source`, so its other sources are read too, and passed over.
    unfiltered: bool,
}

/// What to do with the events of one input.
pub(super) struct Route {
    pub source: String,
    pub type_name: String,
    /// What the variables that the query reads are bound to. An event is a row for each of these.
    pub variables: BTreeSet<Vec<Value>>,
}

impl Bindings {
    /// Searches the metadata again. Gives the sources that are released, or none if nothing has changed.
    pub(crate) fn renew(
        &mut self,
        shape: &Shape,
        (graph, rows): (&Graph, Option<&[Vec<Option<Term>>]>),
        now: Timestamp,
    ) -> Result<Option<Vec<String>>, Error> {
        let found = match rows {
            Some([]) => Vec::new(),
            rows => shape.clause().selection.run(graph, rows.unwrap_or_default()).map_err(in_clause)?,
        };
        let mut new = Self { solutions: shape.solutions(found, graph), opened: self.opened, ..Self::default() };
        if new.solutions.len() > MAX_SOLUTIONS {
            return Err(too_many(new.solutions.len(), "bindings", MAX_SOLUTIONS));
        }
        for source in new.solutions.iter().filter_map(|solution| shape.source(solution)).collect::<BTreeSet<_>>() {
            let old = self.sources.get(source);
            let mut bound = old.cloned().unwrap_or(Bound { since: now, feeds: BTreeMap::new() });
            for (type_name, unfiltered) in shape.types_of(source, graph) {
                bound.feeds.entry(type_name).or_insert_with(|| {
                    new.opened += 1;
                    Feed { number: new.opened, late: old.is_some(), unfiltered }
                });
            }
            new.sources.insert(source.into(), bound);
        }
        let inputs = new.sources.values().map(|bound| bound.feeds.len().max(1)).sum();
        if inputs > MAX_INPUTS {
            return Err(too_many(inputs, "sources, counted once for each type", MAX_INPUTS));
        }
        if new == *self {
            return Ok(None);
        }
        let old = std::mem::replace(self, new);
        Ok(Some(old.sources.into_keys().filter(|source| !self.sources.contains_key(source)).collect()))
    }

    /// The inputs, whose ids come after `base`. `planned` is the one that would have all sources.
    pub(crate) fn inputs(&self, shape: &Shape, planned: &Input, base: InputId) -> Vec<(Input, Route)> {
        let mut variables = BTreeMap::<&str, BTreeSet<Vec<Value>>>::new();
        for solution in &self.solutions {
            let read = shape.read.iter().map(|&place| solution[place].clone()).collect();
            variables.entry(shape.source(solution).unwrap_or_default()).or_default().insert(read);
        }
        let mut inputs = Vec::new();
        for (source, Bound { since, feeds }) in &self.sources {
            for (type_name, &Feed { number, late, unfiltered }) in feeds {
                let own = planned.filter.as_deref();
                let input = Input {
                    id: base + number,
                    type_name: type_name.clone(),
                    filter: if unfiltered { own.map(String::from) } else { Some(of_source(source, own)) },
                    reads: if late { Reads::Between(*since, None) } else { planned.reads },
                    paused: false,
                };
                let variables = variables.get(source.as_str()).cloned().unwrap_or_default();
                inputs.push((input, Route { source: source.clone(), type_name: type_name.clone(), variables }));
            }
        }
        inputs
    }
}

fn too_many(count: usize, what: &str, limit: usize) -> Error {
    Error(format!("the METADATA clause gives {count} {what}, and the limit is {limit}; make it choose fewer"))
}
