//! Keeps the graph current for those who watch it, and only while anybody does.
//!
//! A broker that has watchers says so in the directory before it surveys the listings. One whose types have changed
//! looks there afterwards, and nudges it. So either the survey or the nudge brings each change.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tidings_metadata::Graph;
use tidings_model::Refusal;
use tokio::{
    sync::{Notify, watch},
    time::{Instant, sleep},
};

use super::{fresh, rebuild};
use crate::{
    network::{Key, Question},
    node::Node,
};

/// How long changes of types gather before watchers are told.
const DEBOUNCE: Duration = Duration::from_millis(10);
/// How often the listings are surveyed without a nudge, in case one was lost.
const SURVEY_INTERVAL: Duration = Duration::from_secs(15);

#[derive(Default)]
pub(super) struct Watchers {
    graph: watch::Sender<Graph>,
    nudged: Notify,
    /// Whether the directory says that this broker has any.
    registered: Mutex<bool>,
}

/// Says that the listings have changed.
#[derive(Serialize, Deserialize)]
pub(crate) struct Nudge {}

impl Watchers {
    pub(super) fn show(&self, graph: Graph) {
        self.graph.send_replace(graph);
    }

    fn exist(&self) -> bool {
        self.graph.receiver_count() > 0
    }
}

/// The graph as it changes. Its first value is [`fresh`].
pub(crate) async fn watch(node: &Arc<Node>) -> Result<watch::Receiver<Graph>, Refusal> {
    let watchers = &node.metadata.watchers;
    let mut receiver = watchers.graph.subscribe();
    let registering = {
        let mut registered = watchers.registered.lock();
        *registered = true;
        node.network.register(key(), Some(&true))
    };
    registering.await?;
    fresh(node).await?;
    receiver.mark_unchanged();
    Ok(receiver)
}

pub(super) async fn follow_replica(node: &Arc<Node>) {
    let mut changes = node.metadata.replica.changes();
    while changes.changed().await.is_ok() {
        if node.metadata.watchers.exist() {
            rebuild(node, |_| {}).await;
        }
    }
}

pub(super) async fn follow_listings(node: &Arc<Node>) {
    let (watchers, mut ring) = (&node.metadata.watchers, node.network.ring_changes());
    loop {
        tokio::select! {
            () = watchers.nudged.notified() => {}
            _ = ring.changed() => {}
            () = sleep(SURVEY_INTERVAL) => {}
        }
        if watchers.exist() {
            let began = Instant::now();
            let _ = fresh(node).await;
            // However many changes come, surveys take at most half of the time.
            sleep(began.elapsed().min(Duration::from_secs(1))).await;
        } else {
            let mut registered = watchers.registered.lock();
            if *registered && !watchers.exist() {
                *registered = false;
                drop(node.network.register(key(), None::<&bool>));
            }
        }
    }
}

/// Tells every broker that has watchers when types change here.
pub(super) async fn nudge_watchers(node: &Node) {
    loop {
        node.metadata.types_changed.notified().await;
        sleep(DEBOUNCE).await;
        node.metadata.watchers.nudged.notify_one();
        let (watching, ring) = (node.network.lookup(key(), None).await, node.network.ring());
        let live: Vec<_> = watching.values.keys().filter(|broker| ring.contains(broker)).collect();
        join_all(live.into_iter().map(|broker| node.network.call(broker, &Nudge {}, Bytes::new()))).await;
    }
}

fn key() -> Key {
    Key::new("metadata", "watchers")
}

impl Question for Nudge {
    const NAME: &str = "metadata-nudge";
    const TIMEOUT: Duration = Duration::from_secs(1);
    type Answer = ();

    async fn answer(self, node: &Arc<Node>, _: Bytes) -> Result<((), Bytes), Refusal> {
        node.metadata.watchers.nudged.notify_one();
        Ok(((), Bytes::new()))
    }
}
