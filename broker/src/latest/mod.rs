//! The latest state: for each source that this broker holds, the newest event of each key, in the order of the log.
//!
//! It is a compacted copy of the log, folded from it later: when the broker is quiet, when somebody reads it, and
//! always before a segment goes. A reader takes it up to a fixed [horizon](tidings_model::Horizon), and the log from
//! there. The fold has passed the horizon before the first row is read, so whatever later removes a row is in the log
//! after the horizon, where that reader meets it or is told of a gap.

mod changes;
mod fold;
mod members;
mod read;
mod stored;

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tidings_model::{Position, Refusal, RefusalCode, SourceName, Start, Timestamp, Until};
use tidings_routing::listing::Listing;

use self::stored::Progress;
pub(crate) use self::{
    changes::{Stream, open, open_for_client},
    read::{Page, boundary, read},
};
use crate::{log::Log, node::Node, sources::Source};

/// A source is folded in the background as soon as this many events wait. Fewer cost a reader next to nothing.
const WORTH_FOLDING: u64 = 10_000;
/// How often a fold that must finish looks whether the broker is stopping.
const STRIDE: Duration = Duration::from_millis(200);

/// How far each source is folded.
#[derive(Default)]
pub(crate) struct Latest(Mutex<HashMap<SourceName, Arc<Folding>>>);

#[derive(Default)]
struct Folding {
    /// Held to fold. Readers that need no more than what is committed do not wait for it.
    turn: Mutex<()>,
    /// None until it is loaded.
    committed: Mutex<Option<Arc<Progress>>>,
}

/// Refuses a subscription from the latest state that cannot have one.
pub(crate) fn check(listing: &Listing, from: &Start, until: Option<Until>) -> Result<(), Refusal> {
    match (from, until) {
        (Start::Latest, Some(Until::Time(end))) if end < Timestamp::now() => Err(Refusal::new(
            RefusalCode::Invalid,
            format!("the latest state is that of now, and {end} is past; for history, start from a time"),
        )),
        (Start::Latest, _) => check_key(listing),
        _ => Ok(()),
    }
}

fn check_key(listing: &Listing) -> Result<(), Refusal> {
    match listing.current() {
        Some(keyless) if keyless.key().is_empty() => Err(Refusal::new(RefusalCode::Invalid, no_key(keyless.name()))),
        _ => Ok(()),
    }
}

fn no_key(type_name: &str) -> String {
    format!("type {type_name} has no key, so it has no latest state; give it a key, or read its events from the start")
}

/// Folds what is worth it until `deadline`; with `all`, however little waits. It blocks.
pub(crate) fn catch_up(node: &Node, all: bool, deadline: Instant) {
    for source in node.sources.all() {
        let fold = || {
            let lag = node.latest.of(&source).progress(node, &source)?.lag(&source);
            if lag >= if all { 1 } else { WORTH_FOLDING } && fold::has_keys(node, &source) {
                reach(node, &source, source.current().head(), deadline)?;
            }
            Ok::<(), Refusal>(())
        };
        if Instant::now() >= deadline {
            return;
        }
        if let Err(failure) = fold() {
            tracing::error!("the latest state of source {} is behind: {failure}", source.current().source);
        }
    }
}

/// Removes a log's oldest segment once the state has all that it says, and gives its size. None if it stays. It blocks.
pub(crate) fn retire_oldest_segment(node: &Node, log: &Log) -> Result<Option<u64>, Refusal> {
    let (Some(end), Some(source)) = (log.end_oldest_segment()?, node.sources.get(&log.source)) else { return Ok(None) };
    while !node.stopping.is_cancelled() {
        match reach(node, &source, log.position(end), Instant::now() + STRIDE) {
            Ok(Some(_)) => return log.remove_oldest_segment().map(Some),
            Ok(None) => {}
            Err(failure) => {
                node.disk.health.check()?;
                tracing::error!("old events of source {} stay, for its latest state lacks them: {failure}", log.source);
                break;
            }
        }
    }
    Ok(None)
}

/// Folds a source at least up to `goal`. None if that takes until after `deadline`.
fn reach(node: &Node, source: &Source, goal: Position, deadline: Instant) -> Result<Option<Arc<Progress>>, Refusal> {
    let folding = node.latest.of(source);
    let reached = || Ok(Some(folding.progress(node, source)?).filter(|progress| progress.has(source, goal)));
    if let Some(progress) = reached()? {
        return Ok(Some(progress));
    }
    if let Some(_turn) = folding.turn.try_lock_until(deadline) {
        let mut progress = Progress::clone(&*folding.progress(node, source)?);
        let folded = fold::fold(node, source, &mut progress, goal, deadline);
        // After a failure it is loaded again, since it may be ahead of the store.
        *folding.committed.lock() = folded.is_ok().then(|| progress.into());
        folded?;
    }
    reached()
}

impl Latest {
    fn of(&self, source: &Source) -> Arc<Folding> {
        self.0.lock().entry(source.current().source.clone()).or_default().clone()
    }
}

impl Folding {
    fn progress(&self, node: &Node, source: &Source) -> Result<Arc<Progress>, Refusal> {
        let mut committed = self.committed.lock();
        let progress = committed.take().map_or_else(|| Progress::load(&node.disk.store, source).map(Arc::new), Ok)?;
        Ok(committed.insert(progress).clone())
    }
}

fn unreadable(cause: impl std::fmt::Display) -> Refusal {
    Refusal::new(RefusalCode::Unavailable, cause)
}
