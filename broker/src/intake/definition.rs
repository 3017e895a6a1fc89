//! What a pulled source's definition may say.

use std::time::Duration;

use tidings_bridge::{amqp::Address, web};
use tidings_model::{
    Refusal, Span,
    intake::{Definition, Origin},
};

use crate::refusal::invalid;

pub(super) const MAX_PREFETCH: u32 = 10_000;
const WINDOWS: (Span, Span) = (Span::from_secs(1), Span::from_secs(7 * 24 * 3600));
const POLLING: (Span, Span) = (Span(Duration::from_millis(10)), Span::from_secs(24 * 3600));

/// A hidden URL from metadata passes, since only the source's home can [restore](restore_secrets) it.
pub(super) fn check(definition: &Definition) -> Result<(), Refusal> {
    within("dedup_window", definition.dedup_window, WINDOWS)?;
    within("max_dead_letters", definition.max_dead_letters, (0, Definition::MAX_DEAD_LETTERS))?;
    match &definition.origin {
        origin if definition.from_metadata && origin.url().is_hidden() => {}
        Origin::Amqp { url, .. } => drop(Address::parse(url).map_err(invalid)?),
        Origin::Http { url, headers, .. } | Origin::Sse { url, headers, .. } => {
            web::check(url, headers).map_err(invalid)?;
        }
    }
    match &definition.origin {
        Origin::Amqp { queue, prefetch, .. } => {
            check_name("a queue's", queue).and(within("prefetch", *prefetch, (1, MAX_PREFETCH)))
        }
        Origin::Http { every, .. } => within("every", *every, POLLING),
        Origin::Sse { event, .. } => event.as_ref().map_or(Ok(()), |name| check_name("an event's", name)),
    }
}

/// Puts back the secrets that were hidden when metadata was read. None follows the source to another URL.
pub(super) fn restore_secrets(definition: &mut Definition, old: Option<Definition>) -> Result<(), Refusal> {
    if let Some(mut old) = old.filter(|_| definition.from_metadata) {
        let ((url, headers), (old_url, old_headers)) = (definition.origin.secrets_mut(), old.origin.secrets_mut());
        if *url == old_url.hidden_url() && url.is_hidden() {
            url.clone_from(old_url);
        }
        let kept: Vec<_> = old_headers.filter(|_| *url == *old_url).collect();
        for (name, value) in headers.filter(|(_, value)| value.is_hidden()) {
            if let Some((_, old_value)) = kept.iter().find(|(old_name, _)| *old_name == name) {
                value.clone_from(old_value);
            }
        }
    }
    let is_hidden = {
        let (url, mut headers) = definition.origin.secrets_mut();
        url.is_hidden() || headers.any(|(_, value)| value.is_hidden())
    };
    if is_hidden {
        return Err(invalid("the URL or a header has *** where a listing hid a secret; give the secret itself"));
    }
    check(definition)
}

pub(super) fn within<T: PartialOrd + std::fmt::Display>(what: &str, value: T, range: (T, T)) -> Result<(), Refusal> {
    let (least, most) = range;
    if least <= value && value <= most {
        return Ok(());
    }
    Err(invalid(format!("{what} is from {least} to {most}, not {value}")))
}

fn check_name(whose: &str, name: &str) -> Result<(), Refusal> {
    if (1..=255).contains(&name.len()) && !name.contains(char::is_control) {
        return Ok(());
    }
    Err(invalid(format!("{whose} name has 1 to 255 bytes and no control characters")))
}
