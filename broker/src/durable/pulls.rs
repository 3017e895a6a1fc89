//! Handing a subscription's events to the pulls that wait for them, in the order in which those came.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use tidings_model::{
    Notice, Refusal, RefusalCode, SourceName,
    durable::{Command, Pulled, Reply, Run},
};
use tidings_routing::select;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{keeper::Keeper, kept::Kept, queue::Queue, tenant::pass_on};
use crate::{access::Rights, node::Node, owned};

const MAX_WAITING: usize = 10_000;
/// A pull takes no further message once it has this many bytes.
const PULL_BYTES: usize = 4 << 20;
/// The least number of events that are read ahead of the pulls.
const READ_AHEAD: usize = 256;
/// A subscription that has just begun to read does not say for this long that it has nothing.
const STARTING: Duration = Duration::from_secs(1);
/// Of the notices that no pull has taken, only so many of the latest are kept.
const MAX_NOTICES: usize = 16;

#[derive(Default)]
pub(super) struct Pulls {
    waiting: VecDeque<Pull>,
    /// The size of the last.
    last: usize,
    starting: Option<Instant>,
    notices: Vec<Notice>,
    /// The attempts that they were given since the broker started, and those of them that were not an event's first.
    pub(super) delivered: u64,
    pub(super) retried: u64,
}

struct Pull {
    max: usize,
    until: Instant,
    /// The sink's, whose messages stay its own until it settles them.
    is_sink: bool,
    answer: oneshot::Sender<Result<(Pulled, Bytes), Refusal>>,
}

/// A pull at another broker cannot be called back, so what it brings for a caller that has gone is released.
pub(super) async fn at_owner(
    node: &Arc<Node>,
    name: &SourceName,
    pull: Command,
    rights: &Arc<Rights>,
) -> Result<(Reply, Bytes), Refusal> {
    if <Command as owned::Command>::is_here(node, name) {
        return pass_on(node, name, pull, rights).await;
    }
    let (shared, name, (answer, answered)) = (node.clone(), name.clone(), oneshot::channel());
    let rights = rights.clone();
    node.tasks.spawn(node.stopping.clone().run_until_cancelled_owned(async move {
        if let Err(Ok((Reply::Pulled(pulled), records))) = answer.send(pass_on(&shared, &name, pull, &rights).await) {
            let acks = pulled.messages(&records).flatten().map(|message| message.0).collect();
            let _ = owned::call(&shared, &name, Command::Release(acks)).await;
        }
    }));
    answered.await.map_err(|_| Refusal::new(RefusalCode::Unavailable, "the broker is stopping"))?
}

impl Keeper {
    /// A worker's pull.
    pub(super) async fn pull(&self, max: usize, wait: Duration) -> Result<(Pulled, Bytes), Refusal> {
        self.ask(move |kept, answer| {
            let refuse = |code, detail: String| Refusal::new(code, format!("subscription {:?} {detail}", &*kept.name));
            if kept.settings.definition.sink.is_some() {
                drop(answer.send(Err(refuse(RefusalCode::Conflict, "has a sink, which gets its events".into()))));
            } else if kept.pulls.waiting.len() >= MAX_WAITING {
                drop(answer.send(Err(refuse(RefusalCode::TooLarge, format!("has {MAX_WAITING} pulls waiting")))));
            } else {
                kept.pulls.add(Pull { max, until: Instant::now() + wait, is_sink: false, answer });
            }
        })
        .await
    }

    /// The sink's pull. Its messages do not expire, so it must settle each. It gets none once its `term` is over.
    pub(super) async fn lease(
        &self,
        term: CancellationToken,
        max: usize,
        wait: Duration,
    ) -> Result<(Pulled, Bytes), Refusal> {
        self.ask(move |kept, answer| {
            if !term.is_cancelled() {
                kept.pulls.add(Pull { max, until: Instant::now() + wait, is_sink: true, answer });
            }
        })
        .await
    }
}

impl Pulls {
    /// How many events should be ready.
    pub(super) fn appetite(&self) -> usize {
        READ_AHEAD.max(2 * self.last)
    }

    /// Whether a pull waits, and the queue has nothing for it.
    pub(super) fn is_starved(&self, queue: &Queue) -> bool {
        !self.waiting.is_empty() && queue.ready() == 0
    }

