//! A filter as a two-valued formula, whose tests say that a subject's outcome is in a set.
//!
//! A subject is whatever is compared with constants, or the order of two expressions. A condition that is not looked
//! into is a Boolean subject, so it is still known to agree with itself and to contradict its negation.

use std::collections::{BTreeMap, HashMap, hash_map::Entry};

use super::{
    prefix::{Prefix, Prefixes},
    scale::Scale,
    set::{Cut, Set},
};
use crate::{
    filter::{eval::Expression, syntax::Comparison},
    value::Value,
};

static TRUE: Value = Value::Boolean(true);
static EQUAL: Value = Value::Integer(0);

#[derive(Debug)]
pub(super) enum Formula<'a> {
    /// The subject's number, and its outcomes that pass.
    Test(usize, Set<'a>),
    All(Vec<Formula<'a>>),
    Any(Vec<Formula<'a>>),
}

/// Whether a formula holds for an event on which its filter fails.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Failure {
    Holds,
    DoesNotHold,
}

/// The subjects of some formulas, numbered as they are met.
pub(super) struct Subjects<'a> {
    prefixes: &'a Prefixes<'a>,
    numbers: HashMap<Key<'a>, usize>,
    subjects: Vec<Subject<'a>>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Key<'a> {
    Value(&'a Expression),
    Order(&'a Expression, &'a Expression),
}

struct Subject<'a> {
    /// Before the first outcome that it can have.
    first: Cut<'a>,
    /// Known once it has met a constant, which is kept to check that later ones can be compared with it.
    scale: Option<(Scale, &'a Value<'a>)>,
}

impl<'a> Formula<'a> {
    pub(crate) fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::any(parts.into_iter().map(Self::negated)).negated()
    }

    /// Tests of one subject are joined, so that `a = 1 OR a = 2 OR …` leaves nothing to search.
    fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        let (mut tests, mut others) = (BTreeMap::<usize, Vec<_>>::new(), Vec::new());
        let mut pending: Vec<_> = parts.into_iter().collect();
        while let Some(part) = pending.pop() {
            match part {
                Self::Test(subject, set) => tests.entry(subject).or_default().extend(set.stretches()),
                Self::Any(inner) => pending.extend(inner),
                all @ Self::All(_) => others.push(all),
            }
        }
        others.extend(tests.into_iter().map(|(subject, stretches)| Self::Test(subject, Set::of(stretches))));
        if others.len() == 1 { others.remove(0) } else { Self::Any(others) }
    }

    pub(crate) fn negated(self) -> Self {
        match self {
            Self::Test(subject, set) => Self::Test(subject, set.complement()),
            Self::All(parts) => Self::Any(parts.into_iter().map(Self::negated).collect()),
            Self::Any(parts) => Self::All(parts.into_iter().map(Self::negated).collect()),
        }
    }
}

