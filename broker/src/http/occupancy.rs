//! A client's request keeps its connection busy, and so does the stream or native session that it begins.

use std::sync::Arc;

use axum::{
    Extension,
    body::{Body, HttpBody},
    extract::Request,
    http::header,
    middleware::Next,
    response::{IntoResponse, Response},
};
use futures_util::StreamExt;

use super::Problem;
use crate::{network, server::Seat};

/// What a broker answers though it has its most clients.
const ALWAYS_SERVED: [&str; 4] = ["/healthz", "/readyz", "/metrics", network::PATH];

pub(super) async fn guard(Extension(seat): Extension<Arc<Seat>>, mut request: Request, next: Next) -> Response {
    if ALWAYS_SERVED.contains(&request.uri().path()) {
        return next.run(request).await;
    }
    let busy = match seat.occupy() {
        Ok(busy) => Arc::new(busy),
        Err(full) => return ([(header::CONNECTION, "close")], Problem::from(full)).into_response(),
    };
    // An upgrade keeps its request.
    request.extensions_mut().insert(busy.clone());
    let response = next.run(request).await;
    if response.body().size_hint().exact().is_some() {
        return response;
    }
    let keep_busy = move |chunk| {
        let _until_the_stream_ends = &busy;
        chunk
    };
    response.map(|body| Body::from_stream(body.into_data_stream().map(keep_busy)))
}
