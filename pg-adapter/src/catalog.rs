//! The database's type versions, and which of them the broker has been given. No record goes out before its version.

use std::collections::BTreeMap;

use tidings_client::claim::{Claim, Offer};
use tidings_model::EventType;

use crate::{Error, outbox::StoredVersion};

/// The type of the faults that stand for events whose own type does not even have a usable name.
const NAMELESS: &str = "_unreadable";

/// The versions by their ids in the store, for the life of one claim.
#[derive(Default)]
pub(crate) struct Catalog {
    versions: BTreeMap<i32, Version>,
    /// What the broker was last told is on offer.
    offers: Option<Vec<Offer>>,
}

pub(crate) struct Version {
    pub event_type: EventType,
    /// Why the definition cannot be used. One bad type must not block the source, so `event_type` is then a stand-in
    /// without attributes, and its events become faults.
    pub unreadable: Option<String>,
    given: bool,
}

impl Catalog {
    /// Takes the store's list of versions, and has the broker offer just those that it advertises.
    pub(crate) async fn update(&mut self, stored: Vec<StoredVersion>, claim: &Claim) -> Result<(), Error> {
        let mut offers = Vec::new();
        for StoredVersion { id, type_name, definition, advertised, publishes } in stored {
            let version = self.versions.entry(id).or_insert_with(|| Version::parse(&type_name, &definition));
            if advertised && version.unreadable.is_none() {
                version.given = true;
                offers.push(Offer { event_type: version.event_type.clone(), predicate: publishes });
            }
        }
        if self.offers.as_ref() != Some(&offers) {
            claim.advertise(offers.clone(), Vec::new()).await?;
            self.offers = Some(offers);
        }
        Ok(())
    }

    /// The version that a row names. If it is no longer advertised, the broker is given it first.
    pub(crate) async fn version(&mut self, id: i32, claim: &Claim) -> Result<&Version, Error> {
        let unknown = || format!("the event names version {id} of its type, which the database does not have");
        let version = self.versions.entry(id).or_insert_with(|| Version::stand_in(NAMELESS, unknown()));
        if !version.given {
            claim.advertise(self.offers.clone().unwrap_or_default(), vec![version.event_type.clone()]).await?;
            version.given = true;
        }
        Ok(version)
    }
}

impl Version {
    fn parse(type_name: &str, definition: &str) -> Self {
        match serde_json::from_str(definition) {
            Ok(event_type) => Self { event_type, unreadable: None, given: false },
            Err(error) => {
                Self::stand_in(type_name, format!("the definition of type {type_name:?} is unusable: {error}"))
            }
        }
    }

    fn stand_in(type_name: &str, reason: String) -> Self {
        tracing::error!("{reason}; such events are delivered as errors");
        let named = |name| EventType::new(name, Vec::new(), Vec::new());
        let event_type = named(type_name).or_else(|_| named(NAMELESS)).expect("the fallback is a valid name");
        Self { event_type, unreadable: Some(reason), given: false }
    }
}
