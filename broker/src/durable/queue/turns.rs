//! Tells a trace what a queue's events wait for.

use std::{collections::HashMap, time::Instant};

use serde::{Deserialize, Serialize};
use tidings_model::{EventId, Position, Span};

use super::{Message, Ordinal, Queue};

/// Where an event stands in a queue.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Turn {
    Ready,
    /// With what is left of the lease, unless a sink has it.
    Leased(Option<Span>),
    /// With what is left of the pause.
    Pausing(Span),
    /// With the event whose turn it is in its line, and the attempts at that.
    Behind(EventId, u32),
}

impl Queue {
    /// For each event that it has: its ordinal, its attempts and its turn.
    pub(in crate::durable) fn turns(
        &self,
        events: impl Iterator<Item = (Position, EventId)>,
        now: Instant,
    ) -> Vec<Option<(Ordinal, u32, Turn)>> {
        let own_turn = |ordinal: Ordinal, message: &Message| {
            let left = message.timer.map(|end| Span(end.saturating_duration_since(now)));
            match message.is_leased {
                true => Some(Turn::Leased(left)),
                false => left.map(Turn::Pausing).or(self.ready.contains(&ordinal).then_some(Turn::Ready)),
            }
        };
        let heads = || -> HashMap<_, _> {
            let all = self.held.all.iter().chain(&self.parked.all);
            all.filter(|(ordinal, one)| own_turn(**ordinal, one).is_some()).map(|(_, one)| (one.key, one)).collect()
        };
        let mut known_heads = None;
        let turn = |(position, id): (Position, EventId)| {
            let ordinal = *self.by_place.get(&(position, id.0 as u32))?;
            let message = self.message(ordinal);
            let turn = own_turn(ordinal, message).unwrap_or_else(|| {
                let head = known_heads.get_or_insert_with(heads).get(&message.key);
                head.map_or(Turn::Ready, |head| Turn::Behind(head.id, head.attempts))
            });
            Some((ordinal, message.attempts, turn))
        };
        events.map(turn).collect()
    }

    /// How many of its events are at these positions.
    pub(in crate::durable) fn count(&self, is_wanted: impl Fn(Position) -> bool) -> usize {
        self.by_place.keys().filter(|(position, _)| is_wanted(*position)).count()
    }
}
