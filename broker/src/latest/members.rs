//! Which keys a subscriber in state mode has, and what each event therefore means to it.
//!
//! Where that is not known, the subscriber is taken to have the key: a needless `remove` does no harm, unless
//! the key is hidden from it.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
};

use tidings_model::{
    Effect, EventId, EventRef, EventType, SourceName, Timestamp,
    filter::Row,
    record::{self, Record},
    wire::Range,
};
use tidings_routing::select::{Selector, Versions};

use super::no_key;

/// The most keys that one subscription remembers, at 17 to 39 bytes each.
const MAX_KEYS: usize = 900_000;

pub(super) struct Members {
    selector: Selector,
    /// The subscriber began with nothing.
    began_empty: bool,
    /// It must not be told of a key that it was not given.
    must_be_exact: bool,
    /// By source and type.
    lists: HashMap<SourceName, HashMap<String, List>>,
    remembered: usize,
    limit: usize,
    hashers: [RandomState; 2],
}

struct List {
    key: Vec<String>,
    /// `hashes` has the keys that the subscriber has. Otherwise it has some that it is known to lack.
    is_exact: bool,
    hashes: HashSet<u128>,
}

/// A range as the subscriber gets it.
pub(super) struct Told {
    pub(super) records: Vec<u8>,
    /// The sequence number of an event that the subscription cannot pass, and why.
    pub(super) stop: Option<(u64, String)>,
}

impl Members {
    pub(super) fn new(selector: Selector, began_empty: bool) -> Self {
        let (lists, hashers) = Default::default();
        Self { selector, began_empty, must_be_exact: false, lists, remembered: 0, limit: MAX_KEYS, hashers }
    }

    /// For a subscriber that has nothing yet, and from which some keys are hidden. It stops rather than forget any.
    pub(super) fn exact(selector: Selector) -> Self {
        Self { must_be_exact: true, ..Self::new(selector, true) }
    }

    /// Rewrites records as changes. Those up to sequence number `fresh` are the first of their keys.
    pub(super) fn tell(&mut self, range: &Range, records: &[u8], versions: &Versions, fresh: u64) -> Told {
        let (mut told, mut scratch) = (Told { records: Vec::new(), stop: None }, Vec::new());
        for (record, encoded) in record::records(records).flatten() {
            if record.fault {
                told.records.extend_from_slice(encoded);
                continue;
            }
            let event = EventRef::new(&range.source, range.incarnation, &versions[&record.version], &record);
            let verdict = match self.selector.bound_to(event.event_type) {
                _ if event.event_type.key().is_empty() => Err(no_key(event.event_type.name())),
                _ if self.must_be_exact && self.remembered >= self.limit => {
                    Err(format!("a list of which a token sees only some rows has at most {} keys", self.limit))
                }
                Ok(Some(filter)) if record.effect == Effect::Upsert => Ok(filter.matches(&Row::new(event))),
                bound => bound.map(|_| Ok(record.effect == Effect::Upsert)),
            };
            let verdict = match verdict {
                Ok(verdict) => verdict,
                Err(why) => return Told { stop: Some((record.sequence, why)), ..told },
            };
            let has = matches!(verdict, Ok(true));
            if self.note_key(&range.source, event.event_type, record.effect == Effect::Reset) {
                write_reset(event.event_type, record.sequence - 1, &mut told.records);
            }
            let had = record.effect == Effect::Reset || self.set(&event, has, &mut scratch) && record.sequence > fresh;
            if has {
                told.records.extend_from_slice(encoded);
            } else if had {
                scratch.clear();
                event.write_key_alone(&mut scratch);
                let effect = if record.effect == Effect::Reset { Effect::Reset } else { Effect::Retract };
                Record { effect, data: &scratch, ..record }.encode(&mut told.records);
            }
            if let Err(error) = verdict {
                let why = format!("the filter failed: {error}");
                Record { fault: true, data: why.as_bytes(), ..record }.encode(&mut told.records);
            }
        }
        told
    }

