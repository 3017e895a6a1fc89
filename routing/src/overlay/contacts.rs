//! The URLs at which a broker looks for members that it lacks. This is how it joins, and how a partition heals.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

/// How long a dead member is remembered and looked for.
pub(super) const MEMORY: Duration = Duration::from_secs(24 * 3600);
const LEAST_PAUSE: Duration = Duration::from_millis(250);
const MOST_JOIN_PAUSE: Duration = Duration::from_secs(2);
const MOST_PAUSE: Duration = Duration::from_secs(30);
/// The most URLs tried in one [`LEAST_PAUSE`], however many are missed.
const BATCH: usize = 4;

#[derive(Default)]
pub(super) struct Contacts {
    /// Those that the user named, which are never given up.
    joins: Vec<Arc<str>>,
    sought: BTreeMap<Arc<str>, Search>,
    rest_until: Option<Instant>,
}

struct Search {
    since: Instant,
    next: Instant,
}

impl Contacts {
    pub(super) fn join(&mut self, now: Instant, url: Arc<str>) {
        self.joins.push(url.clone());
        self.miss(now, url);
    }

    pub(super) fn miss(&mut self, now: Instant, url: Arc<str>) {
        self.sought.entry(url).or_insert(Search { since: now, next: now });
    }

    /// There is word that a broker is at `url` after all.
    pub(super) fn hasten(&mut self, now: Instant, url: Arc<str>) {
        self.sought.entry(url).or_insert(Search { since: now, next: now }).next = now;
    }

    /// The broker is alone again, so it starts over.
    pub(super) fn rejoin(&mut self, now: Instant) {
        self.joins.clone().into_iter().for_each(|url| self.miss(now, url));
    }

    pub(super) fn give_up(&mut self, url: &str) {
        self.sought.remove(url);
    }

    /// The URL leads back to this broker, as happens when all brokers are given one list.
    pub(super) fn forget(&mut self, url: &str) {
        self.joins.retain(|join| **join != *url);
        self.give_up(url);
    }

    /// The URLs to try now. All `members` look for the same dead, so each looks less often in a large network.
    pub(super) fn due(&mut self, now: Instant, members: usize) -> Vec<Arc<str>> {
        if self.next_deadline().is_none_or(|deadline| deadline > now) {
            return Vec::new();
        }
        self.rest_until = Some(now + LEAST_PAUSE);
        self.sought.retain(|url, search| now - search.since < MEMORY || self.joins.contains(url));
        let mut due: Vec<_> = self.sought.iter_mut().filter(|(_, search)| search.next <= now).collect();
        due.sort_by_key(|(_, search)| search.next);
        (due.into_iter().take(BATCH))
            .map(|(url, search)| {
                let most = if self.joins.contains(url) { MOST_JOIN_PAUSE } else { MOST_PAUSE };
                search.next = now + ((now - search.since) / 10).clamp(LEAST_PAUSE, most) * members.div_ceil(4) as u32;
                url.clone()
            })
            .collect()
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.sought.values().map(|search| search.next).min().max(self.rest_until.filter(|_| !self.sought.is_empty()))
    }
}
