//! All that follows from an instance's few bits: its verdict, its useful streams, and what it must keep. Instances pass
//! through the same few situations, so each is worked out once.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use smallvec::SmallVec;

use super::{
    Verdict,
    circuit::{Circuit, Feed, Gate, GateId, Values},
    futures::explore,
    state::{Fact, Facts},
    syntax::{Expr, StepId},
};

/// The work of trying futures, for one situation.
const MAX_WORK: usize = 1_000_000;
const MAX_CACHE_BYTES: usize = 8 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Situation {
    pub facts: Facts,
    /// How many more fragments each stream may give, up to the number past which that changes nothing.
    pub left: SmallVec<[u8; 16]>,
}

#[derive(Debug)]
pub(super) struct Outlook {
    pub situation: Situation,
    pub verdict: Verdict,
    pub useful: Vec<bool>,
    pub gates: Knowledge,
}

/// For each gate. Each entry changes at most once in an instance's life.
#[derive(Debug, PartialEq)]
pub(super) struct Knowledge {
    pub values: Vec<Verdict>,
    /// It is undecided, and the verdict or the matches may depend on it.
    pub wanted: Vec<bool>,
    /// Values that are yet to come will be looked up in its own.
    pub kept: Vec<bool>,
}

#[derive(Default)]
pub(super) struct Outlooks(Mutex<HashMap<Situation, Arc<Outlook>>>);

impl Outlooks {
    pub(crate) fn get(&self, circuit: &Circuit, situation: Situation) -> Arc<Outlook> {
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(outlook) = known.get(&situation) {
            return outlook.clone();
        }
        if known.len() * (400 + 4 * (circuit.gates.len() + circuit.streams.len())) > MAX_CACHE_BYTES {
            known.clear();
        }
        let outlook = Arc::new(Analysis { circuit, situation: &situation, values: Vec::new() }.run());
        known.insert(situation, outlook.clone());
        outlook
    }
}

struct Analysis<'a> {
    circuit: &'a Circuit,
    situation: &'a Situation,
    values: Vec<Verdict>,
}

