//! Matching for many at once gives each what it would have selected alone.

use std::collections::BTreeMap;

use bytes::Bytes;
use tidings_model::{EventId, EventType, Incarnation, Timestamp, filter::Filter, record::Record};

use super::{Fanout, Share};
use crate::select::{Candidates, Selector};

fn filter(rng: &mut fastrand::Rng) -> Option<Filter> {
    let n = rng.u8(..4);
    let text = match rng.u8(..7) {
        0 => return None,
        1 => format!("a = {n}"),
        2 => format!("a  =  {n}"),
        3 => format!("a > {n} OR b IS NULL"),
        4 => format!("b = {n}"),
        5 => format!("a <> {n} AND b < 2"),
        _ => "b IS NOT NULL".into(),
    };
    Some(text.parse().unwrap())
}

/// A value of `a` may be unreadable, which fails the filters that need it.
fn batch(rng: &mut fastrand::Rng, versions: &[EventType]) -> Bytes {
    let mut records = Vec::new();
    for sequence in 1..=rng.u64(1..8) {
        let data = format!(r#"{{"a":{},"b":{}}}"#, ["0", "1", "2", "3", "null", "\"x\""][rng.usize(..6)], rng.u8(..4));
        let version = versions[rng.usize(..versions.len())].version();
        let (time, fault) = (Timestamp::EPOCH, rng.u8(..20) == 0);
        Record { sequence, fault, ..Record::unplaced(version, time, EventId(0), data.as_bytes()) }.encode(&mut records);
    }
    records.into()
}

#[test]
fn a_fanout_agrees_with_selectors_while_subscribers_and_versions_come_and_go() {
    let mut rng = tidings_test_seed::seeded_rng();
    let types = [("T", "a int, b int"), ("T", "a bigint"), ("U", "a int, b int"), ("T", "a int, b text")];
    let types = types.map(|(name, attributes)| EventType::parse(name, attributes, &[]).unwrap());
    let versions: BTreeMap<_, _> = types.iter().map(|one| (one.version(), one.clone())).collect();
    let (mut fanout, mut filters) = (Fanout::default(), BTreeMap::new());
    for _ in 0..1000 {
        let subscriber = rng.u8(..30);
        match rng.u8(..10) {
            0 => fanout.forget_unused(),
            1..4 => {
                fanout.remove(&subscriber);
                filters.remove(&subscriber);
            }
            _ => {
                let filter = filter(&mut rng);
                fanout.insert(subscriber, filter.clone());
                filters.insert(subscriber, filter);
            }
        }
        let in_use = &types[..rng.usize(1..=types.len())];
        let records = batch(&mut rng, in_use);
        let candidates = Candidates::new("T", "s", Incarnation(1), &versions, &records, 0);
        let mut given = BTreeMap::new();
        fanout.select(&candidates, |subscriber, share| {
            let records = if let Share::Records { records, .. } = share { Some(records.clone()) } else { None };
            assert!(given.insert(*subscriber, records).is_none());
        });
        let alone = filters.iter().filter_map(|(subscriber, filter)| {
            let selection = Selector::new(filter.clone()).select(&candidates, || false);
            let records = selection.misfit.is_none().then_some(selection.records);
            records.as_ref().is_none_or(|records| !records.is_empty()).then_some((*subscriber, records))
        });
        assert_eq!(given, alone.collect());
    }
}
