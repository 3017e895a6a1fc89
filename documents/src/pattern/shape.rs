//! Which steps one fragment of a stream can pass together.
//!
//! To a pattern, a node is only the set of steps that find something in it, and that set follows from its name, its value
//! and the union of its children's sets. So the sets of all fragments are found from the leaves up, with one name and one
//! value for each class that the pattern tells apart. What is not known, such as a join, is tried both ways: the answer
//! may hold sets that cannot occur, and never lacks one that can.

use std::collections::{BTreeSet, HashMap};

use tidings_model::{Attribute, EventType, xml::element_name};

use super::{
    Verdict,
    syntax::{Expr, Literal, Op, Path, StepId, Syntax, number},
};
use crate::xml::Kind;

/// The work of one question, and of all that a plan asks.
const MAX_WORK: usize = 300_000;
const MAX_TOTAL_WORK: usize = 10_000_000;
/// Stands for the names that the pattern does not have.
const OTHER: &str = "";

/// What a stream can give.
#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    /// What [`of_event`](crate::xml::of_event) makes with this type.
    Event(EventType),
    /// Any one element, from [`parse_fragment`](crate::xml::parse_fragment).
    Any,
}

/// Answers for each stream, and once for those of one shape.
pub(super) struct Abilities<'a> {
    syntax: &'a Syntax,
    shapes: &'a [Shape],
    /// For each stream, the first of its shape.
    firsts: Vec<usize>,
    answers: HashMap<(usize, Vec<StepId>), Option<Vec<u128>>>,
    work_left: usize,
}

/// Sets of up to 128 things, among them the empty one, in the order in which they were found.
pub(super) struct Unions {
    pub sets: Vec<u128>,
    known: BTreeSet<u128>,
}

impl<'a> Abilities<'a> {
    pub(crate) fn new(syntax: &'a Syntax, shapes: &'a [Shape]) -> Self {
        let firsts = shapes.iter().filter_map(|shape| shapes.iter().position(|other| other == shape)).collect();
        Self { syntax, shapes, firsts, answers: HashMap::new(), work_left: MAX_TOTAL_WORK }
    }

    /// Whether the step, taken from the stream's parent, may find a node in a fragment.
    pub(crate) fn can_pass(&mut self, stream: usize, id: StepId) -> bool {
        let step = &self.syntax.steps[id];
        let is_named = match &self.shapes[stream] {
            Shape::Event(event_type) => step.accepts(Kind::Element, &element_name(event_type.name())),
            Shape::Any => step.kind == Kind::Element,
        };
        (step.deep || is_named) && self.outcomes(stream, &[id]).is_none_or(|sets| sets.contains(&1))
    }

    /// The sets of these different steps that a fragment may pass, as bits. None if it takes too long to say.
    pub(crate) fn outcomes(&mut self, stream: usize, steps: &[StepId]) -> Option<Vec<u128>> {
        let answer = self.answers.entry((self.firsts[stream], steps.to_vec())).or_insert_with(|| {
            let allowed = self.work_left.min(MAX_WORK);
            let mut search = Search { syntax: self.syntax, steps: steps.to_vec(), work_left: allowed };
            let sets = search.close().and_then(|()| match &self.shapes[stream] {
                Shape::Event(event_type) => search.event(event_type),
                Shape::Any => search.any(),
            });
            self.work_left -= allowed - search.work_left;
            let asked = (0..steps.len().min(128)).fold(0, |asked, place| asked | 1_u128 << place);
            Some(sets?.into_iter().map(|set| set & asked).collect::<BTreeSet<_>>().into_iter().collect())
        });
        answer.clone()
    }
}

impl Unions {
    pub(crate) fn new() -> Self {
        Self { sets: vec![0], known: BTreeSet::from([0]) }
    }

    /// Adds the union of each set with any one of the `choices`. None if that is more work than is left.
    pub(crate) fn widen(&mut self, choices: &BTreeSet<u128>, work_left: &mut usize) -> Option<()> {
        spend(work_left, self.sets.len() * choices.len())?;
        for place in 0..self.sets.len() {
            let set = self.sets[place];
            self.sets.extend(choices.iter().map(|choice| set | choice).filter(|&union| self.known.insert(union)));
        }
        Some(())
    }
}

