//! What the names in a query stand for, and where each column that it reads is among the cells of a joined row: first
//! those of the left input, then those of the right one, then the bounds of the window.

use std::{collections::BTreeSet, ops::Range};

use tidings_model::{
    Attribute, EventType,
    filter::{
        FilterError,
        query::{Expr, Formula, Name, refusal},
    },
};

use crate::{
    Error,
    query::{Clauses, Extent, Item},
};

/// The place of the window's bounds among the inputs.
pub(super) const WINDOW: usize = 2;
pub(super) const ADDED_KEY: &str = "_key";

/// Each is looked for among all attributes.
const MAX_NAMES: usize = 10_000;

/// In the order of [`crate::intake`].
const ENVELOPE: &str = "_source text, _type text, _time timestamptz, _id text";
const BOUNDS: &str = "_window_start timestamptz, _window_end timestamptz";

/// An input, and a place among its attributes, which its envelope follows.
pub(super) type Column = (usize, usize);

pub(super) struct Scope<'a> {
    clauses: &'a Clauses,
    types: &'a [EventType],
    /// All that each input has.
    offered: [Vec<Attribute>; 3],
    /// What the query reads, in order.
    pub read: Vec<Column>,
    pub cells: Vec<Attribute>,
}

impl<'a> Scope<'a> {
    pub(crate) fn new(clauses: &'a Clauses, types: &'a [EventType]) -> Result<Self, Error> {
        let list = |text| Attribute::parse_list(text).map_err(|error| Error(error.to_string()));
        let mut offered = [Vec::new(), Vec::new(), list(BOUNDS)?];
        for (side, event_type) in types.iter().enumerate() {
            offered[side] = [event_type.attributes(), &list(ENVELOPE)?].concat();
        }
        let mut scope = Self { clauses, types, offered, read: Vec::new(), cells: Vec::new() };
        if let [_, second] = &clauses.from[..]
            && scope.label(0) == scope.label(1)
        {
            let message = "both inputs have the same name";
            return Err(refusal(&clauses.text, second.place.clone(), message, "give one an alias").into());
        }
        let mut read = BTreeSet::new();
        for item in &clauses.select {
            if let Item::All(input, place) = item {
                read.extend(scope.all_of(input.as_ref(), place)?);
            }
        }
        let names =
            clauses.expressions().flat_map(|parsed| parsed.expr().all()).filter(|part| part.as_name().is_some());
        for (count, name) in names.enumerate() {
            if count == MAX_NAMES {
                return Err(name.refuse(&format!("a query has at most {MAX_NAMES} names"), "").into());
            }
            match scope.column(name) {
                Ok(column) => read.extend(column),
                // It may be a selected column's name.
                Err(_) if clauses.group_by.iter().any(|term| term.expr().place() == name.place()) => {}
                Err(error) => return Err(error.into()),
            }
        }
        scope.cells = read.iter().map(|&column| scope.attribute(column).clone()).collect();
        scope.read = read.into_iter().collect();
        Ok(scope)
    }

    pub(crate) fn attribute(&self, (side, place): Column) -> &Attribute {
        &self.offered[side][place]
    }

    pub(crate) fn cell(&self, column: Column) -> usize {
        self.read.partition_point(|&other| other < column)
    }

    /// What `*` or `input.*` stands for. The key that was added to another view is not among it, nor is a variable.
    pub(crate) fn all_of(&self, input: Option<&Name>, place: &Range<usize>) -> Result<Vec<Column>, FilterError> {
        let columns = self
            .sides_named(input, place.clone())?
            .flat_map(|side| (0..self.types[side].attributes().len()).map(move |place| (side, place)));
        let is_shown = |name: &str| name != ADDED_KEY && !self.clauses.is_variable(name);
        Ok(columns.filter(|&column| is_shown(self.attribute(column).name())).collect())
    }

