//! Durable subscriptions over HTTP.

use std::io::Write;

use axum::{
    Json,
    extract::State,
    http::{StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tidings_model::{
    EventId, EventRef, Numbers, Refusal, RefusalCode, Span, Start,
    durable::{Ack, Choice, Command, Definition, Reply},
    record::{self, MalformedRecord},
};

use super::{
    Caller, Need, Problem, Route, Shared,
    request::{Document, Name, Parameters},
};
use crate::durable;

pub(super) const DEFAULT_PAGE: u32 = 100;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Pulling {
    max: Option<u32>,
    #[serde(default)]
    wait: Span,
    #[serde(default)]
    numbers: Numbers,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Acking {
    acks: Vec<Ack>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Extending {
    acks: Vec<Ack>,
    by: Option<Span>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Nacking {
    acks: Vec<Ack>,
    delay: Option<Span>,
    reason: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Seeking {
    to: Start,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Paging {
    after: Option<u64>,
    limit: Option<u32>,
    #[serde(default)]
    numbers: Numbers,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Choosing {
    ids: Option<Vec<EventId>>,
    #[serde(default)]
    all: bool,
}

/// The members of a definition.
const MEMBERS: [&str; 10] =
    ["type", "filter", "from", "ordered", "ack_wait", "max_attempts", "backoff", "on_gap", "wait", "sink"];

/// Those that a `GET` adds. They are ignored, so that its answer can be edited and put back.
const REPORTED: [&str; 10] =
    ["name", "owner", "clashes", "state", "pending", "pending_exact", "in_flight", "dead", "lag_seconds", "last_error"];

pub(super) fn routes() -> Vec<Route> {
    let plain = |command: Command| {
        async move |node, caller, name| call(node, caller, name, command.clone(), Numbers::Plain).await
    };
    vec![
        Route::get("/v1/subscriptions", Need::Token, list),
        Route::get("/v1/subscriptions/{name}", Need::Token, plain(Command::Get)),
        Route::put("/v1/subscriptions/{name}", Need::Token, put),
        Route::delete("/v1/subscriptions/{name}", Need::Token, plain(Command::Delete)),
        Route::post("/v1/subscriptions/{name}/pull", Need::Token, pull),
        post("/v1/subscriptions/{name}/ack", |Acking { acks }| Ok(Command::Ack(acks))),
        post("/v1/subscriptions/{name}/extend", |Extending { acks, by }| Ok(Command::Extend { acks, by })),
        post("/v1/subscriptions/{name}/nack", |Nacking { acks, delay, reason }| {
            Ok(Command::Nack { acks, delay, reason })
        }),
        post("/v1/subscriptions/{name}/release", |Acking { acks }| Ok(Command::Release(acks))),
        post("/v1/subscriptions/{name}/seek", |Seeking { to }| Ok(Command::Seek(to))),
        Route::post("/v1/subscriptions/{name}/pause", Need::Token, plain(Command::Pause(true))),
        Route::post("/v1/subscriptions/{name}/resume", Need::Token, plain(Command::Pause(false))),
        Route::get("/v1/subscriptions/{name}/dead-letters", Need::Token, dead_letters),
        post("/v1/subscriptions/{name}/redrive", |body: Choosing| body.choice().map(Command::Redrive)),
        post("/v1/subscriptions/{name}/discard", |body: Choosing| body.choice().map(Command::Discard)),
    ]
}

/// A route whose body makes one command.
fn post<B: DeserializeOwned + Send + 'static>(path: &'static str, read: fn(B) -> Result<Command, Problem>) -> Route {
    Route::post(path, Need::Token, move |node: Shared, caller: Caller, name: Name, body: Document<B>| {
        let command = read(body.0);
        async move { call(node, caller, name, command?, Numbers::Plain).await }
    })
}

async fn list(State(node): Shared, caller: Caller) -> Result<Json<Value>, Problem> {
    Ok(Json(json!({ "subscriptions": durable::list_as(&node, &caller.rights()?).await })))
}

async fn put(node: Shared, caller: Caller, name: Name, mut definition: Document<Value>) -> Result<Response, Problem> {
    if let Some(members) = definition.0.as_object_mut() {
        members.retain(|name, _| !REPORTED.contains(&name.as_str()));
    }
    let definition: Definition = definition.with_only(&MEMBERS)?;
    call(node, caller, name, Command::Put(definition.into()), Numbers::Plain).await
}

async fn pull(node: Shared, caller: Caller, name: Name, body: Document<Pulling>) -> Result<Response, Problem> {
    let Pulling { max, wait, numbers } = body.0;
    call(node, caller, name, Command::Pull { max: max.unwrap_or(DEFAULT_PAGE), wait }, numbers).await
}

async fn dead_letters(
    node: Shared,
    caller: Caller,
    name: Name,
    Parameters(page): Parameters<Paging>,
) -> Result<Response, Problem> {
    let command = Command::DeadLetters { after: page.after, limit: page.limit.unwrap_or(DEFAULT_PAGE) };
    call(node, caller, name, command, page.numbers).await
}

impl Choosing {
    pub(super) fn choice(self) -> Result<Choice, Problem> {
        match self {
            Self { ids: Some(ids), all: false } => Ok(Choice::Ids(ids)),
            Self { ids: None, all: true } => Ok(Choice::All),
            _ => Err(Problem::invalid(r#"give either "ids":[…] or "all":true"#)),
        }
    }
}

async fn call(
    State(node): Shared,
    caller: Caller,
    Name(name): Name,
    command: Command,
    numbers: Numbers,
) -> Result<Response, Problem> {
    // A pull may wait for longer than a broker that is stopping does, and for longer than its token lasts.
    let rights = caller.rights()?;
    let answer = tokio::select! {
        biased;
        refusal = caller.ended() => Some(Err(refusal)),
        answer = node.stopping.run_until_cancelled(durable::call(&node, &name, command, &rights)) => answer,
    };
    let (reply, records) = answer.ok_or_else(|| Refusal::new(RefusalCode::Unavailable, "the broker is stopping"))??;
    Ok(match reply {
        Reply::Done => StatusCode::NO_CONTENT.into_response(),
        Reply::Info(info) => Json(info).into_response(),
        Reply::Created(info) => (StatusCode::CREATED, Json(info)).into_response(),
        Reply::Settled(settled) => Json(settled).into_response(),
        Reply::Count(count) => Json(json!({ "count": count })).into_response(),
        with_events => {
            let body = render(with_events, &records, numbers)
                .map_err(|cause| Refusal::new(RefusalCode::Unavailable, cause))?;
            ([(header::CONTENT_TYPE, "application/json")], body).into_response()
        }
    })
}

/// Events are written as they are stored, since a JSON library would round their numbers.
fn render(reply: Reply, records: &[u8], numbers: Numbers) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
    let mut out = Vec::with_capacity(2 * records.len());
    match reply {
        Reply::Pulled(pulled) => {
            out.extend_from_slice(br#"{"messages":["#);
            for (place, message) in pulled.messages(records).enumerate() {
                let (ack, _, event) = message?;
                write!(
                    out,
                    r#"{}{{"ack":"{ack}","attempt":{},"event":"#,
                    if place > 0 { "," } else { "" },
                    ack.attempt
                )?;
                event.write_json(numbers, &mut out);
                out.push(b'}');
            }
            write!(out, r#"],"notices":{}}}"#, json!(pulled.notices))?;
        }
        Reply::DeadLetters { letters, versions, next } => {
            out.extend_from_slice(br#"{"dead_letters":["#);
            let mut records = record::records(records);
            for (place, letter) in letters.iter().enumerate() {
                let members = serde_json::to_string(letter)?;
                write!(out, r#"{}{},"event":"#, if place > 0 { "," } else { "" }, &members[..members.len() - 1])?;
                if letter.attempts == 0 {
                    out.extend_from_slice(b"null");
                } else {
                    let (record, _) = records.next().ok_or(MalformedRecord)??;
                    let version = versions.iter().find(|one| one.version() == record.version).ok_or(MalformedRecord)?;
                    EventRef::new(&letter.source, letter.position.incarnation, version, &record)
                        .write_json(numbers, &mut out);
                }
                out.push(b'}');
            }
            write!(out, r#"],"next":{}}}"#, json!(next))?;
        }
        _ => unreachable!("no other reply has events"),
    }
    Ok(out)
}
