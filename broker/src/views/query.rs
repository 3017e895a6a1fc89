//! Queries that are not stored. One lives as long as its client listens, and runs no faster than that reads.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::{StreamExt, stream::BoxStream};
use serde_json::Value;
use tidings_model::{
    EventRef, EventType, Incarnation, Notice, Refusal, RefusalCode,
    record::{self, Record},
    view::Definition,
};
use tidings_views::{Query, Settings};
use tokio::sync::Semaphore;

use super::{
    input::{Places, Reading},
    plan::{Built, Plan, Recipe, current},
    run::Run,
};
use crate::{
    access::Rights,
    node::{Node, blocking},
    refusal::invalid,
};

const MAX_QUERIES: usize = 1000;

/// One for each query that may run at a time.
pub(super) struct Seats(Arc<Semaphore>);

/// One item of a query's answer.
pub(crate) enum Told {
    /// Records with the selected columns.
    Rows(Bytes),
    Notice(Notice),
    /// How many events have come too late so far.
    Late(u64),
}

impl Default for Seats {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(MAX_QUERIES)))
    }
}

/// Starts a query, which is in force when this returns. Gives whether it goes on past its first answer, and that answer.
/// The stream ends without an error only if the answer is whole.
pub(crate) async fn ask(
    node: &Arc<Node>,
    definition: Definition,
    follow: bool,
    rights: Arc<Rights>,
) -> Result<(bool, BoxStream<'static, Result<Told, Refusal>>), Refusal> {
    let full = |_| Refusal::new(RefusalCode::TooLarge, format!("a broker runs at most {MAX_QUERIES} queries at once"));
    let seat = node.views.queries.0.clone().try_acquire_owned().map_err(full)?;
    if definition.max_state_bytes.is_some_and(|bytes| bytes > Settings::default().max_state_bytes) {
        rights.administer("raising max_state_bytes")?;
    }
    let text = definition.query.clone();
    let recipe = Recipe::View(definition).complete()?;
    let query = blocking(node, move |_| Query::parse(&text).map_err(invalid)).await?;
    if query.chooses() {
        rights.administer("a query with METADATA")?;
    }
    let (follow, mut types) = (follow || !query.answers_once(), Vec::new());
    for type_name in recipe.types(node).await? {
        types.push(current(node, &type_name, rights.sight(node, &type_name).await?).await?);
    }
    let (Plan { recipe, output, .. }, Built { machine, selected }) =
        Plan::of(node, "query", recipe, types, follow).await?;
    let reading = Reading { rights: Some(rights).filter(|rights| !rights.is_admin()), ..recipe.reading(!follow) };
    let mut run = Run::start(node, machine, Places::new(), reading).await?;
    let node = node.clone();
    let answer = async_stream::try_stream! {
        let (_seat, mut ready, mut late) = (seat, false, 0);
        loop {
            let stopping = || Refusal::new(RefusalCode::Unavailable, "the broker is stopping");
            let turn = node.stopping.run_until_cancelled(run.turn(false)).await.ok_or_else(stopping)??;
            for notice in turn.done.notices {
                yield Told::Notice(notice);
            }
            for mut chunk in turn.done.results.chunks {
                if selected < output.attributes().len() {
                    let output = output.clone();
                    chunk = blocking(&node, move |_| narrow(&chunk, &output, selected)).await;
                }
                yield Told::Rows(chunk.into());
            }
            if std::mem::replace(&mut late, turn.figures.late) < late {
                yield Told::Late(late);
            }
            turn.done.obstacle.map_or(Ok(()), Err)?;
            if turn.done.finished {
                break;
            }
            if !std::mem::replace(&mut ready, turn.ready) && ready && follow {
                yield Told::Notice(Notice::Ready);
            }
        }
    };
    Ok((follow, answer.boxed()))
}

/// The same records, with only their first attributes.
fn narrow(records: &[u8], output: &EventType, selected: usize) -> Vec<u8> {
    let names: Vec<_> = output.attributes()[..selected].iter().map(|one| Value::from(one.name()).to_string()).collect();
    let (mut narrowed, mut data) = (Vec::with_capacity(records.len()), Vec::new());
    for (record, _) in record::records(records).flatten() {
        data.clear();
        for (name, value) in names.iter().zip(EventRef::new("", Incarnation(0), output, &record).values()) {
            data.push(if data.is_empty() { b'{' } else { b',' });
            data.extend([name.as_bytes(), b":", value.as_bytes()].into_iter().flatten());
        }
        data.push(b'}');
        Record { data: &data, ..record }.encode(&mut narrowed);
    }
    narrowed
}
