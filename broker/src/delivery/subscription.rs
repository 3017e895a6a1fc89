//! One subscription, from its request to its last step: arm the inbox, read the logs up to where they then ended,
//! follow the inbox, and start over whenever it is disarmed.

use std::{
    collections::{HashMap, VecDeque},
    pin::Pin,
    sync::Arc,
    time::Duration,
};

use bytes::{Buf, Bytes};
use parking_lot::Mutex;
use tidings_model::{
    Cursor, Notice, Position, Refusal, RefusalCode, SourceName, Start, Timestamp, Until, filter::Filter,
    record::Record, wire::Subscribe,
};
use tokio::{
    sync::Semaphore,
    time::{Instant, Sleep, sleep},
};

use super::{
    Step,
    history::{self, History},
    inbox::{Delivery, Mail},
    live::Listener,
    replay::{self, Replay},
    select::Selector,
    start::{self, Goal},
};
use crate::node::{Node, blocking};

/// Progress through silence is told after the first of these, then ever more rarely up to the second, so that
/// subscriptions which match nothing cost almost nothing.
const SILENCE: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));
/// Each of the broker's subscriptions lengthens the shortest of those waits by this, so that many cost little too.
const SILENCE_EACH: Duration = Duration::from_micros(300);

/// A plain filter up to this long is checked on the spot, which is quicker than handing it to another thread.
const INLINE_BYTES: usize = 1 << 10;

/// Bounds the threads and the memory that replays use, however many subscribers are behind.
static READS: Semaphore = Semaphore::const_new(8);
/// Subscriptions with costly filters take turns among themselves, and leave the other threads free.
static COSTLY_READS: Semaphore = Semaphore::const_new(1);

pub(crate) struct Subscription {
    node: Arc<Node>,
    type_name: String,
    until: Option<Until>,
    /// A filter that has not met its type yet.
    unchecked: Option<Filter>,
    /// Right after the last step given.
    cursor: Cursor,
    /// The sources whose logs may not be the ones that the cursor came from, and whether the subscriber has been told
    /// that one is unavailable.
    doubted: HashMap<SourceName, bool>,
    steps: VecDeque<Step>,
    state: State,
    ready: bool,
    listener: Listener,
    replay: Arc<Mutex<Replay>>,
    silence: (Pin<Box<Sleep>>, Duration),
}

enum State {
    Behind,
    Replaying { goals: VecDeque<Goal>, last_round: bool },
    Live,
    Ended,
}

/// Checks a request and fixes its cursor. From then on every later event that matches is sure to be in the stream.
pub(crate) async fn open(node: &Arc<Node>, request: Subscribe) -> Result<Subscription, Refusal> {
    // Checking a filter compiles its regular expressions, and calls its functions of constants.
    let may_take_long = |filter: &str| filter.len() > INLINE_BYTES || filter.contains(['~', '(']);
    let type_name = request.type_name.clone();
    let opened = if matches!(request.from, Start::Time(_)) || request.filter.as_deref().is_some_and(may_take_long) {
        let shared = node.clone();
        blocking(node, move |_| prepare(&shared, request)).await
    } else {
        prepare(node, request)
    };
    match opened {
        Err(refusal) if refusal.code == RefusalCode::NotFound => {
            Err(crate::listings::unknown_type(node, &type_name).await)
        }
        opened => opened,
    }
}

fn prepare(node: &Arc<Node>, request: Subscribe) -> Result<Subscription, Refusal> {
    let Subscribe { type_name, filter, from, until, on_gap, wait } = request;
    let invalid = |error| Refusal::new(RefusalCode::Invalid, error);
    let filter =
        filter.as_deref().filter(|text| !text.trim().is_empty()).map(Filter::parse).transpose().map_err(invalid)?;

    // The events of a withdrawn type, and of attributes that were dropped, can still be read.
    let history = from != Start::Now;
    let checked = check(node, &type_name, filter.as_ref(), history)?;
    if !checked && !wait {
        return Err(Refusal::new(RefusalCode::NotFound, "unknown type"));
    }

    let cursor = start::cursor(node, &type_name, from)?;
    let doubted: HashMap<_, _> =
        cursor.sources().filter(|_| history).map(|name| (name.clone(), node.sources.get(name).is_none())).collect();
    let missing = cursor.sources().filter(|source| doubted.get(*source) == Some(&true));
    let replay = Replay {
        type_name: type_name.clone(),
        selector: Selector::new(filter.clone()),
        on_gap,
        began: cursor.began(),
        until: end_time(until),
    };
    let silence = silence(node, SILENCE.0);
    Ok(Subscription {
        node: node.clone(),
        until,
        unchecked: filter.clone().filter(|_| !checked),
        steps: missing.map(|source| Step::Notice(Notice::unavailable(source.clone()))).collect(),
        cursor,
        doubted,
        state: State::Behind,
        ready: false,
        listener: Listener::new(node, &type_name, filter),
        replay: Arc::new(Mutex::new(replay)),
        silence: (Box::pin(sleep(silence)), silence),
        type_name,
    })
}

