//! `tidings restore`: makes a data folder from a backup, or only checks the backup.

use std::{io::BufReader, path::PathBuf};

use tidings_broker::{Error, check_backup, restore_backup};

use super::backup::report;
use crate::{Failure, input};

#[derive(clap::Args)]
pub struct Args {
    /// The backup; - is standard input
    file: PathBuf,
    /// The folder to make, which must be missing or empty
    #[arg(long, value_name = "DIR", env = "TIDINGS_DATA", default_value = "./tidings-data")]
    data: PathBuf,
    /// Only check that the backup is whole and sound
    #[arg(long, env = "TIDINGS_CHECK", value_parser = clap::builder::BoolishValueParser::new())]
    check: bool,
}

/// It blocks, and nothing else runs meanwhile.
pub fn run(args: Args) -> Result<(), Failure> {
    let input = &mut BufReader::new(input::open(&args.file)?.0);
    let outcome = if args.check { check_backup(input) } else { restore_backup(input, &args.data) };
    let name = if args.file.as_os_str() == "-" { "standard input".into() } else { args.file.display().to_string() };
    let backup = outcome.map_err(|error| match error {
        Error::Backup(cause) => Failure::bad_input(format_args!("cannot use {name}: {cause}")),
        Error::NotEmpty(_) => Failure::bad_input(error),
        error => error.into(),
    })?;
    report(if args.check { "this is a sound backup of" } else { "restored" }, &backup);
    Ok(())
}
