//! What an instance remembers, and how fragments and closings change it. Each change is also written out.

use std::{borrow::Cow, sync::Arc};

use smallvec::SmallVec;

use super::{
    Effects, Error, Verdict,
    circuit::{Circuit, Gate, GateId, condition},
    condition::Condition,
    fragment::Reader,
    outlook::{Knowledge, Outlook, Outlooks, Situation},
    stored::Entry,
    syntax::Op,
    values::Pool,
    waiting::{Waiter, Waiting},
};
use crate::xml::{ROOT, Tree};

/// All that is kept of one instance. Without joins and matches that wait, its size does not depend on its events.
#[derive(Debug, Default)]
pub struct State {
    pub(super) facts: Facts,
    /// The values of the joins' sides, in the order of their gates.
    pub(super) pools: Vec<(GateId, Pool)>,
    pub(super) waiting: Option<Box<Waiting>>,
    /// From when it was last judged. What that says stays true. It is not stored.
    outlook: Option<Arc<Outlook>>,
}

#[derive(Clone, Copy)]
pub(super) enum Fact {
    /// The verdict is final.
    Verdict(bool),
    /// The stream has closed, or is useless.
    Closed(usize),
    /// The gate is true, or has had a value.
    Holds(GateId),
    /// Something waits to be given to the gate. Only a [`Situation`] has this.
    Awaited(GateId),
}

/// A set of facts, by their numbers. It never loses one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Facts(SmallVec<[u64; 2]>);

impl State {
    /// The verdict, as it was last judged.
    pub fn verdict(&self) -> Verdict {
        self.facts.verdict()
    }

    /// Whether the stream could still change the verdict or the matches, when that was last judged.
    pub fn is_useful(&self, stream: usize) -> bool {
        !self.facts.has(Fact::Closed(stream))
    }

    /// About how much memory it takes, with itself.
    pub fn bytes(&self) -> usize {
        let facts = if self.facts.0.spilled() { 8 * self.facts.0.capacity() } else { 0 };
        let pools: usize = self.pools.iter().map(|(_, pool)| pool.bytes()).sum();
        size_of::<Self>() + facts + pools + self.waiting.as_ref().map_or(0, |waiting| waiting.bytes())
    }

    /// The one way in which it changes.
    pub(super) fn apply(&mut self, circuit: &Circuit, entry: Entry<'_>) {
        match entry {
            Entry::Format => {}
            Entry::Fact(number) => self.facts.add(number),
            Entry::Value(gate, value) => {
                let place = self.pools.partition_point(|(other, _)| *other < gate);
                if self.pool(gate).is_none() {
                    self.pools.reserve_exact(1);
                    self.pools.insert(place, (gate, Pool::new(circuit.op(gate).unwrap_or(Op::Eq))));
                }
                self.pools[place].1.add(value);
            }
            Entry::Forget(gate) => {
                self.pools.retain(|(other, _)| *other != gate);
                self.pools.shrink_to_fit();
            }
            Entry::Wait(id, waiter) => self.waiting.get_or_insert_default().add(circuit, id, waiter.into_owned()),
            Entry::Done(id) => {
                self.waiting.iter_mut().for_each(|waiting| waiting.remove(circuit, id));
                self.waiting.take_if(|waiting| waiting.is_empty());
            }
        }
    }

    fn pool(&self, gate: GateId) -> Option<&Pool> {
        self.pools.binary_search_by_key(&gate, |(gate, _)| *gate).ok().map(|place| &self.pools[place].1)
    }

    fn known(&self) -> Option<&Knowledge> {
        self.outlook.as_ref().map(|outlook| &outlook.gates)
    }

    fn wants(&self, gate: GateId) -> bool {
        self.known().is_none_or(|known| known.wanted[gate])
    }

    /// What remains of a condition. A `fresh` value counts as one of its gate's, though it may not be kept.
    fn reduce(&self, condition: &Condition, fresh: Option<Fresh<'_>>) -> Condition {
        condition.reduced(&|gate, value| {
            let verdict = self.known().map_or(Verdict::Maybe, |known| known.values[gate]);
            let Some(value) = value else { return verdict };
            let is_answered = fresh.is_some_and(|fresh| fresh.gate == gate && fresh.op.texts(value, fresh.value))
                || self.pool(gate).is_some_and(|pool| pool.answers(value));
            if is_answered || verdict != Verdict::Maybe { is_answered.into() } else { Verdict::Maybe }
        })
    }
}

