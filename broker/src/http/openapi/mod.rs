//! `/openapi.json`: the API's description in OpenAPI 3.1. Its paths and their security come from the table of routes,
//! and the rest from [`operations`] and [`schemas`].

mod notation;
mod operations;
mod schemas;

use std::sync::LazyLock;

use axum::{http::header, response::IntoResponse};
use serde_json::{Map, Value, json};

use self::{
    notation::{Member, described, object, schema},
    operations::OPERATIONS,
    schemas::SCHEMAS,
};
use super::{Need, Route};

const JSON: &str = "application/json";

/// A media type, and its schema in the [`notation`].
type Content = (&'static str, &'static str);

/// What the table of routes does not say of one.
struct Operation {
    /// The method and the path, as the table has them.
    route: &'static str,
    id: &'static str,
    summary: &'static str,
    query: &'static [Member],
    headers: &'static [Member],
    body: Bodies,
    answer: Bodies,
    /// Those of success.
    statuses: &'static [u16],
}

/// A schema of JSON unless that is empty, and bodies of other kinds.
struct Bodies(&'static str, &'static [Content]);

pub(super) async fn serve() -> impl IntoResponse {
    static DOCUMENT: LazyLock<String> = LazyLock::new(|| document(&super::table()).to_string());
    ([(header::CONTENT_TYPE, JSON)], DOCUMENT.as_str())
}

fn document(routes: &[Route]) -> Value {
    let mut paths = json!({});
    for route in routes {
        paths[route.path.replace("{*", "{")][route.method.as_str().to_lowercase()] = operation(route);
    }
    let named = SCHEMAS.iter().map(|(name, about, members)| (name.to_string(), described(object(members), about)));
    let problem = content(&Bodies("", &[("application/problem+json", "Problem")]));
    json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Tidings",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "A broker of typed events. One that has neither a secret nor an identity provider needs no token.",
        },
        "paths": paths,
        "components": {
            "schemas": named.collect::<Map<_, _>>(),
            "responses": {"Problem": {"description": "The request was refused", "content": problem}},
            "securitySchemes": {
                "token": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"},
                "tokenInUrl": {"type": "apiKey", "in": "query", "name": "access_token"},
            },
        },
    })
}

/// A route that is not described is listed all the same, without a summary.
fn operation(route: &Route) -> Value {
    let mut security = match route.need {
        Need::Nothing => json!([]),
        Need::Admin => json!([{"token": ["admin"]}]),
        Need::Monitor => json!([{"token": ["admin"]}, {"token": ["monitor"]}]),
        Need::Token => json!([{"token": []}]),
    };
    if route.streams {
        security.as_array_mut().into_iter().for_each(|ways| ways.push(json!({"tokenInUrl": []})));
    }
    let tag = route.path.strip_prefix("/v1/").and_then(|rest| rest.split('/').next()).unwrap_or("broker");
    let responses = json!({"default": {"$ref": "#/components/responses/Problem"}});
    let mut written = json!({"tags": [tag], "security": security, "responses": responses});
    let variables = route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let mut parameters: Vec<_> =
        variables.map(|name| parameter("path", (name.trim_start_matches('*'), "string", ""))).collect();

    let name = format!("{} {}", route.method, route.path);
    if let Some(operation) = OPERATIONS.iter().find(|operation| operation.route == name) {
        (written["operationId"], written["summary"]) = (operation.id.into(), operation.summary.into());
        parameters.extend(operation.query.iter().map(|member| parameter("query", *member)));
        parameters.extend(operation.headers.iter().map(|member| parameter("header", *member)));
        if let Some(content) = content(&operation.body) {
            written["requestBody"] = json!({"required": true, "content": content});
        }
        for status in operation.statuses {
            let response = &mut written["responses"][status.to_string()];
            response["description"] = match status {
                101 => "The connection is upgraded",
                201 => "It is new",
                _ => "Done",
            }
            .into();
            if let Some(content) = content(&operation.answer).filter(|_| *status != 204) {
                response["content"] = content;
            }
        }
    }
    written["parameters"] = parameters.into();
    written
}

fn parameter(place: &str, (name, kind, about): Member) -> Value {
    let (required, name) = (!name.ends_with('?'), name.trim_end_matches('?'));
    described(json!({"name": name, "in": place, "required": required, "schema": schema(kind)}), about)
}

fn content(Bodies(json, others): &Bodies) -> Option<Value> {
    let all = Some((JSON, *json)).filter(|_| !json.is_empty()).into_iter().chain(others.iter().copied());
    let content: Map<_, _> = all.map(|(media, kind)| (media.to_owned(), json!({"schema": schema(kind)}))).collect();
    (!content.is_empty()).then(|| content.into())
}

impl Operation {
    /// One that takes nothing, and answers with a 204.
    const fn new(route: &'static str, id: &'static str, summary: &'static str) -> Self {
        let (body, answer) = (Bodies("", &[]), Bodies("", &[]));
        Self { route, id, summary, query: &[], headers: &[], body, answer, statuses: &[204] }
    }

    const fn query(self, query: &'static [Member]) -> Self {
        Self { query, ..self }
    }

    const fn headers(self, headers: &'static [Member]) -> Self {
        Self { headers, ..self }
    }

    const fn takes(self, json: &'static str) -> Self {
        Self { body: Bodies(json, self.body.1), ..self }
    }

    const fn reads(self, others: &'static [Content]) -> Self {
        Self { body: Bodies(self.body.0, others), ..self }
    }

    const fn gives(self, json: &'static str) -> Self {
        Self { answer: Bodies(json, self.answer.1), statuses: &[200], ..self }
    }

    const fn serves(self, others: &'static [Content]) -> Self {
        Self { answer: Bodies(self.answer.0, others), statuses: &[200], ..self }
    }

    const fn creates(self, json: &'static str) -> Self {
        self.gives(json).statuses(&[200, 201])
    }

    const fn statuses(self, statuses: &'static [u16]) -> Self {
        Self { statuses, ..self }
    }
}
