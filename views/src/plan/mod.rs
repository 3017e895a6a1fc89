//! Checks a query against its types, and decides where each condition is tested. The same query and types always give
//! the same plan, which is what lets a stored state be read again.

mod scope;
mod select;

use scope::{ADDED_KEY, Scope, WINDOW};
pub(crate) use select::{Aggregate, Function, Grouping};
use tidings_model::{
    Attribute, EventType,
    filter::{
        Filter, attr,
        query::{Expr, Formula, refusal, write_text},
    },
};

use crate::{
    Error, Input, Reads,
    query::{Clauses, Extent, Operator, Sliding, Sources},
    row::{self, Cells, NULL, Pair},
};

/// The most slides in the length of a window whose whole answer is worked out at each of them.
const MAX_SLIDES: i64 = 10_000;

pub(crate) struct Plan {
    pub inputs: Vec<Input>,
    pub sides: Vec<Side>,
    /// The text of the terms that are tested before each window.
    pub pushed: [Vec<String>; 2],
    pub join: Option<Join>,
    /// What is left of `WHERE` for joined rows.
    pub filter: Vec<Formula>,
    pub grouping: Option<Grouping>,
    /// Each column, after the JSON that comes before its value.
    pub columns: Vec<(String, Formula)>,
    pub output: EventType,
    pub operator: Option<Operator>,
    /// No row that reaches the columns or the groups is ever taken back.
    pub only_grows: bool,
    pub adds_key: bool,
    /// Which bounds of the window it reads: 0 is the start and 1 the end.
    pub bounds: Vec<usize>,
    /// The window, if each of its slides gives results though no row has come or gone.
    pub every_slide: Option<Sliding>,
}

pub(crate) struct Side {
    pub event_type: EventType,
    pub sources: Sources,
    /// How many of the last attributes of its type are variables.
    pub variables: usize,
    pub extent: Extent,
    /// Its rows are kept. Those of a stream only pass.
    pub kept: bool,
    /// The places of what is read, among the attributes and then the envelope.
    pub read: Vec<usize>,
    pub partition: Vec<Formula>,
    /// A row that fails this never enters the window.
    pub filter: Vec<Formula>,
}

pub(crate) struct Join {
    pub left: bool,
    pub on: Vec<Formula>,
    /// What must be equal, of each side.
    pub keys: Vec<[Formula; 2]>,
}

impl Plan {
    pub(crate) fn new(name: &str, clauses: &Clauses, types: &[EventType]) -> Result<Self, Error> {
        if types.len() != clauses.from.len() {
            return Err(Error(format!("the query has {} inputs, but got {} types", clauses.from.len(), types.len())));
        }
        let scope = Scope::new(clauses, types)?;
        let kept = kept_sides(clauses, types)?;
        let mut sides = Vec::new();
        for (side, from) in clauses.from.iter().enumerate() {
            let mut partition = Vec::new();
            for expr in from.partition.iter().map(|parsed| parsed.expr()) {
                let (formula, column) = select::named(scope.value(expr, "PARTITION BY")?, ADDED_KEY)?;
                select::check_equatable(expr, &column)?;
                if !scope.reads_only(side, expr) {
                    return Err(expr.refuse("a window is partitioned by its own input alone", "").into());
                }
                partition.push(formula);
            }
            let read = scope.read.iter().filter(|column| column.0 == side).map(|column| column.1).collect();
            let (event_type, extent) = (types[side].clone(), from.extent);
            let variables = event_type.attributes().iter().rev().take_while(|one| clauses.is_variable(one.name()));
            let (sources, variables) = (from.sources.clone(), from.sources.variable().map_or(0, |_| variables.count()));
            sides.push(Side {
                event_type,
                sources,
                variables,
                extent,
                kept: kept[side],
                read,
                partition,
                filter: Vec::new(),
            });
        }
        let Conditions { pushed, join, filter } = place_conditions(clauses, &scope, &mut sides)?;
        let inputs = sides.iter().zip(&pushed).zip(0..).map(|((side, terms), id)| side.input(id, terms)).collect();

        let select::Selection { columns, grouping, mut key } = select::plan(clauses, &scope)?;
        let only_grows = kept.contains(&false);
        let is_stream = only_grows && grouping.is_none();
        if is_stream && clauses.operator == Some(Operator::Deleted) {
            return Err(Error("DSTREAM would give nothing: no row ever leaves a stream; give it a window".into()));
        }
        let operator = clauses.operator.filter(|_| !is_stream);
        let (formulas, mut attributes): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
        let columns = formulas.into_iter().zip(&attributes).enumerate().map(|(place, (formula, attribute))| {
            let mut before = String::from(if place == 0 { "" } else { "," });
            write_text(attribute.name(), &mut before);
            (before + ":", formula)
        });
        let columns: Vec<_> = columns.collect();
        if columns.is_empty() {
            return Err(Error("the query selects no column".into()));
        }
        let is_keyed = !is_stream && operator.is_none();
        let adds_key = is_keyed && key.is_empty();
        let invalid = |error: tidings_model::TypeError| Error(error.to_string());
        if adds_key {
            attributes.push(Attribute::new(ADDED_KEY, "text").map_err(invalid)?);
            key.push(ADDED_KEY.into());
        }
        let output = EventType::new(name, attributes, if is_keyed { key } else { Vec::new() }).map_err(invalid)?;

        let bounds: Vec<_> = scope.read.iter().filter(|column| column.0 == WINDOW).map(|column| column.1).collect();
        let every_slide = every_slide(&sides, !bounds.is_empty(), operator)?;
        Ok(Self {
            inputs,
            sides,
            pushed,
            join,
            filter,
            grouping,
            columns,
            output,
            operator,
            only_grows,
            adds_key,
            bounds,
            every_slide,
        })
    }

