//! Text that must stay out of logs and listings.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a listing has in place of a secret.
const HIDDEN: &str = "***";

/// A password, key or token. It has no `Display`, and `Debug` leaves it out.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    /// The text itself.
    pub fn expose(&self) -> &str {
        &self.0
    }

    /// Whether this came from a listing, and so is no longer the secret.
    #[doc(hidden)]
    pub fn is_hidden(&self) -> bool {
        self.0.contains(HIDDEN)
    }

    /// What stands for any secret.
    #[doc(hidden)]
    pub fn hidden() -> Self {
        Self(HIDDEN.into())
    }

    /// What stands for a URL: all but its user, password and query.
    #[doc(hidden)]
    pub fn hidden_url(&self) -> Self {
        let Some((scheme, rest)) = self.0.split_once("://") else { return Self::hidden() };
        // The `?` may be in a password, or the `@` in a query.
        if rest.split_once('?').is_some_and(|(_, after)| after.contains('@')) {
            return Self(format!("{scheme}://{HIDDEN}"));
        }
        let (user, rest) =
            rest.rsplit_once('@').map_or((String::new(), rest), |(_, rest)| (format!("{HIDDEN}@"), rest));
        let (place, query) =
            rest.split_once('?').map_or((rest, String::new()), |(place, _)| (place, format!("?{HIDDEN}")));
        Self(format!("{scheme}://{user}{place}{query}"))
    }
}

impl<T: Into<String>> From<T> for Secret {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HIDDEN)
    }
}