/// Whether the type is known. If it is, the filter must fit one of its advertised versions, or with `history` any.
fn check(node: &Node, type_name: &str, filter: Option<&Filter>, history: bool) -> Result<bool, Refusal> {
    let entry = node.catalog.entry(type_name);
    let advertised = entry.advertisements().filter_map(|advertisement| advertisement.version.as_ref());
    let mut first_error = None;
    for version in advertised.chain(entry.versions.iter().rev().filter(|_| history)) {
        match filter
            .map_or(Ok(Ok(())), |filter| node.catalog.version(*version).map(|version| filter.check(&version)))?
        {
            Ok(()) => return Ok(true),
            Err(error) => drop(first_error.get_or_insert(error)),
        }
    }
    first_error.map_or(Ok(false), |error| Err(Refusal::new(RefusalCode::Invalid, error)))
}

/// How long to wait before telling of progress through silence, if a broker with few subscriptions would wait `least`.
fn silence(node: &Node, least: Duration) -> Duration {
    SILENCE_EACH.saturating_mul(node.live.listeners().try_into().unwrap_or(u32::MAX)).max(least).min(SILENCE.1)
}

fn end_time(until: Option<Until>) -> Option<Timestamp> {
    match until {
        Some(Until::Time(time)) => Some(time),
        _ => None,
    }
}

impl Subscription {
    /// The place right after the last step given.
    pub(crate) fn cursor(&self) -> &Cursor {
        &self.cursor
    }

    /// The next step; none after a fatal notice, or once the subscription has reached its end.
    pub(crate) async fn next(&mut self) -> Option<Step> {
        loop {
            if let Some(step) = self.steps.pop_front() {
                step.advance(&mut self.cursor);
                if matches!(&step, Step::Notice(notice) if notice.is_fatal()) {
                    (self.state, self.steps) = (State::Ended, VecDeque::new());
                }
                return Some(step);
            }
            match self.state {
                State::Behind => self.begin_round(),
                // Boxed, since a subscription that is live should not carry the room for it.
                State::Replaying { .. } => Box::pin(self.replay()).await,
                State::Live => self.follow().await,
                State::Ended => return None,
            }
        }
    }

    fn begin_round(&mut self) {
        let last_round = self.until.is_some() && end_time(self.until).is_none_or(|end| Timestamp::now() > end);
        if !last_round {
            self.listener.arm();
        }
        if let Some(filter) = &self.unchecked {
            match check(&self.node, &self.type_name, Some(filter), false) {
                Ok(true) => self.unchecked = None,
                Ok(false) => {}
                Err(refusal) => self.steps.push_back(Step::Notice(Notice::fatal(refusal, None))),
            }
        }
        let goals = start::goals(&self.node, &self.type_name, &self.cursor).into();
        self.state = State::Replaying { goals, last_round };
    }

