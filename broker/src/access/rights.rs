//! What a token's roles allow together, with its claims filled in. A refusal is the same whether or not what was asked
//! for exists, and names nothing that the request did not.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, LazyLock},
};

use serde::{Deserialize, Serialize};
use serde_json::json;
use tidings_model::{EventType, Refusal, RefusalCode, SourceName};

use super::{
    Sight,
    role::{ANY, Grant, Outlet, names},
    roles,
    token::Bearer,
};
use crate::{node::Node, replica::Replica};

/// The claims in which two tokens of one holder may differ.
const PASSING: [&str; 5] = ["exp", "iat", "nbf", "jti", "roles"];

/// They travel to a durable subscription's owner, which trusts them as it does any broker.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Rights {
    admin: bool,
    /// Who has them: the token's issuer and subject, or lacking a subject its roles and claims.
    holder: String,
    advertise: Vec<String>,
    publish: Vec<Outlet>,
    subscribe: Vec<Grant>,
    subscriptions: Vec<String>,
    monitor: bool,
}

impl Rights {
    /// An administrator's.
    pub(crate) fn all() -> Arc<Self> {
        static ALL: LazyLock<Arc<Rights>> = LazyLock::new(|| Arc::new(Rights { admin: true, ..Rights::default() }));
        ALL.clone()
    }

    pub(super) fn of(
        Bearer { admin, roles: role_names, rights: own, claims, .. }: &Bearer,
        replica: &Replica,
    ) -> Arc<Self> {
        if *admin {
            return Self::all();
        }
        let role_names = BTreeSet::from_iter(role_names);
        let holder = match claims.get("sub").filter(|subject| !subject.is_null()) {
            Some(subject) => json!({"iss": claims.get("iss"), "sub": subject}),
            None => {
                let lasting = claims.iter().filter(|(name, _)| !PASSING.contains(&name.as_str()));
                json!({"claims": BTreeMap::from_iter(lasting), "roles": role_names})
            }
        };
        let mut rights = Self { holder: holder.to_string(), ..Self::default() };
        for role in role_names.into_iter().filter_map(|name| roles::read(replica, name)).chain(own.clone()) {
            rights.advertise.extend(role.advertise);
            rights.publish.extend(role.publish);
            rights.subscribe.extend(role.subscribe.into_iter().map(|grant| grant.for_claims(claims)));
            rights.subscriptions.extend(role.subscriptions);
            rights.monitor |= role.monitor;
        }
        Arc::new(rights)
    }

    pub(crate) fn is_admin(&self) -> bool {
        self.admin
    }

    pub(crate) fn holder(&self) -> &str {
        &self.holder
    }

    /// Allows only an administrator to do `what`.
    pub(crate) fn administer(&self, what: &str) -> Result<(), Refusal> {
        self.require(false, || format!("{what} needs an administrator's token"))
    }

    pub(crate) fn monitor(&self) -> Result<(), Refusal> {
        self.require(self.monitor, || "no role of the token may monitor".into())
    }

    pub(crate) fn publish(&self, type_name: &str, source: Option<&SourceName>) -> Result<(), Refusal> {
        self.require(self.may_publish(type_name, source), || match source {
            Some(source) => format!("no role of the token may publish type {type_name:?} as source {:?}", &**source),
            None => format!("no role of the token may publish type {type_name:?} without a source"),
        })
    }

    /// Advertising in a source's name decides what that may publish, so it takes that right too.
    pub(crate) fn advertise(&self, type_name: &str, source: Option<&SourceName>) -> Result<(), Refusal> {
        self.require(self.may_advertise(type_name), || {
            format!("no role of the token may advertise type {type_name:?}")
        })?;
        source.map_or(Ok(()), |source| self.publish(type_name, Some(source)))
    }

    /// A subtype's events reach the subscribers of every type above it, so a new one takes the right to advertise those.
    pub(crate) async fn extend(&self, node: &Arc<Node>, name: &str, supertype: Option<&str>) -> Result<(), Refusal> {
        let Some(supertype) = supertype.filter(|_| !self.admin) else { return Ok(()) };
        let own = node.listings.fresh(node, name).await;
        let is_as_before = own.current().and_then(EventType::extends) == Some(supertype);
        let allowed = is_as_before || line(node, supertype).await.iter().all(|above| self.may_advertise(above));
        self.require(allowed, || format!("no role of the token may extend type {supertype:?}"))
    }

    /// A database decides its own types. With no `source`, whether it may be the adapter of any.
    pub(crate) fn adapt(&self, source: Option<&SourceName>) -> Result<(), Refusal> {
        let publishes = match source {
            Some(source) => self.may_publish(ANY, Some(source)),
            None => self.publish.iter().any(|outlet| outlet.type_name == ANY && outlet.source.is_some()),
        };
        let detail = || r#"an adapter needs a role that may advertise "*", and publish "*" as its source"#.into();
        self.require(publishes && self.may_advertise(ANY), detail)
    }

