//! Views and queries over HTTP.

use std::convert::Infallible;

use axum::{
    Json,
    body::Body,
    extract::State,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tidings_model::{
    Effect, Notice, record,
    view::{Command, Definition, Reply},
};

use super::{
    Caller, Need, Problem, Route, Shared,
    request::{Document, Name},
    stream::{ACCEL_BUFFERING, KEEP_ALIVE},
};
use crate::views::{self, Told};

#[derive(Deserialize)]
struct Asking {
    #[serde(flatten)]
    definition: Definition,
    #[serde(default)]
    follow: bool,
}

pub(super) fn routes() -> Vec<Route> {
    let list = async |State(node): Shared| Json(json!({"views": views::list(&node).await}));
    let show = async |node: Shared, name: Name| answer(node, name, Command::Get).await;
    let delete = async |node: Shared, name: Name| answer(node, name, Command::Delete).await;
    vec![
        Route::get("/v1/views", Need::Admin, list),
        Route::get("/v1/views/{name}", Need::Admin, show),
        Route::put("/v1/views/{name}", Need::Admin, put),
        Route::delete("/v1/views/{name}", Need::Admin, delete),
        Route::post("/v1/query", Need::Token, query).streaming(),
    ]
}

async fn put(node: Shared, name: Name, body: Document<Value>) -> Result<Response, Problem> {
    answer(node, name, Command::Put(body.with_only(&Definition::MEMBERS)?)).await
}

async fn answer(State(node): Shared, Name(name): Name, command: Command) -> Result<Response, Problem> {
    Ok(match views::call(&node, &name, command).await? {
        Reply::Info(info) => Json(info).into_response(),
        Reply::Created(info) => (StatusCode::CREATED, Json(info)).into_response(),
        Reply::Deleted => StatusCode::NO_CONTENT.into_response(),
    })
}

/// The headers are sent once the query is in force. The last line says whether its answer is whole.
async fn query(State(node): Shared, caller: Caller, body: Document<Value>) -> Result<Response, Problem> {
    let Asking { definition, follow } = body.with_only(&[&Definition::MEMBERS[..], &["follow"]].concat())?;
    let (_, mut answer) = views::ask(&node, definition, follow, caller.rights()?).await?;
    let lines = async_stream::stream! {
        let mut ended = std::pin::pin!(caller.ended());
        let last = loop {
            let told = tokio::select! {
                biased;
                refusal = &mut ended => Ok(Some(Err(refusal))),
                told = tokio::time::timeout(KEEP_ALIVE, answer.next()) => told,
            };
            yield match told {
                Err(_) => b"\n".to_vec(),
                Ok(Some(Ok(Told::Rows(records)))) => rows(&records),
                Ok(Some(Ok(Told::Notice(notice)))) => line(&notice),
                Ok(Some(Ok(Told::Late(count)))) => line(&json!({"notice": "late", "count": count})),
                Ok(Some(Err(refusal))) => break line(&Notice::fatal(refusal, None)),
                Ok(None) => break line(&json!({"notice": "done"})),
            };
        };
        yield last;
    };
    let headers =
        [(header::CONTENT_TYPE, "application/x-ndjson"), (header::CACHE_CONTROL, "no-store"), (ACCEL_BUFFERING, "no")];
    Ok((headers, Body::from_stream(lines.map(Ok::<_, Infallible>))).into_response())
}

fn rows(records: &[u8]) -> Vec<u8> {
    let mut lines = Vec::with_capacity(records.len());
    for (record, _) in record::records(records).flatten() {
        lines.extend_from_slice(match record.effect {
            Effect::Upsert => br#"{"row":"#,
            Effect::Retract => br#"{"removed":"#,
            Effect::Reset => br#"{"reset":"#,
        });
        // Only a json value has line breaks, and only between its tokens.
        lines.extend(record.data.iter().map(|byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { *byte }));
        lines.extend_from_slice(b"}\n");
    }
    lines
}

fn line(notice: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(notice).expect("a notice is plain data");
    line.push(b'\n');
    line
}
