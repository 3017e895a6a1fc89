//! A broker's account of where its subscriptions stand with some events. It says only what they know: whether a filter
//! selects an event is for the asker, who has the event.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tidings_model::{
    CLOCK_SKEW, Cursor, EventId, Gap, Incarnation, Position, Refusal, SourceName, Timestamp,
    durable::{DeadLetter, Definition},
};

use super::{
    keeper::Keeper,
    kept::Kept,
    past::{Beginning, EarlierFilter, Loss, Past},
    queue::{Checkpoint, Ordinal, Turn},
    stored,
};
use crate::{
    access::Sight,
    network::Question,
    node::{Node, blocking},
};

/// Asks about the subscription of this name, or else about the first `limit` of those to these types.
#[derive(Serialize, Deserialize)]
pub(crate) struct Audit {
    pub(crate) name: Option<SourceName>,
    pub(crate) types: Vec<String>,
    pub(crate) limit: usize,
    pub(crate) events: Vec<Sought>,
    pub(crate) gaps: Vec<Gap>,
    /// Each source's latest numbering.
    pub(crate) current: HashMap<SourceName, Incarnation>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Sought {
    pub(crate) id: EventId,
    pub(crate) source: SourceName,
    pub(crate) position: Position,
    pub(crate) appended: Timestamp,
}

/// One subscription's answer, in the order of the question.
#[derive(Serialize, Deserialize)]
pub(crate) struct Account {
    /// Without its secrets.
    pub(crate) definition: Definition,
    /// What the token that made it could see, unless that was everything.
    pub(crate) sight: Option<Sight>,
    pub(crate) beginning: Option<Beginning>,
    pub(crate) earlier: Vec<EarlierFilter>,
    /// Why it hands out nothing.
    pub(crate) paused: Option<String>,
    /// Why it reads no further.
    pub(crate) stopped: Option<String>,
    pub(crate) events: Vec<Standing>,
    pub(crate) gaps: Vec<Reach>,
}

/// Where a subscription stands with an event.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Standing {
    Queued {
        turn: Turn,
        attempts: u32,
        last_error: Option<String>,
    },
    Dead(DeadLetter),
    BeforeStart,
    /// It began with the latest state, which had this event or a later one of its key.
    BeforeHorizon,
    /// It went past, under one of its earlier filters or else its present one.
    Passed {
        earlier: Option<usize>,
        loss: Option<Loss>,
    },
    Unread,
    /// Its place is in a numbering that cannot be compared with the event's.
    Unsure,
}

/// Where a subscription stands with events that are gone.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reach {
    /// These went before it read them.
    Missed {
        first: u64,
        last: u64,
    },
    BeforeStart,
    /// It read them all, and still has copies of so many.
    Read {
        pending: usize,
        dead: usize,
    },
    Unsure,
}

/// A subscription at one moment.
struct Look {
    account: Account,
    past: Past,
    checkpoint: Checkpoint,
    frontier: Cursor,
    turns: Vec<Option<(Ordinal, u32, Turn)>>,
    /// For each gap, how many of its events are in the queue.
    pending: Vec<usize>,
}

impl Question for Audit {
    const NAME: &'static str = "audit";
    const TIMEOUT: Duration = Duration::from_secs(8);
    /// By name. One that cannot answer says why.
    type Answer = Vec<(SourceName, Result<Account, Refusal>)>;

    async fn answer(self, node: &Arc<Node>, _: Bytes) -> Result<(Self::Answer, Bytes), Refusal> {
        let mut keepers = node.durables.keepers.read().clone();
        keepers.retain(|name, _| self.name.as_ref().is_none_or(|named| named == name));
        let audit = Arc::new(self);
        let ask = |(name, keeper): (SourceName, Keeper)| {
            let audit = audit.clone();
            async move { account(node, &name, &keeper, audit).await.transpose().map(|account| (name, account)) }
        };
        let accounts = stream::iter(keepers).map(ask).buffered(8).filter_map(std::future::ready);
        Ok((accounts.take(audit.limit).collect().await, Bytes::new()))
    }
}

