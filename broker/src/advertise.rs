//! Who may change a type, and how, at any broker. An application's conflicting definition is refused. A database's
//! never is, since its events are committed already: it becomes a new version.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::{join_all, try_join_all};
use serde::{Deserialize, Serialize};
use tidings_model::{
    Attribute, EventType, Refusal, RefusalCode, SourceName, Timestamp,
    filter::{Filter, FilterError},
    wire::Offer,
};

use crate::{
    catalog::Entry,
    listings::{refresh, spread, unknown_type},
    network::{Json, Key, Question},
    node::Node,
    refusal::refuse_dots,
    views,
};

/// Asks for one of these sources whose adapter is connected.
#[derive(Serialize, Deserialize)]
pub(crate) struct Connected(Vec<SourceName>);

/// A definition that is about to be advertised.
#[derive(Serialize, Deserialize)]
struct Reservation {
    event_type: EventType,
    stamp: Timestamp,
}

/// An application offers a type. Gives whether nobody advertised it before.
pub(crate) async fn advertise(
    node: &Arc<Node>,
    mut offer: Offer,
    source: Option<SourceName>,
    replace: bool,
) -> Result<bool, Refusal> {
    if offer.predicate.is_some() && source.is_none() {
        let detail = "a predicate is one source's promise about its events; name that source too";
        return Err(Refusal::new(RefusalCode::Invalid, detail));
    }
    let own = offer.event_type.clone();
    refuse_dots("type", own.name())?;
    if let Some(supertype) = own.extends() {
        refresh(node, supertype).await?;
        views::refuse_if_view(node, supertype).await?;
        offer.event_type = subtype(node, supertype, own.name(), own.attributes().to_vec(), own.key().to_vec()).await?;
    }
    check_predicate(&offer).map_err(|error| Refusal::new(RefusalCode::Invalid, error))?;
    if let Some(source) = &source {
        node.listings.admit_publisher(node, source).await?;
    }
    let Offer { event_type, predicate } = offer;
    refresh(node, own.name()).await?;
    views::refuse_if_view(node, own.name()).await?;
    let after = reserve(node, &event_type, replace).await?;
    let (first, word) = node
        .change_catalog(move |node, draft| {
            let entry = draft.define(&event_type)?;
            if !replace {
                check_current(node, entry, &event_type)?;
            }
            Ok((entry.current().is_none(), entry.say(source, Some(event_type.version()), predicate, after)))
        })
        .await?;
    spread(node, own.name(), word.into_iter().collect()).await?;
    Ok(first)
}

/// A subtype of the current definition of `supertype`.
pub(crate) async fn subtype(
    node: &Arc<Node>,
    supertype: &str,
    name: &str,
    attributes: Vec<Attribute>,
    key: Vec<String>,
) -> Result<EventType, Refusal> {
    match node.listings.fresh(node, supertype).await.current() {
        Some(above) => above.subtype(name, attributes, key).map_err(|error| Refusal::new(RefusalCode::Invalid, error)),
        None => {
            let unknown = unknown_type(node, supertype).await;
            Err(Refusal::new(RefusalCode::Invalid, format!("cannot extend {unknown}")))
        }
    }
}

/// An application withdraws one source's offer of a type, or all offers.
pub(crate) async fn unadvertise(node: &Arc<Node>, type_name: String, only: Option<SourceName>) -> Result<(), Refusal> {
    refresh(node, &type_name).await?;
    views::refuse_if_view(node, &type_name).await?;
    let entry = node.catalog.entry(&type_name);
    if entry.current().is_none() {
        return Err(unknown_type(node, &type_name).await);
    }
    let offerers = entry.advertisements().map(|word| word.source.clone());
    let withdrawn: BTreeSet<_> = offerers.filter(|source| only.is_none() || *source == only).collect();
    if let Some(source) = only.filter(|_| withdrawn.is_empty()) {
        return Err(Refusal::new(RefusalCode::NotFound, format!("source {source} does not advertise {type_name}")));
    }
    // A database that is gone for good must not pin its types. One that comes back advertises them again.
    if let Some(database) = live_database(node, &type_name, &withdrawn).await {
        let detail =
            format!("database {database} advertises {type_name}; remove it from tidings.notification_types there");
        return Err(Refusal::new(RefusalCode::Conflict, detail));
    }
    let name = type_name.clone();
    let words = node.change_catalog(move |_, draft| {
        let entry = draft.entry(&name);
        Ok(withdrawn.into_iter().filter_map(|source| entry.say(source, None, None, Timestamp::EPOCH)).collect())
    });
    spread(node, &type_name, words.await?).await
}

