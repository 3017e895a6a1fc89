//! `tidings subscriptions`: lists and manages the network's durable subscriptions.

mod create;
mod letters;

use tidings_client::{
    Start,
    durable::{Info, State},
};

use self::letters::Chosen;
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
    /// Show one subscription's definition, and how it is doing
    Show(Named),
    /// Make a subscription, or replace its definition and keep its place
    Create(Box<create::Args>),
    /// Remove a subscription, with its dead letters
    Delete(Named),
    /// Stop handing out events; they are kept meanwhile
    Pause(Named),
    /// Hand out events again
    Resume(Named),
    /// Forget what is pending, and go on from another place
    Seek {
        /// The subscription
        name: String,
        /// now, start, latest, a time or a cursor
        to: Start,
    },
    /// List the events whose attempts have run out
    DeadLetters(Named),
    /// Make dead letters pending again
    Redrive(Chosen),
    /// Remove dead letters
    Discard(Chosen),
}

#[derive(clap::Args)]
struct Named {
    /// The subscription
    name: String,
}

pub async fn run(Args { action, output, broker }: Args) -> Result<(), Failure> {
    let client = broker.connect().await?;
    let info = match action {
        None => {
            let infos = client.durables().await.map_err(Failure::client)?;
            return output.print(&infos, || table(&infos));
        }
        Some(Action::Show(Named { name })) => {
            let info = client.durable(&name).info().await.map_err(Failure::client)?;
            return output.print_members(&info);
        }
        Some(Action::Delete(Named { name })) => {
            client.durable(&name).delete().await.map_err(Failure::client)?;
            tell(format_args!("deleted subscription {name:?}"));
            return Ok(());
        }
        Some(Action::DeadLetters(Named { name })) => return letters::list(&client.durable(&name), output.json).await,
        Some(Action::Redrive(chosen)) => {
            let count = client.durable(&chosen.name).redrive(chosen.choice()).await;
            return chosen.report("sent again", count, output.json);
        }
        Some(Action::Discard(chosen)) => {
            let count = client.durable(&chosen.name).discard(chosen.choice()).await;
            return chosen.report("discarded", count, output.json);
        }
        Some(Action::Create(args)) => client.durable(&args.name).put(args.definition()?).await,
        Some(Action::Pause(Named { name })) => client.durable(&name).pause().await,
        Some(Action::Resume(Named { name })) => client.durable(&name).resume().await,
        Some(Action::Seek { name, to }) => client.durable(&name).seek(to).await,
    };
    let info = info.map_err(Failure::client)?;
    output.print(&info, || table([&info]))
}

fn table<'a>(infos: impl IntoIterator<Item = &'a Info>) -> Vec<u8> {
    let header = ["SUBSCRIPTION", "TYPE", "OWNER", "STATE", "PENDING", "IN FLIGHT", "DEAD", "LAG", "LAST ERROR"];
    Table::whole(header, infos.into_iter().map(row))
}

fn row(Info { name, owner, clashes, definition, status, .. }: &Info) -> [String; 9] {
    let known = |text: String| if status.state == State::Unavailable { String::new() } else { text };
    [
        name.clone(),
        definition.as_ref().map_or(String::new(), |definition| definition.type_name.clone()),
        format!("{owner}{}", if clashes.is_empty() { "" } else { " (clash)" }),
        format!("{:?}", status.state).to_lowercase(),
        known(format!("{}{}", status.pending, if status.pending_exact { "" } else { "+" })),
        known(status.in_flight.to_string()),
        known(status.dead.to_string()),
        known(lag(status.lag_seconds)),
        status.last_error.clone().unwrap_or_default(),
    ]
}
