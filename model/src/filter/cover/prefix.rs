//! The stretch of text in which a `LIKE` pattern's matches lie: `'eu-%'` is from `'eu-'` up to `'eu.'`.

use std::collections::HashMap;

use crate::{
    filter::{
        eval::Expression,
        like::{Pattern, Rest},
    },
    value::Value,
};

pub(super) type Prefixes<'a> = HashMap<&'a Pattern, Prefix>;

pub(super) struct Prefix {
    pub from: Value<'static>,
    /// The first text that is past the stretch, if any is.
    pub to: Option<Value<'static>>,
    /// Every text in the stretch matches.
    pub exact: bool,
}

/// Those of the patterns that are conditions of these filters.
pub(super) fn prefixes<'a>(filters: [&'a Expression; 2]) -> Prefixes<'a> {
    let (mut pending, mut found) = (filters.to_vec(), Prefixes::new());
    while let Some(condition) = pending.pop() {
        match condition {
            Expression::Not(inner) => pending.push(inner),
            Expression::And(terms) | Expression::Or(terms) => pending.extend(terms),
            Expression::Like(_, pattern) => drop(found.insert(pattern, Prefix::of(pattern))),
            _ => {}
        }
    }
    found
}

impl Prefix {
    fn of(pattern: &Pattern) -> Self {
        let (from, rest) = pattern.prefix();
        let raised = |(at, last): (usize, char)| Some(format!("{}{}", &from[..at], (last..=char::MAX).nth(1)?));
        let to = match rest {
            Rest::Nothing => Some(format!("{from}\u{1}")),
            _ => from.char_indices().rev().find_map(raised),
        };
        let text = |text: String| Value::Text(text.into());
        Self { from: text(from), to: to.map(text), exact: !matches!(rest, Rest::Pattern) }
    }
}
