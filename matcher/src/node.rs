//! A node of the tree: a small bucket of entries, and the branches into which it has been divided.
//!
//! An entry is under the oldest branch whose axis it offers, and in the bucket only if there is none. Removal therefore
//! takes the way that insertion took.

use std::hash::RandomState;

use smallvec::SmallVec;

use crate::{
    entry::{self, Entry},
    form::{Constraint, Form},
    key::{GREATEST, LEAST},
    points::{self, Points},
    ranges::{self, Ranges},
    shared::{Shared, trim},
    subjects::Readings,
};

/// The most entries in a bucket. Tests have small buckets, and so deep trees.
pub(crate) const BUCKET: usize = if cfg!(test) { 8 } else { 64 };
/// How many entries are looked at to choose an axis.
const SAMPLE: usize = 24;
/// Nested lists multiply a conjunction's entries. It may have this many, or twice as many as it has keys.
const MAX_COPIES: usize = 32;

#[derive(Default)]
pub(crate) struct Node {
    bucket: Vec<Entry>,
    /// In the order of their axes.
    branches: Vec<Branch>,
}

struct Branch {
    axis: Axis,
    born: u64,
    children: Children,
}

/// What a branch divides its entries by.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Axis {
    Points(u32),
    /// With no subject, entries that cannot be indexed further are divided by id, to keep their removal quick.
    Ranges(Option<u32>),
}

type Axes = SmallVec<[Axis; 4]>;

enum Children {
    Points(Points),
    Ranges(Ranges),
}

/// A change on its way down the tree.
pub(crate) struct Path<'a> {
    pub forms: &'a Shared<Form>,
    pub hasher: &'a RandomState,
    /// The subjects of the branches above that divide by points. Their constraints are known to hold.
    pub settled: SmallVec<[u32; 4]>,
    /// The subjects of those that divide by ranges.
    pub ranged: SmallVec<[Option<u32>; 4]>,
    branches: &'a mut u64,
}

/// An event on its way down the tree.
pub(crate) struct Search<'a, 'row> {
    pub readings: Readings<'a, 'row>,
    pub hasher: &'a RandomState,
    pub found: &'a mut Vec<Found>,
    pub steps: u64,
}

pub(crate) struct Found {
    pub filter: u32,
    /// The filter has yet to be tested.
    pub unsure: bool,
    /// It has only one conjunction.
    pub alone: bool,
}

impl Node {
    /// A node of entries that were made for the end of `path`.
    pub(crate) fn of(bucket: Vec<Entry>, path: &mut Path<'_>) -> Self {
        let mut node = Self { bucket, branches: Vec::new() };
        node.divide(path);
        node
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.bucket.is_empty() && self.branches.is_empty()
    }

    pub(crate) fn insert(&mut self, entry: Entry, path: &mut Path<'_>) {
        match self.branch_for(&entry, path).map(|place| &mut self.branches[place].children) {
            Some(Children::Points(points)) => points.insert(entry, path),
            Some(Children::Ranges(ranges)) => ranges.insert(entry, path),
            None => {
                self.bucket.reserve_exact(room_for(self.bucket.len() + 1) - self.bucket.len());
                self.bucket.push(entry);
                self.divide(path);
            }
        }
    }

    pub(crate) fn remove(&mut self, entry: Entry, path: &mut Path<'_>) {
        let Some(place) = self.branch_for(&entry, path) else {
            self.bucket.retain(|other| other.id() != entry.id());
            return trim(&mut self.bucket);
        };
        let emptied = match &mut self.branches[place].children {
            Children::Points(points) => points.remove(entry, path),
            Children::Ranges(ranges) => ranges.remove(entry, path),
        };
        if emptied {
            self.branches.remove(place);
            trim(&mut self.branches);
        }
    }

    /// Finds every entry whose conjunction is wanted. `sure` is false if a subject failed on the way here.
    pub(crate) fn search(&self, search: &mut Search<'_, '_>, sure: bool) {
        search.steps += (self.bucket.len() + self.branches.len()) as u64;
        entry::test(&self.bucket, search, sure);
        for branch in &self.branches {
            match &branch.children {
                Children::Points(points) => points.search(search, sure),
                Children::Ranges(ranges) => ranges.search(search, sure),
            }
        }
    }

    /// Moves out the entries of a node that is under a branch of ranges.
    pub(crate) fn drain_into(self, entries: &mut Vec<Entry>) {
        entries.extend(self.bucket);
        for branch in self.branches {
            match branch.children {
                Children::Ranges(ranges) => ranges.drain_into(entries),
                Children::Points(_) => unreachable!("an entry offers ranges only when it has no points left"),
            }
        }
    }

    fn branch_for(&self, entry: &Entry, path: &Path<'_>) -> Option<usize> {
        if self.branches.is_empty() {
            return None;
        }
        let place = |axis| self.branches.binary_search_by_key(&axis, |branch| branch.axis).ok();
        path.axes(entry).into_iter().filter_map(place).min_by_key(|&place| self.branches[place].born)
    }

