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
