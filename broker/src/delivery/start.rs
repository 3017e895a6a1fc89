//! Which sources a subscription reads, and where in each it starts. It may block.

use std::{collections::BTreeSet, io, sync::Arc, time::Duration};

use tidings_model::{Cursor, Position, Refusal, RefusalCode, SourceName, Start, Timestamp};

use crate::{log::Log, node::Node, sources::Source};

/// How far clocks may differ. A source that a cursor does not know is read from this long before the cursor began.
pub(super) const CLOCK_SKEW: Duration = Duration::from_secs(5);

/// One source, and how far it is to be read.
#[derive(Clone)]
pub(super) struct Goal {
    pub(super) source: Arc<Source>,
    /// No event of the type is at or before this position.
    pub(super) carried: Position,
    pub(super) head: Position,
}

/// The sources that have carried the type or offer it, and those that `cursor` knows, as they stand now.
pub(super) fn goals(node: &Node, type_name: &str, cursor: &Cursor) -> Vec<Goal> {
    let entry = node.catalog.entry(type_name);
    let advertisers = entry.advertisements().filter_map(|advertisement| advertisement.source.as_ref());
    let names: BTreeSet<&SourceName> = entry.carriers.keys().chain(advertisers).chain(cursor.sources()).collect();
    let sources = names.into_iter().filter_map(|name| node.sources.get(name));
    let heads: Vec<_> = sources.map(|source| (source.current().head(), source)).collect();
    // Read again: a source that is no carrier after its head was taken had no such event up to that head.
    let carriers = &node.catalog.entry(type_name).carriers;
    let carried = |source: &Source| carriers.get(&source.current().source).copied();
    heads.into_iter().map(|(head, source)| Goal { carried: carried(&source).unwrap_or(head), head, source }).collect()
}

pub(super) fn cursor(node: &Node, type_name: &str, start: Start) -> Result<Cursor, Refusal> {
    let now = Timestamp::now();
    let began = match start {
        Start::Cursor(cursor) if cursor.is_of(type_name) => return Ok(cursor),
        Start::Cursor(_) => {
            let detail = "this cursor is from a subscription to another type; each subscription needs its own";
            return Err(Refusal::new(RefusalCode::Invalid, detail));
        }
        Start::Time(time) if time > now.plus(CLOCK_SKEW) => {
            let detail = format!("cannot start from {time}, which is in the future; the broker's time is {now}");
            return Err(Refusal::new(RefusalCode::Invalid, detail));
        }
        Start::Time(time) => time,
        Start::Now => now,
        _ => Timestamp::EPOCH,
    };
    let mut cursor = Cursor::new(type_name, began);
    for goal in goals(node, type_name, &cursor) {
        let name = &goal.source.current().source;
        let found = match start {
            Start::Now => Ok((&**goal.source.current(), goal.head.sequence)),
            Start::Time(time) => goal.at_time(time),
            _ => goal.first(|log| Ok(log.oldest())),
        };
        let unreadable = |cause| Refusal::new(RefusalCode::Unavailable, format!("cannot read source {name}: {cause}"));
        let (log, sequence) = found.map_err(unreadable)?;
        cursor.advance(name, log.position(sequence), Some(log.tip()));
    }
    Ok(cursor)
}

impl Goal {
    /// The place before the first event that is of the type and was appended at or after `time`, or an earlier one.
    pub(super) fn at_time(&self, time: Timestamp) -> io::Result<(&Log, u64)> {
        self.first(|log| log.seek(time))
    }

    /// The first place that `find` gives with anything after it, through the incarnations that may have the type.
    fn first(&self, find: impl Fn(&Log) -> io::Result<u64>) -> io::Result<(&Log, u64)> {
        let mut place = (&**self.source.current(), self.head.sequence);
        for log in self.source.line_from(self.carried.incarnation).iter().map(|stretch| &*stretch.log) {
            let floor = if log.incarnation == self.carried.incarnation { self.carried.sequence } else { 0 };
            place = (log, find(log)?.max(floor));
            if place.1 < log.tip().sequence {
                break;
            }
        }
        Ok(place)
    }
}
