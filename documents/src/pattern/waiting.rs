//! What fragments have given on a condition that is not yet decided, indexed by the values that could decide it.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    sync::Arc,
};

use super::{
    circuit::{Circuit, GateId},
    condition::Condition,
    syntax::{Op, number},
};

/// What a waiter takes beside its value and its condition, and what the tables take when they are nearly empty.
const WAITER_BYTES: usize = 160;
const TABLES_BYTES: usize = 1_000;

/// If the condition comes to hold, the gate does, or gets the value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Waiter {
    pub target: GateId,
    pub value: Box<str>,
    pub condition: Condition,
}

#[derive(Debug, Default)]
pub(super) struct Waiting {
    /// By ids that rise in the order of arrival.
    waiters: BTreeMap<u64, Arc<Waiter>>,
    /// All but the matches, where each of two equal nodes counts.
    distinct: HashSet<Arc<Waiter>>,
    index: BTreeSet<(GateId, Key, u64)>,
    /// How many waiters each target has.
    targets: BTreeMap<GateId, usize>,
    bytes: usize,
}

/// A value that is looked for, in the order of its operator.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Key {
    Number(i64),
    Text(Arc<str>),
}

impl Waiting {
    pub(crate) fn next_id(&self) -> u64 {
        self.waiters.last_key_value().map_or(0, |(id, _)| id.saturating_add(1))
    }

    pub(crate) fn get(&self, id: u64) -> Option<&Arc<Waiter>> {
        self.waiters.get(&id)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (u64, &Waiter)> {
        self.waiters.iter().map(|(&id, waiter)| (id, &**waiter))
    }

    pub(crate) fn targets(&self) -> impl Iterator<Item = GateId> {
        self.targets.keys().copied()
    }

    pub(crate) fn bytes(&self) -> usize {
        TABLES_BYTES + self.bytes
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    /// Whether another like this one would add nothing.
    pub(crate) fn has(&self, waiter: &Waiter) -> bool {
        self.distinct.contains(waiter)
    }

    pub(crate) fn add(&mut self, circuit: &Circuit, id: u64, waiter: Waiter) {
        let waiter = Arc::new(waiter);
        if circuit.select != Some(waiter.target) {
            self.distinct.insert(waiter.clone());
        }
        waiter.condition.values(&mut |gate, value| {
            self.index.insert((gate, Key::of(circuit, gate, value), id));
        });
        *self.targets.entry(waiter.target).or_default() += 1;
        self.bytes += waiter.bytes();
        self.waiters.insert(id, waiter);
    }

    pub(crate) fn remove(&mut self, circuit: &Circuit, id: u64) {
        let Some(waiter) = self.waiters.remove(&id) else { return };
        self.distinct.remove(&waiter);
        waiter.condition.values(&mut |gate, value| {
            self.index.remove(&(gate, Key::of(circuit, gate, value), id));
        });
        if let Some(count) = self.targets.remove(&waiter.target).filter(|&count| count > 1) {
            self.targets.insert(waiter.target, count - 1);
        }
        self.bytes -= waiter.bytes();
    }

    /// The waiters that look for a value which compares with this one of the gate's, oldest first.
    pub(crate) fn woken(&self, gate: GateId, op: Op, value: &str) -> Vec<u64> {
        let between = |from: Key, to: Key| self.index.range((gate, from, 0)..=(gate, to, u64::MAX));
        let numbers = |from: f64, to: f64| between(Key::number(from), Key::number(to)).map(|entry| entry.2).collect();
        let mut ids: Vec<u64> = match op {
            Op::Eq => {
                let text = Arc::<str>::from(value);
                between(Key::Text(text.clone()), Key::Text(text)).map(|entry| entry.2).collect()
            }
            Op::Ne => {
                let first = |gate| (gate, Key::Number(i64::MIN), 0);
                let before = self.index.range(first(gate)..(gate, Key::Text(value.into()), 0));
                let after = self.index.range((gate, Key::Text(value.into()), u64::MAX)..first(gate + 1));
                before.chain(after).map(|entry| entry.2).collect()
            }
            _ if number(value).is_nan() => Vec::new(),
            Op::Lt => numbers(f64::NEG_INFINITY, number(value).next_down()),
            Op::Le => numbers(f64::NEG_INFINITY, number(value)),
            Op::Gt => numbers(number(value).next_up(), f64::INFINITY),
            Op::Ge => numbers(number(value), f64::INFINITY),
        };
        ids.sort_unstable();
        ids.dedup();
        ids
    }
}

impl Waiter {
    fn bytes(&self) -> usize {
        WAITER_BYTES + self.value.len() + self.condition.bytes()
    }
}

impl Key {
    fn of(circuit: &Circuit, gate: GateId, value: &Arc<str>) -> Self {
        if circuit.op(gate).is_some_and(Op::orders) { Self::number(number(value)) } else { Self::Text(value.clone()) }
    }

    /// Keys rise with the numbers. The two zeros have one, and what is not a number lies outside the infinities.
    fn number(number: f64) -> Self {
        let size = number.abs().to_bits().cast_signed();
        Self::Number(if number < 0.0 { -size } else { size })
    }
}
