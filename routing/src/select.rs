//! Which events of a batch a subscription gets. A replay decides it here, and live delivery for many at once in `fanout`.

use std::collections::BTreeMap;

use bytes::Bytes;
use tidings_model::{
    EventRef, EventType, Incarnation, VersionId,
    filter::{BoundFilter, EvalError, Filter, Row},
    record::{self, Record},
};

/// How the text of a fault begins that stands for an event on which a filter failed.
pub(crate) const FILTER_FAILED: &str = "the filter failed: ";

/// Versions of types, by id.
pub type Versions = BTreeMap<VersionId, EventType>;

/// One subscription's filter, bound to each version as it is met.
pub struct Selector {
    filter: Option<Filter>,
    bound: Vec<(VersionId, BoundFilter)>,
}

/// The events of one type in a batch.
pub struct Candidates<'a> {
    source: &'a str,
    incarnation: Incarnation,
    pub(crate) events: Vec<Candidate<'a>>,
    /// The batch's records, if every one of them is a candidate.
    pub(crate) whole: Option<&'a Bytes>,
    /// The sequence number of the batch's last event, of whatever type.
    pub(crate) upto: u64,
}

pub(crate) struct Candidate<'a> {
    pub record: Record<'a>,
    pub encoded: &'a [u8],
    pub event_type: &'a EventType,
}

/// What a [`Selector`] took of a batch.
pub struct Selection {
    /// The events that match.
    pub records: Bytes,
    /// The sequence number up to which the batch was looked at.
    pub upto: u64,
    /// Why the filter does not fit the version of the next event, if that is why selecting stopped.
    pub misfit: Option<String>,
}

/// The versions that `records` name.
pub fn versions<E>(records: &[u8], find: impl Fn(VersionId) -> Result<EventType, E>) -> Result<Versions, E> {
    let (mut versions, mut last) = (Versions::new(), None);
    for (record, _) in record::records(records).flatten() {
        if last.replace(record.version) != Some(record.version) && !versions.contains_key(&record.version) {
            versions.insert(record.version, find(record.version)?);
        }
    }
    Ok(versions)
}

impl<'a> Candidates<'a> {
    /// The events of `type_name` and its subtypes after sequence number `after`.
    pub fn new(
        type_name: &str,
        source: &'a str,
        incarnation: Incarnation,
        versions: &'a Versions,
        records: &'a Bytes,
        after: u64,
    ) -> Self {
        let wanted: Vec<_> = versions.values().filter(|version| version.is_a(type_name)).collect();
        let (mut events, mut whole, mut upto) = (Vec::new(), Some(records), after);
        for (record, encoded) in record::records(records).flatten() {
            upto = record.sequence;
            match wanted.iter().find(|wanted| wanted.version() == record.version && record.sequence > after) {
                Some(event_type) => events.push(Candidate { record, encoded, event_type }),
                None => whole = None,
            }
        }
        Self { source, incarnation, events, whole, upto }
    }

    /// One of the events, as filters read it.
    pub(crate) fn event(&self, event: &Candidate<'a>) -> EventRef<'a> {
        EventRef::new(self.source, self.incarnation, event.event_type, &event.record)
    }
}

impl Candidate<'_> {
    /// Appends its record, or a fault in its place if the filter failed on it.
    pub(crate) fn write(&self, failure: Option<&EvalError>, records: &mut Vec<u8>) {
        let Some(error) = failure else { return records.extend_from_slice(self.encoded) };
        let why = format!("{FILTER_FAILED}{error}");
        Record { fault: true, data: why.as_bytes(), ..self.record }.encode(records);
    }
}

impl Selector {
    /// With no filter it selects every event.
    pub fn new(filter: Option<Filter>) -> Self {
        Self { filter, bound: Vec::new() }
    }

    /// An event on which the filter fails becomes a fault, for this subscriber alone. Faults reach every subscriber of
    /// their type, since nobody can tell whether they would have matched. It stops after any event at which
    /// `time_is_up`.
    pub fn select(&mut self, candidates: &Candidates<'_>, time_is_up: impl Fn() -> bool) -> Selection {
        if let (None, Some(whole)) = (&self.filter, candidates.whole) {
            return Selection { records: whole.clone(), upto: candidates.upto, misfit: None };
        }
        let mut records = Vec::new();
        for event in &candidates.events {
            let verdict = match self.bound_to(event.event_type) {
                Ok(Some(filter)) if !event.record.fault => filter.matches(&Row::new(candidates.event(event))),
                Ok(_) => Ok(true),
                Err(why) => {
                    return Selection { records: records.into(), upto: event.record.sequence - 1, misfit: Some(why) };
                }
            };
            if !matches!(verdict, Ok(false)) {
                event.write(verdict.err().as_ref(), &mut records);
            }
            if self.filter.is_some() && time_is_up() {
                return Selection { records: records.into(), upto: event.record.sequence, misfit: None };
            }
        }
        Selection { records: records.into(), upto: candidates.upto, misfit: None }
    }

    /// None if there is no filter. An error says why the filter does not fit.
    pub fn bound_to(&mut self, event_type: &EventType) -> Result<Option<&BoundFilter>, String> {
        let Some(filter) = &self.filter else { return Ok(None) };
        let version = event_type.version();
        let known = self.bound.iter().rposition(|(known, _)| *known == version).unwrap_or(self.bound.len());
        if known == self.bound.len() {
            let misfit =
                |error| format!("type {} has changed, and the filter does not fit it: {error}", event_type.name());
            self.bound.push((version, filter.bind(event_type).map_err(misfit)?));
        }
        Ok(Some(&self.bound[known].1))
    }
}
