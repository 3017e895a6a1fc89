//! The handle of one durable subscription's task. Each call is a job for that task, and is answered once what it changed
//! is stored.

use std::{sync::Arc, time::Instant};

use tidings_model::{
    Cursor, Refusal, RefusalCode, SourceName, Span,
    durable::{Ack, Definition, Settled},
};
use tokio::sync::{mpsc, oneshot};

use super::{
    MAX_REASON_BYTES, Verdict,
    kept::{Job, Kept, WAITING_COMMANDS},
    stored::Settings,
};
use crate::node::Node;

/// Reaches one subscription's task.
#[derive(Clone)]
pub(crate) struct Keeper {
    commands: mpsc::Sender<Job>,
}

impl Keeper {
    pub(super) fn start(node: &Arc<Node>, name: SourceName, settings: Settings) -> Self {
        let (commands, mut waiting) = mpsc::channel(WAITING_COMMANDS);
        let shared = node.clone();
        node.tasks.spawn(node.stopping.clone().run_until_cancelled_owned(async move {
            let run = async { Kept::load(shared, name.clone(), settings).await?.run(&mut waiting).await };
            if let Err(failure) = run.await {
                tracing::error!("subscription {:?} has stopped until the broker is restarted: {failure}", &*name);
            }
        }));
        Self { commands }
    }

    /// Runs `job` in the task, and gives its result once all that it changed is stored.
    pub(super) async fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Kept) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        self.ask(|kept, answer| {
            let result = job(kept);
            kept.answer(answer, result);
        })
        .await
    }

    /// Runs `job` in the task, which answers when it likes.
    pub(super) async fn ask<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Kept, oneshot::Sender<Result<T, Refusal>>) + Send + 'static,
    ) -> Result<T, Refusal> {
        let gone = || Refusal::new(RefusalCode::Unavailable, "the subscription is not running; see the broker's log");
        let (answer, answered) = oneshot::channel();
        self.commands.send(Box::new(|kept| job(kept, answer))).await.map_err(|_| gone())?;
        answered.await.map_err(|_| gone())?
    }

    pub(super) async fn settings(&self) -> Result<Settings, Refusal> {
        self.run(|kept| kept.settings.clone()).await
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        self.commands.same_channel(&other.commands)
    }

    /// Ends some attempts.
    pub(crate) async fn settle(&self, acks: Vec<Ack>, mut verdict: Verdict) -> Result<Settled, Refusal> {
        if let Verdict::Failed { reason, .. } = &mut verdict {
            reason.truncate(reason.floor_char_boundary(MAX_REASON_BYTES));
        }
        self.run(move |kept| {
            let now = Instant::now();
            let settled = sort(acks, |ack| kept.queue.settle(ack, &verdict, &kept.settings.definition, now));
            kept.dirty |= settled.count > 0;
            if let (Verdict::Failed { reason, .. }, 1..) = (verdict, settled.count) {
                kept.last_error = Some(reason);
            }
            settled
        })
        .await
    }

    pub(super) async fn extend(&self, acks: Vec<Ack>, by: Option<Span>) -> Result<Settled, Refusal> {
        self.run(move |kept| {
            let until = Instant::now() + by.unwrap_or(kept.settings.definition.ack_wait).0;
            sort(acks, |ack| kept.queue.extend(ack, until))
        })
        .await
    }

    pub(super) async fn pause(&self, paused: bool) -> Result<(), Refusal> {
        self.run(move |kept| kept.change(Settings { paused, ..kept.settings.clone() })).await
    }

    pub(super) async fn redefine(&self, definition: Definition) -> Result<(), Refusal> {
        self.run(move |kept| kept.change(Settings { definition, ..kept.settings.clone() })).await
    }

    pub(super) async fn seek(&self, cursor: Cursor) -> Result<(), Refusal> {
        self.run(move |kept| kept.seek(cursor)).await
    }

    pub(super) async fn delete(&self) -> Result<(), Refusal> {
        self.run(|kept| kept.deleted = true).await
    }
}

/// Applies `settle` to each, which tells whether it took effect.
fn sort(mut acks: Vec<Ack>, mut settle: impl FnMut(Ack) -> bool) -> Settled {
    let (mut settled, named) = (Settled::default(), acks.len());
    acks.retain(|ack| !settle(*ack));
    (settled.count, settled.stale) = ((named - acks.len()) as u64, acks);
    settled
}
