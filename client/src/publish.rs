//! Publishing. Each call is all or nothing, and stores its events once however often it has to be sent.

use std::sync::Arc;

use bytes::Bytes;
use serde::Serialize;
use tidings_model::{
    Effect, EventId, EventType, Receipt, Refusal, RefusalCode, Timestamp, VersionId,
    record::{MAX_EVENT_BYTES, Record},
    wire::{MAX_PAYLOAD_BYTES, Request, Response},
};

use crate::{
    Client, Error,
    gather::{self, Topic},
};

/// Publishes events of one type. See [`Client::publisher`].
///
/// Calls that are awaited one after another are stored in that order. Concurrent calls share requests and the
/// broker's syncs, in no particular order. A call that is dropped may still be stored, even after later ones. While the broker or the source's home is away a call tries for 30 seconds,
/// then fails with [`Error::Disconnected`] or [`Error::Unavailable`]; to try again after that without storing twice, use
/// [`Batch::idempotency_key`].
///
/// A client with several brokers may send a publish again at another. With a [source](Self::source) it is still stored
/// once. Without, each broker stores it under its own name, so subscribers may get it twice, with the same ids.
#[derive(Clone, Debug)]
#[must_use]
pub struct Publisher {
    client: Client,
    topic: Arc<Topic>,
}

/// Events that are stored together or not at all: at most 16 MiB of them.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    records: Vec<u8>,
    count: usize,
    key: Option<String>,
    scratch: Vec<u8>,
}

impl Publisher {
    pub(crate) fn new(client: Client, type_name: &str) -> Self {
        Self { client, topic: Arc::new(Topic { type_name: type_name.into(), source: None }) }
    }

    /// Publishes under a source name of its own rather than the broker's.
    pub fn source(mut self, name: &str) -> Self {
        Arc::make_mut(&mut self.topic).source = Some(name.into());
        self
    }

    /// The definition that the broker checks this publisher's events against.
    pub async fn event_type(&self) -> Result<EventType, Error> {
        let request =
            Request::Definition { type_name: self.topic.type_name.clone(), source: self.topic.source_name()? };
        match self.client.call(request, Bytes::new()).await? {
            Response::Definition(event_type) => Ok(event_type),
            _ => Err(Error::unexpected()),
        }
    }

    /// Whether any broker has a subscription that could get this publisher's next event: one to its type or a supertype,
    /// whose filter contradicts neither the source's name nor its advertised predicate.
    ///
    /// The answer lags by a moment. Asking lists the source under the type, as its first publish would.
    pub async fn is_wanted(&self) -> Result<bool, Error> {
        self.demand(None).await
    }

    /// Waits until it [is wanted](Self::is_wanted), through any number of reconnections.
    ///
    /// ```no_run
    /// # use tidings_client::{Client, Error, Publisher};
    /// # async fn film(camera: &Publisher) -> Result<(), Error> { Ok(()) }
    /// # async fn example(client: Client) -> Result<(), Error> {
    /// let camera = client.publisher("Frame").source("cam1");
    /// loop {
    ///     camera.wanted().await?;
    ///     tokio::select! {
    ///         failed = film(&camera) => failed?,
    ///         released = camera.unwanted() => released?,
    ///     }
    /// }
    /// # }
    /// ```
    pub async fn wanted(&self) -> Result<(), Error> {
        self.await_demand(true).await
    }

    /// Waits until nobody has [wanted](Self::is_wanted) it for a second, through any number of reconnections.
    pub async fn unwanted(&self) -> Result<(), Error> {
        self.await_demand(false).await
    }

    async fn await_demand(&self, wanted: bool) -> Result<(), Error> {
        loop {
            match self.demand(Some(wanted)).await {
                Err(error) if error.is_transient() => {}
                answer => return answer.map(drop),
            }
        }
    }

