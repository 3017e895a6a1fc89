//! What a broker answers with: the same shapes over HTTP and the native protocol.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{EventType, Incarnation, SourceName, Timestamp, VersionId, input::InputError};

/// An advertised type.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TypeInfo {
    /// Its most recently advertised definition.
    #[serde(flatten)]
    pub event_type: EventType,
    /// That definition's version.
    pub version: VersionId,
    /// Every version that it has had, oldest first.
    pub versions: Vec<VersionId>,
    /// Who offers it.
    pub advertisements: Vec<AdvertisementInfo>,
    /// The advertised types that extend it directly, by name.
    pub subtypes: Vec<String>,
    /// The other versions on offer whose readers this definition would break.
    pub conflicts: Vec<TypeConflict>,
}

/// A version that is still on offer, and that its type's current definition does not merely add to.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TypeConflict {
    /// That version.
    pub version: VersionId,
    /// How the current definition differs.
    pub detail: String,
}

/// One offer of a type.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct AdvertisementInfo {
    /// The source that offers it; none if any publisher may use it.
    pub source: Option<SourceName>,
    /// The version offered.
    pub version: VersionId,
    /// A filter that all of the source's events of this type satisfy.
    #[serde(rename = "where")]
    pub predicate: Option<String>,
}

/// A source, as its home has it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SourceInfo {
    /// Its name.
    pub name: SourceName,
    /// What feeds it.
    pub kind: SourceKind,
    /// The broker that it appends to.
    pub home: SourceName,
    /// The other brokers that have a log of it, from its latest home back.
    pub holders: Vec<SourceName>,
    /// Whether its home answered. If not, nothing is known of its events or its adapter.
    pub available: bool,
    /// Whether its holders each numbered events of their own under this name.
    pub clash: bool,
    /// Its current numbering.
    pub incarnation: Incarnation,
    /// The sequence number of the oldest event kept; above `last` if none is.
    pub first: u64,
    /// The sequence number of its newest event.
    pub last: u64,
    /// When that event was appended.
    pub last_append: Option<Timestamp>,
    /// The size of its log on disk.
    pub bytes: u64,
    /// Whether a database's adapter is connected, or a pulled source takes messages.
    pub connected: Option<bool>,
    /// The types that it offers or has published.
    pub types: Vec<String>,
    /// What its home pulls its events from, if it does.
    #[serde(flatten)]
    #[doc(hidden)]
    pub pulled: Option<crate::intake::Info>,
}

/// What feeds a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SourceKind {
    /// A database, which numbers its own events.
    Database,
    /// Publishers that give no source name. The source has the broker's name.
    Broker,
    /// The view of this name.
    View,
    /// Publishers that give this name.
    #[serde(other)]
    Publisher,
}

/// The positions that a publish was given. Its events are on disk.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Receipt {
    /// The source that the events were appended to.
    pub source: SourceName,
    /// Its numbering.
    pub incarnation: Incarnation,
    /// The first event's sequence number.
    pub first: u64,
    /// How many events there were.
    pub count: u64,
    /// An earlier publish with the same idempotency key stored them, and this one stored nothing.
    pub duplicate: bool,
}

/// Why a broker refused a request.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{detail}")]
#[non_exhaustive]
pub struct Refusal {
    /// The kind of refusal.
    pub code: RefusalCode,
    /// What is wrong, and what to do.
    pub detail: String,
    /// The row of a publish that is wrong, from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub row: Option<u64>,
    /// The attribute of that row that is wrong.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attribute: Option<String>,
}

/// The kinds of [`Refusal`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RefusalCode {
    /// A definition, filter, event or argument is wrong.
    Invalid,
    /// There is no such type or source.
    NotFound,
    /// The request contradicts what the broker has.
    Conflict,
    /// The request is past a limit.
    TooLarge,
    /// Another live adapter holds the source.
    Held,
    /// The source's history is not the one that the broker holds.
    Forked,
    /// The broker is shutting down or cannot write. The same request may succeed later.
    Unavailable,
    /// The token is missing, expired or not genuine.
    Unauthorized,
    /// The token does not allow it.
    Forbidden,
    /// A kind from a newer broker.
    #[serde(other)]
    Other,
}

impl TypeInfo {
    /// Of a type that has one version, and no offers.
    #[doc(hidden)]
    pub fn new(event_type: EventType) -> Self {
        let (version, (advertisements, subtypes, conflicts)) = (event_type.version(), Default::default());
        Self { event_type, version, versions: vec![version], advertisements, subtypes, conflicts }
    }
}

impl TypeConflict {
    /// With `version`.
    #[doc(hidden)]
    pub fn new(version: VersionId, detail: String) -> Self {
        Self { version, detail }
    }
}

impl AdvertisementInfo {
    /// An offer of `version`.
    #[doc(hidden)]
    pub fn new(source: Option<SourceName>, version: VersionId, predicate: Option<String>) -> Self {
        Self { source, version, predicate }
    }
}

impl SourceInfo {
    /// Of a source whose home has not answered.
    #[doc(hidden)]
    pub fn new(
        name: SourceName,
        kind: SourceKind,
        home: SourceName,
        incarnation: Incarnation,
        types: Vec<String>,
    ) -> Self {
        Self {
            name,
            kind,
            home,
            holders: Vec::new(),
            available: false,
            clash: false,
            incarnation,
            first: 1,
            last: 0,
            last_append: None,
            bytes: 0,
            connected: None,
            types,
            pulled: None,
        }
    }
}

impl Receipt {
    /// For `count` events from `first` on.
    #[doc(hidden)]
    pub fn new(source: SourceName, incarnation: Incarnation, first: u64, count: u64, duplicate: bool) -> Self {
        Self { source, incarnation, first, count, duplicate }
    }
}

impl Refusal {
    /// A refusal that concerns no particular row.
    pub fn new(code: RefusalCode, detail: impl fmt::Display) -> Self {
        Self { code, detail: detail.to_string(), row: None, attribute: None }
    }
}

impl From<InputError> for Refusal {
    fn from(error: InputError) -> Self {
        let attribute = error.attribute().map(String::from);
        Self { row: error.row(), attribute, ..Self::new(RefusalCode::Invalid, error) }
    }
}

impl fmt::Display for SourceKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Database => "database",
            Self::Broker => "broker",
            Self::View => "view",
            Self::Publisher => "publisher",
        })
    }
}
