//! Works out the watermark: the event time up to which windows are closed. It is `lateness` behind the events, and never
//! ahead of the time of day, so one event from the future cannot make all others late.

use std::collections::HashMap;

/// Before every time.
pub(crate) const NEVER: i64 = i64::MIN;

pub(crate) struct Clock {
    lateness: i64,
    /// For each input with a time window that has not caught up, the newest event time of each source.
    behind: Vec<Option<HashMap<String, i64>>>,
    /// The newest event time of all, and the time of day of the step that it came in.
    pub newest: i64,
    pub newest_at: Option<i64>,
}

impl Clock {
    pub(crate) fn new(lateness: i64, timed: impl Iterator<Item = bool>) -> Self {
        Self { lateness, behind: timed.map(|timed| timed.then(HashMap::new)).collect(), newest: NEVER, newest_at: None }
    }

    pub(crate) fn meet(&mut self, side: usize, source: &str) {
        if let Some(Some(sources)) = self.behind.get_mut(side) {
            sources.entry(source.into()).or_insert(NEVER);
        }
    }

    pub(crate) fn caught_up(&mut self, side: usize) {
        if let Some(sources) = self.behind.get_mut(side) {
            *sources = None;
        }
    }

    pub(crate) fn see(&mut self, side: usize, source: &str, time: i64) {
        if time > self.newest {
            (self.newest, self.newest_at) = (time, None);
        }
        if let Some(sources) = &mut self.behind[side] {
            match sources.get_mut(source) {
                Some(newest) => *newest = time.max(*newest),
                None => drop(sources.insert(source.into(), time)),
            }
        }
    }

    /// While inputs catch up, the source that is furthest behind counts. After that the newest event does, and event time
    /// goes on from it at the pace of the time of day.
    pub(crate) fn watermark(&mut self, now: i64) -> i64 {
        if self.newest == NEVER {
            return NEVER;
        }
        let quiet = now.saturating_sub(*self.newest_at.get_or_insert(now)).max(0);
        let slowest =
            self.behind.iter().flatten().map(|sources| sources.values().copied().min().unwrap_or(NEVER)).min();
        slowest.unwrap_or(self.newest.saturating_add(quiet)).min(now).saturating_sub(self.lateness)
    }

    /// The time of day at which the watermark reaches `time`, if no event comes.
    pub(crate) fn reaches(&self, time: i64) -> Option<i64> {
        let due = time.saturating_add(self.lateness);
        let at = self.newest_at.filter(|_| self.behind.iter().all(Option::is_none))?;
        Some(at.saturating_add(due.saturating_sub(self.newest)).max(due))
    }
}
