//! Who gets which events of a batch, among any number of subscribers to one type. It has no I/O, locks or clock.
//!
//! Each subscriber gets what a [`Selector`](crate::select::Selector) of its own would select, and the cost of a batch
//! follows its matches. Subscribers whose filters have the same text form a *group*, which is bound once to each version.

#[cfg(test)]
mod tests;

use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
    sync::Arc,
};

use bytes::Bytes;
use tidings_matcher::{FilterId, Matcher};
use tidings_model::{
    EventType,
    filter::{EvalError, Filter, Row},
};

use crate::{
    Budget, Delivery, Held, Signal,
    router::Reach,
    select::{Candidate, Candidates},
};

/// The most versions that have a matcher at one time. Past it, the one that was met longest ago is bound again when needed.
const MAX_VERSIONS: usize = 16;
/// Matches are handed out once they come to this much, so that a batch which everybody wants is not held for all at once.
const HELD_BYTES: usize = 16 << 20;

type GroupId = u64;

/// The subscribers to one type, each known by an `S`.
pub struct Fanout<S> {
    subscribers: HashMap<S, GroupId>,
    groups: HashMap<GroupId, Group<S>>,
    /// The group without a filter has the empty text.
    texts: HashMap<Arc<str>, GroupId>,
    last_group: GroupId,
    /// Those whose filters were costly. They are in the group without a filter.
    excused: HashSet<S>,
    /// The one that was met last comes last.
    versions: Vec<Bound>,
}

/// What a batch has for a subscriber.
pub enum Share<'a> {
    /// Some of its records, beyond those of earlier shares.
    Records {
        /// The sequence number up to which it now has them all.
        upto: u64,
        /// They are never empty.
        records: &'a Bytes,
    },
    /// It must read the batch itself, since its filter does not fit a version in it or is costly.
    Missed,
    /// The same, and the first time that its filter is found to hold up the others. It is not applied again.
    Costly,
}

struct Group<S> {
    text: Arc<str>,
    filter: Option<Filter>,
    members: HashSet<S>,
}

/// Every group's filter, bound to one version.
struct Bound {
    version: EventType,
    matcher: Matcher,
    filters: HashMap<GroupId, FilterId>,
    groups: HashMap<FilterId, Vec<GroupId>>,
    misfits: HashSet<GroupId>,
    /// Whether it was met since [`Fanout::forget_unused`] was last called.
    used: bool,
}

/// A group wants the candidate at `place`.
struct Hit {
    group: GroupId,
    place: usize,
    failure: Option<EvalError>,
}

impl<S> Default for Fanout<S> {
    fn default() -> Self {
        let (subscribers, groups, texts, excused) = Default::default();
        Self { subscribers, groups, texts, excused, last_group: 0, versions: Vec::new() }
    }
}

impl Share<'_> {
    /// What it tells a follower. Records that are those held `last` are counted once.
    pub fn signal(&self, batch: &Reach, budget: &Budget, last: &mut Option<Arc<Held>>) -> Signal {
        match *self {
            Self::Records { upto, records } => {
                Signal::Delivery(Delivery { batch: batch.clone(), upto, records: budget.hold(last, records) })
            }
            Self::Missed | Self::Costly => Signal::Missed(Some(batch.source.clone())),
        }
    }
}

impl<S: Clone + Eq + Hash> Fanout<S> {
    /// Adds a subscriber, or changes its filter.
    pub fn insert(&mut self, subscriber: S, filter: Option<Filter>) {
        self.remove(&subscriber);
        let text: Arc<str> = filter.as_ref().map(Filter::to_string).unwrap_or_default().into();
        let id = *self.texts.entry(text.clone()).or_insert_with(|| {
            self.last_group += 1;
            self.last_group
        });
        let group = self.groups.entry(id).or_insert_with(|| {
            if let Some(filter) = &filter {
                self.versions.iter_mut().for_each(|bound| bound.insert(id, filter));
            }
            Group { text, filter, members: HashSet::new() }
        });
        group.members.insert(subscriber.clone());
        self.subscribers.insert(subscriber, id);
    }

    /// Gives the number of subscribers left.
    pub fn remove(&mut self, subscriber: &S) -> usize {
        let Some(id) = self.subscribers.remove(subscriber) else { return self.subscribers.len() };
        self.excused.remove(subscriber);
        let group = self.groups.get_mut(&id).expect("a group lasts as long as its members");
        group.members.remove(subscriber);
        if group.members.is_empty() {
            self.texts.remove(&group.text);
            self.groups.remove(&id);
            self.versions.iter_mut().for_each(|bound| bound.remove(id));
        }
        self.subscribers.len()
    }

    /// Binds every filter to `version` unless that is done, so that its first event need not wait.
    pub fn prepare(&mut self, version: &EventType) {
        match self.versions.iter().rposition(|bound| bound.version.version() == version.version()) {
            Some(place) => self.versions[place..].rotate_left(1),
            None => {
                if self.versions.len() == MAX_VERSIONS {
                    self.versions.remove(0);
                }
                let mut bound = Bound::new(version.clone());
                let filters = self.groups.iter().filter_map(|(id, group)| Some((*id, group.filter.as_ref()?)));
                filters.for_each(|(id, filter)| bound.insert(id, filter));
                self.versions.push(bound);
            }
        }
        self.versions.last_mut().expect("it was just put there").used = true;
    }

    /// Frees the matchers of the versions that were not met since the last call.
    pub fn forget_unused(&mut self) {
        self.versions.retain_mut(|bound| std::mem::take(&mut bound.used));
    }

