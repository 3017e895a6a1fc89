//! Answers one read from a source's logs. It blocks.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use tidings_model::{Gap, GapCause, Horizon, Notice, OnGap, Position, SourceName, wire::Range};
use tidings_routing::{
    follower::{Found, Outcome, Query},
    select::{self, Candidates, Selector},
};

use super::{
    history::{self, History},
    holder::Wish,
    skip,
    start::Goal,
};
use crate::{
    latest::{self, Page},
    log::{Ahead, Batch, Log, Read},
    node::Node,
    sources::Stretch,
};

/// A read that has taken this long gives up its turn, however costly its filter.
const TURN: Duration = Duration::from_millis(20);

pub(super) struct Replay<'a> {
    pub(super) node: &'a Arc<Node>,
    pub(super) goal: &'a Goal,
    pub(super) wish: &'a Wish,
    pub(super) selector: &'a mut Selector,
}

/// What a read took from the log, besides its outcome.
#[derive(Default)]
struct Taken {
    records: Bytes,
    slow: bool,
    /// The end of the log after the latest state was read. What that left out is before it.
    head: Option<Position>,
}

impl Replay<'_> {
    pub(super) fn answer(mut self, query: Query) -> (Found, Bytes) {
        if let Some(found) = self.goal.glance(query) {
            return (found, Bytes::new());
        }
        let mut taken = Taken::default();
        let outcome = self.outcome(query, &mut taken).unwrap_or_else(|cause| {
            let source = &self.goal.source.current().source;
            tracing::error!("cannot read the log of source {source}: {cause}");
            Outcome::Tell(Notice::fatal(format!("the broker cannot read source {source}: {cause}"), None))
        });
        (Found { head: taken.head.unwrap_or(self.goal.head), outcome, slow: taken.slow }, taken.records)
    }

    fn outcome(&mut self, query: Query, taken: &mut Taken) -> io::Result<Outcome> {
        Ok(match query {
            Query::Head => unreachable!("a glance finds the head"),
            Query::Oldest => Outcome::Start(self.goal.oldest()?),
            Query::Time(time) => Outcome::Start(self.goal.at_time(time)?),
            Query::After { position, seen } => {
                match seen.map(|seen| history::compare(self.goal, position, seen)).transpose()? {
                    Some(History::Replaced(notice)) => Outcome::Tell(notice),
                    Some(History::Undecided) => Outcome::Undecided,
                    Some(History::Same) | None => self.after(position, taken)?,
                }
            }
        })
    }

    fn after(&mut self, position: Position, taken: &mut Taken) -> io::Result<Outcome> {
        let Goal { source, carried, head, limit, late, .. } = self.goal;
        let [Stretch { log, .. }, later @ ..] = source.line_from(position.incarnation) else {
            return Ok(self.leave_unknown(position));
        };
        let upto = if later.is_empty() { head.sequence } else { log.tip().sequence };
        if position.sequence >= upto {
            return Ok(later.first().map_or(Outcome::End { late: *late }, |next| leave(self.fork(position, next))));
        }
        if let Some(horizon) = self.goal.horizon {
            let boundary = latest::boundary(source, log, horizon)?.min(upto);
            if position.sequence < boundary {
                return self.compacted(log, position, (horizon, boundary), taken);
            }
        }
        let limit = limit.filter(|limit| limit.incarnation == log.incarnation && limit.sequence > position.sequence);
        let upto = limit.map_or(upto, |limit| upto.min(limit.sequence));
        let wanted = |summary: &[u8]| skip::is_wanted(&self.node.catalog, &self.wish.type_name, self.selector, summary);
        let upto = match log.look_ahead((position.sequence, upto), self.wish.until, wanted) {
            Ahead::Skip(last) => return Ok(range(log, position, last)),
            Ahead::Read(upto) => upto,
        };
        Ok(match log.read(position.sequence, upto)? {
            Read::Batches(batches) => self.select(log, position, &batches, taken)?,
            // What expired before the source first carried the type is no loss.
            Read::Gap { last, cause: GapCause::Expired }
                if log.incarnation == carried.incarnation && last <= carried.sequence =>
            {
                range(log, position, last)
            }
            Read::Gap { last, cause } => leave(vec![self.gap(&log.source, position, Some(last), cause)]),
        })
    }

    /// Answers from the latest state, up to `boundary` at most.
    fn compacted(
        &mut self,
        log: &Log,
        position: Position,
        (horizon, boundary): (Horizon, u64),
        taken: &mut Taken,
    ) -> io::Result<Outcome> {
        let (Goal { source, sole, .. }, Wish { type_name, until, .. }) = (self.goal, self.wish);
        let page = latest::read(self.node, (source, log), type_name, (position.sequence, boundary), (horizon, *sole));
        let now = self.node.sources.get(&log.source).unwrap_or_else(|| source.clone());
        taken.head = Some(now.current().head());
        if until.is_some_and(|until| now.current().tip().time > until) {
            let why = "the subscription's end has passed before the latest state was read, and that has changed since";
            return Ok(Outcome::Tell(Notice::fatal(why, None)));
        }
        let (upto, rows) = match page.map_err(io::Error::other)? {
            Page::Rows(upto, rows) => (upto, rows),
            Page::Gap { last, cause } => return Ok(leave(vec![self.gap(&log.source, position, Some(last), cause)])),
            Page::NotYet => return Ok(range(log, position, position.sequence)),
        };
        let versions = select::versions(&rows, |id| self.node.catalog.version(id)).map_err(io::Error::other)?;
        let candidates = Candidates::new(type_name, &log.source, log.incarnation, &versions, &rows, position.sequence);
        let deadline = Instant::now() + TURN;
        let selection = self.selector.select(&candidates, || Instant::now() > deadline);
        taken.records = selection.records;
        taken.slow = selection.misfit.is_none() && Instant::now() > deadline;
        Ok(match selection.misfit {
            Some(why) if selection.upto == position.sequence => {
                Outcome::Tell(Notice::fatal(why, Some((log.source.clone(), log.position(selection.upto + 1)))))
            }
            None if !taken.slow => range(log, position, upto),
            _ => range(log, position, selection.upto),
        })
    }

    fn select(&mut self, log: &Log, position: Position, batches: &[Batch], taken: &mut Taken) -> io::Result<Outcome> {
        let (mut selected, mut upto, mut misfit) = (Vec::new(), position.sequence, None);
        let (Wish { type_name, until, .. }, deadline) = (self.wish, Instant::now() + TURN);
        for batch in batches.iter().take_while(|batch| until.is_none_or(|until| batch.tip.time <= until)) {
            let versions =
                select::versions(&batch.records, |id| self.node.catalog.version(id)).map_err(io::Error::other)?;
            let candidates = Candidates::new(type_name, &log.source, log.incarnation, &versions, &batch.records, upto);
            let selection = self.selector.select(&candidates, || Instant::now() > deadline);
            selected.push(selection.records);
            (upto, misfit) = (selection.upto, selection.misfit);
            if upto < batch.tip.sequence {
                taken.slow = misfit.is_none();
                break;
            }
        }
        taken.records = if selected.len() == 1 { selected.remove(0) } else { selected.concat().into() };
        Ok(match misfit {
            _ if upto > position.sequence => range(log, position, upto),
            Some(why) => Outcome::Tell(Notice::fatal(why, Some((log.source.clone(), log.position(upto + 1))))),
            None => Outcome::Over,
        })
    }

    /// Goes on from an incarnation that this broker never held.
    fn leave_unknown(&self, position: Position) -> Outcome {
        let source = &self.goal.source;
        let is_child = |next: &&Stretch| next.parent.is_some_and(|parent| parent.incarnation == position.incarnation);
        if let Some(child) = source.line.iter().find(is_child) {
            return leave(self.fork(position, child));
        }
        let mut notices = vec![self.gap(&source.current().source, position, None, GapCause::Lost)];
        notices.extend(self.fork(position, &source.line[0]));
        Outcome::Leave { notices, stranger: true }
    }

    /// Goes on from the end of one incarnation to the next, which numbers on from where it left its parent.
    fn fork(&self, position: Position, next: &Stretch) -> Vec<Notice> {
        let Stretch { log, parent, .. } = next;
        let missed =
            parent.filter(|parent| parent.incarnation == position.incarnation && parent.sequence > position.sequence);
        let gap = missed.map(|parent| self.gap(&log.source, position, Some(parent.sequence), GapCause::Lost));
        gap.into_iter().chain([Notice::fork(log.source.clone(), log.position(next.origin()), *parent)]).collect()
    }

    fn gap(&self, source: &SourceName, after: Position, last: Option<u64>, cause: GapCause) -> Notice {
        let (source, skipped) = (source.clone(), self.wish.on_gap == OnGap::Skip);
        let gap = Gap::new(source, after, last, cause, skipped);
        if cause == GapCause::Damaged {
            tracing::error!("the log of source {} is damaged from event {} on", gap.source, gap.first);
        }
        Notice::Gap(gap)
    }
}

fn range(log: &Log, after: Position, upto: u64) -> Outcome {
    let (source, incarnation) = (log.source.clone(), log.incarnation);
    Outcome::Range(Range { source, incarnation, after: after.sequence, upto, tip: log.tip() })
}

fn leave(notices: Vec<Notice>) -> Outcome {
    Outcome::Leave { notices, stranger: false }
}
