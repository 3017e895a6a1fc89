//! The groups of a query and their aggregates. The first change to a group takes its row out of the answer, and
//! [`Groups::settle`] puts the new one in, so the work of a step follows the groups that it touched.

use std::{
    collections::{BTreeMap, btree_map},
    hash::{BuildHasher, RandomState},
};

use hashbrown::HashTable;
use tidings_model::filter::query::Datum;

use crate::{
    Error,
    answer::Answer,
    log::{BETWEEN_FIELDS, Entry, Kind, damaged, number},
    plan::{Aggregate, Function, Grouping, Plan},
    row::{self, BETWEEN_CELLS, Cells, NULL, allocated},
    tables::Slot,
    total::Total,
    window::spread,
};

const VALUE_BYTES: usize = 112;

#[derive(Default)]
pub(crate) struct Groups {
    groups: Vec<Group>,
    free: Vec<Slot>,
    /// Each with half of the hash of its normal key.
    index: HashTable<(Slot, u32)>,
    hasher: RandomState,
    /// How many times a group has each value, for `min`, `max` and `count(DISTINCT)`. One tree for all groups is far
    /// smaller than one for each.
    values: BTreeMap<Counted, i64>,
    touched: Vec<Slot>,
    heap_bytes: usize,
    scratch: [String; 3],
}

#[derive(Default)]
struct Group {
    /// The key's cells as the group's first row spelt them, each after a separator. If equal keys may differ in that,
    /// the normal key follows as a second field.
    key: Box<str>,
    rows: i64,
    totals: Box<[Total]>,
    touched: bool,
}

/// A group, an aggregate, and a value with its JSON. For `count(DISTINCT)` it is NULL with the value's normal text.
type Counted = (Slot, u16, Datum, Box<str>);

impl Group {
    fn spelt(&self) -> &str {
        self.key.split_once(BETWEEN_FIELDS).map_or(&self.key, |(spelt, _)| spelt)
    }

    fn heap_bytes(&self) -> usize {
        allocated(self.key.len())
            + size_of_val(&*self.totals)
            + self.totals.iter().map(Total::heap_bytes).sum::<usize>()
    }
}

impl Groups {
    /// Counts a joined row in, or with a `sign` of -1 out.
    pub(crate) fn add(
        &mut self,
        plan: &Plan,
        grouping: &Grouping,
        cells: &[&str],
        sign: i64,
        answer: &mut Answer,
    ) -> Result<(), Error> {
        let mut text = std::mem::take(&mut self.scratch[0]);
        text.clear();
        for (formula, _) in &grouping.keys {
            text.push(BETWEEN_CELLS);
            formula.write(cells, &mut text)?;
        }
        let (slot, is_new) = self.find_or_make(grouping, &mut text)?;
        if !self.groups[slot as usize].touched {
            if !is_new {
                self.give(plan, grouping, slot, -1, answer)?;
            }
            self.touch(slot);
        }
        self.groups[slot as usize].rows += sign;
        for (place, aggregate @ Aggregate { function, argument, .. }) in grouping.aggregates.iter().enumerate() {
            text.clear();
            if let Some((formula, _)) = argument {
                formula.write(cells, &mut text)?;
            }
            if text == NULL || !self.count_value(plan, aggregate, (slot, place as u16), &text, sign)? {
                continue;
            }
            let total = &mut self.groups[slot as usize].totals[place];
            self.heap_bytes -= total.heap_bytes();
            total.add(*function, &text, sign)?;
            self.heap_bytes += total.heap_bytes();
        }
        self.scratch[0] = text;
        Ok(())
    }

    /// Without `GROUP BY` there is one group, even of no rows. This says whether it is still to be made.
    pub(crate) fn lacks_sole_group(&self, grouping: &Grouping) -> bool {
        grouping.keys.is_empty() && self.index.is_empty()
    }

    pub(crate) fn make_sole_group(&mut self, grouping: &Grouping) -> Result<(), Error> {
        self.find_or_make(grouping, &mut String::new()).map(|(slot, _)| self.touch(slot))
    }

    pub(crate) fn is_touched(&self) -> bool {
        !self.touched.is_empty()
    }

