//! What putting a view would do. Nothing here changes one.

use std::{collections::BTreeMap, sync::Arc};

use tidings_model::{EventType, Refusal, SourceName, document, view::Definition};

use super::{
    names,
    plan::{Plan, Recipe, current},
};
use crate::{
    node::Node,
    plan::{Flaw, differences},
};

pub(crate) struct Preview {
    pub(crate) changes: Vec<String>,
    /// The type of its results, if it is new or starts afresh.
    pub(crate) output: Option<EventType>,
}

/// The types that a view reads.
pub(crate) async fn view_inputs(node: &Arc<Node>, view: &Definition) -> Result<Vec<String>, Refusal> {
    Recipe::View(view.clone()).types(node).await
}

/// The types that a document reads.
pub(crate) async fn document_inputs(node: &Arc<Node>, document: &document::Definition) -> Result<Vec<String>, Refusal> {
    Recipe::Document(document.clone()).types(node).await
}

/// Refuses what a `PUT` would, in place of `old`. `planned` has what some types are about to become.
pub(crate) async fn preview(
    node: &Arc<Node>,
    name: &SourceName,
    (new, old): (&Definition, Option<&Definition>),
    planned: &BTreeMap<String, EventType>,
) -> Result<Preview, Flaw> {
    let recipe = Recipe::View(new.clone()).complete()?;
    let changes = match (&recipe, old) {
        (Recipe::View(new), Some(old)) => differences(old, new),
        _ => Vec::new(),
    };
    let goes_on = old.is_some_and(|old| Recipe::View(old.clone()).answers_as(&recipe));
    let inputs = recipe.types(node).await?;
    if goes_on && !inputs.iter().any(|input| planned.contains_key(input)) {
        return Ok(Preview { changes, output: None });
    }
    if old.is_none() {
        names::check_free(node, name).await?;
    }
    let planning = async {
        let mut types = Vec::new();
        for input in inputs {
            types.push(match planned.get(&input) {
                Some(planned) => planned.clone(),
                None => current(node, &input, None).await?,
            });
        }
        Plan::of(node, name, recipe, types, true).await
    };
    let (plan, built) = planning.await.map_err(|refusal| Flaw::at("query", refusal))?;
    let (reading, mut inputs) = (plan.recipe.reading(true), built.machine.inputs().to_vec());
    inputs.retain(|input| !goes_on && !planned.contains_key(&input.type_name));
    for input in inputs {
        reading.locate(node, &input).await?;
    }
    Ok(Preview { changes, output: (!goes_on).then_some(plan.output) })
}
