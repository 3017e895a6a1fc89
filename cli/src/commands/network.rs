//! `tidings network`: lists the brokers that one broker knows, with its traffic to each.

use tidings_model::{BrokerInfo, NetworkInfo};

use crate::{BrokerArgs, Failure, output::OutputArgs, table::Table};

#[derive(clap::Args)]
#[command(mut_arg("json", |json| json.help("Print a JSON object, as GET /v1/network gives it")))]
pub struct Args {
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    broker: BrokerArgs,
}

pub async fn run(args: Args) -> Result<(), Failure> {
    let network = args.broker.connect().await?.network().await.map_err(Failure::client)?;
    let rows = network.brokers.iter().map(|broker| row(&network, broker));
    let header = ["BROKER", "URL", "STATE", "LINK", "EVENTS SENT", "EVENTS RECEIVED"];
    args.output.print(&network, || Table::whole(header, rows))
}

fn row(network: &NetworkInfo, broker: &BrokerInfo) -> [String; 6] {
    let link = network.links.iter().find(|link| link.peer == broker.name);
    let open = if link.is_some_and(|link| link.open) { "open" } else { "none" };
    [
        broker.name.to_string(),
        broker.url.clone(),
        broker.state.to_string(),
        if broker.name == network.name { "this broker" } else { open }.into(),
        link.map(|link| link.events_sent.to_string()).unwrap_or_default(),
        link.map(|link| link.events_received.to_string()).unwrap_or_default(),
    ]
}
