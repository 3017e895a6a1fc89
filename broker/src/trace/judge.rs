//! Puts one subscription's account into words.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use serde::Serialize;
use tidings_model::{
    Gap, GapCause, SourceName, Span,
    durable::{DeadLetter, Ordered},
    filter::Filter,
};
use tidings_routing::{BrokerName, listing::Listing};

use super::{
    Heard,
    search::Hit,
    terms::{Examiner, Objection, Outcome},
};
use crate::durable::{Account, Loss, Reach, Standing, Turn};

/// What became of an event, or of a range that is gone, at one subscription.
#[derive(Serialize)]
pub(super) struct Verdict {
    name: SourceName,
    owner: BrokerName,
    #[serde(flatten)]
    finding: Finding,
}

#[derive(Serialize)]
struct Finding {
    verdict: Kind,
    #[serde(skip_serializing_if = "Option::is_none")]
    state: Option<Stage>,
    detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    attempts: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_error: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    terms: Vec<Objection>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    FilteredOut,
    BeforeStart,
    Pending,
    Delivered,
    Dead,
    Expired,
    /// Of events that are gone: it had read them first.
    Read,
    Unknown,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Waiting,
    Leased,
    Retrying,
    Held,
}

pub(super) struct Judge {
    name: SourceName,
    owner: BrokerName,
    account: Result<Account, String>,
    /// It was asked about by name, so it has a verdict even on events of other types.
    is_named: bool,
    deadline: Instant,
    /// For each earlier filter, and the present one.
    examiners: HashMap<Option<usize>, Examiner>,
}

impl Judge {
    pub(super) fn new((name, owner, account): Heard, is_named: bool, deadline: Instant) -> Self {
        Self { name, owner, account, is_named, deadline, examiners: HashMap::new() }
    }

    /// On the event at `place` in the question. None if it is to another type.
    pub(super) fn event(&mut self, place: usize, hit: &Hit) -> Option<Verdict> {
        let finding = match &self.account {
            Err(why) => Finding::new(Kind::Unknown, why),
            Ok(Account { definition, .. }) if !hit.version.is_a(&definition.type_name) => {
                let (own, other) = (&definition.type_name, hit.version.name());
                let detail = format!("it is to type {own}, and the event is of type {other}");
                self.is_named.then(|| Finding::new(Kind::FilteredOut, detail))?
            }
            Ok(_) if Instant::now() > self.deadline => {
                Finding::new(Kind::Unknown, "testing the filters took too long; trace fewer events or one subscription")
            }
            Ok(account) => {
                let examine = |earlier: Option<usize>| {
                    let replaced = earlier.and_then(|place| account.earlier.get(place));
                    let text = replaced.map_or(&account.definition.filter, |filter| &filter.text);
                    let examiner = self.examiners.entry(earlier).or_insert_with(|| Examiner::new(text.as_deref()));
                    examiner.examine(hit.event(), account.sight.as_ref())
                };
                on_event(account, account.events.get(place)?, hit, examine)
            }
        };
        Some(self.verdict(finding))
    }

    /// On the gap at `place` in the question. None if it would read nothing of that source.
    pub(super) fn gap(&self, place: usize, gap: &Gap, listing: &Listing) -> Option<Verdict> {
        let account = match &self.account {
            Ok(account) => account,
            Err(why) => return Some(self.verdict(Finding::new(Kind::Unknown, why))),
        };
        if !listing.versions.iter().any(|version| version.is_a(&account.definition.type_name)) {
            return None;
        }
        let is_ruled_out = || {
            let filter = account.definition.filter.as_deref().and_then(|text| Filter::parse(text).ok());
            Instant::now() < self.deadline && listing.plan(filter.as_ref()).iter().all(|one| one.source != gap.source)
        };
        Some(self.verdict(match account.gaps.get(place)? {
            Reach::Missed { .. } if is_ruled_out() => {
                Finding::new(Kind::FilteredOut, "its filter selects no event of this source")
            }
            Reach::Missed { first, last } => {
                let stop = account.stopped.as_ref().map_or("", |_| ", and it has stopped");
                let detail = format!("events {first} to {last} {} before it read them{stop}", went(gap.cause));
                Finding::new(Kind::Expired, detail)
            }
            Reach::BeforeStart => Finding::new(Kind::BeforeStart, started(account, "them")),
            Reach::Read { pending, dead } => {
                let detail = format!("it read them before they went; {pending} still pending, {dead} dead");
                Finding::new(Kind::Read, detail)
            }
            Reach::Unsure => Finding::new(Kind::Unknown, "whether it read them before they went is not recorded"),
        }))
    }