impl Fact {
    /// It is part of the stored format.
    pub(crate) fn number(self) -> usize {
        match self {
            Self::Verdict(holds) => holds.into(),
            Self::Closed(stream) => 2 + 3 * stream,
            Self::Holds(gate) => 3 + 3 * gate,
            Self::Awaited(gate) => 4 + 3 * gate,
        }
    }
}

impl Facts {
    pub(crate) fn has(&self, fact: Fact) -> bool {
        self.has_number(fact.number())
    }

    pub(crate) fn verdict(&self) -> Verdict {
        [true, false].into_iter().find(|&holds| self.has(Fact::Verdict(holds))).map_or(Verdict::Maybe, Verdict::from)
    }

    pub(crate) fn numbers(&self) -> impl Iterator<Item = usize> {
        (0..64 * self.0.len()).filter(|&number| self.has_number(number))
    }

    fn has_number(&self, number: usize) -> bool {
        self.0.get(number / 64).is_some_and(|word| word >> (number % 64) & 1 == 1)
    }

    fn add(&mut self, number: usize) {
        self.0.resize(self.0.len().max(number / 64 + 1), 0);
        self.0[number / 64] |= 1 << (number % 64);
    }
}

/// A value that a gate has just been given.
#[derive(Clone, Copy)]
struct Fresh<'a> {
    gate: GateId,
    op: Op,
    value: &'a str,
}

/// One call's work on an instance.
pub(super) struct Update<'a> {
    circuit: &'a Circuit,
    state: &'a mut State,
    effects: &'a mut Effects,
}

impl<'a> Update<'a> {
    pub(crate) fn new(circuit: &'a Circuit, state: &'a mut State, effects: &'a mut Effects) -> Self {
        Self { circuit, state, effects }
    }

    pub(crate) fn start(mut self) {
        self.record(Entry::Format);
        for Waiter { target, value, condition } in &self.circuit.initial {
            self.offer(*target, value, condition);
        }
    }

    pub(crate) fn append(mut self, stream: usize, fragment: &Tree) -> Result<(), Error> {
        if !self.state.is_useful(stream) {
            return Ok(());
        }
        let circuit = self.circuit;
        let (mut reader, mut given) = (Reader::new(&circuit.syntax, fragment, &circuit.globals), Vec::new());
        for &gate in circuit.streams[stream].gates.iter().filter(|&&gate| self.state.wants(gate)) {
            let mut found = Vec::new();
            match &circuit.gates[gate] {
                Gate::Seen { step, .. } => found.push(("", reader.has(*step, ROOT))),
                Gate::Values(values) => {
                    for feed in values.feeds.iter().filter(|feed| feed.stream == stream) {
                        let arrived: Vec<_> =
                            feed.arrived.iter().map(|&at| self.state.reduce(&condition(at), None)).collect();
                        fragment.children(ROOT).for_each(|top| reader.gather(&values.path, top, &arrived, &mut found));
                    }
                }
                _ => {}
            }
            given.extend(found.into_iter().filter(|(_, condition)| !condition.is_false()).map(|found| (gate, found)));
        }
        reader.check()?;
        given.iter().for_each(|(gate, (value, condition))| self.offer(*gate, value, condition));
        Ok(())
    }

    pub(crate) fn judge(mut self, outlooks: &Outlooks, left: &[Option<u64>]) -> Verdict {
        assert_eq!(left.len(), self.circuit.streams.len(), "each stream has a count");
        loop {
            let situation = self.situation(left);
            if self.state.outlook.as_ref().is_some_and(|outlook| outlook.situation == situation) {
                return self.state.verdict();
            }
            let outlook = outlooks.get(self.circuit, situation);
            if outlook.verdict != Verdict::Maybe {
                self.learn(Fact::Verdict(outlook.verdict == Verdict::True));
            }
            // From here on a useless stream counts as closed, which settles whatever waited for it in vain.
            for stream in (0..left.len()).filter(|&stream| !outlook.useful[stream]) {
                self.learn(Fact::Closed(stream));
            }
            let is_news = self.state.known() != Some(&outlook.gates);
            self.state.outlook = Some(outlook.clone());
            if is_news {
                self.sweep(&outlook.gates);
            }
        }
    }

