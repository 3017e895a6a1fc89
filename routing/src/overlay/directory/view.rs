//! What the directory's users see: keys, and the values under them.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{BrokerName, overlay::Json};

/// The most JSON that one broker may have under one key.
pub const MAX_VALUE_BYTES: usize = 8 << 20;

/// A place in the directory. Its rendezvous depends on the name alone.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Key {
    /// What sort of thing is named, such as `type` or `source`. The directory gives it no meaning.
    pub kind: Arc<str>,
    /// The thing's name.
    pub name: Arc<str>,
}

impl Key {
    /// The key of the thing of this kind and name.
    pub fn new(kind: &str, name: &str) -> Self {
        Self { kind: kind.into(), name: name.into() }
    }
}

/// What the other brokers have under a key. Cloning it is cheap, and so is comparing views of an unchanged key.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct View {
    /// The values by owner. Owners may be dead; this broker is never among them.
    pub values: Arc<BTreeMap<BrokerName, Json>>,
    /// The reservation that stands, which may be this broker's. Only a lookup that reserves is told.
    pub reservation: Option<Reservation>,
    /// A lookup gave up waiting for most of the rendezvous, so values may be missing or old.
    pub partial: bool,
}

impl View {
    /// The values that are a `T`. Others, which a newer broker may have written, are left out.
    pub fn parse<T: DeserializeOwned>(&self) -> impl Iterator<Item = (&BrokerName, T)> {
        self.values.iter().filter_map(|(owner, value)| Some((owner, value.parse().ok()?)))
    }
}

/// What a broker is about to register under a key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reservation {
    /// Who came first.
    pub broker: BrokerName,
    /// What it left.
    pub value: Json,
}
