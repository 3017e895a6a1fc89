//! What remains of a predicate once a fragment has been read: the part that depends on the rest of the document.

use std::sync::Arc;

use super::{Verdict, circuit::GateId};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Condition {
    Const(bool),
    /// The gate ends as true, or as false.
    Gate(GateId, bool),
    /// The value compares with one of that gate's values.
    Among(GateId, Arc<str>),
    All(Vec<Condition>),
    Any(Vec<Condition>),
}

impl Condition {
    pub(crate) const TRUE: Self = Self::Const(true);
    pub(crate) const FALSE: Self = Self::Const(false);

    /// Their conjunction if `is_all`, or else their disjunction. It takes no part after one that decides it.
    pub(crate) fn combine(is_all: bool, parts: &mut dyn Iterator<Item = Self>) -> Self {
        let mut kept = Vec::new();
        for part in parts {
            match part {
                Self::Const(holds) if holds == is_all => {}
                Self::Const(_) => return part,
                Self::All(inner) if is_all => kept.extend(inner),
                Self::Any(inner) if !is_all => kept.extend(inner),
                part => kept.push(part),
            }
        }
        kept.sort_unstable();
        kept.dedup();
        match (kept.len(), is_all) {
            (0 | 1, _) => kept.pop().unwrap_or(Self::Const(is_all)),
            (_, true) => Self::All(kept),
            (_, false) => Self::Any(kept),
        }
    }

    pub(crate) fn and(self, other: Self) -> Self {
        Self::combine(true, &mut [self, other].into_iter())
    }

    pub(crate) fn or(self, other: Self) -> Self {
        Self::combine(false, &mut [self, other].into_iter())
    }

    pub(crate) fn is_true(&self) -> bool {
        matches!(self, Self::Const(true))
    }

    pub(crate) fn is_false(&self) -> bool {
        matches!(self, Self::Const(false))
    }

    pub(crate) fn negated(self) -> Self {
        match self {
            Self::Const(holds) => Self::Const(!holds),
            Self::Gate(gate, holds) => Self::Gate(gate, !holds),
            Self::Among(..) => unreachable!("the parser refuses joins under negation"),
            Self::All(parts) => Self::Any(parts.into_iter().map(Self::negated).collect()),
            Self::Any(parts) => Self::All(parts.into_iter().map(Self::negated).collect()),
        }
    }

    /// What remains of it, given what is `known` of each gate, or of a value among a gate's.
    pub(crate) fn reduced(&self, known: &dyn Fn(GateId, Option<&str>) -> Verdict) -> Self {
        let verdict = match self {
            Self::Const(holds) => (*holds).into(),
            Self::Gate(gate, true) => known(*gate, None),
            Self::Gate(gate, false) => !known(*gate, None),
            Self::Among(gate, value) => known(*gate, Some(value)),
            Self::All(parts) | Self::Any(parts) => {
                return Self::combine(matches!(self, Self::All(_)), &mut parts.iter().map(|part| part.reduced(known)));
            }
        };
        if verdict == Verdict::Maybe { self.clone() } else { Self::Const(verdict == Verdict::True) }
    }

    /// Calls `visit` on each value that it looks for.
    pub(crate) fn values(&self, visit: &mut dyn FnMut(GateId, &Arc<str>)) {
        match self {
            Self::Among(gate, value) => visit(*gate, value),
            Self::All(parts) | Self::Any(parts) => parts.iter().for_each(|part| part.values(visit)),
            Self::Const(_) | Self::Gate(..) => {}
        }
    }

    /// About how much memory it takes while it waits.
    pub(crate) fn bytes(&self) -> usize {
        match self {
            Self::Const(_) => 0,
            Self::Gate(..) => size_of::<Self>(),
            // The value is also a key of the index.
            Self::Among(_, value) => 4 * size_of::<Self>() + value.len(),
            Self::All(parts) | Self::Any(parts) => size_of::<Self>() + parts.iter().map(Self::bytes).sum::<usize>(),
        }
    }
}