    /// The column that `expr` names, if it is a name. An attribute comes before a field of the envelope, and an exact
    /// name before one in another letter case.
    pub(crate) fn column(&self, expr: Expr<'_>) -> Result<Option<Column>, FilterError> {
        let Some((input, name)) = expr.as_name() else { return Ok(None) };
        let bound = self.offered[WINDOW].iter().position(|bound| input.is_none() && name.fits(bound.name()));
        let slides = |extent| matches!(extent, Extent::Range(window) if window.slide.is_some());
        if let Some(bound) = bound.filter(|_| self.clauses.from.iter().any(|from| slides(from.extent))) {
            return Ok(Some((WINDOW, bound)));
        }
        let (sides, mut found) = (self.sides_named(input, expr.place())?, Vec::new());
        for side in sides.clone() {
            let (own, all) = (self.types[side].attributes(), &self.offered[side]);
            match own.iter().position(|one| one.name() == name.text) {
                Some(place) => found.push((side, place)),
                None => found.extend((0..all.len()).filter(|&at| name.fits(all[at].name())).map(|at| (side, at))),
            }
        }
        let is_own = |&(side, place): &Column| place < self.types[side].attributes().len();
        if found.iter().any(is_own) {
            found.retain(is_own);
        }
        match found[..] {
            [column] => Ok(Some(column)),
            [first, second, ..] => {
                let spelt = |column: Column| format!("{}.{:?}", self.label(column.0), self.attribute(column).name());
                let hint = format!("write {} or {}", spelt(first), spelt(second));
                Err(expr.refuse(&format!("{:?} fits more than one attribute", name.text), &hint))
            }
            [] if bound.is_some() => {
                Err(expr.refuse("only a window with SLIDE has bounds", "write it like [RANGE '1m' SLIDE '1m']"))
            }
            [] => {
                let types = &self.types[sides];
                let attributes: Vec<_> = types.iter().flat_map(|one| one.attributes()).cloned().collect();
                let names = types.iter().map(EventType::name).collect::<Vec<_>>().join(" or ");
                let shown: String = name.text.chars().take(60).collect();
                Err(expr.refuse(&format!("type {names} has no attribute {shown:?}"), &name.hint(&attributes)))
            }
        }
    }

    /// The name of the attribute that `expr` names, as its type spells it.
    pub(crate) fn spelling(&self, expr: Expr<'_>) -> Option<String> {
        Some(self.attribute(self.column(expr).ok()??).name().into())
    }

    /// Whether `expr` reads nothing but this input.
    pub(crate) fn reads_only(&self, side: usize, expr: Expr<'_>) -> bool {
        expr.all().into_iter().filter_map(|part| self.column(part).ok()?).all(|column| column.0 == side)
    }

    pub(crate) fn is_like(&self, a: Expr<'_>, b: Expr<'_>) -> bool {
        a.is_like(b, &|a, b| self.column(a).ok() == self.column(b).ok())
    }

    /// Binds an expression over one joined row, which stands in `clause`.
    pub(crate) fn value(&self, expr: Expr<'_>, clause: &str) -> Result<Formula, FilterError> {
        Formula::value(expr, &self.cells, &|part| self.resolve(part, clause))
    }

    pub(crate) fn condition(&self, expr: Expr<'_>, clause: &str) -> Result<Formula, FilterError> {
        Formula::condition(expr, &self.cells, &|part| self.resolve(part, clause))
    }

    fn resolve(&self, part: Expr<'_>, clause: &str) -> Result<Option<usize>, FilterError> {
        if part.as_aggregate().is_some() {
            return Err(part.refuse(&format!("an aggregate cannot stand in {clause}"), ""));
        }
        Ok(self.column(part)?.map(|column| self.cell(column)))
    }

    fn label(&self, side: usize) -> &str {
        let from = &self.clauses.from[side];
        from.alias.as_ref().map_or(&from.type_name, |alias| &alias.text)
    }

    fn sides_named(&self, input: Option<&Name>, place: Range<usize>) -> Result<Range<usize>, FilterError> {
        let sides = 0..self.types.len();
        let Some(input) = input else { return Ok(sides) };
        let exact = sides.clone().find(|&side| self.label(side) == input.text);
        let side = exact.or_else(|| sides.clone().find(|&side| input.fits(self.label(side))));
        side.map(|side| side..side + 1).ok_or_else(|| {
            let labels: Vec<_> =
                sides.map(|side| format!("{:.60}", self.label(side).escape_debug().to_string())).collect();
            refusal(
                &self.clauses.text,
                place,
                "the query has no input of this name",
                &format!("it has {}", labels.join(" and ")),
            )
        })
    }
}
