//! `tidings adapter`: drains one database to a broker, until a signal.

use anyhow::Context;
use tidings_client::Error as ClientError;
use tidings_pg_adapter::{CancellationToken, Config, Error};

use crate::{
    BrokerArgs, Failure,
    database::{DatabaseArgs, DrainArgs},
    shutdown_signal,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    database: DatabaseArgs,
    #[command(flatten)]
    broker: BrokerArgs,
    #[command(flatten)]
    drain: DrainArgs,
}

pub async fn run(args: Args) -> Result<(), Failure> {
    let mut config = args.drain.config(args.database.database()?, args.broker.urls.clone());
    config.options = args.broker.options()?;
    let stop = CancellationToken::new();
    let (signal, on_signal) = (shutdown_signal(), stop.clone());
    tokio::spawn(async move {
        signal.await;
        on_signal.cancel();
    });
    drain(config, stop).await
}

/// Runs an adapter, and names its database if it fails.
pub async fn drain(config: Config, stop: CancellationToken) -> Result<(), Failure> {
    let database = config.database.to_string();
    match tidings_pg_adapter::run(config, stop).await {
        Err(Error::Broker(error @ (ClientError::Url(_) | ClientError::Setting(_)))) => Err(Failure::bad_input(error)),
        outcome => Ok(outcome.with_context(|| format!("cannot drain {database}"))?),
    }
}
