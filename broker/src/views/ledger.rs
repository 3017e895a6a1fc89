//! What is stored of a view, and how its results reach its log exactly once.
//!
//! One commit has a turn's changes of state, its places, and its results with the sequence number that they follow. Only
//! then are the results appended. Nothing else appends to that log, so its end tells which of them a crash left out.
//!
//! ```text
//! views          name                                     the plan, as JSON
//! view_progress  name                                     the progress, as JSON
//! view_state     name | 0 | generation u64 | number u64   a dump's pieces, then each turn's changes
//! view_results   name | 0 | number u64                    the last turn's records
//! ```

use std::{io, ops::ControlFlow, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use tidings_model::{Effect, EventType, Refusal, SourceName, Timestamp, record};
use tidings_views::{Machine, Output};

use super::{
    input::Places,
    plan::Plan,
    run::{Saved, Summary},
    turn::Results,
};
use crate::{
    log::{Log, Pieces},
    node::{Node, blocking},
    promise::Promise,
    refusal::invalid,
    store::{Changes, Table},
};

const PLANS: Table = Table("views");
const PROGRESS: Table = Table("view_progress");
const STATE: Table = Table("view_state");
const RESULTS: Table = Table("view_results");

/// A dump is due once the changes since the last are this much, and so many times its size on top.
const DUMP_AFTER: (u64, u64) = (1 << 20, 3);
/// What a row of changes counts for beside its bytes.
const ROW_BYTES: u64 = 256;
/// A dump is committed in parts of about this size, so that it holds up no other commit for long.
const PART_BYTES: usize = 8 << 20;
const RETRY: Duration = Duration::from_millis(200);

/// There is at most one for a view at a time.
pub(super) struct Ledger {
    node: Arc<Node>,
    log: Arc<Log>,
    progress: Progress,
}

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    places: Places,
    /// The last summary of a machine that has finished.
    finished: Option<Summary>,
    /// Each dump begins a new one.
    generation: u64,
    rows: u64,
    dump_bytes: u64,
    change_bytes: u64,
    /// The sequence number before the stored results.
    after: u64,
}

/// Every view that is stored. It blocks.
pub(super) fn load(node: &Node) -> io::Result<Vec<(SourceName, Plan, Places)>> {
    let both = node.disk.store.load(PLANS)?.into_iter().zip(node.disk.store.load::<Progress>(PROGRESS)?);
    both.map(|((name, plan), (_, progress))| Ok((name.parse().map_err(io::Error::other)?, plan, progress.places)))
        .collect()
}

/// One view, as it is stored.
pub(super) async fn load_one(node: &Arc<Node>, name: &SourceName) -> Result<(Plan, Places), Refusal> {
    let name = name.clone();
    blocking(node, move |node| match (read(node, PLANS, &name)?, read::<Progress>(node, PROGRESS, &name)?) {
        (Some(plan), Some(progress)) => Ok((plan, progress.places)),
        _ => Err(invalid(format!("nothing is stored of view {name}"))),
    })
    .await
}

impl Ledger {
    /// Reads what is stored, if anything is, and appends the results that the log lacks. The view's source must exist.
    pub(super) async fn open(node: &Arc<Node>, name: &SourceName) -> Result<Self, Refusal> {
        let source = node.sources.get(name).ok_or_else(|| invalid(format!("view {name} has no log")))?;
        let (log, name) = (source.current().clone(), name.clone());
        let (progress, results) = blocking(node, move |node| {
            let mut results = Vec::new();
            node.disk.store.scan(RESULTS, (&key(&name, &[]), b""), |_, chunk| {
                results.push(chunk.to_vec());
                Ok(ControlFlow::Continue(()))
            })?;
            Ok::<_, Refusal>((read::<Progress>(node, PROGRESS, &name)?.unwrap_or_default(), results))
        })
        .await?;
        let appended = log.settle().await?.sequence.saturating_sub(progress.after);
        let ledger = Self { node: node.clone(), log, progress };
        ledger.append(blocking(node, move |_| pieces(&results, appended)).await).await?;
        Ok(ledger)
    }

