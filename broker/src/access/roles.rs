//! Listing, changing and removing the network's roles. A change is answered once every broker within reach has it.

use std::{collections::BTreeMap, sync::Arc};

use serde::Serialize;
use tidings_model::{EventType, Refusal, RefusalCode, SourceName, filter::Filter, suggest};

use super::role::{ANY, Grant, Role};
use crate::{
    node::{Node, blocking, to_the_end},
    refusal::{invalid, refuse_dots},
    replica::{Replica, Subject, exchange},
};

const MAX_ROLE_BYTES: usize = 256 << 10;

/// A role as it is shown.
#[derive(Serialize)]
pub(crate) struct Named {
    pub(crate) name: String,
    #[serde(flatten)]
    pub(crate) role: Role,
}

/// The roles, by name.
pub(crate) async fn list(node: &Arc<Node>) -> Vec<Named> {
    exchange::catch_up(node, Subject::Roles).await;
    let (statements, _) = node.access.roles.after(Default::default(), usize::MAX);
    let named = |name: &String| Some(Named { name: name.clone(), role: read(&node.access.roles, name)? });
    let mut roles: Vec<_> = statements.iter().filter_map(|statement| named(&statement.name)).collect();
    roles.sort_by(|a, b| a.name.cmp(&b.name));
    roles
}

pub(crate) async fn get(node: &Arc<Node>, name: String) -> Result<Named, Refusal> {
    exchange::catch_up(node, Subject::Roles).await;
    let role = read(&node.access.roles, &name).ok_or_else(|| missing(&name))?;
    Ok(Named { name, role })
}

/// Gives whether the role is new.
pub(crate) async fn put(node: &Arc<Node>, name: String, role: Role) -> Result<(bool, Named), Refusal> {
    if name.parse::<SourceName>().is_err() {
        return Err(invalid("the name of a role has 1 to 255 bytes and no control characters"));
    }
    refuse_dots("role", &name)?;
    let text = vet(node, &role, &BTreeMap::new()).await?;
    let existed = write(node, name.clone(), Some(text)).await?;
    Ok((!existed, Named { name, role }))
}

/// Checks a role, and gives it as it is stored. `planned` has what some types are about to become.
pub(crate) async fn vet(
    node: &Arc<Node>,
    role: &Role,
    planned: &BTreeMap<String, EventType>,
) -> Result<String, Refusal> {
    let text = serde_json::to_string(role).expect("a role is plain data");
    if text.len() > MAX_ROLE_BYTES {
        return Err(Refusal::new(RefusalCode::TooLarge, format!("a role has at most {} KiB", MAX_ROLE_BYTES >> 10)));
    }
    for grant in role.subscribe.clone() {
        let current = match &*grant.type_name {
            ANY => None,
            type_name if planned.contains_key(type_name) => planned.get(type_name).cloned(),
            type_name => node.listings.fresh(node, type_name).await.current().cloned(),
        };
        let checking = move |_: &Node| {
            let refuse = |cause| invalid(format!("in the grant on type {:?}, {cause}", grant.type_name));
            check(&grant, current.as_ref()).map_err(refuse)
        };
        blocking(node, checking).await?;
    }
    Ok(text)
}

pub(crate) async fn delete(node: &Arc<Node>, name: String) -> Result<(), Refusal> {
    write(node, name, None).await.map(drop)
}

/// A role from a newer broker may restrict in ways that this one does not know, so it grants nothing here.
pub(super) fn read(roles: &Replica, name: &str) -> Option<Role> {
    serde_json::from_str(roles.get(name)?.text.as_deref()?).ok()
}

/// A type that nobody advertises yet cannot be held against its grant.
fn check(grant: &Grant, current: Option<&EventType>) -> Result<(), String> {
    let filter: Option<Filter> = grant.pattern().transpose()?;
    let Some(current) = current else { return Ok(()) };
    filter.iter().try_for_each(|filter| filter.check(current)).map_err(|error| error.to_string())?;
    let known = || current.attributes().iter().map(|attribute| attribute.name());
    match grant.attributes.iter().flatten().find(|name| !known().any(|known| known == name.as_str())) {
        Some(unknown) => {
            let hint = suggest(unknown, known()).map(|name| format!("; did you mean {name}?")).unwrap_or_default();
            Err(format!("the type has no attribute {unknown:?}{hint}"))
        }
        None => Ok(()),
    }
}

/// Gives whether there was such a role.
async fn write(node: &Arc<Node>, name: String, text: Option<String>) -> Result<bool, Refusal> {
    let shared = node.clone();
    let writing = async move {
        let (node, roles) = (&shared, &shared.access.roles);
        exchange::catch_up(node, Subject::Roles).await;
        let existed = roles.get(&name).is_some_and(|statement| statement.text.is_some());
        if text.is_none() && !existed {
            return Err(missing(&name));
        }
        let texts = vec![(name, text)];
        roles.check_room(&texts)?;
        blocking(node, move |node| node.access.roles.write(&node.disk.store, texts)).await?;
        exchange::spread(node, Subject::Roles).await;
        Ok(existed)
    };
    to_the_end(node, writing).await
}

fn missing(name: &str) -> Refusal {
    Refusal::new(RefusalCode::NotFound, format!("there is no role {name:?}"))
}
