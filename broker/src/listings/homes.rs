//! Which brokers hold a source, and so where a named publisher's events go.
//!
//! A publisher's source has one home for good. If two brokers made one while they could not hear each other, all
//! brokers take the same one for the home, and the other keeps what it has but appends no more.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap},
    sync::Arc,
};

use futures_util::FutureExt;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use tidings_model::{Incarnation, Refusal, RefusalCode, SourceKind, SourceName};
use tidings_routing::{BrokerName, listing::Holding};

use super::{Listings, SOURCE};
use crate::{
    network::{Json, Key, View},
    node::{Node, blocking},
    sources::Source,
};

/// How many other brokers' sources are remembered. Past it they are looked up again.
const MAX_REMEMBERED: usize = 100_000;

/// Where a publish is stored.
pub(crate) enum Home {
    Here(Arc<Source>),
    There(BrokerName),
}

#[derive(Default)]
pub(super) struct Homes {
    remembered: RwLock<HashMap<SourceName, BrokerName>>,
    /// For each source here that has lost a clash, the holder that won.
    lost: RwLock<HashMap<SourceName, Holder>>,
}

/// What a broker registers under a source's name.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct SourceRecord {
    pub(super) kind: SourceKind,
    pub(super) epoch: u64,
    /// None for a broker's own name, which it keeps for itself before anything is published under it.
    pub(super) incarnation: Option<Incarnation>,
    /// The types that a database offers, so that its next home can withdraw those that it has dropped.
    pub(super) offered: Vec<String>,
}

type Holder = (BrokerName, SourceRecord);

impl Listings {
    /// The other brokers' holdings of a source, freshly looked up, highest epoch first. Another broker's own name
    /// counts as its source.
    pub(crate) async fn holders(&self, node: &Arc<Node>, source: &SourceName) -> Vec<(BrokerName, Holding)> {
        let holding =
            |SourceRecord { kind, epoch, .. }| Holding { source: source.clone(), kind, epoch, predicates: None };
        look_up(node, source).await.into_iter().map(|(broker, record)| (broker, holding(record))).collect()
    }

    /// The types that a database offered at its other homes.
    pub(crate) async fn offered_elsewhere(&self, node: &Arc<Node>, source: &SourceName) -> BTreeSet<String> {
        look_up(node, source).await.into_iter().flat_map(|(_, record)| record.offered).collect()
    }

    /// A database has begun here, perhaps with a new epoch. Returns once that is registered.
    pub(crate) async fn source_changed(&self, node: &Arc<Node>, source: &SourceName) {
        let mut held = node.catalog.entries();
        held.retain(|(_, entry)| entry.holdings.contains_key(source));
        held.iter().for_each(|(type_name, _)| self.type_changed(node, type_name));
        self.offers_changed(node, source, held.into_iter().map(|(type_name, _)| type_name).collect()).await;
    }

    /// Registers a database's source, and waits for that and for the registration of these types.
    pub(crate) async fn offers_changed(&self, node: &Arc<Node>, source: &SourceName, type_names: Vec<String>) {
        let entries = node.catalog.entries().into_iter();
        let offered = entries.filter(|(_, entry)| entry.advertisement(Some(source)).is_some()).map(|(name, _)| name);
        let registering = register(node, source, offered.collect());
        // A record that is too large is refused when events need it.
        let _ = self.registered(node, type_names).await;
        registering.await;
    }

    /// Refuses a name that applications may not publish under.
    pub(crate) async fn admit_publisher(&self, node: &Arc<Node>, source: &SourceName) -> Result<(), Refusal> {
        node.sources.get(source).map_or(Ok(()), |source| source.admit(SourceKind::Publisher))?;
        if *source == node.folder.name {
            return Ok(());
        }
        look_up(node, source).await.iter().try_for_each(|holder| admit(source, holder))
    }