    /// When the next is answered though it has nothing.
    pub(super) fn deadline(&self) -> Option<Instant> {
        let first = self.waiting.iter().map(|pull| pull.until).min()?;
        Some(self.starting.map_or(first, |starting| starting.max(first)))
    }

    pub(super) fn begin(&mut self) {
        self.starting = Some(Instant::now() + STARTING);
    }

    pub(super) fn caught_up(&mut self) {
        self.starting = None;
    }

    pub(super) fn tell(&mut self, notice: Notice) {
        if self.notices.len() == MAX_NOTICES {
            self.notices.remove(0);
        }
        self.notices.push(notice);
    }

    pub(super) fn refuse(&mut self, refusal: &Refusal) {
        self.waiting.drain(..).for_each(|pull| drop(pull.answer.send(Err(refusal.clone()))));
    }

    fn add(&mut self, pull: Pull) {
        self.last = pull.max;
        self.waiting.push_back(pull);
    }
}

impl Kept {
    /// Answers the pulls that can be answered. All that the queue has parked must be stored.
    pub(super) async fn serve(&mut self) -> Result<(), Refusal> {
        self.pulls.waiting.retain(|pull| !pull.answer.is_closed());
        while !self.settings.paused
            && self.queue.ready() + self.pulls.notices.len() > 0
            && let Some(pull) = self.pulls.waiting.pop_front()
        {
            let pulled = self.fill(&pull).await?;
            drop(pull.answer.send(Ok(pulled)));
        }
        // A stop is told once the events before it are done with, or to a pull that has waited in vain.
        let stopped = self.stopped().filter(|_| !self.settings.paused && !self.awaits_workers()).map(|why| {
            Refusal::new(RefusalCode::Conflict, format!("subscription {:?} has stopped: {why}", &*self.name))
        });
        let now = Instant::now();
        let is_over = |pull: &Pull| {
            pull.until.max(self.pulls.starting.unwrap_or(now)) <= now
                || stopped.is_some() && !pull.is_sink && self.queue.len() == 0
        };
        if self.pulls.waiting.iter().any(is_over) {
            let over: Vec<_> = self.pulls.waiting.iter().map(is_over).collect();
            for (pull, is_over) in std::mem::take(&mut self.pulls.waiting).into_iter().zip(over) {
                match stopped.clone().filter(|_| !pull.is_sink) {
                    _ if !is_over => self.pulls.waiting.push_back(pull),
                    Some(refusal) => drop(pull.answer.send(Err(refusal))),
                    None => drop(pull.answer.send(Ok(Default::default()))),
                }
            }
        }
        Ok(())
    }

    async fn fill(&mut self, pull: &Pull) -> Result<(Pulled, Bytes), Refusal> {
        let until = (!pull.is_sink).then(|| Instant::now() + self.settings.definition.ack_wait.0);
        let (mut runs, mut leased, mut bytes) = (Vec::<Run>::new(), Vec::new(), 0);
        while leased.len() < pull.max
            && bytes < PULL_BYTES
            && let Some((ordinal, message)) = self.queue.lease(until)
        {
            let (incarnation, attempt) = (message.position.incarnation, message.attempts);
            match runs.last_mut().filter(|run| (run.incarnation, run.attempt) == (incarnation, attempt)) {
                Some(run) => run.count += 1,
                None => runs.push(Run { source: message.source.clone(), incarnation, attempt, count: 1 }),
            }
            bytes += message.bytes;
            leased.push(message.record.clone().ok_or(ordinal));
        }
        self.node.disk.meters.delivered.add(leased.len() as u64, bytes);
        self.pulls.delivered += leased.len() as u64;
        self.pulls.retried += runs.iter().filter(|run| run.attempt > 1).map(|run| run.count as u64).sum::<u64>();
        let records: Vec<Bytes> = match leased.iter().all(Result::is_ok) {
            true => leased.into_iter().flatten().collect(),
            false => {
                self.with_rows(|rows| leased.into_iter().map(|one| one.or_else(|at| rows.record(at))).collect()).await?
            }
        };
        let records = Bytes::from(records.concat());
        let versions =
            select::versions(&records, |version| self.node.catalog.version(version))?.into_values().collect();
        let (generation, notices) = (self.queue.checkpoint().generation, std::mem::take(&mut self.pulls.notices));
        Ok((Pulled { generation, runs, versions, notices, ack_wait: self.settings.definition.ack_wait }, records))
    }
}
