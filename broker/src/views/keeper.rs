//! A view's task. It computes each turn while the one before is being written.

use std::{sync::Arc, time::Duration};

use tidings_model::{Notice, Refusal, RefusalCode, view::State};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::{
    View,
    ledger::Ledger,
    names,
    run::{Run, Turn},
};
use crate::{node::Node, refusal::invalid};

/// A view that lacks the journal or the directory starts again after this long.
const RETRY: Duration = Duration::from_secs(1);

pub(super) struct Keeper {
    stop: CancellationToken,
    task: JoinHandle<()>,
}

impl Keeper {
    pub(super) fn start(node: &Arc<Node>, view: Arc<View>) -> Self {
        let stop = node.stopping.child_token();
        let (shared, stopped) = (node.clone(), stop.clone());
        let task = node.tasks.spawn(async move {
            while let Err(refusal) = keep(&shared, &view, &stopped).await {
                tracing::warn!("view {} has stopped: {:?}", view.name, refusal.detail);
                view.stop(refusal.detail);
                let may_pass = refusal.code == RefusalCode::Unavailable && shared.disk.health.check().is_ok();
                if !may_pass || stopped.run_until_cancelled(tokio::time::sleep(RETRY)).await.is_none() {
                    break;
                }
            }
        });
        Self { stop, task }
    }

    /// Returns once nothing more is written for it.
    pub(super) async fn stop(self) {
        self.stop.cancel();
        let _ = self.task.await;
    }
}

/// Runs the view from what is stored. Only its waits are cut short by `stop`, never a write.
async fn keep(node: &Arc<Node>, view: &View, stop: &CancellationToken) -> Result<(), Refusal> {
    let Some(settled) = stop.run_until_cancelled(node.network.settled()).await else { return Ok(()) };
    settled.map_err(invalid)?;
    let mut ledger = Ledger::open(node, &view.name).await?;
    names::offer(node, &view.name, Some(view.plan.output.clone())).await?;
    ledger.carry(&view.plan.output).await?;
    if let Some(summary) = ledger.finished() {
        *view.summary.lock() = summary;
        finish(node, view);
        return Ok(());
    }
    let (plan, places) = (view.plan.clone(), ledger.places().clone());
    let Some(machine) = stop.run_until_cancelled(ledger.restore(plan)).await else { return Ok(()) };
    let mut run = Run::start(node, machine?, places, view.plan.recipe.reading(false)).await?;
    *view.asker.lock() = Some(run.asker());
    let (mut next, mut dumping, mut passed_over) = (stop.run_until_cancelled(run.turn(false)).await, false, None);
    while let Some(mut turn) = next.transpose()? {
        if turn.done.finished || turn.done.obstacle.is_some() {
            let obstacle = turn.done.obstacle.take();
            write(node, view, &mut ledger, turn, &mut passed_over).await?;
            return obstacle.map_or(Ok(()), Err);
        }
        // The ledger does not know yet of a dump in the turn that it is about to write.
        dumping = !dumping && ledger.wants_dump();
        let turning = stop.run_until_cancelled(run.turn(dumping));
        (_, next) =
            tokio::try_join!(write(node, view, &mut ledger, turn, &mut passed_over), async { Ok(turning.await) })?;
    }
    Ok(())
}

/// `passed_over` is the last trouble that the view went on after.
async fn write(
    node: &Node,
    view: &View,
    ledger: &mut Ledger,
    Turn { done, saved, figures, summary, answers, ready, missing }: Turn,
    passed_over: &mut Option<String>,
) -> Result<(), Refusal> {
    if let Some(saved) = saved {
        ledger.write(saved, done.results.chunks, done.finished.then(|| summary.clone())).await?;
        view.hold(node, ledger.places().clone());
    }
    for notice in done.notices {
        node.disk.meters.told(&notice);
        tracing::warn!("view {}: {:?}", view.name, notice.to_string());
        if !matches!(notice, Notice::Unavailable { .. }) {
            *passed_over = Some(notice.to_string());
        }
    }
    {
        let mut status = view.status.lock();
        let unavailable = missing.into_iter().next().map(|source| Notice::unavailable(source).to_string());
        (status.state, status.ready, status.last_error) = (State::Active, ready, unavailable.or(passed_over.clone()));
        (status.late, status.state_bytes, status.watermark) = (figures.late, figures.state_bytes, figures.watermark);
    }
    *view.summary.lock() = summary;
    if done.finished {
        finish(node, view);
    }
    view.described.cancel();
    answers.into_iter().for_each(|(answer, asker)| drop(asker.send(answer)));
    Ok(())
}

fn finish(node: &Node, view: &View) {
    view.release(node);
    let mut status = view.status.lock();
    (status.state, status.ready) = (State::Finished, true);
    view.described.cancel();
}
