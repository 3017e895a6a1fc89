//! Republishers over HTTP.

use axum::{
    Json,
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{
    Need, Problem, Route, Shared,
    request::{Document, Name},
};
use crate::republish::{self, Command, Reply};

pub(super) fn routes() -> Vec<Route> {
    let plain = |command: Command| async move |node, name| call(node, name, command.clone()).await;
    vec![
        Route::get("/v1/republishers", Need::Admin, list),
        Route::get("/v1/republishers/{name}", Need::Admin, plain(Command::Get)),
        Route::put("/v1/republishers/{name}", Need::Admin, put),
        Route::delete("/v1/republishers/{name}", Need::Admin, plain(Command::Delete)),
    ]
}

async fn list(State(node): Shared) -> Json<Value> {
    Json(json!({ "republishers": republish::list(&node).await }))
}

async fn put(node: Shared, name: Name, definition: Document<Value>) -> Result<Response, Problem> {
    call(node, name, Command::Put(definition.with_only(&["type", "filter", "retain"])?)).await
}

async fn call(State(node): Shared, Name(name): Name, command: Command) -> Result<Response, Problem> {
    Ok(match republish::call(&node, &name, command).await? {
        Reply::Created(info) => (StatusCode::CREATED, Json(info)).into_response(),
        Reply::Info(info) => Json(info).into_response(),
        Reply::Done => StatusCode::NO_CONTENT.into_response(),
    })
}
