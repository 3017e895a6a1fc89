//! What can be asked of a view or a document, at any broker.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::join_all;
use serde_json::Value;
use tidings_model::{
    Refusal, RefusalCode, SourceName, document,
    view::{Command, Info, Reply, State, Status},
};
use tokio::{sync::oneshot, time::timeout};

use super::{View, delete, input, is_here, names, plan::Recipe, put, view};
use crate::{
    node::{Node, to_the_end},
    owned,
};

/// How long a description waits for a machine that has only just started, and a question for one that is busy.
const PATIENCE: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(8));

/// How long the metrics wait for a status.
const SCRAPING: Duration = Duration::from_secs(4);

/// Carries out a command at the owner.
pub(crate) async fn call<C: owned::Command>(node: &Arc<Node>, name: &str, command: C) -> Result<C::Reply, Refusal> {
    let name = owned::name::<C>(name)?;
    let home = if command.creates() && !is_here(node, &name) { names::home(node, &name).await? } else { None };
    let answer = match home {
        Some(home) => owned::call_at(node, &home, &name, command).await,
        None => owned::call(node, &name, command).await,
    };
    answer.map(|(reply, _)| reply)
}

/// The network's views, by name.
pub(crate) async fn list(node: &Arc<Node>) -> Vec<Info> {
    let info = |(name, owner, reply): (SourceName, _, _)| match reply {
        Some(Reply::Info(info)) => *info,
        _ => Info::new(&name, owner),
    };
    owned::list(node, own::<Command>(node), Command::Get).await.into_iter().map(info).collect()
}

/// The network's documents, by name.
pub(crate) async fn list_documents(node: &Arc<Node>) -> Vec<document::Info> {
    let info = |(name, owner, reply): (SourceName, _, _)| match reply {
        Some(document::Reply::Info(info)) => *info,
        _ => document::Info::new(&name, owner),
    };
    owned::list(node, own::<document::Command>(node), document::Command::Get).await.into_iter().map(info).collect()
}

/// This broker's views and documents, each with its kind and how it is doing.
pub(crate) async fn statuses(node: &Arc<Node>) -> Vec<(SourceName, &'static str, Status)> {
    let views: Vec<_> = node.views.by_name.read().values().cloned().collect();
    let one = |view: Arc<View>| async move {
        let status = timeout(SCRAPING, status(node, &view)).await;
        let status = status.unwrap_or_else(|_| Info::new(&view.name, node.folder.name.clone()).status);
        (view.name.clone(), view.plan.recipe.kind(), status)
    };
    join_all(views.into_iter().map(one)).await
}

/// This broker's view or document of this name, if it is of the command's kind.
pub(super) fn find<C: owned::Command>(node: &Node, name: &str) -> Result<Arc<View>, Refusal> {
    view(node, name).filter(|view| view.plan.recipe.kind() == C::KIND).ok_or_else(|| owned::missing::<C>(name))
}

pub(super) fn own<C: owned::Command>(node: &Node) -> Vec<SourceName> {
    let views = node.views.by_name.read();
    views.values().filter(|view| view.plan.recipe.kind() == C::KIND).map(|view| view.name.clone()).collect()
}

impl owned::Command for Command {
    const KIND: &'static str = "view";
    type Reply = Reply;

    fn creates(&self) -> bool {
        matches!(self, Self::Put(_))
    }

    fn is_here(node: &Node, name: &SourceName) -> bool {
        find::<Self>(node, name).is_ok()
    }

    async fn carry_out(self, node: &Arc<Node>, name: &SourceName) -> Result<(Reply, Bytes), Refusal> {
        let created = match self {
            Self::Get => false,
            Self::Put(new) => to_the_end(node, put(node.clone(), name.clone(), Recipe::View(*new))).await?,
            Self::Delete => {
                to_the_end(node, delete::<Self>(node.clone(), name.clone())).await?;
                return Ok((Reply::Deleted, Bytes::new()));
            }
        };
        let (view, mut info) = (find::<Self>(node, name)?, Box::new(Info::new(name, node.folder.name.clone())));
        info.status = status(node, &view).await;
        let bindings = view.summary.lock().get("bindings").cloned();
        info.status.bindings = bindings.and_then(|bindings| serde_json::from_value(bindings).ok());
        if let Recipe::View(definition) = &view.plan.recipe {
            info.definition = Some(definition.clone());
        }
        Ok((if created { Reply::Created(info) } else { Reply::Info(info) }, Bytes::new()))
    }
}

impl owned::Command for document::Command {
    const KIND: &'static str = "document";
    type Reply = document::Reply;

    fn creates(&self) -> bool {
        matches!(self, Self::Put(_))
    }

    fn is_here(node: &Node, name: &SourceName) -> bool {
        find::<Self>(node, name).is_ok()
    }

    async fn carry_out(self, node: &Arc<Node>, name: &SourceName) -> Result<(document::Reply, Bytes), Refusal> {
        use document::{Info, Reply};
        let created = match self {
            Self::Get => false,
            Self::Put(new) => to_the_end(node, put(node.clone(), name.clone(), Recipe::Document(*new))).await?,
            Self::Delete => {
                to_the_end(node, delete::<Self>(node.clone(), name.clone())).await?;
                return Ok((Reply::Deleted, Bytes::new()));
            }
            Self::Instance(key) => {
                let view = find::<Self>(node, name)?;
                return Ok((Reply::Instance(instance(&view, key).await?), Bytes::new()));
            }
        };
        let (view, mut info) = (find::<Self>(node, name)?, Box::new(Info::new(name, node.folder.name.clone())));
        info.status = status(node, &view).await;
        info.summary = (**view.summary.lock()).clone();
        if let Recipe::Document(definition) = &view.plan.recipe {
            info.definition = Some(definition.clone());
        }
        Ok((if created { Reply::Created(info) } else { Reply::Info(info) }, Bytes::new()))
    }
}

async fn status(node: &Arc<Node>, view: &View) -> Status {
    let _ = timeout(PATIENCE.0, view.described.cancelled()).await;
    let places = view.places.lock().clone();
    let lags = join_all(places.values().map(|place| input::lag(node, place))).await;
    let mut status = view.status.lock().clone();
    if status.state != State::Finished {
        status.lag_seconds = lags.into_iter().max().unwrap_or(Duration::ZERO).as_millis() as f64 / 1e3;
    }
    for type_name in view.plan.inputs().filter(|_| status.state == State::Active) {
        if node.listings.fresh(node, type_name).await.current().is_none() {
            status.last_error = Some(format!("it waits for type {type_name}, which nobody advertises now"));
        }
    }
    status
}

async fn instance(view: &View, key: String) -> Result<Value, Refusal> {
    let name = &view.name;
    let missing = Refusal::new(RefusalCode::NotFound, format!("document {name} has no instance {key:?}"));
    if matches!(&view.plan.recipe, Recipe::Document(document) if document.for_each.is_none()) {
        return Err(missing);
    }
    let asking = async {
        view.described.cancelled().await;
        let (asker, (sender, answer)) = (view.asker.lock().clone()?, oneshot::channel());
        asker.send((key, sender)).await.ok()?;
        answer.await.ok()
    };
    let silent = || {
        let reason = view.status.lock().last_error.clone().unwrap_or_else(|| "it is busy".into());
        Refusal::new(RefusalCode::Unavailable, format!("document {name} cannot answer now: {reason}"))
    };
    timeout(PATIENCE.1, asking).await.ok().flatten().ok_or_else(silent)?.ok_or(missing)
}
