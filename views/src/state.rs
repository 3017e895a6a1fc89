//! All that a view remembers. It changes only by [`State::apply`], and what that does follows from the state and the
//! entry alone, so applying the stored entries again gives the same state.

use tidings_model::{Effect, Timestamp, filter::query::write_time};

use crate::{
    Emit, Error, Output, Settings,
    answer::{Answer, check_size},
    clock::NEVER,
    groups::Groups,
    log::{Entry, Kind, damaged},
    plan::Plan,
    query::{Extent, Operator},
    row::{Pair, all_true, identity},
    tables::Tables,
    window::Window,
};

pub(crate) struct State {
    windows: Vec<Window>,
    tables: Tables,
    results: Results,
    pub watermark: i64,
    /// The last end at which the time windows changed.
    pub end: i64,
    /// The latest states that it reads have caught up once.
    pub ready: bool,
    /// The event time of the last change since the last flush.
    pub changed_at: Option<i64>,
    follow: bool,
}

/// What comes after the join.
struct Results {
    groups: Groups,
    answer: Answer,
    /// The JSON of those bounds of the window that the query reads.
    bounds: Vec<String>,
    scratch: String,
    max_bytes: u64,
}

impl State {
    pub(crate) fn new(plan: &Plan, settings: &Settings) -> Self {
        let max_bytes = settings.max_state_bytes;
        let bounds = plan.bounds.iter().map(|_| "null".into()).collect();
        Self {
            windows: plan.sides.iter().enumerate().map(|(place, side)| Window::new(place, side.extent)).collect(),
            tables: Tables::default(),
            results: Results {
                groups: Groups::default(),
                answer: Answer::new(max_bytes),
                bounds,
                scratch: String::new(),
                max_bytes,
            },
            watermark: NEVER,
            end: NEVER,
            ready: plan.sides.iter().all(|side| side.extent != Extent::Latest),
            changed_at: None,
            follow: settings.follow,
        }
    }

    pub(crate) fn apply(&mut self, plan: &Plan, entry: Entry<'_>, emit: Emit<'_>) -> Result<(), Error> {
        let Entry { kind, side, number: time, text } = entry;
        let Self { windows, tables, results, .. } = self;
        let window = windows.get_mut(side).ok_or_else(damaged)?;
        // Next to a stream, a state is only looked into. Its own changes give nothing.
        let is_silent = kind == Kind::Kept || (plan.only_grows && plan.sides[side].kept);
        let pass =
            &mut |pair: Pair<'_>, sign| if is_silent { Ok(()) } else { results.take(plan, pair, sign, time, emit) };
        match kind {
            Kind::Row if !plan.sides[side].kept => tables.probe(plan, side, text, pass)?,
            Kind::Row => window.add(plan, tables, time, text, pass)?,
            Kind::Retract => window.retract(plan, tables, text, pass)?,
            Kind::Reset => window.reset(plan, tables, (text, &[',']), pass)?,
            Kind::Release => window.reset(plan, tables, (text, &[',', ':']), pass)?,
            Kind::Kept => return window.enter(plan, tables, time, text, pass),
            Kind::Group | Kind::Value => {
                return results.groups.restore(plan.grouping.as_ref().ok_or_else(damaged)?, entry);
            }
            Kind::Held | Kind::Given => return results.answer.restore(entry),
            Kind::Advance => return self.advance(plan, time, emit),
            Kind::Flush => return self.flush(plan, time, false, emit),
            Kind::Ready => return self.become_ready(plan, time, emit),
            Kind::Format | Kind::Progress | Kind::Keyed => return Ok(()),
        }
        if matches!(plan.sides[side].extent, Extent::Range(_)) || is_silent {
            return Ok(());
        }
        self.changed_at = Some(time);
        if is_by_instant(plan) { self.flush(plan, time, false, emit) } else { Ok(()) }
    }

