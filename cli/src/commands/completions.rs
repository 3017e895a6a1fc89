//! `tidings completions`: prints the script by which a shell completes commands and flags.

use clap::CommandFactory;
use clap_complete::Shell;

use crate::{Cli, Failure, output::print};

#[derive(clap::Args)]
pub struct Args {
    /// The shell
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub fn run(Args { shell }: Args) -> Result<(), Failure> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "tidings", &mut script);
    print(&script)
}
