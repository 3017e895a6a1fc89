//! Gathers the rows that come to an answer and leave it, and gives out the net change. It keeps the answer itself only
//! where that must be given whole.

use std::{
    collections::{BTreeMap, HashMap},
    hash::{BuildHasher, RandomState},
};

use hashbrown::HashTable;
use tidings_model::{Effect, Timestamp, filter::query::write_text};

use crate::{
    Emit, Error, Output,
    log::{BETWEEN_FIELDS, Entry, Kind, damaged},
    plan::Plan,
    query::Operator,
    row::allocated,
};

const HELD_ROW_BYTES: usize = 56;

/// Rows are the members of their JSON objects, without the braces and without an added key.
pub(crate) struct Answer {
    /// Each row's identity, what it was, and what it is now, as places in `text`.
    changes: Vec<(Span, Option<Span>, Option<Span>)>,
    text: String,
    index: HashTable<(usize, u64)>,
    hasher: RandomState,
    held: Rows,
    held_bytes: usize,
    /// The answer as its readers have it, from a rewrite of the query until the new answer is whole.
    given: Rows,
    max_bytes: u64,
}

/// By identity.
type Rows = BTreeMap<Box<str>, Box<str>>;
type Span = std::ops::Range<usize>;

impl Answer {
    pub(crate) fn new(max_bytes: u64) -> Self {
        let (index, hasher) = (HashTable::new(), RandomState::new());
        Self {
            changes: Vec::new(),
            text: String::new(),
            index,
            hasher,
            held: BTreeMap::new(),
            held_bytes: 0,
            given: BTreeMap::new(),
            max_bytes,
        }
    }

    /// A row comes (1) or goes (-1). One that has the identity of another comes only after that has gone.
    pub(crate) fn change(&mut self, identity: &str, row: &str, sign: i64) -> Result<(), Error> {
        let hash = self.hasher.hash_one(identity);
        let found =
            self.index.find(hash, |&(at, own)| own == hash && self.text[self.changes[at].0.clone()] == *identity);
        match found.map(|&(at, _)| at) {
            Some(at) => self.changes[at].2 = (sign > 0).then(|| self.keep(row)),
            None => {
                let (identity, row) = (self.keep(identity), Some(self.keep(row)));
                self.index.insert_unique(hash, (self.changes.len(), hash), |entry| entry.1);
                self.changes.push(if sign > 0 { (identity, None, row) } else { (identity, row, None) });
            }
        }
        // One event of a join can change any number of rows.
        check_size(self.bytes(), self.max_bytes)
    }

    pub(crate) fn has_changes(&self) -> bool {
        !self.changes.is_empty()
    }

    /// Gives out the changes as the query's operator says. A whole answer is not among them.
    pub(crate) fn give_changes(&mut self, plan: &Plan, time: Timestamp, emit: Emit<'_>) {
        let mut out = Writer { plan, time, emit, data: String::new() };
        if let Some(operator) = plan.operator {
            // Rows count by value: one that goes while an equal one comes is no change.
            let mut cancelling = HashMap::<&str, usize>::new();
            let sided =
                || self.net().map(|(_, old, new)| if operator == Operator::Deleted { (old, new) } else { (new, old) });
            sided().filter_map(|(_, other)| other).for_each(|row| *cancelling.entry(row).or_default() += 1);
            for row in sided().filter_map(|(wanted, _)| wanted) {
                match cancelling.get_mut(row) {
                    Some(count @ 1..) => *count -= 1,
                    _ => out.put("", row, Effect::Upsert),
                }
            }
        } else {
            // Retractions come first, since a key that goes may equal one that comes, as 1.0 equals 1.00.
            for (identity, old, _) in self.net().filter(|(.., new)| new.is_none()) {
                out.put(identity, old.unwrap_or(""), Effect::Retract);
            }
            for (identity, new) in self.net().filter_map(|(identity, _, new)| Some((identity, new?))) {
                out.put(identity, new, Effect::Upsert);
            }
        }
        self.clear();
    }

    /// Makes the changes to the answer that is held, and says whether there were any.
    pub(crate) fn hold_changes(&mut self) -> bool {
        let (mut held, mut bytes, mut changed) = (std::mem::take(&mut self.held), self.held_bytes, false);
        for (identity, _, new) in self.net() {
            let old = match new {
                Some(new) => held.insert(identity.into(), new.into()),
                None => held.remove(identity),
            };
            bytes =
                bytes + new.map_or(0, |new| held_size(identity, new)) - old.map_or(0, |old| held_size(identity, &old));
            changed = true;
        }
        (self.held, self.held_bytes) = (held, bytes);
        self.clear();
        changed
    }

