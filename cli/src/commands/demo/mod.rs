//! `tidings demo`: a private PostgreSQL, a broker and a small shop, all gone when the command ends.

mod invitation;
mod shop;

use std::{future::pending, os::fd::AsFd, time::Duration};

use anyhow::Context;
use futures_util::TryStreamExt;
use serde::de::IgnoredAny;
use tidings_broker::Broker;
use tidings_client::{Client, Numbers, Subscription};
use tidings_pg_adapter::CancellationToken;
use tidings_pg_scratch::{Builder, Postgres};
use tokio::{
    io::{AsyncWriteExt, Interest},
    net::unix::pipe,
    signal::unix::{SignalKind, signal},
    time::sleep,
};

use self::{invitation::invitation, shop::Shop};
use crate::{Failure, shutdown_signal, tell};

#[derive(clap::Args)]
pub struct Args {
    /// Exit after printing this many events
    #[arg(long, value_name = "N", env = "TIDINGS_COUNT", value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
}

pub async fn run(args: Args) -> Result<(), Failure> {
    // Caught before there is anything to clean up, and acted on once there is an owner to do it.
    let (stop, mut hangup) = (shutdown_signal(), signal(SignalKind::hangup())?);

    tell("Starting a private PostgreSQL and a broker. Both are removed when the demo ends.");
    let server = Builder::new().start()?;
    let data = tempfile::TempDir::with_prefix("tidings-demo-").context("cannot create the broker's folder")?;
    let mut config = tidings_broker::Config::new(data.path());
    config.listen = ([127, 0, 0, 1], 0).into();
    let broker = Broker::start(config).await?;
    let broker_url = format!("http://{}", broker.address());

    let outcome = tokio::select! {
        outcome = show(&server, &broker_url, args.count) => outcome,
        () = output_closed() => Err(Failure::OutputClosed),
        error = broker.failed() => Err(error.into()),
        () = stop => Ok(()),
        _ = hangup.recv() => Ok(()),
    };

    let stopped = broker.shutdown().await;
    drop((server, data));
    tell("\nThe database and the broker are removed.");
    outcome.and(stopped.map_err(Failure::from))
}

/// Runs the shop, its adapter and a subscriber, until `count` events are printed or one of the three fails.
async fn show(server: &Postgres, broker_url: &str, count: Option<u64>) -> Result<(), Failure> {
    let shop = Shop::create(server).await?;
    let database = shop.url.parse()?;
    let config = tidings_pg_adapter::Config::new(database, vec![broker_url.into()]);
    let adapter = tidings_pg_adapter::run(config, CancellationToken::new());

    let story = async {
        let client = Client::connect(broker_url).await?;
        // Each event should appear under its line of the story, so that starts only once the adapter is at work.
        while client.types().await?.is_empty() {
            sleep(Duration::from_millis(20)).await;
        }
        let events = client.subscribe(shop::TYPE).filter(shop::FILTER).open().await?;
        let invitation = invitation(server, broker_url, &shop.password);
        if count.is_some() {
            tell(invitation.trim_end());
        }
        tell(format_args!("\nA subscriber asks for {} where {}.\n", shop::TYPE, shop::FILTER));
        let trade = async {
            shop.trade().await?;
            if count.is_some() {
                return shop.keep_trading().await;
            }
            tell(format_args!("{invitation}\nPress Ctrl-C to end the demo."));
            pending().await
        };
        tokio::select! {
            printed = print(events, count.unwrap_or(u64::MAX)) => printed,
            traded = trade => Ok(traded?),
        }
    };
    tokio::select! {
        outcome = story => outcome,
        drained = adapter => Ok(drained?),
    }
}

async fn print(mut events: Subscription<IgnoredAny>, count: u64) -> Result<(), Failure> {
    let mut output = tokio::io::stdout();
    for _ in 0..count {
        let mut line = Vec::new();
        events.try_next().await?.context("the subscription ended")?.write_json(Numbers::Plain, &mut line);
        line.push(b'\n');
        output.write_all(&line).await.map_err(Failure::output)?;
        output.flush().await.map_err(Failure::output)?;
    }
    Ok(())
}

/// Completes when standard output is a pipe whose reader has gone. An idle demo would never find that out by writing.
async fn output_closed() {
    // The checked constructor would make standard output non-blocking, and this never writes.
    match std::io::stdout().as_fd().try_clone_to_owned().and_then(pipe::Sender::from_owned_fd_unchecked) {
        Ok(output) if output.ready(Interest::ERROR).await.is_ok() => {}
        // Files cannot be watched, and have no reader to lose.
        _ => pending().await,
    }
}
