//! `tidings doctor`: says what is wrong with Tidings in a database, and how to mend it.

use anyhow::{Context, anyhow};
use tidings_pg_adapter::Finding;

use crate::{Failure, database::DatabaseArgs, output::OutputArgs, tell};

#[derive(clap::Args)]
#[command(mut_arg("json", |json| json.help("Print the findings as a JSON object")))]
pub struct Args {
    #[command(flatten)]
    database: DatabaseArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub async fn run(args: Args) -> Result<(), Failure> {
    let database = args.database.database()?;
    let report = tidings_pg_adapter::examine(&database).await.with_context(|| format!("cannot examine {database}"))?;
    let printed = args.output.print(&report, || report.findings.iter().map(paragraph).collect::<String>().into());
    if !report.skipped.is_empty() {
        tell(format_args!("not checked, as only the installer's role may: {}", report.skipped.join(", ")));
    }
    // The status tells the health even to a script that does not read the findings.
    match report.findings.len() {
        0 => printed.map(|()| tell(format_args!("no problem found in {database}"))),
        1 => Err(anyhow!("{database} has 1 problem").into()),
        count => Err(anyhow!("{database} has {count} problems").into()),
    }
}

fn paragraph(Finding { check, problem, fix, .. }: &Finding) -> String {
    // Names and messages come from the database's users, and must not steer the terminal.
    let plain = |text: &str| text.replace(char::is_control, " ");
    format!("[{check}] {}\n  fix: {}\n", plain(problem), plain(fix))
}
