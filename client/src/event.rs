//! What a subscriber receives.

use bytes::Bytes;
use serde::de::DeserializeOwned;
use tidings_model::{Effect, EventId, EventRef, EventType, Notice, Numbers, Position, SourceName, Timestamp};

use crate::Error;

/// An event, with its data as a `T`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Event<T> {
    /// Unique across sources, and the same on every redelivery.
    pub id: EventId,
    /// The source that it came from.
    pub source: SourceName,
    /// Its place in that source.
    pub position: Position,
    /// When it happened.
    pub time: Timestamp,
    /// The database transaction that made it.
    pub txid: Option<u64>,
    /// What it does to its source's latest state.
    pub effect: Effect,
    /// Its attributes.
    pub data: T,
    pub(crate) event_type: EventType,
    pub(crate) json: Bytes,
}

/// An item of [`Messages`](crate::Messages).
#[derive(Clone, Debug)]
pub enum Message<T> {
    /// An event that matches.
    Event(Event<T>),
    /// A message about the stream.
    Notice(Notice),
}

impl<T: DeserializeOwned> Event<T> {
    /// `event` is borrowed from `records`.
    pub(crate) fn read(source: &SourceName, event: EventRef<'_>, records: &Bytes) -> Result<Self, Error> {
        let EventRef { id, position, time, txid, effect, .. } = event;
        let (source, event_type, json) = (source.clone(), event.event_type.clone(), records.slice_ref(event.data));
        match serde_json::from_slice(&json) {
            Ok(data) => Ok(Self { id, source, position, time, txid, effect, data, event_type, json }),
            Err(cause) => Err(Error::Deserialize { origin: source, position, cause }),
        }
    }
}

impl<T> Event<T> {
    /// The version of its type that it was published with.
    pub fn event_type(&self) -> &EventType {
        &self.event_type
    }

    /// Its attributes as a JSON object, exactly as they were stored.
    pub fn json(&self) -> &[u8] {
        &self.json
    }

    /// Appends it to `out` as a CloudEvent on one line.
    pub fn write_json(&self, numbers: Numbers, out: &mut Vec<u8>) {
        self.borrowed().write_json(numbers, out);
    }

    pub(crate) fn read_as<U: DeserializeOwned>(self) -> Result<Event<U>, Error> {
        Event::read(&self.source, self.borrowed(), &self.json)
    }

    pub(crate) fn with<U>(self, data: U) -> Event<U> {
        let Self { id, source, position, time, txid, effect, event_type, json, .. } = self;
        Event { id, source, position, time, txid, effect, data, event_type, json }
    }

    fn borrowed(&self) -> EventRef<'_> {
        let Self { id, position, time, txid, effect, .. } = *self;
        EventRef {
            id,
            source: &self.source,
            position,
            time,
            txid,
            effect,
            event_type: &self.event_type,
            data: &self.json,
        }
    }
}
