//! A filter's normal form, packed in one array of words. The expression tree is kept only if the form is not exact.
//!
//! A conjunction is its constraints, end to end. A constraint is a header and then the heads of its keys. The header has
//! the subject's id in its upper half, and the number of keys and the flags in its lower.

use smallvec::SmallVec;
use tidings_model::filter::{
    BoundFilter, EvalError,
    reason::{self, Key},
};

use crate::{
    key::{GREATEST, KeyRef, LEAST, Span, borrowed},
    subjects::{Readings, Subjects},
};

const NULL: u64 = 1;
const LISTED: u64 = 2;
const ELEMENTS: u64 = 4;
/// It ends its conjunction.
const LAST: u64 = 8;
/// It is the one word of a conjunction that has no constraints.
const VOID: u64 = 16;
const FLAG_BITS: u32 = 5;

#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Form {
    words: Box<[u64]>,
    extra: Option<Box<Extra>>,
}

/// What most filters do without.
#[derive(PartialEq, Eq, Hash)]
struct Extra {
    /// The keys' tails, end to end.
    tails: Box<[u8]>,
    /// Where each word's tail ends. It is empty if no key has a tail.
    ends: Box<[u32]>,
    residual: Option<Box<BoundFilter>>,
}

/// A subject and its [`KeySet`](tidings_model::filter::reason::KeySet).
#[derive(Clone, Copy)]
pub(crate) struct Constraint<'a> {
    pub subject: u32,
    pub null: bool,
    pub listed: bool,
    /// It is on the elements of an array. Only a branch of points tests it; the residual does the rest.
    pub elements: bool,
    pub heads: &'a [u64],
    form: &'a Form,
    first_word: usize,
}

impl Form {
    /// Each constraint counts as a use of its subject until [`Form::release`].
    pub(crate) fn new(filter: BoundFilter, subjects: &mut Subjects) -> Self {
        let normal = filter.normal_form();
        let ids: SmallVec<[_; 8]> = normal.subjects.into_iter().map(|subject| subjects.all.add(subject).0).collect();
        let size = |constraint: &reason::Constraint| 1 + constraint.set.keys.len();
        let length = normal.conjunctions.iter().map(|all| all.iter().map(size).sum::<usize>().max(1)).sum();
        let (mut words, mut tails, mut ends) = (Vec::with_capacity(length), Vec::new(), Vec::new());
        for conjunction in &normal.conjunctions {
            let mut conjunction: SmallVec<[_; 8]> = conjunction.iter().collect();
            conjunction.sort_unstable_by_key(|constraint| ids[constraint.subject]);
            let mut header = words.len();
            if conjunction.is_empty() {
                words.push(VOID);
            }
            for constraint in conjunction {
                let (subject, set) = (ids[constraint.subject], &constraint.set);
                header = words.len();
                subjects.all.retain(subject);
                let flags = (u64::from(set.null) * NULL)
                    | (u64::from(set.listed) * LISTED)
                    | (u64::from(subjects.all[subject].has_elements()) * ELEMENTS);
                words.push(u64::from(subject) << 32 | (set.keys.len() as u64) << FLAG_BITS | flags);
                for key in &set.keys {
                    if !key.tail.is_empty() {
                        ends.resize(words.len(), tails.len() as u32);
                        tails.extend_from_slice(&key.tail);
                    }
                    words.push(key.head);
                }
            }
            words[header] |= LAST;
        }
        if !tails.is_empty() {
            ends.resize(words.len(), tails.len() as u32);
        }
        ids.into_iter().for_each(|id| drop(subjects.all.release(id)));
        subjects.fit();
        let residual = (!normal.exact).then(|| Box::new(filter));
        let extra = (residual.is_some() || !tails.is_empty())
            .then(|| Box::new(Extra { tails: tails.into(), ends: ends.into(), residual }));
        Self { words: words.into(), extra }
    }

    pub(crate) fn release(self, subjects: &mut Subjects) {
        for constraint in self.starts().flat_map(|start| self.constraints(start)) {
            subjects.all.release(constraint.subject);
        }
        subjects.fit();
    }

