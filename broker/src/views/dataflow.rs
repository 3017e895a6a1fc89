//! Views as graphs of operators, which a SPARQL update can rewrite.
//!
//! The broker that gets the update turns its effect on each [`graph`] into a new query. Every view's owner [`stage`]s that,
//! and only when all have done so does any commit it.

mod cut;
mod graph;
mod stage;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bytes::Bytes;
use futures_util::{StreamExt, future::join_all, stream};
use tidings_metadata::oxrdf::Triple;
use tidings_model::{EventId, Refusal, RefusalCode, SourceName, view::Command};
use tidings_routing::BrokerName;
use tidings_views::{
    Query,
    dataflow::{self, Change},
};

pub(super) use self::stage::Stages;
pub(crate) use self::stage::{Describe, Rewrite};
use self::{
    graph::{Effect, Wish},
    stage::{STAGING, Step},
};
use super::commands;
use crate::{
    listings, metadata,
    node::{Node, blocking, to_the_end},
    owned::{self, Command as _},
    refusal::invalid,
};

/// The most views that one update rewrites.
const MAX_REWRITTEN: usize = 100;
const ASKED_AT_ONCE: usize = 64;

/// Views that are halted, and ready to go on with their new queries. If it is dropped, they go on with their old ones.
pub(crate) struct Rewrites {
    node: Arc<Node>,
    ticket: String,
    views: Vec<(SourceName, BrokerName)>,
}

/// The dataflows of the network's views.
pub(crate) async fn triples(node: &Arc<Node>) -> Vec<Triple> {
    let asking = owners(node).await.into_iter().map(|(name, owner)| {
        let node = node.clone();
        async move {
            let query = query(&node, &name, &owner).await;
            let is_gone = matches!(&query, Err(refusal) if refusal.code == RefusalCode::NotFound);
            (!is_gone).then_some((name, owner, query.ok()))
        }
    });
    let asking: Vec<_> = asking.collect();
    let views: Vec<_> = stream::iter(asking).buffered(ASKED_AT_ONCE).collect().await;
    blocking(node, move |_| graph::describe(&views.into_iter().flatten().collect::<Vec<_>>())).await
}

/// Checks what an update does to the dataflows, and has every view's owner stage it.
pub(crate) async fn prepare(node: &Arc<Node>, removed: Vec<Triple>, added: Vec<Triple>) -> Result<Rewrites, Refusal> {
    let mut rewrites = Rewrites { node: node.clone(), ticket: EventId::random().to_string(), views: Vec::new() };
    let effects = graph::effects(removed, added)?;
    if effects.is_empty() {
        return Ok(rewrites);
    }
    if effects.len() > MAX_REWRITTEN {
        let detail = format!("an update rewrites at most {MAX_REWRITTEN} views, and this changes {}", effects.len());
        return Err(Refusal::new(RefusalCode::TooLarge, detail));
    }
    let (owners, mut steps) = (owners(node).await, Vec::new());
    for (name, effects) in effects {
        let (name, owner) = owner(&owners, &name)?;
        let edited = Box::pin(edit(node, &owners, (&name, &owner), effects)).await;
        if let Some(step) = edited.map_err(|refusal| refused(&name, refusal))? {
            steps.push((owner, Rewrite { name, ticket: rewrites.ticket.clone(), step }));
        }
    }
    rewrites.views = steps.iter().map(|(owner, step)| (step.name.clone(), owner.clone())).collect();
    let slow = |_| Refusal::new(RefusalCode::Unavailable, "the views took too long to get ready, and none was changed");
    let failures = tokio::time::timeout(STAGING, ask(node.clone(), steps)).await.map_err(slow)?;
    let Some((name, refusal)) = failures.into_iter().next() else { return Ok(rewrites) };
    ask(node.clone(), rewrites.end(|| Step::Abandon)).await;
    Err(refused(&name, refusal))
}

impl Rewrites {
    /// Has every view go on with its new query. It fails only if a broker does.
    pub(crate) async fn apply(mut self, node: &Arc<Node>) -> Result<(), Refusal> {
        let asking = ask(node.clone(), self.end(|| Step::Commit));
        let committing = async move {
            let failures = asking.await;
            let Some((_, first)) = failures.first() else { return Ok(()) };
            let names: Vec<_> = failures.iter().map(|(name, _)| name.to_string()).collect();
            let detail = format!("the update is in force, but perhaps not for view {}: {first}", names.join(", "));
            Err(Refusal::new(RefusalCode::Unavailable, detail))
        };
        to_the_end(node, committing).await
    }

