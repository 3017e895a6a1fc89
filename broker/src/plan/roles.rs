//! Plans roles, whose grants may be on views that are planned too.

use std::{collections::BTreeMap, sync::Arc};

use tidings_model::{Refusal, SourceName};

use super::{Action, Kind, Plan, differences};
use crate::{
    access::{Role, roles},
    node::Node,
};

impl Plan {
    /// Gives the roles to remove.
    pub(super) async fn roles(
        &mut self,
        node: &Arc<Node>,
        wanted: BTreeMap<SourceName, Role>,
        prune: bool,
    ) -> Result<Vec<String>, Refusal> {
        if wanted.is_empty() && !prune {
            return Ok(Vec::new());
        }
        let mut present: BTreeMap<_, _> = roles::list(node).await.into_iter().map(|one| (one.name, one.role)).collect();
        for (name, new) in wanted {
            let old = present.remove(&*name);
            match roles::vet(node, &new, &self.planned).await {
                Ok(_) => {
                    let details = old.as_ref().map(|old| differences(old, &new)).unwrap_or_default();
                    self.step(Kind::Role, &name, Action::of(old.is_none(), &details), details);
                }
                Err(refusal) => self.refuse(Kind::Role, &name, refusal.into())?,
            }
        }
        Ok(present.into_keys().filter(|_| prune).collect())
    }
}
