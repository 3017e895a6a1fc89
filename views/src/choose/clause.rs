//! Parts a query's text into its SQL and its SPARQL, which have different words, comments and quotes. Every part keeps
//! its place, so an error in either language points into what the user wrote.

use std::ops::Range;

use tidings_metadata::Selection;
use tidings_model::filter::query::{refusal, words};

use crate::{Error, Query};

/// The parts of a query.
pub(crate) struct Outline {
    /// All but the `PREFIX` lines and the `METADATA` clause.
    pub sql: Vec<Range<usize>>,
    pub metadata: Option<Metadata>,
}

/// A `METADATA` clause.
#[derive(Debug)]
pub(crate) struct Metadata {
    /// Of its first word.
    pub place: Range<usize>,
    pub selection: Selection,
    /// The names in `VALUES (…)`, and the query that gives their rows.
    pub parameters: Vec<String>,
    pub values: Option<Query>,
}

/// Reads SPARQL only as far as it takes to tell braces from text, IRIs and comments.
struct Scanner<'a> {
    text: &'a str,
    at: usize,
}

/// `VALUES (…) { SELECT … }`
struct Values {
    parameters: Vec<String>,
    query: Range<usize>,
}

impl Outline {
    pub(crate) fn of(text: &str) -> Result<Self, Error> {
        let (mut prologue, start) = prologue(text)?;
        let mut pairs = words(text, start).zip(words(text, start).skip(1));
        let opens = |(word, next): &(Range<usize>, Range<usize>)| {
            text[word.clone()].eq_ignore_ascii_case("metadata") && &text[next.clone()] == "{"
        };
        let Some((place, brace)) = pairs.find(opens) else {
            return Ok(Self { sql: std::iter::once(start..text.len()).collect(), metadata: None });
        };
        let mut scanner = Scanner { text, at: brace.end };
        let (select, values) = scanner.clause(&place)?;
        blank(&text[start..brace.end], &mut prologue);
        let (parameters, values) = match values {
            Some(Values { parameters, query }) => (parameters, Some(Query::nested(text, query)?)),
            None => (Vec::new(), None),
        };
        let selection = Selection::parse(&prologue, &select, &parameters).map_err(in_clause)?;
        let sql = vec![start..place.start, scanner.at..text.len()];
        Ok(Self { sql, metadata: Some(Metadata { place, selection, parameters, values }) })
    }
}

impl Metadata {
    /// Where a variable is in each solution. Its name has no question mark here.
    pub(crate) fn place_of(&self, variable: &str) -> Option<usize> {
        self.selection.variables().iter().position(|one| one == variable)
    }
}

pub(super) fn in_clause(error: tidings_metadata::Error) -> Error {
    Error(format!("in METADATA: {error}"))
}

/// The `PREFIX` and `BASE` declarations that `text` begins with, and where they end. Either language's comments may
/// stand among them.
fn prologue(text: &str) -> Result<(String, usize), Error> {
    let (mut prologue, mut at) = (String::new(), 0);
    while let Some(word) = words(text, at).next() {
        let rest = &text[word.start..];
        let length = if rest.starts_with('#') {
            rest.find(['\n', '\r']).unwrap_or(rest.len())
        } else if ["prefix", "base"].iter().any(|known| text[word.clone()].eq_ignore_ascii_case(known)) {
            let hint = "write it like PREFIX ns: <urn:example:>";
            rest.find('>').ok_or_else(|| refusal(text, word.clone(), "this lacks its IRI", hint))? + 1
        } else {
            break;
        };
        blank(&text[at..word.start], &mut prologue);
        prologue.push_str(&rest[..length]);
        at = word.start + length;
    }
    Ok((prologue, at))
}

/// Appends space of the same shape as `text`.
fn blank(text: &str, out: &mut String) {
    out.extend(text.chars().map(|own| if matches!(own, '\n' | '\r') { own } else { ' ' }));
}