    pub(crate) fn needs_flush(&self, plan: &Plan) -> bool {
        let Results { groups, answer, .. } = &self.results;
        let lacks_row = self.ready && plan.grouping.as_ref().is_some_and(|grouping| groups.lacks_sole_group(grouping));
        lacks_row || groups.is_touched() || answer.has_changes()
    }

    /// The next end of a window that matters.
    pub(crate) fn next_end(&self, plan: &Plan) -> Option<i64> {
        let repeated = plan.every_slide.filter(|_| self.windows.iter().any(Window::has_timed_rows));
        self.windows
            .iter()
            .filter_map(Window::next_change)
            .chain(repeated.map(|sliding| sliding.enters(self.end)))
            .min()
    }

    /// The end of the first window that has the newest row.
    pub(crate) fn last_entry(&self) -> Option<i64> {
        self.windows.iter().filter_map(Window::last_entry).max()
    }

    pub(crate) fn set_end(&mut self, plan: &Plan, end: i64) {
        self.end = end;
        let Some(sliding) = plan.every_slide.filter(|_| end != NEVER) else { return };
        for (json, &bound) in self.results.bounds.iter_mut().zip(&plan.bounds) {
            json.clear();
            write_time(Timestamp::from_micros([end.saturating_sub(sliding.length), end][bound]), json);
        }
    }

