//! The live brokers, in the order of their ids. An id is the start of the SHA-256 of a name.
//!
//! Ids are read as digits in base `fanout`. Each hop of a route shares at least one more leading digit with the
//! destination than the last, so routes have no loops even while brokers disagree on who is alive.

use std::ops::Range;

use sha2::{Digest, Sha256};

/// A broker's name, which is also that of the source of its anonymous publishes.
pub type BrokerName = tidings_model::SourceName;

/// How many brokers hold what is known of one name.
pub(crate) const RENDEZVOUS_WIDTH: usize = 3;

/// One broker's view of who is alive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ring {
    members: Vec<(u64, BrokerName)>,
    fanout: u32,
}

impl Ring {
    /// A ring of these brokers. A `fanout` below 2 counts as 2.
    pub fn new(members: impl IntoIterator<Item = BrokerName>, fanout: u32) -> Self {
        let mut members: Vec<_> = members.into_iter().map(|name| (id(&name), name)).collect();
        members.sort();
        members.dedup();
        Self { members, fanout: fanout.max(2) }
    }

    /// The brokers, by id.
    pub fn members(&self) -> impl ExactSizeIterator<Item = &BrokerName> {
        self.members.iter().map(|(_, name)| name)
    }

    /// Whether this broker is alive.
    pub fn contains(&self, broker: &str) -> bool {
        let id = id(broker);
        self.members.binary_search_by(|(other, name)| (*other, &**name).cmp(&(id, broker))).is_ok()
    }

    /// The brokers whose ids are nearest to that of `name`, nearest first.
    pub fn rendezvous(&self, name: &str) -> Vec<BrokerName> {
        self.nearest(name, RENDEZVOUS_WIDTH)
    }

    pub(crate) fn nearest(&self, name: &str, width: usize) -> Vec<BrokerName> {
        let (key, count) = (id(name), self.members.len());
        let first = self.members.partition_point(|(id, _)| *id < key) + width * count - width.min(count);
        let mut near: Vec<_> = (0..count.min(2 * width)).map(|n| &self.members[(first + n) % count]).collect();
        near.sort_by_key(|(id, name)| (id.wrapping_sub(key).min(key.wrapping_sub(*id)), name));
        near.into_iter().take(width).map(|(_, name)| name.clone()).collect()
    }

    pub(crate) fn insert(&mut self, broker: BrokerName) {
        let member = (id(&broker), broker);
        if let Err(place) = self.members.binary_search(&member) {
            self.members.insert(place, member);
        }
    }

    pub(crate) fn remove(&mut self, broker: &BrokerName) {
        self.members.retain(|(_, name)| name != broker);
    }

    /// The broker after `from` on the way to `home`; none if `home` is `from` or is not alive. Brokers to `avoid` are
    /// passed over, unless one is the home.
    pub(crate) fn next_hop(
        &self,
        from: &str,
        home: &BrokerName,
        avoid: impl Fn(&BrokerName) -> bool,
    ) -> Option<BrokerName> {
        if *home == from || !self.contains(home) {
            return None;
        }
        let (own, target, fanout) = (id(from), id(home), u128::from(self.fanout));
        let mut shared = 0..1 << u64::BITS;
        loop {
            // Among so few, each may as well have a link to the home.
            if self.within(&shared).len() <= self.fanout as usize || shared.end - shared.start < fanout {
                return Some(home.clone());
            }
            let width = (shared.end - shared.start).div_ceil(fanout);
            let start = shared.start + (u128::from(target) - shared.start) / width * width;
            let next = start..shared.end.min(start + width);
            if next.contains(&own.into()) {
                shared = next;
                continue;
            }
            // The broker with the same place in that group as `from` has in its own. This spreads the load, and makes
            // one broker the entry for every home in the group.
            let mirrored = start + (u128::from(own) - shared.start) % width;
            let usable = self.within(&next).iter().filter(|(_, name)| name == home || !avoid(name));
            return usable.min_by_key(|(id, _)| u128::from(*id).abs_diff(mirrored)).map(|(_, name)| name.clone());
        }
    }

    /// The brokers from `from` to `home`, both included, if all of them share this view. Empty if `home` is not alive.
    pub fn route(&self, from: &BrokerName, home: &BrokerName) -> Vec<BrokerName> {
        let first = self.contains(home).then(|| from.clone());
        std::iter::successors(first, |at| self.next_hop(at, home, |_| false)).collect()
    }

    fn within(&self, ids: &Range<u128>) -> &[(u64, BrokerName)] {
        let place = |bound| self.members.partition_point(|(id, _)| u128::from(*id) < bound);
        &self.members[place(ids.start)..place(ids.end)]
    }
}

pub(crate) fn id(name: &str) -> u64 {
    Sha256::digest(name).iter().take(8).fold(0, |id, &byte| id << 8 | u64::from(byte))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ring(size: usize, fanout: u32) -> Ring {
        Ring::new((0..size).map(|n| format!("b{n}").parse().unwrap()), fanout)
    }

    #[test]
    fn a_rendezvous_is_the_three_nearest_of_all() {
        assert_eq!(id("abc"), 0xba78_16bf_8f01_cfea);
        for (ring, key) in (1..12).flat_map(|size| (0..20).map(move |key| (ring(size, 16), format!("T{key}")))) {
            let mut all: Vec<_> = ring.members().cloned().collect();
            all.sort_by_key(|name| (id(name).wrapping_sub(id(&key)) as i64).unsigned_abs());
            all.truncate(3);
            assert_eq!(ring.rendezvous(&key), all);
        }
    }

    #[test]
    fn routes_reach_the_home_in_few_hops_and_a_small_network_in_one() {
        for (size, fanout, most_hops) in [(16, 16, 1), (5, 2, 4), (200, 3, 7), (300, 16, 3)] {
            let ring = ring(size, fanout);
            for (from, home) in ring.members().flat_map(|from| ring.members().take(5).map(move |home| (from, home))) {
                let route = ring.route(from, home);
                assert!(route.last() == Some(home) && route.len() <= most_hops + 1, "{route:?}");
            }
        }
    }
}
