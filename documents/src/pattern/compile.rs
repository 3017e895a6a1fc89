//! Applies a pattern to a template. What the template decides is folded in, and what its streams decide is left as gates.

use std::collections::HashMap;

use super::{
    Error, Shape,
    circuit::{Circuit, FALSE, Feed, Gate, GateId, TRUE, Values, Wiring, condition},
    condition::Condition,
    fragment::{Found, Reader},
    shape::Abilities,
    syntax::{Expr, Global, Op, Path, StepId, Syntax},
    waiting::Waiter,
};
use crate::xml::{Kind, ROOT, Tree, streams};

const MAX_GATES: usize = 20_000;
/// Of steps at the template's nodes.
const MAX_VISITS: usize = 10_000_000;

impl Circuit {
    pub(crate) fn new(tree: &Tree, shapes: &[Shape], syntax: Syntax) -> Result<Self, Error> {
        assert_eq!(shapes.len(), streams(tree).len(), "each stream has a shape");
        let mut builder = Builder {
            syntax: &syntax,
            tree,
            reader: Reader::new(&syntax, tree, &[]),
            abilities: Abilities::new(&syntax, shapes),
            gates: vec![Gate::Const(false), Gate::Const(true)],
            ids: HashMap::new(),
            searched: HashMap::new(),
            initial: Vec::new(),
            visits: 0,
        };
        for global in &syntax.globals {
            let gate = match global {
                Global::Truth(expr) => builder.holds(expr, ROOT)?,
                Global::Values(path, op) => builder.values(path, Some(*op), ROOT)?,
            };
            builder.reader.globals.to_mut().push(gate);
        }
        let pattern = builder.holds(&syntax.pattern, ROOT)?;
        let select = syntax.select.as_ref().map(|path| builder.values(path, None, ROOT)).transpose()?;
        builder.visit()?;
        let streams = builder.wire();
        let (globals, gates, initial) = (builder.reader.globals.into_owned(), builder.gates, builder.initial);
        Ok(Self { syntax, gates, globals, pattern, select, streams, initial })
    }
}

/// Its methods take nodes that grow, which are the ancestors of streams. It leaves the others to its reader.
struct Builder<'a> {
    syntax: &'a Syntax,
    tree: &'a Tree,
    reader: Reader<'a>,
    abilities: Abilities<'a>,
    gates: Vec<Gate>,
    ids: HashMap<Gate, GateId>,
    searched: HashMap<(StepId, usize), GateId>,
    initial: Vec<Waiter>,
    visits: usize,
}

enum Child {
    Fixed,
    Growing,
    Stream(usize),
}

impl<'a> Builder<'a> {
    fn holds(&mut self, expr: &Expr, node: usize) -> Result<GateId, Error> {
        self.visit()?;
        Ok(match expr {
            Expr::Const(holds) => GateId::from(*holds),
            Expr::Not(inner) => match self.holds(inner, node)? {
                FALSE => TRUE,
                TRUE => FALSE,
                gate => self.shared(Gate::Not(gate)),
            },
            Expr::All(parts) | Expr::Any(parts) => {
                let (is_all, mut gates) = (matches!(expr, Expr::All(_)), Vec::new());
                for part in parts {
                    if gates.last() != Some(&GateId::from(!is_all)) {
                        gates.push(self.holds(part, node)?);
                    }
                }
                self.combine(is_all, gates)
            }
            Expr::Has(step) => self.has(*step, node)?,
            Expr::Is(..) => return Err(self.has_no_value(node)),
            Expr::Join(left, op, right) => {
                let sides = (self.values(left, Some(op.flipped()), node)?, self.values(right, Some(*op), node)?);
                self.join(sides.0, sides.1)
            }
            Expr::Among(path, global) => {
                let Global::Values(_, op) = self.syntax.globals[*global] else { unreachable!("the parser made it so") };
                let left = self.values(path, Some(op.flipped()), node)?;
                self.join(left, self.reader.globals[*global])
            }
            Expr::Global(global) => self.reader.globals[*global],
        })
    }