/// None if the subscription is not asked about.
async fn account(
    node: &Arc<Node>,
    name: &SourceName,
    keeper: &Keeper,
    audit: Arc<Audit>,
) -> Result<Option<Account>, Refusal> {
    let look = |audit: Arc<Audit>| keeper.run(move |kept| audit.look(kept));
    // An event that dies meanwhile is in the first look's queue or among the letters, and one that is sent again is among
    // the letters or in the second look's queue.
    let Some(mut first) = look(audit.clone()).await? else { return Ok(None) };
    let (own, asked, ordinals) = (name.clone(), audit.clone(), first.failed());
    let read = blocking(node, move |node| {
        let errors = ordinals.into_iter().map(|ordinal| Ok((ordinal, stored::last_error(node, &own, ordinal)?)));
        Ok::<_, Refusal>((errors.collect::<Result<HashMap<_, _>, Refusal>>()?, asked.letters(node, &own)?))
    });
    let (mut errors, (mut letters, dead)) = read.await?;
    let Some(mut second) = look(audit.clone()).await? else { return Ok(None) };

    let turns = std::mem::take(&mut first.turns).into_iter().zip(std::mem::take(&mut second.turns));
    let events = audit.events.iter().zip(turns).map(|(event, (before, after))| match before.or(after) {
        Some((ordinal, attempts, turn)) => {
            Standing::Queued { turn, attempts, last_error: errors.remove(&ordinal).flatten() }
        }
        None => first.standing(&audit, event, letters.remove(&(event.id, event.position))),
    });
    let events = events.collect();
    let counts = first.pending.iter().copied().zip(dead);
    let gaps = audit.gaps.iter().zip(counts).map(|(gap, counts)| second.reach(&audit, gap, counts)).collect();
    Ok(Some(Account { events, gaps, ..first.account }))
}

type Letters = HashMap<(EventId, Position), DeadLetter>;

impl Audit {
    fn look(&self, kept: &Kept) -> Option<Look> {
        let definition = &kept.settings.definition;
        if self.name.is_none() && !self.types.contains(&definition.type_name) {
            return None;
        }
        let past = kept.settings.past.clone();
        let outage = kept.push.outage.as_ref().map(|why| format!("its sink is down: {why}"));
        let account = Account {
            definition: definition.hidden(),
            sight: kept.settings.sight(),
            beginning: past.start.as_ref().map(|(beginning, _)| *beginning),
            earlier: past.filters.iter().map(|(filter, _)| filter.clone()).collect(),
            paused: kept.settings.paused.then(|| "the subscription is paused".into()).or(outage),
            stopped: kept.stopped(),
            events: Vec::new(),
            gaps: Vec::new(),
        };
        Some(Look {
            account,
            past,
            checkpoint: kept.queue.checkpoint().clone(),
            frontier: kept.queue.frontier(),
            turns: kept.queue.turns(self.events.iter().map(|event| (event.position, event.id)), Instant::now()),
            pending: self.gaps.iter().map(|gap| kept.queue.count(|position| is_in(gap, position))).collect(),
        })
    }

    /// The latest letter of each event that is sought, and how many have an event of each gap. It blocks.
    fn letters(&self, node: &Node, name: &SourceName) -> Result<(Letters, Vec<usize>), Refusal> {
        let mut found: HashMap<_, _> = self.events.iter().map(|event| ((event.id, event.position), None)).collect();
        let mut dead = vec![0; self.gaps.len()];
        stored::each_letter(node, name, |letter| {
            for (gap, count) in self.gaps.iter().zip(&mut dead) {
                *count += usize::from(letter.attempts > 0 && is_in(gap, letter.position));
            }
            if let Some(place) = found.get_mut(&(letter.id, letter.position)) {
                *place = Some(letter);
            }
        })?;
        Ok((found.into_iter().filter_map(|(event, letter)| Some((event, letter?))).collect(), dead))
    }

    /// Whether `cursor` is at or past a position, if that can be told. `appended` is when its event was.
    fn is_past(&self, cursor: &Cursor, source: &str, at: Position, appended: Option<Timestamp>) -> Option<bool> {
        let Some(own) = cursor.position(source) else {
            return Some(appended.is_some_and(|time| time < cursor.began().minus(CLOCK_SKEW)));
        };
        match self.current.get(source) {
            _ if own.incarnation == at.incarnation => Some(own.sequence >= at.sequence),
            Some(current) if *current == own.incarnation => Some(true),
            Some(current) if *current == at.incarnation => Some(false),
            _ => Some(cursor.seen(source).filter(|tip| tip.time > Timestamp::EPOCH)?.time >= appended?),
        }
    }
}

