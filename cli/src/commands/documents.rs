//! `tidings documents`: lists and manages the network's active documents.

use std::path::PathBuf;

use bytesize::ByteSize;
use serde_json::Value;
use tidings_client::{
    OnGap, Span, Start,
    documents::{Definition, Info},
    views::State,
};

use crate::{
    BrokerArgs, Failure, input,
    output::{OutputArgs, lag},
    table::Table,
    tell,
};

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    broker: BrokerArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show a document's definition and how it is doing, or one instance's verdict
    Show {
        /// The document
        name: String,
        /// The key of an instance
        #[arg(allow_negative_numbers = true)]
        key: Option<String>,
    },
    /// Make a document, or replace its definition
    Create {
        /// The document, and the type of its verdicts and matches
        name: String,
        #[command(flatten)]
        definition: Box<DefinitionArgs>,
    },
    /// Remove a document with its instances, and withdraw its type
    Delete {
        /// The document
        name: String,
    },
}

#[derive(clap::Args)]
struct DefinitionArgs {
    /// The XML with its t:stream elements, or - for standard input
    file: PathBuf,
    // As a doc comment, the brackets would be read as a link.
    #[arg(help = r#"The XPath whose truth is the verdict, such as "/order[Payment][Shipment]""#)]
    #[arg(long, value_name = "XPATH", env = "TIDINGS_PATTERN", required_unless_present = "select")]
    pattern: Option<String>,
    /// The XPath whose values are the matches
    #[arg(long, value_name = "XPATH", env = "TIDINGS_SELECT")]
    select: Option<String>,
    /// Keep an instance for each key of this type
    #[arg(long, value_name = "TYPE", env = "TIDINGS_FOR_EACH")]
    for_each: Option<String>,
    /// Where the streams start, or the type of --for-each: now, start, latest or a time
    #[arg(long, env = "TIDINGS_FROM", default_value = "now")]
    from: Start,
    /// How long a finished instance's key and verdict are kept [default: 7d]
    #[arg(long, value_name = "DURATION", env = "TIDINGS_REMEMBER")]
    remember: Option<Span>,
    /// Stop when the state takes more memory than this, such as 4GiB [default: 1GiB]
    #[arg(long, value_name = "SIZE", env = "TIDINGS_MAX_STATE_BYTES")]
    max_state_bytes: Option<ByteSize>,
    /// What to do at events that are gone, or cannot be used
    #[arg(long, env = "TIDINGS_ON_GAP", default_value = "fail", value_parser = ["fail", "skip"])]
    on_gap: String,
}

impl DefinitionArgs {
    fn read(self) -> Result<Definition, Failure> {
        let mut definition = Definition::new(input::read_text(&self.file)?, "");
        (definition.pattern, definition.select, definition.for_each) = (self.pattern, self.select, self.for_each);
        (definition.from, definition.remember) = (self.from, self.remember);
        definition.max_state_bytes = self.max_state_bytes.map(|size| size.as_u64());
        definition.on_gap = if self.on_gap == "skip" { OnGap::Skip } else { OnGap::Fail };
        Ok(definition)
    }
}

pub async fn run(Args { action, output, broker }: Args) -> Result<(), Failure> {
    let client = broker.connect().await?;
    match action {
        None => {
            let infos = client.documents().await.map_err(Failure::client)?;
            output.print(&infos, || table(&infos))
        }
        Some(Action::Show { name, key: None }) => {
            let info = client.document(&name).await.map_err(Failure::client)?;
            output.print_members(&info)
        }
        Some(Action::Show { name, key: Some(key) }) => {
            let instance = client.document_instance(&name, &key).await.map_err(Failure::client)?;
            output.print_members(&instance)
        }
        Some(Action::Create { name, definition }) => {
            let info = client.put_document(&name, definition.read()?).await.map_err(Failure::client)?;
            output.print(&info, || table([&info]))
        }
        Some(Action::Delete { name }) => {
            client.delete_document(&name).await.map_err(Failure::client)?;
            tell(format_args!("deleted document {name:?}"));
            Ok(())
        }
    }
}

fn table<'a>(infos: impl IntoIterator<Item = &'a Info>) -> Vec<u8> {
    let header = ["DOCUMENT", "OWNER", "STATE", "VERDICT", "USEFUL STREAMS", "BYTES", "LAG", "LAST ERROR"];
    Table::whole(header, infos.into_iter().map(row))
}

fn row(Info { name, owner, status, summary, .. }: &Info) -> [String; 8] {
    let known = |text: String| if status.state == State::Unavailable { String::new() } else { text };
    let verdict = match summary.get("instances") {
        Some(counts) => format!("{} open, {} true, {} false", counts["open"], counts["true"], counts["false"]),
        None => summary.get("verdict").and_then(Value::as_str).unwrap_or_default().into(),
    };
    let streams = summary.get("streams").and_then(Value::as_array).into_iter().flatten();
    let useful: Vec<_> = streams.filter(|one| one["useful"] == true).filter_map(|one| one["id"].as_str()).collect();
    [
        name.clone(),
        owner.to_string(),
        format!("{:?}", status.state).to_lowercase(),
        verdict,
        useful.join(", "),
        known(status.state_bytes.to_string()),
        known(lag(status.lag_seconds)),
        status.last_error.clone().unwrap_or_default(),
    ]
}
