//! Moves through a pattern's text, and says where it is wrong. Space before a word or a sign is skipped.

use std::ops::Range;

use tidings_model::filter::query::refusal;

use super::Error;
use crate::xml::{continues_name, is_space, starts_name};

#[derive(Default)]
pub(super) struct Scanner<'a> {
    /// The member of the definition that the text is.
    what: &'a str,
    pub text: &'a str,
    pub at: usize,
}

impl<'a> Scanner<'a> {
    pub(crate) fn new(what: &'a str, text: &'a str) -> Self {
        Self { what, text: text.trim_start_matches('\u{feff}'), at: 0 }
    }

    pub(crate) fn skip_space(&mut self) -> usize {
        self.at = self.text.len() - self.text[self.at..].trim_start_matches(is_space).len();
        self.at
    }

    pub(crate) fn rest(&mut self) -> &'a str {
        let start = self.skip_space();
        &self.text[start..]
    }

    /// The name that comes next, with its prefix. It is empty if something else does.
    pub(crate) fn name(&mut self) -> &'a str {
        let length = |text: &str| match text.starts_with(starts_name) {
            true => text.find(|c| !continues_name(c)).unwrap_or(text.len()),
            false => 0,
        };
        let rest = self.rest();
        let first = length(rest);
        let second = rest[first..].strip_prefix(':').map_or(0, length);
        &rest[..if first > 0 && second > 0 { first + 1 + second } else { first }]
    }

    /// Whether `sign` follows the `name` that comes next.
    pub(crate) fn follows(&self, name: &str, sign: &str) -> bool {
        self.text[self.at + name.len()..].trim_start_matches(is_space).starts_with(sign)
    }

    pub(crate) fn eat(&mut self, sign: &str) -> bool {
        let is_next = self.rest().starts_with(sign);
        self.at += if is_next { sign.len() } else { 0 };
        is_next
    }

    pub(crate) fn expect(&mut self, sign: &str) -> Result<(), Error> {
        if self.eat(sign) { Ok(()) } else { Err(self.unexpected(sign)) }
    }

    pub(crate) fn unexpected(&mut self, expected: &str) -> Error {
        let (name, rest) = (self.name(), self.rest());
        let expected = format!("expected {expected}");
        let (message, hint) = match rest.chars().next() {
            _ if rest.starts_with("..") => ("the parent step .. is not supported", "begin at the top, with / or //"),
            _ if matches!(name, "div" | "mod") => ("arithmetic is not supported", ""),
            _ if matches!(name, "AND" | "OR") => (&*expected, "XPath's words are in lower case"),
            Some('+' | '-' | '*') => ("arithmetic is not supported", ""),
            Some('|') => ("the union | is not supported", "write or"),
            Some('$') => ("a variable is not supported", "use it in a stream's filter"),
            Some('=' | '>') => (&*expected, "the comparisons are =, !=, <, <=, > and >="),
            Some('&') => (&*expected, "write and; a pattern is not XML, so < and > need no escape"),
            Some('‘' | '’' | '“' | '”') => (&*expected, "use straight quotes"),
            Some('/' | '[') if self.text[..self.at].trim_end().ends_with(')') => {
                ("a step or predicate after parentheses is not supported", "")
            }
            _ => (&*expected, ""),
        };
        self.refuse(message, self.at..self.at + name.len(), hint)
    }

    pub(crate) fn refuse(&self, message: &str, span: Range<usize>, hint: &str) -> Error {
        let character = self.text[..span.start].chars().count() + 1;
        let message = format!("{message} (character {character} of the {})", self.what);
        Error(refusal(self.text, span, &message, hint).to_string())
    }
}
