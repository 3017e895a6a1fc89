//! From where a subscriber asks to start to a cursor. It may block.

use std::{io, time::Duration};

use tidings_model::{Cursor, Position, Refusal, RefusalCode, Start, Timestamp};

use crate::{log::Log, node::Node, sources::Source};

/// How far clocks may differ. A source that a cursor does not know is read from this long before the cursor began.
pub(super) const CLOCK_SKEW: Duration = Duration::from_secs(5);

pub(super) fn cursor(node: &Node, type_name: &str, start: Start) -> Result<Cursor, Refusal> {
    let now = Timestamp::now();
    let mut cursor = Cursor::new(match start {
        Start::Cursor(cursor) => return Ok(cursor),
        Start::Time(time) if time > now.plus(CLOCK_SKEW) => {
            let detail = format!("cannot start from {time}, which is in the future; the broker's time is {now}");
            return Err(Refusal::new(RefusalCode::Invalid, detail));
        }
        Start::Time(time) => time,
        Start::Now => now,
        _ => Timestamp::EPOCH,
    });
    for (name, carried) in &node.catalog.entry(type_name).carriers {
        let Some(source) = node.sources.get(name) else { continue };
        let position = match start {
            Start::Now => Ok(source.current().head()),
            Start::Time(time) => at_time(&source, *carried, time),
            _ => first(&source, *carried, |log| Ok(log.oldest())),
        };
        let unreadable = |cause| Refusal::new(RefusalCode::Unavailable, format!("cannot read source {name}: {cause}"));
        cursor.advance(name, position.map_err(unreadable)?);
    }
    Ok(cursor)
}

/// The position before the first event appended at or after `time`, and no earlier than `carried`.
pub(super) fn at_time(source: &Source, carried: Position, time: Timestamp) -> io::Result<Position> {
    first(source, carried, |log| log.seek(time))
}

/// The first place that `find` gives with anything after it, through the incarnations from `carried` on.
fn first(source: &Source, carried: Position, find: impl Fn(&Log) -> io::Result<u64>) -> io::Result<Position> {
    let mut position = carried;
    for log in source.line_from(carried.incarnation).iter().map(|stretch| &stretch.log) {
        let floor = if log.incarnation == carried.incarnation { carried.sequence } else { 0 };
        position = log.position(find(log)?.max(floor));
        if position.sequence < log.tip().sequence {
            break;
        }
    }
    Ok(position)
}