impl Analysis<'_> {
    fn run(mut self) -> Outlook {
        let (circuit, Situation { facts, left }, mut work_left) = (self.circuit, self.situation, MAX_WORK);
        for gate in 0..circuit.gates.len() {
            self.values.push(self.value(gate));
        }
        let (mut verdict, mut asked) = (facts.verdict(), vec![false; circuit.gates.len()]);
        if verdict == Verdict::Maybe {
            let prospect = explore(circuit, &self.values, left, circuit.pattern, &mut work_left);
            prospect.inputs.iter().for_each(|&input| asked[input] = true);
            verdict = prospect.verdict;
        }
        circuit.select.iter().for_each(|&select| asked[select] = true);
        let mut useful = vec![false; left.len()];
        for gate in self.undecided() {
            if !asked[gate] {
                continue;
            }
            let (streams, mut inputs) = self.sources(gate);
            if !circuit.gates[gate].parts().is_empty() && work_left >= circuit.gates.len() {
                work_left -= circuit.gates.len();
                inputs = explore(circuit, &self.values, left, gate, &mut work_left).inputs;
            }
            streams.iter().for_each(|&stream| useful[stream] = true);
            inputs.iter().for_each(|&input| asked[input] = true);
        }
        Outlook { situation: self.situation.clone(), verdict, useful, gates: self.knowledge(verdict) }
    }

    fn knowledge(self, verdict: Verdict) -> Knowledge {
        let (circuit, count) = (self.circuit, self.values.len());
        let (mut reached, mut wanted, mut kept) = (vec![false; count], vec![false; count], vec![false; count]);
        reached[circuit.pattern] = verdict == Verdict::Maybe;
        circuit.select.iter().for_each(|&select| reached[select] = true);
        for gate in self.undecided() {
            if !reached[gate] {
                continue;
            }
            wanted[gate] = true;
            let (streams, inputs) = self.sources(gate);
            for &input in &inputs {
                reached[input] = true;
                kept[input] |= !streams.is_empty() && circuit.op(input).is_some();
            }
            match &circuit.gates[gate] {
                &Gate::Join(left, right) => {
                    kept[left] |= self.values[right] == Verdict::Maybe;
                    kept[right] |= self.values[left] == Verdict::Maybe;
                }
                // Even while nothing waits for them, or they would be wanted and unwanted by turns.
                Gate::Values(values) => values.guards.iter().for_each(|&guard| reached[guard] = true),
                _ => {}
            }
        }
        Knowledge { values: self.values, wanted, kept }
    }

    /// Each comes before those that it reads.
    fn undecided(&self) -> impl Iterator<Item = GateId> {
        (0..self.values.len()).rev().filter(|&gate| self.values[gate] == Verdict::Maybe)
    }

    /// What is known of a gate, from the gates before it.
    fn value(&self, gate: GateId) -> Verdict {
        let facts = &self.situation.facts;
        let holds = facts.has(Fact::Holds(gate));
        let can_change = match &self.circuit.gates[gate] {
            Gate::Const(holds) => return (*holds).into(),
            logic @ (Gate::Not(_) | Gate::All(_) | Gate::Any(_)) => return logic.combined(&self.values),
            Gate::Seen { .. } | Gate::Join(..) if holds => false,
            Gate::Join(left, right) => {
                let (left, right) = (self.values[*left], self.values[*right]);
                left.min(right) == Verdict::Maybe
            }
            Gate::Seen { .. } | Gate::Values(_) => facts.has(Fact::Awaited(gate)) || !self.sources(gate).0.is_empty(),
        };
        if can_change { Verdict::Maybe } else { holds.into() }
    }

    /// The streams that can still give something to a gate, and the gates that it may depend on.
    fn sources(&self, gate: GateId) -> (Vec<usize>, Vec<GateId>) {
        match &self.circuit.gates[gate] {
            Gate::Seen { stream, step, reads } => {
                let is_live = |&stream: &usize| self.is_open(stream) && (reads.is_empty() || self.may_pass(*step));
                (stream.filter(is_live).into_iter().collect(), reads.clone())
            }
            Gate::Join(left, right) => (Vec::new(), vec![*left, *right]),
            Gate::Values(values) => {
                let live: Vec<_> = values.feeds.iter().filter(|feed| self.is_live(values, feed)).collect();
                let mut inputs = values.reads.clone();
                match self.situation.facts.has(Fact::Awaited(gate)) {
                    true => inputs.extend(&values.guards),
                    false => inputs.extend(live.iter().flat_map(|feed| &feed.arrived)),
                }
                (live.iter().map(|feed| feed.stream).collect(), inputs)
            }
            other => (Vec::new(), other.parts().to_vec()),
        }
    }

    fn is_open(&self, stream: usize) -> bool {
        self.situation.left[stream] > 0
    }

    fn is_live(&self, values: &Values, feed: &Feed) -> bool {
        let leads_in = |(&gate, &tail): (&GateId, &StepId)| {
            self.values[gate] != Verdict::False && (values.reads.is_empty() || self.may_pass(tail))
        };
        self.is_open(feed.stream) && feed.arrived.iter().zip(&values.path.tails).any(leads_in)
    }

    /// Whether the globals still let some node pass a step.
    fn may_pass(&self, step: StepId) -> bool {
        self.bound(&self.circuit.syntax.steps[step].predicate) != Verdict::False
    }

    /// What the globals alone make of an expression.
    fn bound(&self, expr: &Expr) -> Verdict {
        let global = |global: usize| self.values[self.circuit.globals[global]];
        let may_hold = match expr {
            Expr::Const(holds) => return (*holds).into(),
            Expr::Not(inner) => return !self.bound(inner),
            Expr::All(parts) => return parts.iter().map(|part| self.bound(part)).fold(Verdict::True, Verdict::min),
            Expr::Any(parts) => return parts.iter().map(|part| self.bound(part)).fold(Verdict::False, Verdict::max),
            Expr::Global(truth) => return global(*truth),
            Expr::Has(step) => self.may_pass(*step),
            Expr::Is(..) => true,
            Expr::Join(left, _, right) => left.steps.iter().chain(&right.steps).all(|&step| self.may_pass(step)),
            Expr::Among(path, values) => {
                global(*values) != Verdict::False && path.steps.iter().all(|&step| self.may_pass(step))
            }
        };
        if may_hold { Verdict::Maybe } else { Verdict::False }
    }
}
