//! The protocol between brokers. A message is the JSON head of a frame; events and gossip are its payload.

use std::sync::Arc;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;
use tidings_model::Refusal;

use super::{directory, membership};
use crate::{BrokerName, router};

/// What one broker says to another. One that does not parse may be from a newer broker, and is to be ignored.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Message(pub(super) Body);

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Body {
    Membership(membership::Message),
    Directory(directory::Message),
    Tree(router::Message),
    Call { id: u64, name: String, question: Json },
    Answer { id: u64, answer: Result<Json, Refusal> },
    // The sender has no link to `to`, and asks the receiver to pass this on as `Relayed`, or to say `Unreachable`.
    Relay { to: BrokerName, body: Box<Body> },
    Relayed { from: BrokerName, body: Box<Body> },
    Unreachable(BrokerName),
    // Tries a broken link, and is answered by `Here`.
    Knock,
    Here,
}

impl Message {
    /// Whether it is about who is alive. Such a message must never wait behind events.
    pub fn is_membership(&self) -> bool {
        matches!(self.0, Body::Membership(_))
    }

    /// Whether it belongs to the directory.
    pub fn is_directory(&self) -> bool {
        matches!(self.carried(), Body::Directory(_))
    }

    /// The router's message in it, relayed or not.
    pub fn tree(&self) -> Option<&router::Message> {
        match self.carried() {
            Body::Tree(message) => Some(message),
            _ => None,
        }
    }

    fn carried(&self) -> &Body {
        match &self.0 {
            Body::Relay { body, .. } | Body::Relayed { body, .. } => body,
            body => body,
        }
    }
}

/// JSON that the overlay carries without reading it. Cloning it is cheap, and so is comparing clones.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Json(Arc<RawValue>);

impl Json {
    /// Encodes `value`, whose maps must have keys that JSON can write.
    pub fn of(value: &impl Serialize) -> Self {
        Self(serde_json::value::to_raw_value(value).expect("messages have only text keys").into())
    }

    /// Decodes it.
    pub fn parse<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_str(self.text())
    }

    /// Its text.
    pub fn text(&self) -> &str {
        self.0.get()
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.text() == other.text()
    }
}

impl Eq for Json {}
