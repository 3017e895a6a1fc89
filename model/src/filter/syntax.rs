//! A filter as it was written, with the place of each part. Chains of `AND` and `OR` are flat and the height is
//! bounded, so the tree may be walked and dropped by recursion.

use std::{cmp::Ordering, ops::Range};

use compact_str::CompactString;

use super::{FilterError, query::Name};
use crate::{diagnostic::point_at, types::SqlType};

/// The deepest nesting of parentheses and operators.
pub(super) const MAX_DEPTH: usize = 100;

#[derive(Debug)]
pub(super) struct Syntax {
    pub span: Span,
    pub form: Form,
    /// The operands, in the order that they are written unless the form says otherwise.
    pub parts: Vec<Syntax>,
    height: usize,
}

/// A range of bytes in the filter's text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Span {
    start: u32,
    end: u32,
}

#[derive(Debug, PartialEq)]
pub(super) enum Form {
    Name {
        name: CompactString,
        quoted: bool,
    },
    /// `input.name`, which only a query has.
    Qualified(Box<[Name; 2]>),
    /// Only a query has this too. `count(*)` has no part.
    Aggregate {
        name: CompactString,
        distinct: bool,
    },
    Null,
    Boolean(bool),
    Number(CompactString),
    /// Quoted text, which takes its type from what it meets.
    Text(String),
    Cast(SqlType),
    /// The symbol and its place. There are one or two parts.
    Operator(String, Span),
    /// The name and its place. The parts are in the order of the function's arguments.
    Function(String, Span),
    Compare(Comparison),
    /// `value operator ANY (array)`, or `ALL`.
    Quantified {
        operator: String,
        at: Span,
        all: bool,
    },
    NotDistinct,
    Between {
        symmetric: bool,
    },
    In,
    IsNull,
    /// `IS TRUE`, `IS FALSE` or `IS UNKNOWN`.
    Is(Option<bool>),
    /// The last part is the result of `ELSE`, which is NULL if it was left out.
    Case {
        subject: bool,
    },
    Array,
    Subscript,
    Not,
    And,
    Or,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

/// What is wrong with a filter, and where.
pub(super) struct Refusal {
    /// `None` if the fault is in the whole.
    span: Option<Span>,
    message: String,
    hint: String,
}

impl Syntax {
    #[inline]
    pub(crate) fn new(span: Span, form: Form, mut parts: Vec<Self>) -> Result<Self, Refusal> {
        let height = 1 + parts.iter().map(|part| part.height).max().unwrap_or(0);
        parts.shrink_to_fit();
        if height > MAX_DEPTH { Err(Refusal::too_deep()) } else { Ok(Self { span, form, parts, height }) }
    }
}

impl Span {
    pub(crate) fn new(start: usize, end: usize) -> Self {
        Self { start: start as u32, end: end as u32 }
    }

    pub(crate) fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// From the start of this to the end of `last`.
    pub(crate) fn to(self, last: Self) -> Self {
        Self { end: last.end, ..self }
    }
}

impl Comparison {
    pub(crate) fn of(symbol: &str) -> Option<Self> {
        Some(match symbol {
            "=" => Self::Equal,
            "<>" | "!=" => Self::NotEqual,
            "<" => Self::Less,
            "<=" => Self::LessOrEqual,
            ">" => Self::Greater,
            ">=" => Self::GreaterOrEqual,
            _ => return None,
        })
    }

    pub(crate) fn holds(self, order: Ordering) -> bool {
        match self {
            Self::Equal => order.is_eq(),
            Self::NotEqual => order.is_ne(),
            Self::Less => order.is_lt(),
            Self::LessOrEqual => order.is_le(),
            Self::Greater => order.is_gt(),
            Self::GreaterOrEqual => order.is_ge(),
        }
    }
}

impl Refusal {
    pub(crate) fn at(span: Span, message: impl Into<String>) -> Self {
        Self { span: Some(span), ..Self::whole(message) }
    }

    pub(crate) fn whole(message: impl Into<String>) -> Self {
        Self { span: None, message: message.into(), hint: String::new() }
    }

    pub(crate) fn invalid(span: Span, hint: &str) -> Self {
        Self::at(span, "the filter is not valid SQL").hint(hint)
    }

    pub(crate) fn unsupported(span: Span, what: &str) -> Self {
        Self::at(span, format!("{what} is not supported in a filter"))
    }

    pub(crate) fn impure(span: Span, name: &str) -> Self {
        let reason = "its value does not follow from the event, so a replay would select other events";
        Self::at(span, format!("{name} is not supported in a filter: {reason}"))
    }

    pub(crate) fn too_deep() -> Self {
        Self::whole(format!("the filter is nested more than {MAX_DEPTH} deep"))
    }

    pub(crate) fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: hint.into(), ..self }
    }

    /// The same refusal, of an expression that stands in a query.
    pub(crate) fn shown_in_query(self, text: &str) -> FilterError {
        let (first, rest) = self.message.split_at(self.message.find('\n').unwrap_or(self.message.len()));
        let message = first.replace("the filter", "the query").replace("in a filter", "in a query") + rest;
        Self { message, ..self }.shown_in(text)
    }

    pub(crate) fn shown_in(self, text: &str) -> FilterError {
        self.shown_at(text, |place| place)
    }

    /// Shows it in another text than the one that was read. `find` gives the place there.
    pub(crate) fn shown_at(self, text: &str, find: impl FnOnce(Range<usize>) -> Range<usize>) -> FilterError {
        FilterError(match self.span {
            Some(span) => point_at(&self.message, text, find(span.range()), &self.hint),
            None => self.message,
        })
    }
}