    /// Makes sure of the list for `version`, and empties it on a `reset` or a change of key. True for the latter.
    fn note_key(&mut self, source: &SourceName, version: &EventType, reset: bool) -> bool {
        let new = |is_exact| List { key: version.key().to_vec(), is_exact, hashes: HashSet::new() };
        let lists = self.lists.entry(source.clone()).or_default();
        let Some(list) = lists.get_mut(version.name()) else {
            lists.insert(version.name().into(), new(self.began_empty || reset));
            return false;
        };
        let has_changed = list.key != version.key();
        if reset || has_changed {
            self.remembered -= std::mem::replace(list, new(true)).hashes.len();
        }
        has_changed && !reset
    }

    /// Notes whether the subscriber now has the event's key, and gives whether it may have had it.
    fn set(&mut self, event: &EventRef<'_>, has: bool, scratch: &mut Vec<u8>) -> bool {
        if self.remembered >= self.limit {
            for list in self.lists.values_mut().flat_map(HashMap::values_mut).filter(|list| !list.hashes.is_empty()) {
                (list.is_exact, list.hashes) = (false, HashSet::new());
            }
            self.remembered = 0;
        }
        scratch.clear();
        event.write_key(scratch);
        let [high, low] = self.hashers.each_ref().map(|hasher| u128::from(hasher.hash_one(&scratch[..])));
        let list = self.lists.get_mut(event.source).and_then(|lists| lists.get_mut(event.event_type.name()));
        let (list, hash) = (list.expect("the key was noted"), high << 64 | low);
        let before = list.hashes.len();
        let was_listed = if has == list.is_exact { !list.hashes.insert(hash) } else { list.hashes.remove(&hash) };
        self.remembered = self.remembered + list.hashes.len() - before;
        was_listed == list.is_exact
    }
}

/// Appends a reset that no source published. It has the number of the event before it, so that it moves no cursor on.
pub(super) fn write_reset(version: &EventType, sequence: u64, records: &mut Vec<u8>) {
    let nulls = version.attributes().iter().map(|one| format!("{}:null", serde_json::Value::from(one.name())));
    let data = format!("{{{}}}", nulls.collect::<Vec<_>>().join(","));
    let (version, time, id) = (version.version(), Timestamp::now(), EventId::random());
    Record { sequence, effect: Effect::Reset, ..Record::unplaced(version, time, id, data.as_bytes()) }.encode(records);
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use tidings_model::{Incarnation, Mark, Tip, filter::Filter};

    use super::*;

    #[test]
    fn past_its_limit_it_forgets_keys_and_the_list_stays_true() {
        let order = EventType::parse("Order", "id int, open boolean", &["id"]).unwrap();
        let versions = Versions::from([(order.version(), order.clone())]);
        let selector = Selector::new(Some(Filter::parse("open").unwrap()));
        let mut members = Members { limit: 8, ..Members::new(selector, true) };
        let tip = Tip { sequence: 0, mark: Mark(0), time: Timestamp::EPOCH };
        let range = Range { source: "s".parse().unwrap(), incarnation: Incarnation(1), after: 0, upto: 0, tip };
        let (mut random, mut open, mut list) = (fastrand::Rng::with_seed(1), BTreeSet::new(), BTreeSet::new());
        for sequence in 1..2000 {
            let (id, is_open, mut records) = (random.u8(..40), random.bool(), Vec::new());
            let data = format!(r#"{{"id":{id},"open":{is_open}}}"#);
            let (version, time, effect) = (order.version(), Timestamp::EPOCH, Effect::Upsert);
            Record { sequence, effect, ..Record::unplaced(version, time, EventId(0), data.as_bytes()) }
                .encode(&mut records);
            let _ = if is_open { open.insert(id) } else { open.remove(&id) };
            for (told, _) in record::records(&members.tell(&range, &records, &versions, 0).records).flatten() {
                let _ = if told.effect == Effect::Upsert { list.insert(id) } else { list.remove(&id) };
            }
            assert_eq!(list, open);
            assert!(members.lists["s"]["Order"].hashes.len() <= 8);
        }
    }
}