    /// Gives the answer the rows of the groups that have changed, and forgets those that are empty.
    pub(crate) fn settle(&mut self, plan: &Plan, grouping: &Grouping, answer: &mut Answer) -> Result<(), Error> {
        for slot in std::mem::take(&mut self.touched) {
            let group = &mut self.groups[slot as usize];
            group.touched = false;
            if group.rows > 0 || grouping.keys.is_empty() {
                self.give(plan, grouping, slot, 1, answer)?;
                continue;
            }
            let group = std::mem::take(group);
            self.heap_bytes -= group.heap_bytes();
            let hash = spread(self.hasher.hash_one(normal(grouping, &group.key)) as u32);
            if let Ok(entry) = self.index.find_entry(hash, |entry| entry.0 == slot) {
                entry.remove();
            }
            self.free.push(slot);
        }
        Ok(())
    }

    /// Gives the answer the row of every group. None may be touched.
    pub(crate) fn give_all(&mut self, plan: &Plan, grouping: &Grouping, answer: &mut Answer) -> Result<(), Error> {
        let slots: Vec<_> = self.index.iter().map(|entry| entry.0).collect();
        slots.into_iter().try_for_each(|slot| self.give(plan, grouping, slot, 1, answer))
    }

    pub(crate) fn bytes(&self) -> usize {
        self.heap_bytes
            + self.groups.len() * size_of::<Group>()
            + self.index.len() * 16
            + self.values.len() * VALUE_BYTES
    }

