//! The task of one durable subscription. Each turn it takes every command that waits, stores what they changed with one
//! sync, and only then answers them and hands out further events.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tidings_model::{Cursor, Notice, Refusal, SourceName, Start, durable::Command};
use tidings_routing::select;
use tokio::{
    sync::{mpsc, oneshot},
    time::sleep_until,
};
use tokio_util::task::AbortOnDropHandle;

use super::{
    hold,
    past::Past,
    pulls::Pulls,
    push::Push,
    queue::{Checkpoint, Queue},
    request,
    stored::{Rows, Settings},
};
use crate::{
    access::Screened,
    delivery::Step,
    node::{Node, blocking},
    owned,
};

/// Callers wait while this many commands do.
pub(super) const WAITING_COMMANDS: usize = 256;
/// A cursor that has only moved through silence is stored this often.
const QUIET_CHECKPOINTS: Duration = Duration::from_secs(10);
/// A subscription reads no further while it has this many events parked, this many dead, or this many bytes of both.
const MAX_PARKED: usize = 250_000;
const MAX_DEAD: usize = 100_000;
const MAX_STORED_BYTES: usize = 1 << 30;

pub(super) type Job = Box<dyn FnOnce(&mut Kept) + Send>;
type Answer = Box<dyn FnOnce(Option<&Refusal>) + Send>;

/// A subscription, as its task has it.
pub(super) struct Kept {
    pub(super) node: Arc<Node>,
    pub(super) name: SourceName,
    pub(super) settings: Settings,
    pub(super) queue: Queue,
    pub(super) rows: Arc<Mutex<Rows>>,
    pub(super) pulls: Pulls,
    pub(super) push: Push,
    pub(super) last_error: Option<String>,
    /// Why its stream has ended.
    ended: Option<String>,
    /// The steps after the queue's frontier. Dropping it unsubscribes.
    reader: Option<(mpsc::Receiver<Step>, AbortOnDropHandle<()>)>,
    /// What was last stored, and when.
    stored: (Checkpoint, Instant),
    /// Something has changed that must be stored in this turn.
    pub(super) dirty: bool,
    /// What is done with the rows in this turn, where that may block, before they are stored.
    pub(super) errand: Option<Errand>,
    /// The queue is read from the store again at the end of this turn.
    stale: bool,
    pub(super) deleted: bool,
    answers: Vec<Answer>,
}

pub(super) type Errand = Box<dyn FnOnce(&mut Rows) -> Result<Job, Refusal> + Send>;

impl Kept {
    pub(super) async fn load(node: Arc<Node>, name: SourceName, settings: Settings) -> Result<Self, Refusal> {
        let (shared, own, definition) = (node.clone(), name.clone(), settings.definition.clone());
        let (rows, queue) = blocking(&node, move |_| {
            let rows = Rows::open(shared, own)?;
            rows.queue(&definition).map(|queue| (Arc::new(Mutex::new(rows)), queue))
        })
        .await?;
        let (stored, pulls) = ((queue.checkpoint().clone(), Instant::now()), Pulls::default());
        let (last_error, ended, reader, errand, answers) = Default::default();
        let (dirty, stale, deleted) = (false, false, false);
        let mut kept = Self {
            node,
            name,
            settings,
            queue,
            rows,
            pulls,
            push: Push::default(),
            last_error,
            ended,
            reader,
            stored,
            dirty,
            errand,
            stale,
            deleted,
            answers,
        };
        kept.read();
        kept.tend_sink();
        Ok(kept)
    }

