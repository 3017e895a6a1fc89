//! Decides when an input's rows enter and leave its table.
//!
//! The time window that ends at `e` has the events from `e - length` up to but not including `e`. Its ends are the
//! multiples of its slide, which is a microsecond if it moves continuously.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap, VecDeque},
    hash::{BuildHasher, RandomState},
};

use hashbrown::HashTable;

use crate::{
    Error,
    log::{Entry, Kind},
    plan::Plan,
    query::{Extent, Sliding},
    row::{BETWEEN_CELLS, allocated, alone, identity},
    tables::{Pass, Slot, Tables},
};

pub(crate) struct Window {
    side: usize,
    order: Order,
    /// Of waiting rows and of partitions.
    text_bytes: usize,
}

enum Order {
    /// Rows never leave.
    None,
    /// Each has half of its identity's hash, so that the table grows without reading the rows.
    Latest(HashTable<(Slot, u32)>, RandomState),
    Rows(usize, HashMap<Box<str>, VecDeque<Slot>>),
    Time {
        sliding: Sliding,
        waiting: BinaryHeap<Reverse<(i64, Box<str>)>>,
        inside: VecDeque<(i64, Slot)>,
    },
}

impl Sliding {
    /// The end of the first window that is after `time`.
    pub(crate) fn enters(self, time: i64) -> i64 {
        let slide = self.slide.unwrap_or(1);
        time.div_euclid(slide).saturating_add(1).saturating_mul(slide)
    }

    /// The end of the first window that starts after `time`.
    fn leaves(self, time: i64) -> i64 {
        self.enters(time.saturating_add(self.length))
    }
}

/// Makes a table's hash of the half that is kept.
pub(crate) fn spread(half: u32) -> u64 {
    u64::from(half) << 32 | u64::from(half)
}

impl Window {
    pub(crate) fn new(side: usize, extent: Extent) -> Self {
        let order = match extent {
            Extent::Stream | Extent::Between(..) => Order::None,
            Extent::Latest => Order::Latest(HashTable::new(), RandomState::new()),
            Extent::Rows(count) => Order::Rows(count, HashMap::new()),
            Extent::Range(sliding) => Order::Time { sliding, waiting: BinaryHeap::new(), inside: VecDeque::new() },
        };
        Self { side, order, text_bytes: 0 }
    }

    /// Takes a new row. In a time window it waits for its turn.
    pub(crate) fn add(
        &mut self,
        plan: &Plan,
        tables: &mut Tables,
        time: i64,
        row: &str,
        pass: Pass<'_>,
    ) -> Result<(), Error> {
        let Order::Time { sliding, waiting, .. } = &mut self.order else {
            return self.enter(plan, tables, time, row, pass);
        };
        if sliding.enters(time) < sliding.leaves(time) {
            self.text_bytes += allocated(row.len());
            waiting.push(Reverse((time, row.into())));
        }
        Ok(())
    }

    /// Puts a row into the table, in place of any that it pushes out.
    pub(crate) fn enter(
        &mut self,
        plan: &Plan,
        tables: &mut Tables,
        time: i64,
        row: &str,
        pass: Pass<'_>,
    ) -> Result<(), Error> {
        let side = self.side;
        match &mut self.order {
            Order::None => drop(tables.insert(plan, side, row.into(), pass)?),
            Order::Time { inside, .. } => inside.push_back((time, tables.insert(plan, side, row.into(), pass)?)),
            Order::Latest(slots, hasher) => {
                let key = identity(row);
                let half = hasher.hash_one(key) as u32;
                match slots
                    .find_mut(spread(half), |&(slot, own)| own == half && identity(tables.row(side, slot)) == key)
                {
                    Some((slot, _)) if tables.row(side, *slot) == row => {}
                    Some((slot, _)) => {
                        tables.remove(plan, side, *slot, pass)?;
                        *slot = tables.insert(plan, side, row.into(), pass)?;
                    }
                    None => {
                        let slot = tables.insert(plan, side, row.into(), pass)?;
                        slots.insert_unique(spread(half), (slot, half), |entry| spread(entry.1));
                    }
                }
            }
            Order::Rows(count, partitions) => {
                let (cells, mut key) = (plan.cells(alone(side, row)), String::new());
                for term in &plan.sides[side].partition {
                    term.write_normal(&cells, &mut key)?;
                    key.push(BETWEEN_CELLS);
                }
                let key_bytes = allocated(key.len());
                let slots = partitions.entry(key.into()).or_default();
                if slots.len() < *count {
                    self.text_bytes += size_of::<Slot>() + if slots.is_empty() { key_bytes + 16 } else { 0 };
                } else if let Some(oldest) = slots.pop_front() {
                    tables.remove(plan, side, oldest, pass)?;
                }
                slots.push_back(tables.insert(plan, side, row.into(), pass)?);
            }
        }
        Ok(())
    }

