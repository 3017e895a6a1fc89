//! Evaluates steps on XML that will not change: a fragment, or a part of the template that has no stream.

use std::{borrow::Cow, collections::HashMap};

use super::{
    Error,
    circuit::GateId,
    condition::Condition,
    syntax::{Expr, Op, Path, StepId, Syntax},
    values::Pool,
};
use crate::xml::Tree;

/// The work that one fragment may take. A byte that is kept or joined is one unit.
const MAX_WORK: usize = 1 << 28;
/// The work of looking at a node.
const VISIT: usize = 4;
/// A search of fewer nodes is quicker to repeat than to remember.
const WORTH_REMEMBERING: usize = 8;

/// The value of a node that a path leads to, if the condition holds.
pub(super) type Found<'a> = (&'a str, Condition);

pub(super) struct Reader<'a> {
    syntax: &'a Syntax,
    tree: &'a Tree,
    /// The gate of each of the syntax's globals.
    pub globals: Cow<'a, [GateId]>,
    /// What deep steps have found below each node. Without it, each `//` in a predicate would multiply the work.
    searched: HashMap<(StepId, usize), Condition>,
    work: usize,
}

impl<'a> Reader<'a> {
    pub(crate) fn new(syntax: &'a Syntax, tree: &'a Tree, globals: &'a [GateId]) -> Self {
        Self { syntax, tree, globals: globals.into(), searched: HashMap::new(), work: 0 }
    }

    /// Whether what it has said can be trusted. Once it has done too much, it finds nothing more.
    pub(crate) fn check(&self) -> Result<(), Error> {
        if self.work <= MAX_WORK {
            return Ok(());
        }
        Err(Error("the pattern takes too much work on this XML; use fewer // and *, or smaller fragments".into()))
    }

    /// Whether the step finds a node below this one.
    pub(crate) fn has(&mut self, step: StepId, node: usize) -> Condition {
        let tree = self.tree;
        let remembers = self.syntax.steps[step].deep && tree.span(node).len() > WORTH_REMEMBERING;
        if remembers && let Some(known) = self.searched.get(&(step, node)) {
            self.work += known.bytes();
            return if self.work <= MAX_WORK { known.clone() } else { Condition::FALSE };
        }
        let found = Condition::combine(false, &mut tree.children(node).map(|child| self.reaches(step, child)));
        if remembers {
            let copy = self.copy(&found);
            self.searched.insert((step, node), copy);
        }
        found
    }

    /// Whether the step, taken from the node's parent, finds this node or one below it.
    pub(crate) fn reaches(&mut self, step: StepId, node: usize) -> Condition {
        let here = self.passes(step, node);
        let goes_on = self.syntax.steps[step].deep && !here.is_true() && self.work <= MAX_WORK;
        if goes_on { here.or(self.has(step, node)) } else { here }
    }

    /// Finds the path's nodes at or below this one, in document order. `arrived` says for each of its steps under what
    /// condition it is taken from the node's parent.
    pub(crate) fn gather(&mut self, path: &Path, node: usize, arrived: &[Condition], found: &mut Vec<Found<'a>>) {
        let (tree, mut below) = (self.tree, vec![Condition::FALSE; arrived.len()]);
        for (place, (&step, arrived)) in path.steps.iter().zip(arrived).enumerate().rev() {
            if arrived.is_false() || !self.spend(0) {
                continue;
            }
            if self.syntax.steps[step].deep {
                below[place] = self.copy(arrived);
            }
            let passes = self.passes(step, node);
            if passes.is_false() {
                continue;
            }
            let passed = self.copy(arrived).and(passes);
            match below.get_mut(place + 1) {
                Some(next) => *next = std::mem::replace(next, Condition::FALSE).or(passed),
                None if self.spend(tree.value(node).len()) => found.push((tree.value(node), passed)),
                None => {}
            }
        }
        if !below.iter().all(Condition::is_false) {
            tree.children(node).for_each(|child| self.gather(path, child, &below, found));
        }
    }

    fn passes(&mut self, step: StepId, node: usize) -> Condition {
        let step = &self.syntax.steps[step];
        let is_accepted = self.spend(VISIT) && step.accepts(self.tree.kind(node), self.tree.name(node));
        if is_accepted { self.holds(&step.predicate, node) } else { Condition::FALSE }
    }

    fn holds(&mut self, expr: &Expr, node: usize) -> Condition {
        match expr {
            Expr::Const(holds) => Condition::Const(*holds),
            Expr::Not(inner) => self.holds(inner, node).negated(),
            Expr::All(parts) => Condition::combine(true, &mut parts.iter().map(|part| self.holds(part, node))),
            Expr::Any(parts) => Condition::combine(false, &mut parts.iter().map(|part| self.holds(part, node))),
            Expr::Has(step) => self.has(*step, node),
            Expr::Is(op, literal) => {
                let value = self.tree.value(node);
                Condition::Const(self.spend(VISIT + value.len() / 16) && literal.admits(value, *op))
            }
            Expr::Join(left, op, right) => self.join(left, *op, right, node),
            Expr::Among(path, global) => {
                let gate = self.globals[*global];
                let mut terms = self.values(path, node).into_iter().map(|(value, condition)| {
                    let among = Condition::Among(gate, value.into());
                    self.spend(among.bytes());
                    condition.and(among)
                });
                Condition::combine(false, &mut terms)
            }
            Expr::Global(global) => self.copy(&Condition::Gate(self.globals[*global], true)),
        }
    }

    fn join(&mut self, left: &Path, op: Op, right: &Path, node: usize) -> Condition {
        let (mut certain, mut uncertain) = (Pool::new(op), self.values(right, node));
        uncertain.retain(|(value, condition)| {
            if condition.is_true() {
                certain.add(value);
            }
            !condition.is_true()
        });
        let mut terms = self.values(left, node).into_iter().map(|(value, condition)| {
            if certain.answers(value) {
                return condition;
            }
            if !self.spend(uncertain.len().saturating_mul(VISIT + value.len())) {
                return Condition::FALSE;
            }
            let partners = uncertain.iter().filter(|(other, _)| op.texts(value, other));
            condition.and(Condition::combine(false, &mut partners.map(|(_, condition)| self.copy(condition))))
        });
        Condition::combine(false, &mut terms)
    }

    fn values(&mut self, path: &Path, node: usize) -> Vec<Found<'a>> {
        let (tree, mut found) = (self.tree, Vec::new());
        if !path.steps.is_empty() {
            let arrived: Vec<_> = (0..path.steps.len()).map(|place| Condition::Const(place == 0)).collect();
            tree.children(node).for_each(|child| self.gather(path, child, &arrived, &mut found));
        } else if self.spend(tree.value(node).len()) {
            found.push((tree.value(node), Condition::TRUE));
        }
        found
    }

    fn copy(&mut self, condition: &Condition) -> Condition {
        if self.spend(0) && self.spend(condition.bytes()) { condition.clone() } else { Condition::FALSE }
    }

    fn spend(&mut self, work: usize) -> bool {
        self.work = self.work.saturating_add(work);
        self.work <= MAX_WORK
    }
}
