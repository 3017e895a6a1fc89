//! Views, queries and documents: the shell around their machines. But for its [`commands`], a document is a view here.
//!
//! A [`run`] feeds a machine from its [`input`]s, a turn at a time. A [`query`] hands each turn's results to its client. A
//! view's [`keeper`] writes each turn to its [`ledger`], which appends the results to the view's own source exactly once.

mod commands;
pub(crate) mod dataflow;
mod input;
mod keeper;
mod ledger;
mod names;
mod plan;
mod preview;
mod query;
mod run;
mod turn;

use std::{collections::BTreeMap, io, sync::Arc};

use parking_lot::{Mutex, RwLock};
use tidings_model::{
    Refusal, RefusalCode, SourceName, document,
    view::{Command, State, Status},
};
use tokio::sync::{Mutex as AsyncMutex, mpsc};
use tokio_util::sync::CancellationToken;

pub(crate) use self::{
    commands::{call, list, list_documents, statuses},
    names::refuse_if_view,
    preview::{Preview, document_inputs, preview, view_inputs},
    query::{Told, ask},
};
use self::{
    input::Places,
    keeper::Keeper,
    ledger::Ledger,
    plan::{Plan, Recipe},
    run::{Ask, Summary},
};
use crate::{node::Node, owned};

const MAX_VIEWS: usize = 1000;

/// This broker's views.
#[derive(Default)]
pub(crate) struct Views {
    by_name: RwLock<BTreeMap<SourceName, Arc<View>>>,
    /// Held while one is made, changed or removed.
    keepers: AsyncMutex<BTreeMap<SourceName, Keeper>>,
    queries: query::Seats,
    stages: dataflow::Stages,
}

/// One definition of a view, and how its keeper is doing.
struct View {
    name: SourceName,
    plan: Plan,
    /// These three are as of the last turn that is on disk.
    status: Mutex<Status>,
    summary: Mutex<Summary>,
    places: Mutex<Places>,
    /// Cancelled once its keeper has said how it is doing.
    described: CancellationToken,
    /// The way to its machine, if that has run.
    asker: Mutex<Option<mpsc::Sender<Ask>>>,
}

/// Starts the views that are stored. It holds their inputs, and so comes before retention.
pub(crate) async fn start(node: &Arc<Node>) -> io::Result<()> {
    let mut keepers = node.views.keepers.lock().await;
    for (name, plan, places) in ledger::load(node)? {
        if plan.deleted {
            let (shared, work) = (node.clone(), node.stopping.clone());
            node.tasks.spawn(work.run_until_cancelled_owned(async move {
                let _changing = shared.views.keepers.lock().await;
                if !is_here(&shared, &name) {
                    erase(&shared, Ledger::open(&shared, &name).await?).await?;
                }
                Ok::<_, Refusal>(())
            }));
        } else {
            keepers.insert(name.clone(), keep(node, &name, plan, (Places::new(), places)));
            drop(announce(node, &name));
        }
    }
    Ok(())
}

fn is_here(node: &Node, name: &str) -> bool {
    node.views.by_name.read().contains_key(name)
}

/// The view or document of this name, if it is this broker's.
fn view(node: &Node, name: &str) -> Option<Arc<View>> {
    node.views.by_name.read().get(name).cloned()
}

/// Tells the network what this broker has under the name now. The future need not be awaited.
fn announce(node: &Node, name: &SourceName) -> impl Future<Output = ()> + Send + use<> {
    let kinds = (owned::announce::<Command>(node, name), owned::announce::<document::Command>(node, name));
    let inputs = names::announce_inputs(node, name, &[]);
    async {
        tokio::join!(kinds.0, kinds.1, inputs);
    }
}

