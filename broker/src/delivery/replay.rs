//! Bringing a cursor forward from the logs, one stretch at a time. It blocks.

use std::{
    io,
    time::{Duration, Instant},
};

use bytes::Bytes;
use tidings_model::{Gap, GapCause, Notice, OnGap, Position, SourceName, Timestamp};

use super::{
    Step,
    select::{self, Candidates, Selector},
    skip,
    start::{CLOCK_SKEW, Goal},
};
use crate::{
    catalog::Catalog,
    log::{Ahead, Batch, Log, Read},
    sources::{Source, Stretch},
};

/// A read that has taken this long gives up its turn, however costly its filter.
const TURN: Duration = Duration::from_millis(20);

/// What one subscription wants of the logs.
pub(super) struct Replay {
    pub(super) type_name: String,
    pub(super) selector: Selector,
    pub(super) on_gap: OnGap,
    /// The instant at which the subscription's cursor began.
    pub(super) began: Timestamp,
    /// Nothing appended after this is wanted.
    pub(super) until: Option<Timestamp>,
}

/// Ends a subscription whose log gives an error.
pub(super) fn unreadable(source: &SourceName, cause: &io::Error) -> Notice {
    tracing::error!("cannot read the log of source {source}: {cause}");
    Notice::fatal(format!("the broker cannot read source {source}: {cause}"), None)
}

impl Replay {
    /// The next steps from `position` towards `goal`; none if there is nothing more to read.
    pub(super) fn next(&mut self, catalog: &Catalog, goal: &Goal, position: Option<Position>) -> Vec<Step> {
        let name = &goal.source.current().source;
        self.try_next(catalog, goal, position).unwrap_or_else(|cause| vec![Step::Notice(unreadable(name, &cause))])
    }

    fn try_next(&mut self, catalog: &Catalog, goal: &Goal, position: Option<Position>) -> io::Result<Vec<Step>> {
        let Goal { source, carried, head } = goal;
        let name = &source.current().source;
        let Some(position) = position else {
            let (log, start) = goal.at_time(self.began.minus(CLOCK_SKEW))?;
            return Ok(vec![Step::range(log, start, start, Bytes::new())]);
        };
        let [Stretch { log, .. }, later @ ..] = source.line_from(position.incarnation) else {
            return Ok(self.leave_unknown(source, position));
        };
        let upto = if later.is_empty() { head.sequence } else { log.tip().sequence };
        if position.sequence < upto {
            let wanted = |summary: &[u8]| skip::is_wanted(catalog, &self.type_name, &mut self.selector, summary);
            let upto = match log.look_ahead((position.sequence, upto), self.until, wanted) {
                Ahead::Skip(last) => return Ok(vec![Step::range(log, position.sequence, last, Bytes::new())]),
                Ahead::Read(upto) => upto,
            };
            return match log.read(position.sequence, upto)? {
                Read::Batches(batches) => self.select(catalog, log, position, &batches),
                // What expired before the source first carried the type is no loss.
                Read::Gap { last, cause: GapCause::Expired }
                    if log.incarnation == carried.incarnation && last <= carried.sequence =>
                {
                    Ok(vec![Step::range(log, position.sequence, last, Bytes::new())])
                }
                Read::Gap { last, cause } => Ok(vec![self.gap(name, position, Some(last), cause)]),
            };
        }
        Ok(later.first().map(|next| self.fork(position, next)).unwrap_or_default())
    }

    fn select(&mut self, catalog: &Catalog, log: &Log, position: Position, batches: &[Batch]) -> io::Result<Vec<Step>> {
        let (mut selected, mut upto, mut misfit) = (Vec::new(), position.sequence, None);
        let deadline = Instant::now() + TURN;
        for batch in batches.iter().take_while(|batch| self.until.is_none_or(|until| batch.tip.time <= until)) {
            let versions = select::versions(catalog, &batch.records).map_err(io::Error::other)?;
            let candidates =
                Candidates::new(&self.type_name, &log.source, log.incarnation, &versions, &batch.records, upto);
            let selection = self.selector.select(&candidates, || Instant::now() > deadline);
            selected.push(selection.records);
            (upto, misfit) = (selection.upto, selection.misfit);
            if upto < batch.tip.sequence {
                break;
            }
        }
        let records = if selected.len() == 1 { selected.remove(0) } else { selected.concat().into() };
        let range = (upto > position.sequence).then(|| Step::range(log, position.sequence, upto, records));
        let stop = misfit.map(|why| Notice::fatal(why, Some((log.source.clone(), log.position(upto + 1)))));
        Ok(range.into_iter().chain(stop.map(Step::Notice)).collect())
    }

    /// Goes on from an incarnation that this broker never held.
    fn leave_unknown(&self, source: &Source, position: Position) -> Vec<Step> {
        let is_child = |next: &&Stretch| next.parent.is_some_and(|parent| parent.incarnation == position.incarnation);
        if let Some(child) = source.line.iter().find(is_child) {
            return self.fork(position, child);
        }
        let mut steps = vec![self.gap(&source.current().source, position, None, GapCause::Lost)];
        steps.extend(self.fork(position, &source.line[0]));
        steps
    }

    /// Goes on from the end of one incarnation to the next, which numbers on from where it left its parent.
    fn fork(&self, position: Position, Stretch { log, parent }: &Stretch) -> Vec<Step> {
        let missed =
            parent.filter(|parent| parent.incarnation == position.incarnation && parent.sequence > position.sequence);
        let gap = missed.map(|parent| self.gap(&log.source, position, Some(parent.sequence), GapCause::Lost));
        let start = log.position(parent.map_or(log.start, |parent| parent.sequence.min(log.start)));
        gap.into_iter().chain([Step::Notice(Notice::fork(log.source.clone(), start, *parent))]).collect()
    }

    fn gap(&self, source: &SourceName, after: Position, last: Option<u64>, cause: GapCause) -> Step {
        let (source, skipped) = (source.clone(), self.on_gap == OnGap::Skip);
        let gap = Gap { source, incarnation: after.incarnation, first: after.sequence + 1, last, cause, skipped };
        if cause == GapCause::Damaged {
            tracing::error!("the log of source {} is damaged from event {} on", gap.source, gap.first);
        }
        Step::Notice(Notice::Gap(gap))
    }
}
