//! How fast events reach a subscriber one hop from their home, against one at the home.

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use tidings_client::{Client, Message, Messages, Notice, Start};
use tidings_tests::{Broker, in_time};

use crate::orders::{self, BATCH_EVENTS, Order, TYPE};
use crate::report::{count, table};
use crate::samples::{Samples, interleave};

const BATCHES_UNDER_WAY: usize = 4;
const PLACES: [&str; 2] = ["One hop away", "At the home"];

/// Sends so many events to a subscriber in each place, live and from the log, and returns the table.
pub async fn measure(runs: u32, events: u32) -> Result<String> {
    let results =
        interleave("One hop", runs, PLACES, async |place| rates(place == PLACES[0], events.into()).await).await?;
    let lines = ["Live", "Replay"].into_iter().enumerate().map(|(way, name)| {
        let [remote, local] = results.each_ref().map(|runs| Samples::from_iter(runs.iter().map(|rates| rates[way])));
        [name.into(), remote.summary(count), local.summary(count), remote.against(&local)]
    });
    let caption = format!("Events a second, for {} events. Runs: {runs}. Higher is better.", count(events));
    Ok(table("One hop", &caption, ["Delivery", PLACES[0], PLACES[1], "Ratio"], lines))
}

/// Events a second: live, and replayed.
async fn rates(remote: bool, events: u64) -> Result<[f64; 2]> {
    let (home, client) = orders::broker().await?;
    let neighbour = Broker::start_with(&["--name", "neighbour", "--join", &home.url()]);
    let publisher = client.publisher(TYPE);
    // The first event makes the source, so that the subscriber has a home to follow before the clock starts.
    publisher.send(orders::batch(0..1)?).await?;
    let subscriber = Client::connect(&if remote { neighbour.url() } else { home.url() }).await?;
    let route = subscriber.explain(TYPE, None).await?.sources.pop().context("no source is listed")?.route;
    ensure!(route.len() == 1 + usize::from(remote), "the route is {route:?}");

    let mut live = subscriber.subscribe(TYPE).open().await?.with_notices();
    while !matches!(live.try_next().await?.context("the stream ended")?, Message::Notice(Notice::Ready)) {}
    let firsts = (1..=events).step_by(BATCH_EVENTS as usize);
    let batches: Vec<_> =
        firsts.map(|first| orders::batch(first..(first + BATCH_EVENTS).min(events + 1))).collect::<Result<_>>()?;
    let began = Instant::now();
    let receiving = tokio::spawn(receive(live, 1, events));
    let sending = stream::iter(batches).map(|batch| publisher.send(batch)).buffered(BATCHES_UNDER_WAY);
    // Unconstrained, the batches are sent in the order in which they are first polled.
    tokio::task::unconstrained(sending.try_collect::<Vec<_>>()).await?;
    let live_time = in_time("the last event arrives", receiving).await?? - began;

    let began = Instant::now();
    let replay = subscriber.subscribe(TYPE).from(Start::Oldest).open().await?.with_notices();
    let replay_time = in_time("the replay ends", tokio::spawn(receive(replay, 0, events))).await?? - began;
    Ok([live_time, replay_time].map(|time| events as f64 / time.as_secs_f64()))
}

/// Requires these ids in order, and gives the time of the last.
async fn receive(mut messages: Messages<Order>, mut next: u64, last: u64) -> Result<Instant> {
    while next <= last {
        if let Message::Event(event) = messages.try_next().await?.context("the stream ended")? {
            ensure!(event.data.id == next, "expected event {next}, got {}", event.data.id);
            next += 1;
        }
    }
    Ok(Instant::now())
}
