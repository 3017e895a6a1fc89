//! How far each of a type's sources was searched, and whether it may have events that no broker has yet.

use std::{collections::BTreeSet, sync::Arc};

use futures_util::{StreamExt, stream};
use serde::Serialize;
use tidings_model::{
    SourceInfo, SourceKind, SourceName, document,
    filter::Filter,
    view::{self, Status},
};
use tidings_routing::listing::Listing;

use super::search::Findings;
use crate::{
    node::{Node, blocking},
    views,
};

#[derive(Serialize)]
pub(super) struct SourceReport {
    source: SourceName,
    state: State,
    detail: String,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum State {
    Searched,
    RuledOut,
    Partly,
    Lagging,
    Unreachable,
}

impl SourceReport {
    /// Whether it cannot hide an event.
    pub(super) fn is_whole(&self) -> bool {
        matches!(self.state, State::Searched | State::RuledOut)
    }
}

pub(super) async fn report(
    node: &Arc<Node>,
    (type_name, listing): (&str, &Arc<Listing>),
    filter: Option<String>,
    infos: &[SourceInfo],
    found: &Findings,
) -> Vec<SourceReport> {
    let listed = listing.clone();
    let plan = blocking(node, move |_| listed.plan(filter.and_then(|text| Filter::parse(&text).ok()).as_ref())).await;
    // One that has had no event yet has no log to search, but may lag all the same.
    let is_wanted = |name: &String| name == type_name || listing.versions.iter().any(|one| one.name() == name);
    let offering = infos.iter().filter(|info| info.types.iter().any(is_wanted)).map(|info| &info.name);
    let names: BTreeSet<_> = listing.sources.iter().map(|one| &one.source).chain(offering).cloned().collect();
    let report = |source: SourceName| {
        let holders =
            listing.sources.binary_search_by(|one| one.source.cmp(&source)).ok().map(|at| &listing.sources[at]);
        let is_planned = plan.binary_search_by(|one| one.source.cmp(&source)).is_ok();
        let info = infos.binary_search_by(|one| one.name.cmp(&source)).ok().map(|at| &infos[at]);
        async move {
            let (state, detail) = match (holders, info) {
                (Some(holders), _) if !is_planned => (
                    State::RuledOut,
                    match &holders.predicates {
                        Some(predicates) => format!("its events all satisfy {}", predicates.join(" OR ")),
                        None => "the filter cannot select its events".into(),
                    },
                ),
                (Some(holders), _) if found.unreachable.contains(&source) => {
                    let brokers: Vec<_> = holders.brokers.iter().map(|broker| &**broker).collect();
                    (State::Unreachable, format!("its events are at {}, and could not be read", brokers.join(", ")))
                }
                (_, Some(info)) if info.available => at_home(node, info, found).await,
                _ => (State::Unreachable, "its home does not answer".into()),
            };
            SourceReport { source, state, detail }
        }
    };
    stream::iter(names).map(report).buffered(16).collect().await
}

async fn at_home(node: &Arc<Node>, info: &SourceInfo, found: &Findings) -> (State, String) {
    let newest = info.last_append.map_or("it has had no event".into(), |time| format!("its newest event is of {time}"));
    let lag = match (info.kind, info.connected) {
        (SourceKind::View, _) => view_lag(node, &info.name).await,
        (SourceKind::Database, Some(false)) => {
            Some("its adapter is not connected, so events may wait in the database; see `tidings doctor`".into())
        }
        (_, Some(false)) => Some("it takes no messages now, so some may wait upstream".into()),
        _ => None,
    };
    let misfits = info.pulled.as_ref().map_or(0, |pulled| pulled.status.dead);
    let (state, why) = match lag {
        Some(why) => (State::Lagging, why),
        None if found.gaps.iter().any(|gap| gap.source == info.name) => {
            (State::Partly, "some of its events of that time are gone".into())
        }
        None if found.is_unfinished => (State::Partly, "the search ended early".into()),
        None if misfits > 0 => {
            (State::Partly, format!("{misfits} of its messages did not fit the type; see the source's dead letters"))
        }
        None if info.kind == SourceKind::Database => {
            (State::Searched, "its adapter is connected, and `tidings doctor` shows any backlog or broken rule".into())
        }
        None => return (State::Searched, newest),
    };
    (state, format!("{why}; {newest}"))
}

async fn view_lag(node: &Arc<Node>, name: &str) -> Option<String> {
    let Status { state, ready, lag_seconds, last_error, .. } = match views::call(node, name, view::Command::Get).await {
        Ok(view::Reply::Info(info)) => info.status,
        _ => match views::call(node, name, document::Command::Get).await {
            Ok(document::Reply::Info(info)) => info.status,
            _ => return None,
        },
    };
    let cause = last_error.map(|why| format!(": {why}")).unwrap_or_default();
    match state {
        view::State::Finished => None,
        view::State::Active if lag_seconds > 0.0 => Some(format!("it is {lag_seconds} seconds behind its inputs")),
        view::State::Active => (!ready).then(|| format!("it has not caught up with its inputs{cause}")),
        _ => Some(format!("it has stopped{cause}")),
    }
}