    /// Its results are events in their own right, rather than changes to an answer.
    pub(crate) fn is_stream(&self) -> bool {
        self.only_grows && self.grouping.is_none()
    }

    /// The cells of a joined row, without the window's bounds.
    pub(crate) fn cells<'a>(&self, pair: Pair<'a>) -> Cells<'a> {
        let mut cells = Cells::new();
        for (side, row) in self.sides.iter().zip(pair) {
            match row {
                Some(row) => cells.extend(row::split(row).skip(1)),
                None => cells.extend(side.read.iter().map(|_| NULL)),
            }
        }
        cells
    }

    /// Appends the members of a result's JSON object.
    pub(crate) fn project(&self, cells: &[&str], out: &mut String) -> Result<(), Error> {
        for (before, formula) in &self.columns {
            out.push_str(before);
            formula.write(cells, out)?;
        }
        Ok(())
    }
}

impl Side {
    /// Whether the query names another source than this.
    pub(crate) fn passes_over(&self, source: &str) -> bool {
        matches!(&self.sources, Sources::Named(own) if own != source)
    }

    fn input(&self, id: u64, terms: &[String]) -> Input {
        let name = self.event_type.name();
        let filter = Filter::parse(&terms.join(" AND ")).ok().filter(|filter| filter.check(&self.event_type).is_ok());
        let (reads, filter) = match self.extent {
            Extent::Latest => {
                // A subtype may have another key, so that its events can stop matching.
                let on_key = filter.and_then(|filter| filter.on_key(&self.event_type));
                let sound = on_key.filter(|_| self.event_type.attributes().iter().all(|one| one.name() != "_type"));
                (Reads::Latest, sound.map(|on_key| format!("{on_key} OR {}", attr("_type").ne(name))))
            }
            Extent::Between(first, last) => {
                (Reads::Between(first, Some(last)), filter.map(|filter| filter.to_string()))
            }
            _ => (Reads::Stream, filter.map(|filter| filter.to_string())),
        };
        let filter = match &self.sources {
            Sources::Named(source) if !self.event_type.hides_source() => Some(of_source(source, filter.as_deref())),
            // The types of its sources may lack an attribute, or have another type for it.
            Sources::ChosenWhole(_) => None,
            _ => filter,
        };
        Input {
            id,
            type_name: name.into(),
            filter: filter.filter(|text| Filter::parse(text).is_ok()),
            reads,
            paused: false,
        }
    }
}

/// The filter that selects what `filter` does of one source.
pub(crate) fn of_source(source: &str, filter: Option<&str>) -> String {
    let own = attr("_source").eq(source);
    filter.map_or_else(|| own.to_string(), |filter| format!("{own} AND ({filter})"))
}

