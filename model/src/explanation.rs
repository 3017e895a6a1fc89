//! How a broker would serve a subscription: the same shapes over HTTP and the native protocol.

use serde::{Deserialize, Serialize};

use crate::SourceName;

/// The plan of a subscription, as one broker sees the network.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The type.
    #[serde(rename = "type")]
    pub type_name: String,
    /// The broker whose plan it is.
    pub broker: SourceName,
    /// The brokers that keep what is known of the type, nearest to its name first.
    pub rendezvous: Vec<SourceName>,
    /// The sources that are asked, by name.
    pub sources: Vec<ChosenSource>,
    /// Those that are not, by name.
    pub pruned: Vec<PrunedSource>,
    /// Those that have advertised the type, but have no log of it yet.
    pub without_log: Vec<SourceName>,
    /// Pairs of sources that are asked, and whose predicates allow both to have events of one key.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overlaps: Vec<[SourceName; 2]>,
}

/// A source that may have events which match.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ChosenSource {
    /// Its name.
    pub source: SourceName,
    /// The broker that it appends to.
    pub home: SourceName,
    /// The other brokers that have a log of it, from the latest back.
    pub earlier_holders: Vec<SourceName>,
    /// The home is not known to be down or to have left.
    pub reachable: bool,
    /// The brokers from this one to the home, both included. Empty if that is not reachable.
    pub route: Vec<SourceName>,
    /// The republisher that serves it in place of the home, and then the fallbacks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub republishers: Vec<SourceName>,
}

/// A source that has promised to have no event which matches.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PrunedSource {
    /// Its name.
    pub source: SourceName,
    /// Each of its events satisfies one of these, and all contradict the filter.
    pub predicates: Vec<String>,
}

impl Explanation {
    /// A plan without sources.
    #[doc(hidden)]
    pub fn new(type_name: String, broker: SourceName, rendezvous: Vec<SourceName>) -> Self {
        let (sources, pruned, without_log, overlaps) = Default::default();
        Self { type_name, broker, rendezvous, sources, pruned, without_log, overlaps }
    }
}

impl ChosenSource {
    /// One that only its home has, and that is not reachable.
    #[doc(hidden)]
    pub fn new(source: SourceName, home: SourceName) -> Self {
        Self {
            source,
            home,
            earlier_holders: Vec::new(),
            reachable: false,
            route: Vec::new(),
            republishers: Vec::new(),
        }
    }
}

impl PrunedSource {
    /// One whose `predicates` contradict the filter.
    #[doc(hidden)]
    pub fn new(source: SourceName, predicates: Vec<String>) -> Self {
        Self { source, predicates }
    }
}