    /// The home of a source that applications publish to, if it has one. Once found, it takes no call to find again.
    pub(crate) async fn home(&self, node: &Arc<Node>, source: &SourceName) -> Result<Option<Home>, Refusal> {
        if let Some(here) = node.sources.get(source) {
            here.admit(SourceKind::Publisher)?;
            return match self.homes.lost.read().get(source) {
                Some(winner) => admit(source, winner).map(|()| Some(Home::There(winner.0.clone()))),
                None => Ok(Some(Home::Here(here))),
            };
        }
        if *source == node.folder.name {
            return Ok(None);
        }
        if let Some(home) = self.homes.remembered.read().get(source) {
            return Ok(Some(Home::There(home.clone())));
        }
        first_holder(source, Box::pin(look_up(node, source)).await)
    }

    /// Makes this broker the home of a source that had none, unless another has been quicker.
    pub(crate) async fn make_home(&self, node: &Arc<Node>, source: &SourceName) -> Result<Home, Refusal> {
        let kind = if *source == node.folder.name { SourceKind::Broker } else { SourceKind::Publisher };
        self.make_home_of(node, source, kind).await
    }

    async fn make_home_of(&self, node: &Arc<Node>, source: &SourceName, kind: SourceKind) -> Result<Home, Refusal> {
        let own = &node.folder.name;
        if source != own {
            let view = node.network.lookup(Key::new(SOURCE, source), Some(Json::of(own))).await;
            // Another publish may have made it here meanwhile. That ends our reservation, and a later one counts for nothing.
            let is_rival = |first: &BrokerName| first != own && node.sources.get(source).is_none();
            let reserved = view.reservation.clone().map(|first| first.broker).filter(is_rival);
            if let Some(home) = first_holder(source, ranked(&view))?.or(reserved.map(Home::There)) {
                return Ok(home);
            }
            if view.partial {
                let detail = format!("cannot tell whether source {source} has a home: {}", node.network.doubt());
                return Err(Refusal::new(RefusalCode::Unavailable, detail));
            }
        }
        let (shared, name) = (node.clone(), source.clone());
        let here = blocking(node, move |node| {
            let (here, new) = node.sources.get_or_create(&name, kind)?;
            here.admit(kind)?;
            if new {
                keep(&shared, name, Vec::new());
            }
            Ok::<_, Refusal>(here)
        });
        let here = here.await?;
        register(node, source, Vec::new()).await;
        Ok(Home::Here(here))
    }

    /// Makes the source of a view here, unless it is here already.
    pub(crate) async fn make_view_home(&self, node: &Arc<Node>, source: &SourceName) -> Result<(), Refusal> {
        match node.sources.get(source) {
            Some(here) => here.admit(SourceKind::View),
            None => match self.make_home_of(node, source, SourceKind::View).await? {
                Home::Here(_) => Ok(()),
                Home::There(home) => {
                    let detail = format!("{source} is already a source, at broker {home}; give the view another name");
                    Err(Refusal::new(RefusalCode::Conflict, detail))
                }
            },
        }
    }

    /// Says where a forwarded publish was stored, or with none that the home did not answer.
    pub(crate) fn remember_home(&self, source: &SourceName, home: Option<&BrokerName>) {
        if self.homes.remembered.read().get(source) == home {
            return;
        }
        let mut remembered = self.homes.remembered.write();
        if remembered.len() >= MAX_REMEMBERED {
            remembered.clear();
        }
        match home {
            Some(home) => remembered.insert(source.clone(), home.clone()),
            None => remembered.remove(source),
        };
    }
}

/// Registers every source that is stored here, and this broker's name.
pub(super) fn start(node: &Arc<Node>) {
    let names = node.sources.all().into_iter().map(|source| source.current().source.clone());
    let mut offered: HashMap<_, _> = names.map(|name| (name, Vec::new())).collect();
    for (type_name, entry) in node.catalog.entries() {
        for word in entry.advertisements() {
            word.source
                .as_ref()
                .and_then(|source| offered.get_mut(source))
                .into_iter()
                .for_each(|types| types.push(type_name.clone()));
        }
    }
    offered.entry(node.folder.name.clone()).or_default();
    offered.into_iter().for_each(|(name, offered)| keep(node, name, offered));
}