/// Which inputs' rows are kept. It refuses a join that would keep a stream.
fn kept_sides(clauses: &Clauses, types: &[EventType]) -> Result<Vec<bool>, Error> {
    let refuse = |side: usize, message: &str, hint: &str| {
        Err(refusal(&clauses.text, clauses.from[side].place.clone(), message, hint).into())
    };
    let extents: Vec<_> = clauses.from.iter().map(|from| from.extent).collect();
    if let Some(side) = (0..types.len()).find(|&side| extents[side] == Extent::Latest && types[side].key().is_empty()) {
        let message = format!("type {} has no key, so it has no latest state", types[side].name());
        return refuse(side, &message, "use [PARTITION BY … ROWS 1]");
    }
    let left = clauses.join.as_ref().is_some_and(|join| join.left);
    match extents[..] {
        [Extent::Stream | Extent::Between(..)] => Ok(vec![false]),
        [Extent::Stream | Extent::Between(..), Extent::Latest] | [Extent::Stream, Extent::Rows(_)] => {
            Ok(vec![false, true])
        }
        [Extent::Latest, Extent::Stream | Extent::Between(..)] | [Extent::Rows(_), Extent::Stream] if !left => {
            Ok(vec![true, false])
        }
        _ => match extents.iter().position(|&extent| extent == Extent::Stream) {
            Some(side) => refuse(
                side,
                "the join is unbounded: it would have to keep every event of this stream",
                "give it a window, like [RANGE '1m'] or [LATEST]",
            ),
            None => Ok(vec![true; extents.len()]),
        },
    }
}

struct Conditions {
    /// The terms that each input's sources may test.
    pushed: [Vec<String>; 2],
    join: Option<Join>,
    filter: Vec<Formula>,
}

/// A term that reads one input is tested before its window, except where that would change the answer: rows that fail
/// it still push others out of a `ROWS` window, and a left join gives a row for a match that is missing.
fn place_conditions(clauses: &Clauses, scope: &Scope<'_>, sides: &mut [Side]) -> Result<Conditions, Error> {
    let left = clauses.join.as_ref().is_some_and(|join| join.left);
    let (mut pushed, mut on, mut keys, mut filter) = ([Vec::new(), Vec::new()], Vec::new(), Vec::new(), Vec::new());
    // Bound whole, a clause is held to the limits of one filter.
    for (parsed, clause) in [(clauses.join.as_ref().map(|join| &join.on), "ON"), (clauses.filter.as_ref(), "WHERE")] {
        parsed.map(|parsed| scope.condition(parsed.expr(), clause)).transpose()?;
    }
    let of_join = clauses.join.iter().flat_map(|join| join.on.expr().conjuncts()).map(|term| (term, true));
    let of_where = clauses.filter.iter().flat_map(|filter| filter.expr().conjuncts()).map(|term| (term, false));
    for (term, in_on) in of_join.chain(of_where) {
        let formula = scope.condition(term, if in_on { "ON" } else { "WHERE" })?;
        let is_bound = |part: &Expr<'_>| matches!(scope.column(*part), Ok(Some((WINDOW, _))));
        let bound = term.all().into_iter().find(is_bound);
        if let Some(bound) = bound.filter(|_| in_on) {
            return Err(bound.refuse("a window's bounds cannot stand in ON", "").into());
        }
        let may_go_first = |&side: &usize| {
            scope.reads_only(side, term)
                && !matches!(sides[side].extent, Extent::Rows(_))
                && (!left || in_on == (side == 1))
        };
        if let Some(side) = (0..sides.len()).find(may_go_first) {
            let attribute = |name: Expr<'_>| scope.spelling(name).filter(|name| !clauses.is_variable(name));
            pushed[side].extend(term.as_filter(attribute).map(|text| format!("({text})")));
            sides[side].filter.push(formula);
        } else if sides.len() == 2 && bound.is_none() && (in_on || !left) {
            if let (Some([a, b]), [first, second]) = (formula.sides(), &term.parts().collect::<Vec<_>>()[..])
                && term.is_equality()
            {
                if scope.reads_only(0, *first) && scope.reads_only(1, *second) {
                    keys.push([a, b]);
                } else if scope.reads_only(1, *first) && scope.reads_only(0, *second) {
                    keys.push([b, a]);
                }
            }
            on.push(formula);
        } else {
            filter.push(formula);
        }
    }
    Ok(Conditions { pushed, join: clauses.join.as_ref().map(|_| Join { left, on, keys }), filter })
}

fn every_slide(sides: &[Side], reads_bounds: bool, operator: Option<Operator>) -> Result<Option<Sliding>, Error> {
    let mut windows =
        sides.iter().filter_map(|side| if let Extent::Range(window) = side.extent { Some(window) } else { None });
    let common = windows.next().filter(|&first| windows.all(|other| other == first));
    match common {
        None if reads_bounds => Err(Error("the two windows differ, so they have no common bounds".into())),
        Some(Sliding { length, slide: Some(slide) }) if reads_bounds || operator == Some(Operator::Whole) => {
            if length / slide > MAX_SLIDES {
                return Err(Error(format!(
                    "with RSTREAM or a window's bounds, a window is at most {MAX_SLIDES} slides long"
                )));
            }
            Ok(common)
        }
        _ => Ok(None),
    }
}
