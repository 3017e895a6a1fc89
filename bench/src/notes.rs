//! Numbered events of 128 bytes, and how they are published and checked, whatever carries them.

use std::io::Write;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use tidings_client::{Batch, Client, EventType, Publisher, Subscription};
use tidings_tests::Broker;
use tokio::task::JoinSet;

use crate::orders::{BATCH_EVENTS, Order};

pub const EVENT_BYTES: usize = 128;
/// Every publisher has this many batches' worth of events unconfirmed at most.
pub const BATCHES_UNDER_WAY: usize = 4;
pub const WINDOW: usize = BATCHES_UNDER_WAY * BATCH_EVENTS as usize;
/// Of the broker, and of the type, the stream or the queue.
pub const NAME: &str = "bench";
pub const ATTRIBUTES: &str = "id bigint, note text";

/// Requires the events from some id on, in order and unchanged.
#[derive(Default)]
pub struct Sequence {
    pub next: u64,
    expected: Vec<u8>,
}

impl Sequence {
    pub fn from(next: u64) -> Self {
        Self { next, ..Self::default() }
    }

    pub fn note(&mut self, Order { id }: Order, json: &[u8]) -> Result<()> {
        ensure!(id == self.next, "expected event {}, got {id}", self.next);
        write_body(id, &mut self.expected);
        ensure!(json == self.expected, "event {id} was changed");
        self.next += 1;
        Ok(())
    }

    /// Takes all the events before `end`.
    pub async fn read(&mut self, events: &mut Subscription<Order>, end: u64) -> Result<()> {
        while self.next < end {
            let event = events.try_next().await?.context("the subscription ended")?;
            self.note(event.data, event.json())?;
        }
        Ok(())
    }
}

/// A broker that knows the events' type.
pub async fn broker(key: &[&str], args: &[&str]) -> Result<(Broker, Client)> {
    let broker = Broker::start_with(&[&["--name", NAME], args].concat());
    let client = Client::connect(&broker.url()).await?;
    client.advertise(EventType::parse(NAME, ATTRIBUTES, key)?).send().await?;
    Ok((broker, client))
}

pub fn body(id: u64) -> Vec<u8> {
    let mut body = Vec::with_capacity(EVENT_BYTES);
    write_body(id, &mut body);
    body
}

fn write_body(id: u64, body: &mut Vec<u8>) {
    body.clear();
    write!(body, r#"{{"id":{id},"note":""#).expect("writing to memory does not fail");
    body.resize(EVENT_BYTES - 2, b'x');
    body.extend_from_slice(br#""}"#);
}

/// Publishes these events as one batch.
pub async fn send(publisher: &Publisher, ids: Range<u64>) -> Result<()> {
    let (mut batch, mut body) = (Batch::new(), Vec::with_capacity(EVENT_BYTES));
    for id in ids {
        write_body(id, &mut body);
        batch.push_json(&body, None)?;
    }
    publisher.send(batch).await?;
    Ok(())
}

/// Publishes these events, so many to a batch, with up to [`WINDOW`] of them unconfirmed.
pub async fn publish(publisher: Publisher, ids: Range<u64>, batch_events: u64) -> Result<()> {
    let end = ids.end;
    let sent = ids.step_by(batch_events as usize).map(|first| send(&publisher, first..end.min(first + batch_events)));
    stream::iter(sent).buffered(WINDOW / batch_events as usize).try_collect().await
}

/// Runs both on tasks of their own, and gives the time until both are done.
pub async fn race(
    publishing: impl Future<Output = Result<()>> + Send + 'static,
    receiving: impl Future<Output = Result<()>> + Send + 'static,
) -> Result<Duration> {
    let (began, mut tasks) = (Instant::now(), JoinSet::new());
    tasks.spawn(publishing);
    tasks.spawn(receiving);
    while let Some(done) = tasks.join_next().await {
        done??;
    }
    Ok(began.elapsed())
}

/// The time until a subscriber on a connection of its own has so many new events.
pub async fn pass(broker: &Broker, client: &Client, events: u64, batch_events: u64) -> Result<Duration> {
    let mut subscription = Client::connect(&broker.url()).await?.subscribe(NAME).open().await?;
    let receiving = async move { Sequence::default().read(&mut subscription, events).await };
    race(publish(client.publisher(NAME), 0..events, batch_events), receiving).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_repeated_or_changed_event_fails_the_check() {
        let mut sequence = Sequence::from(7);
        assert!(sequence.note(Order { id: 7 }, &body(7)).is_ok());
        for (id, json) in [(7, body(7)), (9, body(9)), (8, br#"{"id":8,"note":""}"#.to_vec())] {
            assert!(sequence.note(Order { id }, &json).is_err(), "{id}");
        }
    }
}
