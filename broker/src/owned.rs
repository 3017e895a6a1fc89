//! Named things that belong to the broker that accepted them, such as durable subscriptions. Any other broker finds
//! the owner in the directory and passes commands on.
//!
//! Two brokers that cannot hear each other may each accept one name. Each then serves its own, and the rest refuse.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tidings_model::{Refusal, RefusalCode, SourceName};
use tidings_routing::BrokerName;

use crate::{
    listings,
    network::{Json, Key, Question},
    node::Node,
    refusal::refuse_dots,
};

/// How many other brokers' things are remembered. Past it they are looked up again.
const MAX_REMEMBERED: usize = 100_000;

/// What can be asked of one kind of thing. [`Passed`] of it needs a line among the broker's questions.
pub(crate) trait Command: Clone + Serialize + DeserializeOwned + Send + Sync + 'static {
    /// The kind's name, in the directory, the protocol and messages.
    const KIND: &'static str;
    /// The name of the question that passes it on.
    const QUESTION: &'static str = Self::KIND;
    type Reply: Serialize + DeserializeOwned + Send;

    /// Whether it makes the thing if no broker has it.
    fn creates(&self) -> bool;

    /// Whether this broker has the thing.
    fn is_here(node: &Node, name: &SourceName) -> bool;

    /// Runs at the owner, and takes less than 10 seconds. Whoever makes or removes a thing also [`announce`]s it.
    fn carry_out(
        self,
        node: &Arc<Node>,
        name: &SourceName,
    ) -> impl Future<Output = Result<(Self::Reply, Bytes), Refusal>> + Send;
}

/// A command on its way to the owner.
#[derive(Serialize, Deserialize)]
pub(crate) struct Passed<C> {
    name: SourceName,
    command: C,
}

/// Where other brokers' things were last found.
#[derive(Default)]
pub(crate) struct Owners(Mutex<HashMap<Key, BrokerName>>);

/// Checks a name from outside.
pub(crate) fn name<C: Command>(text: &str) -> Result<SourceName, Refusal> {
    let detail = || format!("the name of a {} has 1 to 255 bytes and no control characters", C::KIND);
    text.parse().map_err(|_| Refusal::new(RefusalCode::Invalid, detail()))
}

/// The refusal of a name that nothing has.
pub(crate) fn missing<C: Command>(name: &str) -> Refusal {
    Refusal::new(RefusalCode::NotFound, format!("there is no {} {name:?}", C::KIND))
}

/// Has the owner carry out a command.
pub(crate) async fn call<C: Command>(
    node: &Arc<Node>,
    name: &SourceName,
    command: C,
) -> Result<(C::Reply, Bytes), Refusal> {
    if C::is_here(node, name) {
        return command.carry_out(node, name).await;
    }
    if command.creates() {
        refuse_dots(C::KIND, name)?;
    }
    let key = Key::new(C::KIND, name);
    let remembered = node.owners.0.lock().get(&key).cloned().filter(|_| !command.creates());
    if let Some(owner) = remembered {
        match call_at(node, &owner, name, command.clone()).await {
            Err(refusal) if refusal.code == RefusalCode::NotFound => drop(node.owners.0.lock().remove(&key)),
            outcome => return outcome,
        }
    }
    let owner = find::<C>(node, name, command.creates()).await?;
    if owner == node.folder.name {
        return command.carry_out(node, name).await;
    }
    {
        let mut remembered = node.owners.0.lock();
        if remembered.len() >= MAX_REMEMBERED {
            remembered.clear();
        }
        remembered.insert(key, owner.clone());
    }
    call_at(node, &owner, name, command).await
}

/// Has this broker carry out a command, whether or not another has a thing of the name too.
pub(crate) async fn call_at<C: Command>(
    node: &Node,
    owner: &BrokerName,
    name: &SourceName,
    command: C,
) -> Result<(C::Reply, Bytes), Refusal> {
    let outcome = node.network.call(owner, &Passed { name: name.clone(), command }, Bytes::new()).await;
    outcome.map_err(|mut refusal| {
        if refusal.code == RefusalCode::Unavailable {
            node.owners.0.lock().remove(&Key::new(C::KIND, name));
            refusal.detail = format!("{} {:?} belongs to broker {owner}: {refusal}", C::KIND, &**name);
        }
        refusal
    })
}

/// Tells the network whether this broker has the thing now. The future ends once that is known, and need not be awaited.
pub(crate) fn announce<C: Command>(node: &Node, name: &SourceName) -> impl Future<Output = ()> + Send + use<C> {
    let registered = node.network.register(Key::new(C::KIND, name), C::is_here(node, name).then_some(&true));
    async { drop(registered.await) }
}

/// The other brokers that have a thing of this name.
pub(crate) async fn rivals<C: Command>(node: &Node, name: &SourceName) -> Vec<BrokerName> {
    node.network.lookup(Key::new(C::KIND, name), None).await.values.keys().cloned().collect()
}

/// Each of the network's things of a kind, given this broker's own: its name, its owner, and that one's answer to
/// `describe` if it gave any.
pub(crate) async fn list<C: Command>(
    node: &Arc<Node>,
    own: Vec<SourceName>,
    describe: C,
) -> Vec<(SourceName, BrokerName, Option<C::Reply>)> {
    let mut all: BTreeSet<_> = own.into_iter().map(|name| (name, node.folder.name.clone())).collect();
    let others = listings::registered(node, C::KIND).await.into_iter().filter(|(_, owner)| *owner != node.folder.name);
    all.extend(others.filter_map(|(name, owner)| Some((name.parse().ok()?, owner))));
    let ask = |(name, owner): (SourceName, BrokerName)| {
        let describe = describe.clone();
        async move {
            match call_at(node, &owner, &name, describe).await {
                Err(refusal) if refusal.code == RefusalCode::NotFound => None,
                answer => Some((name, owner, answer.ok().map(|(reply, _)| reply))),
            }
        }
    };
    stream::iter(all).map(ask).buffered(64).filter_map(std::future::ready).collect().await
}

/// With `reserve`, a name that no broker has falls to the first that asked for it.
async fn find<C: Command>(node: &Node, name: &SourceName, reserve: bool) -> Result<BrokerName, Refusal> {
    let view = node.network.lookup(Key::new(C::KIND, name), reserve.then(|| Json::of(&true))).await;
    let (kind, shown) = (C::KIND, &**name);
    match view.values.keys().collect::<Vec<_>>()[..] {
        [owner] => Ok(owner.clone()),
        [one, other, ..] => Err(Refusal::new(
            RefusalCode::Conflict,
            format!("brokers {one} and {other} each have a {kind} named {shown:?}; delete one, through its own broker"),
        )),
        [] if view.partial => Err(Refusal::new(
            RefusalCode::Unavailable,
            format!("cannot tell whether there is a {kind} {shown:?}: {}", node.network.doubt()),
        )),
        [] if reserve => Ok(view.reservation.map_or_else(|| node.folder.name.clone(), |first| first.broker)),
        [] => Err(missing::<C>(name)),
    }
}

impl<C: Command> Question for Passed<C> {
    const NAME: &'static str = C::QUESTION;
    const TIMEOUT: Duration = Duration::from_secs(12);
    type Answer = C::Reply;

    async fn answer(self, node: &Arc<Node>, _: Bytes) -> Result<(C::Reply, Bytes), Refusal> {
        self.command.carry_out(node, &self.name).await
    }
}
