//! `tidings subscriptions create`: a definition from flags.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use clap::builder::BoolishValueParser;
use tidings_client::{
    OnGap, Span, Start,
    durable::{Backoff, Definition, Ordered, Sink},
};

use crate::{Failure, commands::subscribe::either, filter::FilterArgs, input};

/// No more of a sink's file is read.
const SINK_FILE_BYTES: u64 = 1 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The subscription
    pub name: String,
    /// An advertised type
    #[arg(value_name = "TYPE")]
    type_name: String,
    #[command(flatten)]
    filter: FilterArgs,
    /// Where a new subscription starts: now, start, latest, a time or a cursor
    #[arg(long, env = "TIDINGS_FROM", default_value = "now")]
    from: Start,
    /// Which events wait for an earlier one
    #[arg(long, env = "TIDINGS_ORDERED", default_value = "key")]
    ordered: Order,
    /// How long a worker has to answer for an event [default: 30s]
    #[arg(long, value_name = "TIME", env = "TIDINGS_ACK_WAIT")]
    ack_wait: Option<Span>,
    /// After this many failed attempts an event becomes a dead letter [default: 10]
    #[arg(long, value_name = "N", env = "TIDINGS_MAX_ATTEMPTS")]
    max_attempts: Option<u32>,
    /// The first pause between attempts, which then doubles; or each pause, such as 1s,1m,1h [default: 1s]
    #[arg(long, value_name = "TIME", env = "TIDINGS_BACKOFF", value_delimiter = ',')]
    backoff: Vec<Span>,
    /// What to do when events have expired or are lost
    #[arg(long, env = "TIDINGS_ON_GAP", default_value = "fail", value_parser = either(("fail", OnGap::Fail), ("skip", OnGap::Skip)))]
    on_gap: OnGap,
    /// Accept a type that is not advertised yet
    #[arg(long, env = "TIDINGS_WAIT", value_parser = BoolishValueParser::new())]
    wait: bool,
    /// Send the events to the sink that this JSON file describes, or standard input (-)
    #[arg(long, value_name = "FILE", env = "TIDINGS_SINK_FILE")]
    sink_file: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Order {
    /// Those of one key in one source
    Key,
    /// Those of one source
    Source,
    /// None
    None,
}

impl Args {
    pub fn definition(&self) -> Result<Definition, Failure> {
        let mut definition = Definition::new(&self.type_name);
        (definition.filter, definition.from) = (self.filter.read()?, self.from.clone());
        (definition.on_gap, definition.wait) = (self.on_gap, self.wait);
        definition.ordered = match self.ordered {
            Order::Key => Ordered::Key,
            Order::Source => Ordered::Source,
            Order::None => Ordered::None,
        };
        definition.ack_wait = self.ack_wait.unwrap_or(definition.ack_wait);
        definition.max_attempts = self.max_attempts.unwrap_or(definition.max_attempts);
        definition.backoff = match self.backoff[..] {
            [] => Backoff::default(),
            [first] => Backoff::Doubling(first),
            _ => Backoff::Steps(self.backoff.clone()),
        };
        definition.sink = self.sink_file.as_deref().map(read_sink).transpose()?;
        Ok(definition)
    }
}

/// A sink has secrets, which an argument would show to every user of the machine.
fn read_sink(path: &Path) -> Result<Sink, Failure> {
    let mut text = String::new();
    input::open(path)?.0.take(SINK_FILE_BYTES).read_to_string(&mut text).map_err(|e| input::unreadable(path, &e))?;
    serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|cause| Failure::bad_input(format!("{} does not describe a sink: {cause}", path.display())))
}
