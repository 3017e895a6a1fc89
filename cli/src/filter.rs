//! The arguments by which a command takes a filter.

use std::path::PathBuf;

use tidings_model::filter::Filter;

use crate::{Failure, input};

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
        let text = self.filter_file.as_deref().map(input::read_text).transpose()?.or_else(|| self.filter.clone());
        text.as_deref().map(Filter::parse).transpose().map_err(Failure::bad_input)?;
        Ok(text)
    }
}
