//! The rows that are in the windows now, and their join. Each change to them is passed on as the joined rows that come
//! and go, so what has been passed on always adds up to the join of what is here.

use std::{
    collections::BTreeSet,
    hash::{BuildHasher, RandomState},
};

use crate::{
    Error,
    plan::Plan,
    row::{Pair, all_true, allocated, alone},
};

/// Takes a joined row that comes (1) or goes (-1).
pub(crate) type Pass<'a> = &'a mut dyn FnMut(Pair<'_>, i64) -> Result<(), Error>;

/// A row's place in its table.
pub(crate) type Slot = u32;

const INDEX_ENTRY_BYTES: usize = 28;

#[derive(Default)]
pub(crate) struct Tables {
    sides: [Table; 2],
    hasher: RandomState,
    text_bytes: usize,
}

#[derive(Default)]
struct Table {
    rows: Vec<Option<Box<str>>>,
    free: Vec<Slot>,
    /// Rows by the hash of what must be equal. A tree, so that removing one of many equal rows is quick.
    index: BTreeSet<(u64, Slot)>,
    /// For the left side of a left join, how many rows each matches.
    matches: Vec<u32>,
}

impl Tables {
    pub(crate) fn row(&self, side: usize, slot: Slot) -> &str {
        self.sides[side].rows[slot as usize].as_deref().unwrap_or("")
    }

    pub(crate) fn rows(&self, side: usize) -> impl Iterator<Item = (Slot, &str)> {
        (0..).zip(&self.sides[side].rows).filter_map(|(slot, row)| Some((slot, row.as_deref()?)))
    }

    pub(crate) fn bytes(&self) -> usize {
        let fixed = |table: &Table| {
            table.rows.len() * size_of::<Box<str>>()
                + (table.free.len() + table.matches.len()) * size_of::<u32>()
                + table.index.len() * INDEX_ENTRY_BYTES
        };
        self.text_bytes + self.sides.iter().map(fixed).sum::<usize>()
    }

    pub(crate) fn insert(&mut self, plan: &Plan, side: usize, row: Box<str>, pass: Pass<'_>) -> Result<Slot, Error> {
        let hash = self.hash(plan, side, &row)?;
        let matches = self.join(plan, side, &row, hash, 1, pass)?;
        self.text_bytes += allocated(row.len());
        let table = &mut self.sides[side];
        let slot = match table.free.pop() {
            Some(slot) => slot,
            None => {
                table.rows.push(None);
                Slot::try_from(table.rows.len() - 1).map_err(|_| Error("a window has too many rows".into()))?
            }
        };
        table.rows[slot as usize] = Some(row);
        table.index.extend(hash.map(|hash| (hash, slot)));
        if side == 0 && plan.join.as_ref().is_some_and(|join| join.left) {
            table.matches.resize(table.rows.len(), 0);
            table.matches[slot as usize] = matches;
        }
        Ok(slot)
    }

    pub(crate) fn remove(&mut self, plan: &Plan, side: usize, slot: Slot, pass: Pass<'_>) -> Result<(), Error> {
        let Some(row) = self.sides[side].rows[slot as usize].take() else { return Ok(()) };
        self.text_bytes -= allocated(row.len());
        self.sides[side].free.push(slot);
        let hash = self.hash(plan, side, &row)?;
        if let Some(hash) = hash {
            self.sides[side].index.remove(&(hash, slot));
        }
        self.join(plan, side, &row, hash, -1, pass).map(drop)
    }

    /// Joins a stream's row with what is here now, and does not keep it.
    pub(crate) fn probe(&mut self, plan: &Plan, side: usize, row: &str, pass: Pass<'_>) -> Result<(), Error> {
        self.join(plan, side, row, self.hash(plan, side, row)?, 1, pass).map(drop)
    }

    /// Passes on the whole join.
    pub(crate) fn pass_all(&self, plan: &Plan, sign: i64, pass: Pass<'_>) -> Result<(), Error> {
        for (_, row) in self.rows(0) {
            let found = self.matching(plan, 0, row, self.hash(plan, 0, row)?)?;
            found.iter().try_for_each(|&slot| pass([Some(row), Some(self.row(1, slot))], sign))?;
            if found.is_empty() && plan.join.as_ref().is_none_or(|join| join.left) {
                pass(alone(0, row), sign)?;
            }
        }
        Ok(())
    }

    /// None if it can match nothing.
    fn hash(&self, plan: &Plan, side: usize, row: &str) -> Result<Option<u64>, Error> {
        let Some(join) = &plan.join else { return Ok(None) };
        let (cells, mut key) = (plan.cells(alone(side, row)), String::new());
        for sides in &join.keys {
            if !sides[side].write_normal(&cells, &mut key)? {
                return Ok(None);
            }
            key.push(',');
        }
        Ok(Some(self.hasher.hash_one(key)))
    }

    fn matching(&self, plan: &Plan, side: usize, row: &str, hash: Option<u64>) -> Result<Vec<Slot>, Error> {
        let (Some(join), Some(hash)) = (&plan.join, hash) else { return Ok(Vec::new()) };
        let mut found = Vec::new();
        for &(_, slot) in self.sides[1 - side].index.range((hash, 0)..=(hash, Slot::MAX)) {
            if all_true(&join.on, &plan.cells(paired(side, row, self.row(1 - side, slot))))? {
                found.push(slot);
            }
        }
        Ok(found)
    }

    /// Passes on what the coming or going of `row` changes, and says how many rows it matches.
    fn join(
        &mut self,
        plan: &Plan,
        side: usize,
        row: &str,
        hash: Option<u64>,
        sign: i64,
        pass: Pass<'_>,
    ) -> Result<u32, Error> {
        let Some(join) = &plan.join else { return pass(alone(0, row), sign).map(|()| 0) };
        let found = self.matching(plan, side, row, hash)?;
        for &slot in &found {
            if join.left && side == 1 {
                let matches = &mut self.sides[0].matches[slot as usize];
                let before = std::mem::replace(matches, matches.wrapping_add_signed(sign as i32));
                if before == 0 || *matches == 0 {
                    pass(alone(0, self.row(0, slot)), -sign)?;
                }
            }
            pass(paired(side, row, self.row(1 - side, slot)), sign)?;
        }
        if found.is_empty() && join.left && side == 0 {
            pass(alone(0, row), sign)?;
        }
        Ok(found.len() as u32)
    }
}

fn paired<'a>(side: usize, row: &'a str, other: &'a str) -> Pair<'a> {
    if side == 0 { [Some(row), Some(other)] } else { [Some(other), Some(row)] }
}
