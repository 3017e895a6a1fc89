//! What putting a definition would do. Nothing here changes a subscription.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tidings_model::{
    EventType, Refusal, RefusalCode, SourceName, Start, Until, durable::Definition, filter::Filter, wire::Subscribe,
};

use super::{keeper, push, request};
use crate::{
    delivery, listings,
    network::Question,
    node::{Node, blocking},
    plan::{Flaw, differences},
};

/// Asks a subscription's owner how this definition differs from its own. Only the owner knows the secrets.
#[derive(Serialize, Deserialize)]
pub(crate) struct Compare(pub(crate) SourceName, pub(crate) Definition);

impl Question for Compare {
    const NAME: &'static str = "compare";
    const TIMEOUT: Duration = Duration::from_secs(10);
    type Answer = Vec<String>;

    async fn answer(self, node: &Arc<Node>, _: Bytes) -> Result<(Self::Answer, Bytes), Refusal> {
        let Self(name, mut new) = self;
        let old = keeper(node, &name)?.settings().await?.definition;
        new.from = old.from.clone();
        Ok((differences(&old, &new), Bytes::new()))
    }
}

/// Refuses what a `PUT` would, in place of `old`. `planned` is what its type is about to become.
pub(crate) async fn preview(
    node: &Arc<Node>,
    new: &Definition,
    old: Option<&Definition>,
    planned: Option<&EventType>,
) -> Result<(), Flaw> {
    let (type_name, invalid) = (&new.type_name, |detail: String| Refusal::new(RefusalCode::Invalid, detail));
    new.check()?;
    if let Some(old) = old.filter(|old| old.type_name != *type_name) {
        let advice = "give it another name, or delete it first and lose its place";
        return Err(Flaw::at(
            "type",
            invalid(format!("it is to type {:?}, which cannot change; {advice}", old.type_name)),
        ));
    }
    let listing = node.listings.fresh(node, type_name).await;
    if let Some(sink) = &new.sink {
        let versions = planned.map_or(&listing.versions[..], std::slice::from_ref);
        let checked = sink.clone().reveal(None).and_then(|()| push::check(sink, type_name, versions));
        checked.map_err(|detail| Flaw::at("sink", invalid(detail)))?;
    }
    if planned.is_none() && old.is_some_and(|old| old.filter == new.filter) {
        return Ok(());
    }
    let from = if old.is_some() { Start::Now } else { new.from.clone() };
    let (text, name, version, history) = (new.filter.clone(), type_name.clone(), planned.cloned(), from != Start::Now);
    let is_known = blocking(node, move |_| {
        let filter = text.as_deref().map(Filter::parse).transpose().map_err(|error| error.to_string())?;
        match version {
            Some(version) => {
                filter.map_or(Ok(true), |one| one.check(&version).map(|()| true).map_err(|e| e.to_string()))
            }
            None => delivery::check(&listing, &name, filter.as_ref(), history).map_err(|refusal| refusal.detail),
        }
    });
    if !is_known.await.map_err(|detail| Flaw::at("filter", invalid(detail)))? && !new.wait {
        return Err(Flaw::at("type", listings::unknown_type(node, type_name).await));
    }
    let from = match (from, planned) {
        (Start::Latest, Some(version)) if version.key().is_empty() => {
            return Err(Flaw::at("from", invalid(format!("view {type_name} has no key, so it has no latest state"))));
        }
        (Start::Latest, Some(_)) | (Start::Now | Start::Oldest, _) => return Ok(()),
        (from, _) => from,
    };
    // With an end, it is no demand on a source.
    let opening = Subscribe { filter: None, until: Some(Until::Now), ..request(new, from) };
    delivery::open(node, opening).await.map(drop).map_err(|refusal| Flaw::at("from", refusal))
}
