//! A rewrite at the view's owner, in two steps.
//!
//! *Staging* does all that can refuse it: it plans the new query, halts the view, and carries its state over in memory.
//! Nothing else may then change the view. *Committing* stores the plan, state, places and results at once. A rewrite that
//! is abandoned, or forgotten, leaves the view to go on as it was.

use std::{any::Any, collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tidings_model::{
    EventType, Refusal, RefusalCode, SourceName, Timestamp,
    view::{Command, State},
};
use tidings_views::Machine;
use tokio::{sync::oneshot, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{cut::Cut, graph::changed_meanwhile};
use crate::{
    listings::unknown_type,
    network::Question,
    node::{Node, blocking},
    refusal::{conflict, invalid},
    views::{
        View, announce, commands,
        input::Places,
        keep,
        ledger::{self, Ledger},
        names,
        plan::{Plan, Recipe},
        turn::Results,
    },
};

/// How long all the views of an update may take to be staged. Each waits twice as long to be committed.
pub(super) const STAGING: Duration = Duration::from_secs(20);
/// How long abandoning waits for the view to run again.
const RESUMING: Duration = Duration::from_secs(2);

/// This broker's views that are being rewritten.
#[derive(Default)]
pub(in crate::views) struct Stages(Mutex<BTreeMap<SourceName, Stage>>);

struct Stage {
    ticket: String,
    /// Dropping it abandons the rewrite.
    commit: Option<oneshot::Sender<Outcome>>,
    over: CancellationToken,
}

/// Who waits for a step to be done.
type Outcome = oneshot::Sender<Result<(), Refusal>>;

/// Asks a view's owner for its query.
#[derive(Serialize, Deserialize)]
pub(crate) struct Describe(pub(super) SourceName);

/// Asks a view's owner for a step of the rewrite that has this ticket.
#[derive(Serialize, Deserialize)]
pub(crate) struct Rewrite {
    pub(super) name: SourceName,
    pub(super) ticket: String,
    pub(super) step: Step,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Step {
    Stage { from: String, to: String },
    Commit,
    Abandon,
}

/// All that is left to do is to store it.
struct Staged {
    ledger: Ledger,
    plan: Plan,
    dump: Vec<Vec<u8>>,
    places: Places,
    results: Results,
}

impl Stages {
    /// Refuses a change to a view that is being rewritten. The keepers must be locked.
    pub(in crate::views) fn check_none(&self, name: &SourceName) -> Result<(), Refusal> {
        match self.0.lock().contains_key(name) {
            true => Err(conflict(format!("a SPARQL update is rewriting view {name}; try again"))),
            false => Ok(()),
        }
    }

    fn take(&self, name: &SourceName, ticket: &str) -> Option<(oneshot::Sender<Outcome>, CancellationToken)> {
        let mut stages = self.0.lock();
        let stage = stages.get_mut(name).filter(|stage| stage.ticket == ticket)?;
        Some((stage.commit.take()?, stage.over.clone()))
    }
}

impl Question for Describe {
    const NAME: &'static str = "dataflow";
    const TIMEOUT: Duration = Duration::from_secs(3);
    type Answer = String;

    async fn answer(self, node: &Arc<Node>, _: Bytes) -> Result<(String, Bytes), Refusal> {
        let view = commands::find::<Command>(node, &self.0)?;
        Ok((query(&view).into(), Bytes::new()))
    }
}

impl Question for Rewrite {
    const NAME: &'static str = "rewrite";
    const TIMEOUT: Duration = STAGING;
    type Answer = ();

    async fn answer(self, node: &Arc<Node>, _: Bytes) -> Result<((), Bytes), Refusal> {
        let (Self { name, ticket, step }, (outcome, done)) = (self, oneshot::channel());
        match step {
            Step::Stage { from, to } => begin(node, &name, ticket, (&from, to), outcome).await?,
            Step::Commit => drop(node.views.stages.take(&name, &ticket).map(|(commit, _)| commit.send(outcome))),
            Step::Abandon => {
                if let Some(over) = node.views.stages.take(&name, &ticket).map(|(_, over)| over) {
                    let _ = timeout(RESUMING, over.cancelled()).await;
                }
                return Ok(((), Bytes::new()));
            }
        }
        let lost = |_| Refusal::new(RefusalCode::Unavailable, "its broker has stopped, or given up waiting");
        done.await.map_err(lost)?.map(|()| ((), Bytes::new()))
    }
}

/// Reserves the view, and starts the task that sees the rewrite to its end.
async fn begin(
    node: &Arc<Node>,
    name: &SourceName,
    ticket: String,
    (from, to): (&str, String),
    staged: Outcome,
) -> Result<(), Refusal> {
    let keepers = node.views.keepers.lock().await;
    node.views.stages.check_none(name)?;
    let view = commands::find::<Command>(node, name)?;
    if query(&view) != from {
        return Err(changed_meanwhile());
    }
    if !keepers.contains_key(name) {
        return Err(conflict("a change to it has not been finished; put it again"));
    }
    if view.status.lock().state == State::Finished {
        return Err(finished());
    }
    let ((commit, committing), over) = (oneshot::channel(), CancellationToken::new());
    node.views.stages.0.lock().insert(name.clone(), Stage { ticket, commit: Some(commit), over: over.clone() });
    let shared = node.clone();
    node.tasks.spawn(node.stopping.clone().run_until_cancelled_owned(async move {
        let (node, _over) = (&shared, over.drop_guard());
        let last = match Box::pin(stage(node, &view, to)).await {
            Err(refusal) => Some((staged, Err(refusal))),
            Ok(_) if staged.send(Ok(())).is_err() => None,
            Ok(Staged { mut ledger, plan, dump, places, results }) => match timeout(2 * STAGING, committing).await {
                Ok(Ok(committed)) => Some((committed, ledger.rewrite(&plan, (dump, places), results.chunks).await)),
                _ => None,
            },
        };
        resume(node, &view).await;
        if let Some((waiting, outcome)) = last {
            let _ = waiting.send(outcome);
        }
    }));
    Ok(())
}

async fn stage(node: &Arc<Node>, view: &View, query: String) -> Result<Staged, Refusal> {
    let (plan, mut machine) = plan(node, view, query).await?;
    let cut = Cut::new(node, view, machine.inputs().to_vec()).await?;
    let has_read_all = cut.wait(node, view).await;
    node.disk.check()?;
    let keeper = node.views.keepers.lock().await.remove(&view.name);
    keeper.ok_or_else(changed_meanwhile)?.stop().await;
    let ledger = Ledger::open(node, &view.name).await?;
    if ledger.finished().is_some() {
        return Err(finished());
    }
    let old = ledger.restore(view.plan.clone()).await?;
    let (inputs, staying, dump, results) = blocking(node, move |_| {
        let (old, mut results, mut dump) = (old as Box<dyn Any>, Results::new(machine.output()), Vec::new());
        let staying = machine.take_over(old, Timestamp::now(), &mut |output| results.push(output));
        let staying = staying.map_err(|cause| invalid(format!("on the rows that it has, {cause}")))?;
        machine.dump(&mut |piece| dump.push(piece.to_vec()));
        results.check().map(|()| (machine.inputs().to_vec(), staying, dump, results))
    })
    .await?;
    let mut places = Places::new();
    for input in &inputs {
        let old = ledger.places().get(&input.id).filter(|_| staying.contains(&input.id));
        places.insert(input.id, cut.place(node, input, old, has_read_all).await?);
    }
    Ok(Staged { ledger, plan, dump, places, results })
}

/// A type that stays keeps the version that the view was planned for, unless the new query needs a later one.
async fn plan(node: &Arc<Node>, view: &View, query: String) -> Result<(Plan, Box<dyn Machine>), Refusal> {
    let mut plan = view.plan.clone();
    if let Recipe::View(definition) = &mut plan.recipe {
        definition.query = query;
    }
    let type_names = plan.recipe.types(node).await?;
    names::check_acyclic(node, &view.name, &type_names).await?;
    let (mut planned, mut current) = (Vec::new(), Vec::new());
    for name in &type_names {
        let old = plan.types.iter().find(|old| old.name() == name).cloned();
        let Some(new) = node.listings.fresh(node, name).await.current().cloned().or(old.clone()) else {
            return Err(invalid(unknown_type(node, name).await));
        };
        planned.push(old.unwrap_or_else(|| new.clone()));
        current.push(new);
    }
    if let Ok(built) = build(node, Plan { types: planned, ..plan.clone() }).await {
        return Ok(built);
    }
    let choice = plan.recipe.choose(node, &current).await?;
    build(node, Plan { types: current, choice, ..plan }).await
}

async fn build(node: &Arc<Node>, plan: Plan) -> Result<(Plan, Box<dyn Machine>), Refusal> {
    blocking(node, move |_| {
        let mut machine = plan.machine()?;
        if *machine.output() != plan.output {
            let (old, new) = (columns(&plan.output), columns(machine.output()));
            return Err(invalid(format!("its results would change from {old} to {new}; to do that, put the view")));
        }
        machine.restored().map_err(invalid).map(|()| (plan, machine))
    })
    .await
}

/// Runs whichever plan is stored, if the view has been halted, and ends its reservation.
async fn resume(node: &Arc<Node>, view: &View) {
    let (mut keepers, name) = (node.views.keepers.lock().await, &view.name);
    if !keepers.contains_key(name) {
        match ledger::load_one(node, name).await {
            Ok((plan, places)) => {
                let held = view.places.lock().clone();
                keepers.insert(name.clone(), keep(node, name, plan, (held, places)));
            }
            Err(refusal) => view.stop(refusal.detail),
        }
    }
    node.views.stages.0.lock().remove(name);
    let announced = announce(node, name);
    drop(keepers);
    announced.await;
}

fn query(view: &View) -> &str {
    if let Recipe::View(definition) = &view.plan.recipe { &definition.query } else { "" }
}

fn columns(output: &EventType) -> String {
    let columns: Vec<_> = output.attributes().iter().map(|one| format!("{} {}", one.name(), one.type_name())).collect();
    let key = if output.key().is_empty() { String::new() } else { format!(" keyed by {}", output.key().join(", ")) };
    format!("({}){key}", columns.join(", "))
}

fn finished() -> Refusal {
    conflict("it has finished, and its answer is final")
}