    /// Gives the answer of a query that is not followed.
    pub(crate) fn give_final_answer(&mut self, plan: &Plan, time: Timestamp, emit: Emit<'_>) {
        if !self.follow {
            self.results.answer.give_held(plan, time, emit);
            self.results.answer.forget_held();
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        let windows = self.windows.iter().map(Window::bytes).sum::<usize>();
        windows + self.tables.bytes() + self.results.groups.bytes() + self.results.answer.bytes()
    }

    pub(crate) fn check_size(&self) -> Result<(), Error> {
        check_size(self.bytes(), self.results.max_bytes)
    }

    pub(crate) fn dump(&self, put: &mut dyn FnMut(Entry<'_>)) {
        self.windows.iter().for_each(|window| window.dump(&self.tables, put));
        self.results.groups.dump(put);
        self.results.answer.dump(put);
    }

    /// Has it wait to be ready, and then give what its answer differs by from that of `old`, which is of no more use. It
    /// has been given its rows and running totals as from a dump.
    pub(crate) fn follow_answer(&mut self, plan: &Plan, old: &mut Self, old_plan: &Plan) -> Result<(), Error> {
        if old.ready {
            old.results.answer = Answer::new(u64::MAX);
            old.hold_answer(old_plan, old_plan.grouping.is_some())?;
        }
        self.ready = false;
        self.hold_answer(plan, plan.only_grows)?;
        self.results.answer.follow(&mut old.results.answer, old.ready);
        Ok(())
    }

    /// Works out the whole answer, of the groups as they are or else of the rows.
    fn hold_answer(&mut self, plan: &Plan, of_groups: bool) -> Result<(), Error> {
        let Self { tables, results, .. } = self;
        if !of_groups && !plan.only_grows {
            tables.pass_all(plan, 1, &mut |pair, sign| results.take(plan, pair, sign, 0, &mut |_| {}))?;
        }
        match &plan.grouping {
            Some(grouping) if of_groups => results.groups.give_all(plan, grouping, &mut results.answer)?,
            Some(grouping) => results.groups.settle(plan, grouping, &mut results.answer)?,
            None => {}
        }
        results.answer.hold_changes();
        Ok(())
    }

    fn advance(&mut self, plan: &Plan, watermark: i64, emit: Emit<'_>) -> Result<(), Error> {
        let slides =
            plan.sides.iter().any(|side| matches!(side.extent, Extent::Range(window) if window.slide.is_some()));
        // The bounds are a part of every row, so with them all rows go and come again.
        let anew = !plan.bounds.is_empty();
        while let Some(end) = self.next_end(plan).filter(|&end| end <= watermark) {
            let Self { windows, tables, results, .. } = self;
            if anew {
                tables.pass_all(plan, -1, &mut |pair, sign| results.take(plan, pair, sign, end, emit))?;
            }
            let pass =
                &mut |pair: Pair<'_>, sign| if anew { Ok(()) } else { results.take(plan, pair, sign, end, emit) };
            windows.iter_mut().try_for_each(|window| window.expire(plan, tables, end, pass))?;
            windows.iter_mut().try_for_each(|window| window.admit(plan, tables, end, pass))?;
            self.set_end(plan, end);
            if anew {
                self.tables.pass_all(plan, 1, &mut |pair, sign| self.results.take(plan, pair, sign, end, emit))?;
            }
            self.changed_at = Some(end);
            if slides || is_by_instant(plan) {
                self.flush(plan, end, plan.every_slide.is_some(), emit)?;
            }
        }
        self.watermark = watermark;
        Ok(())
    }

    /// With `repeat`, a whole answer is given though it has not changed.
    fn flush(&mut self, plan: &Plan, time: i64, repeat: bool, emit: Emit<'_>) -> Result<(), Error> {
        let Results { groups, answer, .. } = &mut self.results;
        if let Some(grouping) = &plan.grouping {
            if self.ready && groups.lacks_sole_group(grouping) {
                groups.make_sole_group(grouping)?;
            }
            groups.settle(plan, grouping, answer)?;
        }
        self.changed_at = None;
        let time = Timestamp::from_micros(time);
        match plan.operator {
            _ if !self.follow => drop(answer.hold_changes()),
            // A latest state that is half read is no answer that ever was.
            _ if !self.ready => drop(answer.hold_changes()),
            Some(Operator::Whole) => {
                if answer.hold_changes() || repeat {
                    answer.give_held(plan, time, emit);
                }
            }
            _ => answer.give_changes(plan, time, emit),
        }
        Ok(())
    }

    fn become_ready(&mut self, plan: &Plan, time: i64, emit: Emit<'_>) -> Result<(), Error> {
        let Results { groups, answer, .. } = &mut self.results;
        // Else the one row of an earlier answer would go, only to come again.
        if let Some(grouping) = &plan.grouping
            && answer.follows_another()
            && groups.lacks_sole_group(grouping)
        {
            groups.make_sole_group(grouping)?;
        }
        self.flush(plan, time, false, emit)?;
        self.ready = true;
        if self.follow {
            self.results.answer.give_first(plan, Timestamp::from_micros(time), emit)?;
            if plan.operator != Some(Operator::Whole) {
                self.results.answer.forget_held();
            }
        }
        Ok(())
    }
}

/// `ISTREAM` and `DSTREAM` follow each event and each end of a window, so that they do not depend on how events are batched.
fn is_by_instant(plan: &Plan) -> bool {
    matches!(plan.operator, Some(Operator::Inserted | Operator::Deleted))
}

impl Results {
    fn take(&mut self, plan: &Plan, pair: Pair<'_>, sign: i64, time: i64, emit: Emit<'_>) -> Result<(), Error> {
        let mut cells = plan.cells(pair);
        cells.extend(self.bounds.iter().map(String::as_str));
        if !all_true(&plan.filter, &cells)? {
            return Ok(());
        }
        if let Some(grouping) = &plan.grouping {
            self.groups.add(plan, grouping, &cells, sign, &mut self.answer)?;
            return check_size(self.groups.bytes(), self.max_bytes);
        }
        let text = &mut self.scratch;
        text.clear();
        if plan.is_stream() {
            text.push('{');
            plan.project(&cells, text)?;
            text.push('}');
            emit(Output { data: text.as_bytes(), time: Timestamp::from_micros(time), effect: Effect::Upsert });
            return Ok(());
        }
        text.push_str(pair[0].map_or("", identity));
        text.extend(pair[1].into_iter().flat_map(|row| [";", identity(row)]));
        let identity_bytes = text.len();
        plan.project(&cells, text)?;
        self.answer.change(&text[..identity_bytes], &text[identity_bytes..], sign)
    }
}
