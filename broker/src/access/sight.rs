//! What a token sees of one type, when that is not everything.
//!
//! A row is in sight if some grant selects it, and has the attributes of the grants that do. So no grant's attributes
//! show on another's rows. The type appears with the attributes of all, and those that a row must not show are null.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tidings_model::{
    EventType,
    filter::{
        Filter,
        query::{Expr, Reader},
    },
};
use tidings_routing::listing::Listing;

use super::role::{Grant, names};
use crate::{catalog::Catalog, delivery};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sight {
    pub(super) type_name: String,
    /// Those on the type and on its supertypes, with the claims filled in.
    pub(super) grants: Vec<Grant>,
}

impl Sight {
    pub(crate) fn hides_rows(&self) -> bool {
        self.grant_of_all_rows().is_none() && self.grants.iter().any(|grant| grant.rows.is_some())
    }

    /// A version as it appears; none if no grant applies to it. It has a key only if every row shows that.
    pub(crate) fn narrow(&self, version: &EventType) -> Option<EventType> {
        let grants: Vec<_> = self.grants_on(version).collect();
        if grants.is_empty() {
            return None;
        }
        let shown = version.attributes().iter().filter(|one| grants.iter().any(|grant| grant.shows(one.name())));
        let everywhere = |name: &String| {
            grants.iter().all(|grant| grant.shows(name))
                || grants.iter().any(|grant| grant.rows.is_none() && grant.shows(name))
        };
        let key = if version.key().iter().all(everywhere) { version.key() } else { &[] };
        let mut definition = serde_json::to_value(version).ok()?;
        definition["attributes"] = serde_json::to_value(shown.collect::<Vec<_>>()).ok()?;
        definition["key"] = Value::from(key);
        serde_json::from_value(definition).ok()
    }

    /// A listing as it appears, which is good for checks but not for plans. The catalog learns its versions.
    pub(crate) fn listing(&self, catalog: &Catalog, whole: &Listing) -> Listing {
        let mut listing = Listing::default();
        (listing.sources, listing.advertisements) = (whole.sources.clone(), whole.advertisements.clone());
        for version in &whole.versions {
            let Some(narrow) = self.narrow(version) else { continue };
            let offers = listing.advertisements.iter_mut().zip(&whole.advertisements);
            for (offer, _) in offers.filter(|(_, original)| original.version == version.version()) {
                offer.version = narrow.version();
            }
            catalog.learn(&narrow);
            listing.versions.push(narrow);
        }
        listing
    }

    /// The same, in which a grant has no rows if its filter does not fit the type, as with a claim of another type.
    pub(super) fn fitted(mut self, whole: &Listing) -> Self {
        for rows in self.grants.iter_mut().filter_map(|grant| grant.rows.as_mut()) {
            let fits = |filter: Filter| delivery::check(whole, &self.type_name, Some(&filter), true).is_ok();
            if !Filter::parse(rows).is_ok_and(fits) {
                let type_name = &self.type_name;
                tracing::warn!(
                    "a role's filter, with a token's claims, does not fit type {type_name:?}, and selects nothing"
                );
                *rows = "false".into();
            }
        }
        self
    }

    /// A filter that selects the rows in sight, unless a grant has all.
    pub(crate) fn rows(&self) -> Option<String> {
        // A filter may end in a comment.
        let each = self.grants.iter().map(|grant| Some(format!("({}\n)", grant.rows.as_ref()?)));
        Some(each.collect::<Option<Vec<_>>>()?.join(" OR "))
    }

    /// The subscriber's filter as the sources may apply it, if it reads only what every row shows. Its names are made
    /// exact, so that none can come to mean a hidden attribute there.
    pub(super) fn for_sources(&self, filter: &Filter, narrow: &EventType) -> Option<String> {
        let grant = self.grant_of_all_rows()?;
        let attribute = |name: Expr<'_>| {
            let ((_, name), all) = (name.as_name()?, || narrow.attributes().iter().map(|one| one.name()));
            let found = all().find(|one| *one == name.text).or_else(|| all().find(|one| name.fits(one)))?;
            grant.shows(found).then(|| found.to_owned())
        };
        let mut reader = Reader::new(filter.as_str()).ok()?;
        reader.expression().ok()?.expr().as_filter(attribute).filter(|_| reader.ahead(0).is_empty())
    }

    pub(super) fn grants_on<'a>(&'a self, version: &'a EventType) -> impl Iterator<Item = &'a Grant> {
        self.grants.iter().filter(|grant| version.line().any(|name| names(&grant.type_name, name)))
    }

    /// One on a supertype does not count, since the type may have had versions that do not extend that.
    fn grant_of_all_rows(&self) -> Option<&Grant> {
        self.grants.iter().find(|grant| grant.rows.is_none() && names(&grant.type_name, &self.type_name))
    }
}
