//! Why Turtle or SPARQL was refused.

use std::fmt;

/// The most characters of the user's text that a message repeats.
const QUOTED: usize = 200;

/// A refusal. It displays its cause, after the line and column if it has a place.
#[derive(Clone, Debug, thiserror::Error)]
pub struct Error {
    cause: String,
    place: Option<Place>,
}

#[derive(Clone, Copy, Debug)]
struct Place {
    line: usize,
    column: usize,
}

impl Error {
    pub(crate) fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), place: None }
    }

    pub(crate) fn at(text: &str, offset: usize, cause: impl Into<String>) -> Self {
        let before = &text[..text.floor_char_boundary(offset)];
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        Self { cause: cause.into(), place: Some(Place { line, column }) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(Place { line, column }) = self.place {
            write!(f, "line {line}, column {column}: ")?;
        }
        f.write_str(&self.cause)
    }
}

/// `text` as a message may repeat it: short, and free of control characters.
pub(crate) fn brief(text: impl fmt::Display) -> String {
    let text = text.to_string();
    let shown = text.chars().take(QUOTED).map(|c| if c.is_control() { ' ' } else { c });
    shown.chain(text.chars().nth(QUOTED).map(|_| '…')).collect()
}
