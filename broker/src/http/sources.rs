//! Listing sources, and defining those that the broker pulls.

use axum::{
    Json,
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tidings_model::{Refusal, RefusalCode, SourceInfo};

use super::{
    Need, Problem, Route, Shared,
    request::{Document, Name, Parameters},
    subscriptions::{Choosing, DEFAULT_PAGE},
};
use crate::{
    intake::{self, Command, Reply},
    listings::source_infos,
};

/// The members of a definition.
const MEMBERS: [&str; 7] = ["type", "amqp", "http", "sse", "on_demand", "dedup_window", "max_dead_letters"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Paging {
    after: Option<u64>,
    limit: Option<u32>,
}

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/v1/sources", Need::Admin, list),
        Route::get("/v1/sources/{name}", Need::Admin, one),
        Route::put("/v1/sources/{name}", Need::Admin, put),
        Route::delete("/v1/sources/{name}", Need::Admin, async |node, name| call(node, name, Command::Delete).await),
        Route::get("/v1/sources/{name}/dead-letters", Need::Admin, dead_letters),
        Route::post("/v1/sources/{name}/redrive", Need::Admin, redrive),
        Route::post("/v1/sources/{name}/discard", Need::Admin, discard),
    ]
}

async fn list(State(node): Shared) -> Json<Value> {
    Json(json!({ "sources": source_infos(&node).await }))
}

async fn one(State(node): Shared, Name(name): Name) -> Result<Json<SourceInfo>, Problem> {
    let found = source_infos(&node).await.into_iter().find(|source| *source.name == name);
    Ok(Json(found.ok_or_else(|| Refusal::new(RefusalCode::NotFound, format!("there is no source {name:?}")))?))
}

async fn put(node: Shared, name: Name, definition: Document<Value>) -> Result<Response, Problem> {
    // The parser's own message would quote a URL that was given in its place, password and all.
    let origins = ["amqp", "http", "sse"].map(|name| &definition.0[name]);
    let origins: Vec<_> = origins.into_iter().filter(|origin| !origin.is_null()).collect();
    if !matches!(origins[..], [origin] if origin.is_object() && origin.get("headers").is_none_or(Value::is_object)) {
        return Err(Problem::invalid(
            r#"a source needs one of "amqp":{"url":…,"queue":…}, "http":{"url":…,"headers":{…}} and "sse":{"url":…,"headers":{…}}"#,
        ));
    }
    call(node, name, Command::Put(definition.with_only(&MEMBERS)?)).await
}

async fn dead_letters(node: Shared, name: Name, Parameters(page): Parameters<Paging>) -> Result<Response, Problem> {
    call(node, name, Command::DeadLetters { after: page.after, limit: page.limit.unwrap_or(DEFAULT_PAGE) }).await
}

async fn redrive(node: Shared, name: Name, Document(body): Document<Choosing>) -> Result<Response, Problem> {
    call(node, name, Command::Redrive(body.choice()?)).await
}

async fn discard(node: Shared, name: Name, Document(body): Document<Choosing>) -> Result<Response, Problem> {
    call(node, name, Command::Discard(body.choice()?)).await
}

async fn call(node: Shared, name: Name, command: Command) -> Result<Response, Problem> {
    Ok(match intake::call(&node, &name.0, command).await? {
        Reply::Defined { created: true } => (StatusCode::CREATED, one(node, name).await?).into_response(),
        Reply::Defined { created: false } => one(node, name).await?.into_response(),
        Reply::Deleted => StatusCode::NO_CONTENT.into_response(),
        Reply::Document(document) => Json(document).into_response(),
    })
}
