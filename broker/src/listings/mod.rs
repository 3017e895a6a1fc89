//! What the whole network knows of types and sources: this broker's catalog, registered in the directory and merged
//! with what the other brokers have registered.
//!
//! A holding is stored and registered before the first event that needs it is appended. So a fresh listing names every
//! log that has an acknowledged event of the type, with a predicate that the event satisfies.
//!
//! A record is registered whole, which costs as much as its type has sources. So a broker registers none until it first
//! meets another, and all of them before that link is made.

mod homes;
mod inventory;
mod overview;
mod replica;
mod slot;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use futures_util::future::join_all;
use parking_lot::RwLock;
use tidings_model::{Refusal, SourceName, VersionId};
use tidings_routing::listing::{Holding, Listing, TypeRecord};
use tokio::sync::OnceCell;

pub(crate) use self::{
    homes::Home,
    inventory::{Inventory, Suggestion, registered, unknown_type},
    overview::{source_infos, type_info, type_infos, type_records},
    replica::{News, refresh, spread},
    slot::ListingWatch,
};
use self::{homes::Homes, slot::Slots};
use crate::{log::Log, network::Key, node::Node, promise::Promise};

/// The kinds of key in the directory.
pub(crate) const TYPE: &str = "type";
pub(crate) const SOURCE: &str = "source";

#[derive(Default)]
pub(crate) struct Listings {
    slots: Slots,
    homes: Homes,
    /// For each source and version, the predicate of the last holding that is known to be stored and registered.
    carried: RwLock<HashMap<(SourceName, VersionId), Option<String>>>,
    /// Whether records are registered as they change, and whether the earlier ones have been.
    has_company: AtomicBool,
    introduced: OnceCell<()>,
}

impl Listings {
    /// Registers all that this broker has stored, and starts to keep it current.
    pub(crate) fn start(&self, node: &Arc<Node>) {
        for (type_name, _) in node.catalog.entries() {
            self.type_changed(node, &type_name);
        }
        homes::start(node);
    }

    /// Registers every record, unless that has been done. This comes before any link to another broker.
    pub(crate) async fn introduce(&self, node: &Node) {
        let registering = || async {
            self.has_company.store(true, Ordering::SeqCst);
            for slot in self.slots.all() {
                // A record that is too large has been logged, and is refused when events need it.
                let _ = slot.register(node).await;
            }
        };
        self.introduced.get_or_init(registering).await;
    }

    /// The catalog as it is now, merged with all that other brokers had registered when this call began.
    pub(crate) async fn fresh(&self, node: &Arc<Node>, type_name: &str) -> Arc<Listing> {
        let view = node.network.lookup(Key::new(TYPE, type_name), None).await;
        self.slots.get(type_name).listing(node, &view)
    }

    /// Follows the listing of a type, which need not exist yet.
    pub(crate) fn watch(&self, node: &Arc<Node>, type_name: &str) -> ListingWatch {
        ListingWatch::new(node, self.slots.get(type_name))
    }

    /// Makes sure that `log` is listed as holding events that keep `promise`. This comes before they are appended.
    pub(crate) async fn carry(&self, node: &Arc<Node>, promise: &Promise, log: &Log) -> Result<(), Refusal> {
        let key = (log.source.clone(), promise.event_type.version());
        if self.carried.read().get(&key).is_some_and(|carried| carried.as_deref() == promise.predicate()) {
            return Ok(());
        }
        let predicate = promise.predicate().map(String::from);
        let (event_type, source, head, held) =
            (promise.event_type.clone(), log.source.clone(), log.head(), predicate.clone());
        node.change_catalog(move |_, draft| draft.hold(&event_type, &source, held.as_deref(), Some(head))).await?;
        self.registered(node, promise.event_type.line().map(String::from).collect()).await?;
        self.carried.write().insert(key, predicate);
        Ok(())
    }

    /// The catalog has changed for this type. It is registered again soon.
    pub(crate) fn type_changed(&self, node: &Arc<Node>, type_name: &str) {
        let slot = self.slots.get(type_name);
        slot.touch();
        node.metadata.type_changed();
        replica::follow(node, &slot);
        let shared = node.clone();
        node.tasks.spawn(async move { shared.stopping.run_until_cancelled(slot.register(&shared)).await });
    }

    /// Waits until the rendezvous have every change so far to these types, or have had their time.
    pub(crate) async fn registered(&self, node: &Node, type_names: Vec<String>) -> Result<(), Refusal> {
        let slots: Vec<_> = type_names.into_iter().map(|name| self.slots.get(&name)).collect();
        join_all(slots.iter().map(|slot| slot.register(node))).await.into_iter().collect()
    }
}

/// What this broker knows of a type.
fn record(node: &Node, type_name: &str) -> TypeRecord {
    let entry = node.catalog.entry(type_name);
    let holding = |(name, predicates): (&SourceName, &Option<Vec<String>>)| {
        let source = node.sources.get(name)?;
        Some(Holding { source: name.clone(), kind: source.kind, epoch: source.epoch, predicates: predicates.clone() })
    };
    TypeRecord {
        versions: entry.versions.iter().filter_map(|version| node.catalog.version(*version).ok()).collect(),
        advertisements: entry.words().cloned().collect(),
        holdings: entry.holdings.iter().filter_map(holding).collect(),
        republishers: node.republishers.listed(type_name),
    }
}