    async fn demand(&self, until: Option<bool>) -> Result<bool, Error> {
        let request =
            Request::Demand { type_name: self.topic.type_name.clone(), source: self.topic.source_name()?, until };
        match self.client.call(request, Bytes::new()).await? {
            Response::Wanted(wanted) => Ok(wanted),
            _ => Err(Error::unexpected()),
        }
    }

    /// Publishes one event, and returns once it is on the broker's disk.
    pub async fn publish<T: Serialize + ?Sized>(&self, event: &T) -> Result<Receipt, Error> {
        self.publish_all([event]).await
    }

    /// Removes a key from the source's latest state. `event` needs only the key's attributes.
    pub async fn retract<T: Serialize + ?Sized>(&self, event: &T) -> Result<Receipt, Error> {
        let mut batch = Batch::new();
        batch.retract(event)?;
        self.send(batch).await
    }

    /// Publishes all of `events` or none, and returns once they are on the broker's disk.
    pub async fn publish_all(&self, events: impl IntoIterator<Item = impl Serialize>) -> Result<Receipt, Error> {
        let mut batch = Batch::new();
        events.into_iter().try_for_each(|event| batch.push(&event))?;
        self.send(batch).await
    }

    /// Publishes all of `batch` or none, and returns once it is on the broker's disk.
    pub async fn send(&self, batch: Batch) -> Result<Receipt, Error> {
        gather::publish(&self.client, &self.topic, batch.key, (batch.records, batch.count as u64)).await
    }
}

impl Batch {
    /// A batch without events.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the batch. For a day, another with the same key and source stores nothing and gets the first's receipt.
    #[must_use]
    pub fn idempotency_key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }

    /// Adds an event that happens now.
    pub fn push<T: Serialize + ?Sized>(&mut self, event: &T) -> Result<(), Error> {
        self.serialize(event, Effect::Upsert)
    }

    /// Adds an event that removes its key from the source's latest state. It needs only the key's attributes.
    pub fn retract<T: Serialize + ?Sized>(&mut self, event: &T) -> Result<(), Error> {
        self.serialize(event, Effect::Retract)
    }

    /// Adds an event that removes every key of the type from the source's latest state.
    pub fn retract_all(&mut self) -> Result<(), Error> {
        self.push_with_effect(b"{}", None, Effect::Reset)
    }

    fn serialize<T: Serialize + ?Sized>(&mut self, event: &T, effect: Effect) -> Result<(), Error> {
        let mut json = std::mem::take(&mut self.scratch);
        json.clear();
        serde_json::to_writer(&mut json, event).map_err(Error::Serialize)?;
        let pushed = self.push_with_effect(&json, None, effect);
        self.scratch = json;
        pushed
    }

    /// Adds an event that is a JSON object already, and that happened at `time` or else now.
    pub fn push_json(&mut self, json: &[u8], time: Option<Timestamp>) -> Result<(), Error> {
        self.push_with_effect(json, time, Effect::Upsert)
    }

    /// As [`Self::push_json`], for an event with any effect on the latest state.
    pub fn push_with_effect(&mut self, json: &[u8], time: Option<Timestamp>, effect: Effect) -> Result<(), Error> {
        let too_large = |what: &str, limit: usize| {
            let detail = format!("row {}: {what} is past the limit of {} MiB", self.count + 1, limit >> 20);
            Err(Refusal::new(RefusalCode::TooLarge, detail).into())
        };
        if json.len() > MAX_EVENT_BYTES {
            return too_large("the event", MAX_EVENT_BYTES);
        }
        let before = self.records.len();
        let time = time.unwrap_or_else(Timestamp::now);
        Record { effect, ..Record::unplaced(VersionId(0), time, EventId(0), json) }.encode(&mut self.records);
        if self.records.len() > MAX_PAYLOAD_BYTES {
            self.records.truncate(before);
            return too_large("with it the batch", MAX_PAYLOAD_BYTES);
        }
        self.count += 1;
        Ok(())
    }

    /// How many events it has.
    pub fn len(&self) -> usize {
        self.count
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Its size, as the limit counts it.
    pub fn bytes(&self) -> usize {
        self.records.len()
    }
}
