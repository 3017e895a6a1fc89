//! A filter as it was written, with the place of each part. Chains of `AND` and `OR` are flat, so the tree is shallow
//! and may be walked and dropped by recursion.

use std::cmp::Ordering;

use sqlparser::tokenizer::{Location, Span};

use super::FilterError;
use crate::{diagnostic::point_at, types::Scalar};

#[derive(Debug)]
pub(super) struct Syntax {
    pub span: Span,
    pub form: Form,
}

#[derive(Debug)]
pub(super) enum Form {
    Name {
        name: String,
        quoted: bool,
    },
    Null,
    Boolean(bool),
    Number(String),
    /// Quoted text, which takes its type from what it meets.
    Text(String),
    /// A constant with a type: `DATE '2005-01-14'` or `'5'::int`.
    Typed {
        constant: Box<Syntax>,
        scalar: Scalar,
        type_name: String,
    },
    Compare(Comparison, Box<[Syntax; 2]>),
    /// The value, and the bounds.
    Between(Box<[Syntax; 3]>),
    In(Box<Syntax>, Vec<Syntax>),
    Like {
        value: Box<Syntax>,
        pattern: Box<Syntax>,
        escape: Option<char>,
    },
    IsNull(Box<Syntax>),
    Not(Box<Syntax>),
    And(Vec<Syntax>),
    Or(Vec<Syntax>),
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

impl Comparison {
    pub fn holds(self, order: Ordering) -> bool {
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
    pub fn at(span: Span, message: impl Into<String>) -> Self {
        Self { span: Some(span), ..Self::whole(message) }
    }

    pub fn whole(message: impl Into<String>) -> Self {
        Self { span: None, message: message.into(), hint: String::new() }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: hint.into(), ..self }
    }

    pub fn shown_in(self, text: &str) -> FilterError {
        FilterError(match self.span {
            Some(span) => point_at(&self.message, text, offset(text, span.start)..offset(text, span.end), &self.hint),
            None => self.message,
        })
    }
}

/// The byte that a line and column name. The end of the text has line 0.
fn offset(text: &str, location: Location) -> usize {
    let Some(lines_before) = location.line.checked_sub(1) else { return text.trim_end().len() };
    let start: usize = text.split_inclusive('\n').take(lines_before as usize).map(str::len).sum();
    let column = text[start..].char_indices().nth(location.column.saturating_sub(1) as usize);
    column.map_or(text.len(), |(at, _)| start + at)
}
