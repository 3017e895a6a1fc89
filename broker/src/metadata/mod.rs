//! The network's metadata: what users state of sources, of which every broker keeps a [`Replica`], and the automatic
//! descriptions of types and sources. A broker makes them into a graph only once somebody asks for it.

mod built;
mod commands;
mod watching;

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;
use tidings_metadata::Graph;
use tidings_model::Refusal;
use tokio::sync::Notify;

use self::{built::Built, commands::Turns, watching::Watchers};
pub(crate) use self::{
    commands::{answer, delete, get, put, query, update},
    watching::{Nudge, watch},
};
use crate::{
    listings,
    node::{Node, blocking},
    replica::{Replica, Subject, exchange},
};

pub(crate) struct Metadata {
    pub(crate) replica: Replica,
    built: Mutex<Built>,
    /// Numbers the surveys of the listings as they begin.
    surveys: AtomicU64,
    watchers: Watchers,
    types_changed: Notify,
    turns: Turns,
}

impl Default for Metadata {
    fn default() -> Self {
        let (built, surveys, watchers, types_changed, turns) = Default::default();
        Self { replica: Replica::new(Subject::Metadata), built, surveys, watchers, types_changed, turns }
    }
}

impl Metadata {
    /// This broker's record of some type has changed.
    pub(crate) fn type_changed(&self) {
        self.types_changed.notify_one();
    }
}

/// Loads the replica, and starts to keep it and the watchers current.
pub(crate) fn start(node: &Arc<Node>) -> io::Result<()> {
    node.metadata.replica.load(&node.disk.store)?;
    let shared = node.clone();
    node.tasks.spawn(node.stopping.clone().run_until_cancelled_owned(async move {
        tokio::join!(
            exchange::keep_offering(&shared, Subject::Metadata),
            watching::follow_replica(&shared),
            watching::follow_listings(&shared),
            watching::nudge_watchers(&shared),
        )
    }));
    Ok(())
}

/// The graph, with every change that a broker within reach had acknowledged when the call began.
pub(crate) async fn fresh(node: &Arc<Node>) -> Result<Graph, Refusal> {
    let survey = node.metadata.surveys.fetch_add(1, Ordering::Relaxed) + 1;
    let (records, ()) =
        tokio::join!(Box::pin(listings::type_records(node)), exchange::catch_up(node, Subject::Metadata));
    Ok(rebuild(node, move |built| built.take_records(survey, records)).await)
}

/// Brings the graph up to the replica after `change`, and gives it to the watchers if it differs.
async fn rebuild(node: &Arc<Node>, change: impl FnOnce(&mut Built) + Send + 'static) -> Graph {
    blocking(node, move |Node { metadata, .. }| {
        let mut built = metadata.built.lock();
        change(&mut built);
        if built.settle(&metadata.replica) {
            metadata.watchers.show(built.graph());
        }
        built.graph()
    })
    .await
}
