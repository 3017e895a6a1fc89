//! Filters: SQL `WHERE` expressions that select what PostgreSQL would. Whatever is not supported is refused by name;
//! nothing gets another meaning.
//!
//! Text is parsed into a `Syntax` tree, which knows no types. Binding that to one version of a type checks it and
//! gives a typed expression, which is evaluated against rows.
//!
//! ```
//! # use tidings_model::{EventType, filter::{Filter, attr}};
//! let low_stock = EventType::parse("LowStock", "productId text, unitsInStock int", &[]).unwrap();
//! let text = attr("productId").eq("NES206").and(attr("unitsInStock").gt(200)).to_string();
//! assert_eq!(text, r#""productId" = 'NES206' AND "unitsInStock" > 200"#);
//! Filter::parse(&text)?.check(&low_stock)?;
//! # Ok::<(), tidings_model::filter::FilterError>(())
//! ```

mod bind;
mod builder;
mod case;
mod convert;
mod cover;
mod eval;
mod evaluation;
mod functions;
mod keyed;
mod like;
mod parse;
#[doc(hidden)]
pub mod query;
pub mod reason;
mod regex;
mod resolve;
mod row;
mod summary;
mod syntax;
mod typing;
mod work;

use std::{fmt, ops::Range, str::FromStr, sync::Arc};

pub use builder::{Attr, Condition, Operand, attr};
pub use row::Row;
pub use summary::{Summariser, Summary};

use crate::EventType;

/// A filter whose syntax is right. It is cheap to clone, and displays as its text.
#[derive(Clone, Debug)]
pub struct Filter(Arc<(String, syntax::Syntax)>);

/// A filter that is ready to test the events of one version of a type.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct BoundFilter(eval::Expression);

/// A filter that is wrong. The message shows the place with a caret.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct FilterError(String);

/// A filter that could not be evaluated for one event.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct EvalError(String);

/// The name, argument types and result type of every operator, function and cast, for the test that tries them all.
#[doc(hidden)]
pub fn signatures() -> impl Iterator<Item = (&'static str, Vec<String>, String)> {
    functions::all().filter(|signature| signature.run.is_some()).map(|signature| {
        (signature.name, signature.arguments.iter().map(ToString::to_string).collect(), signature.result.to_string())
    })
}

impl Filter {
    /// Checks the syntax of `text`.
    pub fn parse(text: &str) -> Result<Self, FilterError> {
        let syntax = parse::parse(text).map_err(|refusal| refusal.shown_in(text))?;
        Ok(Self(Arc::new((text.into(), syntax))))
    }

    /// Its text.
    pub fn as_str(&self) -> &str {
        &self.0.0
    }

    /// Checks that the filter fits `event_type`, which must have every attribute that it names.
    pub fn check(&self, event_type: &EventType) -> Result<(), FilterError> {
        self.bind_with(event_type, bind::Missing::Refused).map(drop)
    }

    /// Parses and checks `filled`, which was made from `template`. A mistake is shown in that, where `find` puts it.
    #[doc(hidden)]
    pub fn check_filled(
        filled: &str,
        event_type: &EventType,
        template: &str,
        find: impl FnOnce(Range<usize>) -> Range<usize>,
    ) -> Result<(), FilterError> {
        let bound = parse::parse(filled).and_then(|syntax| bind::bind(&syntax, event_type, bind::Missing::Refused));
        bound.map(drop).map_err(|refusal| refusal.shown_at(template, find))
    }

    /// Prepares the filter for events of this version. An attribute that the version lacks is NULL.
    pub fn bind(&self, event_type: &EventType) -> Result<BoundFilter, FilterError> {
        self.bind_with(event_type, bind::Missing::Null)
    }

    /// The part of it that has one answer for all events of a key, as a filter that also selects a
    /// [reset](crate::Effect::Reset). Following only that keeps a latest state true. None if it has no such part.
    #[doc(hidden)]
    pub fn on_key(&self, event_type: &EventType) -> Option<String> {
        let (text, syntax) = &*self.0;
        keyed::on_key(text, syntax, event_type)
    }

    /// The source that it requires with a term `_source = '…'`, unless an attribute has that name.
    #[doc(hidden)]
    pub fn sole_source(&self) -> Option<&str> {
        keyed::sole_source(&self.0.1)
    }

    fn bind_with(&self, event_type: &EventType, missing: bind::Missing) -> Result<BoundFilter, FilterError> {
        let (text, syntax) = &*self.0;
        bind::bind(syntax, event_type, missing).map(BoundFilter).map_err(|refusal| refusal.shown_in(text))
    }
}

impl BoundFilter {
    /// Whether the filter is true for `row`, which must be of the version that it was bound to. NULL is not true.
    ///
    /// It fails only if the failure could change the answer, whatever the order of the terms of `AND` and `OR`.
    pub fn matches(&self, row: &Row<'_>) -> Result<bool, EvalError> {
        self.0.is(true, row)
    }
}

impl EvalError {
    const COSTLY: &str = "the filter is too costly to share a thread with others";

    /// Whether the filter only ran out of a row's [ration](Row::rationed).
    #[doc(hidden)]
    pub fn is_costly(&self) -> bool {
        self.0 == Self::COSTLY
    }
}

impl FromStr for Filter {
    type Err = FilterError;

    fn from_str(text: &str) -> Result<Self, FilterError> {
        Self::parse(text)
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.0)
    }
}
