//! Who may change a type, and how. An application's conflicting definition is refused. A database's never is, since
//! its events are committed already: it becomes a new version.

use std::sync::Arc;

use tidings_model::{
    AdvertisementInfo, EventType, Refusal, RefusalCode, SourceKind, SourceName,
    filter::{Filter, FilterError},
    wire::Offer,
};

use crate::node::Node;

/// An application offers a type.
pub(crate) async fn advertise(
    node: &Arc<Node>,
    offer: Offer,
    source: Option<SourceName>,
    replace: bool,
) -> Result<(), Refusal> {
    node.change_catalog(move |node, draft| {
        if offer.predicate.is_some() && source.is_none() {
            let detail = "a predicate is one source's promise about its events; name that source too";
            return Err(Refusal::new(RefusalCode::Invalid, detail));
        }
        check_predicate(&offer).map_err(|error| Refusal::new(RefusalCode::Invalid, error))?;
        if let Some(source) = source.as_ref().and_then(|name| node.sources.get(name)) {
            source.admit(SourceKind::Publisher)?;
        }
        let Offer { event_type, predicate } = offer;
        let entry = draft.define(&event_type)?;
        let version = event_type.version();
        if let Some(current) = entry.advertisements.last()
            && !replace
            && entry.advertisements.iter().all(|other| other.version != version)
            && let Err(error) = event_type.check_replaces(&node.catalog.version(current.version)?)
        {
            return Err(Refusal::new(
                RefusalCode::Conflict,
                format!("{error}; to change it anyway, use --replace, or replace=true over HTTP"),
            ));
        }
        entry.advertise(AdvertisementInfo { source, version, predicate });
        Ok(())
    })
    .await
}

/// An application withdraws one source's offer of a type, or all offers.
pub(crate) async fn unadvertise(node: &Arc<Node>, type_name: String, only: Option<SourceName>) -> Result<(), Refusal> {
    node.change_catalog(move |node, draft| {
        let advertisements = &mut draft.entry(&type_name).advertisements;
        if advertisements.is_empty() {
            return Err(node.catalog.unknown_type(&type_name));
        }
        let withdrawn: Vec<_> = advertisements.extract_if(.., |one| only.is_none() || one.source == only).collect();
        if let Some(source) = only.filter(|_| withdrawn.is_empty()) {
            return Err(Refusal::new(RefusalCode::NotFound, format!("source {source} does not advertise {type_name}")));
        }
        // A database that is gone for good must not pin its types. One that comes back advertises them again.
        match withdrawn.iter().filter_map(|one| one.source.as_ref()).find(|source| node.claims.is_held(source)) {
            Some(database) => Err(Refusal::new(
                RefusalCode::Conflict,
                format!("database {database} advertises {type_name}; remove it from tidings.notification_types there"),
            )),
            None => Ok(()),
        }
    })
    .await
}

/// A database says everything that it offers now, and which other versions its pending events have.
pub(crate) async fn replace_offers(
    node: &Arc<Node>,
    source: SourceName,
    current: Vec<Offer>,
    retired: Vec<EventType>,
) -> Result<(), Refusal> {
    node.change_catalog(move |node, draft| {
        for (type_name, entry) in node.catalog.entries() {
            let still_offered = || current.iter().any(|offer| offer.event_type.name() == type_name);
            if entry.advertisement(Some(&source)).is_some() && !still_offered() {
                draft.entry(&type_name).advertisements.retain(|other| other.source.as_ref() != Some(&source));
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
            let advertisement =
                AdvertisementInfo { source: Some(source.clone()), version: event_type.version(), predicate };
            draft.define(&event_type)?.advertise(advertisement);
        }
        Ok(())
    })
    .await
}

fn check_predicate(offer: &Offer) -> Result<(), FilterError> {
    offer.predicate.as_deref().map_or(Ok(()), |predicate| Filter::parse(predicate)?.check(&offer.event_type))
}