/// Takes from what is left, if there is enough.
pub(super) fn spend(work_left: &mut usize, work: usize) -> Option<()> {
    *work_left = work_left.checked_sub(work)?;
    Some(())
}

/// A class of values: one text of the pattern's, or with none the other texts that are this number.
#[derive(Clone, Copy)]
struct Sample<'a> {
    text: Option<&'a str>,
    number: f64,
}

impl<'a> Sample<'a> {
    fn of(text: &'a str) -> Self {
        Self { text: Some(text), number: number(text) }
    }
}

/// Its methods give none when the work runs out.
struct Search<'a> {
    syntax: &'a Syntax,
    /// The step of each bit.
    steps: Vec<StepId>,
    work_left: usize,
}

impl<'a> Search<'a> {
    /// Adds the steps that its steps use.
    fn close(&mut self) -> Option<()> {
        let mut place = 0;
        while let Some(&step) = self.steps.get(place) {
            let mut used = Vec::new();
            self.syntax.steps[step].predicate.terms(&mut |term| match term {
                Expr::Has(inner) => used.push(*inner),
                Expr::Join(left, _, right) => used.extend(left.tails.first().into_iter().chain(right.tails.first())),
                Expr::Among(path, _) => used.extend(path.tails.first()),
                _ => {}
            });
            spend(&mut self.work_left, used.len() + 1)?;
            for step in used {
                if !self.steps.contains(&step) {
                    self.steps.push(step);
                }
            }
            if self.steps.len() > 128 {
                return None;
            }
            place += 1;
        }
        Some(())
    }

    fn event(&mut self, event_type: &EventType) -> Option<BTreeSet<u128>> {
        let mut inside = Unions::new();
        for attribute in event_type.attributes() {
            let (name, mut choices) = (element_name(attribute.name()), BTreeSet::new());
            for sample in self.samples_of(attribute, &name)? {
                let texts =
                    if sample.text == Some("") { [0].into() } else { self.node(Kind::Text, OTHER, &[sample], 0)? };
                for below in texts {
                    choices.extend(self.node(Kind::Element, &name, &[sample], below)?);
                }
            }
            choices.remove(&0);
            inside.widen(&choices, &mut self.work_left)?;
        }
        let (name, mut found) = (element_name(event_type.name()), BTreeSet::new());
        let samples = self.samples(&[(Kind::Element, &name)])?;
        for below in inside.sets {
            found.extend(self.node(Kind::Element, &name, &samples, below)?);
        }
        Some(found)
    }

    fn any(&mut self) -> Option<BTreeSet<u128>> {
        let (mut inside, mut found) = (Unions::new(), BTreeSet::new());
        for kind in [Kind::Attribute, Kind::Text] {
            for (name, samples) in self.classes(kind)? {
                let choices = self.node(kind, name, &samples, 0)?;
                // An element has one attribute of a name, but any number of other attributes and of texts.
                for _ in 0..if name == OTHER { choices.len() } else { 1 } {
                    inside.widen(&choices, &mut self.work_left)?;
                }
            }
        }
        let (classes, mut place) = (self.classes(Kind::Element)?, 0);
        while let Some(&below) = inside.sets.get(place) {
            for (name, samples) in &classes {
                for set in self.node(Kind::Element, name, samples, below)? {
                    if found.insert(set) {
                        inside.widen(&[set].into(), &mut self.work_left)?;
                    }
                }
            }
            place += 1;
        }
        Some(found)
    }

