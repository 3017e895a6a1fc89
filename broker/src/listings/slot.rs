//! What is kept in memory for each type that is in use: its merged listing, and how far it has been registered.
//!
//! Records are merged again only when one of them has changed, however many subscriptions ask.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use parking_lot::{Mutex, RwLock};
use tidings_model::Refusal;
use tidings_routing::listing::{Listing, TypeRecord};
use tokio::sync::watch;

use super::{TYPE, record};
use crate::{
    network::{Key, View, Watch},
    node::Node,
};

/// How many idle slots of types that are not in the catalog may gather, at least, before they are dropped.
const SPARE_SLOTS: usize = 1024;

/// The listing of a type, as it changes.
pub(crate) struct ListingWatch {
    node: Arc<Node>,
    slot: Arc<Slot>,
    others: Watch,
    /// What a lookup last found. It stands in until the rendezvous are first heard from.
    looked_up: Option<View>,
    own: watch::Receiver<u64>,
    /// What the last [`Self::changed`] found, or else the listing when the watch began.
    seen: Arc<Listing>,
}

#[derive(Default)]
pub(super) struct Slots(RwLock<Table>);

#[derive(Default)]
struct Table {
    by_name: HashMap<String, Arc<Slot>>,
    sweep_at: usize,
}

#[derive(Default)]
pub(super) struct Slot {
    pub(super) type_name: String,
    /// Whether a task copies other brokers' advertisements into the catalog.
    pub(super) followed: AtomicBool,
    /// Whether the catalog has caught up with them since this broker started.
    pub(super) refreshed: AtomicBool,
    /// Counts the changes to this broker's record. It is 0 if there is none.
    revision: watch::Sender<u64>,
    /// The revision that the rendezvous have. Holding it keeps an older record from being registered after a newer.
    registered: tokio::sync::Mutex<u64>,
    merged: Mutex<Option<(u64, View, Arc<Listing>)>>,
}

impl ListingWatch {
    pub(super) fn new(node: &Arc<Node>, slot: Arc<Slot>) -> Self {
        let (others, own) = (node.network.watch(Key::new(TYPE, &slot.type_name)), slot.revision.subscribe());
        let looked_up = slot.merged.lock().as_ref().map(|(_, view, _)| view.clone());
        let watch = Self { node: node.clone(), slot, others, looked_up, own, seen: Arc::default() };
        Self { seen: watch.current(), ..watch }
    }

    /// The catalog as it is now, merged with the last that was heard from the rendezvous.
    pub(crate) fn current(&self) -> Arc<Listing> {
        let watched = self.others.peek();
        self.slot.listing(&self.node, self.looked_up.as_ref().filter(|_| watched.values.is_empty()).unwrap_or(&watched))
    }

    /// Waits until the listing differs from when this last returned. It is safe to cancel.
    pub(crate) async fn changed(&mut self) {
        loop {
            tokio::select! {
                _ = self.own.changed() => {}
                () = self.others.changed() => self.looked_up = None,
            }
            let current = self.current();
            if !Arc::ptr_eq(&current, &self.seen) && current != self.seen {
                self.seen = current;
                return;
            }
        }
    }
}

impl Slots {
    pub(super) fn all(&self) -> Vec<Arc<Slot>> {
        self.0.read().by_name.values().cloned().collect()
    }

    pub(super) fn get(&self, type_name: &str) -> Arc<Slot> {
        if let Some(slot) = self.0.read().by_name.get(type_name) {
            return slot.clone();
        }
        let mut table = self.0.write();
        if table.by_name.len() >= table.sweep_at {
            table.by_name.retain(|_, slot| Arc::strong_count(slot) > 1 || *slot.revision.borrow() > 0);
            table.sweep_at = 2 * table.by_name.len() + SPARE_SLOTS;
        }
        let new = || Arc::new(Slot { type_name: type_name.into(), ..Slot::default() });
        table.by_name.entry(type_name.into()).or_insert_with(new).clone()
    }
}

impl Slot {
    /// This broker's record has changed.
    pub(super) fn touch(&self) {
        self.revision.send_modify(|revision| *revision += 1);
    }

    /// Registers every change so far. Those who wait behind a registration share the next.
    pub(super) async fn register(&self, node: &Node) -> Result<(), Refusal> {
        if !node.listings.has_company.load(Ordering::SeqCst) {
            return Ok(());
        }
        let needed = *self.revision.borrow();
        let mut registered = self.registered.lock().await;
        if *registered < needed {
            let revision = *self.revision.borrow();
            let told = node.network.register(Key::new(TYPE, &self.type_name), Some(&record(node, &self.type_name)));
            told.await.or_else(|too_large| if node.network.is_alone() { Ok(()) } else { Err(too_large) })?;
            *registered = revision;
        }
        Ok(())
    }

    /// This broker's record merged with those in `view`.
    pub(super) fn listing(&self, node: &Node, view: &View) -> Arc<Listing> {
        let mut merged = self.merged.lock();
        let revision = *self.revision.borrow();
        if let Some((.., listing)) =
            merged.as_ref().filter(|(own, others, _)| *own == revision && others.values == view.values)
        {
            return listing.clone();
        }
        let mut records: Vec<(_, TypeRecord)> = view.parse().collect();
        records.push((&node.folder.name, record(node, &self.type_name)));
        let listing = Listing::merge(records.iter().map(|(broker, record)| (*broker, record)));
        listing.versions.iter().for_each(|version| node.catalog.learn(version));
        let earlier = merged.take().map(|(.., earlier)| earlier).filter(|earlier| **earlier == listing);
        merged.insert((revision, view.clone(), earlier.unwrap_or_else(|| Arc::new(listing)))).2.clone()
    }
}
