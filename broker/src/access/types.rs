//! The listing of types as a token is shown it.

use std::{collections::HashSet, sync::Arc};

use tidings_model::{Refusal, TypeInfo};

use super::{Rights, rights::forbidden};
use crate::{listings, node::Node};

/// The advertised types on which `rights` allow anything, by name.
pub(crate) async fn type_infos(node: &Arc<Node>, rights: &Rights) -> Vec<TypeInfo> {
    let mut infos: Vec<_> =
        listings::type_infos(node).await.into_iter().filter_map(|info| show(rights, info)).collect();
    let names: HashSet<_> = infos.iter().map(|info| info.event_type.name().to_owned()).collect();
    infos.iter_mut().for_each(|info| info.subtypes.retain(|name| names.contains(name)));
    infos
}

pub(crate) async fn type_info(node: &Arc<Node>, rights: &Rights, name: &str) -> Result<TypeInfo, Refusal> {
    let refuse = || forbidden(format!("no role of the token has a right on type {name:?}"));
    // Who may subscribe gets the subtypes' events, and so their names.
    let subscribes = rights.sight(node, name).await.is_ok();
    if !subscribes && !rights.know(name) {
        return Err(refuse());
    }
    let mut info = show(rights, listings::type_info(node, name).await?).ok_or_else(refuse)?;
    info.subtypes.retain(|subtype| subscribes || rights.know(subtype));
    Ok(info)
}

fn show(rights: &Rights, info: TypeInfo) -> Option<TypeInfo> {
    let whole = &info.event_type;
    if rights.know(whole.name()) {
        return Some(info);
    }
    let event_type = rights.sight_along(whole.name(), &whole.line().collect::<Vec<_>>())?.narrow(whole)?;
    // Predicates and conflicts name attributes.
    let mut narrow = TypeInfo::new(event_type);
    narrow.subtypes = info.subtypes;
    Some(narrow)
}
