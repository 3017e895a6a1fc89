//! Sets of the outcomes that an expression can have: a failure, NULL, or a value.
//!
//! Outcomes lie on one line, and a set is the sorted cuts at which the line enters and leaves it. Two cuts are equal
//! whenever no outcome lies between them, so a set with any cut is not empty.

use std::cmp::Ordering;

use crate::value::Value;

/// A place between outcomes, named for what follows it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cut<'a> {
    Failure,
    Null,
    /// The least value.
    Least,
    /// The value of this rank, in a type whose values can be counted off.
    Rank(i128),
    Beside(Beside<'a>),
    End,
}

/// Just before or just after a value. Those of one subject can all be compared.
#[derive(Clone, Copy, Debug)]
pub(super) struct Beside<'a> {
    pub value: &'a Value<'a>,
    pub after: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Set<'a>(Vec<Cut<'a>>);

impl<'a> Set<'a> {
    /// The union of stretches, each from one cut to another. They may overlap, be empty and come in any order.
    pub(crate) fn of(stretches: impl IntoIterator<Item = (Cut<'a>, Cut<'a>)>) -> Self {
        let mut stretches: Vec<_> = stretches.into_iter().filter(|(from, to)| from < to).collect();
        stretches.sort();
        let mut cuts = Vec::with_capacity(2 * stretches.len());
        for (from, to) in stretches {
            match cuts.last_mut() {
                Some(end) if from <= *end => *end = to.max(*end),
                _ => cuts.extend([from, to]),
            }
        }
        Self(cuts)
    }

    pub(crate) fn stretches(&self) -> impl Iterator<Item = (Cut<'a>, Cut<'a>)> {
        self.0.chunks_exact(2).map(|pair| (pair[0], pair[1]))
    }

    /// How many stretches it has.
    pub(crate) fn size(&self) -> usize {
        self.0.len() / 2
    }

    pub(crate) fn complement(&self) -> Self {
        let starts = [Cut::Failure].into_iter().chain(self.stretches().map(|(_, to)| to));
        Self::of(starts.zip(self.stretches().map(|(from, _)| from).chain([Cut::End])))
    }

    /// Its cost follows the smaller set and the result.
    pub(crate) fn intersection(&self, other: &Self) -> Self {
        let (small, large) = if self.0.len() <= other.0.len() { (self, other) } else { (other, self) };
        let mut cuts = Vec::new();
        for (from, to) in small.stretches() {
            let first = large.0.partition_point(|cut| *cut <= from);
            let last = large.0.partition_point(|cut| *cut < to);
            // After an odd number of cuts, the line is inside the set.
            cuts.extend((first % 2 == 1).then_some(from));
            cuts.extend_from_slice(&large.0[first..last]);
            cuts.extend((last % 2 == 1).then_some(to));
        }
        Self(cuts)
    }
}

impl Ord for Beside<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        // The next string is the same with the least character added, which in text is not NUL.
        let strings = |a: &[u8], b: &[u8], least: u8| {
            let shared = a.len().min(b.len());
            let ours = a[shared..].iter().chain(self.after.then_some(&least));
            let theirs = b[shared..].iter().chain(other.after.then_some(&least));
            a[..shared].cmp(&b[..shared]).then_with(|| ours.cmp(theirs))
        };
        let is_before_nan = |cut: &Self| match cut.value {
            Value::Numeric(number) => matches!((number.as_str(), cut.after), ("Infinity", true) | ("NaN", false)),
            _ => false,
        };
        match (self.value, other.value) {
            (Value::Text(a), Value::Text(b)) => strings(a.as_bytes(), b.as_bytes(), 1),
            (Value::Bytes(a), Value::Bytes(b)) => strings(a, b, 0),
            _ if is_before_nan(self) && is_before_nan(other) => Ordering::Equal,
            (a, b) => a.compare(b).unwrap_or(Ordering::Equal).then(self.after.cmp(&other.after)),
        }
    }
}

impl PartialOrd for Beside<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Beside<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Beside<'_> {}
