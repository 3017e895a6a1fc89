//! Puts a filter in disjunctive normal form, with work and a result that are at most proportional to its size.
//!
//! A term that is not understood, or that would cost too much to multiply out, counts as true. The form then holds for
//! more rows than the filter does, and is not exact.

use std::{collections::HashMap, iter::repeat_n};

use super::{Key, KeySet, Subject};
use crate::{
    filter::{
        BoundFilter,
        eval::{Expression, Test},
        like::Rest,
        syntax::Comparison,
    },
    value::Value,
};

/// Constraints in one conjunction. An index gains nothing from more.
const MAX_CONSTRAINTS: usize = 16;
/// So many subjects are found by comparing, and only later ones by hash.
const FEW_SUBJECTS: usize = 8;
/// Multiplying out may copy this much, and [`GROWTH`] times the weight of the filter's own terms.
const BASE_BUDGET: usize = 256;
const GROWTH: usize = 8;

/// A filter as a union of conjunctions.
#[derive(Debug)]
pub struct NormalForm {
    /// What the constraints read.
    pub subjects: Vec<Subject>,
    /// A conjunction names a subject at most once. One that has an empty set is kept, since its subject may fail.
    pub conjunctions: Vec<Vec<Constraint>>,
    /// Whether the form says all. The filter is then true if one conjunction holds, and otherwise fails if one is wanted.
    pub exact: bool,
}

/// A subject's key must be in a set.
#[derive(Clone, Debug)]
pub struct Constraint {
    /// A place in [`NormalForm::subjects`].
    pub subject: usize,
    /// The keys for which it holds.
    pub set: KeySet,
}

type Union = Vec<Vec<Constraint>>;

impl BoundFilter {
    /// The filter as an index reads it.
    pub fn normal_form(&self) -> NormalForm {
        let mut normaliser =
            Normaliser { places: HashMap::new(), subjects: Vec::new(), budget: BASE_BUDGET, exact: true };
        let conjunctions = normaliser.union(&self.0, true);
        NormalForm { subjects: normaliser.subjects, conjunctions, exact: normaliser.exact }
    }
}

struct Normaliser<'a> {
    places: HashMap<(&'a Expression, bool), usize>,
    subjects: Vec<Subject>,
    budget: usize,
    exact: bool,
}

impl<'a> Normaliser<'a> {
    /// The rows for which `expression` has the value `truth`.
    fn union(&mut self, expression: &'a Expression, truth: bool) -> Union {
        match expression {
            Expression::Constant(Value::Boolean(constant)) if *constant == truth => vec![Vec::new()],
            Expression::Constant(_) => Vec::new(),
            Expression::Not(inner) => self.union(inner, !truth),
            Expression::And(terms) | Expression::Or(terms) if matches!(expression, Expression::And(_)) == truth => {
                self.all(terms, truth)
            }
            Expression::And(terms) | Expression::Or(terms) => self.any(terms, truth),
            _ => match (self.constraint(expression, truth), some_element(expression)) {
                (Some(constraint), _) => vec![vec![constraint]],
                (None, Some((array, set))) if truth => {
                    self.exact = false;
                    vec![vec![self.confine(array, true, set)]]
                }
                _ => self.anything(),
            },
        }
    }

    fn constraint(&mut self, expression: &'a Expression, truth: bool) -> Option<Constraint> {
        self.atom(expression, truth).map(|(subject, set)| self.confine(subject, false, set))
    }

    fn confine(&mut self, expression: &'a Expression, elements: bool, set: KeySet) -> Constraint {
        let is_it = |subject: &Subject| subject.elements == elements && subject.expression == *expression;
        let next = self.subjects.len();
        let subject = match self.subjects.iter().take(FEW_SUBJECTS).position(is_it) {
            Some(place) => place,
            None if next < FEW_SUBJECTS => next,
            None => *self.places.entry((expression, elements)).or_insert(next),
        };
        if subject == next {
            self.subjects.push(Subject { expression: expression.clone(), elements });
        }
        let constraint = Constraint { subject, set };
        self.budget += GROWTH * (1 + constraint.weight());
        constraint
    }

    fn atom(&mut self, expression: &'a Expression, truth: bool) -> Option<(&'a Expression, KeySet)> {
        let oriented = |set: KeySet| if truth { set } else { set.others() };
        Some(match expression {
            Expression::Compare(comparison, sides) => match &**sides {
                [subject, Expression::Constant(constant)] => {
                    (subject, KeySet::around(Key::of(constant)?, |order| comparison.holds(order) == truth))
                }
                [Expression::Constant(constant), subject] => {
                    (subject, KeySet::around(Key::of(constant)?, |order| comparison.holds(order.reverse()) == truth))
                }
                _ => return None,
            },
            Expression::NotDistinct(sides) => match &**sides {
                [subject, Expression::Constant(constant)] | [Expression::Constant(constant), subject] => {
                    (subject, KeySet { null: !truth, ..oriented(KeySet::one(Key::of(constant)?)) })
                }
                _ => return None,
            },
            Expression::In { value, has_null: true, .. } if !truth => (value, KeySet::default()),
            Expression::In { value, sorted, .. } => {
                (value, oriented(KeySet::of(sorted.iter().map(Key::of).collect::<Option<_>>()?)))
            }
            Expression::IsNull(value) => (value, oriented(KeySet { null: true, listed: true, ..KeySet::default() })),
            Expression::Like(value, pattern) => match pattern.prefix() {
                (text, Rest::Nothing) => (value, oriented(KeySet::one(Key::of_bytes(text.as_bytes())))),
                (text, Rest::Anything) => (value, oriented(starting_with(text))),
                (text, Rest::Pattern) if truth && !text.is_empty() => {
                    self.exact = false;
                    (value, starting_with(text))
                }
                _ => return None,
            },
            Expression::Attribute(..) => (expression, KeySet::one(Key::of(&Value::Boolean(truth))?)),
            _ => return None,
        })
    }

