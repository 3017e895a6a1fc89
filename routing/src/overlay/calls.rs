//! The calls that wait for an answer. Each ends exactly once, by its deadline at the latest.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    time::Instant,
};

use tidings_model::{Refusal, RefusalCode};

use super::{Output, Ticket};
use crate::BrokerName;

#[derive(Default)]
pub(super) struct Calls {
    waiting: BTreeMap<Ticket, (BrokerName, Instant)>,
    deadlines: BTreeSet<(Instant, Ticket)>,
}

impl Calls {
    pub(super) fn begin(&mut self, ticket: Ticket, to: BrokerName, deadline: Instant) {
        self.waiting.insert(ticket, (to, deadline));
        self.deadlines.insert((deadline, ticket));
    }

    /// Whether the call was still waiting for `from`.
    pub(super) fn end(&mut self, ticket: Ticket, from: &BrokerName) -> bool {
        let Some(&(_, deadline)) = self.waiting.get(&ticket).filter(|(to, _)| to == from) else { return false };
        self.waiting.remove(&ticket);
        self.deadlines.remove(&(deadline, ticket))
    }

    pub(super) fn fail(&mut self, lost: impl Fn(&BrokerName) -> bool, why: &str, outputs: &mut VecDeque<Output>) {
        for (ticket, (to, deadline)) in self.waiting.extract_if(.., |_, (to, _)| lost(to)) {
            self.deadlines.remove(&(deadline, ticket));
            outputs.push_back(failure(ticket, &to, why));
        }
    }

    pub(super) fn expire(&mut self, now: Instant, outputs: &mut VecDeque<Output>) {
        while let Some(&(_, ticket)) = self.deadlines.first().filter(|(deadline, _)| *deadline <= now) {
            self.deadlines.pop_first();
            outputs.extend(self.waiting.remove(&ticket).map(|(to, _)| failure(ticket, &to, "it does not answer")));
        }
    }

    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.deadlines.first().map(|(deadline, _)| *deadline)
    }
}

pub(super) fn failure(ticket: Ticket, to: &BrokerName, why: &str) -> Output {
    Output::Answered(ticket, Err(Refusal::new(RefusalCode::Unavailable, format!("cannot reach broker {to}: {why}"))))
}