    fn has(&mut self, step: StepId, node: usize) -> Result<GateId, Error> {
        if let Some(&gate) = self.searched.get(&(step, node)) {
            return Ok(gate);
        }
        let (mut gates, mut fixed, reads) = (Vec::new(), Vec::new(), self.reads(&[step]));
        for child in self.tree.children(node) {
            self.visit()?;
            match self.child(child) {
                Child::Fixed => fixed.push(self.reader.reaches(step, child)),
                Child::Growing => {
                    gates.push(self.passes(step, child)?);
                    if self.syntax.steps[step].deep {
                        gates.push(self.has(step, child)?);
                    }
                }
                Child::Stream(stream) if self.abilities.can_pass(stream, step) => {
                    self.visits += reads.len();
                    gates.push(self.shared(Gate::Seen { stream: Some(stream), step, reads: reads.clone() }));
                }
                Child::Stream(_) => {}
            }
        }
        gates.push(match Condition::combine(false, &mut fixed.into_iter()) {
            Condition::Const(holds) => holds.into(),
            condition => {
                let target = self.add(Gate::Seen { stream: None, step, reads });
                self.initial.push(Waiter { target, value: "".into(), condition });
                target
            }
        });
        let gate = self.combine(false, gates);
        self.searched.insert((step, node), gate);
        Ok(gate)
    }

    fn passes(&mut self, step: StepId, node: usize) -> Result<GateId, Error> {
        let step = &self.syntax.steps[step];
        if step.accepts(Kind::Element, self.tree.name(node)) { self.holds(&step.predicate, node) } else { Ok(FALSE) }
    }

    fn values(&mut self, path: &Path, op: Option<Op>, node: usize) -> Result<GateId, Error> {
        if path.steps.is_empty() {
            return Err(self.has_no_value(node));
        }
        let reads = self.reads(&path.steps);
        let mut values = Values { op, path: path.clone(), feeds: vec![], reads, guards: vec![], joins: vec![] };
        let arrived: Vec<_> = (0..path.steps.len()).map(|place| GateId::from(place == 0)).collect();
        let mut found = Vec::new();
        self.gather(&mut values, node, &arrived, &mut found)?;
        let target = self.add(Gate::Values(Box::new(values)));
        self.initial.extend(found.into_iter().map(|(value, condition)| Waiter {
            target,
            value: value.into(),
            condition,
        }));
        Ok(target)
    }

    /// As [`Reader::gather`] does for each of the node's children.
    fn gather(
        &mut self,
        values: &mut Values,
        node: usize,
        arrived: &[GateId],
        found: &mut Vec<Found<'a>>,
    ) -> Result<(), Error> {
        if arrived.iter().all(|&gate| gate == FALSE) {
            return Ok(());
        }
        self.visits += arrived.len();
        values.guards.extend(arrived.iter().filter(|&&gate| gate > TRUE));
        let conditions: Vec<_> = arrived.iter().copied().map(condition).collect();
        for child in self.tree.children(node) {
            self.visit()?;
            match self.child(child) {
                Child::Fixed => self.reader.gather(&values.path, child, &conditions, found),
                Child::Growing => {
                    let below = self.descend(&values.path, child, arrived)?;
                    self.gather(values, child, &below, found)?;
                }
                Child::Stream(stream) => {
                    self.visits += arrived.len();
                    let mut arrived = arrived.to_vec();
                    for (gate, &tail) in arrived.iter_mut().zip(&values.path.tails) {
                        if *gate != FALSE && !self.abilities.can_pass(stream, tail) {
                            *gate = FALSE;
                        }
                    }
                    if arrived.iter().any(|&gate| gate != FALSE) {
                        values.feeds.push(Feed { stream, arrived });
                    }
                }
            }
        }
        Ok(())
    }

