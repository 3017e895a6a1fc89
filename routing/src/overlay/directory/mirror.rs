//! A reader's copy of what each rendezvous has under one key. It is kept between lookups, so only changes travel.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{
    ROUND, View,
    message::{Entry, Page, Stamp},
};
use crate::BrokerName;

/// How long the copy from a former rendezvous still counts, which bridges the handover to the next.
const FORMER: Duration = Duration::from_secs(4);

#[derive(Default)]
pub(super) struct Mirror {
    copies: BTreeMap<BrokerName, Copy>,
    pub(super) view: View,
    /// What the watcher was last told, if the key is watched.
    pub(super) told: Option<View>,
    /// How long it has been neither watched nor looked up.
    pub(super) unused: Duration,
}

struct Copy {
    stamp: Stamp,
    entries: BTreeMap<BrokerName, Entry>,
    /// While a fresh start takes several pages, the entries from before it.
    replaced: BTreeMap<BrokerName, Entry>,
    former: Duration,
}

impl Mirror {
    pub(super) fn stamp(&self, rendezvous: &BrokerName) -> Option<Stamp> {
        self.copies.get(rendezvous).map(|copy| copy.stamp)
    }

    /// Gives whether the copy is now at least as new as the rendezvous was when it sent the page.
    pub(super) fn take(&mut self, from: &BrokerName, page: Page) -> bool {
        // Runs are not compared, since a clock may have gone back between two.
        let have = self.stamp(from).filter(|have| have.run == page.upto.run);
        if have.is_some_and(|have| have >= page.upto) {
            return !page.more;
        }
        let follows = |after: Stamp| have.is_some_and(|have| have >= after);
        if !page.after.is_none_or(follows) {
            return false;
        }
        let copy = self.copies.entry(from.clone()).or_insert_with(|| Copy {
            stamp: page.upto,
            entries: BTreeMap::new(),
            replaced: BTreeMap::new(),
            former: Duration::ZERO,
        });
        if page.after.is_none() {
            copy.replaced.append(&mut copy.entries);
        }
        copy.stamp = page.upto;
        copy.entries.extend(page.entries.into_iter().map(|entry| (entry.owner.clone(), entry)));
        if !page.more {
            copy.replaced.clear();
        }
        self.merge();
        !page.more
    }

    /// Ages the copies by one round.
    pub(super) fn age(&mut self, rendezvous: &[BrokerName]) {
        let before = self.copies.len();
        self.copies.retain(|holder, copy| {
            copy.former = if rendezvous.contains(holder) { Duration::ZERO } else { copy.former + ROUND };
            copy.former <= FORMER
        });
        if self.copies.len() < before {
            self.merge();
        }
    }

    fn merge(&mut self) {
        let mut newest = BTreeMap::<&BrokerName, &Entry>::new();
        for (owner, entry) in self.copies.values().flat_map(|copy| copy.entries.iter().chain(&copy.replaced)) {
            let best = newest.entry(owner).or_insert(entry);
            if entry.revision > best.revision {
                *best = entry;
            }
        }
        let values = newest.into_iter().filter_map(|(owner, entry)| {
            // The clone that users have already compares equal without being read.
            let value = entry.value.as_ref()?;
            Some((owner.clone(), self.view.values.get(owner).filter(|old| *old == value).unwrap_or(value).clone()))
        });
        let values: BTreeMap<_, _> = values.collect();
        if values != *self.view.values {
            self.view.values = Arc::new(values);
        }
    }
}
