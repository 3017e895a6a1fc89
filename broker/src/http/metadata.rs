//! Sources' metadata as Turtle, and the SPARQL 1.1 protocol.

use std::sync::Arc;

use axum::{
    Json,
    extract::State,
    http::{HeaderMap, StatusCode, Uri, header},
    response::{IntoResponse, Response},
};
use percent_encoding::percent_decode;
use serde_json::json;

use super::{
    Need, Problem, Route, Shared,
    request::{Body, Name, media_types},
};
use crate::{metadata, node::Node};

const FORM: &str = "application/x-www-form-urlencoded";
const QUERY: &str = "application/sparql-query";
const UPDATE: &str = "application/sparql-update";

enum Operation {
    Query(Vec<u8>),
    Update(Vec<u8>),
}

pub(super) fn routes() -> Vec<Route> {
    vec![
        Route::get("/v1/sources/{name}/metadata", Need::Admin, show),
        Route::put("/v1/sources/{name}/metadata", Need::Admin, put),
        Route::delete("/v1/sources/{name}/metadata", Need::Admin, delete),
        Route::get("/v1/sparql", Need::Admin, sparql_get),
        Route::post("/v1/sparql", Need::Admin, sparql_post),
    ]
}

async fn show(State(node): Shared, Name(name): Name) -> Result<Response, Problem> {
    Ok(document("text/turtle", metadata::get(&node, &name).await?))
}

async fn put(State(node): Shared, Name(name): Name, body: Body) -> Result<Response, Problem> {
    let (is_new, triples) = metadata::put(&node, &name, body.bytes.clone()).await?;
    let status = if is_new { StatusCode::CREATED } else { StatusCode::OK };
    Ok((status, Json(json!({"source": name, "triples": triples}))).into_response())
}

async fn delete(State(node): Shared, Name(name): Name) -> Result<StatusCode, Problem> {
    metadata::delete(&node, &name).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn sparql_get(State(node): Shared, uri: Uri, headers: HeaderMap) -> Result<Response, Problem> {
    let operations = operations(uri.query().unwrap_or_default().as_bytes())?;
    if operations.iter().any(|operation| matches!(operation, Operation::Update(_))) {
        return Err(Problem::invalid("send an update with POST"));
    }
    carry_out(&node, operations, &headers).await
}

async fn sparql_post(State(node): Shared, uri: Uri, headers: HeaderMap, body: Body) -> Result<Response, Problem> {
    let mut all = operations(uri.query().unwrap_or_default().as_bytes())?;
    let media_type = media_types(&headers, header::CONTENT_TYPE).next();
    match media_type.as_deref() {
        Some(FORM) => all.extend(operations(&body.bytes)?),
        Some(QUERY) => all.push(Operation::Query(body.bytes.to_vec())),
        Some(UPDATE) => all.push(Operation::Update(body.bytes.to_vec())),
        _ => {
            let detail = format!("send Content-Type {QUERY}, {UPDATE} or {FORM}");
            return Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, detail));
        }
    }
    carry_out(&node, all, &headers).await
}

async fn carry_out(node: &Arc<Node>, operations: Vec<Operation>, headers: &HeaderMap) -> Result<Response, Problem> {
    match &operations[..] {
        [Operation::Query(text)] => {
            let (media_type, answer) = metadata::query(node, text, |offered| negotiate(headers, offered)).await?;
            Ok(([(header::VARY, "accept")], document(media_type, answer)).into_response())
        }
        [Operation::Update(text)] => {
            metadata::update(node, text).await?;
            Ok(StatusCode::NO_CONTENT.into_response())
        }
        _ => Err(Problem::invalid("give exactly one query or one update")),
    }
}

/// What a query string or a form asks for.
fn operations(form: &[u8]) -> Result<Vec<Operation>, Problem> {
    let mut operations = Vec::new();
    for field in form.split(|&byte| byte == b'&').filter(|field| !field.is_empty()) {
        let mut halves = field.splitn(2, |&byte| byte == b'=').map(|half| {
            let spaced: Vec<u8> = half.iter().map(|&byte| if byte == b'+' { b' ' } else { byte }).collect();
            percent_decode(&spaced).collect::<Vec<u8>>()
        });
        let (name, value) = (halves.next().unwrap_or_default(), halves.next().unwrap_or_default());
        match &*String::from_utf8_lossy(&name) {
            "query" => operations.push(Operation::Query(value)),
            "update" => operations.push(Operation::Update(value)),
            // Common clients send these beside an Accept header that says the same.
            "format" | "output" | "results" => {}
            "default-graph-uri" | "named-graph-uri" | "using-graph-uri" | "using-named-graph-uri" => {
                if !value.is_empty() {
                    return Err(Problem::invalid("there are no named graphs; use the default graph"));
                }
            }
            other => {
                let shown: String = other.chars().take(40).collect();
                let hint = format!("give query or update, or send SPARQL itself as {QUERY} or {UPDATE}");
                return Err(Problem::invalid(format!("unknown parameter {shown:?}; {hint}")));
            }
        }
    }
    Ok(operations)
}

/// The offered type with the highest weight in `Accept`, where the most specific range counts. The first wins a tie.
fn negotiate(headers: &HeaderMap, offered: &'static [&'static str]) -> Result<&'static str, Problem> {
    let listed = headers.get_all(header::ACCEPT).into_iter().flat_map(|it| it.to_str().unwrap_or_default().split(','));
    let range = |listed: &str| {
        let listed = listed.to_ascii_lowercase();
        let mut parts = listed.split(';').map(str::trim);
        let range = parts.next().filter(|range| !range.is_empty())?.to_owned();
        Some((range, parts.find_map(|part| part.strip_prefix("q=")?.parse::<f32>().ok()).unwrap_or(1.0)))
    };
    let ranges: Vec<(String, f32)> = listed.filter_map(range).collect();
    let weight = |media_type: &str| {
        let family = format!("{}/*", media_type.split('/').next().unwrap_or_default());
        let found = [media_type, &family, "*/*"].into_iter().find_map(|name| ranges.iter().find(|it| it.0 == name));
        found.map_or(if ranges.is_empty() { 1.0 } else { 0.0 }, |(_, weight)| *weight)
    };
    let acceptable = offered.iter().copied().rev().filter(|media_type| weight(media_type) > 0.0);
    acceptable.max_by(|a, b| f32::total_cmp(&weight(a), &weight(b))).ok_or_else(|| {
        Problem::new(StatusCode::NOT_ACCEPTABLE, format!("this query's answer can be {}", offered.join(", ")))
    })
}

fn document(media_type: &str, bytes: Vec<u8>) -> Response {
    let charset = if media_type.starts_with("text/") { "; charset=utf-8" } else { "" };
    ([(header::CONTENT_TYPE, format!("{media_type}{charset}"))], bytes).into_response()
}