/// A database says everything that it offers now, and which other versions its pending events have.
pub(crate) async fn replace_offers(
    node: &Arc<Node>,
    source: SourceName,
    current: Vec<Offer>,
    retired: Vec<EventType>,
) -> Result<(), Refusal> {
    let mut dropped = node.listings.offered_elsewhere(node, &source).await;
    let entries = node.catalog.entries().into_iter();
    dropped.extend(entries.filter(|(_, entry)| entry.advertisement(Some(&source)).is_some()).map(|(name, _)| name));
    let offered: BTreeSet<String> = current.iter().flat_map(|offer| offer.event_type.line()).map(Into::into).collect();
    let concerned: Vec<String> = offered.union(&dropped).cloned().collect();
    dropped = &dropped - &current.iter().map(|offer| offer.event_type.name().into()).collect();
    try_join_all(concerned.iter().map(|name| refresh(node, name))).await?;

    let database = source.clone();
    node.change_catalog(move |node, draft| {
        for type_name in dropped {
            let entry = draft.entry(&type_name);
            if entry.advertisement(Some(&source)).is_some() {
                entry.say(Some(source.clone()), None, None, Timestamp::EPOCH);
            }
        }
        retired.iter().try_for_each(|event_type| draft.define(event_type).map(drop))?;
        for mut offer in current {
            if let Err(error) = check_predicate(&offer) {
                // Promising less is always sound.
                let name = offer.event_type.name();
                tracing::warn!("source {source} advertises {name} without its predicate: {:?}", error.to_string());
                offer.predicate = None;
            }
            let Offer { event_type, predicate } = offer;
            draft.hold(&event_type, &source, predicate.as_deref(), None)?;
            let (entry, version) = (draft.entry(event_type.name()), event_type.version());
            if let Some(current) = replaced(node, entry, &event_type)
                && let Err(error) = event_type.check_replaces(&current)
            {
                tracing::warn!("database {source} advertises conflicting version {version}: {:?}", error.to_string());
            }
            entry.say(Some(source.clone()), Some(version), predicate, Timestamp::EPOCH);
        }
        Ok(())
    })
    .await?;
    node.listings.offers_changed(node, &database, concerned).await;
    Ok(())
}

/// Of the definitions that brokers advertise at the same time, lets one come first and checks this one against it.
/// Gives the stamp that this one must follow.
async fn reserve(node: &Node, event_type: &EventType, replace: bool) -> Result<Timestamp, Refusal> {
    let entry = node.catalog.entry(event_type.name());
    if node.network.is_alone() || is_advertised(&entry, event_type) {
        return Ok(Timestamp::EPOCH);
    }
    if !replace {
        // A definition that is refused must not stand in another's way.
        check_current(node, &entry, event_type)?;
    }
    // The key names the state that is being changed, so that a reservation does not outlast its own change.
    let key = Key::new("definition", &format!("{}\n{}", event_type.name(), entry.stamp().as_micros()));
    let own = Reservation { event_type: event_type.clone(), stamp: Timestamp::now().max(entry.stamp()) };
    let standing = node.network.lookup(key, Some(Json::of(&own))).await.reservation;
    match standing.and_then(|first| first.value.parse::<Reservation>().ok()) {
        Some(first) if first.event_type != *event_type => {
            if !replace {
                check_replaces(event_type, &first.event_type)?;
            }
            // The first is stamped when it is stored, which may be a little later than this one.
            Ok(first.stamp.plus(Duration::from_secs(1)))
        }
        _ => Ok(Timestamp::EPOCH),
    }
}

/// One of `sources` that is a database with its adapter connected, at any broker that answers.
async fn live_database(
    node: &Arc<Node>,
    type_name: &str,
    sources: &BTreeSet<Option<SourceName>>,
) -> Option<SourceName> {
    let listing = node.listings.fresh(node, type_name).await;
    let mut questions = BTreeMap::from([(&node.folder.name, sources.iter().flatten().cloned().collect::<Vec<_>>())]);
    for holders in listing.sources.iter().filter(|holders| sources.contains(&Some(holders.source.clone()))) {
        questions.entry(holders.home()).or_default().push(holders.source.clone());
    }
    let ask = async |(home, sources)| node.network.call(home, &Connected(sources), Bytes::new()).await.ok()?.0;
    join_all(questions.into_iter().map(ask)).await.into_iter().flatten().next()
}

fn is_advertised(entry: &Entry, event_type: &EventType) -> bool {
    entry.advertisements().any(|word| word.version == Some(event_type.version()))
}

/// The current definition, if `event_type` would be a change to it.
fn replaced(node: &Node, entry: &Entry, event_type: &EventType) -> Option<EventType> {
    node.catalog.version(entry.current().filter(|_| !is_advertised(entry, event_type))?).ok()
}

fn check_current(node: &Node, entry: &Entry, event_type: &EventType) -> Result<(), Refusal> {
    replaced(node, entry, event_type).map_or(Ok(()), |current| check_replaces(event_type, &current))
}

fn check_replaces(event_type: &EventType, earlier: &EventType) -> Result<(), Refusal> {
    event_type.check_replaces(earlier).map_err(|error| {
        let detail = format!("{error}; to change it anyway, use --replace, or replace=true over HTTP");
        Refusal::new(RefusalCode::Conflict, detail)
    })
}

fn check_predicate(offer: &Offer) -> Result<(), FilterError> {
    offer.predicate.as_deref().map_or(Ok(()), |predicate| Filter::parse(predicate)?.check(&offer.event_type))
}

impl Question for Connected {
    const NAME: &str = "connected";
    const TIMEOUT: Duration = Duration::from_secs(2);
    type Answer = Option<SourceName>;

    async fn answer(self, node: &Arc<Node>, _: Bytes) -> Result<(Self::Answer, Bytes), Refusal> {
        Ok((self.0.into_iter().find(|source| node.claims.is_held(source)), Bytes::new()))
    }
}
