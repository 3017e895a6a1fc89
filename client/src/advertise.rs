//! Offering a type.

use bytes::Bytes;
use tidings_model::{
    EventType, Refusal, RefusalCode,
    wire::{Offer, Request},
};

use crate::{Client, Error};

/// An offer of a type, being prepared. See [`Client::advertise`].
#[derive(Debug)]
#[must_use = "nothing is advertised until `send` is awaited"]
pub struct Advertise {
    client: Client,
    offer: Offer,
    extends: Option<String>,
    source: Option<String>,
    replace: bool,
}

impl Advertise {
    pub(crate) fn new(client: Client, event_type: EventType) -> Self {
        Self { client, offer: Offer { event_type, predicate: None }, extends: None, source: None, replace: false }
    }

    /// Makes it a subtype, whose events also reach the subscribers of `supertype`. It inherits that type's attributes,
    /// which come first, and its key unless it has one. It may repeat an attribute with the same or a narrower type.
    pub fn extends(mut self, supertype: &str) -> Self {
        self.extends = Some(supertype.into());
        self
    }

    /// Offers it in the name of one source.
    pub fn source(mut self, name: &str) -> Self {
        self.source = Some(name.into());
        self
    }

    /// Promises that all of that source's events of the type satisfy `filter`. The broker refuses any that does not.
    pub fn only_where(mut self, filter: impl Into<String>) -> Self {
        self.offer.predicate = Some(filter.into());
        self
    }

    /// Accepts a definition that does more than add or widen attributes, and so may break the type's users.
    pub fn replace(mut self, replace: bool) -> Self {
        self.replace = replace;
        self
    }

    /// Makes the offer. Making the same one again changes nothing.
    pub async fn send(mut self) -> Result<(), Error> {
        if let Some(supertype) = &self.extends {
            let subtype = self.offer.event_type.extending(supertype);
            self.offer.event_type = subtype.map_err(|error| Refusal::new(RefusalCode::Invalid, error))?;
        }
        let source = self.source.as_deref().map(str::parse).transpose()?;
        self.client.call(Request::Advertise { offer: self.offer, source, replace: self.replace }, Bytes::new()).await?;
        Ok(())
    }
}
