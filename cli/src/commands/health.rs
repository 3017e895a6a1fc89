//! `tidings health`: asks `/readyz` or `/healthz`, for a container that has no other HTTP client.

use std::time::Duration;

use anyhow::{Context, anyhow};
use tidings_client::Client;
use tidings_model::Refusal;

use crate::{BrokerArgs, Failure, output::print};

#[derive(clap::Args)]
pub struct Args {
    /// Ask only whether it runs, and not whether it accepts writes
    #[arg(long, env = "TIDINGS_LIVE", value_parser = clap::builder::BoolishValueParser::new())]
    live: bool,
    /// How long to wait for each broker's answer
    #[arg(long, value_name = "TIME", env = "TIDINGS_TIMEOUT", default_value = "5s", value_parser = humantime::parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    broker: BrokerArgs,
}

/// Every failure has status 1, since Docker reserves 2.
pub async fn run(args: Args) -> Result<(), Failure> {
    let options = args.broker.options().map_err(|failure| match failure {
        Failure::BadInput(error) => Failure::Failed(error),
        other => other,
    })?;
    for url in &args.broker.urls {
        let client = Client::unconnected([url], options.clone())?;
        let asking = client.http("GET", if args.live { "/healthz" } else { "/readyz" }, None);
        let silent = || format!("no answer came within {}", humantime::format_duration(args.timeout));
        let (status, body) = tokio::time::timeout(args.timeout, asking).await.ok().with_context(silent)??;
        if status != 200 {
            let why = serde_json::from_slice::<Refusal>(&body).map_or(format!("HTTP {status}"), |it| it.detail);
            return Err(anyhow!("not ready: {why}").into());
        }
    }
    print(b"ok\n")
}