/// Gives whether the view is new.
async fn put(node: Arc<Node>, name: SourceName, recipe: Recipe) -> Result<bool, Refusal> {
    let recipe = recipe.complete()?;
    let mut keepers = node.views.keepers.lock().await;
    node.views.stages.check_none(&name)?;
    let old = view(&node, &name);
    let (plan, afresh) = match &old {
        Some(old) if old.plan.recipe.kind() != recipe.kind() => {
            let detail =
                format!("{name} is already a {}; give the {} another name", old.plan.recipe.kind(), recipe.kind());
            return Err(Refusal::new(RefusalCode::Conflict, detail));
        }
        Some(old) if old.plan.recipe == recipe && old.status.lock().state != State::Stopped => {
            return Ok(false);
        }
        Some(old) if old.plan.recipe.answers_as(&recipe) => (Plan { recipe, ..old.plan.clone() }, None),
        None if keepers.len() >= MAX_VIEWS => {
            return Err(Refusal::new(
                RefusalCode::TooLarge,
                format!("a broker has at most {MAX_VIEWS} views and documents"),
            ));
        }
        _ => {
            let prepared = prepare(&node, &name, recipe, old.is_none()).await;
            let (plan, places) = prepared.inspect_err(|_| drop(names::announce_inputs(&node, &name, &[])))?;
            (plan, Some(places))
        }
    };
    let mut ledger = halt(&node, &name, &mut keepers).await?;
    match afresh {
        Some(places) => ledger.begin(&plan, places).await?,
        None => ledger.redefine(&plan).await?,
    }
    let held = old.as_ref().map(|old| old.places.lock().clone()).unwrap_or_default();
    let output = plan.output.clone();
    keepers.insert(name.clone(), keep(&node, &name, plan, (held, ledger.places().clone())));
    let announced = announce(&node, &name);
    names::offer(&node, &name, Some(output)).await?;
    drop(keepers);
    announced.await;
    Ok(old.is_none())
}

/// Checks all that may refuse a definition, and fixes where the view starts.
async fn prepare(node: &Arc<Node>, name: &SourceName, recipe: Recipe, is_new: bool) -> Result<(Plan, Places), Refusal> {
    if is_new {
        names::check_free(node, name).await?;
    }
    let types = recipe.types(node).await?;
    names::check_acyclic(node, name, &types).await?;
    let (plan, built) = Plan::new(node, name, recipe, &types, true).await?;
    let (reading, mut places) = (plan.recipe.reading(false), Places::new());
    for input in built.machine.inputs().to_vec() {
        places.insert(input.id, reading.locate(node, &input).await?);
    }
    node.listings.make_view_home(node, name).await?;
    Ok((plan, places))
}

async fn delete<C: owned::Command>(node: Arc<Node>, name: SourceName) -> Result<(), Refusal> {
    let mut keepers = node.views.keepers.lock().await;
    let view = commands::find::<C>(&node, &name)?;
    node.views.stages.check_none(&name)?;
    let mut ledger = halt(&node, &name, &mut keepers).await?;
    ledger.begin(&Plan { deleted: true, ..view.plan.clone() }, Places::new()).await?;
    view.release(&node);
    node.views.by_name.write().remove(&name);
    let announced = announce(&node, &name);
    erase(&node, ledger).await?;
    drop(keepers);
    announced.await;
    Ok(())
}

/// The rest of a deletion, which a restart finishes too.
async fn erase(node: &Arc<Node>, ledger: Ledger) -> Result<(), Refusal> {
    names::offer(node, ledger.name(), None).await?;
    ledger.erase().await
}

/// Ends the view's keeper, if it has one, and takes its ledger.
async fn halt(
    node: &Arc<Node>,
    name: &SourceName,
    keepers: &mut BTreeMap<SourceName, Keeper>,
) -> Result<Ledger, Refusal> {
    node.disk.check()?;
    if let Some(keeper) = keepers.remove(name) {
        keeper.stop().await;
        view(node, name).inspect(|view| view.stop("a change to it has not been finished; put it again".into()));
    }
    Ledger::open(node, name).await
}

/// `held` is what the view's last definition holds, which must not be let go before `places` are held.
fn keep(node: &Arc<Node>, name: &SourceName, plan: Plan, (held, places): (Places, Places)) -> Keeper {
    let view = Arc::new(View {
        name: name.clone(),
        plan,
        status: Mutex::default(),
        summary: Mutex::default(),
        places: Mutex::new(held),
        described: CancellationToken::new(),
        asker: Mutex::default(),
    });
    view.hold(node, places);
    node.views.by_name.write().insert(name.clone(), view.clone());
    Keeper::start(node, view)
}

impl View {
    /// Has the logs keep what comes after the places that are stored.
    fn hold(&self, node: &Node, new: Places) {
        let (mut places, reader) = (self.places.lock(), |id| format!("view {} {id}", self.name));
        for (id, old) in places.iter().filter(|(id, old)| new.get(id).is_none_or(|new| new.type_name != old.type_name))
        {
            node.holds.release(&reader(*id), &old.type_name);
        }
        for (id, place) in &new {
            node.holds.set(&reader(*id), &place.type_name, place.filter.as_deref(), &place.cursor);
        }
        *places = new;
    }

    fn release(&self, node: &Node) {
        self.hold(node, Places::new());
    }

    fn stop(&self, reason: String) {
        let mut status = self.status.lock();
        (status.state, status.ready, status.last_error) = (State::Stopped, false, Some(reason));
        self.described.cancel();
    }
}
