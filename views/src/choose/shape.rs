//! Checks how a query uses its `METADATA` clause, and refuses what would have no clear meaning.

use std::{collections::BTreeSet, ops::Range};

use tidings_metadata::{Graph, oxrdf::Term};
use tidings_model::{EventType, filter::query::refusal};

use super::{Metadata, bindings::Solution, value::Value};
use crate::{
    Error, Query,
    query::{Extent, From, Sources},
};

pub(super) struct Shape {
    pub query: Query,
    /// The input whose sources are chosen.
    pub side: usize,
    /// The type that it names, if it names one.
    pub named: Option<EventType>,
    /// The places in a solution of the variable that chooses, and of those that expressions read.
    chooser: usize,
    pub read: Vec<usize>,
}

impl Shape {
    /// `types` are in the order of [`Query::types`].
    pub(crate) fn new(query: &Query, types: &[EventType]) -> Result<Self, Error> {
        let clauses = &*query.0;
        let refuse = |place: &Range<usize>, message: &str, hint: &str| {
            Error::from(refusal(&clauses.text, place.clone(), message, hint))
        };
        let (Some(clause), true) = (&clauses.metadata, types.len() == query.types().len()) else {
            return Err(Error("the query has no METADATA clause, or got other types than it names".into()));
        };
        let place_of = |variable: &str, place: &Range<usize>| {
            clause.place_of(&variable[1..]).ok_or_else(|| {
                let selected: Vec<_> =
                    clause.selection.variables().iter().take(10).map(|one| format!("?{one:.30}")).collect();
                let message = format!("the METADATA clause does not select {variable:.60}");
                refuse(place, &message, &format!("it selects {}", selected.join(" ")))
            })
        };
        let mut chosen =
            clauses.from.iter().enumerate().filter_map(|(side, from)| Some((side, from, from.sources.variable()?)));
        let Some((side, from, variable)) = chosen.next() else {
            return Err(refuse(
                &clause.place,
                "no input takes its sources from this clause",
                "write FROM ?x, or FROM Type OF ?x",
            ));
        };
        if let Some((_, second, _)) = chosen.next() {
            return Err(refuse(
                &second.place,
                "a join of two chosen inputs is not supported",
                "make a view of each, and join those",
            ));
        }
        let nested = query.0.values().map(|values| &*values.0);
        let is_past = |from: &&From| matches!(from.extent, Extent::Between(..));
        if let Some(past) = clauses.from.iter().chain(nested.iter().flat_map(|nested| &nested.from)).find(is_past) {
            return Err(refuse(
                &past.place,
                "BETWEEN is not supported beside METADATA, which knows only the present",
                "",
            ));
        }
        if nested.is_some_and(|nested| nested.operator.is_some()) {
            return Err(refuse(
                &clause.place,
                "ISTREAM, DSTREAM and RSTREAM are not supported in VALUES",
                "leave it out",
            ));
        }
        let is_whole = matches!(from.sources, Sources::ChosenWhole(_));
        if is_whole && from.extent == Extent::Latest {
            return Err(refuse(
                &from.place,
                "LATEST needs a type, whose key it goes by",
                &format!("write Type OF {variable:.60}"),
            ));
        }
        let (chooser, mut read) = (place_of(variable, &from.place)?, BTreeSet::new());
        for part in clauses.expressions().flat_map(|parsed| parsed.expr().all()) {
            let is_variable = |name: &str| name.starts_with('?') && !clauses.text[..part.place().end].ends_with('"');
            let Some((_, name)) = part.as_name().filter(|(_, name)| is_variable(&name.text)) else { continue };
            let place = place_of(&name.text, &part.place())?;
            if from.extent == Extent::Latest && place != chooser {
                let message =
                    "with LATEST, only the variable that chooses can be read: another may change while a row stays";
                return Err(refuse(&part.place(), message, ""));
            }
            read.insert(place);
        }
        let named = (!is_whole).then(|| types[side].clone());
        Ok(Self { query: query.clone(), side, named, chooser, read: read.into_iter().collect() })
    }

    pub(crate) fn clause(&self) -> &Metadata {
        self.query.0.metadata.as_ref().expect("it was checked")
    }

    pub(crate) fn is_chooser(&self, place: usize) -> bool {
        place == self.chooser
    }

    pub(crate) fn source<'a>(&self, solution: &'a Solution) -> Option<&'a str> {
        if let Some(Value::Source(source)) = solution.get(self.chooser) { Some(source) } else { None }
    }

    /// Those that choose a source which may be read. Only a type that the query names is checked for cycles, so a view is
    /// read only under such a name.
    pub(crate) fn solutions(&self, found: Vec<Vec<Option<Term>>>, graph: &Graph) -> BTreeSet<Solution> {
        let may_be_read =
            |source: &str| !graph.is_view(source) || self.named.as_ref().is_some_and(|named| named.name() == source);
        let solutions = found.iter().map(|terms| terms.iter().map(|term| Value::of(term.as_ref(), graph)).collect());
        solutions.filter(|solution| self.source(solution).is_some_and(may_be_read)).collect()
    }

    /// The types to read of a source, each with whether it has an attribute `_source`.
    pub(crate) fn types_of(&self, source: &str, graph: &Graph) -> Vec<(String, bool)> {
        match &self.named {
            Some(named) => vec![(named.name().into(), named.hides_source())],
            None => {
                graph.types_of(source).into_iter().map(|name| (name, graph.has_attribute(source, "_source"))).collect()
            }
        }
    }
}
