//! Turns a source's messages into events or dead letters, each once, and dead letters into events.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::Value;
use tidings_bridge::feed::Message;
use tidings_model::{
    EventId, Refusal,
    durable::Choice,
    intake::{Definition, Origin},
};
use tokio::sync::{MappedMutexGuard, MutexGuard};

use super::{
    Command, Intake,
    desk::{Desk, Draft},
    shelf::{self, Page},
};
use crate::{
    log::Pieces,
    node::{Node, blocking},
    owned,
    promise::Promise,
    publish::{self, Publish},
};

pub(super) const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(1);
/// An append takes no further message once its events and the bodies behind them have this much.
const APPEND_BYTES: usize = 16 << 20;
const LETTERS_A_TURN: usize = 5000;

/// What became of the first of some messages. The others are yet to be taken.
pub(super) struct Taken {
    pub(super) count: usize,
    /// Why the next one does not fit, if there is no room to set it aside.
    pub(super) stuck: Option<String>,
}

/// A message's events, or why it has none that can be stored.
type Checked = Result<Pieces, String>;

impl Intake {
    /// Deals with messages in order. Those that it counts are durable when it returns.
    pub(super) async fn take(&self, node: &Arc<Node>, messages: &[Message]) -> Result<Taken, Refusal> {
        let definition = self.info.lock().definition.clone();
        let (promise, checked) = self.check(node, messages.to_vec()).await?;
        let mut desk = self.desk(node).await?;
        let (mut draft, mut misfits, mut duplicates) = (Draft::default(), false, 0);
        let mut taken = Taken { count: 0, stuck: None };
        for (message, checked) in messages.iter().zip(checked) {
            match checked {
                _ if desk.is_copy(message, &draft, &definition) => duplicates += 1,
                Ok(events) => draft.add(message, &events),
                Err(_) if desk.shelf.has(message) => duplicates += 1,
                Err(reason) if desk.shelf.has_room(definition.max_dead_letters) => {
                    desk.set_aside(message, &reason);
                    misfits = true;
                }
                Err(reason) => {
                    taken.stuck = Some(reason);
                    break;
                }
            }
            taken.count += 1;
            draft.bookmark.clone_from(&message.bookmark);
        }
        // Letters first: were the append to fail, a second try would take them for stored.
        if misfits || desk.saved_at.elapsed() >= CHECKPOINT_INTERVAL {
            self.save(node, &mut desk).await?;
        }
        desk.append(node, &promise, draft).await?;
        let status = &mut self.info.lock().status;
        status.received += taken.count as u64;
        status.duplicates += duplicates;
        Ok(taken)
    }

    pub(super) async fn checkpoint(&self, node: &Arc<Node>) -> Result<(), Refusal> {
        self.save(node, &mut *self.desk(node).await?).await
    }

    pub(super) async fn bookmark(&self, node: &Node) -> Result<Arc<str>, Refusal> {
        Ok(self.desk(node).await?.bookmark.clone())
    }

    pub(super) async fn forget_bookmark(&self, node: &Arc<Node>) -> Result<(), Refusal> {
        let mut desk = self.desk(node).await?;
        desk.set_bookmark("");
        self.save(node, &mut desk).await
    }

    pub(super) async fn page(&self, node: &Arc<Node>, after: Option<u64>, limit: usize) -> Result<Value, Refusal> {
        let (mut desk, name) = (self.desk(node).await?, self.name.clone());
        self.save(node, &mut desk).await?;
        let read = move |node: &Node| Page::read(&node.disk.store, &name, (after.unwrap_or(0), limit), |_, _| true);
        blocking(node, move |node| read(node).map(|page| page.to_json())).await
    }

