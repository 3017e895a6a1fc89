//! Letter case as a database with a UTF-8 locale of the C library has it: one character for one, whatever surrounds it.
//! The standard library gives Unicode's full mappings, so those that yield several characters are corrected here.

pub(super) fn lower(c: char) -> char {
    // Only İ has a longer mapping, and that starts with its simple one.
    c.to_lowercase().next().unwrap_or(c)
}

pub(super) fn upper(c: char) -> char {
    let later = |distance| char::from_u32(u32::from(c) + distance).unwrap_or(c);
    match (c, c.to_uppercase()) {
        // Greek vowels with an iota below.
        ('\u{1f80}'..='\u{1f87}' | '\u{1f90}'..='\u{1f97}' | '\u{1fa0}'..='\u{1fa7}', _) => later(8),
        ('\u{1fb3}' | '\u{1fc3}' | '\u{1ff3}', _) => later(9),
        (_, mut full) if full.len() == 1 => full.next().unwrap_or(c),
        _ => c,
    }
}

pub(super) fn to_lower(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { text.chars().map(lower).collect() }
}

pub(super) fn to_upper(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_uppercase() } else { text.chars().map(upper).collect() }
}
