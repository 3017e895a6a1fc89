//! Keeping the catalog a copy of the network's advertisements, for each type that was advertised or published here.
//!
//! So a publish is checked without asking anybody, and a type outlives the broker where it was advertised.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tidings_model::{EventType, Refusal};
use tidings_routing::listing::{Advertised, TypeRecord, latest};

use super::{Listings, TYPE, slot::Slot};
use crate::{
    network::{Key, Question, View},
    node::Node,
};

/// Advertisements and withdrawals that may be new to the broker that is told.
#[derive(Serialize, Deserialize)]
pub(crate) struct News {
    type_name: String,
    versions: Vec<EventType>,
    words: Vec<Advertised>,
}

impl Listings {
    /// Whether the catalog has this type's advertisements, and is being kept current.
    pub(crate) fn is_replicated(&self, type_name: &str) -> bool {
        self.slots.get(type_name).refreshed.load(Ordering::Acquire)
    }
}

/// Brings the catalog up to date with every advertisement of a type that was made before this call.
pub(crate) async fn refresh(node: &Arc<Node>, type_name: &str) -> Result<(), Refusal> {
    let view = node.network.lookup(Key::new(TYPE, type_name), None).await;
    News::of(type_name, &view).adopt(node).await?;
    let slot = node.listings.slots.get(type_name);
    slot.refreshed.store(slot.followed.load(Ordering::Acquire), Ordering::Release);
    Ok(())
}

/// Registers words that were just said here, and hands them to each broker that has a copy of the type. A broker that
/// does not answer in time hears them from the rendezvous.
pub(crate) async fn spread(node: &Arc<Node>, type_name: &str, words: Vec<Advertised>) -> Result<(), Refusal> {
    let versions: Vec<_> = words.iter().filter_map(|word| node.catalog.version(word.version?).ok()).collect();
    let line: Vec<_> = versions.iter().flat_map(EventType::supertypes).chain([type_name]).map(String::from).collect();
    node.listings.registered(node, line).await?;
    if words.is_empty() || node.network.is_alone() {
        return Ok(());
    }
    // Looked up after registering: a broker that is not among these will see the words when it first looks.
    let view = node.network.lookup(Key::new(TYPE, type_name), None).await;
    let copies = view.parse::<TypeRecord>().filter(|(_, record)| !record.advertisements.is_empty());
    let brokers: Vec<_> = copies.map(|(broker, _)| broker).collect();
    let news = News { type_name: type_name.into(), versions, words };
    join_all(brokers.iter().map(|broker| node.network.call(broker, &news, Bytes::new()))).await;
    Ok(())
}

/// Starts to copy other brokers' advertisements of a type, once the catalog has any.
pub(super) fn follow(node: &Arc<Node>, slot: &Slot) {
    if node.catalog.entry(&slot.type_name).words().next().is_none() || slot.followed.swap(true, Ordering::AcqRel) {
        return;
    }
    let (shared, type_name) = (node.clone(), slot.type_name.clone());
    node.tasks.spawn(async move {
        let mut others = shared.network.watch(Key::new(TYPE, &type_name));
        loop {
            if let Err(refusal) = Box::pin(News::of(&type_name, &others.current()).adopt(&shared)).await {
                tracing::warn!("cannot store another broker's advertisement of {type_name}: {refusal}");
            }
            if shared.stopping.run_until_cancelled(others.changed()).await.is_none() {
                return;
            }
        }
    });
}

impl News {
    fn of(type_name: &str, view: &View) -> Self {
        let records: Vec<TypeRecord> = view.parse().map(|(_, record)| record).collect();
        let words = latest(records.iter().flat_map(|record| &record.advertisements));
        let versions = records.into_iter().flat_map(|record| record.versions).collect();
        Self { type_name: type_name.into(), versions, words }
    }

    async fn adopt(self, node: &Arc<Node>) -> Result<(), Refusal> {
        let Self { type_name, mut versions, mut words } = self;
        let entry = node.catalog.entry(&type_name);
        versions.retain(|version| version.name() == type_name);
        let is_defined = |version| versions.iter().any(|one| one.version() == version);
        words.retain(|word| entry.is_news(word) && word.version.is_none_or(is_defined));
        if words.is_empty() {
            return Ok(());
        }
        node.change_catalog(move |node, draft| {
            versions.iter().try_for_each(|version| draft.define(version).map(drop))?;
            let entry = draft.entry(&type_name);
            // A broker that could not reach this one took a live database for gone. The database has the last word.
            let live = words.iter().filter(|word| word.version.is_none()).filter_map(|word| {
                let source = word.source.as_ref().filter(|source| node.claims.is_held(source))?;
                entry.advertisement(Some(source)).cloned()
            });
            let live: Vec<_> = live.collect();
            entry.hear(words);
            for Advertised { source, stamp, version, predicate } in live {
                entry.say(source, version, predicate, stamp);
            }
            Ok(())
        })
        .await
    }
}

impl Question for News {
    const NAME: &str = "news";
    const TIMEOUT: Duration = Duration::from_secs(2);
    type Answer = ();

    async fn answer(self, node: &Arc<Node>, _: Bytes) -> Result<((), Bytes), Refusal> {
        self.adopt(node).await.map(|()| ((), Bytes::new()))
    }
}
