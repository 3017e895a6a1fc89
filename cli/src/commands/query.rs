//! `tidings query`: prints a query's result rows, one JSON object a line.

use bytesize::ByteSize;
use futures_util::StreamExt;
use tidings_client::{
    Effect, Notice, OnGap, Span, Start,
    views::{Answer, Definition, Row},
};

use crate::{
    BrokerArgs, Failure,
    output::{events, print},
    shutdown_signal, tell,
};

/// The most rows that are printed with one write.
const ROWS_AT_ONCE: usize = 1024;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    definition: DefinitionArgs,
    /// Go on after the answer of LATEST or BETWEEN, and print how it changes
    #[arg(long, env = "TIDINGS_FOLLOW", value_parser = clap::builder::BoolishValueParser::new())]
    follow: bool,
    #[command(flatten)]
    broker: BrokerArgs,
}

/// What a query and a view both take.
#[derive(clap::Args)]
pub struct DefinitionArgs {
    /// The query, such as "SELECT id FROM Order WHERE total > 100"
    // A file of SQL may begin with a comment.
    #[arg(allow_hyphen_values = true)]
    query: String,
    /// Where streams and windows start: now, start, latest or a time
    #[arg(long, env = "TIDINGS_FROM", default_value = "now")]
    from: Start,
    /// How long time windows wait for events that are out of order [default: 2s]
    #[arg(long, value_name = "DURATION", env = "TIDINGS_LATENESS")]
    lateness: Option<Span>,
    /// Stop when the state takes more memory than this, such as 4GiB [default: 1GiB]
    #[arg(long, value_name = "SIZE", env = "TIDINGS_MAX_STATE_BYTES")]
    max_state_bytes: Option<ByteSize>,
    /// What to do at events that are gone, or could not be carried
    #[arg(long, env = "TIDINGS_ON_GAP", default_value = "fail", value_parser = ["fail", "skip"])]
    on_gap: String,
}

impl From<DefinitionArgs> for Definition {
    fn from(DefinitionArgs { query, from, lateness, max_state_bytes, on_gap }: DefinitionArgs) -> Self {
        let mut definition = Self::new(query);
        (definition.from, definition.lateness) = (from, lateness);
        definition.max_state_bytes = max_state_bytes.map(|size| size.as_u64());
        definition.on_gap = if on_gap == "skip" { OnGap::Skip } else { OnGap::Fail };
        definition
    }
}

pub async fn run(Args { definition, follow, broker }: Args) -> Result<(), Failure> {
    let answers = broker.connect().await?.query(definition.into(), follow).await.map_err(Failure::client)?;
    if !answers.goes_on() {
        return print_all(answers).await;
    }
    let stop = shutdown_signal();
    tell("subscribed");
    print_all(answers.take_until(stop)).await
}

async fn print_all(answers: impl StreamExt<Item = Result<Answer, tidings_client::Error>>) -> Result<(), Failure> {
    let (mut batches, mut lines) = (std::pin::pin!(answers.ready_chunks(ROWS_AT_ONCE)), String::new());
    while let Some(batch) = batches.next().await {
        for answer in batch {
            if !matches!(answer, Ok(Answer::Row(_))) {
                print(std::mem::take(&mut lines).as_bytes())?;
            }
            match answer? {
                Answer::Row(row) => write(&row, &mut lines),
                Answer::Notice(ready @ Notice::Ready) => tell(ready),
                Answer::Notice(notice) => tell(format_args!("warning: {notice}")),
                Answer::Late(count) => tell(format_args!("warning: {} so far came too late", events(count))),
                _ => {}
            }
        }
        print(std::mem::take(&mut lines).as_bytes())?;
    }
    Ok(())
}

fn write(Row { json, effect, .. }: &Row, lines: &mut String) {
    let (mark, members) = match effect {
        Effect::Upsert => ("", json.as_str()),
        Effect::Retract => (r#"{"_removed":true,"#, json.strip_prefix('{').unwrap_or(json)),
        Effect::Reset => (r#"{"_removed":"all"}"#, ""),
    };
    lines.push_str(mark);
    // Only a json value has line breaks, and only between its tokens.
    lines.extend(members.split(['\n', '\r']));
    lines.push('\n');
}
