//! Who a member is. SWIM never takes back a death, so a broker that returns does so as a later identity of its name.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{BrokerName, ring};

/// Longer URLs are refused, so that several identities always fit in a packet of gossip.
const MAX_URL_BYTES: usize = 512;

/// A broker's name, its URL, and which life of the name this is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Fields", into = "Fields")]
pub struct Identity {
    /// Of the name. The SWIM library compares it with every member's, so it is worked out once.
    id: u64,
    fields: Arc<Fields>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Fields {
    name: BrokerName,
    url: Arc<str>,
    run: u64,
    /// How often this run has come back after being declared down.
    renewal: u32,
}

impl Identity {
    /// `run` must be higher at each start of a broker of this name. `url` has at most 512 bytes.
    pub fn new(name: BrokerName, url: &str, run: u64) -> Self {
        Self { id: ring::id(&name), fields: Arc::new(Fields { name, url: url.into(), run, renewal: 0 }) }
    }

    /// Its name.
    pub fn name(&self) -> &BrokerName {
        &self.fields.name
    }

    /// Where other brokers reach it.
    pub fn url(&self) -> &Arc<str> {
        &self.fields.url
    }

    /// Which start of the broker this is.
    pub fn run(&self) -> u64 {
        self.fields.run
    }

    /// Differs between identities, so that a sum of these tells whether two brokers know the same members.
    pub(super) fn digest(&self) -> u64 {
        (self.id ^ self.run()).wrapping_mul(u64::from(self.fields.renewal) * 2 + 1)
    }
}

impl foca::Identity for Identity {
    type Addr = u64;

    fn renew(&self) -> Option<Self> {
        let fields = Fields { renewal: self.fields.renewal.checked_add(1)?, ..Fields::clone(&self.fields) };
        Some(Self { id: self.id, fields: Arc::new(fields) })
    }

    fn addr(&self) -> u64 {
        self.id
    }

    fn win_addr_conflict(&self, other: &Self) -> bool {
        (self.run(), self.fields.renewal, self.url()) > (other.run(), other.fields.renewal, other.url())
    }
}

impl TryFrom<Fields> for Identity {
    type Error = &'static str;

    fn try_from(fields: Fields) -> Result<Self, Self::Error> {
        if fields.url.len() > MAX_URL_BYTES || fields.url.chars().any(char::is_control) {
            return Err("a broker's URL has at most 512 bytes and no control characters");
        }
        Ok(Self { id: ring::id(&fields.name), fields: Arc::new(fields) })
    }
}

impl From<Identity> for Fields {
    fn from(identity: Identity) -> Self {
        Arc::unwrap_or_clone(identity.fields)
    }
}
