//! `LIKE` and regular expressions. A constant pattern is compiled once. The padding of a `char(n)` counts as text.

use std::sync::Arc;

use super::{Arguments, Prepared, Signature, text::text};
use crate::{
    filter::{
        case,
        like::Pattern,
        regex::Regex,
        typing::{BOOLEAN, CHAR, TEXT},
    },
    value::{Cause, Value},
};

/// What the constant regular expressions of one filter may take, once compiled.
pub(crate) const MAX_COMPILED_BYTES: usize = 8 << 20;
/// What one may take that is compiled anew for each event.
const MAX_COMPILED_BYTES_PER_EVENT: usize = 256 << 10;
const STEPS_A_COMPILED_BYTE: usize = 16;

pub(super) const SIGNATURES: &[Signature] = &[
    Signature::new("~~", &[TEXT, TEXT], BOOLEAN, like::<false>).prepared_by(prepare_like::<false>),
    Signature::new("~~", &[CHAR, TEXT], BOOLEAN, like::<false>).prepared_by(prepare_like::<false>),
    Signature::new("~~*", &[TEXT, TEXT], BOOLEAN, like::<true>).prepared_by(prepare_like::<true>),
    Signature::new("~~*", &[CHAR, TEXT], BOOLEAN, like::<true>).prepared_by(prepare_like::<true>),
    Signature::new("~", &[TEXT, TEXT], BOOLEAN, regex::<false>).prepared_by(prepare_regex::<false>),
    Signature::new("~", &[CHAR, TEXT], BOOLEAN, regex::<false>).prepared_by(prepare_regex::<false>),
    Signature::new("~*", &[TEXT, TEXT], BOOLEAN, regex::<true>).prepared_by(prepare_regex::<true>),
    Signature::new("~*", &[CHAR, TEXT], BOOLEAN, regex::<true>).prepared_by(prepare_regex::<true>),
    Signature::new("like_escape", &[TEXT, TEXT], TEXT, like_escape),
];

/// What `prepared` counts towards [`MAX_COMPILED_BYTES`].
pub(crate) fn compiled_bytes(prepared: &Prepared) -> usize {
    prepared.downcast_ref().map_or(0, Regex::size)
}

fn compile_like(pattern: &str, ignore_case: bool) -> Result<Pattern, String> {
    if ignore_case { Pattern::new(&case::to_lower(pattern)) } else { Pattern::new(pattern) }
}

fn prepare_like<const IGNORE_CASE: bool>(constants: &[Option<&Value<'_>>]) -> Result<Option<Prepared>, Cause> {
    let [_, Some(Value::Text(pattern))] = constants else { return Ok(None) };
    Ok(Some(Arc::new(compile_like(pattern, IGNORE_CASE)?)))
}

fn like<'a, const IGNORE_CASE: bool>(a: &Arguments<'a>) -> Result<Value<'a>, Cause> {
    let pattern = match a.prepared() {
        Some(pattern) => pattern,
        None => &compile_like(a.text(1)?, IGNORE_CASE)?,
    };
    let text = a.text(0)?;
    Ok(Value::Boolean(if IGNORE_CASE { pattern.matches(&case::to_lower(text)) } else { pattern.matches(text) }))
}

fn prepare_regex<const IGNORE_CASE: bool>(constants: &[Option<&Value<'_>>]) -> Result<Option<Prepared>, Cause> {
    let [_, Some(Value::Text(pattern))] = constants else { return Ok(None) };
    Ok(Some(Arc::new(Regex::new(pattern, IGNORE_CASE, MAX_COMPILED_BYTES)?)))
}

fn regex<'a, const IGNORE_CASE: bool>(a: &Arguments<'a>) -> Result<Value<'a>, Cause> {
    let regex = match a.prepared() {
        Some(regex) => regex,
        None => {
            let compiled = Regex::new(a.text(1)?, IGNORE_CASE, MAX_COMPILED_BYTES_PER_EVENT);
            // One that is refused may have been built up to the limit, after reading a large class for each byte.
            let refused = (MAX_COMPILED_BYTES_PER_EVENT + a.text(1)?.len() * (8 << 10)).min(MAX_COMPILED_BYTES);
            a.work.spend(compiled.as_ref().map_or(refused, Regex::size) * STEPS_A_COMPILED_BYTE)?;
            &compiled?
        }
    };
    Ok(Value::Boolean(regex.matches(a.text(0)?, a.work)?))
}

/// Rewrites a pattern so that its escape character is the backslash.
fn like_escape<'a>(a: &Arguments<'a>) -> Result<Value<'a>, Cause> {
    let mut escapes = a.text(1)?.chars();
    let (escape, None) = (escapes.next(), escapes.next()) else {
        return Err("the ESCAPE of a LIKE must be one character, or empty".into());
    };
    let (mut pattern, mut chars) = (String::new(), a.text(0)?.chars());
    while let Some(c) = chars.next() {
        let escapes = Some(c) == escape;
        pattern.extend((escapes || c == '\\').then_some('\\'));
        pattern.extend(if escapes { chars.next() } else { Some(c) });
    }
    text(pattern)
}
