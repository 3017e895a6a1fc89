//! `tidings sources`: lists the network's sources.

use bytesize::ByteSize;
use tidings_model::{
    SourceInfo,
    intake::{Info, Origin, State},
};

use crate::{BrokerArgs, Failure, output::OutputArgs, table::Table};

#[derive(clap::Args)]
#[command(mut_arg("json", |json| json.help("Print a JSON array")))]
pub struct Args {
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    broker: BrokerArgs,
}

pub async fn run(args: Args) -> Result<(), Failure> {
    let sources = args.broker.connect().await?.sources().await.map_err(Failure::client)?;
    let header = ["SOURCE", "KIND", "HOME", "ALSO AT", "ADAPTER", "EVENTS KEPT", "SIZE", "LAST APPEND", "TYPES"];
    args.output.print(&sources, || Table::whole(header, sources.iter().map(row)))
}

fn row(source: &SourceInfo) -> [String; 9] {
    let noted = |text: String, applies: bool, note: &str| if applies { format!("{text} ({note})") } else { text };
    let known = |text: String| if source.available { text } else { String::new() };
    let adapter = source.connected.map_or("", |connected| if connected { "connected" } else { "away" });
    [
        source.name.to_string(),
        match source.pulled.as_ref().map(|pulled| &pulled.definition.origin) {
            Some(Origin::Amqp { .. }) => "rabbitmq".into(),
            Some(Origin::Http { .. }) => "http".into(),
            Some(Origin::Sse { .. }) => "sse".into(),
            None => source.kind.to_string(),
        },
        noted(source.home.to_string(), !source.available, "unavailable"),
        noted(source.holders.iter().map(|holder| &**holder).collect::<Vec<_>>().join(","), source.clash, "clash"),
        source.pulled.as_ref().map_or(adapter.into(), progress),
        known(if source.first <= source.last { format!("{} to {}", source.first, source.last) } else { "none".into() }),
        known(ByteSize(source.bytes).to_string()),
        known(source.last_append.map_or("never".into(), |time| time.to_string())),
        source.types.join(","),
    ]
}

fn progress(Info { status, .. }: &Info) -> String {
    let state = match status.state {
        State::Connecting => "connecting",
        State::Active => "active",
        State::Idle => "idle",
        State::Stopped => "stopped",
    };
    if status.dead > 0 { format!("{state} ({} dead)", status.dead) } else { state.into() }
}
