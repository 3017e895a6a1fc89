//! What a durable subscription selects, and how it hands that out.

use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, de};

use super::Sink;
use crate::{OnGap, Refusal, RefusalCode, Span, Start};

/// The longest that a worker may hold a message at a time, or that a message may be delayed.
const MAX_WAIT: Duration = Duration::from_secs(7 * 24 * 3600);
/// Doubling pauses stop growing here.
const MAX_DOUBLED: Duration = Duration::from_secs(300);
const MAX_STEPS: usize = 100;

/// A durable subscription. Make one with [`Definition::new`], then set its fields.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Definition {
    /// The type of its events.
    #[serde(rename = "type")]
    pub type_name: String,
    /// Only the events that this selects.
    pub filter: Option<String>,
    /// Where it starts. It applies only when the subscription is made.
    #[serde(default)]
    pub from: Start,
    /// Which events wait for which.
    #[serde(default)]
    pub ordered: Ordered,
    /// How long a worker has to answer for a message; by default 30 seconds.
    #[serde(default = "default_ack_wait")]
    pub ack_wait: Span,
    /// After this many failed attempts an event becomes a dead letter; by default 10.
    #[serde(default = "default_max_attempts")]
    pub max_attempts: u32,
    /// The pauses between attempts.
    #[serde(default)]
    pub backoff: Backoff,
    /// What it does when events that it needs are gone.
    #[serde(default)]
    pub on_gap: OnGap,
    /// Accept a type that is not advertised yet.
    #[serde(default)]
    pub wait: bool,
    /// Where the broker sends its events. With none, workers pull them.
    pub sink: Option<Sink>,
}

/// Which of a durable subscription's events wait until an earlier one is done with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Ordered {
    /// Those of one key in one source. Events without a key wait for none.
    #[default]
    Key,
    /// Those of one source.
    Source,
    /// None.
    None,
}

/// The pauses between attempts at an event.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Backoff {
    /// The first, which then doubles up to 5 minutes. By default 1 second.
    Doubling(Span),
    /// Each in turn, and then the last again.
    Steps(Vec<Span>),
}

impl Definition {
    /// All events of a type from now on, for workers to pull.
    pub fn new(type_name: &str) -> Self {
        Self {
            type_name: type_name.into(),
            filter: None,
            from: Start::Now,
            ordered: Ordered::Key,
            ack_wait: default_ack_wait(),
            max_attempts: default_max_attempts(),
            backoff: Backoff::default(),
            on_gap: OnGap::Fail,
            wait: false,
            sink: None,
        }
    }

    /// The same without its secrets.
    #[doc(hidden)]
    pub fn hidden(&self) -> Self {
        Self { sink: self.sink.as_ref().map(Sink::hidden), ..self.clone() }
    }

    /// Holds its numbers to their limits.
    #[doc(hidden)]
    pub fn check(&self) -> Result<(), Refusal> {
        let refuse = |detail: &str| Err(Refusal::new(RefusalCode::Invalid, detail));
        let pauses = match &self.backoff {
            Backoff::Doubling(first) => std::slice::from_ref(first),
            Backoff::Steps(steps) => steps,
        };
        if self.max_attempts == 0 {
            return refuse("max_attempts is at least 1");
        }
        if self.ack_wait.0 < Duration::from_millis(1) {
            return refuse("ack_wait is at least 1ms");
        }
        if !(1..=MAX_STEPS).contains(&pauses.len()) {
            return refuse(&format!("backoff lists 1 to {MAX_STEPS} pauses"));
        }
        Self::check_wait("ack_wait", self.ack_wait)?;
        pauses.iter().try_for_each(|pause| Self::check_wait("backoff", *pause))
    }

    /// Holds the member `name` to the limit of waits and delays.
    #[doc(hidden)]
    pub fn check_wait(name: &str, wait: Span) -> Result<(), Refusal> {
        let too_long = || Refusal::new(RefusalCode::Invalid, format!("{name} is at most {}", Span(MAX_WAIT)));
        (wait.0 <= MAX_WAIT).then_some(()).ok_or_else(too_long)
    }
}

impl Backoff {
    /// The pause after so many failed attempts.
    #[doc(hidden)]
    pub fn after(&self, attempts: u32) -> Duration {
        let earlier = attempts.saturating_sub(1);
        match self {
            Self::Doubling(Span(first)) => first.saturating_mul(1 << earlier.min(31)).min(MAX_DOUBLED).max(*first),
            Self::Steps(steps) => steps.get(earlier as usize).or(steps.last()).map_or(Duration::ZERO, |step| step.0),
        }
    }
}

impl Default for Backoff {
    fn default() -> Self {
        Self::Doubling(Span::from_secs(1))
    }
}

// An untagged enum would not say what is wrong with a pause.
impl<'de> Deserialize<'de> for Backoff {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = serde_json::Value::deserialize(deserializer)?;
        let read = match value.is_array() {
            true => Vec::deserialize(value).map(Self::Steps),
            false => Span::deserialize(value).map(Self::Doubling),
        };
        read.map_err(|cause| de::Error::custom(format!("backoff is a first pause or a list of pauses: {cause}")))
    }
}

fn default_ack_wait() -> Span {
    Span::from_secs(30)
}

fn default_max_attempts() -> u32 {
    10
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_a_cap_or_follow_their_list() {
        let seconds = |backoff: &str| {
            let backoff: Backoff = serde_json::from_str(backoff).unwrap();
            [1, 2, 3, 9, 10, u32::MAX].map(|attempts| backoff.after(attempts).as_secs())
        };
        assert_eq!(seconds(r#""1s""#), [1, 2, 4, 256, 300, 300]);
        assert_eq!(seconds(r#""1h""#), [3600; 6]);
        assert_eq!(seconds(r#"[0, "1m"]"#), [0, 60, 60, 60, 60, 60]);
    }
}