    fn anything(&mut self) -> Union {
        self.exact = false;
        vec![Vec::new()]
    }

    /// Equalities on one subject become one list, so that they are multiplied out as one term.
    fn any(&mut self, terms: &'a [Expression], truth: bool) -> Union {
        let (mut union, mut lists) = (Union::with_capacity(terms.len()), Vec::new());
        for term in terms {
            match self.constraint(term, truth) {
                Some(list) if list.set.listed => lists.push(list),
                Some(range) => union.push(vec![range]),
                None => {
                    for mut conjunction in self.union(term, truth) {
                        match &conjunction[..] {
                            [] => return self.anything(),
                            [only] if only.set.listed => lists.append(&mut conjunction),
                            _ => union.push(conjunction),
                        }
                    }
                }
            }
        }
        lists.sort_unstable_by_key(|list| list.subject);
        lists.dedup_by(|list, kept| {
            if list.subject == kept.subject {
                kept.set.null |= list.set.null;
                kept.set.keys.append(&mut list.set.keys);
            }
            list.subject == kept.subject
        });
        union.extend(lists.into_iter().map(|Constraint { subject, set }| {
            vec![Constraint { subject, set: KeySet { null: set.null, ..KeySet::of(set.keys) } }]
        }));
        union
    }

    /// The comparisons of a short `AND` are joined as they come, since none will have to be left out.
    fn all(&mut self, terms: &'a [Expression], truth: bool) -> Union {
        if terms.len() > MAX_CONSTRAINTS {
            let unions = terms.iter().map(|term| self.union(term, truth)).collect();
            return self.product(unions);
        }
        let (mut plain, mut unions) = (Vec::with_capacity(terms.len()), Vec::new());
        for term in terms {
            match self.constraint(term, truth) {
                Some(constraint) => self.add(&mut plain, constraint),
                None => unions.push(self.union(term, truth)),
            }
        }
        if unions.is_empty() {
            return vec![plain];
        }
        unions.push(vec![plain]);
        self.product(unions)
    }

    /// The terms that multiply least come first, and equalities before ranges, since the last may have to be left out.
    fn product(&mut self, mut terms: Vec<Union>) -> Union {
        terms.sort_by_cached_key(|term| (term.len(), !term.iter().flatten().any(|constraint| constraint.set.listed)));
        let mut terms = terms.into_iter();
        let mut product = terms.next().unwrap_or_else(|| vec![Vec::new()]);
        let mut product_weight = weight(&product);
        for term in terms {
            let cost =
                product_weight.saturating_mul(term.len()).saturating_add(weight(&term).saturating_mul(product.len()));
            let Some(left) = self.budget.checked_sub(cost) else {
                self.exact = false;
                continue;
            };
            self.budget = left;
            // `repeat_n` gives the original last, so a plain conjunction is joined without copying.
            let mut next = Union::with_capacity(product.len() * term.len());
            let terms = repeat_n(term, product.len());
            for (first, term) in product.into_iter().zip(terms) {
                next.extend(repeat_n(first, term.len()).zip(term).map(|(first, second)| self.both(first, second)));
            }
            product = next;
            product_weight = weight(&product);
        }
        product
    }

    fn both(&mut self, mut first: Vec<Constraint>, second: Vec<Constraint>) -> Vec<Constraint> {
        second.into_iter().for_each(|constraint| self.add(&mut first, constraint));
        first
    }

    fn add(&mut self, conjunction: &mut Vec<Constraint>, constraint: Constraint) {
        match conjunction.iter().position(|other| other.subject == constraint.subject) {
            // Different elements may meet the two.
            Some(_) if self.subjects[constraint.subject].elements => {}
            Some(place) => conjunction[place].set = conjunction[place].set.intersection(&constraint.set),
            None if conjunction.len() < MAX_CONSTRAINTS => conjunction.push(constraint),
            None => self.exact = false,
        }
    }
}

impl Constraint {
    /// Its size in words.
    fn weight(&self) -> usize {
        1 + self.set.keys.iter().map(|key| 1 + key.tail.len() / 8).sum::<usize>()
    }
}

/// An array, and keys of which it has at least one if `condition` is true.
fn some_element(condition: &Expression) -> Option<(&Expression, KeySet)> {
    use {Expression::Constant, Value::Array};
    let (array, values) = match condition {
        Expression::Any(Test::Compare(Comparison::Equal), sides) => match &**sides {
            [Constant(value), array] => (array, std::slice::from_ref(value)),
            _ => return None,
        },
        Expression::Call(call) => match (call.signature.name, &*call.arguments) {
            ("@>", [array, Constant(Array(all))]) | ("<@", [Constant(Array(all)), array]) => {
                (array, all.elements.get(..1)?)
            }
            ("&&", [array, Constant(Array(any))] | [Constant(Array(any)), array]) => (array, &any.elements[..]),
            _ => return None,
        },
        _ => return None,
    };
    Some((array, KeySet::of(values.iter().map(Key::of).collect::<Option<_>>()?)))
}

/// The size of `union`, in words.
fn weight(union: &Union) -> usize {
    union.len() + union.iter().flatten().map(Constraint::weight).sum::<usize>()
}

fn starting_with(prefix: String) -> KeySet {
    let mut bytes = prefix.into_bytes();
    let start = Key::of_bytes(&bytes);
    // UTF-8 has no byte 255.
    let bounded = bytes.last_mut().map(|last| *last += 1);
    KeySet::range(start, bounded.map(|()| Key::of_bytes(&bytes)))
}
