//! Plans durable subscriptions. One that exists is only ever changed in place, so it keeps its position.

use std::{collections::BTreeMap, slice, sync::Arc};

use bytes::Bytes;
use tidings_model::{
    Refusal, RefusalCode, SourceName,
    durable::{Definition, Info, Status},
    filter::Filter,
};

use super::{Action, Flaw, Kind, Plan, silent};
use crate::{
    durable::{self, Compare},
    node::{Node, blocking},
};

impl Plan {
    /// `unwanted` are the views that are to be removed.
    pub(super) async fn subscriptions(
        &mut self,
        node: &Arc<Node>,
        wanted: BTreeMap<SourceName, Definition>,
        prune: bool,
        unwanted: &[String],
    ) -> Result<(), Refusal> {
        if wanted.is_empty() && !prune && unwanted.is_empty() && self.planned.is_empty() {
            return Ok(());
        }
        let (present, mut removals) = (durable::list(node).await, Vec::new());
        for Info { name, owner, clashes, definition, status, .. } in &present {
            let is_wanted = wanted.contains_key(name.as_str());
            match definition {
                None if is_wanted || prune || !unwanted.is_empty() => return Err(silent("subscription", name, owner)),
                _ if !clashes.is_empty() && (is_wanted || prune) => {
                    let detail = format!("brokers {owner} and {} each have one of this name; delete one", clashes[0]);
                    self.refuse(Kind::Subscription, name, Refusal::new(RefusalCode::Conflict, detail).into())?;
                }
                _ if is_wanted => {}
                _ if prune => removals.push((name, losses(status))),
                Some(kept) => {
                    let reader = format!("subscription {name:?}");
                    self.protect(unwanted, &reader, slice::from_ref(&kept.type_name));
                    if let Some(why) = self.misfit(node, kept).await {
                        self.warn(&kept.type_name, &reader, &why);
                    }
                }
                None => {}
            }
        }
        for (name, mut new) in wanted {
            new.filter.take_if(|filter| filter.trim().is_empty());
            self.protect(unwanted, &format!("subscription {:?}", &*name), slice::from_ref(&new.type_name));
            if self.flawed.contains(&new.type_name) {
                continue;
            }
            let old = present.binary_search_by(|one| one.name.as_str().cmp(&name)).ok().map(|at| &present[at]);
            match self.subscription(node, &name, new, old).await {
                Ok((action, details)) => self.step(Kind::Subscription, &name, action, details),
                Err(flaw) => self.refuse(Kind::Subscription, &name, flaw)?,
            }
        }
        removals
            .into_iter()
            .for_each(|(name, losses)| self.step(Kind::Subscription, name, Action::Remove, vec![losses]));
        Ok(())
    }

    /// Why a filter will not fit what its view is about to become. It would then select nothing, without an error.
    async fn misfit(&self, node: &Arc<Node>, kept: &Definition) -> Option<String> {
        let (version, text) = (self.planned.get(&kept.type_name)?.clone(), kept.filter.clone()?);
        blocking(node, move |_| Some(Filter::parse(&text).ok()?.check(&version).err()?.to_string())).await
    }

    async fn subscription(
        &self,
        node: &Arc<Node>,
        name: &SourceName,
        new: Definition,
        present: Option<&Info>,
    ) -> Result<(Action, Vec<String>), Flaw> {
        let old = present.and_then(|info| info.definition.as_ref());
        durable::preview(node, &new, old, self.planned.get(&new.type_name)).await?;
        let Some((info, old)) = present.zip(old) else { return Ok((Action::Create, Vec::new())) };
        let is_moved = new.from != old.from;
        let (mut details, _) = node.network.call(&info.owner, &Compare(name.clone(), new), Bytes::new()).await?;
        let action = Action::of(false, &details);
        if is_moved {
            details.push("`from` applies only when it is made, so it keeps its place; a seek would move it".into());
        } else if let Action::Change = action {
            details.push("it keeps its place".into());
        }
        Ok((action, details))
    }
}

fn losses(Status { pending, pending_exact, dead, .. }: &Status) -> String {
    format!("its place goes with it: {pending}{} pending, {dead} dead", if *pending_exact { "" } else { "+" })
}
