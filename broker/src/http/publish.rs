//! Publishing over HTTP.

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, HeaderName, StatusCode, header},
};
use serde::Deserialize;
use tidings_model::{Receipt, SourceName, input::Format, wire::IdempotencyKey};

use super::{
    Caller, Problem, Shared,
    request::{self, Body, Name, Parameters},
};
use crate::publish::Publish;

const IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Publishing {
    source: Option<SourceName>,
}

pub(super) async fn publish(
    State(node): Shared,
    caller: Caller,
    Name(type_name): Name,
    Parameters(Publishing { source }): Parameters<Publishing>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Receipt>, Problem> {
    caller.rights()?.publish(&type_name, source.as_ref())?;
    let key = request::text(&headers, &IDEMPOTENCY_KEY)?.map(|key| IdempotencyKey::Named(key.into()));
    let publish =
        Publish { type_name, source, key, format: Some(format(&headers, &body.bytes)?), events: body.bytes.clone() };
    Ok(Json(publish.accept(&node).await?.synced().await?))
}

pub(super) fn format(headers: &HeaderMap, body: &[u8]) -> Result<Format, Problem> {
    let media_type = request::media_types(headers, header::CONTENT_TYPE).next().unwrap_or_default();
    crate::publish::format(&media_type, body).map_err(|detail| Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail))
}
