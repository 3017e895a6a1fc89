//! From a definition to a machine. A plan keeps the types that it was made for, so it gives the same machine ever after.

use std::{sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use tidings_documents::Document;
use tidings_model::{EventType, Refusal, Span, Timestamp, document, view::Definition};
use tidings_views::{Choice, Chooser, Machine, Query, Settings, Survey, View};

use super::input::Reading;
use crate::{
    access::Sight,
    listings::unknown_type,
    metadata,
    node::{Node, blocking},
    refusal::invalid,
};

const MAX_LATENESS: Duration = Duration::from_secs(366 * 24 * 3600);
const STATE_BYTES: (u64, u64) = (1 << 10, 1 << 40);

/// What a user has asked for.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Recipe {
    View(Definition),
    Document(document::Definition),
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Plan {
    /// With no setting left out.
    pub(super) recipe: Recipe,
    pub(super) types: Vec<EventType>,
    /// Only a query with a `METADATA` clause has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) choice: Option<Arc<Choice>>,
    pub(super) output: EventType,
    /// All that is left to do is to withdraw its type.
    pub(super) deleted: bool,
}

pub(super) struct Built {
    pub(super) machine: Box<dyn Machine>,
    /// How many of the leading attributes of its type were asked for.
    pub(super) selected: usize,
}

impl Recipe {
    pub(super) fn kind(&self) -> &'static str {
        match self {
            Self::View(_) => "view",
            Self::Document(_) => "document",
        }
    }

    /// Checks its settings, and fills in those that it leaves out.
    pub(super) fn complete(mut self) -> Result<Self, Refusal> {
        let max_state_bytes = match &mut self {
            Self::View(definition) => {
                let lateness = settings(definition, true).lateness;
                if lateness > MAX_LATENESS {
                    return Err(invalid(format!("lateness is at most 366 days, not {}", Span(lateness))));
                }
                definition.lateness = Some(Span(lateness));
                &mut definition.max_state_bytes
            }
            Self::Document(definition) => {
                if definition.for_each.is_some() {
                    definition.remember.get_or_insert(document::Definition::REMEMBER);
                }
                &mut definition.max_state_bytes
            }
        };
        let ((least, most), bytes) = (STATE_BYTES, *max_state_bytes.get_or_insert(Settings::default().max_state_bytes));
        if !(least..=most).contains(&bytes) {
            return Err(invalid(format!("max_state_bytes is from {least} to {most}, not {bytes}")));
        }
        Ok(self)
    }

    /// With `once` its inputs end as soon as they have caught up.
    pub(super) fn reading(&self, once: bool) -> Reading {
        match self {
            Self::View(view) => Reading { from: view.from.clone(), on_gap: view.on_gap, once, rights: None },
            Self::Document(document) => {
                Reading { from: document.from.clone(), on_gap: document.on_gap, once, rights: None }
            }
        }
    }

    /// Checks its syntax, and gives the names of the types that it reads.
    pub(super) async fn types(&self, node: &Arc<Node>) -> Result<Vec<String>, Refusal> {
        let recipe = self.clone();
        let types = move |_: &Node| match recipe {
            Self::View(view) => Ok(Query::parse(&view.query)?.types().into_iter().map(String::from).collect()),
            Self::Document(document) => tidings_documents::types(&document),
        };
        blocking(node, types).await.map_err(invalid)
    }

    /// Whether `other` differs only in ways that leave its state right.
    pub(super) fn answers_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::View(a), Self::View(b)) => {
                (a.query.trim(), &a.from, a.lateness) == (b.query.trim(), &b.from, b.lateness)
            }
            (Self::Document(a), Self::Document(b)) => {
                (a.xml.trim(), &a.pattern, &a.select, &a.for_each, &a.from)
                    == (b.xml.trim(), &b.pattern, &b.select, &b.for_each, &b.from)
            }
            _ => false,
        }
    }

    /// Plans the input whose sources it chooses, if it has one, for the metadata as it is now.
    pub(super) async fn choose(&self, node: &Arc<Node>, types: &[EventType]) -> Result<Option<Arc<Choice>>, Refusal> {
        let Self::View(Definition { query, .. }) = self else { return Ok(None) };
        let (text, types) = (query.clone(), types.to_vec());
        let query = blocking(node, move |_| Query::parse(&text)).await.map_err(invalid)?;
        if !query.chooses() {
            return Ok(None);
        }
        let (graph, mut found) = (metadata::fresh(node).await?, Vec::new());
        let surveying = move |_: &Node| Survey::new(&query, &types, graph).map(|survey| (survey.types(), survey));
        let (type_names, survey) = blocking(node, surveying).await.map_err(invalid)?;
        for type_name in type_names {
            found.extend(node.listings.fresh(node, &type_name).await.current().cloned());
        }
        let choice = blocking(node, move |_| survey.choose(&found, Timestamp::now())).await;
        Ok(Some(Arc::new(choice.map_err(invalid)?)))
    }

    fn build(
        &self,
        name: &str,
        (types, choice): (&[EventType], Option<&Choice>),
        follow: bool,
    ) -> Result<Built, tidings_views::Error> {
        Ok(match (self, choice) {
            (Self::View(definition), Some(choice)) => {
                let query = Query::parse(&definition.query)?;
                let chooser = Chooser::new(name, &query, types, choice, settings(definition, follow))?;
                Built { selected: chooser.selected(), machine: Box::new(chooser) }
            }
            (Self::View(definition), None) => {
                let view = View::new(name, &Query::parse(&definition.query)?, types, settings(definition, follow))?;
                Built { selected: view.selected(), machine: Box::new(view) }
            }
            (Self::Document(definition), _) => {
                let document = Document::new(name, definition, types)?;
                Built { selected: document.output().attributes().len(), machine: Box::new(document) }
            }
        })
    }
}