    pub(crate) fn residual(&self) -> Option<&BoundFilter> {
        self.extra.as_ref()?.residual.as_deref()
    }

    /// Where each conjunction starts.
    pub(crate) fn starts(&self) -> impl Iterator<Item = u32> {
        let (mut next, mut starts) = (0, true);
        std::iter::from_fn(move || {
            loop {
                let (place, header) = (next, *self.words.get(next as usize)?);
                next += 1 + (header as u32 >> FLAG_BITS);
                if std::mem::replace(&mut starts, header & LAST != 0) {
                    return Some(place);
                }
            }
        })
    }

    pub(crate) fn constraints(&self, start: u32) -> impl Iterator<Item = Constraint<'_>> + Clone {
        let mut next = Some(start as usize).filter(|&start| self.words[start] & VOID == 0);
        std::iter::from_fn(move || {
            let (header, first_word) = (self.words[next?], next? + 1);
            let end = first_word + (header as u32 >> FLAG_BITS) as usize;
            next = (header & LAST == 0).then_some(end);
            let (subject, null, listed) = ((header >> 32) as u32, header & NULL != 0, header & LISTED != 0);
            let elements = header & ELEMENTS != 0;
            Some(Constraint {
                subject,
                null,
                listed,
                elements,
                heads: &self.words[first_word..end],
                form: self,
                first_word,
            })
        })
    }

    /// What [`BoundFilter::matches`] gives.
    pub(crate) fn matches(&self, readings: &mut Readings<'_, '_>) -> Result<bool, EvalError> {
        let mut outcome = Ok(false);
        for start in self.starts() {
            let mut failure = None;
            let mut constraints = self.constraints(start).filter(|constraint| !constraint.elements);
            let wanted = constraints.all(|constraint| match readings.get(constraint.subject) {
                Ok(key) => constraint.holds(key.as_ref()),
                Err(error) => {
                    failure.get_or_insert_with(|| error.clone());
                    true
                }
            });
            match (wanted, self.residual(), failure) {
                (false, ..) => {}
                (true, Some(filter), _) => return filter.matches(readings.row),
                (true, None, None) => return Ok(true),
                (true, None, Some(error)) => outcome = Err(error),
            }
        }
        outcome
    }
}

impl<'a> Constraint<'a> {
    #[inline]
    pub(crate) fn key(&self, place: usize) -> KeyRef<'a> {
        let word = self.first_word + place;
        let tail = match &self.form.extra {
            Some(extra) if !extra.ends.is_empty() => {
                &extra.tails[extra.ends[word - 1] as usize..extra.ends[word] as usize]
            }
            _ => &[],
        };
        KeyRef { head: self.heads[place], tail }
    }

    /// How many values a list holds.
    pub(crate) fn count(&self) -> usize {
        self.heads.len() + usize::from(self.null)
    }

    /// The values that a list holds.
    pub(crate) fn members(self) -> impl Iterator<Item = Option<KeyRef<'a>>> {
        (0..self.heads.len()).map(move |place| Some(self.key(place))).chain(self.null.then_some(None))
    }

    /// A range outside of which the constraint holds for no key.
    pub(crate) fn span(&self) -> Span<'a> {
        let Some(last) = self.heads.len().checked_sub(1) else { return (LEAST, LEAST) };
        let end = if self.listed || last % 2 == 1 { self.key(last) } else { GREATEST };
        (self.key(0).min(GREATEST), end.min(GREATEST))
    }

    fn holds(&self, key: Option<&Key>) -> bool {
        let Some(key) = key.map(borrowed) else { return self.null };
        let (mut low, mut high) = (0, self.heads.len());
        while low < high {
            let middle = low.midpoint(high);
            if self.key(middle) <= key { low = middle + 1 } else { high = middle }
        }
        if self.listed { low > 0 && self.key(low - 1) == key } else { low % 2 == 1 }
    }
}
