//! Splits a filter into words, constants and symbols at the places where PostgreSQL would.

use std::ops::Range;

use crate::filter::syntax::{Refusal, Span};

/// Room for an `IN` list of 10,000 UUIDs.
const MAX_BYTES: usize = 512 << 10;
const MAX_TOKENS: usize = 100_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Word,
    QuotedName,
    Number,
    Text,
    Operator,
    Punctuation,
    End,
}

#[derive(Clone, Copy)]
pub(super) struct Token<'a> {
    pub kind: Kind,
    /// As it is written, with its quotes.
    pub text: &'a str,
    pub span: Span,
}

/// The tokens of `text`, of which the last is [`Kind::End`].
pub(super) fn tokenize(text: &str) -> Result<Vec<Token<'_>>, Refusal> {
    tokenize_parts(text, std::slice::from_ref(&(0..text.len())), false)
}

/// The same for some parts of `text`. With `variables`, `?name` is a quoted name that keeps its question mark.
pub(super) fn tokenize_parts<'a>(
    text: &'a str,
    parts: &[Range<usize>],
    variables: bool,
) -> Result<Vec<Token<'a>>, Refusal> {
    if text.len() > MAX_BYTES {
        return Err(Refusal::whole(format!("the filter is longer than the limit of {} KiB", MAX_BYTES >> 10)));
    }
    if let Some(at) = text.find('\0') {
        return Err(Refusal::invalid(Span::new(at, at + 1), "text cannot hold the character zero"));
    }
    let mut tokens = Vec::with_capacity(32);
    for &Range { start: mut at, end } in parts {
        while at < end {
            let scanned = if variables { scan_with_variables(&text[at..end]) } else { scan(&text[at..end]) };
            let (kind, length) = scanned.map_err(|cause| Refusal::invalid(Span::new(at, at + 1), cause))?;
            tokens.extend(kind.map(|kind| Token {
                kind,
                text: &text[at..at + length],
                span: Span::new(at, at + length),
            }));
            if tokens.len() > MAX_TOKENS {
                return Err(Refusal::whole(format!("the filter has more than {MAX_TOKENS} words and symbols")));
            }
            at += length;
        }
    }
    let end = text[..parts.last().map_or(0, |last| last.end)].trim_end().len();
    tokens.push(Token { kind: Kind::End, text: "", span: Span::new(end, end) });
    Ok(tokens)
}

/// The places of the words, constants and symbols of `text` from `at` on, up to the first that is malformed.
pub fn words(text: &str, mut at: usize) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        loop {
            let (kind, length) = scan(text.get(at..).filter(|rest| !rest.is_empty())?).ok()?;
            at += length;
            if kind.is_some() {
                return Some(at - length..at);
            }
        }
    })
}

impl Token<'_> {
    /// Whether it is this symbol, or this word in any letter case.
    #[inline(always)]
    pub(crate) fn is(&self, text: &str) -> bool {
        // Nearly every call ends at the length.
        self.text.len() == text.len() && self.text.eq_ignore_ascii_case(text)
    }

    /// What a quoted name or text stands for.
    pub(crate) fn unquoted(&self) -> Result<String, Refusal> {
        let inside = |before: usize, after: usize| &self.text[before..self.text.len() - after];
        Ok(match self.text.as_bytes()[0] {
            b'?' => self.text.into(),
            b'"' => inside(1, 1).replace("\"\"", "\""),
            b'\'' if !inside(1, 1).bytes().any(|byte| byte == b'\'') => inside(1, 1).into(),
            b'\'' => inside(1, 1).replace("''", "'"),
            b'$' => dollar_tag(self.text).map_or("", |tag| inside(tag.len(), tag.len())).into(),
            _ => unescape(inside(2, 1)).ok_or_else(|| Refusal::invalid(self.span, "an escape is not a character"))?,
        })
    }
}

/// The kind and length of what `text` starts with. Space and comments have no kind.
fn scan(text: &str) -> Result<(Option<Kind>, usize), &'static str> {
    let bytes = text.as_bytes();
    let (kind, length) = match bytes {
        [first, ..] if first.is_ascii_whitespace() => return Ok((None, 1)),
        // A byte order mark comes along with the text of a file.
        [0xef, 0xbb, 0xbf, ..] => return Ok((None, 3)),
        [b'-', b'-', ..] => return Ok((None, text.find(['\n', '\r']).unwrap_or(text.len()))),
        [b'/', b'*', ..] => return Ok((None, comment(bytes).ok_or("unterminated comment")?)),
        [b'\'', ..] => (Kind::Text, quoted(bytes, false).ok_or("unterminated text")?),
        [b'e' | b'E', b'\'', ..] => (Kind::Text, 1 + quoted(&bytes[1..], true).ok_or("unterminated text")?),
        [b'"', ..] => (Kind::QuotedName, quoted(bytes, false).ok_or("unterminated name")?),
        [b'$', ..] if let Some(tag) = dollar_tag(text) => {
            (Kind::Text, text[tag.len()..].find(tag).ok_or("unterminated text")? + 2 * tag.len())
        }
        [b'$', rest @ ..] => (Kind::Punctuation, 1 + run(rest, |byte| byte.is_ascii_digit())),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => {
            (Kind::Number, number(bytes).ok_or("a number has decimal digits, a point and an exponent only")?)
        }
        [first, ..] if is_letter(*first) => {
            (Kind::Word, run(bytes, |byte| is_letter(byte) || byte.is_ascii_digit() || byte == b'$'))
        }
        [b':', b':', ..] => (Kind::Punctuation, 2),
        [first, ..] if is_symbol(*first) => (Kind::Operator, operator(bytes).ok_or("the operator is too long")?),
        _ => (Kind::Punctuation, 1),
    };
    Ok((Some(kind), length))
}

