//! Durable subscriptions: queues that a broker remembers, and that any number of workers share.
//!
//! An event is handed out until it is acknowledged or its attempts run out, so a handler may see one twice.
//!
//! ```no_run
//! use tidings_client::{Client, Event, durable::Definition};
//!
//! #[derive(serde::Deserialize)]
//! struct Order {
//!     id: i64,
//! }
//!
//! # async fn send_invoice(_: i64) -> std::io::Result<()> { Ok(()) }
//! # async fn example() -> Result<(), tidings_client::Error> {
//! let invoices = Client::connect("http://127.0.0.1:8433").await?.durable("invoices");
//! invoices.put(Definition::new("Order")).await?;
//! invoices.worker().run(|order: Event<Order>| send_invoice(order.data.id)).await
//! # }
//! ```

mod pulled;
mod worker;

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use serde::de::DeserializeOwned;
pub use tidings_model::durable::{
    Ack, AckError, Amqp, Backoff, BodyFormat, Choice, DeadLetter, Definition, Info, Ordered, Settled, Sink, State,
    Status, Webhook,
};
use tidings_model::{
    Span, Start,
    durable::{Command, MAX_MESSAGES, Reply},
    wire::{Request, Response},
};

pub use self::{
    pulled::{DeadLetters, Delivery, Pulled},
    worker::Worker,
};
use crate::{Client, Error};

/// One durable subscription, reached through any broker of its network. See [`Client::durable`].
#[derive(Clone, Debug)]
pub struct Durable {
    client: Client,
    name: Arc<str>,
}

impl Client {
    /// The durable subscription of this name, which need not exist yet.
    pub fn durable(&self, name: &str) -> Durable {
        Durable { client: self.clone(), name: name.into() }
    }

    /// The network's durable subscriptions, by name.
    pub async fn durables(&self) -> Result<Vec<Info>, Error> {
        match self.call(Request::Durables, Bytes::new()).await? {
            Response::Durables(infos) => Ok(infos),
            _ => Err(Error::unexpected()),
        }
    }
}

impl Durable {
    /// Makes it, or changes its definition and keeps its place. Its type cannot be changed.
    pub async fn put(&self, definition: Definition) -> Result<Info, Error> {
        self.describe(Command::Put(definition.into())).await
    }

    /// Makes it unless it exists. The answer has the definition that is in force, which may be another.
    pub async fn join(&self, definition: Definition) -> Result<Info, Error> {
        self.describe(Command::Join(definition.into())).await
    }

    /// Its definition without secrets, and how it is doing.
    pub async fn info(&self) -> Result<Info, Error> {
        self.describe(Command::Get).await
    }

    /// Removes it, with its dead letters.
    pub async fn delete(&self) -> Result<(), Error> {
        self.call(Command::Delete).await.map(drop)
    }

    /// Prepares a loop that pulls, runs a handler and acknowledges.
    pub fn worker(&self) -> Worker {
        Worker::new(self.clone())
    }

    /// Takes up to `max` events, as soon as there is one or once `wait` is over. Each is the caller's for `ack_wait`.
    pub async fn pull<T: DeserializeOwned>(&self, max: u32, wait: Duration) -> Result<Pulled<T>, Error> {
        match self.call(Command::Pull { max, wait: Span(wait) }).await? {
            (Reply::Pulled(pulled), records) => Pulled::read(pulled, &records),
            _ => Err(Error::unexpected()),
        }
    }

    /// These events are done with. It returns once that is on disk.
    pub async fn ack(&self, acks: impl Into<Vec<Ack>>) -> Result<Settled, Error> {
        self.settle(acks.into(), Command::Ack).await
    }

    /// These need more time: `by` from now, or else the subscription's `ack_wait`.
    pub async fn extend(&self, acks: impl Into<Vec<Ack>>, by: Option<Duration>) -> Result<Settled, Error> {
        self.settle(acks.into(), |acks| Command::Extend { acks, by: by.map(Span) }).await
    }

    /// These attempts have failed. The next comes after `delay`, or else after the subscription's backoff.
    pub async fn nack(
        &self,
        acks: impl Into<Vec<Ack>>,
        delay: Option<Duration>,
        reason: &str,
    ) -> Result<Settled, Error> {
        self.settle(acks.into(), |acks| Command::Nack { acks, delay: delay.map(Span), reason: Some(reason.into()) })
            .await
    }

    /// These were not tried. They are handed out again at once, and the attempts do not count.
    pub async fn release(&self, acks: impl Into<Vec<Ack>>) -> Result<Settled, Error> {
        self.settle(acks.into(), Command::Release).await
    }

    /// Forgets what is pending, and goes on from a [`Start`], a cursor or a time. Dead letters stay.
    pub async fn seek(&self, to: impl Into<Start>) -> Result<Info, Error> {
        self.describe(Command::Seek(to.into())).await
    }

    /// Stops handing out events. They are kept meanwhile.
    pub async fn pause(&self) -> Result<Info, Error> {
        self.describe(Command::Pause(true)).await
    }

    /// Hands out events again.
    pub async fn resume(&self) -> Result<Info, Error> {
        self.describe(Command::Pause(false)).await
    }

    /// A page of up to `limit` dead letters, oldest first. `after` is the `next` of the page before.
    pub async fn dead_letters(&self, after: Option<u64>, limit: u32) -> Result<DeadLetters, Error> {
        match self.call(Command::DeadLetters { after, limit }).await? {
            (Reply::DeadLetters { letters, versions, next }, records) => {
                DeadLetters::read(letters, &versions, next, &records)
            }
            _ => Err(Error::unexpected()),
        }
    }

    /// Makes dead letters pending again, and tells how many.
    pub async fn redrive(&self, choice: Choice) -> Result<u64, Error> {
        self.count(Command::Redrive(choice)).await
    }

    /// Removes dead letters, and tells how many.
    pub async fn discard(&self, choice: Choice) -> Result<u64, Error> {
        self.count(Command::Discard(choice)).await
    }

    async fn describe(&self, command: Command) -> Result<Info, Error> {
        match self.call(command).await?.0 {
            Reply::Info(info) | Reply::Created(info) => Ok(*info),
            _ => Err(Error::unexpected()),
        }
    }

    async fn count(&self, command: Command) -> Result<u64, Error> {
        match self.call(command).await?.0 {
            Reply::Count(count) => Ok(count),
            _ => Err(Error::unexpected()),
        }
    }

    async fn settle(&self, acks: Vec<Ack>, command: impl Fn(Vec<Ack>) -> Command) -> Result<Settled, Error> {
        let mut all = Settled::default();
        for some in acks.chunks(MAX_MESSAGES) {
            let Reply::Settled(settled) = self.call(command(some.into())).await?.0 else {
                return Err(Error::unexpected());
            };
            all.count += settled.count;
            all.stale.extend(settled.stale);
        }
        Ok(all)
    }

    async fn call(&self, command: Command) -> Result<(Reply, Bytes), Error> {
        let frame =
            self.client.exchange(Request::Durable { name: self.name.to_string(), command }, Bytes::new()).await?;
        match frame.message {
            Response::Durable(reply) => Ok((reply, frame.payload)),
            _ => Err(Error::unexpected()),
        }
    }
}
