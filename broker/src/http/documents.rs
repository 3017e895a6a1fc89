//! Active documents over HTTP.

use axum::{
    Json,
    extract::{Path, State, rejection::PathRejection},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};
use tidings_model::document::{Command, Definition, Reply};

use super::{
    Need, Problem, Route, Shared,
    request::{Document, Name},
};
use crate::views;

pub(super) fn routes() -> Vec<Route> {
    let list = async |State(node): Shared| Json(json!({"documents": views::list_documents(&node).await}));
    let show = async |node: Shared, name: Name| answer(node, name, Command::Get).await;
    let delete = async |node: Shared, name: Name| answer(node, name, Command::Delete).await;
    vec![
        Route::get("/v1/documents", Need::Admin, list),
        Route::get("/v1/documents/{name}", Need::Admin, show),
        Route::put("/v1/documents/{name}", Need::Admin, put),
        Route::delete("/v1/documents/{name}", Need::Admin, delete),
        Route::get("/v1/documents/{name}/instances/{*key}", Need::Admin, instance),
    ]
}

async fn put(node: Shared, name: Name, body: Document<Value>) -> Result<Response, Problem> {
    answer(node, name, Command::Put(body.with_only(&Definition::MEMBERS)?)).await
}

async fn instance(node: Shared, path: Result<Path<(String, String)>, PathRejection>) -> Result<Response, Problem> {
    let Path((name, key)) = path.map_err(|rejection| Problem::invalid(rejection.body_text()))?;
    answer(node, Name(name), Command::Instance(key)).await
}

async fn answer(State(node): Shared, Name(name): Name, command: Command) -> Result<Response, Problem> {
    Ok(match views::call(&node, &name, command).await? {
        Reply::Info(info) => Json(info).into_response(),
        Reply::Created(info) => (StatusCode::CREATED, Json(info)).into_response(),
        Reply::Deleted => StatusCode::NO_CONTENT.into_response(),
        Reply::Instance(instance) => Json(instance).into_response(),
    })
}
