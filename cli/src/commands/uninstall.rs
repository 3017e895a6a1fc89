//! `tidings uninstall`: removes the schema `tidings` from a database, with every rule and trigger.

use anyhow::Context;

use crate::{Failure, database::DatabaseArgs, tell};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    database: DatabaseArgs,
    /// Go ahead even if events have not been delivered, and lose them
    #[arg(long, env = "TIDINGS_FORCE", value_parser = clap::builder::BoolishValueParser::new())]
    force: bool,
}

pub async fn run(args: Args) -> Result<(), Failure> {
    let database = args.database.database()?;
    tidings_pg_adapter::uninstall(&database, args.force)
        .await
        .with_context(|| format!("cannot uninstall from {database}"))?;
    tell(format_args!("nothing of Tidings is left in {database}"));
    Ok(())
}
