//! Keeping the directory whole: leases are renewed each round, and entries follow their rendezvous as the ring changes.
//!
//! Only revisions travel, unless a rendezvous turns out to lack an entry. A live owner looks after its own entries;
//! a dead owner's are looked after by everybody who holds them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Directory, Key, Post, ROUND, message::Message, shelves::LEASE};
use crate::{BrokerName, Ring};

/// Changes of the ring that come within this time are dealt with together.
const HANDOVER_DELAY: Duration = Duration::from_millis(20);
/// While the ring is steady, an inventory is sent in one of this many rounds.
const ROUNDS_AN_INVENTORY: u64 = 3;
const ITEMS_A_MESSAGE: usize = 1000;

impl Directory {
    /// The ring has changed, or the brokers in `returned` have come back and may hold nothing.
    pub(in crate::overlay) fn rearrange(
        &mut self,
        now: Instant,
        run: u64,
        ring: Arc<Ring>,
        mut returned: BTreeSet<BrokerName>,
    ) {
        if run != self.revision.0 {
            self.revision.0 = run;
            self.own.values_mut().for_each(|own| own.entry.revision.0 = run);
            returned.extend(ring.members().cloned());
        }
        let before = std::mem::replace(&mut self.ring, ring);
        if self.is_dormant() {
            returned.insert(self.name.clone());
        }
        self.handover.get_or_insert((now + HANDOVER_DELAY, before, BTreeSet::new())).2.append(&mut returned);
        self.changed_at = Some(now);
        self.round_at.get_or_insert(now + ROUND);
    }

    /// `run_of` gives the run of another broker that is alive.
    pub(in crate::overlay) fn tick(&mut self, now: Instant, run_of: impl Fn(&BrokerName) -> Option<u64>) {
        if let Some((_, before, returned)) = self.handover.take_if(|(at, ..)| *at <= now) {
            let is_new =
                |key: &Key, to: &BrokerName| returned.contains(to) || !before.rendezvous(&key.name).contains(to);
            self.send_inventory(is_new);
            self.renew_watches(is_new);
        }
        if self.check_at.is_some_and(|at| at <= now) {
            self.check_errands(now);
        }
        if self.round_at.is_some_and(|at| at <= now) {
            self.round(now, run_of);
        }
    }

    fn round(&mut self, now: Instant, run_of: impl Fn(&BrokerName) -> Option<u64>) {
        self.rounds += 1;
        let run_of = |owner: &BrokerName| if *owner == self.name { Some(self.revision.0) } else { run_of(owner) };
        self.shelves.age(now, run_of, &mut self.post);
        // A withdrawal is vouched for until every copy of the value that it replaced has expired.
        self.own.retain(|_, own| {
            own.withdrawn += if own.entry.value.is_none() { ROUND } else { Duration::ZERO };
            own.withdrawn <= LEASE
        });
        self.mirrors.retain(|key, mirror| {
            mirror.unused = if mirror.told.is_some() { Duration::ZERO } else { mirror.unused + ROUND };
            mirror.age(&self.ring.rendezvous(&key.name));
            mirror.tell(key, &mut self.post);
            mirror.unused <= LEASE
        });
        let unsteady = self.changed_at.is_some_and(|at| now < at + ROUND * 4);
        if unsteady || self.rounds.is_multiple_of(ROUNDS_AN_INVENTORY) {
            self.send_inventory(|_, _| true);
        }
        self.renew_watches(|_, _| true);
        let needed = unsteady || self.ring.members().len() > 1 || self.shelves.has_others(&self.name);
        self.round_at = needed.then_some(now + ROUND);
    }

    /// Lists the entries of dead owners, and those of this broker that `wanted` selects for a rendezvous.
    fn send_inventory(&mut self, wanted: impl Fn(&Key, &BrokerName) -> bool) {
        let own = self.own.iter().map(|(key, own)| (key, &own.entry));
        let orphans = self.shelves.entries().filter(|(_, entry)| !self.ring.contains(&entry.owner));
        let mut lists = BTreeMap::<_, Vec<_>>::new();
        for (key, entry) in own.chain(orphans) {
            for to in self.ring.rendezvous(&key.name) {
                if entry.owner != self.name || wanted(key, &to) {
                    lists.entry(to).or_default().push((key.clone(), entry.owner.clone(), entry.revision));
                }
            }
        }
        self.post.send_lists(lists, Message::Inventory);
    }

    fn renew_watches(&mut self, wanted: impl Fn(&Key, &BrokerName) -> bool) {
        let mut lists = BTreeMap::<_, Vec<_>>::new();
        for (key, mirror) in self.mirrors.iter().filter(|(_, mirror)| mirror.told.is_some()) {
            for to in self.ring.rendezvous(&key.name).into_iter().filter(|to| wanted(key, to)) {
                let have = mirror.stamp(&to);
                lists.entry(to).or_default().push((key.clone(), have));
            }
        }
        self.post.send_lists(lists, Message::Watch);
    }
}

impl Post {
    fn send_lists<T: Clone>(&mut self, lists: BTreeMap<BrokerName, Vec<T>>, message: fn(Vec<T>) -> Message) {
        for (to, items) in lists {
            items.chunks(ITEMS_A_MESSAGE).for_each(|items| self.send(&to, message(items.to_vec())));
        }
    }
}
