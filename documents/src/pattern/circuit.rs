//! What a pattern asks of a template's streams, as gates. A gate reads only gates before it.

use super::{
    Verdict,
    condition::Condition,
    syntax::{Op, Path, StepId, Syntax},
    waiting::Waiter,
};

pub(super) type GateId = usize;
pub(super) const FALSE: GateId = 0;
pub(super) const TRUE: GateId = 1;

pub(super) struct Circuit {
    pub syntax: Syntax,
    pub gates: Vec<Gate>,
    /// The gate of each of the syntax's globals.
    pub globals: Vec<GateId>,
    pub pattern: GateId,
    /// The [`Gate::Values`] that are the matches.
    pub select: Option<GateId>,
    pub streams: Vec<Wiring>,
    /// What the template itself gives to the gates.
    pub initial: Vec<Waiter>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Gate {
    Const(bool),
    Not(GateId),
    All(Vec<GateId>),
    Any(Vec<GateId>),
    /// The step has found a node in a fragment of the stream, or with none in the template. It `reads` these globals.
    Seen {
        stream: Option<usize>,
        step: StepId,
        reads: Vec<GateId>,
    },
    /// A value of one of these [`Gate::Values`] has compared with one of the other.
    Join(GateId, GateId),
    /// As a truth, it is "maybe" while more values can come, and then says whether any did.
    Values(Box<Values>),
}

/// The values of a path from one node of the template.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Values {
    /// The operator to whose right they stand. None if they are the matches.
    pub op: Option<Op>,
    pub path: Path,
    pub feeds: Vec<Feed>,
    /// The globals of its predicates.
    pub reads: Vec<GateId>,
    /// The template's gates for which a value may have to wait.
    pub guards: Vec<GateId>,
    /// Each join that they are a side of, and its other side.
    pub joins: Vec<(GateId, GateId)>,
}

/// A stream that a path leads into.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Feed {
    pub stream: usize,
    /// For each step, the gate that says whether it is taken from the stream's parent.
    pub arrived: Vec<GateId>,
}

/// What a stream's fragments go to.
#[derive(Default)]
pub(super) struct Wiring {
    pub gates: Vec<GateId>,
    /// Those of them that a fragment sets or not by itself, with no globals.
    pub plain: Vec<GateId>,
    /// Each set of the `plain` gates that one fragment may set, as bits. None if that was too hard to find.
    pub outcomes: Option<Vec<u128>>,
}

impl Circuit {
    /// The operator of a gate that has the values of a join's side.
    pub(crate) fn op(&self, gate: GateId) -> Option<Op> {
        match self.gates.get(gate) {
            Some(Gate::Values(values)) => values.op,
            _ => None,
        }
    }
}

impl Gate {
    /// The gates that it combines by `and`, `or` or `not`.
    pub(crate) fn parts(&self) -> &[GateId] {
        match self {
            Self::Not(part) => std::slice::from_ref(part),
            Self::All(parts) | Self::Any(parts) => parts,
            _ => &[],
        }
    }

    /// What its [parts](Self::parts) make it.
    pub(crate) fn combined(&self, values: &[Verdict]) -> Verdict {
        let parts = self.parts().iter().map(|&part| values[part]);
        match self {
            Self::Not(part) => !values[*part],
            Self::All(_) => parts.fold(Verdict::True, Verdict::min),
            _ => parts.fold(Verdict::False, Verdict::max),
        }
    }
}

/// The condition that a gate ends as true.
pub(super) fn condition(gate: GateId) -> Condition {
    if gate <= TRUE { Condition::Const(gate == TRUE) } else { Condition::Gate(gate, true) }
}
