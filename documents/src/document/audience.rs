//! The instances that want one stream: which of them an event is for, and what they need of the stream's inputs.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, hash_map::Entry},
    ops::Range,
};

use tidings_matcher::{FilterId, Matcher};
use tidings_model::{
    EventRef, EventType, Timestamp, VersionId,
    filter::{BoundFilter, EvalError, Filter, FilterError, Row},
};

use super::{Serial, blueprint::Stream, condition::Condition, feed::Demand, instance::Instance};

/// An input's filter spells out those of its instances up to so many, and so many bytes.
const EXACT: (usize, usize) = (256, 64 << 10);
/// The most versions of a type that are indexed at a time.
const MAX_VERSIONS: usize = 32;

#[derive(Default)]
pub(super) struct Audience {
    members: BTreeSet<Serial>,
    limits: BTreeSet<(Timestamp, Serial)>,
    /// For a filter with variables. Each is made at the first event of its version.
    indexes: HashMap<VersionId, Index>,
    /// An `until` without variables, as it was last bound.
    last: Option<(VersionId, BoundFilter)>,
}

struct Index {
    version: EventType,
    matcher: Matcher,
    filters: HashMap<Serial, FilterId>,
    members: BTreeSet<(FilterId, Serial)>,
}

/// An audience with all that its feed asks about.
pub(super) struct Wants<'a> {
    pub stream: &'a Stream,
    pub audience: &'a Audience,
    pub open: &'a BTreeMap<Serial, Instance>,
}

/// The instances that an event is for, and why a filter failed on it, if one did.
#[derive(Default)]
pub(super) struct Found {
    pub serials: Vec<Serial>,
    pub failure: Option<EvalError>,
}

impl Audience {
    pub(crate) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    pub(crate) fn join(&mut self, stream: &Stream, serial: Serial, instance: &Instance) {
        self.members.insert(serial);
        self.limits.extend(instance.limit(stream).map(|limit| (limit, serial)));
        if let Some(filter) = &stream.filter {
            // One that it does not fit is made again, and fails then, if its version has another event.
            self.indexes.retain(|_, index| index.insert(filter, serial, instance).is_ok());
        }
    }

    /// Gives whether it was a member.
    pub(crate) fn leave(&mut self, stream: &Stream, serial: Serial, instance: &Instance) -> bool {
        if !self.members.remove(&serial) {
            return false;
        }
        if let Some(limit) = instance.limit(stream) {
            self.limits.remove(&(limit, serial));
        }
        self.indexes.values_mut().for_each(|index| index.remove(serial));
        if self.members.is_empty() {
            self.indexes.clear();
        }
        true
    }

    /// The members whose time limits are not after `time`.
    pub(crate) fn expired(&self, time: Timestamp) -> impl Iterator<Item = Serial> {
        self.limits.range(..=(time, Serial::MAX)).map(|(_, serial)| *serial)
    }

    /// The members `among` some whose filters select an event of one of the stream's inputs.
    pub(crate) fn find(
        &mut self,
        stream: &Stream,
        among: Range<Serial>,
        event: &EventRef<'_>,
        open: &BTreeMap<Serial, Instance>,
    ) -> Result<Found, FilterError> {
        let Some(filter) = stream.filter.as_ref().filter(|filter| filter.has_variables()) else {
            return Ok(Found { serials: self.members.range(among).copied().collect(), failure: None });
        };
        let version = event.event_type;
        if self.indexes.len() >= MAX_VERSIONS && !self.indexes.contains_key(&version.version()) {
            self.indexes.clear();
        }
        let Index { matcher, members, .. } = match self.indexes.entry(version.version()) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(place) => {
                let (matcher, filters, members) = Default::default();
                let mut index = Index { version: version.clone(), matcher, filters, members };
                self.members.iter().try_for_each(|serial| index.insert(filter, *serial, &open[serial]))?;
                place.insert(index)
            }
        };
        let mut found = Found::default();
        matcher.matches(&Row::new(*event), |id, outcome| {
            let mut serials = members.range((id, among.start)..(id, among.end)).map(|(_, serial)| *serial);
            match outcome {
                Ok(()) => found.serials.extend(serials),
                Err(error) if serials.next().is_some() => found.failure = Some(error),
                Err(_) => {}
            }
        });
        found.serials.sort_unstable();
        Ok(found)
    }

    /// Whether an event meets the stream's `until`, for an instance.
    pub(crate) fn is_last(
        &mut self,
        stream: &Stream,
        event: &EventRef<'_>,
        instance: &Instance,
    ) -> Result<bool, String> {
        let Some(condition) = &stream.last else { return Ok(false) };
        let version = event.event_type.version();
        let bound = match self.last.take().filter(|(known, _)| *known == version && !condition.has_variables()) {
            Some((_, bound)) => bound,
            None => condition.bind(&instance.values, event.event_type).map_err(|error| error.to_string())?,
        };
        self.last.insert((version, bound)).1.matches(&Row::new(*event)).map_err(|error| error.to_string())
    }
}

impl Index {
    fn insert(&mut self, filter: &Condition, serial: Serial, instance: &Instance) -> Result<(), FilterError> {
        let id = self.matcher.insert(filter.bind(&instance.values, &self.version)?);
        self.filters.insert(serial, id);
        self.members.insert((id, serial));
        Ok(())
    }

    fn remove(&mut self, serial: Serial) {
        if let Some(id) = self.filters.remove(&serial) {
            self.matcher.remove(id);
            self.members.remove(&(id, serial));
        }
    }
}

impl Wants<'_> {
    fn exact(&self, among: Range<Serial>) -> Option<String> {
        let filter = self.stream.filter.as_ref().filter(|filter| filter.has_variables())?;
        let members = self.audience.members.range(among);
        if members.clone().nth(EXACT.0).is_some() {
            return None;
        }
        let terms: BTreeSet<_> =
            members.map(|serial| format!("({})", filter.filled(&self.open[serial].values))).collect();
        let text = Vec::from_iter(terms).join(" OR ");
        let fits = text.len() <= EXACT.1 && Filter::parse(&text).ok()?.check(&self.stream.event_type).is_ok();
        fits.then_some(text)
    }
}

impl Demand for Wants<'_> {
    fn has_any(&self, among: Range<Serial>) -> bool {
        self.audience.members.range(among).next().is_some()
    }

    fn start(&self, among: Range<Serial>) -> Timestamp {
        self.audience.members.range(among).map(|serial| self.open[serial].start()).min().unwrap_or(Timestamp::EPOCH)
    }

    fn filter(&self, among: Range<Serial>) -> Option<String> {
        self.exact(among).or_else(|| self.widest())
    }

    fn widest(&self) -> Option<String> {
        self.stream.filter.as_ref()?.wide.clone()
    }

    fn limit(&self) -> Option<Timestamp> {
        self.audience.limits.first().map(|(limit, _)| *limit)
    }
}
