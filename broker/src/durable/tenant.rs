//! Who may use a durable subscription, besides an administrator.
//!
//! One that a token made keeps that token's sight for good, so all that it queues, parks and buries is already
//! screened. It serves only a token that still sees as much. The owner decides, since only it has the settings.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tidings_model::{
    Refusal, RefusalCode, SourceName,
    durable::{Command, Info, Reply},
};

use super::{keeper, put, stored::Settings};
use crate::{
    access::{Rights, Sight},
    node::{Node, to_the_end},
    owned,
};

/// Who made a subscription, and what that token saw of its type.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Tenant {
    holder: String,
    pub(super) sight: Option<Sight>,
}

/// A command from somebody who is no administrator.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Asked {
    command: Command,
    rights: Arc<Rights>,
}

#[derive(Clone, Copy)]
pub(super) enum Act {
    /// Anything with its events and dead letters.
    Work,
    /// Redefining, moving or pausing it.
    Change,
    Delete,
}

impl Tenant {
    pub(super) async fn new(node: &Arc<Node>, rights: &Rights, type_name: &str) -> Result<Self, Refusal> {
        Ok(Self { holder: rights.holder().into(), sight: rights.sight(node, type_name).await? })
    }
}

/// Has the owner carry out a command.
pub(super) async fn pass_on(
    node: &Arc<Node>,
    name: &SourceName,
    command: Command,
    rights: &Arc<Rights>,
) -> Result<(Reply, Bytes), Refusal> {
    match rights.is_admin() {
        true => owned::call(node, name, command).await,
        false => Box::pin(owned::call(node, name, Asked { command, rights: rights.clone() })).await,
    }
}

/// The subscriptions on which `rights` allow work, as far as their owners answer.
pub(super) async fn list(node: &Arc<Node>, rights: &Arc<Rights>) -> Vec<Info> {
    let own: Vec<_> = node.durables.keepers.read().keys().cloned().collect();
    let answers = owned::list(node, own, Asked { command: Command::Get, rights: rights.clone() }).await;
    let info = |(_, _, reply): (SourceName, _, _)| match reply {
        Some(Reply::Info(info)) => Some(*info),
        _ => None,
    };
    answers.into_iter().filter_map(info).collect()
}

pub(super) fn admit(rights: &Rights, name: &str, settings: &Settings, act: Act) -> Result<(), Refusal> {
    let (Settings { definition, tenant, .. }, sight) = (settings, settings.sight());
    let is_own = tenant.as_ref().is_some_and(|tenant| tenant.holder == rights.holder());
    let is_shared = matches!(act, Act::Work) && rights.name_subscription(name);
    let detail = if definition.sink.is_some() || !(is_own || is_shared) {
        format!("the token may not do this with subscription {name:?}, which is not its own")
    } else if matches!(act, Act::Delete) || rights.see(&definition.type_name, sight.as_ref()) {
        return Ok(());
    } else {
        format!("subscription {name:?} has more than the token may see; delete it, and make it again")
    };
    Err(Refusal::new(RefusalCode::Forbidden, detail))
}

impl owned::Command for Asked {
    const KIND: &'static str = <Command as owned::Command>::KIND;
    const QUESTION: &'static str = "subscription-by-token";
    type Reply = Reply;

    fn creates(&self) -> bool {
        owned::Command::creates(&self.command)
    }

    fn is_here(node: &Node, name: &SourceName) -> bool {
        <Command as owned::Command>::is_here(node, name)
    }

    async fn carry_out(self, node: &Arc<Node>, name: &SourceName) -> Result<(Reply, Bytes), Refusal> {
        let Self { command, rights } = self;
        let act = match &command {
            Command::Put(definition) | Command::Join(definition) => {
                let replace = matches!(command, Command::Put(_));
                let putting = put(node.clone(), name.clone(), (**definition).clone(), replace, Some(rights));
                return Ok((to_the_end(node, putting).await?, Bytes::new()));
            }
            Command::Delete => Act::Delete,
            Command::Seek(_) | Command::Pause(_) => Act::Change,
            Command::Get
            | Command::Pull { .. }
            | Command::Ack(_)
            | Command::Extend { .. }
            | Command::Nack { .. }
            | Command::Release(_)
            | Command::DeadLetters { .. }
            | Command::Redrive(_)
            | Command::Discard(_) => Act::Work,
        };
        let admitted = keeper(node, name)?;
        admit(&rights, name, &admitted.settings().await?, act)?;
        let answer = owned::Command::carry_out(command, node, name).await?;
        // The answer may be that of a subscription that has taken the name since.
        if matches!(act, Act::Delete) || keeper(node, name)?.is(&admitted) {
            return Ok(answer);
        }
        Err(owned::missing::<Command>(name))
    }
}
