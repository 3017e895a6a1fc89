//! A view's name is its type's and its source's, and nobody else's. No view reads itself, however far round.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
};

use tidings_model::{EventType, Refusal, RefusalCode, SourceKind, SourceName, Timestamp};
use tidings_routing::BrokerName;

use super::view;
use crate::{
    listings::{refresh, spread},
    network::Key,
    node::Node,
    refusal::{conflict, invalid},
};

/// The kind of key in the directory that has the types which a view reads.
const INPUTS: &str = "view inputs";

/// Refuses a type that a view makes. It takes a call only if a source that is named like the type advertises it.
pub(crate) async fn refuse_if_view(node: &Arc<Node>, type_name: &str) -> Result<(), Refusal> {
    let Ok(name) = type_name.parse::<SourceName>() else { return Ok(()) };
    if node.catalog.entry(type_name).advertisement(Some(&name)).is_none() {
        return Ok(());
    }
    match Box::pin(holder(node, &name)).await {
        Some((_, SourceKind::View)) => {
            Err(conflict(format!("type {name} is a view or a document, which makes all its events itself")))
        }
        _ => Ok(()),
    }
}

/// The broker that has, or once had, a view of this name. Its log is there, so it is there that the name is used again.
pub(super) async fn home(node: &Arc<Node>, name: &SourceName) -> Result<Option<BrokerName>, Refusal> {
    match holder(node, name).await {
        None => Ok(None),
        Some((home, SourceKind::View)) => Ok(Some(home)),
        Some((_, kind)) => Err(conflict(format!("{name} is already a source, a {kind}'s; choose another name"))),
    }
}

/// Refuses a name under which there are, or were, events of anything but a view.
pub(super) async fn check_free(node: &Arc<Node>, name: &SourceName) -> Result<(), Refusal> {
    let was_view = home(node, name).await?.is_some();
    let listing = node.listings.fresh(node, name).await;
    let offered = listing.advertisements.iter().any(|one| !was_view || one.source.as_ref() != Some(name));
    if offered || listing.sources.iter().any(|one| one.source != *name) {
        return Err(conflict(format!("{name} is already a type; choose another name")));
    }
    Ok(())
}

/// Refuses to let the view read `types`, if one of them comes from it. It first says that it means to, so of two brokers
/// that would close a cycle at the same moment, at least one sees the other.
pub(super) async fn check_acyclic(node: &Arc<Node>, name: &SourceName, types: &[String]) -> Result<(), Refusal> {
    announce_inputs(node, name, types).await;
    let mut paths: VecDeque<_> =
        types.iter().map(|first| (first.to_string(), format!("{name} reads {first}"))).collect();
    let mut seen = BTreeSet::new();
    while let Some((type_name, path)) = paths.pop_front() {
        if *name == type_name.as_str() {
            return Err(invalid(format!("a view cannot read its own results, and this would be a cycle: {path}")));
        }
        if !seen.insert(type_name.clone()) {
            continue;
        }
        let found = node.network.lookup(Key::new(INPUTS, &type_name), None).await;
        if found.partial {
            let detail = format!("cannot tell whether {type_name} is a view of {name}: {}", node.network.doubt());
            return Err(Refusal::new(RefusalCode::Unavailable, detail));
        }
        let further = found.parse::<Vec<String>>().flat_map(|(_, types)| types).chain(own_inputs(node, &type_name));
        paths.extend(further.map(|next| (next.clone(), format!("{path}, which reads {next}"))));
    }
    Ok(())
}

/// Tells the network what the view reads now, and that it is about to read `more`. The future need not be awaited.
pub(super) fn announce_inputs(node: &Node, name: &str, more: &[String]) -> impl Future<Output = ()> + Send + use<> {
    let mut types = own_inputs(node, name);
    types.extend_from_slice(more);
    let registered = node.network.register(Key::new(INPUTS, name), Some(&types).filter(|types| !types.is_empty()));
    async { drop(registered.await) }
}

/// Advertises the view's type, or withdraws it.
pub(super) async fn offer(node: &Arc<Node>, name: &SourceName, output: Option<EventType>) -> Result<(), Refusal> {
    refresh(node, name).await?;
    let source = name.clone();
    let word = node.change_catalog(move |_, draft| {
        // Only its holding tells a query that chooses sources that this one is a view.
        output.iter().try_for_each(|output| draft.hold(output, &source, None, None))?;
        let version = output.as_ref().map(EventType::version);
        Ok(draft.entry(&source).say(Some(source.clone()), version, None, Timestamp::EPOCH))
    });
    spread(node, name, word.await?.into_iter().collect()).await
}

fn own_inputs(node: &Node, name: &str) -> Vec<String> {
    view(node, name).map(|view| view.plan.inputs().map(String::from).collect()).unwrap_or_default()
}

async fn holder(node: &Arc<Node>, name: &SourceName) -> Option<(BrokerName, SourceKind)> {
    let own = &node.folder.name;
    match node.sources.get(name).map(|source| source.kind).or((name == own).then_some(SourceKind::Broker)) {
        Some(kind) => Some((own.clone(), kind)),
        None => node.listings.holders(node, name).await.into_iter().next().map(|(broker, held)| (broker, held.kind)),
    }
}