    /// The sets of a node with one of these values, whose children together have the set `below`.
    fn node(&mut self, kind: Kind, name: &str, samples: &[Sample<'_>], below: u128) -> Option<BTreeSet<u128>> {
        let mut sets = BTreeSet::new();
        for &sample in samples {
            let (mut sure, mut unsure, mut work) = (0, 0, self.steps.len());
            for (place, &step) in self.steps.iter().enumerate() {
                let (step, bit) = (&self.syntax.steps[step], 1_u128 << place);
                let verdict = match step.accepts(kind, name) {
                    _ if step.deep && below & bit != 0 => Verdict::True,
                    true => self.holds(&step.predicate, sample, below, &mut work),
                    false => Verdict::False,
                };
                sure |= if verdict == Verdict::True { bit } else { 0 };
                unsure |= if verdict == Verdict::Maybe { bit } else { 0 };
            }
            spend(&mut self.work_left, work + (1 << unsure.count_ones().min(30)))?;
            let subsets = std::iter::successors(Some(unsure), |subset: &u128| Some(subset.checked_sub(1)? & unsure));
            sets.extend(subsets.map(|subset| sure | subset));
        }
        Some(sets)
    }

    fn holds(&self, expr: &Expr, sample: Sample<'_>, below: u128, work: &mut usize) -> Verdict {
        *work += 1;
        let has = |step: StepId| {
            Verdict::from(self.steps.iter().position(|&one| one == step).is_some_and(|at| below >> at & 1 == 1))
        };
        let may_join = |path: &Path| path.tails.first().map_or(Verdict::True, |&step| has(step)).min(Verdict::Maybe);
        let mut part = |part| self.holds(part, sample, below, work);
        match expr {
            Expr::Const(holds) => (*holds).into(),
            Expr::Not(inner) => !part(&**inner),
            Expr::All(parts) => parts.iter().map(part).fold(Verdict::True, Verdict::min),
            Expr::Any(parts) => parts.iter().map(part).fold(Verdict::False, Verdict::max),
            Expr::Has(step) => has(*step),
            Expr::Is(op, Literal::Text(text)) => sample.text.map_or(*op == Op::Ne, |own| op.texts(own, text)).into(),
            Expr::Is(op, literal) => op.numbers(sample.number, literal.number()).into(),
            Expr::Join(left, _, right) => may_join(left).min(may_join(right)),
            Expr::Among(path, _) => may_join(path),
            Expr::Global(_) => Verdict::Maybe,
        }
    }

    /// Each name that the steps tell apart in nodes of this kind, with its classes of values.
    fn classes(&mut self, kind: Kind) -> Option<Vec<(&'a str, Vec<Sample<'a>>)>> {
        let syntax = self.syntax;
        let steps = self.steps.iter().map(|&step| &syntax.steps[step]).filter(|step| step.kind == kind);
        let names: BTreeSet<&str> = steps.filter_map(|step| step.name.as_deref()).chain([OTHER]).collect();
        names.into_iter().map(|name| Some((name, self.samples(&[(kind, name)])?))).collect()
    }

    /// A value of each class that the steps tell apart in such nodes.
    fn samples(&mut self, nodes: &[(Kind, &str)]) -> Option<Vec<Sample<'a>>> {
        let (syntax, other) = (self.syntax, |number| Sample { text: None, number });
        let mut samples = vec![other(f64::NAN)];
        for step in self.steps.iter().map(|&step| &syntax.steps[step]) {
            if nodes.iter().any(|&(kind, name)| step.accepts(kind, name)) {
                step.predicate.terms(&mut |term| match term {
                    Expr::Is(_, Literal::Text(text)) => samples.push(Sample::of(text)),
                    Expr::Is(_, literal) => {
                        let number = literal.number();
                        samples.extend([number.next_down(), number, number.next_up()].map(other));
                    }
                    _ => {}
                });
            }
        }
        spend(&mut self.work_left, self.steps.len() + samples.len())?;
        Some(samples)
    }

    /// The same for an attribute of an event. Integers count as any numbers, since a later version may widen them.
    fn samples_of(&mut self, attribute: &Attribute, name: &str) -> Option<Vec<Sample<'a>>> {
        let mut samples = self.samples(&[(Kind::Element, name), (Kind::Text, OTHER)])?;
        let type_name = attribute.type_name();
        match type_name.split('(').next().filter(|_| !type_name.ends_with(']')) {
            Some("boolean") => samples = vec![Sample::of("true"), Sample::of("false")],
            Some("smallint" | "int" | "bigint" | "numeric" | "real" | "double precision") => samples.retain(|sample| {
                !sample.number.is_nan() || matches!(sample.text, None | Some("NaN" | "Infinity" | "-Infinity"))
            }),
            _ => samples.push(Sample::of("")),
        }
        Some(samples)
    }
}