    /// Removes dead letters: with `revive` those that now fit, as events. Gives how many went and how many stayed.
    pub(super) async fn clear(&self, node: &Arc<Node>, choice: Choice, revive: bool) -> Result<(u64, u64), Refusal> {
        let ids = Arc::new(choice.into_ids());
        let end = self.desk(node).await?.shelf.end();
        let (mut cleared, mut chosen, mut next) = (0, 0, Some(0));
        // The desk is let go between pages, so that the queue moves meanwhile.
        while let Some(after) = next {
            let (mut desk, name, ids) = (self.desk(node).await?, self.name.clone(), ids.clone());
            self.save(node, &mut desk).await?;
            let wanted = move |number, letter: &shelf::Letter| {
                number < end && (*ids).as_ref().is_none_or(|ids| ids.contains(&letter.id))
            };
            let read = move |node: &Node| Page::read(&node.disk.store, &name, (after, LETTERS_A_TURN), wanted);
            let (page, before) = (blocking(node, read).await?, desk.dead());
            (next, chosen) = (page.next, chosen + page.letters.len() as u64);
            desk.is_dirty = true;
            if revive {
                self.revive(node, &mut desk, page).await?;
            } else {
                page.letters.iter().for_each(|(letter, _)| desk.discard(letter.id));
            }
            self.save(node, &mut desk).await?;
            cleared += before - desk.dead();
        }
        // Even if none went: the type may have been mended for the message that the pump stopped at.
        self.room.notify_one();
        Ok((cleared, chosen - cleared))
    }

    async fn revive(&self, node: &Arc<Node>, desk: &mut Desk, Page { mut letters, .. }: Page) -> Result<(), Refusal> {
        let definition = self.info.lock().definition.clone();
        while !letters.is_empty() {
            let (promise, checked) = self.check(node, letters.iter().map(|one| one.1.clone()).collect()).await?;
            let mut draft = Draft::default();
            for ((letter, message), checked) in letters.drain(..checked.len()).zip(checked) {
                match checked {
                    _ if desk.is_copy(&message, &draft, &definition) => draft.revived.push(letter.id),
                    Ok(events) => {
                        draft.add(&message, &events);
                        draft.revived.push(letter.id);
                    }
                    Err(reason) => desk.explain(letter, &reason),
                }
            }
            desk.append(node, &promise, draft).await?;
        }
        Ok(())
    }

    /// Reads the first of the messages, as many as make one append, by the type as it is now.
    async fn check(&self, node: &Arc<Node>, messages: Vec<Message>) -> Result<(Promise, Vec<Checked>), Refusal> {
        let Definition { type_name, origin, .. } = self.info.lock().definition.clone();
        // A server may well answer with an empty list.
        let is_web = !matches!(origin, Origin::Amqp { .. });
        let promise = publish::promise(node, &type_name, &self.name).await?;
        let mut publish = Publish { type_name, source: None, key: None, events: Default::default(), format: None };
        let work = move |_: &Node| {
            let (mut all, mut bytes, mut id) = (Vec::new(), 0, EventId::random());
            for Message { content_type, body, flaw, .. } in messages {
                bytes += body.len();
                let may_have_none = is_web && !body.is_empty();
                let format =
                    flaw.map_or_else(|| publish::format(content_type.as_deref().unwrap_or_default(), &body), Err);
                let checked = format.and_then(|format| {
                    (publish.format, publish.events) = (Some(format), body);
                    let events = publish.check(&promise, id).map_err(|refusal| refusal.detail)?;
                    (id, bytes) = (EventId(id.0.wrapping_add(events.count().into())), bytes + events.bytes());
                    if events.count() == 0 && !may_have_none {
                        Err("the message has no event".into())
                    } else {
                        Ok(events)
                    }
                });
                all.push(checked);
                if bytes >= APPEND_BYTES {
                    break;
                }
            }
            (promise, all)
        };
        Ok(blocking(node, work).await)
    }

    /// After a failed write, memory may be ahead of the disk for good.
    async fn desk(&self, node: &Node) -> Result<MappedMutexGuard<'_, Desk>, Refusal> {
        let desk = MutexGuard::try_map(self.desk.lock().await, Option::as_mut);
        node.disk.health.check().and(desk.map_err(|_| owned::missing::<Command>(&self.name)))
    }

    async fn save(&self, node: &Arc<Node>, desk: &mut Desk) -> Result<(), Refusal> {
        let dedup_window = self.info.lock().definition.dedup_window;
        if let Some(changes) = desk.checkpoint(dedup_window.0) {
            blocking(node, move |node| node.disk.store.commit(changes)).await?;
            self.info.lock().status.dead = desk.dead();
        }
        desk.saved_at = Instant::now();
        Ok(())
    }
}
