//! How fast events pass through a queue that stores them and their acknowledgements, beside NATS JetStream and RabbitMQ.
//!
//! One publisher and one worker run at once. The clock stops when the server has taken the last acknowledgement.

use std::{fmt, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use async_nats::jetstream::consumer::pull;
use futures_util::{StreamExt, TryStreamExt, stream};
use lapin::{
    BasicProperties,
    options::{BasicAckOptions, BasicConsumeOptions, BasicPublishOptions, BasicQosOptions},
    types::FieldTable,
};
use tidings_client::{Client, durable::Definition};
use tidings_tests::Rabbit;
use tokio::task::JoinSet;

use crate::{
    chart::Headline,
    nats::{self, Nats},
    notes::{self, BATCHES_UNDER_WAY, EVENT_BYTES, NAME, WINDOW, body, race},
    orders::{BATCH_EVENTS, Order},
    report::{Section, count, table},
    samples::{Samples, interleave},
};

#[derive(Clone, Copy)]
enum Contender {
    Tidings,
    Keyed,
    Journalled,
    JetStream,
    Quorum,
}

/// Requires the ids from 0 on, each once.
struct Arrivals {
    seen: Vec<bool>,
    missing: u64,
}

/// Passes so many events through each contender, and returns the table.
pub async fn measure(runs: u32, events: u32) -> Result<Section> {
    use Contender::*;
    let (contenders, events) = ([Tidings, Keyed, Journalled, JetStream, Quorum], u64::from(events));
    let results = interleave("Durable queues", runs, contenders, async |contender| {
        let time = match contender {
            Tidings => tidings(events, &[], &[]).await,
            Keyed => tidings(events, &["id"], &[]).await,
            Journalled => tidings(events, &[], &["--journal", &Rabbit::start_unthrottled().url()]).await,
            JetStream => jet_stream(events).await,
            Quorum => quorum(events).await,
        };
        Ok(events as f64 / time?.as_secs_f64())
    });
    let rates = results.await?.map(Samples::from_iter);
    let lines = contenders.iter().zip(&rates).map(|(contender, rate)| {
        [contender.to_string(), rate.summary(count), rate.against(&rates[3]), rate.against(&rates[4])]
    });
    let caption = format!(
        "Events a second, published and acknowledged, for {} events of {EVENT_BYTES} bytes. Runs: {runs}. Higher is better.",
        count(events as f64)
    );
    let header = ["Queue", "Rate", "Against JetStream", "Against the quorum queue"];
    let headlines = vec![
        Headline::of_rates("Durable queue", "NATS JetStream", &rates[0], &rates[3]),
        Headline::of_rates("Durable queue", "a RabbitMQ quorum queue", &rates[0], &rates[4]),
    ];
    Ok(Section { markdown: table("Durable queues", &caption, header, lines), headlines })
}

impl fmt::Display for Contender {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Tidings => "Tidings",
            Self::Keyed => "Tidings, ordered by key",
            Self::Journalled => "Tidings with a journal",
            Self::JetStream => "NATS JetStream",
            Self::Quorum => "RabbitMQ quorum queue",
        })
    }
}

impl Arrivals {
    fn new(events: u64) -> Self {
        Self { seen: vec![false; events as usize], missing: events }
    }

    fn note(&mut self, Order { id }: Order) -> Result<()> {
        let seen = self.seen.get_mut(id as usize).with_context(|| format!("event {id} was never published"))?;
        ensure!(!std::mem::replace(seen, true), "event {id} came twice");
        self.missing -= 1;
        Ok(())
    }
}

async fn tidings(events: u64, key: &[&str], args: &[&str]) -> Result<Duration> {
    let (broker, client) = notes::broker(key, args).await?;
    let queue = Client::connect(&broker.url()).await?.durable(NAME);
    queue.put(Definition::new(NAME)).await?;
    let publishing = notes::publish(client.publisher(NAME), 0..events, BATCH_EVENTS);
    let worker = queue.clone();
    let working = async move {
        let (mut arrivals, mut acking) = (Arrivals::new(events), JoinSet::new());
        while arrivals.missing > 0 {
            let mut acks = Vec::new();
            for delivery in worker.pull::<Order>(BATCH_EVENTS as u32, Duration::from_secs(5)).await?.deliveries {
                acks.push(delivery.ack);
                arrivals.note(delivery.event?.data)?;
            }
            let worker = worker.clone();
            acking.spawn(async move { worker.ack(acks).await });
            while acking.len() >= if arrivals.missing > 0 { BATCHES_UNDER_WAY } else { 1 } {
                ensure!(acking.join_next().await.context("no task")???.stale.is_empty(), "an ack was stale");
            }
        }
        Ok(())
    };
    let time = race(publishing, working).await?;
    ensure!(queue.info().await?.status.pending == 0, "events are still pending");
    Ok(time)
}

async fn jet_stream(events: u64) -> Result<Duration> {
    let server = Nats::start()?;
    let consumer =
        pull::Config { durable_name: Some(NAME.into()), max_ack_pending: WINDOW as i64, ..Default::default() };
    let consumer = server.stream().await?.create_consumer(consumer).await?;
    let mut messages = consumer.stream().max_messages_per_batch(BATCH_EVENTS as usize).messages().await?;
    let publishing = nats::publish(server.connect().await?, events);
    let working = async move {
        let mut arrivals = Arrivals::new(events);
        while arrivals.missing > 0 {
            let message = messages.try_next().await?.context("the consumer ended")?;
            arrivals.note(serde_json::from_slice(&message.payload)?)?;
            let acked = if arrivals.missing > 0 { message.ack().await } else { message.double_ack().await };
            acked.map_err(|error| anyhow!(error))?;
        }
        Ok(())
    };
    race(publishing, working).await
}

async fn quorum(events: u64) -> Result<Duration> {
    let rabbit = Rabbit::start_unthrottled();
    rabbit.declare(NAME, "quorum").await;
    let (publisher, worker) = (rabbit.channel().await, rabbit.channel().await);
    worker.basic_qos(WINDOW as u16, BasicQosOptions::default()).await?;
    let mut messages =
        worker.basic_consume(NAME.into(), "".into(), BasicConsumeOptions::default(), FieldTable::default()).await?;
    let publishing = async move {
        let publish = |id| {
            let (publisher, persistent) = (&publisher, BasicProperties::default().with_delivery_mode(2));
            async move {
                let options = BasicPublishOptions::default();
                let confirmed =
                    publisher.basic_publish("".into(), NAME.into(), options, &body(id), persistent).await?.await?;
                ensure!(confirmed.is_ack(), "event {id} was refused");
                Ok(())
            }
        };
        stream::iter(0..events).map(publish).buffered(WINDOW).try_collect().await
    };
    let working = async move {
        let mut arrivals = Arrivals::new(events);
        while arrivals.missing > 0 {
            let message = messages.try_next().await?.context("the consumer ended")?;
            arrivals.note(serde_json::from_slice(&message.data)?)?;
            if arrivals.missing.is_multiple_of(BATCH_EVENTS) {
                message.ack(BasicAckOptions { multiple: true }).await?;
            }
        }
        // It is answered after the acknowledgements before it have been taken.
        Ok(worker.basic_qos(1, BasicQosOptions::default()).await?)
    };
    race(publishing, working).await
}
