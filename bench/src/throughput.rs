//! How fast events pass from a publisher to a subscriber, beside NATS with and without JetStream.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_nats::jetstream::consumer::push::OrderedConfig;
use futures_util::{StreamExt, TryStreamExt};
use tokio::sync::Semaphore;

use crate::chart::Headline;
use crate::nats::{self, Nats};
use crate::notes::{self, EVENT_BYTES, NAME, Sequence, body, race};
use crate::orders::BATCH_EVENTS;
use crate::report::{Section, count, table};
use crate::samples::{Samples, interleave};

/// Core NATS drops what a subscriber is too slow for, so its publisher stays within this many batches of the subscriber.
const BATCHES_AHEAD: usize = 50;

#[derive(Clone, Copy)]
enum Contender {
    Batches,
    Singles,
    JetStream,
    Core,
}

/// Passes so many events through each contender, and returns the table.
pub async fn measure(runs: u32, events: u32) -> Result<Section> {
    use Contender::*;
    let (contenders, events) = ([Batches, Singles, JetStream, Core], u64::from(events));
    let results = interleave("Throughput", runs, contenders, async |contender| {
        let time = match contender {
            Batches => tidings(events, BATCH_EVENTS).await,
            Singles => tidings(events, 1).await,
            JetStream => jet_stream(events).await,
            Core => core(events).await,
        };
        Ok(events as f64 / time?.as_secs_f64())
    });
    let rates = results.await?.map(Samples::from_iter);
    let [batches, singles, jet_stream, core] = &rates;
    let lines = contenders.iter().zip(&rates).map(|(contender, rate)| {
        [contender.to_string(), rate.summary(count), rate.against(jet_stream), rate.against(core)]
    });
    let caption = format!(
        "Events a second, for {} events of {EVENT_BYTES} bytes. Runs: {runs}. Higher is better.",
        count(events as f64)
    );
    let header = ["Contender", "Rate", "Against JetStream", "Against core NATS"];
    let headlines = vec![
        Headline::of_rates("Publishing in batches", "NATS JetStream", batches, jet_stream),
        Headline::of_rates("Publishing one by one", "NATS JetStream", singles, jet_stream),
        Headline::of_rates("Publishing in batches", "core NATS", batches, core),
    ];
    Ok(Section { markdown: table("Publisher to subscriber", &caption, header, lines), headlines })
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Batches => "Tidings, in batches",
            Self::Singles => "Tidings, one by one",
            Self::JetStream => "NATS JetStream",
            Self::Core => "Core NATS",
        })
    }
}

async fn tidings(events: u64, batch_events: u64) -> Result<Duration> {
    let (broker, client) = notes::broker(&[], &[]).await?;
    notes::pass(&broker, &client, events, batch_events).await
}

async fn jet_stream(events: u64) -> Result<Duration> {
    let server = Nats::start()?;
    let consumer = OrderedConfig { deliver_subject: "delivered".into(), ..Default::default() };
    let mut messages = server.stream().await?.create_consumer(consumer).await?.messages().await?;
    let receiving = async move {
        let mut sequence = Sequence::default();
        while sequence.next < events {
            let message = messages.try_next().await?.context("the consumer ended")?;
            sequence.note(serde_json::from_slice(&message.payload)?, &message.payload)?;
        }
        Ok(())
    };
    race(nats::publish(server.connect().await?, events), receiving).await
}

async fn core(events: u64) -> Result<Duration> {
    let server = Nats::start()?;
    let (publisher, subscriber) = (server.connect().await?, server.connect().await?);
    let mut messages = subscriber.subscribe(NAME).await?;
    // Once this has come back, the server has the subscription.
    subscriber.publish(NAME, "".into()).await?;
    messages.next().await.context("the subscription ended")?;

    let room = Arc::new(Semaphore::new(BATCHES_AHEAD));
    let (freed, sender) = (room.clone(), publisher.clone());
    let publishing = async move {
        for id in 0..events {
            if id.is_multiple_of(BATCH_EVENTS) {
                room.acquire().await?.forget();
            }
            sender.publish(NAME, body(id).into()).await?;
        }
        Ok(())
    };
    let receiving = async move {
        let mut sequence = Sequence::default();
        while sequence.next < events {
            let message = messages.next().await.context("the subscription ended")?;
            sequence.note(serde_json::from_slice(&message.payload)?, &message.payload)?;
            if sequence.next.is_multiple_of(BATCH_EVENTS) {
                freed.add_permits(1);
            }
        }
        Ok(())
    };
    race(publishing, receiving).await
}
