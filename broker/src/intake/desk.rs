//! What is remembered of a source's messages: their recent ids, the dead letters and the bookmark.
//!
//! The append that stores events has a note of their messages' ids, and of the dead letters that they came from, so a
//! crash keeps both or neither. The store catches up with the notes at a checkpoint; recovery reads those after it.
//!
//! ```text
//! note:     number of ids u32 | bookmark, if that number's top bit is set | digests of message ids | ids of dead letters
//! bookmark: length u32 | text
//! ```
//!
//! Numbers are little-endian.

use std::{
    collections::HashSet,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Buf;
use tidings_bridge::feed::Message;
use tidings_model::{EventId, Position, Refusal, RefusalCode, SourceName, Timestamp, intake::Definition};

use super::{
    row_key,
    shelf::{self, Letter, Shelf},
    window::{self, Digest, Window, digest},
};
use crate::{
    log::{Pieces, Read},
    node::Node,
    promise::Promise,
    store::{Changes, Table},
};

/// For each source, the position up to which the store reflects the log's notes.
const CHECKPOINTS: Table = Table("pulled_checkpoints");
/// For each source, the bookmark of its last message up to that position.
const BOOKMARKS: Table = Table("pulled_bookmarks");
const HAS_BOOKMARK: u32 = 1 << 31;

pub(super) struct Desk {
    name: SourceName,
    window: Window,
    pub(super) shelf: Shelf,
    /// Where the next connection goes on. It is empty if that is not known.
    pub(super) bookmark: Arc<str>,
    /// What memory has and the store lacks, but for the window's ids.
    unsaved: Changes,
    /// How far memory reflects the log's notes.
    reached: Position,
    pub(super) is_dirty: bool,
    pub(super) saved_at: Instant,
}

/// One append in the making.
#[derive(Default)]
pub(super) struct Draft {
    events: Pieces,
    ids: HashSet<Digest>,
    pub(super) revived: Vec<EventId>,
    pub(super) bookmark: Option<Arc<str>>,
}

impl Desk {
    /// For a source whose log ends at `head`.
    pub(super) fn create(name: &str, head: Position, changes: &mut Changes) {
        changes.put_json(CHECKPOINTS, name, &head);
    }

    pub(super) fn erase(name: &str, changes: &mut Changes) {
        changes.remove(CHECKPOINTS, name);
        changes.remove(BOOKMARKS, name);
        for table in [window::RUNS, shelf::LETTERS, shelf::BODIES] {
            changes.remove_all(table, row_key(name, None));
        }
    }

    /// It blocks.
    pub(super) fn recover(node: &Node, name: SourceName) -> Result<Self, Refusal> {
        let failed = |cause: &dyn std::fmt::Display| {
            Refusal::new(RefusalCode::Unavailable, format!("cannot recover pulled source {name}: {cause}"))
        };
        let store = &node.disk.store;
        let checkpoint = store.get(CHECKPOINTS, name.as_bytes())?.unwrap_or_default();
        let checkpoint: Position = serde_json::from_slice(&checkpoint).map_err(|error| failed(&error))?;
        let source = node.sources.get(&name).ok_or_else(|| failed(&"it has no log"))?;
        let mut desk = Self {
            name: name.clone(),
            window: Window::load(store, name.clone())?,
            shelf: Shelf::load(store, name.clone())?,
            bookmark: String::from_utf8_lossy(&store.get(BOOKMARKS, name.as_bytes())?.unwrap_or_default()).into(),
            unsaved: Changes::default(),
            reached: source.current().head(),
            is_dirty: source.current().head() != checkpoint,
            saved_at: Instant::now(),
        };
        for log in source.line_from(checkpoint.incarnation).iter().map(|stretch| &stretch.log) {
            let mut after = if log.incarnation == checkpoint.incarnation { checkpoint.sequence } else { log.start };
            let end = log.tip().sequence;
            while after < end {
                match log.read(after, end).map_err(|error| failed(&error))? {
                    Read::Gap { last, .. } => after = last,
                    Read::Batches(batches) => {
                        for batch in batches {
                            desk.apply(batch.intake_note().unwrap_or_default(), batch.tip.time);
                            after = batch.tip.sequence;
                        }
                    }
                }
            }
        }
        Ok(desk)
    }

    pub(super) fn dead(&self) -> u64 {
        self.shelf.len() as u64
    }

    pub(super) fn set_aside(&mut self, message: &Message, reason: &str) {
        self.shelf.add(message, reason, &mut self.unsaved);
        self.is_dirty = true;
    }

    pub(super) fn explain(&mut self, letter: Letter, reason: &str) {
        self.shelf.explain(letter, reason, &mut self.unsaved);
    }

    pub(super) fn discard(&mut self, letter: EventId) {
        self.shelf.remove(letter, &mut self.unsaved);
    }

    /// What brings the store up to memory, if it lags.
    pub(super) fn checkpoint(&mut self, dedup_window: Duration) -> Option<Changes> {
        let mut changes = std::mem::take(&mut self.is_dirty).then(|| std::mem::take(&mut self.unsaved))?;
        self.window.save((Timestamp::now(), dedup_window), &mut changes);
        changes.put_json(CHECKPOINTS, &*self.name, &self.reached);
        changes.put(BOOKMARKS, &*self.name, self.bookmark.as_bytes());
        Some(changes)
    }

    pub(super) fn is_copy(&self, message: &Message, draft: &Draft, definition: &Definition) -> bool {
        // The time that a message waited for its acknowledgement does not count against the window.
        let since =
            if message.redelivered { Timestamp::EPOCH } else { Timestamp::now().minus(definition.dedup_window.0) };
        id_digest(message).is_some_and(|id| draft.ids.contains(&id) || self.window.has(&id, since))
    }

    pub(super) async fn append(&mut self, node: &Arc<Node>, promise: &Promise, draft: Draft) -> Result<(), Refusal> {
        let bookmark = draft.bookmark.filter(|bookmark| *bookmark != self.bookmark);
        let mut note = (draft.ids.len() as u32 | bookmark.as_ref().map_or(0, |_| HAS_BOOKMARK)).to_le_bytes().to_vec();
        if let Some(bookmark) = bookmark {
            note.extend((bookmark.len() as u32).to_le_bytes());
            note.extend(bookmark.bytes());
        }
        note.extend(draft.ids.iter().flatten());
        note.extend(draft.revived.iter().flat_map(|id| id.0.to_le_bytes()));
        if draft.events.count() > 0 {
            let log = super::log(node, &self.name).await?;
            node.listings.carry(node, promise, &log).await?;
            let last = log.append_pulled(draft.events, &note).await?;
            log.synced(last).await?;
            (self.reached, self.is_dirty) = (log.position(last), true);
        }
        self.apply(&note, Timestamp::now());
        Ok(())
    }

    pub(super) fn set_bookmark(&mut self, bookmark: &str) {
        (self.bookmark, self.is_dirty) = (bookmark.into(), true);
    }

    fn apply(&mut self, mut note: &[u8], time: Timestamp) {
        let Ok(count) = note.try_get_u32_le() else { return };
        if count & HAS_BOOKMARK != 0
            && let Ok(length) = note.try_get_u32_le()
            && let Some(bookmark) = note.split_off(..length as usize)
        {
            self.set_bookmark(&String::from_utf8_lossy(bookmark));
        }
        let (all, _) = note.as_chunks();
        let (ids, revived) = all.split_at(all.len().min((count & !HAS_BOOKMARK) as usize));
        self.window.remember(ids, time);
        revived.iter().for_each(|id| self.discard(EventId(u128::from_le_bytes(*id))));
    }
}

impl Draft {
    pub(super) fn add(&mut self, message: &Message, events: &Pieces) {
        self.events.extend(events);
        self.ids.extend(id_digest(message));
    }
}

fn id_digest(message: &Message) -> Option<Digest> {
    message.id.as_ref().map(|id| digest(&[id.as_bytes()]))
}
