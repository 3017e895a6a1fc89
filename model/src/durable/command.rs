//! What is asked of a durable subscription, and what it answers.

use std::{collections::HashSet, fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::Definition;
use crate::{
    EventId, EventRef, EventType, Incarnation, Notice, Position, SourceName, Span, Start, Timestamp,
    record::{self, MalformedRecord},
    serde_text::serde_as_text,
};

/// The most messages in one pull, and the most that one command may name.
pub const MAX_MESSAGES: usize = 10_000;

/// A request to one subscription. Each may be sent again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    /// Makes or changes it. Answered by [`Reply::Info`] or [`Reply::Created`].
    Put(Box<Definition>),
    /// Like [`Self::Put`], but one that exists stays as it is.
    Join(Box<Definition>),
    /// Answered by [`Reply::Info`].
    Get,
    /// Answered by [`Reply::Done`].
    Delete,
    /// Answered by [`Reply::Pulled`], as soon as there is a message or once `wait` is over.
    Pull {
        /// The most messages wanted.
        max: u32,
        /// How long to wait for the first.
        wait: Span,
    },
    /// These are done with. Answered by [`Reply::Settled`] once that is on disk.
    Ack(Vec<Ack>),
    /// These need more time. Answered by [`Reply::Settled`].
    Extend {
        /// The messages.
        acks: Vec<Ack>,
        /// How long from now; by default the subscription's `ack_wait`.
        by: Option<Span>,
    },
    /// These attempts have failed. Answered by [`Reply::Settled`].
    Nack {
        /// The messages.
        acks: Vec<Ack>,
        /// The pause before the next attempt; by default the subscription's backoff.
        delay: Option<Span>,
        /// What went wrong.
        reason: Option<String>,
    },
    /// These were not tried, so the attempts do not count. Answered by [`Reply::Settled`].
    Release(Vec<Ack>),
    /// Forgets what is pending, and goes on from here. Answered by [`Reply::Info`].
    Seek(Start),
    /// Stops handing out messages, or goes on. Answered by [`Reply::Info`].
    Pause(bool),
    /// Answered by [`Reply::DeadLetters`].
    DeadLetters {
        /// The `next` of the page before.
        after: Option<u64>,
        /// The most wanted.
        limit: u32,
    },
    /// Makes dead letters pending again. Answered by [`Reply::Count`].
    Redrive(Choice),
    /// Removes dead letters. Answered by [`Reply::Count`].
    Discard(Choice),
}

/// The answer to a [`Command`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// It was carried out.
    Done,
    /// The subscription as it stands.
    Info(Box<Info>),
    /// The same, for one that was just made.
    Created(Box<Info>),
    /// The payload has the messages' records.
    Pulled(Pulled),
    /// What became of the messages named.
    Settled(Settled),
    /// A page, oldest first. The payload has the record of each letter that was tried.
    DeadLetters {
        /// The letters.
        letters: Vec<DeadLetter>,
        /// The versions that their records name.
        versions: Vec<EventType>,
        /// Where the next page begins, if there is one.
        next: Option<u64>,
    },
    /// How many dead letters it concerned.
    Count(u64),
}

/// Some dead letters.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Choice {
    /// Every one.
    All,
    /// Those with these ids.
    Ids(Vec<EventId>),
}

/// A durable subscription as it stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Info {
    /// Its name.
    pub name: String,
    /// The broker that it belongs to.
    pub owner: SourceName,
    /// The other brokers that have one of the same name.
    pub clashes: Vec<SourceName>,
    /// Its definition, without secrets; none if its owner did not answer.
    #[serde(flatten)]
    pub definition: Option<Definition>,
    /// How it is doing.
    #[serde(flatten)]
    pub status: Status,
}

/// How a durable subscription is doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Status {
    /// Whether it hands out events.
    pub state: State,
    /// The events that it selects and that are neither acknowledged nor dead.
    pub pending: u64,
    /// False if there may be more than could be counted in a second.
    pub pending_exact: bool,
    /// Those of them that a worker or the sink has now.
    pub in_flight: u64,
    /// Its dead letters.
    pub dead: u64,
    /// The age of its oldest pending event.
    pub lag_seconds: f64,
    /// What last went wrong.
    pub last_error: Option<String>,
}

/// Whether a durable subscription hands out events.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum State {
    /// It does.
    Active,
    /// It was paused, or its sink is down.
    Paused,
    /// It reads no further, because of a gap, a filter that no longer fits, or a limit.
    Stopped,
    /// Its owner does not answer.
    #[default]
    #[serde(other)]
    Unavailable,
}

