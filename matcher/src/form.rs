//! A filter's normal form, packed in one array of words. The expression tree is kept only if the form is not exact.
//!
//! A conjunction is its length in words and then its constraints. A constraint is a header and then the heads of its
//! keys. The header has the subject's id in its upper half, and the number of keys and three flags in its lower.

use tidings_model::filter::{BoundFilter, EvalError, reason::Key};

use crate::subjects::{Readings, Subjects};

const NULL: u64 = 1;
const LISTED: u64 = 2;
const ELEMENTS: u64 = 4;
const FLAG_BITS: u32 = 3;

/// A [`Key`] that is borrowed, and sorts the same.
pub(crate) type KeyRef<'a> = (u64, &'a [u8]);

pub(crate) const LEAST: KeyRef<'static> = (0, &[]);
/// Stands for no end. A key that is greater still must be taken as equal to it.
pub(crate) const GREATEST: KeyRef<'static> = (u64::MAX, &[]);

pub(crate) fn borrowed(key: &Key) -> KeyRef<'_> {
    (key.head, &key.tail)
}

pub(crate) fn owned((head, tail): KeyRef<'_>) -> Key {
    Key { head, tail: tail.into() }
}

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
    pub fn new(filter: BoundFilter, subjects: &mut Subjects) -> Self {
        let normal = filter.normal_form();
        let ids: Vec<_> = normal.subjects.into_iter().map(|subject| subjects.all.add(subject).0).collect();
        let all = || normal.conjunctions.iter().flatten();
        let length = normal.conjunctions.len() + all().map(|constraint| 1 + constraint.set.keys.len()).sum::<usize>();
        let (mut words, mut tails, mut ends) = (Vec::with_capacity(length), Vec::new(), Vec::new());
        for mut conjunction in normal.conjunctions {
            conjunction.sort_unstable_by_key(|constraint| ids[constraint.subject]);
            let start = words.len();
            words.push(0);
            for constraint in conjunction {
                let (subject, set) = (ids[constraint.subject], constraint.set);
                subjects.all.retain(subject);
                let flags = (u64::from(set.null) * NULL)
                    | (u64::from(set.listed) * LISTED)
                    | (u64::from(subjects.all[subject].has_elements()) * ELEMENTS);
                words.push(u64::from(subject) << 32 | (set.keys.len() as u64) << FLAG_BITS | flags);
                for key in set.keys {
                    if !key.tail.is_empty() {
                        ends.resize(words.len(), tails.len() as u32);
                        tails.extend_from_slice(&key.tail);
                    }
                    words.push(key.head);
                }
            }
            words[start] = (words.len() - start) as u64;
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

    pub fn release(self, subjects: &mut Subjects) {
        for constraint in self.starts().flat_map(|start| self.constraints(start)) {
            subjects.all.release(constraint.subject);
        }
        subjects.fit();
    }

    pub fn residual(&self) -> Option<&BoundFilter> {
        self.extra.as_ref()?.residual.as_deref()
    }

    /// Where each conjunction starts.
    pub fn starts(&self) -> impl Iterator<Item = u32> {
        let mut next = 0;
        std::iter::from_fn(move || {
            let length = *self.words.get(next as usize)? as u32;
            next += length;
            Some(next - length)
        })
    }

    pub fn constraints(&self, start: u32) -> impl Iterator<Item = Constraint<'_>> + Clone {
        let words = &self.words[..start as usize + self.words[start as usize] as usize];
        let mut next = start as usize + 1;
        std::iter::from_fn(move || {
            let (header, first_word) = (*words.get(next)?, next + 1);
            next = first_word + (header as u32 >> FLAG_BITS) as usize;
            let (subject, null, listed) = ((header >> 32) as u32, header & NULL != 0, header & LISTED != 0);
            let elements = header & ELEMENTS != 0;
            Some(Constraint {
                subject,
                null,
                listed,
                elements,
                heads: &words[first_word..next],
                form: self,
                first_word,
            })
        })
    }

    /// What [`BoundFilter::matches`] gives.
    pub fn matches(&self, readings: &mut Readings<'_, '_>) -> Result<bool, EvalError> {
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
    pub fn key(&self, place: usize) -> KeyRef<'a> {
        let word = self.first_word + place;
        let tail = match &self.form.extra {
            Some(extra) if !extra.ends.is_empty() => {
                &extra.tails[extra.ends[word - 1] as usize..extra.ends[word] as usize]
            }
            _ => &[],
        };
        (self.heads[place], tail)
    }

    /// How many values a list holds.
    pub fn count(&self) -> usize {
        self.heads.len() + usize::from(self.null)
    }

    /// The values that a list holds.
    pub fn members(self) -> impl Iterator<Item = Option<KeyRef<'a>>> {
        (0..self.heads.len()).map(move |place| Some(self.key(place))).chain(self.null.then_some(None))
    }

    /// A range with both its ends, outside of which the constraint holds for no key.
    pub fn span(&self) -> (KeyRef<'a>, KeyRef<'a>) {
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