    async fn replay(&mut self) {
        let State::Replaying { goals, last_round } = &mut self.state else { return };
        let Some(goal) = goals.pop_front() else {
            if !std::mem::replace(&mut self.ready, true) {
                self.steps.push_back(Step::Notice(Notice::Ready));
            } else if *last_round {
                self.steps.push_back(Step::Notice(Notice::Cursor));
            }
            self.state = if *last_round { State::Ended } else { State::Live };
            return;
        };
        let name = &goal.source.current().source;
        let position = self.cursor.position(name);
        if let (Some(told), Some(position), Some(seen)) = (self.doubted.get_mut(name), position, self.cursor.seen(name))
        {
            let (_turn, source) = (READS.acquire().await, goal.source.clone());
            let notice = match blocking(&self.node, move |_| history::compare(&source, position, seen)).await {
                Ok(History::Same) => None,
                Ok(History::Replaced(notice)) => Some(notice),
                Ok(History::Undecided) => {
                    if !std::mem::replace(told, true) {
                        self.steps.push_back(Step::Notice(Notice::unavailable(name.clone())));
                    }
                    return;
                }
                Err(cause) => Some(replay::unreadable(name, &cause)),
            };
            self.steps.extend(notice.map(Step::Notice));
            self.doubted.remove(name);
            return goals.push_front(goal);
        }
        self.doubted.remove(name);
        if position == Some(goal.head) {
            return;
        }
        let (replay, towards) = (self.replay.clone(), goal.clone());
        let _turn = if self.listener.is_costly() { &COSTLY_READS } else { &READS }.acquire().await;
        let steps = blocking(&self.node, move |node| replay.lock().next(&node.catalog, &towards, position)).await;
        if !steps.is_empty() {
            // Sources take turns, so that a long one does not hold back the others.
            goals.push_back(goal);
        }
        self.steps.extend(steps);
    }

    async fn follow(&mut self) {
        let end = end_time(self.until);
        tokio::select! {
            biased;
            mail = self.listener.next() => {
                let followed = match mail {
                    Mail::Delivery(delivery) if end.is_none_or(|end| delivery.appended <= end) => self.deliver(delivery),
                    Mail::Changed => self.follow_change(),
                    Mail::Delivery(_) | Mail::Disarmed => None,
                };
                if followed.is_none() {
                    self.state = State::Behind;
                }
            }
            () = &mut self.silence.0 => self.tell_silence(),
            () = async { sleep(end.map_or(Duration::ZERO, |end| end.since(Timestamp::now()))).await }, if end.is_some() => {
                self.state = State::Behind;
            }
        }
    }

    /// Takes in a change without reading the logs, which matters when thousands of subscriptions hear of it at once.
    /// None if that is not enough: after a fork or a gap, or if something is still to be checked.
    fn follow_change(&mut self) -> Option<()> {
        if self.unchecked.is_some() || !self.doubted.is_empty() {
            return None;
        }
        let mut steps = Vec::new();
        for Goal { source, carried, .. } in start::goals(&self.node, &self.type_name, &self.cursor) {
            let log = source.current();
            let known = self.cursor.position(&log.source);
            // A source that the cursor does not know had not carried the type when the inbox was armed.
            let Position { incarnation, sequence } = known.unwrap_or(carried);
            if incarnation != log.incarnation || log.has_skipped_after(sequence) {
                return None;
            }
            steps.extend(known.is_none().then(|| Step::range(log, sequence, sequence, Bytes::new())));
        }
        self.steps.extend(steps);
        Some(())
    }

    /// None unless the cursor is known to be in the delivery's log.
    fn deliver(&mut self, Delivery { log, upto, records, .. }: Delivery) -> Option<()> {
        let position = self.cursor.position(&log.source).filter(|at| at.incarnation == log.incarnation)?;
        if self.doubted.contains_key(&log.source) || self.listener.is_costly() && upto > position.sequence {
            return None;
        }
        if upto > position.sequence {
            let mut records = records.bytes.clone();
            while let Ok((record, length)) = Record::decode(&records)
                && record.sequence <= position.sequence
            {
                records.advance(length);
            }
            self.steps.push_back(Step::range(&log, position.sequence, upto, records));
        }
        Some(())
    }

    fn tell_silence(&mut self) {
        let silent = |name: &SourceName| {
            let (position, source) = (self.cursor.position(name)?, self.node.sources.get(name)?);
            let log = &source.line_from(position.incarnation).first()?.log;
            let matched = self.listener.matched(log);
            (matched > position.sequence).then(|| Step::range(log, position.sequence, matched, Bytes::new()))
        };
        let steps: Vec<_> = self.cursor.sources().filter_map(silent).collect();
        // The inbox is looked at second: a match that was found meanwhile would be in it.
        if self.doubted.keys().any(|name| self.node.sources.get(name).is_some()) {
            self.state = State::Behind;
        } else if self.listener.is_quiet() && end_time(self.until).is_none_or(|end| Timestamp::now() <= end) {
            self.steps.extend(steps);
        }
        let (timer, interval) = &mut self.silence;
        *interval = silence(&self.node, *interval * 2);
        timer.as_mut().reset(Instant::now() + *interval);
    }
}
