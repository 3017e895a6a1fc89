//! Asking every broker what it has. One that does not answer in time is passed over, and what it last registered is
//! taken from the rendezvous instead.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::join_all;
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use tidings_model::{Refusal, RefusalCode, suggest};
use tidings_routing::BrokerName;

use super::overview;
use crate::{
    network::Question,
    node::{Node, blocking},
};

/// A page ends with the name that takes it past this size.
const PAGE_BYTES: usize = 1 << 20;

/// Asks for a page of rows. The answer is the name that the next page comes after.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Inventory {
    part: Part,
    after: String,
}

/// Asks for the advertised type whose name is most like this.
#[derive(Serialize, Deserialize)]
pub(crate) struct Suggestion(String);

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Part {
    /// The broker's own record of each type.
    Types,
    /// The state of each of its own sources.
    Sources,
    /// What it holds as a rendezvous for brokers other than these.
    Held { kind: String, except: Vec<BrokerName> },
}

/// A name, the broker whose knowledge of it this is, and that knowledge.
pub(super) type Row<T> = (String, BrokerName, T);

/// The refusal of a type that nobody advertises, with a suggestion from any broker that answers at once.
pub(crate) async fn unknown_type(node: &Arc<Node>, type_name: &str) -> Refusal {
    let question = Suggestion(type_name.chars().take(255).collect());
    // A suggestion could name a type that is hidden from the asker.
    let ring = node.network.ring();
    let asked = ring.members().filter(|_| !node.access.is_secured());
    let answers = join_all(asked.map(|broker| node.network.call(broker, &question, Bytes::new()))).await;
    let names: Vec<String> = answers.into_iter().filter_map(|answer| answer.ok()?.0).collect();
    let Suggestion(shown) = question;
    let hint = suggest(&shown, names.iter().map(String::as_str));
    let hint = hint.map(|name| format!("; did you mean {name}?")).unwrap_or_default();
    Refusal::new(RefusalCode::NotFound, format!("unknown type {shown:?}: nobody advertises it{hint}"))
}

/// The other brokers' rows of `part`, and what those that did not answer have registered under keys of `kind`.
pub(super) async fn gather<T: DeserializeOwned, R: DeserializeOwned>(
    node: &Arc<Node>,
    part: Part,
    kind: &str,
) -> (Vec<Row<T>>, Vec<Row<R>>) {
    let (ring, own) = (node.network.ring(), &node.folder.name);
    let others: Vec<_> = ring.members().filter(|broker| *broker != own).collect();
    let answers = join_all(others.iter().map(|broker| ask(node, broker, &part))).await;
    let answered = others.into_iter().zip(&answers).filter(|(_, rows)| rows.is_some());
    let answered: Vec<_> = answered.map(|(broker, _)| broker).chain([own]).cloned().collect();
    let rows = answers.into_iter().flatten().flatten().collect();

    let held = Part::Held { kind: kind.into(), except: answered.clone() };
    let copies = join_all(answered.iter().map(|broker| ask(node, broker, &held))).await.into_iter().flatten().flatten();
    let held: BTreeMap<_, R> = copies.map(|(name, owner, value)| ((name, owner), value)).collect();
    (rows, held.into_iter().map(|((name, owner), value)| (name, owner, value)).collect())
}

/// The name and owner of everything of `kind` that is registered at a rendezvous within reach, perhaps several times.
pub(crate) async fn registered(node: &Node, kind: &str) -> Vec<(String, BrokerName)> {
    let (ring, held) = (node.network.ring(), Part::Held { kind: kind.into(), except: Vec::new() });
    let copies = join_all(ring.members().map(|broker| ask::<IgnoredAny>(node, broker, &held))).await;
    copies.into_iter().flatten().flatten().map(|(name, owner, _)| (name, owner)).collect()
}

async fn ask<T: DeserializeOwned>(node: &Node, broker: &BrokerName, part: &Part) -> Option<Vec<Row<T>>> {
    let (mut question, mut rows) = (Inventory { part: part.clone(), after: String::new() }, Vec::new());
    loop {
        let (last, page) = node.network.call(broker, &question, Bytes::new()).await.ok()?;
        rows.extend(page.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()));
        match last {
            Some(last) if last > question.after => question.after = last,
            _ => return Some(rows),
        }
    }
}

/// One line for each of the first `rows`, which are in the order of their names.
fn page<T: Serialize>(rows: impl Iterator<Item = Row<T>>) -> (Option<String>, Bytes) {
    let (mut lines, mut last) = (Vec::new(), None);
    for row in rows {
        if lines.len() >= PAGE_BYTES && last.as_ref() != Some(&row.0) {
            return (last, lines.into());
        }
        serde_json::to_writer(&mut lines, &row).expect("a row is plain data");
        lines.push(b'\n');
        last = Some(row.0);
    }
    (None, lines.into())
}

impl Question for Inventory {
    const NAME: &str = "inventory";
    const TIMEOUT: Duration = Duration::from_secs(2);
    type Answer = Option<String>;

    async fn answer(self, node: &Arc<Node>, _: Bytes) -> Result<(Self::Answer, Bytes), Refusal> {
        let Self { part, after } = self;
        Ok(match part {
            Part::Types => blocking(node, move |node| page(overview::own_types(node, &after))).await,
            Part::Sources => blocking(node, move |node| page(overview::own_sources(node, &after))).await,
            Part::Held { kind, except } => {
                let held =
                    node.network.held(&kind).into_iter().map(|(name, owner, value)| (name.to_string(), owner, value));
                page(held.filter(|(name, owner, _)| *name > after && !except.contains(owner)))
            }
        })
    }
}

impl Question for Suggestion {
    const NAME: &str = "suggestion";
    const TIMEOUT: Duration = Duration::from_millis(500);
    type Answer = Option<String>;

    async fn answer(self, node: &Arc<Node>, _: Bytes) -> Result<(Self::Answer, Bytes), Refusal> {
        let entries = node.catalog.entries();
        let advertised = entries.iter().filter(|(name, entry)| entry.current().is_some() && *name != self.0);
        Ok((suggest(&self.0, advertised.map(|(name, _)| name.as_str())).map(String::from), Bytes::new()))
    }
}
