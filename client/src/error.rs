//! What can go wrong, and which of it is worth another try.

use std::io;

use tidings_model::{Notice, Position, Refusal, RefusalCode, SourceName, SourceNameError};

/// An error of the client.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A broker's URL cannot be used.
    #[error("{0}; write it like http://127.0.0.1:8433")]
    Url(String),
    /// No broker could be reached.
    #[error("cannot reach a broker at {address}: {cause}")]
    #[non_exhaustive]
    Connect {
        /// The last address tried.
        address: String,
        /// Why that failed.
        cause: io::Error,
    },
    /// A broker has no TLS, or its certificate is not trusted.
    #[error("cannot use TLS with the broker at {address}: {cause}")]
    #[non_exhaustive]
    Tls {
        /// The last address tried.
        address: String,
        /// What is wrong.
        cause: String,
    },
    /// A token or a file of the [options](crate::Options) cannot be used.
    #[error("{0}")]
    Setting(String),
    /// The function that [supplies tokens](crate::Options::token_from) failed.
    #[error("cannot get a token: {0}")]
    Token(Box<dyn std::error::Error + Send + Sync>),
    /// The connection ended before the answer came, so the request may or may not have been carried out.
    #[error("the connection to the broker was lost")]
    Disconnected,
    /// The broker could not serve the request for as long as it was tried, as when the home of its source is down, or
    /// refused the connection or the right for a further try. An earlier try may or may not have been carried out.
    #[error("{0}")]
    Unavailable(Refusal),
    /// The broker said something that this client does not understand.
    #[error("the broker broke the protocol: {0}")]
    Protocol(String),
    /// The request was refused, and nothing was stored.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// A subscription met a gap or an error. It goes on unless the notice [is fatal](Notice::is_fatal).
    #[error("{0}")]
    Stream(Notice),
    /// A value could not be written as JSON.
    #[error("cannot write an event as JSON: {0}")]
    Serialize(serde_json::Error),
    /// An event does not fit the subscriber's Rust type. The subscription goes on after it.
    #[error("event {} of source {origin} does not fit the subscriber's type: {cause}", position.sequence)]
    #[non_exhaustive]
    Deserialize {
        /// The event's source.
        origin: SourceName,
        /// Its position.
        position: Position,
        /// What does not fit.
        cause: serde_json::Error,
    },
}

impl Error {
    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Connect { .. } | Self::Token(_) | Self::Disconnected)
            || self.code() == Some(RefusalCode::Unavailable)
    }

    /// The kind of refusal, if this is one.
    pub fn code(&self) -> Option<RefusalCode> {
        match self {
            Self::Refused(refusal) | Self::Unavailable(refusal) => Some(refusal.code),
            _ => None,
        }
    }

    /// The same error of a request, for another of its callers. Of a cause that cannot be copied, the text is kept.
    pub(crate) fn again(&self) -> Self {
        match self {
            Self::Connect { address, cause } => {
                Self::Connect { address: address.clone(), cause: io::Error::new(cause.kind(), cause.to_string()) }
            }
            Self::Tls { address, cause } => Self::Tls { address: address.clone(), cause: cause.clone() },
            Self::Setting(text) => Self::Setting(text.clone()),
            Self::Token(cause) => Self::Token(cause.to_string().into()),
            Self::Disconnected => Self::Disconnected,
            Self::Unavailable(refusal) => Self::Unavailable(refusal.clone()),
            Self::Refused(refusal) => Self::Refused(refusal.clone()),
            Self::Protocol(text) => Self::Protocol(text.clone()),
            other => Self::Protocol(other.to_string()),
        }
    }

    pub(crate) fn unexpected() -> Self {
        Self::Protocol("an answer does not fit its request".into())
    }
}

impl From<SourceNameError> for Error {
    fn from(error: SourceNameError) -> Self {
        Refusal::new(RefusalCode::Invalid, error).into()
    }
}
