//! What users ask of metadata, over HTTP or the native protocol.
//!
//! A broker makes one change at a time. Nothing is applied until every part of the change has been checked.

use std::sync::Arc;

use bytes::Bytes;
use tidings_metadata::{
    Edits, Graph, MAX_SPARQL_BYTES, MAX_TURTLE_BYTES, Part, Query, Update, oxrdf::Triple, read_stored, read_turtle,
    write_stored, write_turtle,
};
use tidings_model::{
    Refusal, RefusalCode, SourceName,
    wire::{MAX_PAYLOAD_BYTES, MetadataCommand},
};
use tokio::sync::{Mutex, Semaphore};

use super::fresh;
use crate::{
    intake::described,
    node::{Node, blocking, to_the_end},
    refusal::invalid,
    replica::{Subject, exchange},
    views::dataflow,
};

/// The most SPARQL requests that are parsed or evaluated at once. Others wait.
const MAX_EVALUATING: usize = 4;

pub(super) struct Turns {
    changing: Mutex<()>,
    evaluating: Arc<Semaphore>,
}

impl Default for Turns {
    fn default() -> Self {
        Self { changing: Mutex::new(()), evaluating: Arc::new(Semaphore::new(MAX_EVALUATING)) }
    }
}

/// What is to be stated of a source, or with none that nothing is.
type Change = (String, Option<Vec<Triple>>);

/// Carries out a command of the native protocol, and gives the answer's payload.
pub(crate) async fn answer(node: &Arc<Node>, command: MetadataCommand, payload: Bytes) -> Result<Bytes, Refusal> {
    let answer = match command {
        MetadataCommand::Get(source) => get(node, &source).await?,
        MetadataCommand::Put(source) => put(node, &source, payload).await.map(|_| Vec::new())?,
        MetadataCommand::Delete(source) => delete(node, &source).await.map(|()| Vec::new())?,
        MetadataCommand::Update => update(node, &payload).await.map(|()| Vec::new())?,
        MetadataCommand::Query { accept } => {
            let choose = |offered: &'static [&'static str]| {
                let chosen = accept.iter().find_map(|wanted| offered.iter().copied().find(|it| *it == wanted.as_str()));
                chosen.ok_or_else(|| invalid(format!("this query's answer can be {}", offered.join(", "))))
            };
            query(node, &payload, choose).await?.1
        }
    };
    if answer.len() > MAX_PAYLOAD_BYTES {
        let detail = format!("the answer has more than {} MiB; use LIMIT, or HTTP", MAX_PAYLOAD_BYTES >> 20);
        return Err(Refusal::new(RefusalCode::TooLarge, detail));
    }
    Ok(answer.into())
}

/// What is stated of a source, as Turtle.
pub(crate) async fn get(node: &Arc<Node>, source: &str) -> Result<Vec<u8>, Refusal> {
    let source: SourceName = source.parse().map_err(invalid)?;
    exchange::catch_up(node, Subject::Metadata).await;
    blocking(node, move |node| Ok(write_turtle(&stated(node, &source)?.ok_or_else(|| missing(&source))?))).await
}

/// Replaces what is stated of a source. It says whether nothing was, and how many triples are now.
pub(crate) async fn put(node: &Arc<Node>, source: &str, turtle: Bytes) -> Result<(bool, usize), Refusal> {
    let source: SourceName = source.parse().map_err(invalid)?;
    let code = if turtle.len() > MAX_TURTLE_BYTES { RefusalCode::TooLarge } else { RefusalCode::Invalid };
    let name = source.clone();
    let triples = blocking(node, move |_| read_turtle(&name, &turtle)).await.map_err(|it| Refusal::new(code, it))?;
    let count = triples.len();
    replace(node, source, Some(triples)).await.map(|had_any| (!had_any, count))
}

/// Removes what is stated of a source.
pub(crate) async fn delete(node: &Arc<Node>, source: &str) -> Result<(), Refusal> {
    replace(node, source.parse().map_err(invalid)?, None).await.map(drop)
}

/// Answers a query, in the media type that `choose` takes from those that it can have.
pub(crate) async fn query<E: From<Refusal>>(
    node: &Arc<Node>,
    text: &[u8],
    choose: impl FnOnce(&'static [&'static str]) -> Result<&'static str, E>,
) -> Result<(&'static str, Vec<u8>), E> {
    let text = sparql(text)?;
    let query = evaluate(node, move || Query::parse(&text)).await?;
    let media_type = choose(query.media_types())?;
    let graph = with_dataflows(node).await?;
    Ok((media_type, evaluate(node, move || query.run(&graph, media_type)).await?))
}

/// Carries out an update of sources' metadata and views' dataflows.
pub(crate) async fn update(node: &Arc<Node>, text: &[u8]) -> Result<(), Refusal> {
    let text = sparql(text)?;
    let update = evaluate(node, move || Update::parse(&text)).await?;
    let shared = node.clone();
    let updating = async move {
        let node = &shared;
        let turn = node.metadata.turns.changing.lock().await;
        let graph = with_dataflows(node).await?;
        let Edits { stated, removed_from_views, added_to_views } = evaluate(node, move || update.run(&graph)).await?;
        let change = |(source, triples): (String, Vec<Triple>)| (source, Some(triples).filter(|it| !it.is_empty()));
        let changes: Vec<Change> = stated.into_iter().map(change).collect();
        check(node, &changes)?;
        rehearse(node, &changes).await?;
        let rewrites = Box::pin(dataflow::prepare(node, removed_from_views, added_to_views)).await?;
        store(node, changes).await?;
        let rewritten = rewrites.apply(node).await;
        drop(turn);
        exchange::spread(node, Subject::Metadata).await;
        rewritten
    };
    to_the_end(node, Box::pin(updating)).await
}