    /// Which of a path's steps are taken from a node, given which are taken from its parent.
    fn descend(&mut self, path: &Path, node: usize, arrived: &[GateId]) -> Result<Vec<GateId>, Error> {
        let mut below = vec![FALSE; arrived.len()];
        for (place, (&step, &arrived)) in path.steps.iter().zip(arrived).enumerate().rev() {
            if self.syntax.steps[step].deep {
                below[place] = arrived;
            }
            let passes = if arrived == FALSE { FALSE } else { self.passes(step, node)? };
            let passed = self.combine(true, vec![arrived, passes]);
            match below.get_mut(place + 1) {
                Some(next) => *next = self.combine(false, vec![*next, passed]),
                None if passed != FALSE => return Err(self.has_no_value(node)),
                None => {}
            }
        }
        Ok(below)
    }

    fn join(&mut self, left: GateId, right: GateId) -> GateId {
        let join = self.add(Gate::Join(left, right));
        for (side, other) in [(left, right), (right, left)] {
            if let Gate::Values(values) = &mut self.gates[side] {
                values.joins.push((join, other));
            }
        }
        join
    }

    fn wire(&mut self) -> Vec<Wiring> {
        let mut wirings: Vec<_> = streams(self.tree).iter().map(|_| (Wiring::default(), Vec::new())).collect();
        for (id, gate) in self.gates.iter().enumerate() {
            match gate {
                Gate::Seen { stream: Some(stream), step, reads } => {
                    let (wiring, steps) = &mut wirings[*stream];
                    wiring.gates.push(id);
                    if reads.is_empty() {
                        wiring.plain.push(id);
                        steps.push(*step);
                    }
                }
                Gate::Values(values) => values.feeds.iter().for_each(|feed| wirings[feed.stream].0.gates.push(id)),
                _ => {}
            }
        }
        let finish = |(stream, (wiring, steps)): (usize, (Wiring, Vec<StepId>))| Wiring {
            outcomes: self.abilities.outcomes(stream, &steps),
            ..wiring
        };
        wirings.into_iter().enumerate().map(finish).collect()
    }

    /// The gates of the globals that these steps use.
    fn reads(&mut self, steps: &[StepId]) -> Vec<GateId> {
        let mut reads = Vec::new();
        for &step in steps.iter().filter(|_| !self.syntax.globals.is_empty()) {
            self.syntax.walk(step, &mut |term| {
                self.visits += 1;
                if let Expr::Among(_, global) | Expr::Global(global) = term {
                    reads.push(self.reader.globals[*global]);
                }
            });
        }
        reads
    }

    fn child(&self, node: usize) -> Child {
        let streams = streams(self.tree);
        let next = streams.partition_point(|stream| stream.node < node);
        match streams.get(next) {
            Some(stream) if stream.node == node => Child::Stream(next),
            Some(stream) if self.tree.span(node).contains(&stream.node) => Child::Growing,
            _ => Child::Fixed,
        }
    }

    fn combine(&mut self, is_all: bool, mut gates: Vec<GateId>) -> GateId {
        if gates.contains(&GateId::from(!is_all)) {
            return GateId::from(!is_all);
        }
        gates.retain(|&gate| gate > TRUE);
        gates.sort_unstable();
        gates.dedup();
        match gates.len() {
            0 => is_all.into(),
            1 => gates[0],
            _ => self.shared(if is_all { Gate::All(gates) } else { Gate::Any(gates) }),
        }
    }

    fn shared(&mut self, gate: Gate) -> GateId {
        *self.ids.entry(gate).or_insert_with_key(|gate| {
            self.gates.push(gate.clone());
            self.gates.len() - 1
        })
    }

    fn add(&mut self, gate: Gate) -> GateId {
        self.gates.push(gate);
        self.gates.len() - 1
    }

    fn visit(&mut self) -> Result<(), Error> {
        self.visits += 1;
        if self.gates.len() > MAX_GATES || self.visits > MAX_VISITS {
            return Err(Error(
                "the pattern is too large for this document; use fewer // and *, or fewer streams".into(),
            ));
        }
        self.reader.check()
    }

    fn has_no_value(&self, node: usize) -> Error {
        let what = if node == ROOT { "the whole document".into() } else { format!("<{:.60}>", self.tree.name(node)) };
        Error(format!(
            "the text of {what} cannot be compared or selected, because streams add to it; name the elements inside it, or \
             use text()"
        ))
    }
}
