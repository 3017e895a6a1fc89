//! How replicas come to agree. A broker offers its digest, and one whose digest differs pulls what has arrived there
//! since it last did. A write is offered to all at once; offers in turn make up for those that were lost.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tidings_model::{Refusal, RefusalCode};
use tidings_routing::BrokerName;

use super::{Mark, Statement, Subject};
use crate::{
    network::Question,
    node::{Node, blocking},
};

/// A page ends with the statement that takes it past this size.
const PAGE_BYTES: usize = 1 << 20;
/// How often a broker that has a replica offers it to one other.
const OFFER_INTERVAL: Duration = Duration::from_secs(3);

/// Up to where this broker has all of each other one's replica.
#[derive(Default)]
pub(super) struct Cursors(Mutex<HashMap<BrokerName, Mark>>);

/// It is answered once the broker that is asked has all that `from` has.
#[derive(Serialize, Deserialize)]
pub(crate) struct Offer {
    subject: Subject,
    from: BrokerName,
    digest: u64,
}

/// Asks for the statements after a mark, as a JSON array, unless the digests agree. The answer is the mark after them,
/// and whether more follow.
#[derive(Serialize, Deserialize)]
pub(crate) struct Pull {
    subject: Subject,
    after: Mark,
    digest: u64,
}

/// Takes in what any broker within reach has.
pub(crate) async fn catch_up(node: &Arc<Node>, subject: Subject) {
    join_all(others(node).iter().map(|broker| pull(node, subject, broker))).await;
}

/// Waits until each broker within reach has stored all that this one has, or has had its time.
pub(crate) async fn spread(node: &Node, subject: Subject) {
    offer(node, subject, &others(node)).await;
}

/// Offers the replica to each broker that joins or returns, and to the rest in turn.
pub(crate) async fn keep_offering(node: &Node, subject: Subject) {
    let (mut ring, mut known) = (node.network.ring_changes(), HashSet::new());
    for turn in 0_usize.. {
        let others = others(node);
        let is_due = |place: usize, broker: &BrokerName| place == turn % others.len() || !known.contains(broker);
        let due = others.iter().enumerate().filter(|&(place, broker)| is_due(place, broker));
        let due: Vec<BrokerName> = due.map(|(_, broker)| broker.clone()).collect();
        offer(node, subject, &due).await;
        known = others.into_iter().collect();
        let _ = tokio::time::timeout(OFFER_INTERVAL, ring.changed()).await;
    }
}

fn others(node: &Node) -> Vec<BrokerName> {
    node.network.ring().members().filter(|broker| *broker != node.network.name()).cloned().collect()
}

async fn offer(node: &Node, subject: Subject, brokers: &[BrokerName]) {
    let offer = Offer { subject, from: node.network.name().clone(), digest: subject.replica(node).summary().0 };
    if offer.digest != 0 {
        join_all(brokers.iter().map(|broker| node.network.call(broker, &offer, Bytes::new()))).await;
    }
}

async fn pull(node: &Arc<Node>, subject: Subject, from: &BrokerName) -> Result<(), Refusal> {
    let mut after = subject.replica(node).cursors.0.lock().get(from).copied().unwrap_or_default();
    loop {
        let question = Pull { subject, after, digest: subject.replica(node).summary().0 };
        let ((mark, more), page) = node.network.call(from, &question, Bytes::new()).await?;
        if !page.is_empty() {
            let adopted = blocking(node, move |node| {
                let unreadable = |cause| Refusal::new(RefusalCode::Invalid, format!("unreadable statements: {cause}"));
                let statements: Vec<Statement> = serde_json::from_slice(&page).map_err(unreadable)?;
                subject.replica(node).adopt(&node.disk.store, statements)
            });
            adopted
                .await
                .inspect_err(|refusal| tracing::warn!("cannot store broker {from}'s {}: {refusal}", subject.name()))?;
        }
        after = mark;
        subject.replica(node).cursors.0.lock().insert(from.clone(), after);
        if !more {
            return Ok(());
        }
    }
}

impl Question for Offer {
    const NAME: &str = "replica-offer";
    const TIMEOUT: Duration = Duration::from_secs(3);
    type Answer = ();

    async fn answer(self, node: &Arc<Node>, _: Bytes) -> Result<((), Bytes), Refusal> {
        if self.digest != self.subject.replica(node).summary().0 {
            pull(node, self.subject, &self.from).await?;
        }
        Ok(((), Bytes::new()))
    }
}

impl Question for Pull {
    const NAME: &str = "replica-pull";
    const TIMEOUT: Duration = Duration::from_secs(2);
    type Answer = (Mark, bool);

    async fn answer(self, node: &Arc<Node>, _: Bytes) -> Result<(Self::Answer, Bytes), Refusal> {
        let subject = self.subject;
        let (digest, end) = subject.replica(node).summary();
        if digest == self.digest {
            return Ok(((end, false), Bytes::new()));
        }
        let (statements, mark) = subject.replica(node).after(self.after, PAGE_BYTES);
        let page = serde_json::to_vec(&statements).expect("a statement is plain data");
        Ok(((mark, mark != subject.replica(node).summary().1), page.into()))
    }
}