    /// The last step for each view.
    fn end(&mut self, step: fn() -> Step) -> Vec<(BrokerName, Rewrite)> {
        let views = std::mem::take(&mut self.views).into_iter();
        views.map(|(name, owner)| (owner, Rewrite { name, ticket: self.ticket.clone(), step: step() })).collect()
    }
}

impl Drop for Rewrites {
    fn drop(&mut self) {
        if !self.views.is_empty() {
            let abandoning = ask(self.node.clone(), self.end(|| Step::Abandon));
            self.node.tasks.spawn(self.node.stopping.clone().run_until_cancelled_owned(abandoning));
        }
    }
}

/// Asks the owners all at once, and gives the views for which they fail.
async fn ask(node: Arc<Node>, steps: Vec<(BrokerName, Rewrite)>) -> Vec<(SourceName, Refusal)> {
    let (node, mut asking) = (&node, Vec::new());
    for (owner, step) in steps {
        asking.push(async move {
            let refusal = node.network.call(&owner, &step, Bytes::new()).await.err()?;
            Some((step.name, refusal))
        });
    }
    join_all(asking).await.into_iter().flatten().collect()
}

/// Each view with its owner. Brokers that could not hear each other may own views of one name.
type Owners = BTreeSet<(SourceName, BrokerName)>;

async fn owners(node: &Arc<Node>) -> Owners {
    let own = commands::own::<Command>(node).into_iter().map(|name| (name, node.folder.name.clone()));
    let others = listings::registered(node, Command::KIND).await.into_iter();
    own.chain(others.filter_map(|(name, owner)| Some((name.parse().ok()?, owner)))).collect()
}

fn owner(owners: &Owners, name: &str) -> Result<(SourceName, BrokerName), Refusal> {
    match owners.iter().filter(|(view, _)| **view == *name).collect::<Vec<_>>()[..] {
        [only] => Ok(only.clone()),
        [] => Err(invalid(owned::missing::<Command>(name))),
        [(_, one), (_, other), ..] => {
            let detail = format!("brokers {one} and {other} each have a view named {name:?}; delete one");
            Err(Refusal::new(RefusalCode::Conflict, detail))
        }
    }
}

async fn query(node: &Node, name: &SourceName, owner: &BrokerName) -> Result<String, Refusal> {
    node.network.call(owner, &Describe(name.clone()), Bytes::new()).await.map(|(query, _)| query)
}

/// The step that stages the view's new query; none if that is the old one.
async fn edit(
    node: &Arc<Node>,
    owners: &Owners,
    (name, at): (&SourceName, &BrokerName),
    effects: BTreeMap<String, Effect>,
) -> Result<Option<Step>, Refusal> {
    let text = query(node, name, at).await?;
    let (query, wishes) = blocking(node, move |_| {
        let query = Query::parse(&text).map_err(invalid)?;
        graph::wishes(&dataflow::operators(&query), effects).map(|wishes| (query, wishes))
    })
    .await?;
    let mut changes = Vec::new();
    for (operator, wish) in wishes {
        let change = match wish {
            Wish::Filter(filter) => Change::Filter(filter),
            Wish::View(view) => Change::Input { type_name: owner(owners, &view)?.0.to_string(), source: None },
            Wish::Type(type_name, source) => Change::Input { type_name, source },
            Wish::Source(source, now) => {
                Change::Input { type_name: type_of(node, &source, now).await?, source: Some(source) }
            }
        };
        changes.push((operator, change));
    }
    blocking(node, move |_| {
        let (from, to) = (query.as_str().to_owned(), dataflow::rewrite(&query, &changes).map_err(invalid)?);
        Ok((from != to).then_some(Step::Stage { from, to }))
    })
    .await
}

/// The type that a scan reads of a source: the one that it reads `now` if the source has that, else the source's only one.
async fn type_of(node: &Arc<Node>, source: &str, now: String) -> Result<String, Refusal> {
    let mut types = metadata::fresh(node).await?.types_of(source);
    if types.contains(&now) || node.listings.fresh(node, &now).await.sources.iter().any(|one| *one.source == *source) {
        return Ok(now);
    }
    match types.len() {
        1 => Ok(types.remove(0)),
        count => Err(invalid(format!("source {source:?} has {count} types; give the scan a type as a second t:input"))),
    }
}

fn refused(name: &str, mut refusal: Refusal) -> Refusal {
    refusal.detail = format!("cannot rewrite view {name}: {refusal}");
    refusal
}
