//! `tidings sources`: lists the sources that a broker holds.

use bytesize::ByteSize;
use tidings_model::SourceInfo;

use crate::{
    BrokerArgs, Failure,
    output::{print, print_json},
    table::Table,
};

#[derive(clap::Args)]
pub struct Args {
    /// Print a JSON array
    #[arg(long, env = "TIDINGS_JSON", value_parser = clap::builder::BoolishValueParser::new())]
    json: bool,
    #[command(flatten)]
    broker: BrokerArgs,
}

pub async fn run(args: Args) -> Result<(), Failure> {
    let sources = args.broker.connect().await?.sources().await.map_err(Failure::client)?;
    if args.json {
        return print_json(&sources);
    }
    print(&Table::whole(
        ["SOURCE", "KIND", "ADAPTER", "EVENTS KEPT", "SIZE", "LAST APPEND", "TYPES"],
        sources.iter().map(row),
    ))
}

fn row(source: &SourceInfo) -> [String; 7] {
    [
        source.name.to_string(),
        source.kind.to_string(),
        source.connected.map_or("", |connected| if connected { "connected" } else { "away" }).into(),
        if source.first <= source.last { format!("{} to {}", source.first, source.last) } else { "none".into() },
        ByteSize(source.bytes).to_string(),
        source.last_append.map_or("never".into(), |time| time.to_string()),
        source.types.join(","),
    ]
}
