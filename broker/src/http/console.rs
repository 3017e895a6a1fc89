//! The console's files, and the routes that are there for its sake.

use axum::{
    Json,
    extract::State,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Need, Problem, Route, Shared,
    request::{Document, Name},
};
use crate::console;

/// A page runs its own files and speaks to its own broker. It cannot be framed, or turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Checking {
    #[serde(default)]
    filter: String,
}

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/", Need::Nothing, async || serve("text/html; charset=utf-8", console::PAGE)),
        Route::get("/console/{*file}", Need::Nothing, file),
        Route::get("/v1/console/overview", Need::Admin, overview),
        Route::post("/v1/console/rules", Need::Admin, rules),
        Route::post("/v1/types/{type}/check", Need::Admin, check),
    ]
}

async fn file(Name(name): Name) -> Result<Response, Problem> {
    let missing = || Problem::new(StatusCode::NOT_FOUND, format!("the console has no file {name:?}"));
    console::file(&name).map(|(media_type, text)| serve(media_type, text)).ok_or_else(missing)
}

fn serve(media_type: &'static str, text: &'static str) -> Response {
    let headers = [
        (header::CONTENT_TYPE, media_type),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    (headers, text).into_response()
}

async fn overview(State(node): Shared) -> Json<Value> {
    Json(console::overview(&node).await)
}

async fn rules(Document(request): Document<console::Editing>) -> Result<Json<Value>, Problem> {
    Ok(Json(console::edit(request).await?))
}

async fn check(State(node): Shared, Name(name): Name, body: Document<Checking>) -> Result<Json<Value>, Problem> {
    let mistake = console::check(&node, name, body.0.filter).await?;
    Ok(Json(json!({ "valid": mistake.is_none(), "detail": mistake })))
}
