//! The arguments by which a command takes a filter.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use tidings_model::filter::Filter;

use crate::{Failure, input};

/// No more of a filter's file is read. It is well past the longest filter, so what is cut short is refused.
const FILTER_FILE_BYTES: u64 = 16 << 20;

/// A filter, or where to find it.
#[derive(clap::Args)]
pub struct FilterArgs {
    /// Only the events that this SQL condition selects, such as "total > 100 AND region = 'EU'"
    #[arg(long, env = "TIDINGS_FILTER", allow_hyphen_values = true)]
    filter: Option<String>,
    /// Take the filter from this file, or from standard input (-)
    #[arg(long, value_name = "FILE", env = "TIDINGS_FILTER_FILE", conflicts_with = "filter")]
    filter_file: Option<PathBuf>,
}

impl FilterArgs {
    /// The filter's text, once its syntax is checked.
    pub fn read(&self) -> Result<Option<String>, Failure> {
        let text = self.filter_file.as_deref().map(read_file).transpose()?.or_else(|| self.filter.clone());
        text.as_deref().map(Filter::parse).transpose().map_err(Failure::bad_input)?;
        Ok(text)
    }
}

fn read_file(path: &Path) -> Result<String, Failure> {
    let mut text = String::new();
    let mut file = input::open(path)?.0.take(FILTER_FILE_BYTES);
    file.read_to_string(&mut text).map_err(|error| input::unreadable(path, &error))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}
