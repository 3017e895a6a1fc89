//! Subscribing over HTTP. The headers are sent once the subscription is in force.

use std::{io, time::Duration};

use axum::{
    body::Body,
    extract::State,
    http::{HeaderMap, HeaderName, header},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures_util::StreamExt;
use serde::Deserialize;
use tidings_model::{Mode, Notice, Numbers, OnGap, Start, Until, wire::Subscribe};

use super::{
    Caller, Problem, Shared,
    render::{Encoding, Framing, Renderer},
    request::{self, Name, Parameters},
};
use crate::{delivery::Step, latest};

const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
/// Asks nginx not to hold events back.
pub(super) const ACCEL_BUFFERING: HeaderName = HeaderName::from_static("x-accel-buffering");
/// A silent stream says something this often, so that proxies keep it and a vanished client is noticed.
pub(super) const KEEP_ALIVE: Duration = Duration::from_secs(15);

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Subscribing {
    filter: Option<String>,
    from: Option<Start>,
    mode: Mode,
    until: Option<Until>,
    on_gap: OnGap,
    wait: bool,
    numbers: Numbers,
    format: Encoding,
    cursors: bool,
}

/// For a filter that is too long for a URL: it is the body.
pub(super) async fn subscribe_with_body(
    node: Shared,
    caller: Caller,
    type_name: Name,
    Parameters(mut parameters): Parameters<Subscribing>,
    headers: HeaderMap,
    body: request::Body,
) -> Result<Response, Problem> {
    let filter = str::from_utf8(&body.bytes).map_err(|_| Problem::invalid("the filter in the body is not UTF-8"))?;
    if filter.trim().is_empty() || parameters.filter.replace(filter.into()).is_some() {
        return Err(Problem::invalid("this route takes its filter as the body, and only there"));
    }
    subscribe(node, caller, type_name, Parameters(parameters), headers).await
}

pub(super) async fn subscribe(
    State(node): Shared,
    caller: Caller,
    Name(type_name): Name,
    Parameters(parameters): Parameters<Subscribing>,
    headers: HeaderMap,
) -> Result<Response, Problem> {
    let Subscribing { filter, from, mode, until, on_gap, wait, numbers, format, cursors } = parameters;
    let lines = request::media_types(&headers, header::ACCEPT)
        .find(|accepted| accepted == "text/event-stream" || accepted.ends_with("ndjson") || accepted.ends_with("jsonl"))
        .is_some_and(|accepted| accepted != "text/event-stream");
    if lines && format == Encoding::Xml {
        return Err(Problem::invalid("format=xml needs server-sent events, since the lines of NDJSON are JSON"));
    }
    let from = match request::text(&headers, &LAST_EVENT_ID)?.filter(|id| !id.is_empty()) {
        Some(id) => Start::Cursor(id.parse().map_err(|error| Problem::invalid(format!("Last-Event-ID: {error}")))?),
        None => from.unwrap_or(mode.start()),
    };
    let sight = caller.rights()?.sight(&node, &type_name).await?;
    let request = Subscribe { type_name, filter, from, until, on_gap, wait, mode };
    let mut subscription = latest::open_for_client(&node, request, sight).await?;

    let framing = if lines { Framing::Lines { cursors } } else { Framing::ServerSent };
    let mut renderer = Renderer::new(framing, format, (mode, numbers), subscription.cursor().clone());
    let body = async_stream::try_stream! {
        let (mut ended, mut has_ended) = (std::pin::pin!(caller.ended()), false);
        while !has_ended {
            let mut next = std::pin::pin!(async {
                tokio::select! {
                    biased;
                    refusal = &mut ended => (Some(Step::Notice(Notice::fatal(refusal, None))), true),
                    step = subscription.next() => (step, false),
                }
            });
            let (mut step, is_last) = loop {
                let waited = node.stopping.run_until_cancelled(tokio::time::timeout(KEEP_ALIVE, &mut next)).await;
                // Breaking off tells the client that this is not the end of what it asked for.
                match waited.ok_or_else(|| io::Error::other("the broker is stopping"))? {
                    Ok(next) => break next,
                    Err(_) => yield renderer.keep_alive(),
                }
            };
            has_ended = is_last || step.is_none();
            while let Some(unrendered) = step {
                let (chunk, rest) = renderer.render(&node, unrendered).map_err(io::Error::other)?;
                step = rest;
                yield chunk;
            }
        }
    };
    let content_type = if lines { "application/x-ndjson" } else { "text/event-stream" };
    let headers = [(header::CONTENT_TYPE, content_type), (header::CACHE_CONTROL, "no-store"), (ACCEL_BUFFERING, "no")];
    Ok((headers, Body::from_stream(body.map(|chunk: io::Result<Bytes>| chunk))).into_response())
}
