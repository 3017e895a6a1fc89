//! The `tidings` command. Data goes to standard output, and everything else to standard error.

mod api;
mod commands;
mod connection;
mod database;
mod failure;
mod filter;
#[cfg(target_os = "linux")]
mod huge_pages;
mod input;
mod logging;
mod output;
mod provider;
mod secret;
mod signal;
mod table;

use std::process::ExitCode;

use clap::{Parser, Subcommand};
use tokio::runtime;

use crate::{
    connection::BrokerArgs,
    failure::Failure,
    logging::{LogArgs, tell},
    signal::shutdown_signal,
};

/// A large matcher is many small allocations that are read at random. This allocator makes them sooner than the system's,
/// and can put them on huge pages.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Typed events from PostgreSQL, delivered once and in order
#[derive(Parser)]
#[command(name = "tidings", version, after_help = "Exit status: 0 done, 1 failed, 2 bad usage or input.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    log: LogArgs,
}

#[derive(Subcommand)]
enum Command {
    /// Try Tidings on a private PostgreSQL with a small shop
    Demo(commands::demo::Args),
    /// Install or upgrade Tidings in a database
    Install(commands::install::Args),
    /// Remove Tidings from a database, with its rules
    Uninstall(commands::uninstall::Args),
    /// Find what is wrong with Tidings in a database, and say how to mend it
    Doctor(commands::doctor::Args),
    /// Run a broker, and an adapter for each database
    Broker(Box<commands::broker::Args>),
    /// Drain a database's events to a broker
    Adapter(commands::adapter::Args),
    /// Ask a broker whether it is ready; the exit status says
    Health(commands::health::Args),
    /// Write a backup of a running broker
    Backup(commands::backup::Args),
    /// Make a broker's data folder from a backup
    Restore(commands::restore::Args),
    /// Define a type of event, or withdraw one
    Advertise(commands::advertise::Args),
    /// Publish events from JSON, CSV or XML
    Publish(commands::publish::Args),
    /// Print the events of a type, one a line
    Subscribe(commands::subscribe::Args),
    /// List and manage durable subscriptions
    Subscriptions(commands::subscriptions::Args),
    /// Print the result rows of a query, once or as they come
    Query(commands::query::Args),
    /// List and manage views
    Views(commands::views::Args),
    /// List and manage active documents
    Documents(commands::documents::Args),
    /// Show which sources a subscription would ask, and by which routes
    Explain(commands::explain::Args),
    /// Say what became of some events at each durable subscription
    Trace(commands::trace::Args),
    /// Make views, subscriptions and roles what a TOML file says
    Apply(commands::apply::Args),
    /// List the advertised types
    Types(commands::types::Args),
    /// List the network's sources
    Sources(commands::sources::Args),
    /// Show, replace or remove a source's RDF metadata
    Metadata(commands::metadata::Args),
    /// Query or update metadata with SPARQL
    Sparql(commands::sparql::Args),
    /// List and manage the roles that tokens have
    Roles(commands::roles::Args),
    /// Make a token from a network's secret
    Token(commands::token::Args),
    /// List the brokers of a network, and one broker's links
    Network(commands::network::Args),
    /// Print the script by which a shell completes commands and flags
    Completions(commands::completions::Args),
}

impl Command {
    fn runtime(&self) -> runtime::Builder {
        match self {
            // Its work is one chain of messages, which would wait for a thread to wake at every link.
            Self::Adapter(_) => runtime::Builder::new_current_thread(),
            _ => runtime::Builder::new_multi_thread(),
        }
    }

    async fn run(self) -> Result<(), Failure> {
        match self {
            Self::Demo(args) => commands::demo::run(args).await,
            Self::Install(args) => commands::install::run(args).await,
            Self::Uninstall(args) => commands::uninstall::run(args).await,
            Self::Doctor(args) => commands::doctor::run(args).await,
            Self::Broker(args) => commands::broker::run(*args).await,
            Self::Adapter(args) => commands::adapter::run(args).await,
            Self::Health(args) => commands::health::run(args).await,
            Self::Backup(args) => commands::backup::run(args).await,
            Self::Restore(args) => commands::restore::run(args),
            Self::Advertise(args) => commands::advertise::run(args).await,
            Self::Publish(args) => commands::publish::run(args).await,
            Self::Subscribe(args) => commands::subscribe::run(args).await,
            Self::Subscriptions(args) => commands::subscriptions::run(args).await,
            Self::Query(args) => commands::query::run(args).await,
            Self::Views(args) => commands::views::run(args).await,
            Self::Documents(args) => commands::documents::run(args).await,
            Self::Explain(args) => commands::explain::run(args).await,
            Self::Trace(args) => commands::trace::run(args).await,
            Self::Apply(args) => commands::apply::run(args).await,
            Self::Completions(args) => commands::completions::run(args),
            Self::Types(args) => commands::types::run(args).await,
            Self::Roles(args) => commands::roles::run(args).await,
            Self::Token(args) => commands::token::run(args),
            Self::Network(args) => commands::network::run(args).await,
            Self::Sources(args) => commands::sources::run(args).await,
            Self::Metadata(args) => commands::metadata::run(args).await,
            Self::Sparql(args) => commands::sparql::run(args).await,
        }
    }
}

fn main() -> ExitCode {
    #[cfg(target_os = "linux")]
    let huge_pages = huge_pages::postpone();
    let cli = Cli::parse();
    cli.log.start();
    let outcome = cli.command.runtime().enable_all().build().map_err(Failure::from).and_then(|runtime| {
        #[cfg(target_os = "linux")]
        runtime.spawn(huge_pages);
        let outcome = runtime.block_on(cli.command.run());
        // A thread that waits on standard input must not keep the process alive.
        runtime.shutdown_background();
        outcome
    });
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}