/// It says whether anything was stated before.
async fn replace(node: &Arc<Node>, source: SourceName, triples: Option<Vec<Triple>>) -> Result<bool, Refusal> {
    let shared = node.clone();
    let replacing = async move {
        let node = &shared;
        exchange::catch_up(node, Subject::Metadata).await;
        let turn = node.metadata.turns.changing.lock().await;
        let had_any = node.metadata.replica.get(&source).is_some_and(|statement| statement.text.is_some());
        if triples.is_none() && !had_any {
            return Err(missing(&source));
        }
        let changes = vec![(source.to_string(), triples)];
        check(node, &changes)?;
        store(node, changes).await?;
        drop(turn);
        exchange::spread(node, Subject::Metadata).await;
        Ok(had_any)
    };
    to_the_end(node, Box::pin(replacing)).await
}

fn check(node: &Node, changes: &[Change]) -> Result<(), Refusal> {
    for (source, triples) in changes.iter().filter(|(source, _)| !source.is_empty()) {
        described::check(&source.parse().map_err(invalid)?, triples.as_deref().unwrap_or_default())?;
    }
    let text = |(source, triples): &Change| (source.clone(), triples.as_deref().map(write_stored));
    node.metadata.replica.check_room(&changes.iter().map(text).collect::<Vec<_>>())
}

/// An access method that is replaced takes its secrets with it, so none is touched until every home has agreed.
async fn rehearse(node: &Arc<Node>, changes: &[Change]) -> Result<(), Refusal> {
    for (source, triples) in changes {
        let Ok(name) = source.parse::<SourceName>() else { continue };
        let old = stated(node, source)?.unwrap_or_default();
        Box::pin(described::rehearse(node, &name, &old, triples.as_deref().unwrap_or_default())).await?;
    }
    Ok(())
}

/// Gives each source its access method, and stores what may be shown. If a broker fails meanwhile, the other sources get
/// theirs back, unless that takes a secret.
async fn store(node: &Arc<Node>, changes: Vec<Change>) -> Result<(), Refusal> {
    let mut texts: Vec<(String, Option<String>)> = Vec::new();
    for (source, triples) in changes {
        let is_kept = triples.is_some();
        match connect(node, &source, triples.unwrap_or_default()).await {
            Ok(shown) => texts.push((source, is_kept.then(|| write_stored(&shown)))),
            Err(refusal) => {
                for (source, _) in texts {
                    if let Err(refusal) = connect(node, &source, stated(node, &source)?.unwrap_or_default()).await {
                        tracing::warn!("cannot give source {source:?} its earlier access method: {refusal}");
                    }
                }
                return Err(refusal);
            }
        }
    }
    blocking(node, move |node| node.metadata.replica.write(&node.disk.store, texts)).await
}

async fn connect(node: &Arc<Node>, source: &str, triples: Vec<Triple>) -> Result<Vec<Triple>, Refusal> {
    let Ok(source) = source.parse::<SourceName>() else { return Ok(described::without_secrets(triples)) };
    Box::pin(described::apply(node, &source, triples)).await
}

fn stated(node: &Node, source: &str) -> Result<Option<Vec<Triple>>, Refusal> {
    let read = node.metadata.replica.get(source).and_then(|statement| statement.text.as_deref().map(read_stored));
    read.transpose().map_err(|cause| Refusal::new(RefusalCode::Unavailable, format!("unreadable metadata: {cause}")))
}

async fn with_dataflows(node: &Arc<Node>) -> Result<Graph, Refusal> {
    let (graph, dataflows) = tokio::join!(Box::pin(fresh(node)), Box::pin(dataflow::triples(node)));
    let mut graph = graph?;
    let adding = move |_: &Node| {
        graph.set(Part::Views, dataflows);
        graph
    };
    Ok(blocking(node, adding).await)
}

async fn evaluate<T: Send + 'static>(
    node: &Arc<Node>,
    work: impl FnOnce() -> Result<T, tidings_metadata::Error> + Send + 'static,
) -> Result<T, Refusal> {
    let turn = node.metadata.turns.evaluating.clone().acquire_owned().await;
    let working = move |_: &Node| {
        let _turn = turn;
        work()
    };
    blocking(node, working).await.map_err(invalid)
}

fn sparql(bytes: &[u8]) -> Result<String, Refusal> {
    if bytes.len() > MAX_SPARQL_BYTES {
        let detail = format!("a query or an update has at most {} KiB", MAX_SPARQL_BYTES >> 10);
        return Err(Refusal::new(RefusalCode::TooLarge, detail));
    }
    tidings_metadata::decode(bytes).map_err(invalid)
}

fn missing(source: &str) -> Refusal {
    Refusal::new(RefusalCode::NotFound, format!("source {source:?} has no metadata"))
}
