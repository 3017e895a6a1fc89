//! The console: a page in `web/` that uses the HTTP API, and the little that it needs beyond that.

mod change;
mod editor;
mod files;
mod overview;

use std::sync::Arc;

use tidings_model::{Refusal, filter::Filter};

pub(crate) use self::{
    editor::{Editing, edit},
    files::{PAGE, file},
    overview::overview,
};
use crate::{
    delivery, listings,
    node::{Node, blocking},
};

/// What a subscription to the type would find wrong with the filter, if anything.
pub(crate) async fn check(node: &Arc<Node>, type_name: String, filter: String) -> Result<Option<String>, Refusal> {
    let listing = node.listings.fresh(node, &type_name).await;
    let name = type_name.clone();
    let checked = blocking(node, move |_| {
        let filter = (!filter.trim().is_empty()).then(|| Filter::parse(&filter)).transpose();
        let filter = filter.map_err(|error| error.to_string())?;
        delivery::check(&listing, &name, filter.as_ref(), false).map_err(|refusal| refusal.detail)
    });
    match checked.await {
        Ok(true) => Ok(None),
        Ok(false) => Err(listings::unknown_type(node, &type_name).await),
        Err(mistake) => Ok(Some(mistake)),
    }
}
