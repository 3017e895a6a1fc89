//! Handing a named publisher's events to the broker that is its source's home.
//!
//! The home answers once the events have their place, and is asked again for the sync. So one connection's publishes
//! are stored in order, and still share syncs.

use std::{collections::HashMap, sync::Arc, time::Duration};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tidings_model::{EventId, Receipt, Refusal, RefusalCode, SourceName};
use tidings_routing::BrokerName;

use super::{Accepted, Publish};
use crate::{network::Question, node::Node};

/// A publish is sent in parts of this size, which a frame holds and which keep a link busy only briefly.
const PART_BYTES: usize = 1 << 20;
/// The most bytes of publishes that have come in part.
const MAX_STAGED_BYTES: usize = 256 << 20;
/// How long the parts of a publish may take to come.
const STAGED_FOR: Duration = Duration::from_secs(60);
/// A broker that has lost a clash passes a publish on. More hops than that mean that brokers disagree for now.
const MAX_HOPS: u8 = 2;

/// The home's state.
pub(crate) struct Forwarded {
    /// Names this run of the broker. After a crash, a place that was given out may hold other events.
    run: u64,
    staged: Mutex<HashMap<u64, Vec<Bytes>>>,
}

/// Has the home keep the payload, as the start of a publish.
#[derive(Serialize, Deserialize)]
pub(crate) struct Part {
    upload: u64,
    index: usize,
}

/// Has the home accept a publish. The payload is the last part of its events.
#[derive(Serialize, Deserialize)]
pub(crate) struct Forward {
    publish: Publish,
    last: Part,
    hops: u8,
}

/// A publish that has its place at a home. As a question, it is answered once the events are on that home's disk.
#[derive(Serialize, Deserialize)]
pub(crate) struct Placed {
    home: BrokerName,
    run: u64,
    receipt: Receipt,
}

impl Default for Forwarded {
    fn default() -> Self {
        Self { run: random(), staged: Mutex::default() }
    }
}

pub(super) async fn forward(
    node: &Arc<Node>,
    source: &SourceName,
    home: &BrokerName,
    mut publish: Publish,
    hops: u8,
) -> Result<Accepted, Refusal> {
    let send = async {
        if hops >= MAX_HOPS {
            return Err(Refusal::new(RefusalCode::Unavailable, "the brokers do not agree on the home yet"));
        }
        let (mut rest, mut part) = (std::mem::take(&mut publish.events), Part { upload: random(), index: 0 });
        while rest.len() > PART_BYTES {
            node.network.call(home, &part, rest.split_to(PART_BYTES)).await?;
            part.index += 1;
        }
        Ok(node.network.call(home, &Forward { publish, last: part, hops: hops + 1 }, rest).await?.0)
    };
    let placed: Placed = send.await.map_err(|refusal| failed(node, source, home, refusal))?;
    node.listings.remember_home(source, Some(&placed.home));
    Ok(Accepted::There(node.clone(), placed))
}

impl Placed {
    pub(super) async fn synced(self, node: &Node) -> Result<Receipt, Refusal> {
        match node.network.call(&self.home, &self, Bytes::new()).await {
            Ok(_) => Ok(self.receipt),
            Err(refusal) => Err(failed(node, &self.receipt.source, &self.home, refusal)),
        }
    }
}

fn failed(node: &Node, source: &SourceName, home: &BrokerName, refusal: Refusal) -> Refusal {
    if refusal.code != RefusalCode::Unavailable {
        return refusal;
    }
    node.listings.remember_home(source, None);
    Refusal::new(refusal.code, format!("source {source} is unavailable: its home is broker {home} ({refusal})"))
}

fn random() -> u64 {
    EventId::random().0 as u64
}

fn incomplete() -> Refusal {
    Refusal::new(RefusalCode::Unavailable, "a part of the publish was lost on the way")
}

impl Question for Part {
    const NAME: &str = "publish_part";
    const TIMEOUT: Duration = Duration::from_secs(10);
    type Answer = ();

    async fn answer(self, node: &Arc<Node>, payload: Bytes) -> Result<((), Bytes), Refusal> {
        let mut staged = node.forwarded.staged.lock();
        let mut parts = staged.remove(&self.upload).unwrap_or_default();
        if parts.len() != self.index {
            return Err(incomplete());
        }
        parts.push(payload);
        if staged.values().chain([&parts]).flatten().map(Bytes::len).sum::<usize>() > MAX_STAGED_BYTES {
            return Err(Refusal::new(RefusalCode::Unavailable, "too many large publishes are under way"));
        }
        staged.insert(self.upload, parts);
        if self.index == 0 {
            let shared = node.clone();
            node.tasks.spawn(async move {
                shared.stopping.run_until_cancelled(tokio::time::sleep(STAGED_FOR)).await;
                shared.forwarded.staged.lock().remove(&self.upload);
            });
        }
        Ok(((), Bytes::new()))
    }
}

impl Question for Forward {
    const NAME: &str = "publish";
    const TIMEOUT: Duration = Duration::from_secs(60);
    type Answer = Placed;

    async fn answer(self, node: &Arc<Node>, payload: Bytes) -> Result<(Placed, Bytes), Refusal> {
        let mut parts = node.forwarded.staged.lock().remove(&self.last.upload).unwrap_or_default();
        if parts.len() != self.last.index {
            return Err(incomplete());
        }
        parts.push(payload);
        let events = if parts.len() == 1 { parts.remove(0) } else { parts.concat().into() };
        drop(parts);
        let placed = match (Publish { events, ..self.publish }).accept_after(node, self.hops).await? {
            Accepted::Here(_, receipt) => Placed { home: node.folder.name.clone(), run: node.forwarded.run, receipt },
            Accepted::There(_, placed) => placed,
        };
        Ok((placed, Bytes::new()))
    }
}

impl Question for Placed {
    const NAME: &str = "publish_synced";
    const TIMEOUT: Duration = Duration::from_secs(60);
    type Answer = ();

    async fn answer(self, node: &Arc<Node>, _: Bytes) -> Result<((), Bytes), Refusal> {
        let source = node.sources.get(&self.receipt.source).filter(|_| self.run == node.forwarded.run);
        let source = source.ok_or_else(|| Refusal::new(RefusalCode::Unavailable, "it restarted during the publish"))?;
        super::synced(source.current(), &self.receipt).await.map(|()| ((), Bytes::new()))
    }
}