    fn verdict(&self, finding: Finding) -> Verdict {
        Verdict { name: self.name.clone(), owner: self.owner.clone(), finding }
    }
}

impl Finding {
    fn new(verdict: Kind, detail: impl Into<String>) -> Self {
        Self { verdict, state: None, detail: detail.into(), attempts: None, last_error: None, terms: Vec::new() }
    }

    fn pending(state: Stage, detail: String, account: &Account) -> Self {
        let paused = account.paused.as_ref().map(|why| format!("; {why}")).unwrap_or_default();
        Self { state: Some(state), ..Self::new(Kind::Pending, detail + &paused) }
    }

    fn filtered_out(terms: Vec<Objection>, remark: &str) -> Self {
        let said: Vec<_> = terms.iter().map(ToString::to_string).collect();
        let said = if said.is_empty() { "its filter is not true".into() } else { said.join("; ") };
        Self { terms, ..Self::new(Kind::FilteredOut, said + remark) }
    }
}

/// `examine` tests the event against an earlier filter, or with none the present one.
fn on_event(
    account: &Account,
    standing: &Standing,
    hit: &Hit,
    mut examine: impl FnMut(Option<usize>) -> Outcome,
) -> Finding {
    let expired = |cause| Finding::new(Kind::Expired, format!("the event {} before it read it", went(cause)));
    let earlier = match *standing {
        Standing::Queued { ref turn, attempts, ref last_error } => return queued(account, turn, attempts, last_error),
        Standing::Dead(ref letter) => return dead(letter),
        Standing::BeforeStart => {
            let is_rejected = matches!(examine(None), Outcome::Rejected(_) | Outcome::Hidden(_));
            let remark = if is_rejected { "; its filter would not select it either" } else { "" };
            return Finding::new(Kind::BeforeStart, started(account, "the event") + remark);
        }
        Standing::Passed { loss: Some(Loss::Discarded), .. } => {
            return Finding::new(Kind::Dead, "it became a dead letter, which was then discarded");
        }
        Standing::Passed { earlier, .. } => earlier,
        _ => None,
    };
    let replaced = earlier.and_then(|place| account.earlier.get(place));
    if let Some(filter) = replaced.filter(|filter| filter.forgotten) {
        let detail = format!("it went past under a filter from before {}, which is no longer kept", filter.replaced);
        return Finding::new(Kind::Unknown, detail);
    }
    let remark = replaced.map(|filter| format!(" (the filter that it had until {})", filter.replaced));
    let failure = match examine(earlier) {
        Outcome::Rejected(terms) => return Finding::filtered_out(terms, &remark.unwrap_or_default()),
        Outcome::Hidden(terms) => return Finding::filtered_out(terms, " (the grant of the token that made it)"),
        Outcome::Failed(why) => Some(why),
        Outcome::Selected => None,
    };
    let unknown = |why: &str| Finding::new(Kind::Unknown, why);
    match (standing, &hit.gap, failure) {
        (Standing::Passed { loss: Some(Loss::Skipped(cause)), .. }, ..) => expired(*cause),
        (Standing::Unread, Some(gap), _) => expired(gap.cause),
        (Standing::Unread, _, failure) => {
            let stopped = account.stopped.as_ref().map(|why| format!(", and reads no further: {why}"));
            let failure = failure.map(|why| format!("; its filter will fail on the event: {why}"));
            let detail =
                format!("it has not read this far{}{}", stopped.unwrap_or_default(), failure.unwrap_or_default());
            Finding::pending(Stage::Waiting, detail, account)
        }
        (_, _, Some(why)) => unknown(&format!("its filter fails on the event: {why}")),
        (Standing::BeforeHorizon, ..) => {
            unknown("it began with the latest state, which had the event only if that was then the newest of its key")
        }
        (Standing::Passed { loss: Some(_), .. }, ..) => {
            unknown("it was delivered, skipped or discarded; too many were lost since to tell which")
        }
        (Standing::Passed { .. }, ..) if account.beginning.is_none() => {
            unknown("it is past the event, but where it started is not recorded")
        }
        (Standing::Passed { .. }, ..) if account.definition.sink.is_some() => {
            Finding::new(Kind::Delivered, "its sink accepted it")
        }
        (Standing::Passed { .. }, ..) => Finding::new(Kind::Delivered, "a worker acknowledged it"),
        _ => unknown("the source was restored, and its place cannot be compared with the event's"),
    }
}

