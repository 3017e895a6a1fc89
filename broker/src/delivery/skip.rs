//! What the summary of a run of batches holds, and whether a subscription can pass over the run unread.
//!
//! ```text
//! summary:  part*
//! part:     version u64 | length u32 | the model's summary of the events of that version
//! ```
//!
//! A part is empty if one of its events is a fault, which every subscriber to the type gets.

use std::{collections::HashMap, time::Instant};

use bytes::{Buf, BufMut};
use tidings_model::{
    EventRef, EventType, VersionId,
    filter::{Summariser, Summary},
    record,
};

use tidings_routing::select::Selector;

use crate::{
    catalog::Catalog,
    log::{Batch, Log},
};

/// Brings a log's summaries up to date, or as far as it gets by `deadline`. It blocks.
pub(crate) fn summarise(catalog: &Catalog, log: &Log, deadline: Instant) {
    log.summarise(deadline, |batches| summary(catalog, log, batches));
}

/// False only if reading the run would give the subscription no event, no fault and no misfit.
pub(super) fn is_wanted(catalog: &Catalog, type_name: &str, selector: &mut Selector, mut summary: &[u8]) -> bool {
    let mut rules_out_next = |summary: &mut &[u8]| {
        let version = catalog.version(VersionId(summary.try_get_u64_le().ok()?)).ok()?;
        let length = summary.try_get_u32_le().ok()?;
        let part = summary.split_off(..length as usize)?;
        if !version.is_a(type_name) {
            return Some(true);
        }
        Some(!Summary::read(part, &version)?.may_interest(selector.bound_to(&version).ok()??))
    };
    while !summary.is_empty() {
        if rules_out_next(&mut summary) != Some(true) {
            return true;
        }
    }
    false
}

fn summary(catalog: &Catalog, log: &Log, batches: &[Batch]) -> Vec<u8> {
    let mut by_version = HashMap::<VersionId, Vec<_>>::new();
    for (record, _) in batches.iter().flat_map(|batch| record::records(&batch.records).flatten()) {
        by_version.entry(record.version).or_default().push(record);
    }
    let mut summary = Vec::new();
    for (version, records) in by_version {
        let part = |event_type: EventType| {
            let mut summariser = Summariser::new(&event_type);
            for record in &records {
                summariser.add(&EventRef::new(&log.source, log.incarnation, &event_type, record));
            }
            summariser.finish()
        };
        let sound = catalog.version(version).ok().filter(|_| !records.iter().any(|record| record.fault));
        let part = sound.map(part).unwrap_or_default();
        summary.put_u64_le(version.0);
        summary.put_u32_le(part.len() as u32);
        summary.put_slice(&part);
    }
    summary
}