    pub(crate) fn dump(&self, put: &mut dyn FnMut(Entry<'_>)) {
        let (mut text, mut values) = (String::new(), self.values.iter().peekable());
        let is_sole = |group: &Group| self.index.len() == 1 && self.free.is_empty() && group.key.is_empty();
        for (slot, group) in (0..).zip(&self.groups).filter(|(_, group)| group.rows > 0 || is_sole(group)) {
            text.clear();
            text.push_str(group.spelt());
            for total in &group.totals {
                text.push(BETWEEN_FIELDS);
                total.dump(&mut text);
            }
            put(Entry::new(Kind::Group, group.rows, &text));
            while let Some(((_, place, _, value), &count)) = values.next_if(|((own, ..), _)| *own == slot) {
                put(Entry::new(Kind::Value, count, &format!("{place}{BETWEEN_FIELDS}{value}")));
            }
        }
    }

    /// Takes in a dumped group, or a value of the one before.
    pub(crate) fn restore(&mut self, grouping: &Grouping, entry: Entry<'_>) -> Result<(), Error> {
        let fields = &mut entry.text.split(BETWEEN_FIELDS);
        if entry.kind == Kind::Value {
            let (place, text) = (number::<u16>(fields)?, fields.next().ok_or_else(damaged)?);
            let datum = match grouping.aggregates.get(usize::from(place)).ok_or_else(damaged)? {
                Aggregate { function: Function::Min | Function::Max, argument: Some((_, column)), .. } => {
                    Datum::read(column, text)?
                }
                _ => Datum::NULL,
            };
            let counted = (self.groups.len().checked_sub(1).ok_or_else(damaged)? as Slot, place, datum, text.into());
            self.heap_bytes += value_bytes(&counted);
            self.values.insert(counted, entry.number);
            return Ok(());
        }
        let (slot, _) = self.find_or_make(grouping, &mut fields.next().unwrap_or("").into())?;
        let group = &mut self.groups[slot as usize];
        self.heap_bytes -= group.heap_bytes();
        group.rows = entry.number;
        group.totals.iter_mut().try_for_each(|total| total.restore(fields.next().ok_or_else(damaged)?))?;
        self.heap_bytes += group.heap_bytes();
        Ok(())
    }

    fn touch(&mut self, slot: Slot) {
        self.groups[slot as usize].touched = true;
        self.touched.push(slot);
    }

    /// The group of the key that is spelt in `key`, and whether it is new.
    fn find_or_make(&mut self, grouping: &Grouping, key: &mut String) -> Result<(Slot, bool), Error> {
        if !grouping.plain_keys {
            let mut normal = String::from(BETWEEN_FIELDS);
            for (json, (_, column)) in row::split(key).skip(1).zip(&grouping.keys) {
                Datum::read(column, json)?.write_normal(&mut normal);
                normal.push(BETWEEN_CELLS);
            }
            key.push_str(&normal);
        }
        let wanted = normal(grouping, key);
        let half = self.hasher.hash_one(wanted) as u32;
        let is_it =
            |&(slot, own): &(Slot, u32)| own == half && normal(grouping, &self.groups[slot as usize].key) == wanted;
        if let Some(&(slot, _)) = self.index.find(spread(half), is_it) {
            return Ok((slot, false));
        }
        let slot = match self.free.pop() {
            Some(slot) => slot,
            None => {
                self.groups.push(Group::default());
                Slot::try_from(self.groups.len() - 1).map_err(|_| Error("the query has too many groups".into()))?
            }
        };
        let totals = grouping.aggregates.iter().map(|aggregate| Total::new(aggregate.function)).collect();
        let group = Group { key: key.as_str().into(), rows: 0, totals, touched: false };
        self.heap_bytes += group.heap_bytes();
        self.groups[slot as usize] = group;
        self.index.insert_unique(spread(half), (slot, half), |entry| spread(entry.1));
        Ok((slot, true))
    }

    /// Keeps count of a value if the aggregate needs that, and says whether its total changes too.
    fn count_value(
        &mut self,
        plan: &Plan,
        aggregate: &Aggregate,
        (slot, place): (Slot, u16),
        json: &str,
        sign: i64,
    ) -> Result<bool, Error> {
        let counted = match (aggregate.function, &aggregate.argument) {
            (Function::CountDistinct, Some((_, column))) if !Datum::has_one_spelling(column) => {
                let mut normal = String::new();
                Datum::read(column, json)?.write_normal(&mut normal);
                (slot, place, Datum::NULL, normal.into())
            }
            (Function::CountDistinct, _) => (slot, place, Datum::NULL, json.into()),
            (Function::Min | Function::Max, Some((_, column))) => {
                (slot, place, Datum::read(column, json)?, json.into())
            }
            _ => return Ok(true),
        };
        // Where nothing is taken back, only the best value matters.
        if plan.only_grows
            && let Some(best) = self.extreme(aggregate.function, slot, place)
        {
            if (counted.2 < best.2 && aggregate.function == Function::Min)
                || (counted.2 > best.2 && aggregate.function == Function::Max)
            {
                let best = best.clone();
                self.heap_bytes -= value_bytes(&best);
                self.values.remove(&best);
            } else {
                return Ok(false);
            }
        }
        match self.values.entry(counted) {
            btree_map::Entry::Vacant(entry) => {
                self.heap_bytes += value_bytes(entry.key());
                entry.insert(sign);
            }
            btree_map::Entry::Occupied(entry) if *entry.get() + sign == 0 => {
                self.heap_bytes -= value_bytes(&entry.remove_entry().0)
            }
            btree_map::Entry::Occupied(mut entry) => {
                *entry.get_mut() += sign;
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn extreme(&self, function: Function, slot: Slot, place: u16) -> Option<&Counted> {
        let start = |place| (slot, place, Datum::NULL, Box::default());
        let found = match function {
            Function::Min => self.values.range(start(place)..).next(),
            Function::Max => self.values.range(..start(place + 1)).next_back(),
            _ => None,
        };
        found.map(|(counted, _)| counted).filter(|counted| (counted.0, counted.1) == (slot, place))
    }

    /// Adds the group's row to the answer or removes it, if it passes `HAVING`.
    fn give(
        &mut self,
        plan: &Plan,
        grouping: &Grouping,
        slot: Slot,
        sign: i64,
        answer: &mut Answer,
    ) -> Result<(), Error> {
        let (mut text, mut result) = (std::mem::take(&mut self.scratch[1]), std::mem::take(&mut self.scratch[2]));
        let group = &self.groups[slot as usize];
        text.clear();
        text.push_str(group.spelt());
        for (place, (Aggregate { function, .. }, total)) in grouping.aggregates.iter().zip(&group.totals).enumerate() {
            text.push(BETWEEN_CELLS);
            match function {
                Function::Min | Function::Max => {
                    text.push_str(self.extreme(*function, slot, place as u16).map_or(NULL, |best| &best.3))
                }
                _ => total.write(*function, &mut text)?,
            }
        }
        let cells: Cells<'_> = row::split(&text).skip(1).collect();
        if grouping.having.as_ref().map_or(Ok(true), |having| having.is_true(&cells))? {
            result.clear();
            for (place, cell) in cells.iter().take(grouping.written).enumerate() {
                result.extend([if place == 0 { "" } else { "," }, cell]);
            }
            let identity_bytes = result.len();
            plan.project(&cells, &mut result)?;
            let (identity, members) = result.split_at(identity_bytes);
            answer.change(identity, members, sign)?;
        }
        drop(cells);
        (self.scratch[1], self.scratch[2]) = (text, result);
        Ok(())
    }
}

/// The part of a group's key that all equal keys have in common.
fn normal<'a>(grouping: &Grouping, key: &'a str) -> &'a str {
    if grouping.plain_keys { key } else { key.split_once(BETWEEN_FIELDS).map_or(key, |(_, normal)| normal) }
}

fn value_bytes(counted: &Counted) -> usize {
    2 * allocated(counted.3.len())
}
