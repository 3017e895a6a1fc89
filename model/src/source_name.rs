//! The name of a source. It is checked once, so it is safe in a cursor, a header or a line of a log.

use std::{borrow::Borrow, fmt, ops::Deref, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::serde_text::serde_as_text;

/// From 1 to 255 bytes of text without control characters. Cloning it is cheap.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct SourceName(Arc<str>);

/// Text that cannot name a source.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} cannot name a source: a name has 1 to 255 bytes and no control characters")]
pub struct SourceNameError(String);

impl FromStr for SourceName {
    type Err = SourceNameError;

    fn from_str(text: &str) -> Result<Self, SourceNameError> {
        if text.is_empty() || text.len() > 255 || text.chars().any(char::is_control) {
            return Err(SourceNameError(text.chars().take(64).collect()));
        }
        Ok(Self(text.into()))
    }
}

impl Deref for SourceName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for SourceName {
    fn borrow(&self) -> &str {
        self
    }
}

impl PartialEq<&str> for SourceName {
    fn eq(&self, other: &&str) -> bool {
        **self == **other
    }
}

impl fmt::Display for SourceName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self)
    }
}

serde_as_text!(SourceName);
