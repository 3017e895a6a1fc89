//! The steps from what the network has to what somebody wants it to have, and all that would make one of them fail.
//! It changes nothing: `tidings apply` takes the steps, through the ordinary routes.

mod differences;
mod roles;
mod subscriptions;
mod views;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use tidings_model::{EventType, Refusal, RefusalCode, SourceName, durable::Definition, view};

pub(crate) use self::differences::differences;
use crate::{access::Role, node::Node, refusal::refuse_dots};

const MAX_WANTED: usize = 10_000;

type Named<T> = Option<BTreeMap<SourceName, T>>;

/// With `prune`, whatever else there is of a kind that it has is removed.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Wanted {
    views: Named<view::Definition>,
    subscriptions: Named<Definition>,
    roles: Named<Role>,
    #[serde(default)]
    prune: bool,
}

#[derive(Default, Serialize)]
pub(crate) struct Plan {
    /// In the order in which to take them; none if there is a mistake.
    steps: Vec<Step>,
    mistakes: Vec<Mistake>,
    /// What the steps so far make of views' types.
    #[serde(skip)]
    planned: BTreeMap<String, EventType>,
    /// The views that have a mistake. Nothing can be said of what reads them.
    #[serde(skip)]
    flawed: BTreeSet<String>,
}

#[derive(Serialize)]
struct Step {
    kind: Kind,
    name: String,
    action: Action,
    /// What changes, and what follows from it.
    details: Vec<String>,
}

#[derive(Serialize)]
struct Mistake {
    kind: Kind,
    name: String,
    member: Option<&'static str>,
    detail: String,
}

/// Why a definition would be refused, and for which of its members if that is known.
pub(crate) struct Flaw {
    member: Option<&'static str>,
    refusal: Refusal,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    View,
    Subscription,
    Role,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Create,
    Change,
    Unchanged,
    Remove,
}

pub(crate) async fn plan(node: &Arc<Node>, wanted: Wanted) -> Result<Plan, Refusal> {
    let Wanted { views, subscriptions, roles, prune } = wanted;
    let [prunes_views, prunes_subscriptions, prunes_roles] =
        [views.is_some(), subscriptions.is_some(), roles.is_some()].map(|is_given| is_given && prune);
    let (views, subscriptions, roles) =
        (views.unwrap_or_default(), subscriptions.unwrap_or_default(), roles.unwrap_or_default());
    if views.len() + subscriptions.len() + roles.len() > MAX_WANTED {
        let detail = format!("a plan has at most {MAX_WANTED} views, subscriptions and roles");
        return Err(Refusal::new(RefusalCode::TooLarge, detail));
    }
    let mut plan = Plan::default();
    let unwanted_views = plan.views(node, &views, prunes_views).await?;
    let unwanted_roles = plan.roles(node, roles, prunes_roles).await?;
    plan.subscriptions(node, subscriptions, prunes_subscriptions, &unwanted_views).await?;
    // Removals come last, so a step that fails has removed nothing, and what reads a view goes before the view.
    for (kind, names) in [(Kind::View, unwanted_views), (Kind::Role, unwanted_roles)] {
        names.iter().for_each(|name| plan.step(kind, name, Action::Remove, Vec::new()));
    }
    if !plan.mistakes.is_empty() {
        plan.steps.clear();
    }
    Ok(plan)
}

impl Plan {
    fn step(&mut self, kind: Kind, name: &str, action: Action, details: Vec<String>) {
        if let (Action::Create, Err(refusal)) = (action, refuse_dots("definition", name)) {
            self.mistakes.push(Mistake { kind, name: name.into(), member: None, detail: refusal.detail });
        }
        self.steps.push(Step { kind, name: name.into(), action, details });
    }

    /// A broker that does not answer is nobody's mistake, and ends the planning.
    fn refuse(&mut self, kind: Kind, name: &str, Flaw { member, refusal }: Flaw) -> Result<(), Refusal> {
        if refusal.code == RefusalCode::Unavailable {
            return Err(refusal);
        }
        self.flawed.extend((kind == Kind::View).then(|| name.to_owned()));
        self.mistakes.push(Mistake { kind, name: name.into(), member, detail: refusal.detail });
        Ok(())
    }

    /// Tells, in the step of `view`, why a `reader` that is not in the plan will no longer fit it.
    fn warn(&mut self, view: &str, reader: &str, why: &str) {
        let why = why.lines().next().unwrap_or_default();
        if let Some(step) = self.steps.iter_mut().find(|step| step.kind == Kind::View && step.name == view) {
            step.details.push(format!("warning: {reader} is not in the file, and will no longer fit it: {why}"));
        }
    }

    /// Refuses to remove any of `unwanted` that `reader` goes on reading.
    fn protect(&mut self, unwanted: &[String], reader: &str, inputs: &[String]) {
        for name in unwanted.iter().filter(|name| inputs.contains(name)) {
            let detail = format!("pruning would remove it, but {reader} reads it; keep the view, or remove that too");
            self.mistakes.push(Mistake { kind: Kind::View, name: name.clone(), member: None, detail });
        }
    }
}

impl Action {
    fn of(is_new: bool, changes: &[String]) -> Self {
        match (is_new, changes) {
            (true, _) => Self::Create,
            (false, []) => Self::Unchanged,
            (false, _) => Self::Change,
        }
    }
}

impl Flaw {
    pub(crate) fn at(member: &'static str, refusal: Refusal) -> Self {
        Self { member: Some(member), refusal }
    }
}

impl From<Refusal> for Flaw {
    fn from(refusal: Refusal) -> Self {
        Self { member: None, refusal }
    }
}

fn silent(kind: &str, name: &str, owner: &str) -> Refusal {
    Refusal::new(RefusalCode::Unavailable, format!("{kind} {name:?} belongs to broker {owner}, which does not answer"))
}