/// Orders a source's holders: the first is its home.
pub(super) fn rank((broker, record): &Holder) -> (Reverse<u64>, BrokerName) {
    (Reverse(record.epoch), broker.clone())
}

pub(super) fn record(source: &Source, offered: Vec<String>) -> SourceRecord {
    let offered = if source.kind == SourceKind::Database { offered } else { Vec::new() };
    SourceRecord { kind: source.kind, epoch: source.epoch, incarnation: Some(source.current().incarnation), offered }
}

/// Takes effect at once. The result ends when the rendezvous have the record.
fn register(node: &Node, name: &SourceName, offered: Vec<String>) -> impl Future<Output = ()> + use<> {
    let unused = SourceRecord { kind: SourceKind::Broker, epoch: 0, incarnation: None, offered: Vec::new() };
    let record = node.sources.get(name).map(|source| record(&source, offered));
    let record = record.or((*name == node.folder.name).then_some(unused));
    node.network.register(Key::new(SOURCE, name), record.as_ref()).map(drop)
}

/// Registers a source. If publishers feed it, watches from then on for another broker that has one of the same name.
fn keep(node: &Arc<Node>, name: SourceName, offered: Vec<String>) {
    drop(register(node, &name, offered));
    let kind = node.sources.get(&name).map(|source| source.kind);
    let Some(kind) = kind.filter(|kind| *kind != SourceKind::Database) else { return };
    let shared = node.clone();
    let keeping = async move {
        let (mut others, mut known) = (shared.network.watch(Key::new(SOURCE, &name)), None);
        loop {
            let mut rivals = ranked(&others.current());
            rivals.sort_by_key(|(_, record)| record.kind == SourceKind::Publisher);
            let rival = rivals.into_iter().next();
            if rival != known {
                settle_clash(&shared, &name, kind, rival.as_ref());
                known = rival;
            }
            others.changed().await;
        }
    };
    node.tasks.spawn(node.stopping.clone().run_until_cancelled_owned(keeping));
}

fn settle_clash(node: &Node, name: &SourceName, kind: SourceKind, rival: Option<&Holder>) {
    let wins = |(broker, record): &&Holder| record.kind != SourceKind::Publisher || *broker < node.folder.name;
    let winner = rival.filter(|_| kind == SourceKind::Publisher).filter(wins);
    match winner {
        Some(winner) => node.listings.homes.lost.write().insert(name.clone(), winner.clone()),
        None => node.listings.homes.lost.write().remove(name),
    };
    if let Some((broker, _)) = rival {
        let outcome = if winner.is_some() { "this broker appends no more to its own" } else { "it goes on here" };
        tracing::warn!("source {name} clashes with one of the same name at broker {broker}; {outcome}");
    }
}

async fn look_up(node: &Node, source: &SourceName) -> Vec<Holder> {
    ranked(&node.network.lookup(Key::new(SOURCE, source), None).await)
}

fn ranked(view: &View) -> Vec<Holder> {
    let mut holders: Vec<Holder> = view.parse().map(|(broker, record)| (broker.clone(), record)).collect();
    holders.sort_by_key(rank);
    holders
}

fn first_holder(source: &SourceName, holders: Vec<Holder>) -> Result<Option<Home>, Refusal> {
    holders.iter().try_for_each(|holder| admit(source, holder))?;
    Ok(holders.into_iter().next().map(|(broker, _)| Home::There(broker)))
}

fn admit(source: &SourceName, (broker, record): &Holder) -> Result<(), Refusal> {
    let what = match record.kind {
        SourceKind::Database => format!("a database at broker {broker}"),
        SourceKind::Broker => "another broker's own".into(),
        SourceKind::View => format!("a view at broker {broker}"),
        _ => return Ok(()),
    };
    Err(Refusal::new(RefusalCode::Conflict, format!("source {source} is {what}; publish under another source name")))
}
