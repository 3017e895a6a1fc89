//! Publishing over HTTP.

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, HeaderName, StatusCode, header},
};
use serde::Deserialize;
use tidings_model::{Receipt, SourceName, input::Format, wire::IdempotencyKey};

use super::{
    Problem, Shared,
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
    Name(type_name): Name,
    Parameters(Publishing { source }): Parameters<Publishing>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Receipt>, Problem> {
    let key = request::text(&headers, &IDEMPOTENCY_KEY)?.map(|key| IdempotencyKey::Named(key.into()));
    let publish =
        Publish { type_name, source, key, format: Some(format(&headers, &body.bytes)?), events: body.bytes.clone() };
    Ok(Json(publish.accept(&node).await?.synced().await?))
}

/// The body's format. Where the header says nothing useful, as `curl -d` leaves it, the body itself tells.
pub(super) fn format(headers: &HeaderMap, body: &[u8]) -> Result<Format, Problem> {
    match request::media_types(headers, header::CONTENT_TYPE).next().unwrap_or_default().as_str() {
        "" | "text/plain" | "application/octet-stream" | "application/x-www-form-urlencoded" => Ok(Format::guess(body)),
        json if json.contains("json") => Ok(Format::Json),
        xml if xml.ends_with("/xml") || xml.ends_with("+xml") => Ok(Format::Xml),
        "text/csv" | "application/csv" | "text/tab-separated-values" | "application/vnd.ms-excel" => Ok(Format::Csv),
        other => Err(Problem::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            format!("cannot read {other:?}; send application/json, application/x-ndjson, text/csv or application/xml"),
        )),
    }
}
