//! What a broker says of its network: the same shapes over HTTP and the native protocol.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::SourceName;

/// One broker's view of its network.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NetworkInfo {
    /// The broker whose view it is.
    pub name: SourceName,
    /// The brokers by name, itself included. One that has gone stays listed for a day.
    pub brokers: Vec<BrokerInfo>,
    /// Its own links, by peer: those that are open, and those that have carried events.
    pub links: Vec<LinkInfo>,
}

/// A member of a network.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct BrokerInfo {
    /// Its name.
    pub name: SourceName,
    /// Where other brokers reach it; empty for a lone broker that listens on every address.
    pub url: String,
    /// Whether it is there.
    pub state: BrokerState,
}

/// What is believed of a member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum BrokerState {
    /// It answers.
    Alive,
    /// It has missed a probe, and is still routed to.
    Suspect,
    /// It said that it was going.
    Left,
    /// It has stopped answering.
    #[serde(other)]
    Down,
}

/// The traffic between a broker and one peer, since the broker started.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LinkInfo {
    /// The other broker.
    pub peer: SourceName,
    /// Whether the two are connected now.
    pub open: bool,
    /// Events sent to the peer, live or from the log.
    pub events_sent: u64,
    /// Events received from it.
    pub events_received: u64,
}

impl NetworkInfo {
    /// The view of the broker `name`.
    #[doc(hidden)]
    pub fn new(name: SourceName, brokers: Vec<BrokerInfo>, links: Vec<LinkInfo>) -> Self {
        Self { name, brokers, links }
    }
}

impl BrokerInfo {
    /// Of the broker `name`.
    #[doc(hidden)]
    pub fn new(name: SourceName, url: String, state: BrokerState) -> Self {
        Self { name, url, state }
    }
}

impl LinkInfo {
    /// Of the link to `peer`.
    #[doc(hidden)]
    pub fn new(peer: SourceName, open: bool, events_sent: u64, events_received: u64) -> Self {
        Self { peer, open, events_sent, events_received }
    }
}

impl fmt::Display for BrokerState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Alive => "alive",
            Self::Suspect => "suspect",
            Self::Left => "left",
            Self::Down => "down",
        })
    }
}