/// What became of the messages that a command named.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Settled {
    /// For how many the command took effect.
    pub count: u64,
    /// The others. The subscription has been moved since, or the attempt was over already.
    pub stale: Vec<Ack>,
}

/// An event that could not be delivered, or a gap that was skipped.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct DeadLetter {
    /// The event's id.
    pub id: EventId,
    /// Its source.
    pub source: SourceName,
    /// Its place there.
    #[serde(flatten)]
    pub position: Position,
    /// How often it was tried. With none, there is no event to send again.
    pub attempts: u32,
    /// Why the last attempt failed.
    pub reason: String,
    /// When it was given up.
    pub time: Timestamp,
}

/// What a pull gives, besides its records.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pulled {
    /// It changes when the subscription is made or moved.
    pub generation: u32,
    /// What the records have in common, in their order.
    pub runs: Vec<Run>,
    /// The versions that they name.
    pub versions: Vec<EventType>,
    /// What the subscription has been told since the last pull.
    pub notices: Vec<Notice>,
    /// How long a worker has to answer for the messages.
    pub ack_wait: Span,
}

/// Consecutive messages of a pull.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// Their source.
    pub source: SourceName,
    /// Its numbering.
    pub incarnation: Incarnation,
    /// Which attempt this is at each, from 1.
    pub attempt: u32,
    /// How many there are.
    pub count: usize,
}

/// Names one attempt at one event. It outlasts a restart of the broker.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Ack {
    #[doc(hidden)]
    pub generation: u32,
    #[doc(hidden)]
    pub position: Position,
    /// The end of the event's id, which tells two events apart that a restored broker gave one position.
    #[doc(hidden)]
    pub check: u32,
    #[doc(hidden)]
    pub attempt: u32,
}

/// Text that no pull gave.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not the `ack` of a message")]
pub struct AckError(String);

impl Info {
    /// One whose owner has said nothing yet.
    #[doc(hidden)]
    pub fn new(name: &str, owner: SourceName) -> Self {
        Self { name: name.into(), owner, clashes: Vec::new(), definition: None, status: Status::default() }
    }
}

impl Choice {
    /// The ids, unless it is every one.
    #[doc(hidden)]
    pub fn into_ids(self) -> Option<HashSet<EventId>> {
        match self {
            Self::All => None,
            Self::Ids(ids) => Some(ids.into_iter().collect()),
        }
    }
}

impl DeadLetter {
    /// One that is given up now.
    #[doc(hidden)]
    pub fn new(id: EventId, source: SourceName, position: Position, attempts: u32, reason: String) -> Self {
        Self { id, source, position, attempts, reason, time: Timestamp::now() }
    }
}

impl Pulled {
    /// Each message of the payload `records`, with its source.
    pub fn messages<'a>(
        &'a self,
        records: &'a [u8],
    ) -> impl Iterator<Item = Result<(Ack, &'a SourceName, EventRef<'a>), MalformedRecord>> {
        let runs = self.runs.iter().flat_map(|run| std::iter::repeat_n(run, run.count));
        runs.zip(record::records(records)).map(|(run, record)| {
            let (record, _) = record?;
            let version = self.versions.iter().find(|one| one.version() == record.version).ok_or(MalformedRecord)?;
            let event = EventRef::new(&run.source, run.incarnation, version, &record);
            let Self { generation, .. } = *self;
            let ack = Ack { generation, position: event.position, check: event.id.0 as u32, attempt: run.attempt };
            Ok((ack, &run.source, event))
        })
    }
}

impl fmt::Display for Ack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { generation, position: Position { incarnation, sequence }, check, attempt } = self;
        write!(f, "{generation:x}-{:x}-{sequence:x}-{check:x}-{attempt:x}", incarnation.0)
    }
}

impl FromStr for Ack {
    type Err = AckError;

    fn from_str(text: &str) -> Result<Self, AckError> {
        let mut parts = text.split('-').map(|part| u64::from_str_radix(part, 16).ok());
        let mut read = || {
            let mut next = || parts.next().flatten();
            let (generation, incarnation) = (next()?.try_into().ok()?, Incarnation(next()?));
            let position = Position { incarnation, sequence: next().filter(|sequence| *sequence > 0)? };
            let ack = Self { generation, position, check: next()?.try_into().ok()?, attempt: next()?.try_into().ok()? };
            parts.next().is_none().then_some(ack)
        };
        read().ok_or_else(|| AckError(text.chars().take(64).collect()))
    }
}

serde_as_text!(Ack);
