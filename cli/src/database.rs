//! The arguments by which commands find a database and say how to drain it.

use std::time::Duration;

use tidings_pg_adapter::{Config, Database};

use crate::Failure;

/// Where the database is.
#[derive(clap::Args)]
pub struct DatabaseArgs {
    /// The database, as psql takes it: a postgres:// URL, keyword=value pairs, a name, or '' for the PG* variables alone
    #[arg(long = "database", value_name = "URL", env = "TIDINGS_DATABASE", hide_env_values = true)]
    url: String,
}

/// How an adapter works.
#[derive(clap::Args)]
pub struct DrainArgs {
    /// Do not install or upgrade Tidings in the database first
    #[arg(long, env = "TIDINGS_NO_INSTALL", value_parser = clap::builder::BoolishValueParser::new())]
    no_install: bool,
    /// How long delivered events stay in the database, to refill a broker that has lost them
    #[arg(long, value_name = "TIME", env = "TIDINGS_GRACE", default_value = "10m", value_parser = humantime::parse_duration)]
    grace: Duration,
}

impl DatabaseArgs {
    pub fn database(&self) -> Result<Database, Failure> {
        parse(&self.url)
    }
}

impl DrainArgs {
    pub fn config(&self, database: Database, brokers: Vec<String>) -> Config {
        let mut config = Config::new(database, brokers);
        config.install = !self.no_install;
        config.grace = self.grace;
        config
    }
}

/// Reads a connection string. Were this left to clap, its error would quote the string, password and all.
pub fn parse(url: &str) -> Result<Database, Failure> {
    url.parse().map_err(Failure::bad_input)
}
