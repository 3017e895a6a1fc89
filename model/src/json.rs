//! Splits JSON that is known to be well formed into slices, without allocating, and writes strings as PostgreSQL
//! does. Text from outside is checked by `serde_json` first. Damaged text gives wrong slices, never a panic.

use std::borrow::Cow;

/// The values of an array, or the keys and values of an object in turn.
#[derive(Clone)]
pub(crate) struct Items<'a> {
    rest: &'a str,
}

/// The items of the array or object `json`.
pub(crate) fn items(json: &str) -> Items<'_> {
    Items { rest: json.trim_ascii_start().get(1..).unwrap_or("") }
}

/// The members of the object `json`. Keys keep their quotes and escapes.
pub(crate) fn members(json: &str) -> impl Iterator<Item = (&str, &str)> + Clone {
    let mut items = items(json);
    std::iter::from_fn(move || Some((items.next()?, items.next()?)))
}

impl<'a> Iterator for Items<'a> {
    type Item = &'a str;

    #[inline]
    fn next(&mut self) -> Option<&'a str> {
        let bytes = self.rest.as_bytes();
        let start = bytes.iter().position(|&byte| byte > b' ' && byte != b',' && byte != b':')?;
        let end = match bytes[start] {
            b']' | b'}' => return None,
            b'"' => string_end(bytes, start),
            b'[' | b'{' => container_end(bytes, start),
            _ => {
                let ends = |&byte: &u8| byte <= b' ' || matches!(byte, b',' | b']' | b'}');
                bytes[start..].iter().position(ends).map_or(bytes.len(), |length| start + length)
            }
        };
        let item = self.rest.get(start..end)?;
        self.rest = &self.rest[end..];
        Some(item)
    }
}

#[inline]
fn string_end(bytes: &[u8], start: usize) -> usize {
    // Keys and most values end before a call of `memchr` would have paid off.
    const SHORT: usize = 16;
    let short = bytes[start + 1..].iter().take(SHORT).position(|&byte| byte == b'"' || byte == b'\\');
    match short.map(|length| start + 1 + length) {
        Some(end) if bytes[end] == b'"' => end + 1,
        _ => long_string_end(bytes, start),
    }
}

fn long_string_end(bytes: &[u8], start: usize) -> usize {
    let mut at = start + 1;
    while let Some(found) = bytes.get(at..).and_then(|rest| memchr::memchr2(b'"', b'\\', rest)) {
        if bytes[at + found] == b'"' {
            return at + found + 1;
        }
        at += found + 2;
    }
    bytes.len()
}

fn container_end(bytes: &[u8], start: usize) -> usize {
    let (mut at, mut depth) = (start, 0_usize);
    while let Some(byte) = bytes.get(at) {
        match byte {
            b'"' => at = string_end(bytes, at) - 1,
            b'[' | b'{' => depth += 1,
            b']' | b'}' if depth == 1 => return at + 1,
            b']' | b'}' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
    bytes.len()
}

/// The text of a JSON string, or any other value as it is written. `None` if an escape names half a character.
pub(crate) fn text(json: &str) -> Option<Cow<'_, str>> {
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        None => Some(Cow::Borrowed(json)),
        Some(inner) if !inner.contains('\\') => Some(Cow::Borrowed(inner)),
        Some(_) => serde_json::from_str(json).ok().map(Cow::Owned),
    }
}

/// Appends `text` as a JSON string. `serde_json` and PostgreSQL escape the same characters in the same way.
pub(crate) fn write_string(text: &str, out: &mut Vec<u8>) {
    // Without an early exit, this test is made on many bytes at once.
    if text.bytes().fold(false, |escapes, byte| escapes | (byte < b' ') | (byte == b'"') | (byte == b'\\')) {
        return serde_json::to_writer(out, text).expect("writing to memory does not fail");
    }
    out.reserve(text.len() + 2);
    out.push(b'"');
    out.extend_from_slice(text.as_bytes());
    out.push(b'"');
}

/// Appends `json` on one line. A line break in JSON can only be space between tokens.
pub(crate) fn write_on_one_line(json: &[u8], out: &mut Vec<u8>) {
    let start = out.len();
    out.extend_from_slice(json);
    for at in memchr::memchr2_iter(b'\n', b'\r', json) {
        out[start + at] = b' ';
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_are_split_around_quotes_and_brackets_in_strings() {
        let json = r#" { "a\"" : "}\\" ,"b":[1,{"c":"]"}], "d":-1.5e3,"e":null}"#;
        let expected =
            [(r#""a\"""#, r#""}\\""#), (r#""b""#, r#"[1,{"c":"]"}]"#), (r#""d""#, "-1.5e3"), (r#""e""#, "null")];
        assert_eq!(members(json).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn damaged_text_ends_the_items() {
        for json in ["", "é", r#"{"a"#, r#"{"a\"#, r#"{"a\é":[["#, r#"[{"é"#] {
            assert!(items(json).count() <= 2, "{json}");
        }
    }
}
