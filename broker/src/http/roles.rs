//! Roles over HTTP, and what the broker makes of a request's token.

use axum::{Json, extract::State, http::StatusCode};
use serde_json::{Value, json};

use super::{
    Caller, Need, Problem, Route, Shared,
    request::{Document, Name},
};
use crate::access::{
    Role,
    roles::{self, Named},
};

pub(super) fn routes() -> Vec<Route> {
    let list = async |State(node): Shared| Json(json!({"roles": roles::list(&node).await}));
    vec![
        Route::get("/v1/whoami", Need::Token, whoami),
        Route::get("/v1/roles", Need::Admin, list),
        Route::get("/v1/roles/{name}", Need::Admin, show),
        Route::put("/v1/roles/{name}", Need::Admin, put),
        Route::delete("/v1/roles/{name}", Need::Admin, delete),
    ]
}

async fn whoami(State(node): Shared, caller: Caller) -> Result<Json<Value>, Problem> {
    Ok(Json(json!({
        "secured": node.access.is_secured(),
        "admin": caller.rights()?.is_admin(),
        "subject": caller.subject(),
        "roles": caller.roles(),
        "expires": caller.expires(),
    })))
}

async fn show(State(node): Shared, Name(name): Name) -> Result<Json<Named>, Problem> {
    Ok(Json(roles::get(&node, name).await?))
}

async fn put(
    State(node): Shared,
    Name(name): Name,
    mut body: Document<Value>,
) -> Result<(StatusCode, Json<Named>), Problem> {
    // The answer to a `GET` can be edited and put back.
    if let Some(members) = body.0.as_object_mut() {
        members.remove("name");
    }
    let (is_new, named) = roles::put(&node, name, body.with_only(&Role::MEMBERS)?).await?;
    Ok((if is_new { StatusCode::CREATED } else { StatusCode::OK }, Json(named)))
}

async fn delete(State(node): Shared, Name(name): Name) -> Result<StatusCode, Problem> {
    roles::delete(&node, name).await?;
    Ok(StatusCode::NO_CONTENT)
}