/// An operator stops before a variable, as in `a=?b`.
fn scan_with_variables(text: &str) -> Result<(Option<Kind>, usize), &'static str> {
    let is_variable = |at: usize| matches!(text.as_bytes()[at..], [b'?', first, ..] if is_letter(first));
    if is_variable(0) {
        let name = run(&text.as_bytes()[1..], |byte| is_letter(byte) || byte.is_ascii_digit());
        return Ok((Some(Kind::QuotedName), 1 + name));
    }
    match scan(text)? {
        (Some(Kind::Operator), length) if is_variable(length - 1) => scan(&text[..length - 1]),
        other => Ok(other),
    }
}

fn run(bytes: &[u8], belongs: impl Fn(u8) -> bool) -> usize {
    bytes.iter().take_while(|&&byte| belongs(byte)).count()
}

fn is_letter(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || byte == b'_' || !byte.is_ascii()
}

fn is_symbol(byte: u8) -> bool {
    b"+-*/<>=~!@#%^&|`?".contains(&byte)
}

/// Comments nest.
fn comment(bytes: &[u8]) -> Option<usize> {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 {
        match bytes.get(at..at + 2)? {
            b"/*" => (depth, at) = (depth + 1, at + 2),
            b"*/" => (depth, at) = (depth - 1, at + 2),
            _ => at += 1,
        }
    }
    Some(at)
}

fn quoted(bytes: &[u8], backslashes: bool) -> Option<usize> {
    let (quote, mut at) = (bytes[0], 1);
    loop {
        at += match *bytes.get(at)? {
            b'\\' if backslashes => 2,
            byte if byte != quote => 1,
            _ if bytes.get(at + 1) == Some(&quote) => 2,
            _ => return Some(at + 1),
        };
    }
}

/// The `$$` or `$name$` that `text` starts with.
fn dollar_tag(text: &str) -> Option<&str> {
    let name = run(&text.as_bytes()[1..], |byte| is_letter(byte) || byte.is_ascii_digit());
    text.get(..name + 2).filter(|tag| tag.ends_with('$') && !tag.as_bytes()[1].is_ascii_digit())
}

fn number(bytes: &[u8]) -> Option<usize> {
    let after_digits = |from: usize| from + run(&bytes[from..], |byte| byte.is_ascii_digit());
    let mut end = after_digits(0);
    if bytes.get(end) == Some(&b'.') {
        end = after_digits(end + 1);
    }
    end = match bytes[end..] {
        [b'e' | b'E', b'0'..=b'9', ..] => after_digits(end + 1),
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => after_digits(end + 2),
        _ => end,
    };
    (!bytes.get(end).is_some_and(|&next| is_letter(next))).then_some(end)
}

/// An operator stops at a comment. It ends in a sign only if it has a symbol that standard SQL lacks, so `a*-1` has two
/// operators and `a%-1` has one.
fn operator(bytes: &[u8]) -> Option<usize> {
    const MAX_LENGTH: usize = 63;
    let goes_on = |&at: &usize| is_symbol(bytes[at]) && !matches!(bytes[at..], [b'-', b'-', ..] | [b'/', b'*', ..]);
    let mut length = (0..bytes.len()).take_while(goes_on).take(MAX_LENGTH + 1).count();
    if length > MAX_LENGTH {
        return None;
    }
    if bytes[..length].iter().all(|byte| b"+-*/<>=".contains(byte)) {
        while length > 1 && matches!(bytes[length - 1], b'+' | b'-') {
            length -= 1;
        }
    }
    Some(length)
}

/// The inside of `E'…'`.
fn unescape(text: &str) -> Option<String> {
    let code = |from: usize, most: usize, radix: u32| {
        let digits = text.bytes().skip(from).take(most).take_while(|&byte| char::from(byte).is_digit(radix)).count();
        Some((u32::from_str_radix(text.get(from..from + digits)?, radix).ok()?, digits))
    };
    let (bytes, mut out, mut at) = (text.as_bytes(), Vec::new(), 0);
    while at < bytes.len() {
        let (byte, length) = match bytes[at..] {
            [b'\\', letter @ (b'u' | b'U'), ..] => {
                let wanted = if letter == b'u' { 4 } else { 8 };
                let (code, _) = code(at + 2, wanted, 16).filter(|&(_, digits)| digits == wanted)?;
                out.extend_from_slice(char::from_u32(code)?.encode_utf8(&mut [0; 4]).as_bytes());
                at += 2 + wanted;
                continue;
            }
            [b'\\', b'x', ..] if let Some((code, digits)) = code(at + 2, 2, 16) => (code as u8, 2 + digits),
            [b'\\', ..] if let Some((code, digits)) = code(at + 1, 3, 8) => (code as u8, 1 + digits),
            // Its meaning depends on the version of PostgreSQL.
            [b'\\', b'v', ..] => return None,
            [b'\\', letter, ..] => {
                (b"bfnrt".iter().position(|&known| known == letter).map_or(letter, |n| b"\x08\x0c\n\r\t"[n]), 2)
            }
            [b'\'', ..] => (b'\'', 2),
            _ => (bytes[at], 1),
        };
        out.push(byte);
        at += length;
    }
    String::from_utf8(out).ok().filter(|text| !text.contains('\0'))
}
