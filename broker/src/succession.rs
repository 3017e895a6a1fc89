//! What a claim needs of a source's other homes: that none has a live adapter, and what they hold.
//!
//! Brokers that cannot reach each other may both accept a claim. The epoch settles it once they can: the claim with the
//! lower one ends, and its adapter has to ask again.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tidings_model::{
    Refusal, RefusalCode, SourceKind, SourceName,
    wire::{Claimed, Head, Holder, Kept},
};
use tidings_routing::BrokerName;

use crate::{
    listings::SOURCE,
    network::{Key, Question},
    node::Node,
    sources::Source,
};

/// Asks a broker how a source stands there.
#[derive(Serialize, Deserialize)]
pub(crate) struct Inquiry {
    source: SourceName,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Standing {
    /// An adapter has been heard from within the lease.
    claimed: bool,
    epoch: u64,
    kept: Option<Kept>,
}

/// What the other brokers have of a source that a database claims here. It is refused if the name is not free for that.
pub(crate) async fn survey(node: &Arc<Node>, source: &SourceName) -> Result<Claimed, Refusal> {
    let holders = node.listings.holders(node, source).await;
    let is_broker = node.network.ring().contains(source);
    if is_broker || holders.iter().any(|(_, holding)| holding.kind != SourceKind::Database) {
        let owner = if is_broker { "a broker" } else { "publishers" };
        let detail = format!("source {source} belongs to {owner}; rename the database's with tidings.set_source");
        return Err(Refusal::new(RefusalCode::Conflict, detail));
    }

    let inquiry = Inquiry { source: source.clone() };
    let answers = join_all(holders.iter().map(|(broker, _)| node.network.call(broker, &inquiry, Bytes::new()))).await;
    let mut claimed = Claimed { head: None, epoch: 0, others: Vec::new() };
    for ((broker, holding), answer) in holders.iter().zip(answers) {
        let silent = Standing { claimed: false, epoch: 0, kept: None };
        let standing = answer.map_or(silent, |(standing, _)| standing);
        if standing.claimed {
            let detail = format!("source {source} already has a live adapter, at broker {broker}");
            return Err(Refusal::new(RefusalCode::Held, detail));
        }
        claimed.epoch = claimed.epoch.max(holding.epoch).max(standing.epoch);
        claimed.others.push(Holder { broker: broker.clone(), kept: standing.kept });
    }
    Ok(claimed)
}

/// The source's home, if that is no longer this broker with `epoch`.
pub(crate) async fn successor(node: &Arc<Node>, source: &SourceName, epoch: u64) -> Option<BrokerName> {
    let (home, holding) = node.listings.holders(node, source).await.into_iter().next()?;
    // Equal epochs go by name, as they do for subscribers.
    ((holding.epoch, Reverse(&home)) > (epoch, Reverse(node.network.name()))).then_some(home)
}

/// Waits until the source has a [`successor`].
pub(crate) async fn moved(node: &Arc<Node>, source: &SourceName, epoch: u64) -> BrokerName {
    let mut others = node.network.watch(Key::new(SOURCE, source));
    loop {
        if !others.current().values.is_empty()
            && let Some(home) = successor(node, source, epoch).await
        {
            return home;
        }
        others.changed().await;
    }
}

impl Question for Inquiry {
    const NAME: &'static str = "standing";
    /// An adapter that has left a frozen broker waits this long for it.
    const TIMEOUT: Duration = Duration::from_secs(1);
    type Answer = Standing;

    async fn answer(self, node: &Arc<Node>, _: Bytes) -> Result<(Standing, Bytes), Refusal> {
        let source = node.sources.get(&self.source);
        let (claimed, epoch) =
            (node.claims.is_in_lease(&self.source), source.as_ref().map_or(0, |source| source.epoch));
        Ok((Standing { claimed, epoch, kept: source.as_deref().map(kept) }, Bytes::new()))
    }
}

fn kept(source: &Source) -> Kept {
    let (log, tip) = (source.current(), source.current().tip());
    let head = Head { position: log.position(tip.sequence), mark: tip.mark };
    Kept { head, oldest: log.oldest(), ended: source.ended().collect() }
}
