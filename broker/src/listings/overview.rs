//! The network's types and sources, as users are shown them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use futures_util::future::join_all;
use tidings_model::{
    EventType, Refusal, SourceInfo, SourceKind, SourceName, Timestamp, TypeConflict, TypeInfo, intake::State,
};
use tidings_routing::{
    BrokerName,
    listing::{Listing, TypeRecord},
};

use super::{
    SOURCE, TYPE,
    homes::{self, SourceRecord},
    inventory::{Part, Row, gather},
    record, unknown_type,
};
use crate::node::{Node, blocking};

/// Every broker's record of each type, with those of brokers that are down.
pub(crate) async fn type_records(node: &Arc<Node>) -> Vec<(String, BrokerName, TypeRecord)> {
    let (answered, held) = gather(node, Part::Types, TYPE).await;
    blocking(node, move |node| own_types(node, "").chain(answered).chain(held).collect()).await
}

/// The advertised types, by name.
pub(crate) async fn type_infos(node: &Arc<Node>) -> Vec<TypeInfo> {
    let records = type_records(node).await;
    blocking(node, move |_| {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        for (name, broker, mut record) in records {
            // They are not shown, and their predicates are costly to merge.
            record.holdings.clear();
            by_name.entry(name).or_default().push((broker, record));
        }
        let merged = |records: &[(BrokerName, TypeRecord)]| Listing::merge(records.iter().map(|(a, b)| (a, b)));
        let mut infos: Vec<_> = by_name.values().filter_map(|records| describe(&merged(records))).collect();
        let mut subtypes = HashMap::<String, Vec<String>>::new();
        for TypeInfo { event_type, .. } in &infos {
            if let Some(supertype) = event_type.extends() {
                subtypes.entry(supertype.into()).or_default().push(event_type.name().into());
            }
        }
        infos.iter_mut().for_each(|info| info.subtypes = subtypes.remove(info.event_type.name()).unwrap_or_default());
        infos
    })
    .await
}

/// An advertised type.
pub(crate) async fn type_info(node: &Arc<Node>, type_name: &str) -> Result<TypeInfo, Refusal> {
    let listing = node.listings.fresh(node, type_name).await;
    let Some(mut info) = describe(&listing) else { return Err(unknown_type(node, type_name).await) };
    let extends = |version: &&EventType| version.extends() == Some(type_name);
    let once: BTreeSet<&str> = listing.versions.iter().filter(extends).map(EventType::name).collect();
    let listings = join_all(once.into_iter().map(|name| node.listings.fresh(node, name))).await;
    let still = listings.iter().filter_map(|listing| listing.current()).filter(extends);
    info.subtypes = still.map(|subtype| subtype.name().into()).collect();
    Ok(info)
}

/// The sources, by name, each as its home has it.
pub(crate) async fn source_infos(node: &Arc<Node>) -> Vec<SourceInfo> {
    let (answered, held) = gather::<(SourceRecord, SourceInfo), SourceRecord>(node, Part::Sources, SOURCE).await;
    let silent = held.into_iter().filter_map(|(name, broker, record)| {
        let info = unavailable(name.parse().ok()?, &broker, &record)?;
        Some((name, broker, (record, info)))
    });
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for (name, broker, (record, info)) in own_sources(node, "").chain(answered).chain(silent) {
        by_name.entry(name).or_default().push((homes::rank(&(broker, record)), info));
    }
    let at_home = |mut holders: Vec<(_, SourceInfo)>| {
        holders.sort_by(|a, b| Ord::cmp(&a.0, &b.0));
        let clash = holders.len() > 1 && holders.iter().any(|(_, info)| info.kind != SourceKind::Database);
        let mut holders = holders.into_iter().map(|(_, info)| info);
        let mut home = holders.next()?;
        (home.holders, home.clash) = (holders.map(|other| other.home).collect(), clash);
        Some(home)
    };
    by_name.into_values().filter_map(at_home).collect()
}

/// This broker's record of each type whose name comes after `after`.
pub(super) fn own_types<'a>(node: &'a Node, after: &'a str) -> impl Iterator<Item = Row<TypeRecord>> + 'a {
    let names = node.catalog.entries().into_iter().map(|(name, _)| name).filter(move |name| name.as_str() > after);
    names.map(|name| (name.clone(), node.folder.name.clone(), record(node, &name)))
}

/// The state of each source here whose name comes after `after`.
pub(super) fn own_sources<'a>(
    node: &'a Node,
    after: &'a str,
) -> impl Iterator<Item = Row<(SourceRecord, SourceInfo)>> + 'a {
    let mut types = HashMap::<SourceName, Vec<String>>::new();
    for (type_name, entry) in node.catalog.entries() {
        let advertisers = entry.advertisements().filter_map(|advertisement| advertisement.source.as_ref());
        for source in BTreeSet::from_iter(advertisers.chain(entry.carriers.keys())) {
            types.entry(source.clone()).or_default().push(type_name.clone());
        }
    }
    node.sources.all().into_iter().filter(move |source| &*source.current().source > after).map(move |source| {
        let (log, tip) = (source.current(), source.current().tip());
        let pulled = node.intakes.describe(&log.source);
        let is_active = pulled.as_ref().map(|pulled| pulled.status.state == State::Active);
        let (home, types) = (node.folder.name.clone(), types.remove(&log.source).unwrap_or_default());
        let mut info = SourceInfo::new(log.source.clone(), source.kind, home, log.incarnation, types);
        (info.available, info.first, info.last) = (true, log.oldest() + 1, tip.sequence);
        info.last_append = Some(tip.time).filter(|time| *time > Timestamp::EPOCH);
        info.bytes = source.line.iter().map(|stretch| stretch.log.bytes()).sum();
        info.connected = (source.kind == SourceKind::Database).then(|| node.claims.is_held(&log.source)).or(is_active);
        info.pulled = pulled;
        (log.source.to_string(), node.folder.name.clone(), (homes::record(&source, Vec::new()), info))
    })
}

/// What can be said of a source whose holder does not answer.
fn unavailable(name: SourceName, holder: &BrokerName, record: &SourceRecord) -> Option<SourceInfo> {
    Some(SourceInfo::new(name, record.kind, holder.clone(), record.incarnation?, record.offered.clone()))
}

/// All but the subtypes; none if the type is not advertised.
fn describe(listing: &Listing) -> Option<TypeInfo> {
    let current = listing.current()?;
    let own: Vec<_> = listing.versions.iter().filter(|version| version.name() == current.name()).collect();
    let advertised: BTreeSet<_> = listing.advertisements.iter().map(|one| one.version.0).collect();
    let conflicts = own.iter().filter(|other| advertised.contains(&other.version().0)).filter_map(|other| {
        let detail = current.check_replaces(other).err()?.to_string();
        Some(TypeConflict::new(other.version(), detail))
    });
    let mut info = TypeInfo::new(current.clone());
    info.versions = own.iter().map(|version| version.version()).collect();
    (info.advertisements, info.conflicts) = (listing.advertisements.clone(), conflicts.collect());
    Some(info)
}