    fn divide(&mut self, path: &mut Path<'_>) {
        while self.bucket.len() > BUCKET {
            let axis = self.best_axis(path);
            let offers = |entry: &mut Entry| path.axes(entry).contains(&axis);
            let entries: Vec<_> = self.bucket.extract_if(.., offers).collect();
            self.bucket.shrink_to_fit();
            let children = match axis {
                Axis::Points(subject) => Children::Points(Points::of(subject, entries, path)),
                Axis::Ranges(subject) => Children::Ranges(Ranges::of(subject, entries, path)),
            };
            *path.branches += 1;
            let place = self.branches.partition_point(|branch| branch.axis < axis);
            self.branches.reserve_exact(1 + self.branches.len() / 8);
            self.branches.insert(place, Branch { axis, born: *path.branches, children });
        }
    }

    /// The axis that lets a search skip most entries, if events fall where the filters do.
    fn best_axis(&self, path: &Path<'_>) -> Axis {
        let sample = self.bucket.iter().step_by(self.bucket.len().div_ceil(SAMPLE));
        let mut offers: Vec<_> =
            sample.flat_map(|entry| path.axes(entry).into_iter().map(move |axis| (axis, entry))).collect();
        offers.sort_by_key(|(axis, _)| *axis);
        let scored = offers.chunk_by(|a, b| a.0 == b.0).map(|offers| {
            let entries = offers.iter().map(|(_, entry)| *entry);
            let skipped = match offers[0].0 {
                Axis::Points(subject) => points::skipped(entries.map(|entry| path.constraint(entry, subject))),
                // Events may fall elsewhere, so nested ranges are made to try other subjects.
                Axis::Ranges(Some(subject)) => {
                    let uses = path.ranged.iter().filter(|&&above| above == Some(subject)).count();
                    ranges::best_end(entries.map(|entry| entry.span(subject, path))).1 / (1.0 + uses as f64 / 2.0)
                }
                Axis::Ranges(None) => 0.0,
            };
            (offers[0].0, skipped + offers.len() as f64 / 100.0)
        });
        scored.max_by(|a, b| a.1.total_cmp(&b.1)).expect("every entry offers an axis").0
    }
}

impl<'a> Path<'a> {
    pub(crate) fn new(forms: &'a Shared<Form>, hasher: &'a RandomState, branches: &'a mut u64) -> Self {
        Self { forms, hasher, settled: SmallVec::new(), ranged: SmallVec::new(), branches }
    }

    pub(crate) fn has_settled(&self, subject: u32) -> bool {
        self.settled.contains(&subject)
    }

    pub(crate) fn constraint(&self, entry: &Entry, subject: u32) -> Constraint<'a> {
        let mut constraints = self.forms[entry.filter].constraints(entry.start());
        constraints.find(|constraint| constraint.subject == subject).expect("the entry offered this subject")
    }

    /// What `entry` can be filed by: its lists, or else its ranges, or else its id.
    fn axes(&self, entry: &Entry) -> Axes {
        let mut axes = Axes::new();
        match entry.plain_ranges() {
            Some(subjects) => subjects.into_iter().flatten().for_each(|subject| axes.push(Axis::Ranges(Some(subject)))),
            None => self.add_axes_from_form(entry, &mut axes),
        }
        if axes.is_empty() {
            axes.push(Axis::Ranges(None));
        }
        axes
    }

    fn add_axes_from_form(&self, entry: &Entry, axes: &mut Axes) {
        let all = self.forms[entry.filter].constraints(entry.start());
        let (mut copies, mut keys) = (1, 0);
        for constraint in all.clone() {
            keys += constraint.count();
            copies *= if self.has_settled(constraint.subject) { constraint.count() } else { 1 };
        }
        let longest = MAX_COPIES.max(2 * keys) / copies;
        let open = all.filter(|constraint| !self.has_settled(constraint.subject));
        let lists = open.clone().filter(move |list| list.listed && (1..=longest).contains(&list.count()));
        let ranges = open.filter(|range| !range.null && !range.elements && range.span() != (LEAST, GREATEST));
        lists.for_each(|list| axes.push(Axis::Points(list.subject)));
        if axes.is_empty() {
            ranges.for_each(|range| axes.push(Axis::Ranges(Some(range.subject))));
        }
    }
}

/// Buckets are most of the memory, so they do not double. They come in few sizes, which are those that allocators have,
/// so that what one frees fits another.
pub(crate) fn room_for(entries: usize) -> usize {
    if entries <= 4 {
        return entries.next_power_of_two();
    }
    let bytes = entries * size_of::<Entry>();
    bytes.next_multiple_of((bytes.next_power_of_two() / 8).max(128)) / size_of::<Entry>()
}