impl Look {
    /// The events that may have had a failed attempt.
    fn failed(&self) -> Vec<Ordinal> {
        self.turns.iter().flatten().filter(|(_, attempts, _)| *attempts > 0).map(|(ordinal, ..)| *ordinal).collect()
    }

    /// Of an event that is not in the queue.
    fn standing(&self, audit: &Audit, event: &Sought, letter: Option<DeadLetter>) -> Standing {
        let &Sought { ref source, position, appended, .. } = event;
        let is_past = |cursor: &Cursor| audit.is_past(cursor, source, position, Some(appended));
        let has_passed = |Checkpoint { cursor, done, .. }: &Checkpoint| match done.contains(position) {
            true => Some(true),
            false => is_past(cursor),
        };
        let start = self.past.start.as_ref().map(|(_, cursor)| cursor);
        // One that began with the latest state reads a source that it did not know then from its beginning.
        let start_place = start.filter(|start| !start.is_latest() || start.position(source).is_some());
        let is_before = start_place.map_or(Some(false), is_past);
        let is_before_horizon = start.and_then(|start| start.horizon(source)).is_some_and(|horizon| {
            let end = horizon.position.filter(|end| end.incarnation == position.incarnation);
            end.map_or(appended < horizon.time.plus(CLOCK_SKEW), |end| position.sequence <= end.sequence)
        });
        match (letter, is_before, has_passed(&self.checkpoint)) {
            // After a seek back, the event is handed out again though its letter stays.
            (Some(letter), ..) if is_before == Some(true) || !self.past.is_superseded(letter.time) => {
                Standing::Dead(letter)
            }
            (_, Some(true), _) => Standing::BeforeStart,
            _ if is_before_horizon => Standing::BeforeHorizon,
            (_, None, _) | (_, _, None) => Standing::Unsure,
            (_, _, Some(false)) => Standing::Unread,
            (_, _, Some(true)) => {
                let losses = self.past.losses(position.incarnation, position.sequence, position.sequence);
                Standing::Passed {
                    earlier: self.past.filters.iter().position(|(_, reached)| has_passed(reached) == Some(true)),
                    loss: losses.map(|(.., loss)| loss).min_by_key(|loss| *loss == Loss::Blurred),
                }
            }
        }
    }

    fn reach(&self, audit: &Audit, gap: &Gap, (pending, dead): (usize, usize)) -> Reach {
        let Some(last) = gap.last else { return Reach::Unsure };
        let end = Position { incarnation: gap.incarnation, sequence: last };
        let is_past = |cursor: &Cursor| audit.is_past(cursor, &gap.source, end, None);
        let losses: Vec<_> = self.past.losses(gap.incarnation, gap.first, last).collect();
        let skipped = losses.iter().filter(|(.., loss)| matches!(loss, Loss::Skipped(_)));
        let mut missed: Vec<_> = skipped.map(|(first, last, _)| (*first, *last)).collect();
        match is_past(&self.frontier) {
            None => return Reach::Unsure,
            Some(true) => {}
            Some(false) => {
                let own = self.frontier.position(&gap.source).filter(|own| own.incarnation == gap.incarnation);
                missed.push((own.map_or(gap.first, |own| gap.first.max(own.sequence + 1)), last));
            }
        }
        match missed.into_iter().reduce(|all, one| (all.0.min(one.0), all.1.max(one.1))) {
            Some((first, last)) => Reach::Missed { first, last },
            None if self.past.start.as_ref().is_some_and(|(_, start)| is_past(start) == Some(true)) => {
                Reach::BeforeStart
            }
            None if losses.iter().any(|(.., loss)| *loss == Loss::Blurred) => Reach::Unsure,
            None => Reach::Read { pending, dead },
        }
    }
}

/// Whether the event at `position` is one of those that are gone.
pub(crate) fn is_in(gap: &Gap, Position { incarnation, sequence }: Position) -> bool {
    gap.incarnation == incarnation && gap.first <= sequence && gap.last.is_none_or(|last| sequence <= last)
}
