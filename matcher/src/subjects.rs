//! What the filters read of an event. Each subject is evaluated at most once an event, and only if a search needs it.

use std::{collections::BTreeMap, rc::Rc};

use tidings_model::filter::{
    EvalError, Row,
    reason::{Key, Subject},
};

use crate::shared::{Shared, trim};

/// A subject's key, or `None` for NULL.
pub(crate) type Reading = Result<Option<Key>, EvalError>;

#[derive(Default)]
pub(crate) struct Subjects {
    pub all: Shared<Subject>,
    /// For each subject, its latest reading and the number of the event that had it.
    latest: Vec<(u64, Reading)>,
    event: u64,
}

/// The subjects' values in one row.
pub(crate) struct Readings<'a, 'row> {
    subjects: &'a Shared<Subject>,
    latest: &'a mut [(u64, Reading)],
    elements: BTreeMap<u32, Option<Rc<[Key]>>>,
    event: u64,
    pub row: &'a Row<'row>,
}

impl Subjects {
    pub(crate) fn read<'a, 'row>(&'a mut self, row: &'a Row<'row>) -> Readings<'a, 'row> {
        self.event += 1;
        Readings { subjects: &self.all, latest: &mut self.latest, elements: BTreeMap::new(), event: self.event, row }
    }

    /// Follows a change in `all`.
    pub(crate) fn fit(&mut self) {
        self.latest.resize(self.all.end(), (0, Ok(None)));
        trim(&mut self.latest);
    }
}

impl Readings<'_, '_> {
    #[inline]
    pub(crate) fn get(&mut self, subject: u32) -> &Reading {
        if self.latest[subject as usize].0 != self.event {
            self.evaluate(subject);
        }
        &self.latest[subject as usize].1
    }

    /// The keys of an array's elements, or `None` if it fails.
    pub(crate) fn elements(&mut self, subject: u32) -> Option<Rc<[Key]>> {
        let read = || self.subjects[subject].read_elements(self.row).ok().map(Rc::from);
        self.elements.entry(subject).or_insert_with(read).clone()
    }

    #[cold]
    fn evaluate(&mut self, subject: u32) {
        self.latest[subject as usize] = (self.event, self.subjects[subject].read(self.row));
    }
}
