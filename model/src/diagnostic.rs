//! The parts of a message about a user's text: an excerpt with a caret, a bounded quotation and a suggestion.
//! Whatever the text holds, the message stays short and free of control characters.

use std::ops::Range;

/// The characters shown on each side of a caret.
const CONTEXT: usize = 48;
/// The most characters of a value that a message repeats.
const QUOTED: usize = 60;

/// The name in `known` that `wrong` was most likely meant to be, for a "did you mean".
pub fn suggest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    if wrong.len() > 300 {
        return None;
    }
    let wrong = fold(wrong);
    let allowed = wrong.chars().count().div_ceil(3).min(3);
    known
        .into_iter()
        .map(|name| (name, fold(name)))
        .filter(|(_, folded)| folded.chars().count().abs_diff(wrong.chars().count()) <= allowed)
        .map(|(name, folded)| (name, strsim::osa_distance(&wrong, &folded)))
        .filter(|&(_, distance)| distance <= allowed && distance < wrong.chars().count().max(1))
        .min_by_key(|&(_, distance)| distance)
        .map(|(name, _)| name)
}

/// A name without its letter case and word separators.
pub(crate) fn fold(name: &str) -> String {
    name.chars().filter(|c| !c.is_whitespace() && !matches!(c, '_' | '-')).flat_map(char::to_lowercase).collect()
}

/// `text` in double quotes, escaped, and cut short if it is long.
pub(crate) fn quote(text: &str) -> String {
    match text.char_indices().nth(QUOTED) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// `message`, then the part of `text` around `span`, then carets under the span and `hint`.
pub(crate) fn point_at(message: &str, text: &str, span: Range<usize>, hint: &str) -> String {
    let start = text.floor_char_boundary(span.start);
    let end = text.floor_char_boundary(span.end).max(start);
    let shown = |c: char| if c.is_control() { ' ' } else { c };
    let mut before: Vec<char> = text[..start].chars().rev().take(CONTEXT + 1).map(shown).collect();
    if let Some(cut) = before.get_mut(CONTEXT) {
        *cut = '…';
    }
    let marked = text[start..end].chars().take(CONTEXT).count();
    let mut rest: Vec<char> = text[start..].chars().take(marked + CONTEXT + 1).map(shown).collect();
    if let Some(cut) = rest.get_mut(marked + CONTEXT) {
        *cut = '…';
    }
    let line: String = before.iter().rev().chain(&rest).collect();
    let carets = format!("{}{} {hint}", " ".repeat(before.len()), "^".repeat(marked.max(1)));
    format!("{message}\n  {}\n  {}", line.trim_end(), carets.trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_near_name_is_suggested_and_a_far_one_is_not() {
        let known = ["productId", "unitsInStock", "n"];
        assert_eq!(suggest("unitsInStok", known), Some("unitsInStock"));
        assert_eq!(suggest("product_id", known), Some("productId"));
        assert_eq!(suggest("price", known), None);
        assert_eq!(suggest("x", known), None);
    }

    #[test]
    fn a_caret_stays_under_its_word_in_a_long_text() {
        let text = format!("{}\nwrong {}", "é".repeat(500), "z".repeat(500));
        let message = point_at("m", &text, 1001..1006, "hint");
        let lines: Vec<&str> = message.lines().collect();
        let column = lines[2].find('^').unwrap();
        assert_eq!(lines[1].chars().skip(column).take(5).collect::<String>(), "wrong");
        assert!(lines[2].ends_with(" ^^^^^ hint") && message.len() < 300, "{message}");
    }
}