    pub(crate) fn give_held(&self, plan: &Plan, time: Timestamp, emit: Emit<'_>) {
        let mut out = Writer { plan, time, emit, data: String::new() };
        if plan.operator != Some(Operator::Deleted) {
            self.held.iter().for_each(|(identity, row)| out.put(identity, row, Effect::Upsert));
        }
    }

    /// Gives the answer that is held for the first time, as the changes to any that was given before a rewrite.
    pub(crate) fn give_first(&mut self, plan: &Plan, time: Timestamp, emit: Emit<'_>) -> Result<(), Error> {
        let given = std::mem::take(&mut self.given);
        if given.is_empty() || plan.operator == Some(Operator::Whole) {
            if given != self.held {
                self.give_held(plan, time, emit);
            }
            return Ok(());
        }
        let mut changes = Self::new(u64::MAX);
        for (rows, others, sign) in [(&given, &self.held, -1), (&self.held, &given, 1)] {
            let mut differing = rows.iter().filter(|(identity, row)| others.get(*identity) != Some(*row));
            differing.try_for_each(|(identity, row)| changes.change(identity, row, sign))?;
        }
        changes.give_changes(plan, time, emit);
        Ok(())
    }

    /// Takes from `old` what its readers have: what it holds if that is `whole`, else what they had before it.
    pub(crate) fn follow(&mut self, old: &mut Self, whole: bool) {
        self.given = std::mem::take(if whole { &mut old.held } else { &mut old.given });
    }

    pub(crate) fn follows_another(&self) -> bool {
        !self.given.is_empty()
    }

    pub(crate) fn forget_held(&mut self) {
        (self.held, self.held_bytes) = (BTreeMap::new(), 0);
    }

    pub(crate) fn bytes(&self) -> usize {
        self.held_bytes + self.text.len() + self.changes.len() * 96
    }

    pub(crate) fn dump(&self, put: &mut dyn FnMut(Entry<'_>)) {
        for (kind, rows) in [(Kind::Held, &self.held), (Kind::Given, &self.given)] {
            for (identity, row) in rows {
                put(Entry::new(kind, 0, &format!("{identity}{BETWEEN_FIELDS}{row}")));
            }
        }
    }

    pub(crate) fn restore(&mut self, entry: Entry<'_>) -> Result<(), Error> {
        let (identity, row) = entry.text.split_once(BETWEEN_FIELDS).ok_or_else(damaged)?;
        if entry.kind == Kind::Given {
            self.given.insert(identity.into(), row.into());
        } else {
            self.held_bytes += held_size(identity, row);
            self.held.insert(identity.into(), row.into());
        }
        Ok(())
    }

    fn net(&self) -> impl Iterator<Item = (&str, Option<&str>, Option<&str>)> {
        let text = |span: &Span| &self.text[span.clone()];
        let all = self
            .changes
            .iter()
            .map(move |(identity, old, new)| (text(identity), old.as_ref().map(text), new.as_ref().map(text)));
        all.filter(|(_, old, new)| old != new)
    }

    fn keep(&mut self, text: &str) -> Span {
        self.text.push_str(text);
        self.text.len() - text.len()..self.text.len()
    }

    /// The room that one large step took is given back, or each later one would pay for clearing it.
    fn clear(&mut self) {
        let room = 2 * self.changes.len() + 64;
        self.changes.clear();
        self.changes.shrink_to(room);
        self.text.clear();
        self.text.shrink_to(256 * room);
        self.index.clear();
        self.index.shrink_to(room, |entry| entry.1);
    }
}

pub(crate) fn check_size(bytes: usize, max_bytes: u64) -> Result<(), Error> {
    if bytes as u64 <= max_bytes {
        return Ok(());
    }
    Err(Error(format!(
        "the query's state has passed its limit of {max_bytes} bytes; use a smaller window or fewer groups, or raise the limit"
    )))
}

fn held_size(identity: &str, row: &str) -> usize {
    HELD_ROW_BYTES + allocated(identity.len()) + allocated(row.len())
}

struct Writer<'a, 'e> {
    plan: &'a Plan,
    time: Timestamp,
    emit: Emit<'e>,
    data: String,
}

impl Writer<'_, '_> {
    fn put(&mut self, identity: &str, row: &str, effect: Effect) {
        self.data.clear();
        self.data.extend(["{", row]);
        if self.plan.adds_key {
            self.data.push_str(",\"_key\":");
            write_text(&format!("[{identity}]"), &mut self.data);
        }
        self.data.push('}');
        (self.emit)(Output { data: self.data.as_bytes(), time: self.time, effect });
    }
}
