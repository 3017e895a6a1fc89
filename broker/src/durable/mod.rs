//! Durable subscriptions: queues that this broker remembers for their workers.
//!
//! Each is [`kept`] by one task, which reads an ordinary subscription into a [`queue`] and answers the commands of its
//! [`keeper`] once what they changed is [`stored`].

mod account;
mod backlog;
mod keeper;
mod kept;
mod letters;
mod past;
mod preview;
mod pulls;
mod push;
mod queue;
mod stored;
mod tenant;

use std::{
    collections::BTreeMap,
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use parking_lot::RwLock;
use tidings_model::{
    Cursor, Refusal, RefusalCode, SourceName, Span, Start,
    durable::{Command, Definition, Info, MAX_MESSAGES, Pulled, Reply},
    wire::Subscribe,
};
use tokio::sync::Mutex;

pub(crate) use self::{
    account::{Account, Audit, Reach, Sought, Standing, is_in},
    backlog::{Figures, figures},
    keeper::Keeper,
    past::Loss,
    preview::{Compare, preview},
    queue::Turn,
    tenant::Asked,
};
use self::{
    past::Past,
    queue::Checkpoint,
    stored::{CHECKPOINTS, SUBSCRIPTIONS, Settings},
    tenant::Tenant,
};
use crate::{
    access::{Rights, Screened, Sight},
    node::{Node, blocking, to_the_end},
    owned,
    store::Changes,
};

const MAX_SUBSCRIPTIONS: usize = 10_000;
const MAX_PULL_WAIT: Duration = Duration::from_secs(300);
/// A longer wait is made of several, so that it outlasts no call between brokers.
const WAIT_SLICE: Duration = Duration::from_secs(5);
const MAX_REASON_BYTES: usize = 1024;

/// This broker's durable subscriptions.
#[derive(Default)]
pub(crate) struct Durables {
    keepers: RwLock<BTreeMap<SourceName, Keeper>>,
    /// Held while one is made, changed or removed.
    changing: Mutex<()>,
}

/// What became of an attempt at an event.
#[derive(Clone, Debug)]
pub(crate) enum Verdict {
    Done,
    /// With no `delay`, the subscription's backoff applies.
    Failed {
        reason: String,
        delay: Option<Duration>,
    },
    /// It does not count, and the event is handed out again.
    Untried,
}

/// Starts the subscriptions that are stored.
pub(crate) fn start(node: &Arc<Node>) -> io::Result<()> {
    let checkpoints = node.disk.store.load::<Checkpoint>(CHECKPOINTS)?;
    for ((name, settings), (_, checkpoint)) in node.disk.store.load(SUBSCRIPTIONS)?.into_iter().zip(checkpoints) {
        drop(keep(node, name.parse().map_err(io::Error::other)?, settings, &checkpoint));
    }
    Ok(())
}

/// Carries out a command at the subscription's owner, as far as `rights` allow.
pub(crate) async fn call(
    node: &Arc<Node>,
    name: &str,
    command: Command,
    rights: &Arc<Rights>,
) -> Result<(Reply, Bytes), Refusal> {
    let name = owned::name::<Command>(name)?;
    check(&command)?;
    let Command::Pull { max, wait } = command else { return tenant::pass_on(node, &name, command, rights).await };
    let end = Instant::now() + wait.0;
    loop {
        let left = end.saturating_duration_since(Instant::now());
        let answer =
            pulls::at_owner(node, &name, Command::Pull { max, wait: Span(left.min(WAIT_SLICE)) }, rights).await?;
        let is_empty =
            matches!(&answer.0, Reply::Pulled(Pulled { runs, notices, .. }) if runs.len() + notices.len() == 0);
        if !is_empty || left <= WAIT_SLICE {
            return Ok(answer);
        }
    }
}

/// The network's subscriptions, by name.
pub(crate) async fn list(node: &Arc<Node>) -> Vec<Info> {
    let own: Vec<_> = node.durables.keepers.read().keys().cloned().collect();
    let info = |(name, owner, reply): (SourceName, _, _)| match reply {
        Some(Reply::Info(info)) => *info,
        _ => Info::new(&name, owner),
    };
    owned::list(node, own, Command::Get).await.into_iter().map(info).collect()
}

/// Those that `rights` allow to be seen.
pub(crate) async fn list_as(node: &Arc<Node>, rights: &Arc<Rights>) -> Vec<Info> {
    if rights.is_admin() { list(node).await } else { tenant::list(node, rights).await }
}

impl owned::Command for Command {
    const KIND: &'static str = "subscription";
    type Reply = Reply;

    fn creates(&self) -> bool {
        matches!(self, Self::Put(_) | Self::Join(_))
    }

    fn is_here(node: &Node, name: &SourceName) -> bool {
        node.durables.keepers.read().contains_key(name)
    }

    async fn carry_out(self, node: &Arc<Node>, name: &SourceName) -> Result<(Reply, Bytes), Refusal> {
        let reply = match self {
            Self::Put(definition) => to_the_end(node, put(node.clone(), name.clone(), *definition, true, None)).await?,
            Self::Join(definition) => {
                to_the_end(node, put(node.clone(), name.clone(), *definition, false, None)).await?
            }
            Self::Delete => to_the_end(node, delete(node.clone(), name.clone())).await?,
            Self::Get => Reply::Info(backlog::describe(node, name).await?),
            Self::Pause(paused) => {
                keeper(node, name)?.pause(paused).await?;
                Reply::Info(backlog::describe(node, name).await?)
            }
            Self::Seek(to) => {
                let keeper = keeper(node, name)?;
                let settings = keeper.settings().await?;
                keeper.seek(locate(node, &settings.definition, to, settings.sight()).await?).await?;
                Reply::Info(backlog::describe(node, name).await?)
            }
            Self::Pull { max, wait } => {
                let (pulled, records) = keeper(node, name)?.pull(max as usize, wait.0).await?;
                return Ok((Reply::Pulled(pulled), records));
            }
            Self::Ack(acks) => Reply::Settled(keeper(node, name)?.settle(acks, Verdict::Done).await?),
            Self::Release(acks) => Reply::Settled(keeper(node, name)?.settle(acks, Verdict::Untried).await?),
            Self::Extend { acks, by } => Reply::Settled(keeper(node, name)?.extend(acks, by).await?),
            Self::Nack { acks, delay, reason } => {
                let reason = reason.unwrap_or_else(|| "a worker refused it".into());
                let verdict = Verdict::Failed { reason, delay: delay.map(|delay| delay.0) };
                Reply::Settled(keeper(node, name)?.settle(acks, verdict).await?)
            }
            Self::DeadLetters { after, limit } => return letters::page(&keeper(node, name)?, after, limit).await,
            Self::Redrive(choice) => Reply::Count(letters::take(&keeper(node, name)?, choice, true).await?),
            Self::Discard(choice) => Reply::Count(letters::take(&keeper(node, name)?, choice, false).await?),
        };
        Ok((reply, Bytes::new()))
    }
}

fn check(command: &Command) -> Result<(), Refusal> {
    let within = |what: &str, count: usize, (least, most): (usize, usize)| match (least..=most).contains(&count) {
        true => Ok(()),
        false => Err(Refusal::new(RefusalCode::Invalid, format!("{what} is from {least} to {most}, not {count}"))),
    };
    let named = |acks: &[_]| within("the number of acks", acks.len(), (0, MAX_MESSAGES));
    let wait = |name, wait: &Option<Span>| wait.map_or(Ok(()), |wait| Definition::check_wait(name, wait));
    match command {
        Command::Put(definition) | Command::Join(definition) => definition.check(),
        Command::Pull { wait, .. } if wait.0 > MAX_PULL_WAIT => {
            Err(Refusal::new(RefusalCode::Invalid, format!("a pull waits for at most {}", Span(MAX_PULL_WAIT))))
        }
        Command::Pull { max, .. } => within("max", *max as usize, (1, MAX_MESSAGES)),
        Command::Ack(acks) | Command::Release(acks) => named(acks),
        Command::Extend { acks, by } => named(acks).and(wait("by", by)),
        Command::Nack { acks, delay, .. } => named(acks).and(wait("delay", delay)),
        Command::DeadLetters { limit, .. } => within("limit", *limit as usize, (1, MAX_MESSAGES)),
        _ => Ok(()),
    }
}

fn keeper(node: &Node, name: &SourceName) -> Result<Keeper, Refusal> {
    node.durables.keepers.read().get(name).cloned().ok_or_else(|| owned::missing::<Command>(name))
}

/// It has no `rights` to check if an administrator asks.
async fn put(
    node: Arc<Node>,
    name: SourceName,
    mut definition: Definition,
    replace: bool,
    rights: Option<Arc<Rights>>,
) -> Result<Reply, Refusal> {
    definition.filter.take_if(|filter| filter.trim().is_empty());
    if let (Some(rights), Some(_)) = (&rights, &definition.sink) {
        rights.administer("a subscription with a sink")?;
    }
    let changing = node.durables.changing.lock().await;
    if let Ok(keeper) = keeper(&node, &name) {
        let settings = keeper.settings().await?;
        if let Some(rights) = &rights {
            tenant::admit(rights, &name, &settings, if replace { tenant::Act::Change } else { tenant::Act::Work })?;
        }
        if !replace {
            drop(changing);
            return backlog::describe(&node, &name).await.map(Reply::Info);
        }
        let (sight, old) = (settings.sight(), settings.definition);
        if definition.type_name != old.type_name {
            let detail = format!("subscription {:?} is to type {:?}; delete it first", &*name, old.type_name);
            return Err(Refusal::new(RefusalCode::Conflict, detail));
        }
        if definition.filter != old.filter {
            locate(&node, &definition, Start::Now, sight).await?;
        }
        push::prepare(&node, &mut definition, Some(&old)).await?;
        definition.from = old.from;
        keeper.redefine(definition).await?;
        drop(changing);
        return backlog::describe(&node, &name).await.map(Reply::Info);
    }
    if node.durables.keepers.read().len() >= MAX_SUBSCRIPTIONS {
        let detail = format!("a broker has at most {MAX_SUBSCRIPTIONS} durable subscriptions");
        return Err(Refusal::new(RefusalCode::TooLarge, detail));
    }
    let tenant = match &rights {
        Some(rights) => Some(Tenant::new(&node, rights, &definition.type_name).await?),
        None => None,
    };
    let sight = tenant.as_ref().and_then(|tenant| tenant.sight.clone());
    push::prepare(&node, &mut definition, None).await?;
    let checkpoint = Checkpoint::at(locate(&node, &definition, definition.from.clone(), sight).await?);
    let past = Past::at(checkpoint.cursor.clone(), false);
    let (settings, mut changes) = (Settings { definition, paused: false, tenant, past }, Changes::default());
    changes.put_json(SUBSCRIPTIONS, &*name, &settings);
    changes.put_json(CHECKPOINTS, &*name, &checkpoint);
    blocking(&node, move |node| node.disk.store.commit(changes)).await?;
    let announced = keep(&node, name.clone(), settings, &checkpoint);
    drop(changing);
    announced.await;
    backlog::describe(&node, &name).await.map(Reply::Created)
}

async fn delete(node: Arc<Node>, name: SourceName) -> Result<Reply, Refusal> {
    let changing = node.durables.changing.lock().await;
    keeper(&node, &name)?.delete().await?;
    node.durables.keepers.write().remove(&name);
    let announced = owned::announce::<Command>(&node, &name);
    drop(changing);
    announced.await;
    Ok(Reply::Done)
}

fn keep(
    node: &Arc<Node>,
    name: SourceName,
    settings: Settings,
    stored: &Checkpoint,
) -> impl Future<Output = ()> + use<> {
    hold(node, &name, &settings.definition, Some(stored));
    node.durables.keepers.write().insert(name.clone(), Keeper::start(node, name.clone(), settings));
    owned::announce::<Command>(node, &name)
}

/// Has the logs keep what comes after the checkpoint that is stored, if there still is one.
fn hold(
    node: &Node,
    name: &SourceName,
    Definition { type_name, filter, .. }: &Definition,
    stored: Option<&Checkpoint>,
) {
    let reader = format!("subscription {name}");
    match stored {
        Some(stored) => node.holds.set(&reader, type_name, filter.as_deref(), &stored.cursor),
        None => node.holds.release(&reader, type_name),
    }
}

/// Checks the type and the filter, and gives the cursor at which a subscription from `from` starts.
async fn locate(
    node: &Arc<Node>,
    definition: &Definition,
    from: Start,
    sight: Option<Sight>,
) -> Result<Cursor, Refusal> {
    let request = Subscribe { wait: definition.wait, ..request(definition, from) };
    Ok(Screened::open(node, request, sight).await?.cursor().clone())
}

/// How a subscription that exists reads its events.
fn request(definition: &Definition, from: Start) -> Subscribe {
    let Definition { type_name, filter, on_gap, .. } = definition.clone();
    Subscribe { type_name, filter, from, on_gap, wait: true, ..Subscribe::default() }
}