    /// Gives each subscriber its shares of a batch, in order. Those who select the same events share the bytes.
    pub fn select(&mut self, candidates: &Candidates<'_>, mut give: impl FnMut(&S, Share<'_>)) {
        let unfiltered = self.texts.get("").copied();
        let (mut hits, mut held_bytes) = (Vec::new(), 0);
        let (mut stopped, mut met, mut current) = (HashSet::new(), HashSet::new(), None);
        for (place, event) in candidates.events.iter().enumerate() {
            if current.replace(event.record.version) != Some(event.record.version) {
                self.prepare(event.event_type);
                if met.insert(event.record.version) {
                    stopped.extend(self.versions.last().into_iter().flat_map(|bound| &bound.misfits));
                }
            }
            let Bound { matcher, groups, .. } = self.versions.last_mut().expect("the version is prepared");
            let mut costly = Vec::new();
            let mut hit = |group: GroupId, failure: Option<EvalError>| {
                costly.extend(failure.as_ref().is_some_and(EvalError::is_costly).then_some(group));
                hits.push(Hit { group, place, failure });
                held_bytes += event.encoded.len();
            };
            if event.record.fault {
                self.groups.keys().for_each(|&group| hit(group, None));
            } else {
                unfiltered.into_iter().for_each(|group| hit(group, None));
                if !groups.is_empty() {
                    matcher.matches(&Row::rationed(candidates.event(event)), |filter, outcome| {
                        groups[&filter].iter().for_each(|&group| hit(group, outcome.clone().err()));
                    });
                }
            }
            for group in costly {
                hits.retain(|hit| hit.group != group);
                stopped.remove(&group);
                for member in self.groups[&group].members.clone() {
                    give(&member, Share::Costly);
                    self.excuse(member);
                }
            }
            if held_bytes >= HELD_BYTES {
                hits.retain(|hit| !stopped.contains(&hit.group));
                self.hand_out(candidates, std::mem::take(&mut hits), event.record.sequence, &mut give);
                held_bytes = 0;
            }
        }
        hits.retain(|hit| !stopped.contains(&hit.group));
        self.hand_out(candidates, hits, candidates.upto, &mut give);
        stopped.iter().flat_map(|group| &self.groups[group].members).for_each(|member| give(member, Share::Missed));
    }

    /// Names each event that a subscriber may want, in order, for a broker further on to decide: what a filter fails
    /// on, does not fit or is too costly for counts as a match.
    pub(crate) fn relay<'a>(&mut self, candidates: &Candidates<'a>, mut give: impl FnMut(&S, &Candidate<'a>)) {
        let (mut current, mut wanting, mut costly) = (None, Vec::new(), Vec::new());
        let mut unfiltered = self.texts.get("").copied();
        for event in &candidates.events {
            if current.replace(event.record.version) != Some(event.record.version) {
                self.prepare(event.event_type);
            }
            let Bound { matcher, groups, misfits, .. } = self.versions.last_mut().expect("the version is prepared");
            if event.record.fault {
                wanting.extend(self.groups.keys());
            } else {
                wanting.extend(unfiltered.iter().chain(&*misfits));
                if !groups.is_empty() {
                    matcher.matches(&Row::rationed(candidates.event(event)), |filter, outcome| {
                        wanting.extend(&groups[&filter]);
                        if outcome.is_err_and(|error| error.is_costly()) {
                            costly.extend(&groups[&filter]);
                        }
                    });
                }
            }
            for group in wanting.drain(..) {
                self.groups[&group].members.iter().for_each(|member| give(member, event));
            }
            for group in costly.drain(..) {
                self.groups[&group].members.clone().into_iter().for_each(|member| self.excuse(member));
                unfiltered = self.texts.get("").copied();
            }
        }
    }

    fn excuse(&mut self, subscriber: S) {
        self.insert(subscriber.clone(), None);
        self.excused.insert(subscriber);
    }

    fn hand_out(&self, from: &Candidates<'_>, mut hits: Vec<Hit>, upto: u64, give: &mut impl FnMut(&S, Share<'_>)) {
        hits.sort_by_key(|hit| hit.group);
        let mut shared = HashMap::<Vec<usize>, Bytes>::new();
        for hits in hits.chunk_by(|a, b| a.group == b.group) {
            let encode = || {
                let mut records = Vec::with_capacity(hits.iter().map(|hit| from.events[hit.place].encoded.len()).sum());
                hits.iter().for_each(|hit| from.events[hit.place].write(hit.failure.as_ref(), &mut records));
                Bytes::from(records)
            };
            let records = match from.whole {
                _ if hits.iter().any(|hit| hit.failure.is_some()) => encode(),
                Some(whole) if hits.len() == from.events.len() => whole.clone(),
                _ => shared.entry(hits.iter().map(|hit| hit.place).collect()).or_insert_with(encode).clone(),
            };
            for member in &self.groups[&hits[0].group].members {
                let excused = self.excused.contains(member);
                give(member, if excused { Share::Missed } else { Share::Records { upto, records: &records } });
            }
        }
    }
}

impl Bound {
    fn new(version: EventType) -> Self {
        let (filters, groups, misfits) = Default::default();
        Self { version, matcher: Matcher::new(), filters, groups, misfits, used: false }
    }

    fn insert(&mut self, group: GroupId, filter: &Filter) {
        match filter.bind(&self.version) {
            Ok(bound) => {
                let id = self.matcher.insert(bound);
                self.filters.insert(group, id);
                self.groups.entry(id).or_default().push(group);
            }
            Err(_) => drop(self.misfits.insert(group)),
        }
    }

    fn remove(&mut self, group: GroupId) {
        self.misfits.remove(&group);
        let Some(id) = self.filters.remove(&group) else { return };
        self.matcher.remove(id);
        let groups = self.groups.get_mut(&id).expect("each filter has its groups");
        groups.retain(|other| *other != group);
        if groups.is_empty() {
            self.groups.remove(&id);
        }
    }
}
