//! The commonest refusals, in a form that `map_err` takes.

use std::fmt::Display;

use tidings_model::{Refusal, RefusalCode};

pub(crate) fn invalid(detail: impl Display) -> Refusal {
    Refusal::new(RefusalCode::Invalid, detail)
}

pub(crate) fn conflict(detail: impl Display) -> Refusal {
    Refusal::new(RefusalCode::Conflict, detail)
}

pub(crate) fn unavailable(detail: impl Display) -> Refusal {
    Refusal::new(RefusalCode::Unavailable, detail)
}

/// Refuses to make a `kind` of thing that no URL could name: browsers and HTTP libraries fold these out of a path.
pub(crate) fn refuse_dots(kind: &str, name: &str) -> Result<(), Refusal> {
    if matches!(name, "." | "..") {
        return Err(invalid(format!("a {kind} cannot be named {name:?}, which has another meaning in a URL")));
    }
    Ok(())
}
