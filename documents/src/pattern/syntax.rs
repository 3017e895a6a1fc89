//! A pattern as it is evaluated. A path that only has to exist is one step, with the rest of it in its predicate.

use crate::xml::{Kind, is_space};

/// A place in [`Syntax::steps`]. Equal steps have one.
pub(super) type StepId = usize;

#[derive(Debug)]
pub(super) struct Syntax {
    pub steps: Vec<Step>,
    /// What predicates ask of the whole document. Each uses only those before it.
    pub globals: Vec<Global>,
    pub pattern: Expr,
    pub select: Option<Path>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Step {
    /// It looks at all descendants, and not only at children. An element's attributes count as its children.
    pub deep: bool,
    pub kind: Kind,
    /// None stands for any.
    pub name: Option<String>,
    pub predicate: Expr,
}

/// Something that holds of a node or does not.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Expr {
    Const(bool),
    Not(Box<Expr>),
    All(Vec<Expr>),
    Any(Vec<Expr>),
    /// The step finds a node.
    Has(StepId),
    /// Its own value compares so.
    Is(Op, Literal),
    /// A value of one path compares so with a value of the other. It is never negated.
    Join(Path, Op, Path),
    /// A value of the path compares with one of these [`Global::Values`]. It is never negated.
    Among(Path, usize),
    /// This [`Global::Truth`] holds.
    Global(usize),
}

/// A path whose values are wanted. With no steps, it leads to the node itself.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Path {
    pub steps: Vec<StepId>,
    /// For each step, one that finds a node if the path from there on does.
    pub tails: Vec<StepId>,
}

#[derive(Debug, PartialEq)]
pub(super) enum Global {
    Truth(Expr),
    /// The values of a path, which stand to the right of the operator.
    Values(Path, Op),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Literal {
    /// It is only compared by `=` and `!=`.
    Text(String),
    /// The bits of an `f64`.
    Number(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Op {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

impl Syntax {
    /// Calls `visit` on each term of a step's predicate, and of the steps that this uses.
    pub(crate) fn walk<'a>(&'a self, step: StepId, visit: &mut dyn FnMut(&'a Expr)) {
        self.steps[step].predicate.terms(&mut |term| {
            visit(term);
            match term {
                Expr::Has(inner) => self.walk(*inner, visit),
                Expr::Join(left, _, right) => {
                    left.steps.iter().chain(&right.steps).for_each(|&one| self.walk(one, visit))
                }
                Expr::Among(path, _) => path.steps.iter().for_each(|&one| self.walk(one, visit)),
                _ => {}
            }
        });
    }
}

impl Step {
    /// Whether a node of this kind and name can pass it.
    pub(crate) fn accepts(&self, kind: Kind, name: &str) -> bool {
        self.kind == kind && self.name.as_ref().is_none_or(|wanted| wanted == name)
    }
}

impl Expr {
    pub(crate) fn and(self, other: Self) -> Self {
        match self {
            Self::Const(true) => other,
            Self::All(mut parts) => {
                parts.push(other);
                Self::All(parts)
            }
            one => Self::All(vec![one, other]),
        }
    }

    /// Calls `visit` on what it combines with `and`, `or` and `not`.
    pub(crate) fn terms<'a>(&'a self, visit: &mut dyn FnMut(&'a Expr)) {
        match self {
            Self::Not(inner) => inner.terms(visit),
            Self::All(parts) | Self::Any(parts) => parts.iter().for_each(|part| part.terms(visit)),
            term => visit(term),
        }
    }
}

impl Literal {
    pub(crate) fn number(&self) -> f64 {
        match self {
            Self::Text(text) => number(text),
            Self::Number(bits) => f64::from_bits(*bits),
        }
    }

    /// Whether a node with this value compares so with it.
    pub(crate) fn admits(&self, value: &str, op: Op) -> bool {
        match self {
            Self::Text(text) => op.texts(value, text),
            Self::Number(_) => op.numbers(number(value), self.number()),
        }
    }
}

impl Op {
    /// The operator that says the same with its sides exchanged.
    pub(crate) fn flipped(self) -> Self {
        match self {
            Self::Eq | Self::Ne => self,
            Self::Lt => Self::Gt,
            Self::Le => Self::Ge,
            Self::Gt => Self::Lt,
            Self::Ge => Self::Le,
        }
    }

    /// Whether it compares even texts as numbers.
    pub(crate) fn orders(self) -> bool {
        !matches!(self, Self::Eq | Self::Ne)
    }

    pub(crate) fn texts(self, left: &str, right: &str) -> bool {
        if self.orders() { self.numbers(number(left), number(right)) } else { (left == right) == (self == Self::Eq) }
    }

    pub(crate) fn numbers(self, left: f64, right: f64) -> bool {
        match self {
            Self::Eq => left == right,
            Self::Ne => left != right,
            Self::Lt => left < right,
            Self::Le => left <= right,
            Self::Gt => left > right,
            Self::Ge => left >= right,
        }
    }
}

/// XPath's `number()`. As in PostgreSQL, it may have an exponent, which large and small floats of events do.
pub(super) fn number(text: &str) -> f64 {
    let text = text.trim_matches(is_space);
    let is_numeral = text.strip_prefix('-').unwrap_or(text).starts_with(|c: char| c == '.' || c.is_ascii_digit());
    if is_numeral { text.parse().unwrap_or(f64::NAN) } else { f64::NAN }
}
