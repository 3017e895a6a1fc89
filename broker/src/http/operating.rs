//! The routes of those who run a broker: health, metrics, backups and the API's description.

use std::sync::Arc;

use axum::{
    Extension,
    body::Body,
    extract::{Request, State},
    http::{StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};
use tidings_model::RefusalCode;

use super::{Need, Problem, Route, Shared, openapi, stream::ACCEL_BUFFERING};
use crate::{backup, metrics, readiness, server::Seat};

const READY: &str = "/readyz";

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/healthz", Need::Nothing, async || "ok\n").early(),
        Route::get(READY, Need::Nothing, ready).early(),
        Route::get("/metrics", Need::Monitor, scrape),
        Route::get("/openapi.json", Need::Nothing, openapi::serve),
        Route::get("/v1/backup", Need::Admin, take_backup),
    ]
}

/// Counts the requests that are refused. A probe that is told "not ready" has had its answer.
pub(super) async fn count_refusals(State(node): Shared, request: Request, next: Next) -> Response {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let response = next.run(request).await;
    let status = response.status();
    if status.as_u16() >= 400 && uri.path() != READY {
        // The query may hold a token.
        tracing::debug!(%method, path = uri.path(), status = status.as_u16(), "refused a request");
        node.disk.meters.refused_http.add(match status {
            StatusCode::UNAUTHORIZED => RefusalCode::Unauthorized,
            StatusCode::FORBIDDEN => RefusalCode::Forbidden,
            StatusCode::NOT_FOUND => RefusalCode::NotFound,
            StatusCode::CONFLICT => RefusalCode::Conflict,
            StatusCode::PAYLOAD_TOO_LARGE => RefusalCode::TooLarge,
            StatusCode::SERVICE_UNAVAILABLE => RefusalCode::Unavailable,
            _ => RefusalCode::Invalid,
        });
    }
    response
}

async fn ready(State(node): Shared) -> Result<&'static str, Problem> {
    readiness::check(&node)?;
    Ok("ok\n")
}

async fn scrape(State(node): Shared, Extension(seat): Extension<Arc<Seat>>) -> Response {
    metrics::scrape(&node, &seat).await.into_response()
}

async fn take_backup(State(node): Shared) -> Result<Response, Problem> {
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream"),
        (header::CACHE_CONTROL, "no-store"),
        (ACCEL_BUFFERING, "no"),
    ];
    Ok((headers, Body::from_stream(backup::take(&node).await?)).into_response())
}
