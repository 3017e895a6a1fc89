//! `tidings apply`: makes views, durable subscriptions and roles what a file says.
//!
//! The [`file`](mod@file) is held to its [`shape`], a broker checks all of it and plans the steps, and they are taken in turn.

mod file;
mod secrets;
mod shape;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::file::File;
use crate::{BrokerArgs, Failure, api, output::OutputArgs, table::Table, tell};

/// Each action, and what it is called once it is done.
const ACTIONS: [(&str, &str); 3] = [("create", "created"), ("change", "changed"), ("remove", "removed")];

#[derive(clap::Args)]
#[command(mut_arg("json", |json| json.help("Print the plan as JSON")))]
pub struct Args {
    /// A TOML file of views, subscriptions and roles, or - for standard input
    file: PathBuf,
    /// Check the file and print the plan, but change nothing
    #[arg(long, env = "TIDINGS_DRY_RUN", value_parser = clap::builder::BoolishValueParser::new())]
    dry_run: bool,
    /// Also remove what the file does not name, of each kind that it has a table for
    #[arg(long, env = "TIDINGS_PRUNE", value_parser = clap::builder::BoolishValueParser::new())]
    prune: bool,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    broker: BrokerArgs,
}

#[derive(Deserialize)]
struct Plan {
    steps: Vec<Step>,
    mistakes: Vec<Mistake>,
}

#[derive(Serialize, Deserialize)]
struct Step {
    action: String,
    kind: String,
    name: String,
    details: Vec<String>,
}

#[derive(Deserialize)]
struct Mistake {
    kind: String,
    name: String,
    member: Option<String>,
    detail: String,
}

pub async fn run(args: Args) -> Result<(), Failure> {
    let (file, mut wanted) = File::read(&args.file)?;
    wanted["prune"] = json!(args.prune);
    let client = args.broker.connect().await?;
    let Plan { steps, mistakes } =
        serde_json::from_slice(&api::request(&client, "POST", "/v1/plan", Some(&wanted)).await?)?;
    file.refuse(Vec::from_iter(mistakes.iter().map(|Mistake { kind, name, member, detail }| {
        (file.line_of(&format!("{kind}s"), name, member.as_deref()), format!("{kind} {name:?}: {detail}"))
    })))?;

    let row = |step: &Step| [step.action.clone(), step.kind.clone(), step.name.clone(), step.details.join("; ")];
    let table = || Table::whole(["ACTION", "KIND", "NAME", "DETAILS"], steps.iter().map(row));
    let shown = args.output.print(&steps, table);
    // A reader that leaves early, as `head` does, must not turn this into a success that changed nothing.
    shown.or_else(|failure| if let Failure::OutputClosed = failure { Ok(()) } else { Err(failure) })?;

    let changes: Vec<_> = steps.iter().filter(|step| step.action != "unchanged").collect();
    for (done, Step { action, kind, name, .. }) in changes.iter().enumerate().filter(|_| !args.dry_run) {
        let (path, definition) = (format!("/v1/{kind}s/{}", api::encoded(name)), &wanted[format!("{kind}s")][name]);
        let (method, body): (_, Option<&Value>) =
            if action == "remove" { ("DELETE", None) } else { ("PUT", Some(definition)) };
        api::request(&client, method, &path, body).await.inspect_err(|_| {
            let of = changes.len();
            tell(format_args!(
                "{done} of {of} steps are done, and {action} {kind} {name:?} failed; apply again to go on"
            ));
        })?;
    }
    let counts = ACTIONS.map(|(action, done)| {
        let count = changes.iter().filter(|step| step.action == action).count();
        if args.dry_run { format!("{count} to {action}") } else { format!("{count} {done}") }
    });
    let dry = if args.dry_run { "; this was a dry run" } else { "" };
    tell(format_args!("{}, {} unchanged{dry}", counts.join(", "), steps.len() - changes.len()));
    Ok(())
}
