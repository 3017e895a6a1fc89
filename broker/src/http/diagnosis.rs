//! The routes that look at the whole network and change nothing: a trace of events, and a plan of changes.

use axum::{Json, extract::State};

use super::{
    Need, Problem, Route, Shared,
    request::{Document, Name, Parameters},
};
use crate::{
    plan::{self, Plan, Wanted},
    trace::{self, Asking, Trace},
};

pub(super) fn routes() -> Vec<Route> {
    vec![Route::get("/v1/types/{type}/trace", Need::Admin, trace), Route::post("/v1/plan", Need::Admin, plan)]
}

async fn trace(
    State(node): Shared,
    Name(name): Name,
    Parameters(asking): Parameters<Asking>,
) -> Result<Json<Trace>, Problem> {
    Ok(Json(trace::trace(&node, name, asking).await?))
}

async fn plan(State(node): Shared, Document(wanted): Document<Wanted>) -> Result<Json<Plan>, Problem> {
    Ok(Json(plan::plan(&node, wanted).await?))
}
