//! The parts of a request, each refused as a [`Problem`] that says what is wrong with it.

use std::{sync::Arc, time::Duration};

use axum::{
    body::HttpBody,
    extract::{FromRequest, FromRequestParts, Path, Query, Request},
    http::{HeaderMap, HeaderName, StatusCode, header, request::Parts},
};
use bytes::Bytes;
use futures_util::StreamExt;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tidings_model::{Refusal, RefusalCode, suggest};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::Instant,
};

use super::Problem;
use crate::{Limits, server::Seat};

const SMALL_BODY_BYTES: usize = 1 << 20;
/// The room for all bodies that are not small. Each takes its whole length at once, so none waits with a part.
static LARGE_BODIES: Semaphore = Semaphore::const_new(LARGE_BODIES_BYTES);
const LARGE_BODIES_BYTES: usize = 128 << 20;
/// Slow senders may hold the room for long, so the others are told to come again.
const LONGEST_WAIT: Duration = Duration::from_mins(1);
/// A body may fall behind this rate by no more than it may pause.
const LEAST_BYTES_A_SECOND: f64 = 16_384.0;

/// The one variable of a route's path.
pub(super) struct Name(pub(super) String);

/// The query string. Its types refuse unknown names, so that a misspelt `filter` cannot select everything.
pub(super) struct Parameters<T>(pub(super) T);

/// A large body holds its turn until the handler is done with it.
pub(super) struct Body {
    pub(super) bytes: Bytes,
    _turn: Option<SemaphorePermit<'static>>,
}

/// A body of JSON, whatever its media type says. An empty one is an empty object.
pub(super) struct Document<T>(pub(super) T);

impl<S: Sync, T: DeserializeOwned> FromRequest<S> for Document<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Result<Self, Problem> {
        let body = Body::from_request(request, state).await?;
        let json = body.bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&body.bytes).trim_ascii();
        serde_json::from_slice(if json.is_empty() { b"{}" } else { json }).map(Self).map_err(bad_body)
    }
}

impl Document<Value> {
    /// Reads a type that the native protocol shares, and which therefore ignores members that it does not know.
    pub(super) fn with_only<T: DeserializeOwned>(self, members: &[&str]) -> Result<T, Problem> {
        let Value::Object(mut object) = self.0 else { return Err(bad_body("it is not a JSON object")) };
        if let Some(unknown) = object.keys().find(|name| !members.contains(&name.as_str())) {
            let hint = suggest(unknown, members.iter().copied())
                .map_or_else(|| format!("it may have {}", members.join(", ")), |name| format!("did you mean {name}?"));
            return Err(bad_body(format!("unknown member {unknown:?}; {hint}")));
        }
        object.retain(|_, value| !value.is_null());
        serde_json::from_value(Value::Object(object)).map_err(bad_body)
    }
}

fn bad_body(cause: impl std::fmt::Display) -> Problem {
    Problem::invalid(format!("bad body: {cause}"))
}

impl<S: Send + Sync> FromRequestParts<S> for Name {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let path = Path::from_request_parts(parts, state).await;
        path.map(|Path(name)| Self(name)).map_err(|rejection| Problem::invalid(rejection.body_text()))
    }
}

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Parameters<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        Query::try_from_uri(&parts.uri).map(|Query(parameters)| Self(parameters)).map_err(|rejection| {
            let text = rejection.body_text();
            Problem::invalid(format!("bad parameter {}", text.split_once(": ").map_or(&*text, |(_, cause)| cause)))
        })
    }
}

impl<S: Sync> FromRequest<S> for Body {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Result<Self, Problem> {
        if text(request.headers(), &header::CONTENT_ENCODING)?.is_some_and(|encoding| encoding != "identity") {
            return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "send the body without Content-Encoding"));
        }
        let limits = request.extensions().get::<Arc<Seat>>().map_or_else(Limits::default, |seat| *seat.limits());
        let Limits { body_bytes: most, request_timeout: pause, .. } = limits;
        let too_large = || {
            let size = if most % (1 << 20) == 0 { format!("{} MiB", most >> 20) } else { format!("{most} bytes") };
            let detail = format!("a body has at most {size}; `tidings publish` takes files of any size");
            Refusal::new(RefusalCode::TooLarge, detail)
        };
        if request.body().size_hint().lower() > most as u64 {
            return Err(too_large().into());
        }
        let length = request.body().size_hint().exact().map_or(most, |length| length as usize);
        let stalled = |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the body stopped arriving, or comes too slowly");
        let (mut chunks, mut body, mut turn) = (request.into_body().into_data_stream(), Vec::new(), None);
        let mut deadline = Instant::now() + pause;
        while let Some(chunk) = tokio::time::timeout_at(deadline, chunks.next()).await.map_err(stalled)? {
            let chunk = chunk.map_err(|error| Problem::invalid(format!("cannot read the body: {error}")))?;
            let earned = Duration::from_secs_f64(chunk.len() as f64 / LEAST_BYTES_A_SECOND);
            deadline = (deadline + earned).min(Instant::now() + pause);
            body.extend_from_slice(&chunk);
            if body.len() > most {
                return Err(too_large().into());
            }
            if body.len() > SMALL_BODY_BYTES && turn.is_none() {
                let room = LARGE_BODIES.acquire_many(length.min(LARGE_BODIES_BYTES) as u32);
                let busy = |_| Refusal::new(RefusalCode::Unavailable, "other large bodies are arriving; try again");
                turn = tokio::time::timeout(LONGEST_WAIT, room).await.map_err(busy)?.ok();
                deadline = Instant::now() + pause;
            }
        }
        Ok(Self { bytes: body.into(), _turn: turn })
    }
}

/// A header's value.
pub(super) fn text<'a>(headers: &'a HeaderMap, name: &HeaderName) -> Result<Option<&'a str>, Problem> {
    let value = headers.get(name).map(|value| str::from_utf8(value.as_bytes()));
    value.transpose().map_err(|_| Problem::invalid(format!("the header {name} is not UTF-8")))
}

/// The media types that a header lists, in lower case and without their parameters.
pub(super) fn media_types(headers: &HeaderMap, name: HeaderName) -> impl Iterator<Item = String> {
    let listed = headers.get_all(name).into_iter().flat_map(|value| value.to_str().unwrap_or_default().split(','));
    listed.map(|one| one.split(';').next().unwrap_or_default().trim().to_ascii_lowercase())
}