    /// Removes a key from a latest state.
    pub(crate) fn retract(&mut self, plan: &Plan, tables: &mut Tables, key: &str, pass: Pass<'_>) -> Result<(), Error> {
        let Order::Latest(slots, hasher) = &mut self.order else { return Ok(()) };
        let hash = spread(hasher.hash_one(key) as u32);
        match slots.find_entry(hash, |&(slot, _)| identity(tables.row(self.side, slot)) == key) {
            Ok(entry) => tables.remove(plan, self.side, entry.remove().0.0, pass),
            Err(_) => Ok(()),
        }
    }

    /// Removes every key from a latest state whose identity begins with `scope`, and then one of `next`.
    pub(crate) fn reset(
        &mut self,
        plan: &Plan,
        tables: &mut Tables,
        (scope, next): (&str, &[char]),
        pass: Pass<'_>,
    ) -> Result<(), Error> {
        let Order::Latest(slots, _) = &mut self.order else { return Ok(()) };
        let is_in_scope =
            |slot| tables.row(self.side, slot).strip_prefix(scope).is_some_and(|key| key.starts_with(next));
        let mut gone: Vec<_> = slots.extract_if(|&mut (slot, _)| is_in_scope(slot)).map(|(slot, _)| slot).collect();
        gone.sort_unstable();
        gone.into_iter().try_for_each(|slot| tables.remove(plan, self.side, slot, pass))
    }

    /// The next end at which a row enters or leaves.
    pub(crate) fn next_change(&self) -> Option<i64> {
        let Order::Time { sliding, waiting, inside } = &self.order else { return None };
        let enters = waiting.peek().map(|Reverse((time, _))| sliding.enters(*time));
        enters.into_iter().chain(inside.front().map(|(time, _)| sliding.leaves(*time))).min()
    }

    /// The end at which the last waiting row enters.
    pub(crate) fn last_entry(&self) -> Option<i64> {
        let Order::Time { sliding, waiting, .. } = &self.order else { return None };
        waiting.iter().map(|Reverse((time, _))| sliding.enters(*time)).max()
    }

    pub(crate) fn has_timed_rows(&self) -> bool {
        matches!(&self.order, Order::Time { inside, .. } if !inside.is_empty())
    }

    /// Removes the rows that the window that ends at `end` no longer has.
    pub(crate) fn expire(&mut self, plan: &Plan, tables: &mut Tables, end: i64, pass: Pass<'_>) -> Result<(), Error> {
        let Order::Time { sliding, inside, .. } = &mut self.order else { return Ok(()) };
        while let Some((_, slot)) = inside.pop_front_if(|(time, _)| sliding.leaves(*time) <= end) {
            tables.remove(plan, self.side, slot, pass)?;
        }
        Ok(())
    }

    /// Lets in the rows that the window that ends at `end` has.
    pub(crate) fn admit(&mut self, plan: &Plan, tables: &mut Tables, end: i64, pass: Pass<'_>) -> Result<(), Error> {
        let Order::Time { sliding, waiting, inside } = &mut self.order else { return Ok(()) };
        while waiting.peek().is_some_and(|Reverse((time, _))| sliding.enters(*time) <= end)
            && let Some(Reverse((time, row))) = waiting.pop()
        {
            self.text_bytes -= allocated(row.len());
            inside.push_back((time, tables.insert(plan, self.side, row, pass)?));
        }
        Ok(())
    }

    pub(crate) fn dump(&self, tables: &Tables, put: &mut dyn FnMut(Entry<'_>)) {
        let side = self.side;
        let mut kept = |time, text: &str| put(Entry { kind: Kind::Kept, side, number: time, text });
        match &self.order {
            Order::None | Order::Latest(..) => tables.rows(side).for_each(|(_, row)| kept(0, row)),
            Order::Rows(_, partitions) => {
                partitions.values().flatten().for_each(|&slot| kept(0, tables.row(side, slot)))
            }
            Order::Time { waiting, inside, .. } => {
                inside.iter().for_each(|&(time, slot)| kept(time, tables.row(side, slot)));
                waiting
                    .iter()
                    .for_each(|Reverse((time, text))| put(Entry { kind: Kind::Row, side, number: *time, text }));
            }
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.text_bytes
            + match &self.order {
                Order::None => 0,
                Order::Latest(slots, _) => slots.len() * 16,
                Order::Rows(_, partitions) => partitions.len() * 80,
                Order::Time { waiting, inside, .. } => waiting.len() * 24 + inside.len() * 16,
            }
    }
}