fn queued(account: &Account, turn: &Turn, attempts: u32, last_error: &Option<String>) -> Finding {
    let (most, has_sink) = (account.definition.max_attempts, account.definition.sink.is_some());
    let whole = |Span(left): &Span| Span(Duration::from_secs(left.as_secs_f64().ceil() as u64));
    let failed = format!("{attempts} of {most} attempts failed");
    let (state, detail) = match turn {
        Turn::Ready if attempts > 0 => (Stage::Retrying, format!("{failed}, and the next is due")),
        Turn::Ready if has_sink => (Stage::Waiting, "it has not been sent yet".into()),
        Turn::Ready => (Stage::Waiting, "no worker has pulled it".into()),
        Turn::Pausing(left) => (Stage::Retrying, format!("{failed}, and the next is in {}", whole(left))),
        Turn::Leased(None) => (Stage::Leased, format!("it is being sent, in attempt {attempts} of {most}")),
        Turn::Leased(Some(left)) => {
            (Stage::Leased, format!("a worker has it for another {}, in attempt {attempts} of {most}", whole(left)))
        }
        Turn::Behind(id, tried) => {
            let line = if account.definition.ordered == Ordered::Source { "source" } else { "key" };
            (Stage::Held, format!("behind event {id} of the same {line}, which has had {tried} of {most} attempts"))
        }
    };
    let error = last_error.as_ref().map(|why| format!("; last error: {why}")).unwrap_or_default();
    let finding = Finding::pending(state, detail + &error, account);
    Finding { attempts: Some(attempts), last_error: last_error.clone(), ..finding }
}

fn dead(DeadLetter { attempts, reason, time, .. }: &DeadLetter) -> Finding {
    let detail = match attempts {
        0 => format!("set aside at {time}, untried: {reason}"),
        1 => format!("given up at {time}, after 1 attempt: {reason}"),
        _ => format!("given up at {time}, after {attempts} attempts: {reason}"),
    };
    Finding { attempts: Some(*attempts), last_error: Some(reason.clone()), ..Finding::new(Kind::Dead, detail) }
}

fn started(account: &Account, what: &str) -> String {
    match account.beginning {
        Some(start) if start.moved => {
            format!("a seek at {} put it after {what}; what it got before that is not recorded", start.time)
        }
        Some(start) => format!("it was made at {}, and starts after {what}", start.time),
        None => format!("it starts after {what}"),
    }
}

fn went(cause: GapCause) -> &'static str {
    match cause {
        GapCause::Expired => "expired",
        GapCause::Damaged => "got damaged on disk",
        _ => "got lost",
    }
}