impl Plan {
    /// Plans for the recipe's types as they are advertised now. The machine is ready for its first event.
    pub(super) async fn new(
        node: &Arc<Node>,
        name: &str,
        recipe: Recipe,
        type_names: &[String],
        follow: bool,
    ) -> Result<(Self, Built), Refusal> {
        let mut types = Vec::new();
        for type_name in type_names {
            types.push(current(node, type_name, None).await?);
        }
        Self::of(node, name, recipe, types, follow).await
    }

    /// Plans for these definitions of the recipe's types.
    pub(super) async fn of(
        node: &Arc<Node>,
        name: &str,
        recipe: Recipe,
        types: Vec<EventType>,
        follow: bool,
    ) -> Result<(Self, Built), Refusal> {
        let (name, choice) = (name.to_owned(), recipe.choose(node, &types).await?);
        blocking(node, move |_| {
            let mut built = recipe.build(&name, (&types, choice.as_deref()), follow).map_err(invalid)?;
            built.machine.restored().map_err(invalid)?;
            Ok((Self { recipe, types, choice, output: built.machine.output().clone(), deleted: false }, built))
        })
        .await
    }

    /// A new machine, to be restored. It may take long.
    pub(super) fn machine(&self) -> Result<Box<dyn Machine>, Refusal> {
        Ok(self.recipe.build(self.output.name(), (&self.types, self.choice.as_deref()), true).map_err(invalid)?.machine)
    }

    /// The names of the types that it reads.
    pub(super) fn inputs(&self) -> impl Iterator<Item = &str> {
        self.types.iter().map(EventType::name)
    }
}

/// A type as it is advertised now, or as much of it as is in sight.
pub(super) async fn current(node: &Arc<Node>, type_name: &str, sight: Option<Sight>) -> Result<EventType, Refusal> {
    let whole = node.listings.fresh(node, type_name).await.current().cloned();
    match whole.and_then(|whole| sight.map_or_else(|| Some(whole.clone()), |sight| sight.narrow(&whole))) {
        Some(current) => Ok(current),
        None => Err(invalid(unknown_type(node, type_name).await)),
    }
}

fn settings(definition: &Definition, follow: bool) -> Settings {
    let default = Settings::default();
    Settings {
        lateness: definition.lateness.map_or(default.lateness, |lateness| lateness.0),
        max_state_bytes: definition.max_state_bytes.unwrap_or(default.max_state_bytes),
        follow,
    }
}
