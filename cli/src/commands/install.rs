//! `tidings install`: puts the schema `tidings` into a database, or prints the script that does.

use std::io::Write;

use anyhow::Context;

use crate::{Failure, database, tell};

#[derive(clap::Args)]
pub struct Args {
    /// The database, as postgres://USER:PASSWORD@HOST:5432/NAME or as keyword=value pairs
    #[arg(
        long,
        value_name = "URL",
        env = "TIDINGS_DATABASE",
        hide_env_values = true,
        required_unless_present = "print"
    )]
    database: Option<String>,
    /// Write the SQL to standard output instead, for psql or a migration tool
    #[arg(long, env = "TIDINGS_PRINT", value_parser = clap::builder::BoolishValueParser::new())]
    print: bool,
}

pub async fn run(args: Args) -> Result<(), Failure> {
    let Some(url) = args.database.filter(|_| !args.print) else {
        return std::io::stdout().write_all(tidings_sql::install_script().as_bytes()).map_err(Failure::output);
    };
    let database = database::parse(&url)?;
    tidings_pg_adapter::install(&database).await.with_context(|| format!("cannot install in {database}"))?;
    tell(format_args!("Tidings is installed in {database}, at schema version {}", tidings_sql::SCHEMA_VERSION));
    Ok(())
}
