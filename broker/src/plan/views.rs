//! Plans views, each after those that it reads and against the types that they will then have.

use std::{collections::BTreeMap, sync::Arc};

use tidings_model::{Refusal, RefusalCode, SourceName, view::Definition};

use super::{Action, Flaw, Kind, Plan, silent};
use crate::{node::Node, views};

/// The types that each view or document reads.
type Inputs = BTreeMap<String, Vec<String>>;

impl Plan {
    /// Gives the views to remove, each before those that it reads.
    pub(super) async fn views(
        &mut self,
        node: &Arc<Node>,
        wanted: &BTreeMap<SourceName, Definition>,
        prune: bool,
    ) -> Result<Vec<String>, Refusal> {
        if wanted.is_empty() && !prune {
            return Ok(Vec::new());
        }
        let (present, documents) = tokio::join!(views::list(node), views::list_documents(node));
        let is_wanted = |name: &str| wanted.contains_key(name);
        let removes = prune && present.iter().any(|view| !is_wanted(&view.name));
        let (mut inputs, mut unwanted) = (Inputs::new(), Inputs::new());
        for view in &present {
            match &view.definition {
                None if removes || is_wanted(&view.name) => return Err(silent("view", &view.name, &view.owner)),
                Some(definition) if !is_wanted(&view.name) => {
                    let read = views::view_inputs(node, definition).await?;
                    if prune { &mut unwanted } else { &mut inputs }.insert(view.name.clone(), read);
                }
                _ => {}
            }
        }
        for document in &documents {
            match &document.definition {
                None if removes => return Err(silent("document", &document.name, &document.owner)),
                None => {}
                Some(own) => drop(inputs.insert(document.name.clone(), views::document_inputs(node, own).await?)),
            }
        }
        let is_document = |name: &str| documents.iter().any(|document| document.name == name);
        for (name, definition) in wanted {
            match views::view_inputs(node, definition).await {
                _ if is_document(name) => {
                    let taken = Refusal::new(RefusalCode::Conflict, "a document has this name; choose another");
                    self.refuse(Kind::View, name, taken.into())?;
                }
                Ok(read) => drop(inputs.insert(name.to_string(), read)),
                Err(refusal) => self.refuse(Kind::View, name, Flaw::at("query", refusal))?,
            }
        }
        let unwanted: Vec<_> = in_order(&unwanted).0.into_iter().rev().collect();
        for (name, read) in &inputs {
            let kind = if is_document(name) { "document" } else { "view" };
            self.protect(&unwanted, &format!("{kind} {name:?}"), read);
        }

        let (ordered, cyclic) = in_order(&inputs);
        for name in cyclic.iter().filter(|name| is_wanted(name)) {
            let detail =
                format!("a view cannot read its own results, and there is a cycle among {}", cyclic.join(", "));
            self.refuse(Kind::View, name, Flaw::at("query", Refusal::new(RefusalCode::Invalid, detail)))?;
        }
        for text in ordered {
            let old = present.iter().find(|view| view.name == text).and_then(|view| view.definition.as_ref());
            let Some((name, new)) = wanted.get_key_value(text.as_str()) else {
                if let Some(kept) = old {
                    self.check_reader(node, &text, kept, &inputs[&text]).await;
                }
                continue;
            };
            if is_document(name) || inputs[&text].iter().any(|input| self.flawed.contains(input)) {
                self.flawed.insert(text);
                continue;
            }
            match views::preview(node, name, (new, old), &self.planned).await {
                Ok(views::Preview { changes: mut details, output }) => {
                    let action = Action::of(old.is_none(), &details);
                    if let Action::Change = action {
                        let afresh = "it starts afresh, and loses its state";
                        details.push(if output.is_some() { afresh } else { "it keeps its state" }.into());
                    }
                    self.step(Kind::View, name, action, details);
                    self.planned.extend(output.map(|output| (text, output)));
                }
                Err(flaw) => self.refuse(Kind::View, name, flaw)?,
            }
        }
        Ok(unwanted)
    }

    /// Warns if a view that is not in the plan will no longer fit those of its `inputs` that are.
    async fn check_reader(&mut self, node: &Arc<Node>, text: &str, kept: &Definition, inputs: &[String]) {
        let changed: Vec<_> = inputs.iter().filter(|input| self.planned.contains_key(*input)).collect();
        if !changed.is_empty()
            && let Ok(name) = text.parse()
            && let Err(Flaw { refusal, .. }) = views::preview(node, &name, (kept, Some(kept)), &self.planned).await
            && refusal.code != RefusalCode::Unavailable
        {
            changed.into_iter().for_each(|input| self.warn(input, &format!("view {text:?}"), &refusal.detail));
        }
    }
}

/// The names, each after those that it reads; and those that are in or behind a cycle.
fn in_order(inputs: &Inputs) -> (Vec<String>, Vec<String>) {
    let (mut ordered, mut left) = (Vec::new(), inputs.clone());
    loop {
        let free = left.iter().filter(|(_, read)| !read.iter().any(|input| left.contains_key(input)));
        let free: Vec<_> = free.map(|(name, _)| name.clone()).collect();
        if free.is_empty() {
            return (ordered, left.into_keys().collect());
        }
        free.iter().for_each(|name| drop(left.remove(name)));
        ordered.extend(free);
    }
}
