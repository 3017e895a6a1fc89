//! Sending one subscription's steps or one query's answer as frames, no faster than its client returns credit.

use std::sync::Arc;

use bytes::Bytes;
use futures_util::StreamExt;
use tidings_model::{
    VersionId, record,
    view::Definition,
    wire::{Frame, Response, Subscribe, WINDOW, credit_cost},
};
use tokio::{
    sync::{OwnedSemaphorePermit as Turn, Semaphore},
    task::AbortHandle,
};

use super::Outgoing;
use crate::{
    access::Rights,
    delivery::Step,
    latest,
    node::Node,
    views::{self, Told},
};

/// Dropping it ends the subscription.
pub(super) struct Stream {
    credit: Arc<Semaphore>,
    task: AbortHandle,
}

pub(super) enum Wanted {
    Events(Subscribe),
    /// And whether it is followed.
    Query(Box<Definition>, bool),
}

struct Sender {
    id: u64,
    rights: Arc<Rights>,
    credit: Arc<Semaphore>,
    outgoing: Outgoing,
}

impl Stream {
    /// Opening may wait for other brokers, so the connection does not. `turn` is held until it is done.
    pub(super) fn start(
        node: Arc<Node>,
        id: u64,
        (request, rights): (Wanted, Arc<Rights>),
        turn: Turn,
        outgoing: Outgoing,
    ) -> Self {
        let credit = Arc::new(Semaphore::new(WINDOW as usize));
        let sender = Sender { id, rights, credit: credit.clone(), outgoing };
        let tasks = node.tasks.clone();
        let task = match request {
            Wanted::Events(request) => tasks.spawn(sender.run(node, request, turn)),
            Wanted::Query(definition, follow) => tasks.spawn(sender.answer(node, *definition, follow, turn)),
        };
        Self { credit, task: task.abort_handle() }
    }

    pub(super) fn is_over(&self) -> bool {
        self.task.is_finished()
    }

    pub(super) fn credit(&self, credit: u32) {
        self.credit
            .add_permits((credit as usize).min((WINDOW as usize).saturating_sub(self.credit.available_permits())));
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Sender {
    /// None if the connection ended first.
    async fn run(self, node: Arc<Node>, request: Subscribe, turn: Turn) -> Option<()> {
        let opening = async {
            let sight = self.rights.sight(&node, &request.type_name).await?;
            latest::open_for_client(&node, request, sight).await
        };
        let opened = Box::pin(opening).await;
        drop(turn);
        let mut subscription = match opened {
            Ok(subscription) => subscription,
            Err(refusal) => return self.outgoing.send(Frame::new(self.id, Response::Refused(refusal))).await,
        };
        self.outgoing.send(Frame::new(self.id, Response::Subscribed(subscription.cursor().clone()))).await?;
        let mut defined = Vec::<VersionId>::new();
        while let Some(step) = subscription.next().await {
            match step {
                Step::Notice(notice) => {
                    node.disk.meters.told(&notice);
                    self.send(Response::Notice(notice), Bytes::new()).await?;
                }
                Step::Range(range, records) => {
                    let (known, mut events) = (defined.len(), 0);
                    for (record, _) in record::records(&records).flatten() {
                        events += 1;
                        if !defined.iter().rev().any(|version| *version == record.version) {
                            defined.push(record.version);
                        }
                    }
                    for version in &defined[known..] {
                        let definition =
                            node.catalog.version(*version).map_or_else(Response::Refused, Response::Definition);
                        self.send(definition, Bytes::new()).await?;
                    }
                    node.disk.meters.delivered.add(events, records.len());
                    self.send(Response::Range(range), records).await?;
                }
            }
        }
        self.send(Response::Done, Bytes::new()).await
    }

    async fn answer(self, node: Arc<Node>, definition: Definition, follow: bool, turn: Turn) -> Option<()> {
        let asked = views::ask(&node, definition, follow, self.rights.clone()).await;
        drop(turn);
        let (goes_on, mut answer) = match asked {
            Ok(asked) => asked,
            Err(refusal) => return self.outgoing.send(Frame::new(self.id, Response::Refused(refusal))).await,
        };
        self.outgoing.send(Frame::new(self.id, Response::Querying { goes_on })).await?;
        while let Some(told) = answer.next().await {
            match told {
                Ok(Told::Rows(records)) => self.send(Response::Rows, records).await?,
                Ok(Told::Notice(notice)) => self.send(Response::Notice(notice), Bytes::new()).await?,
                Ok(Told::Late(count)) => self.send(Response::Late(count), Bytes::new()).await?,
                Err(refusal) => return self.send(Response::Refused(refusal), Bytes::new()).await,
            }
        }
        self.send(Response::Done, Bytes::new()).await
    }

    async fn send(&self, message: Response, payload: Bytes) -> Option<()> {
        self.credit.acquire_many(credit_cost(&payload)).await.ok()?.forget();
        self.outgoing.send(Frame { id: self.id, message, payload }).await
    }
}