    /// Gives `result` once this turn's changes are stored.
    pub(super) fn answer<T: Send + 'static>(&mut self, answer: oneshot::Sender<Result<T, Refusal>>, result: T) {
        self.answers.push(Box::new(|failure| drop(answer.send(failure.cloned().map_or(Ok(result), Err)))));
    }

    /// Adds to its past, which is stored in this turn.
    pub(super) fn remember(&mut self, note: impl FnOnce(&mut Past)) {
        note(&mut self.settings.past);
        self.rows.lock().put_settings(&self.settings);
        self.dirty = true;
    }

    /// Why it reads no further.
    pub(super) fn stopped(&self) -> Option<String> {
        let (parked, dead) = (self.queue.parked(), self.rows.lock().dead);
        let full = |what: String| Some(format!("it has {what}, which is its limit"));
        match &self.ended {
            Some(why) => Some(why.clone()),
            None if dead.0 >= MAX_DEAD => full(format!("{MAX_DEAD} dead letters")),
            None if parked.0 >= MAX_PARKED => full(format!("{MAX_PARKED} events that have failed or wait behind one")),
            None if parked.1 + dead.1 >= MAX_STORED_BYTES => full("1 GiB of dead letters and failed events".into()),
            None => None,
        }
    }

    /// Whether it has events to work off, and reads on by itself once there is room. Its workers must then stay.
    pub(super) fn awaits_workers(&self) -> bool {
        self.ended.is_none() && self.queue.len() > 0
    }

    pub(super) async fn run(mut self, commands: &mut mpsc::Receiver<Job>) -> Result<(), Refusal> {
        while !self.deleted {
            let is_moved = *self.queue.checkpoint() != self.stored.0;
            let deadlines =
                [self.queue.deadline(), self.pulls.deadline(), is_moved.then(|| self.stored.1 + QUIET_CHECKPOINTS)];
            let deadline = deadlines.into_iter().flatten().min();
            let wants_step = self.wants_step();
            tokio::select! {
                job = commands.recv() => match job {
                    Some(job) => job(&mut self),
                    None => return Ok(()),
                },
                Some(step) = async { self.reader.as_mut()?.0.recv().await }, if wants_step => self.admit(step)?,
                () = sleep_until(deadline.unwrap_or(self.stored.1).into()), if deadline.is_some() => {}
            }
            // A job that needs the rows, or a new queue, ends the turn.
            for _ in 0..WAITING_COMMANDS {
                let is_plain = self.errand.is_none() && !self.stale && !self.deleted;
                let Some(job) = is_plain.then(|| commands.try_recv().ok()).flatten() else { break };
                job(&mut self);
            }
            let outcome = self.turn().await;
            self.answers.drain(..).for_each(|answer| answer(outcome.as_ref().err()));
            outcome?;
        }
        self.pulls.refuse(&owned::missing::<Command>(&self.name));
        Ok(())
    }

    async fn turn(&mut self) -> Result<(), Refusal> {
        if self.deleted {
            self.with_rows(Rows::delete).await?;
            hold(&self.node, &self.name, &self.settings.definition, None);
            return Ok(());
        }
        if let Some(errand) = self.errand.take() {
            self.with_rows(errand).await?(self);
        }
        self.queue.expire(&self.settings.definition, Instant::now());
        if self.pulls.is_starved(&self.queue)
            && !self.settings.paused
            && !self.queue.has_room()
            && self.stopped().is_none()
        {
            self.queue.make_room();
        }
        while self.wants_step()
            && let Some(step) = self.reader.as_mut().and_then(|(steps, _)| steps.try_recv().ok())
        {
            self.admit(step)?;
        }
        self.store().await?;
        if std::mem::take(&mut self.stale) {
            let definition = self.settings.definition.clone();
            self.queue = self.with_rows(move |rows| rows.queue(&definition)).await?;
            self.read();
            self.push.restart = true;
        }
        self.tend_sink();
        self.serve().await
    }

    async fn store(&mut self) -> Result<(), Refusal> {
        self.queue.tidy();
        let (writes, checkpoint) = (self.queue.take_writes(), self.queue.checkpoint());
        let is_due = self.stored.1.elapsed() >= QUIET_CHECKPOINTS && *checkpoint != self.stored.0;
        if std::mem::take(&mut self.dirty) || !writes.is_empty() || is_due {
            let checkpoint = checkpoint.clone();
            let stored = self.with_rows(move |rows| rows.commit(writes, &checkpoint).map(|()| checkpoint)).await?;
            hold(&self.node, &self.name, &self.settings.definition, Some(&stored));
            self.stored = (stored, Instant::now());
        }
        Ok(())
    }

    pub(super) fn with_rows<T: Send + 'static, F: FnOnce(&mut Rows) -> Result<T, Refusal> + Send + 'static>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<T, Refusal>> + use<T, F> {
        let (node, rows) = (self.node.clone(), self.rows.clone());
        async move { blocking(&node, move |_| work(&mut rows.lock())).await }
    }

    pub(super) fn seek(&mut self, cursor: Cursor) {
        // Dead letters stay, those of this turn too.
        let writes = self.queue.take_writes();
        self.remember(|past| *past = Past::at(cursor.clone(), true));
        self.queue = Queue::new(Checkpoint::at(cursor), self.settings.definition.ordered);
        self.errand = Some(Box::new(|rows| {
            rows.stage_all(writes)?;
            rows.remove_parked();
            Ok(Box::new(|_| {}))
        }));
        (self.dirty, self.stale, self.last_error) = (true, true, None);
    }

    pub(super) fn change(&mut self, mut settings: Settings) {
        if settings.definition.filter != self.settings.definition.filter {
            self.queue.tidy();
            settings.past.replace_filter(self.settings.definition.filter.clone(), self.queue.checkpoint().clone());
        }
        let reading = |Settings { definition: one, .. }: &Settings| (one.filter.clone(), one.ordered, one.on_gap);
        // One whose stream has ended tries again, in case its cause is gone.
        self.stale = reading(&settings) != reading(&self.settings) || self.ended.is_some() && !settings.paused;
        self.dirty = true;
        // So does one whose sink is down.
        self.push.restart |= self.push.outage.is_some() && !settings.paused;
        self.rows.lock().put_settings(&settings);
        self.settings = settings;
    }

    fn wants_step(&self) -> bool {
        !self.stale && self.queue.ready() < self.pulls.appetite() && self.queue.has_room() && self.stopped().is_none()
    }

    fn admit(&mut self, step: Step) -> Result<(), Refusal> {
        let versions = match &step {
            Step::Range(_, records) => select::versions(records, |version| self.node.catalog.version(version))?,
            Step::Notice(notice) => {
                self.hear(notice);
                select::Versions::new()
            }
        };
        self.queue.admit(step, &versions);
        Ok(())
    }

    fn hear(&mut self, notice: &Notice) {
        let told = match notice {
            Notice::Ready => return self.pulls.caught_up(),
            Notice::Cursor => return,
            Notice::Gap(gap) if !gap.skipped => format!("there is a gap: {gap}, or seek past them"),
            Notice::Gap(gap) => {
                self.remember(|past| past.skip(gap));
                gap.to_string()
            }
            notice => notice.to_string(),
        };
        self.node.disk.meters.told(notice);
        tracing::warn!("subscription {:?}: {told}", &*self.name);
        match notice.is_fatal() {
            true => self.ended = Some(told.clone()),
            false => self.pulls.tell(notice.clone()),
        }
        self.last_error = Some(told);
    }

    /// Subscribes from the checkpoint of a queue that is new.
    fn read(&mut self) {
        let from = Start::Cursor(self.queue.checkpoint().cursor.clone());
        let (node, request) = (self.node.clone(), request(&self.settings.definition, from));
        let ((sender, steps), sight) = (mpsc::channel(1), self.settings.sight());
        let reading = self.node.tasks.spawn(async move {
            let _ = node.network.settled().await;
            let mut subscription = match Screened::open(&node, request, sight).await {
                Ok(subscription) => subscription,
                Err(refusal) => return drop(sender.send(Step::Notice(Notice::fatal(refusal, None))).await),
            };
            while let Ok(room) = sender.reserve().await
                && let Some(step) = subscription.next().await
            {
                room.send(step);
            }
        });
        if self.ended.take().is_some() {
            self.last_error = None;
        }
        self.reader = Some((steps, AbortOnDropHandle::new(reading)));
        self.pulls.begin();
    }
}
