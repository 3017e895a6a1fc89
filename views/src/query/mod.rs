//! The clauses of a query, as they are written.

mod parser;

use std::{ops::Range, sync::Arc};

use tidings_model::{
    Timestamp,
    filter::query::{Name, Parsed, Reader},
};

use self::parser::Parser;
use crate::{
    Error,
    choose::{Metadata, Outline},
};

/// The most columns, `GROUP BY` terms and `PARTITION BY` terms. It is PostgreSQL's limit on columns.
pub(crate) const MAX_COLUMNS: usize = 1664;

/// A query whose syntax is right. It is cheap to clone.
#[derive(Clone, Debug)]
pub struct Query(pub(crate) Arc<Clauses>);

#[derive(Debug)]
pub(crate) struct Clauses {
    pub text: String,
    pub operator: Option<Operator>,
    pub select: Vec<Item>,
    /// One, or the two sides of the join.
    pub from: Vec<From>,
    pub join: Option<Join>,
    pub filter: Option<Parsed>,
    pub group_by: Vec<Parsed>,
    pub having: Option<Parsed>,
    pub metadata: Option<Metadata>,
    /// Where these two words are. The place of one that is missing is empty.
    pub where_word: Range<usize>,
    pub having_word: Range<usize>,
}

/// Which stream is made of an answer.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operator {
    Inserted,
    Deleted,
    Whole,
}

#[derive(Debug)]
pub(crate) enum Item {
    /// `*` or `input.*`, and its place.
    All(Option<Name>, Range<usize>),
    One(Parsed, Option<Name>),
}

#[derive(Debug)]
pub(crate) struct From {
    /// Or the variable that stands in its place.
    pub type_name: String,
    pub sources: Sources,
    pub alias: Option<Name>,
    pub extent: Extent,
    pub partition: Vec<Parsed>,
    pub place: Range<usize>,
    /// Where its type and sources are written, and its window if it has one.
    pub named: Range<usize>,
    pub window: Range<usize>,
}

/// Whose events an input has.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Sources {
    All,
    /// `Type OF 'source'`
    Named(String),
    /// `Type OF ?variable`. A variable's name has its question mark.
    Chosen(String),
    /// `?variable`, whatever their types.
    ChosenWhole(String),
}

/// Which of its events an input holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Extent {
    Stream,
    Latest,
    Range(Sliding),
    Rows(usize),
    Between(Timestamp, Timestamp),
}

/// A time window, in microseconds. Without a slide it moves continuously.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Sliding {
    pub length: i64,
    pub slide: Option<i64>,
}

#[derive(Debug)]
pub(crate) struct Join {
    pub left: bool,
    pub on: Parsed,
}

impl Query {
    /// Checks the syntax of `text`.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let Outline { sql, metadata } = Outline::of(text)?;
        let reader = Reader::of_parts(text, &sql, metadata.is_some())?;
        Ok(Self(Arc::new(Clauses { metadata, ..Parser { text, reader }.query()? })))
    }

    /// The query that is nested at `place` in `text`.
    pub(crate) fn nested(text: &str, place: Range<usize>) -> Result<Self, Error> {
        Ok(Self(Arc::new(Parser { text, reader: Reader::of_parts(text, &[place], false)? }.query()?)))
    }

    /// Whether it has a `METADATA` clause, and so is run by a [`Chooser`](crate::Chooser).
    pub fn chooses(&self) -> bool {
        self.0.metadata.is_some()
    }

    /// Its text.
    pub fn as_str(&self) -> &str {
        &self.0.text
    }

    /// The type of each input that names one, in the order that they are written, and then those of `VALUES`. A type that
    /// is joined to itself comes twice.
    pub fn types(&self) -> Vec<&str> {
        let typed = self.0.from.iter().filter(|from| !matches!(from.sources, Sources::ChosenWhole(_)));
        typed.map(|from| from.type_name.as_str()).chain(self.0.values().into_iter().flat_map(Self::types)).collect()
    }

    /// Whether it has only `LATEST` and `BETWEEN` inputs, and so an answer without waiting for new events.
    pub fn answers_once(&self) -> bool {
        self.0.values().is_none()
            && self.0.from.iter().all(|from| matches!(from.extent, Extent::Latest | Extent::Between(..)))
    }
}

impl Clauses {
    /// Every expression that it has, outside its `METADATA` clause.
    pub(crate) fn expressions(&self) -> impl Iterator<Item = &Parsed> {
        let columns =
            self.select.iter().filter_map(|item| if let Item::One(parsed, _) = item { Some(parsed) } else { None });
        let terms = self.from.iter().flat_map(|from| &from.partition).chain(&self.group_by);
        columns.chain(terms).chain(self.join.iter().map(|join| &join.on)).chain(&self.filter).chain(&self.having)
    }

    /// Whether this name stands for a variable of the `METADATA` clause.
    pub(crate) fn is_variable(&self, name: &str) -> bool {
        let selects = |bare| self.metadata.as_ref().is_some_and(|metadata| metadata.place_of(bare).is_some());
        name.strip_prefix('?').is_some_and(selects)
    }

    /// The query that feeds its `VALUES`.
    pub(crate) fn values(&self) -> Option<&Query> {
        self.metadata.as_ref()?.values.as_ref()
    }
}

impl Sources {
    pub(crate) fn variable(&self) -> Option<&str> {
        match self {
            Self::All | Self::Named(_) => None,
            Self::Chosen(variable) | Self::ChosenWhole(variable) => Some(variable),
        }
    }
}