    fn situation(&self, left: &[Option<u64>]) -> Situation {
        let mut facts = self.state.facts.clone();
        for target in self.state.waiting.iter().flat_map(|waiting| waiting.targets()) {
            facts.add(Fact::Awaited(target).number());
        }
        let count = |(stream, left): (usize, &Option<u64>)| {
            let enough = self.circuit.streams[stream].plain.len().clamp(1, 128) as u64;
            if self.state.is_useful(stream) { left.unwrap_or(enough).min(enough) as u8 } else { 0 }
        };
        Situation { facts, left: left.iter().enumerate().map(count).collect() }
    }

    /// Goes through all that is kept. It happens a few times for each gate, however many events come.
    fn sweep(&mut self, known: &Knowledge) {
        let ids: Vec<_> = self.state.waiting.iter().flat_map(|waiting| waiting.iter()).map(|(id, _)| id).collect();
        ids.into_iter().for_each(|id| self.revisit(id, None));
        while let Some(&(gate, _)) = self.state.pools.iter().find(|(gate, _)| !known.kept[*gate]) {
            self.record(Entry::Forget(gate));
        }
    }

    /// Gives something to a gate, now or when its condition holds.
    fn offer(&mut self, target: GateId, value: &str, condition: &Condition) {
        let alternatives = match self.state.reduce(condition, None) {
            // Apart, each is revisited without the others. A match stays whole, since it must come once.
            Condition::Any(parts) if value.is_empty() && self.circuit.select != Some(target) => parts,
            Condition::Const(true) => return self.give(target, value),
            whole => vec![whole],
        };
        for condition in alternatives {
            let id = self.state.waiting.as_ref().map_or(0, |waiting| waiting.next_id());
            self.place(id, Waiter { target, value: value.into(), condition });
        }
    }

    fn revisit(&mut self, id: u64, fresh: Option<Fresh<'_>>) {
        let Some(waiter) = self.state.waiting.as_ref().and_then(|waiting| waiting.get(id)).cloned() else { return };
        let is_wanted = self.state.wants(waiter.target);
        let condition = if is_wanted { self.state.reduce(&waiter.condition, fresh) } else { Condition::FALSE };
        if condition != waiter.condition {
            self.record(Entry::Done(id));
            self.place(id, Waiter { target: waiter.target, value: waiter.value.clone(), condition });
        }
    }

    fn place(&mut self, id: u64, waiter: Waiter) {
        if waiter.condition.is_true() {
            self.give(waiter.target, &waiter.value);
        } else if !waiter.condition.is_false() && !self.state.waiting.as_ref().is_some_and(|all| all.has(&waiter)) {
            self.record(Entry::Wait(id, Cow::Owned(waiter)));
        }
    }

    fn give(&mut self, gate: GateId, value: &str) {
        let Gate::Values(values) = &self.circuit.gates[gate] else { return self.learn(Fact::Holds(gate)) };
        let Some(op) = values.op else { return self.effects.matches.push(value.into()) };
        if !self.state.pool(gate).unwrap_or(&Pool::new(op)).lacks(value) {
            return;
        }
        self.learn(Fact::Holds(gate));
        for &(join, other) in &values.joins {
            if self.state.pool(other).is_some_and(|pool| pool.answers(value)) {
                self.learn(Fact::Holds(join));
            }
        }
        if self.state.known().is_none_or(|known| known.kept[gate]) {
            self.record(Entry::Value(gate, value));
        }
        for id in self.state.waiting.as_ref().map(|waiting| waiting.woken(gate, op, value)).unwrap_or_default() {
            self.revisit(id, Some(Fresh { gate, op, value }));
        }
    }

    fn learn(&mut self, fact: Fact) {
        if !self.state.facts.has(fact) {
            self.record(Entry::Fact(fact.number()));
        }
    }

    fn record(&mut self, entry: Entry<'_>) {
        entry.write(self.circuit, &mut self.effects.changes);
        self.state.apply(self.circuit, entry);
    }
}