    pub(super) fn name(&self) -> &SourceName {
        &self.log.source
    }

    pub(super) fn places(&self) -> &Places {
        &self.progress.places
    }

    pub(super) fn finished(&self) -> Option<Summary> {
        self.progress.finished.clone()
    }

    pub(super) fn wants_dump(&self) -> bool {
        self.progress.change_bytes > DUMP_AFTER.0 + DUMP_AFTER.1 * self.progress.dump_bytes
    }

    /// The plan's machine, in the state that is stored.
    pub(super) async fn restore(&self, plan: Plan) -> Result<Box<dyn Machine>, Refusal> {
        let prefix = key(self.name(), &[self.progress.generation]);
        blocking(&self.node, move |node| {
            let (mut machine, mut outcome) = (plan.machine()?, Ok(()));
            node.disk.store.scan(STATE, (&prefix, b""), |_, piece| {
                outcome = machine.restore(piece);
                Ok(if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
            })?;
            outcome.and_then(|()| machine.restored()).map_err(invalid).map(|()| machine)
        })
        .await
    }

    /// Lists the log as one that has this type. It comes before the first such result is stored.
    pub(super) async fn carry(&self, output: &EventType) -> Result<(), Refusal> {
        let promise = Promise::of(&self.node.catalog, self.name(), output.clone());
        self.node.listings.carry(&self.node, &promise, &self.log).await
    }

    /// Starts with no state, from `places`. The answer of an earlier plan is retracted in the same commit.
    pub(super) async fn begin(&mut self, plan: &Plan, places: Places) -> Result<(), Refusal> {
        let name = self.name().clone();
        let earlier = blocking(&self.node, move |node| read::<Plan>(node, PLANS, &name)).await?;
        let mut results = Vec::new();
        if let Some(Plan { output, .. }) = earlier.filter(|old| !old.deleted && !old.output.key().is_empty()) {
            self.carry(&output).await?;
            results = reset(&output);
        }
        let mut changes = Changes::default();
        changes.put_json(PLANS, &**self.name(), plan);
        changes.remove_all(STATE, key(self.name(), &[]));
        self.progress = Progress { places, ..Progress::default() };
        self.commit(changes, results).await
    }

    /// Stores a plan that goes on from the same state.
    pub(super) async fn redefine(&mut self, plan: &Plan) -> Result<(), Refusal> {
        let mut changes = Changes::default();
        changes.put_json(PLANS, &**self.name(), plan);
        self.store(changes).await
    }

    /// Stores a turn, and returns once its results can be read.
    pub(super) async fn write(
        &mut self,
        (saved, places): (Saved, Places),
        results: Vec<Vec<u8>>,
        finished: Option<Summary>,
    ) -> Result<(), Refusal> {
        let changes = self.save(saved).await?;
        (self.progress.places, self.progress.finished) = (places, finished);
        self.commit(changes, results).await
    }

    /// Stores another plan, in one commit with the state, places and results with which it goes on.
    pub(super) async fn rewrite(
        &mut self,
        plan: &Plan,
        (dump, places): (Vec<Vec<u8>>, Places),
        results: Vec<Vec<u8>>,
    ) -> Result<(), Refusal> {
        let mut changes = self.save(Saved::Dump(dump)).await?;
        changes.put_json(PLANS, &**self.name(), plan);
        self.progress.places = places;
        self.commit(changes, results).await
    }

    /// Gives the changes with which the state counts as stored.
    async fn save(&mut self, saved: Saved) -> Result<Changes, Refusal> {
        let (name, old, mut changes) = (self.name().clone(), self.progress.generation, Changes::default());
        match saved {
            Saved::Changes(piece) if piece.is_empty() => {}
            Saved::Changes(piece) => {
                self.progress.change_bytes += piece.len() as u64 + ROW_BYTES;
                changes.put(STATE, key(&name, &[old, self.progress.rows]), piece);
                self.progress.rows += 1;
            }
            Saved::Dump(pieces) => {
                // A crash may have left a part of this generation behind.
                changes.remove_all(STATE, key(&name, &[old + 1]));
                let (mut dumped, mut unstored) = (Progress { generation: old + 1, ..Progress::default() }, 0);
                for piece in pieces {
                    if unstored >= PART_BYTES {
                        self.store(std::mem::take(&mut changes)).await?;
                        unstored = 0;
                    }
                    (unstored, dumped.dump_bytes) = (unstored + piece.len(), dumped.dump_bytes + piece.len() as u64);
                    changes.put(STATE, key(&name, &[old + 1, dumped.rows]), piece);
                    dumped.rows += 1;
                }
                changes.remove_all(STATE, key(&name, &[old]));
                self.progress = dumped;
            }
        }
        Ok(changes)
    }

    pub(super) async fn erase(self) -> Result<(), Refusal> {
        let mut changes = Changes::default();
        for (document, rows) in [(PLANS, STATE), (PROGRESS, RESULTS)] {
            changes.remove(document, &**self.name());
            changes.remove_all(rows, key(self.name(), &[]));
        }
        self.store(changes).await
    }

    async fn commit(&mut self, mut changes: Changes, results: Vec<Vec<u8>>) -> Result<(), Refusal> {
        let name = self.name().clone();
        self.progress.after = self.log.tip().sequence;
        changes.put_json(PROGRESS, &*name, &self.progress);
        let pieces = blocking(&self.node, move |node| {
            let pieces = pieces(&results, 0);
            changes.remove_all(RESULTS, key(&name, &[]));
            (0..).zip(results).for_each(|(number, chunk)| changes.put(RESULTS, key(&name, &[number]), chunk));
            node.disk.store.commit(changes).map(|()| pieces)
        });
        self.append(pieces.await?).await
    }

    async fn store(&self, changes: Changes) -> Result<(), Refusal> {
        blocking(&self.node, move |node| node.disk.store.commit(changes)).await
    }

    async fn append(&self, pieces: Pieces) -> Result<(), Refusal> {
        if pieces.count() == 0 {
            return Ok(());
        }
        // A journal that is out of reach comes back.
        while self.node.disk.check().is_err() && !self.node.stopping.is_cancelled() {
            self.node.disk.health.check()?;
            tokio::time::sleep(RETRY).await;
        }
        self.log.append(None, pieces).await?;
        self.log.settle().await.map(drop)
    }
}

/// The records of `chunks`, but for the first `skipped`.
fn pieces(chunks: &[Vec<u8>], skipped: u64) -> Pieces {
    let mut pieces = Pieces::new(chunks.iter().map(Vec::len).sum());
    let records = chunks.iter().flat_map(|chunk| record::records(chunk)).flatten();
    records.skip(skipped as usize).for_each(|(record, _)| pieces.push(&record));
    pieces
}

/// The one result that retracts all others.
fn reset(output: &EventType) -> Vec<Vec<u8>> {
    let nulls: Vec<_> = output.attributes().iter().map(|one| format!("{}:null", Value::from(one.name()))).collect();
    let (mut results, data) = (Results::new(output), format!("{{{}}}", nulls.join(",")));
    results.push(Output { data: data.as_bytes(), time: Timestamp::now(), effect: Effect::Reset });
    results.chunks
}

fn read<T: DeserializeOwned>(node: &Node, table: Table, name: &str) -> Result<Option<T>, Refusal> {
    let json = node.disk.store.get(table, name.as_bytes())?;
    let document = json.map(|json| serde_json::from_slice(&json)).transpose();
    document.map_err(|cause| invalid(format!("cannot read what is stored of view {name}: {cause}")))
}

/// With fewer numbers, what all such keys begin with: no name has a NUL.
fn key(name: &str, numbers: &[u64]) -> Vec<u8> {
    name.bytes().chain([0]).chain(numbers.iter().flat_map(|number| number.to_be_bytes())).collect()
}
