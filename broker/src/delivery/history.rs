//! Whether a log still has the history that a cursor came from. It may block.
//!
//! A broker that is put back to an older copy, alone or with its database, cannot know that it was, and gives the same
//! numbers to new events. Only its subscribers know better: a cursor remembers a tip of each log, with its mark.

use std::{io, time::Duration};

use tidings_model::{Notice, Position, SourceKind, Tip};

use super::start::Goal;
use crate::log::Read;

pub(super) enum History {
    Same,
    /// The log is short of the tip, and its database may yet send the rest again.
    Undecided,
    /// The notice takes the cursor back to before the first event that it cannot have seen.
    Replaced(Notice),
}

/// Compares the source with what a cursor at `position` has `seen` of it.
pub(super) fn compare(goal: &Goal, position: Position, seen: Tip) -> io::Result<History> {
    let source = &goal.source;
    let [own, later @ ..] = source.line_from(position.incarnation) else { return Ok(History::Same) };
    let (log, tip) = (&own.log, own.log.tip());
    let same = if seen.sequence > tip.sequence {
        // Without its adapter, this broker may just be a home that the database has left.
        let may_catch_up = log.may_reach(seen.sequence) || !goal.claimed;
        if source.kind == SourceKind::Database && later.is_empty() && may_catch_up {
            return Ok(History::Undecided);
        }
        // An earlier home may have had more of an incarnation that has ended.
        !later.is_empty() && !goal.sole
    } else if seen.sequence == tip.sequence {
        seen.mark == tip.mark
    } else {
        match seen.sequence.checked_sub(1).map(|before| log.read(before, seen.sequence)).transpose()? {
            Some(Read::Batches(batches)) => batches[0].tip.mark == seen.mark,
            // If the cursor still needs what is gone, it is told of the gap.
            _ => true,
        }
    };
    if same {
        return Ok(History::Same);
    }
    let unseen = log.seek(seen.time.plus(Duration::from_micros(1)))?.min(position.sequence);
    Ok(History::Replaced(Notice::fork(log.source.clone(), log.position(unseen), None)))
}