    /// A plan quotes the sources' predicates. So a grant on a supertype counts only if all `versions` extend that.
    pub(crate) fn explain(&self, type_name: &str, versions: &[EventType]) -> Result<(), Refusal> {
        let shows = |version: &EventType| version.line().any(|name| self.sees_all_of(name));
        let mut own = versions.iter().map(EventType::name);
        let allowed = self.sees_all_of(type_name) || (own.any(|name| name == type_name) && versions.iter().all(shows));
        self.require(allowed, || format!("no role of the token sees all of type {type_name:?}"))
    }

    /// What a subscriber to a type sees of it; none if that is everything.
    pub(crate) async fn sight(&self, node: &Arc<Node>, type_name: &str) -> Result<Option<Sight>, Refusal> {
        if self.sees_all_of(type_name) {
            return Ok(None);
        }
        let line = Box::pin(line(node, type_name)).await;
        let refuse = || forbidden(format!("no role of the token may subscribe to type {type_name:?}"));
        self.sight_along(type_name, &line).map(Some).ok_or_else(refuse)
    }

    /// Whether they show all that a subscription with this sight of a type has.
    pub(crate) fn see(&self, type_name: &str, sight: Option<&Sight>) -> bool {
        self.sees_all_of(type_name) || sight.is_some_and(|sight| sight.grants.iter().all(|grant| self.include(grant)))
    }

    /// Whether a role names this durable subscription.
    pub(crate) fn name_subscription(&self, name: &str) -> bool {
        self.subscriptions.iter().any(|granted| names(granted, name))
    }

    /// The grants on a type and its supertypes, if there are any.
    pub(super) fn sight_along(&self, type_name: &str, line: &[impl AsRef<str>]) -> Option<Sight> {
        let applies = |grant: &&Grant| line.iter().any(|name| names(&grant.type_name, name.as_ref()));
        let grants: Vec<_> = self.subscribe.iter().filter(applies).cloned().collect();
        (!grants.is_empty()).then(|| Sight { type_name: type_name.into(), grants })
    }

    /// Whether they need a type's whole definition, or see all that it describes.
    pub(super) fn know(&self, type_name: &str) -> bool {
        self.sees_all_of(type_name)
            || self.may_advertise(type_name)
            || self.publish.iter().any(|outlet| names(&outlet.type_name, type_name))
    }

    /// Whether they allow all that `earlier` did. Two filters are not compared by their meaning.
    pub(super) fn cover(&self, earlier: &Self) -> bool {
        earlier.advertise.iter().all(|type_name| self.may_advertise(type_name))
            && earlier.publish.iter().all(|outlet| self.may_publish(&outlet.type_name, outlet.source.as_ref()))
            && earlier.subscribe.iter().all(|grant| self.include(grant))
            && earlier.subscriptions.iter().all(|name| self.name_subscription(name))
            && (self.monitor || !earlier.monitor)
    }

    fn include(&self, other: &Grant) -> bool {
        self.subscribe.iter().any(|own| {
            let shows_as_much = match &other.attributes {
                Some(attributes) => attributes.iter().all(|name| own.shows(name)),
                None => own.attributes.is_none(),
            };
            names(&own.type_name, &other.type_name) && (own.rows.is_none() || own.rows == other.rows) && shows_as_much
        })
    }

    fn sees_all_of(&self, type_name: &str) -> bool {
        self.admin || self.subscribe.iter().any(|grant| grant.is_all_of(type_name))
    }

    fn may_advertise(&self, type_name: &str) -> bool {
        self.advertise.iter().any(|granted| names(granted, type_name))
    }

    fn may_publish(&self, type_name: &str, source: Option<&SourceName>) -> bool {
        let is_source = |granted: Option<&SourceName>| granted == source || granted.is_some_and(|name| &**name == ANY);
        self.publish.iter().any(|outlet| names(&outlet.type_name, type_name) && is_source(outlet.source.as_ref()))
    }

    fn require(&self, allowed: bool, detail: impl FnOnce() -> String) -> Result<(), Refusal> {
        if self.admin || allowed { Ok(()) } else { Err(forbidden(detail())) }
    }
}

/// A type's name, and those of its supertypes by its definition, or by its last one if it is withdrawn.
async fn line(node: &Arc<Node>, type_name: &str) -> Vec<String> {
    let listing = node.listings.fresh(node, type_name).await;
    let known = listing.current().or_else(|| listing.versions.iter().rfind(|version| version.name() == type_name));
    known.map_or_else(|| vec![type_name.into()], |known| known.line().map(String::from).collect())
}

pub(super) fn forbidden(detail: String) -> Refusal {
    Refusal::new(RefusalCode::Forbidden, detail)
}