impl Failure {
    fn formula(self, (subject, passing): (usize, Set<'_>)) -> Formula<'_> {
        let failed = (self == Self::Holds).then_some((Cut::Failure, Cut::Null));
        Formula::Test(subject, Set::of(passing.stretches().chain(failed)))
    }
}

impl<'a> Subjects<'a> {
    pub(crate) fn new(prefixes: &'a Prefixes<'a>) -> Self {
        Self { prefixes, numbers: HashMap::new(), subjects: Vec::new() }
    }

    /// Holds where `condition` is `truth`. Neither truth holds where it is NULL.
    pub(crate) fn formula(&mut self, condition: &'a Expression, truth: bool, failure: Failure) -> Formula<'a> {
        match (condition, truth) {
            (Expression::Not(inner), _) => self.formula(inner, !truth, failure),
            (Expression::And(terms), true) | (Expression::Or(terms), false) => {
                Formula::all(terms.iter().map(|term| self.formula(term, truth, failure)))
            }
            (Expression::Or(terms), true) | (Expression::And(terms), false) => {
                Formula::any(terms.iter().map(|term| self.formula(term, truth, failure)))
            }
            (Expression::Constant(Value::Boolean(constant)), _) if *constant == truth => Formula::All(Vec::new()),
            (Expression::Constant(_), _) => Formula::Any(Vec::new()),
            (Expression::Like(value, pattern), _) => {
                let prefix = &self.prefixes[&**pattern];
                let within = self.within(value, prefix).map(|(subject, set)| (subject, values_with(truth, set)));
                let rest = (within.is_none() || !prefix.exact).then(|| self.whole(condition, truth));
                let tests = within.into_iter().chain(rest).map(|test| failure.formula(test));
                if truth { Formula::all(tests) } else { Formula::any(tests) }
            }
            _ => failure.formula(self.test(condition, truth).unwrap_or_else(|| self.whole(condition, truth))),
        }
    }

    /// The outcomes that each subject can have.
    pub(crate) fn outcomes(&self) -> Vec<Set<'a>> {
        self.subjects.iter().map(|subject| Set::of([(subject.first, Cut::End)])).collect()
    }

    pub(crate) fn may_fail(&self) -> bool {
        self.subjects.iter().any(|subject| subject.first == Cut::Failure)
    }

    /// The subject of a condition that is understood, and the outcomes for which the condition is `truth`.
    fn test(&mut self, condition: &'a Expression, truth: bool) -> Option<(usize, Set<'a>)> {
        let (subject, when_true) = match condition {
            Expression::IsNull(value) => {
                let outcomes = if truth { (Cut::Null, Cut::Least) } else { (Cut::Least, Cut::End) };
                return Some((self.number(Key::Value(value)), Set::of([outcomes])));
            }
            Expression::In { value, sorted, has_null } => {
                let (key, subject) = (Key::Value(value), self.number(Key::Value(value)));
                let points = sorted.iter().map(|item| self.around(key, subject, item)).collect::<Option<Vec<_>>>()?;
                if *has_null && !truth {
                    return Some((subject, Set::of([])));
                }
                (subject, Set::of(points))
            }
            Expression::Compare(comparison, sides) => self.comparison(*comparison, &sides[0], &sides[1])?,
            _ => return None,
        };
        Some((subject, values_with(truth, when_true)))
    }

    /// A condition as a subject of its own.
    fn whole(&mut self, condition: &'a Expression, truth: bool) -> (usize, Set<'a>) {
        (self.number(Key::Value(condition)), values_with(truth, Set::of([Scale::BOOLEAN.around(&TRUE)])))
    }

    fn within(&mut self, value: &'a Expression, prefix: &'a Prefix) -> Option<(usize, Set<'a>)> {
        let (key, subject) = (Key::Value(value), self.number(Key::Value(value)));
        let mut before = |text| Some(self.around(key, subject, text)?.0);
        let stretch = (before(&prefix.from)?, prefix.to.as_ref().map_or(Some(Cut::End), before)?);
        Some((subject, Set::of([stretch])))
    }

    fn comparison(
        &mut self,
        comparison: Comparison,
        left: &'a Expression,
        right: &'a Expression,
    ) -> Option<(usize, Set<'a>)> {
        let (key, constant, swapped) = match (left, right) {
            (value, Expression::Constant(constant)) => (Key::Value(value), constant, false),
            (Expression::Constant(constant), value) => (Key::Value(value), constant, true),
            _ if self.numbers.contains_key(&Key::Order(right, left)) => (Key::Order(right, left), &EQUAL, true),
            _ => (Key::Order(left, right), &EQUAL, false),
        };
        let subject = self.number(key);
        let (before, after) = self.around(key, subject, constant)?;
        let stretches = [(-1, (Cut::Least, before)), (0, (before, after)), (1, (after, Cut::End))];
        let holds = |side: i8| comparison.holds(if swapped { 0.cmp(&side) } else { side.cmp(&0) });
        Some((subject, Set::of(stretches.into_iter().filter(|(side, _)| holds(*side)).map(|(_, stretch)| stretch))))
    }

    /// `None` unless the constant has a place in the one order that all of the subject's constants share.
    fn around(&mut self, key: Key<'a>, subject: usize, constant: &'a Value<'a>) -> Option<(Cut<'a>, Cut<'a>)> {
        use Value::*;
        let is_number = matches!(constant, Boolean(_) | Integer(_) | Numeric(_) | Float(_));
        let is_time = matches!(constant, Date(_) | Time(_) | Timestamp(_) | Interval(_));
        if !(is_number || is_time || matches!(constant, Text(_) | Uuid(_) | Bytes(_))) {
            return None;
        }
        let (scale, first) = self.subjects[subject].scale.get_or_insert_with(|| {
            let scale = match (key, constant) {
                (Key::Order(..), _) => Scale::ORDERING,
                (_, Boolean(_)) => Scale::BOOLEAN,
                (Key::Value(Expression::Attribute(_, scalar)), _) => Scale::of(*scalar),
                _ => Scale::Ordered,
            };
            (scale, constant)
        });
        first.compare(constant).map(|_| scale.around(constant))
    }

    fn number(&mut self, key: Key<'a>) -> usize {
        let first = |expression: &Expression| match expression {
            Expression::Envelope(_) => Cut::Least,
            Expression::Attribute(..) | Expression::Constant(_) => Cut::Null,
            _ => Cut::Failure,
        };
        match self.numbers.entry(key) {
            Entry::Occupied(known) => *known.get(),
            Entry::Vacant(new) => {
                let first = match key {
                    Key::Value(value) => first(value),
                    Key::Order(left, right) => first(left).min(first(right)),
                };
                self.subjects.push(Subject { first, scale: None });
                *new.insert(self.subjects.len() - 1)
            }
        }
    }
}

/// The values for which a condition is `truth`, given those for which it is true.
fn values_with(truth: bool, when_true: Set<'_>) -> Set<'_> {
    if truth { when_true } else { when_true.complement().intersection(&Set::of([(Cut::Least, Cut::End)])) }
}
