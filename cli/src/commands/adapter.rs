//! `tidings adapter`: drains one database to a broker, until a signal.

use std::net::SocketAddr;

use anyhow::Context;
use tidings_client::Error as ClientError;
use tidings_pg_adapter::{CancellationToken, Config, Error};
use tokio::net::TcpListener;

use crate::{
    BrokerArgs, Failure,
    database::{DatabaseArgs, DrainArgs},
    shutdown_signal, tell,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    database: DatabaseArgs,
    #[command(flatten)]
    broker: BrokerArgs,
    #[command(flatten)]
    drain: DrainArgs,
    /// An address on which to serve /metrics, /healthz and /readyz, without TLS or tokens
    #[arg(long, value_name = "ADDR", env = "TIDINGS_METRICS", value_parser = super::broker::address)]
    metrics: Option<SocketAddr>,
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
    if let Some(address) = args.metrics {
        let listener = TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        tell(format_args!("serving metrics on http://{}", listener.local_addr()?));
        tokio::spawn(tidings_broker::serve_adapter_metrics(listener, config.database.clone()));
    }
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
