//! Pulled sources: this broker fetches their messages, and is their home.
//!
//! Each has a task, its [`pump`], which brings messages to [`take`] and acknowledges them once they are durable: as
//! events, or on the [`shelf`] of those that do not fit. The [`window`] of recent ids keeps copies out. The [`desk`] keeps
//! both in step with the log.

mod definition;
pub(crate) mod described;
mod desk;
mod pump;
mod shelf;
mod take;
mod window;

use std::{collections::BTreeMap, io, sync::Arc};

use bytes::Bytes;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tidings_model::{
    Refusal, RefusalCode, SourceKind, SourceName,
    durable::Choice,
    intake::{Definition, Info},
};
use tokio::sync::{Mutex as AsyncMutex, Notify};

use self::{
    definition::{check, restore_secrets, within},
    desk::Desk,
    pump::Pump,
};
use crate::{
    demand,
    listings::Home,
    node::{Node, blocking, to_the_end},
    owned, publish,
    store::{Changes, Table},
};

const DEFINITIONS: Table = Table("pulled_sources");
/// Each has a connection, and with it a thread.
const MAX_SOURCES: usize = 1000;
const MAX_PAGE: u32 = 10_000;

/// This broker's pulled sources.
#[derive(Default)]
pub(crate) struct Intakes {
    by_name: RwLock<BTreeMap<SourceName, Arc<Intake>>>,
    /// Held while one is made, changed or removed.
    pumps: AsyncMutex<BTreeMap<SourceName, Pump>>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Command {
    Put(Definition),
    Delete,
    /// Deletes it if its metadata defined it.
    Undescribe,
    /// Refuses what `Put` of this would, and changes nothing. With none it only shows that the home is up.
    Rehearse(Option<Definition>),
    DeadLetters {
        after: Option<u64>,
        limit: u32,
    },
    Redrive(Choice),
    Discard(Choice),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reply {
    Defined { created: bool },
    Deleted,
    Document(Value),
}

struct Intake {
    name: SourceName,
    /// With its secrets.
    info: Mutex<Info>,
    /// None once the source is deleted.
    desk: AsyncMutex<Option<Desk>>,
    /// Wakes a pump that waits for room on the shelf.
    room: Notify,
}

impl Intakes {
    /// What may be shown of a source, if it is pulled here.
    pub(crate) fn describe(&self, name: &str) -> Option<Info> {
        let info = self.by_name.read().get(name)?.info.lock().clone();
        Some(Info { definition: info.definition.redacted(), ..info })
    }
}

/// Starts the sources that are stored. It reads the ends of their logs, and so comes before retention.
pub(crate) async fn start(node: &Arc<Node>) -> io::Result<()> {
    let mut pumps = node.intakes.pumps.lock().await;
    for (name, definition) in node.disk.store.load::<Definition>(DEFINITIONS)? {
        let intake = open(node, name.parse().map_err(io::Error::other)?, definition).await.map_err(io::Error::other)?;
        drop(owned::announce::<Command>(node, &intake.name));
        pumps.insert(intake.name.clone(), Pump::start(node, intake));
    }
    Ok(())
}

/// Carries out a command at the source's home.
pub(crate) async fn call(node: &Arc<Node>, name: &str, command: Command) -> Result<Reply, Refusal> {
    let name = owned::name::<Command>(name)?;
    let answer = match &command {
        Command::Put(definition) => {
            check(definition)?;
            publish::definition(node, &definition.type_name, Some(&name)).await?;
            // A source has one home, so that needs no reservation of its own.
            match home(node, &name).await? {
                Home::There(home) => owned::call_at(node, &home, &name, command).await,
                Home::Here(_) => owned::Command::carry_out(command, node, &name).await,
            }
        }
        Command::Rehearse(Some(definition)) => {
            publish::definition(node, &definition.type_name, Some(&name)).await?;
            if definition.on_demand {
                publish::promise(node, &definition.type_name, &name).await?;
            }
            match node.listings.home(node, &name).await? {
                Some(Home::There(home)) => owned::call_at(node, &home, &name, command).await,
                _ => owned::Command::carry_out(command, node, &name).await,
            }
        }
        Command::DeadLetters { limit, .. } => {
            within("limit", *limit, (1, MAX_PAGE))?;
            owned::call(node, &name, command).await
        }
        _ => owned::call(node, &name, command).await,
    };
    answer.map(|(reply, _)| reply)
}

impl owned::Command for Command {
    const KIND: &'static str = "pulled source";
    type Reply = Reply;

    fn creates(&self) -> bool {
        matches!(self, Self::Put(_))
    }

    fn is_here(node: &Node, name: &SourceName) -> bool {
        node.intakes.by_name.read().contains_key(name)
    }

    async fn carry_out(self, node: &Arc<Node>, name: &SourceName) -> Result<(Reply, Bytes), Refusal> {
        let (shared, name) = (node.clone(), name.clone());
        let work = async move {
            let node = &shared;
            Ok(Reply::Document(match self {
                Self::Put(definition) => return put(node, name, definition).await,
                Self::Delete => return delete(node, name, false).await,
                Self::Undescribe => return delete(node, name, true).await,
                Self::Rehearse(None) => Value::Null,
                Self::Rehearse(Some(mut definition)) => admit(node, &name, &mut definition).map(|_| Value::Null)?,
                Self::DeadLetters { after, limit } => intake(node, &name)?.page(node, after, limit as usize).await?,
                Self::Redrive(choice) => {
                    let (count, failed) = intake(node, &name)?.clear(node, choice, true).await?;
                    json!({ "count": count, "failed": failed })
                }
                Self::Discard(choice) => json!({ "count": intake(node, &name)?.clear(node, choice, false).await?.0 }),
            }))
        };
        Ok((to_the_end(node, work).await?, Bytes::new()))
    }
}

fn intake(node: &Node, name: &SourceName) -> Result<Arc<Intake>, Refusal> {
    node.intakes.by_name.read().get(name).cloned().ok_or_else(|| owned::missing::<Command>(name))
}

/// The source's home. This broker becomes it, if there is none.
async fn home(node: &Arc<Node>, name: &SourceName) -> Result<Home, Refusal> {
    let home = match node.listings.home(node, name).await? {
        Some(home) => home,
        None => node.listings.make_home(node, name).await?,
    };
    if matches!(&home, Home::Here(source) if source.kind == SourceKind::Broker) {
        return Err(brokers_own(name));
    }
    Ok(home)
}

fn brokers_own(name: &SourceName) -> Refusal {
    Refusal::new(RefusalCode::Conflict, format!("source {name} is the broker's own; choose another name"))
}

/// The log that the source's events go to, unless it has lost a clash of names.
async fn log(node: &Arc<Node>, name: &SourceName) -> Result<Arc<crate::log::Log>, Refusal> {
    match home(node, name).await? {
        Home::Here(source) => Ok(source.current().clone()),
        Home::There(home) => {
            Err(Refusal::new(RefusalCode::Conflict, format!("the home of source {name} is now broker {home}")))
        }
    }
}

/// Puts a definition's secrets back, and refuses it if it cannot be had here. Gives the one that it would replace.
fn admit(node: &Node, name: &SourceName, definition: &mut Definition) -> Result<Option<Definition>, Refusal> {
    let old = intake(node, name).ok().map(|intake| intake.info.lock().definition.clone());
    restore_secrets(definition, old.clone())?;
    match old {
        _ if *name == node.folder.name => Err(brokers_own(name)),
        Some(old) if old.from_metadata != definition.from_metadata => Err(defined_otherwise(name, &old)),
        None if node.intakes.by_name.read().len() >= MAX_SOURCES => {
            Err(Refusal::new(RefusalCode::TooLarge, format!("a broker has at most {MAX_SOURCES} pulled sources")))
        }
        old => Ok(old),
    }
}

async fn put(node: &Arc<Node>, name: SourceName, mut definition: Definition) -> Result<Reply, Refusal> {
    let mut pumps = node.intakes.pumps.lock().await;
    let head = log(node, &name).await?.head();
    let (existing, mut changes) = (intake(node, &name).ok(), Changes::default());
    let old = admit(node, &name, &mut definition)?;
    let has_moved =
        old.as_ref().is_some_and(|old| old.origin.url().hidden_url() != definition.origin.url().hidden_url());
    match old {
        Some(old) if old == definition => return Ok(Reply::Defined { created: false }),
        Some(_) => {}
        None => Desk::create(&name, head, &mut changes),
    }
    if definition.on_demand {
        demand::enlist(node, &definition.type_name, &name).await?;
    }
    changes.put_json(DEFINITIONS, &*name, &definition);
    blocking(node, move |node| node.disk.store.commit(changes)).await?;
    let created = existing.is_none();
    if let Some(pump) = pumps.remove(&name) {
        pump.stop().await;
    }
    let intake = match existing {
        Some(intake) => intake,
        None => open(node, name.clone(), definition.clone()).await?,
    };
    if has_moved {
        intake.forget_bookmark(node).await?;
    }
    intake.info.lock().definition = definition;
    pumps.insert(name.clone(), Pump::start(node, intake));
    let announced = owned::announce::<Command>(node, &name);
    drop(pumps);
    announced.await;
    Ok(Reply::Defined { created })
}

async fn delete(node: &Arc<Node>, name: SourceName, from_metadata: bool) -> Result<Reply, Refusal> {
    let mut pumps = node.intakes.pumps.lock().await;
    let intake = intake(node, &name)?;
    let definition = intake.info.lock().definition.clone();
    if definition.from_metadata != from_metadata {
        return Err(if from_metadata {
            owned::missing::<Command>(&name)
        } else {
            defined_otherwise(&name, &definition)
        });
    }
    if let Some(pump) = pumps.remove(&name) {
        pump.stop().await;
    }
    intake.desk.lock().await.take();
    let mut changes = Changes::default();
    changes.remove(DEFINITIONS, &*name);
    Desk::erase(&name, &mut changes);
    blocking(node, move |node| node.disk.store.commit(changes)).await?;
    node.intakes.by_name.write().remove(&name);
    let announced = owned::announce::<Command>(node, &name);
    drop(pumps);
    announced.await;
    Ok(Reply::Deleted)
}

fn defined_otherwise(name: &SourceName, definition: &Definition) -> Refusal {
    let detail = match definition.from_metadata {
        true => format!("source {name} is defined by the t:access in its metadata; change or remove it there"),
        false => format!("source {name} is pulled by a definition of its own; delete that before giving it a t:access"),
    };
    Refusal::new(RefusalCode::Conflict, detail)
}

async fn open(node: &Arc<Node>, name: SourceName, definition: Definition) -> Result<Arc<Intake>, Refusal> {
    let stored = name.clone();
    let desk = blocking(node, move |node| Desk::recover(node, stored)).await?;
    let mut info = Info { definition, status: Default::default() };
    info.status.dead = desk.dead();
    let intake = Intake { name: name.clone(), info: Mutex::new(info), desk: Some(desk).into(), room: Notify::new() };
    let intake = Arc::new(intake);
    node.intakes.by_name.write().insert(name, intake.clone());
    Ok(intake)
}

/// The key of one of a source's numbered rows. With no number, what all their keys begin with: no name has a NUL.
fn row_key(name: &str, number: Option<u64>) -> Vec<u8> {
    name.bytes().chain([0]).chain(number.into_iter().flat_map(u64::to_be_bytes)).collect()
}

fn row_number(key: &[u8]) -> u64 {
    key.last_chunk().map_or(0, |number| u64::from_be_bytes(*number))
}
