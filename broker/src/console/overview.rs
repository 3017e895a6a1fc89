//! The whole network at one moment. Nothing is counted for it: the page takes rates from the sources' positions.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};
use tidings_model::Timestamp;
use tidings_views::Query;

use crate::{
    durable,
    listings::{source_infos, type_infos},
    node::{Node, blocking},
    views,
};

pub(crate) async fn overview(node: &Arc<Node>) -> Value {
    // The time is that of the positions, since counting a backlog may take a second longer.
    let positions = async { (source_infos(node).await, Timestamp::now()) };
    let ((sources, time), types, subscriptions, views, documents) =
        tokio::join!(positions, type_infos(node), durable::list(node), views::list(node), views::list_documents(node));
    blocking(node, move |node| {
        let of_views = views.iter().filter_map(|view| {
            let query = Query::parse(&view.definition.as_ref()?.query).ok()?;
            Some((&view.name, query.types().into_iter().map(String::from).collect::<Vec<_>>()))
        });
        let of_documents = documents.iter().filter_map(|document| {
            Some((&document.name, tidings_documents::types(document.definition.as_ref()?).ok()?))
        });
        let inputs: BTreeMap<_, _> = of_views.chain(of_documents).collect();
        json!({
            "time": time,
            "network": node.network.info(),
            "sources": sources,
            "types": types,
            "subscriptions": subscriptions,
            "views": views,
            "documents": documents,
            "inputs": inputs,
        })
    })
    .await
}
