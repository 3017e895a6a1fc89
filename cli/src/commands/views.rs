//! `tidings views`: lists and manages the network's views.

use tidings_client::views::{Info, State};

use super::query::DefinitionArgs;
use crate::{
    BrokerArgs, Failure,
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
    /// Show one view's definition, and how it is doing
    Show {
        /// The view
        name: String,
    },
    /// Make a view, or replace its definition
    Create {
        /// The view, and the type of its results
        name: String,
        #[command(flatten)]
        definition: Box<DefinitionArgs>,
    },
    /// Remove a view, retract its answer and withdraw its type
    Delete {
        /// The view
        name: String,
    },
}

pub async fn run(Args { action, output, broker }: Args) -> Result<(), Failure> {
    let client = broker.connect().await?;
    match action {
        None => {
            let infos = client.views().await.map_err(Failure::client)?;
            output.print(&infos, || table(&infos))
        }
        Some(Action::Show { name }) => {
            let info = client.view(&name).await.map_err(Failure::client)?;
            output.print_members(&info)
        }
        Some(Action::Create { name, definition }) => {
            let info = client.put_view(&name, (*definition).into()).await.map_err(Failure::client)?;
            output.print(&info, || table([&info]))
        }
        Some(Action::Delete { name }) => {
            client.delete_view(&name).await.map_err(Failure::client)?;
            tell(format_args!("deleted view {name:?}"));
            Ok(())
        }
    }
}

fn table<'a>(infos: impl IntoIterator<Item = &'a Info>) -> Vec<u8> {
    Table::whole(["VIEW", "OWNER", "STATE", "READY", "BYTES", "LATE", "LAG", "LAST ERROR"], infos.into_iter().map(row))
}

fn row(Info { name, owner, status, .. }: &Info) -> [String; 8] {
    let known = |text: String| if status.state == State::Unavailable { String::new() } else { text };
    [
        name.clone(),
        owner.to_string(),
        format!("{:?}", status.state).to_lowercase(),
        known(if status.ready { "yes" } else { "no" }.into()),
        known(status.state_bytes.to_string()),
        known(status.late.to_string()),
        known(lag(status.lag_seconds)),
        status.last_error.clone().unwrap_or_default(),
    ]
}
