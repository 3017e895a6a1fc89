//! Errors as RFC 9457 problem details.

use std::fmt;

use axum::{
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use tidings_model::{Refusal, RefusalCode};

pub(super) struct Problem {
    status: StatusCode,
    refusal: Refusal,
}

impl Problem {
    /// A problem of HTTP itself.
    pub(super) fn new(status: StatusCode, detail: impl fmt::Display) -> Self {
        let code = match status {
            StatusCode::FORBIDDEN => RefusalCode::Forbidden,
            StatusCode::NOT_FOUND => RefusalCode::NotFound,
            _ => RefusalCode::Invalid,
        };
        Self { status, refusal: Refusal::new(code, detail) }
    }

    pub(super) fn invalid(detail: impl fmt::Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, detail)
    }
}

impl From<Refusal> for Problem {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal.code {
            RefusalCode::Invalid => StatusCode::BAD_REQUEST,
            RefusalCode::Unauthorized => StatusCode::UNAUTHORIZED,
            RefusalCode::Forbidden => StatusCode::FORBIDDEN,
            RefusalCode::NotFound => StatusCode::NOT_FOUND,
            RefusalCode::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            RefusalCode::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::CONFLICT,
        };
        Self { status, refusal }
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        #[derive(Serialize)]
        struct Body {
            title: Option<&'static str>,
            status: u16,
            #[serde(flatten)]
            refusal: Refusal,
        }

        let Self { status, refusal } = self;
        let body = axum::Json(Body { title: status.canonical_reason(), status: status.as_u16(), refusal });
        let challenge = (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (status, [(header::CONTENT_TYPE, "application/problem+json")], challenge, body).into_response()
    }
}
