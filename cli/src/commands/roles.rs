//! `tidings roles`: lists and manages the network's roles.

use std::path::PathBuf;

use serde_json::Value;
use tidings_model::suggest;

use crate::{
    BrokerArgs, Failure,
    api::{encoded, request},
    input,
    output::{OutputArgs, print_json},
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
    /// Print one role as JSON, which can be edited and put back
    Show {
        /// The role
        name: String,
    },
    /// Make a role, or replace it
    Put {
        /// The role
        name: String,
        /// Its definition as JSON; - is standard input
        file: PathBuf,
    },
    /// Remove a role, and end the streams that rest on it
    Delete {
        /// The role
        name: String,
    },
}

pub async fn run(Args { action, output, broker }: Args) -> Result<(), Failure> {
    let (client, path) = (broker.connect().await?, |name: &str| format!("/v1/roles/{}", encoded(name)));
    let ask = async |method: &str, path: &str, body: Option<&Value>| -> Result<Value, Failure> {
        Ok(serde_json::from_slice(&request(&client, method, path, body).await?)?)
    };
    match action {
        None => {
            let roles = &ask("GET", "/v1/roles", None).await?["roles"];
            let header = ["ROLE", "ADVERTISE", "PUBLISH", "SUBSCRIBE", "SUBSCRIPTIONS", "MONITOR"];
            output.print(roles, || Table::whole(header, items(roles).map(row)))
        }
        Some(Action::Show { name }) => print_json(&ask("GET", &path(&name), None).await?),
        Some(Action::Put { name, file }) => {
            let bytes = input::read_request(&file)?;
            let role: Value = serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes))
                .map_err(|error| Failure::bad_input(format_args!("the role is not JSON in UTF-8: {error}")))?;
            let stored = ask("PUT", &path(&name), Some(&role)).await?;
            tell(format_args!("stored role {name:?}"));
            if let Ok(types) = client.types().await {
                let known = || types.iter().map(|info| info.event_type.name());
                let granted = items(&stored["subscribe"]).filter_map(|grant| grant["type"].as_str());
                for unknown in granted.filter(|name| *name != "*" && !known().any(|known| known == *name)) {
                    let hint = suggest(unknown, known()).map(|name| format!("; did you mean {name}?"));
                    let hint = hint.unwrap_or_default();
                    tell(format_args!("nobody advertises type {unknown:?} yet, so its grant was not checked{hint}"));
                }
            }
            if output.json { print_json(&stored) } else { Ok(()) }
        }
        Some(Action::Delete { name }) => {
            request(&client, "DELETE", &path(&name), None).await?;
            tell(format_args!("deleted role {name:?}"));
            Ok(())
        }
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn row(role: &Value) -> [String; 6] {
    let right = |right: &Value| {
        let name = right.get("type").unwrap_or(right).as_str().unwrap_or_default();
        match right["source"].as_str() {
            Some(source) => format!("{name} as {source}"),
            None if right.get("where").or(right.get("attributes")).is_some() => format!("some of {name}"),
            None => name.into(),
        }
    };
    let list = |member: &str| items(&role[member]).map(right).collect::<Vec<_>>().join(", ");
    let (name, monitor) = (role["name"].as_str().unwrap_or_default(), if role["monitor"] == true { "yes" } else { "" });
    [name.into(), list("advertise"), list("publish"), list("subscribe"), list("subscriptions"), monitor.into()]
}