impl<'a> Scanner<'a> {
    /// Reads past the clause's closing brace. Gives its SPARQL, with space in place of the nested query.
    fn clause(&mut self, opening: &Range<usize>) -> Result<(String, Option<Values>), Error> {
        let (text, mut copied) = (self.text, self.at);
        let (mut select, mut values, mut depth) = (String::new(), None, 0_usize);
        loop {
            let word = self.word();
            let place = self.at - word.len()..self.at;
            match word {
                "" => return Err(refusal(text, opening.clone(), "this clause lacks its closing brace", "").into()),
                "{" => depth += 1,
                "}" if depth == 0 => return Ok((select + &text[copied..place.start], values)),
                "}" => depth -= 1,
                _ if word.eq_ignore_ascii_case("values") => {
                    let Some(found) = self.values()? else { continue };
                    if depth > 0 || values.replace(found).is_some() {
                        let message = "a METADATA clause has one VALUES with a query, after the braces of its WHERE";
                        return Err(refusal(text, place, message, "").into());
                    }
                    select.push_str(&text[copied..place.start]);
                    blank(&text[place.start..self.at], &mut select);
                    copied = self.at;
                }
                _ => {}
            }
        }
    }

    /// Reads what follows `VALUES`, unless that is SPARQL's own list of rows.
    fn values(&mut self) -> Result<Option<Values>, Error> {
        let (text, mut ahead, mut parameters) = (self.text, Self { ..*self }, Vec::new());
        loop {
            match ahead.word() {
                "(" | ")" | "," => {}
                "{" => break,
                word if word.len() > 1 && word.starts_with(['?', '$']) => parameters.push(word[1..].into()),
                _ => return Ok(None),
            }
        }
        let mut sql = words(text, ahead.at);
        let Some(first) = sql.next().filter(|first| text[first.clone()].eq_ignore_ascii_case("select")) else {
            return Ok(None);
        };
        let Some(brace) = sql.find(|word| matches!(&text[word.clone()], "{" | "}")) else {
            return Err(refusal(text, first, "this query lacks its closing brace, or has an open quote", "").into());
        };
        if &text[brace.clone()] == "{" {
            return Err(refusal(text, brace, "the query in VALUES cannot have a METADATA clause", "").into());
        }
        self.at = brace.end;
        Ok(Some(Values { parameters, query: first.start..brace.start }))
    }

    /// The next name, text, IRI or other character. It is empty at the end.
    fn word(&mut self) -> &'a str {
        let mut rest = self.text[self.at..].trim_start();
        while rest.starts_with('#') {
            rest = rest[rest.find(['\n', '\r']).unwrap_or(rest.len())..].trim_start();
        }
        let is_in_name = |own: char| own.is_alphanumeric() || matches!(own, '_' | ':' | '-');
        let name = |from: usize| rest[from..].find(|own| !is_in_name(own)).map_or(rest.len(), |end| from + end);
        let length = match rest.chars().next() {
            None => 0,
            Some('"' | '\'') => quoted(rest),
            Some('<') => iri(rest).unwrap_or(1),
            Some('\\') => rest.chars().take(2).map(char::len_utf8).sum(),
            Some('?' | '$') => name(1),
            Some(first) if is_in_name(first) => name(0),
            Some(first) => first.len_utf8(),
        };
        self.at = self.text.len() - rest.len() + length;
        &rest[..length]
    }
}

/// The length of the IRI that `text` begins with; none if its `<` compares.
fn iri(text: &str) -> Option<usize> {
    let end = 1 + text[1..].find(|own: char| own <= ' ' || "<>\"{}|^`\\".contains(own))?;
    text[end..].starts_with('>').then_some(end + 1)
}

/// The length of the quoted text that `text` begins with; all of it if that does not end.
fn quoted(text: &str) -> usize {
    let bytes = text.as_bytes();
    let quote = if bytes.starts_with(&[bytes[0]; 3]) { &bytes[..3] } else { &bytes[..1] };
    let mut at = quote.len();
    while at < bytes.len() && !bytes[at..].starts_with(quote) {
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    (at + quote.len()).min(bytes.len())
}
