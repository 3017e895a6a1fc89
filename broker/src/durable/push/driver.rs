//! The task that feeds one sink. It leases only what it can send at once, and settles every event that it leases.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures_util::{FutureExt, future::BoxFuture};
use tidings_bridge::{Cause, Failure, Outlet};
use tidings_model::{
    EventId, Refusal,
    durable::{Ack, Backoff, Pulled},
};
use tokio::{task::JoinSet, time::sleep_until};
use tokio_util::sync::CancellationToken;

use super::judge::Judge;
use crate::{
    durable::{Keeper, Verdict},
    refusal::unavailable,
};

/// No more is leased while bodies of this size are under way.
const MAX_BYTES: usize = 32 << 20;
const MAX_ASIDE: usize = 10_000;
const LEASE_WAIT: Duration = Duration::from_secs(3600);
/// A probe that finds no untried event within this time takes those that were tried before.
const REWIND: Duration = Duration::from_millis(100);

pub(super) struct Driver {
    keeper: Keeper,
    term: CancellationToken,
    outlet: Arc<Outlet>,
    backoff: Backoff,
    judge: Judge,
    /// Each is a task, so that waiting for the store takes nothing from its timeout.
    flights: JoinSet<Flight>,
    bytes: usize,
    /// The events that have failed in this outage. They stay leased, so that the next probe is another event.
    aside: Vec<Ack>,
    verdicts: Vec<(Ack, Verdict)>,
    /// The outage that the keeper knows of.
    told: Option<String>,
}

struct Flight {
    outcomes: Vec<Outcome>,
    bytes: usize,
    times: (Instant, Instant),
}

type Outcome = ((Ack, EventId), Result<(), Failure>);
type Lease = BoxFuture<'static, Result<(Pulled, Bytes), Refusal>>;

impl Driver {
    pub(super) fn new(keeper: Keeper, term: CancellationToken, outlet: Outlet, backoff: Backoff) -> Self {
        let (judge, flights, aside, verdicts) = Default::default();
        Self { keeper, term, outlet: outlet.into(), backoff, judge, flights, bytes: 0, aside, verdicts, told: None }
    }

    pub(super) async fn run(mut self) -> Result<(), Refusal> {
        // A lease outlives the turns of this loop: dropping it could lose events that were just handed to it.
        let mut lease: Option<(Lease, Instant)> = None;
        loop {
            let now = Instant::now();
            if let (None, room @ 1..) = (&lease, self.room(now)) {
                let (keeper, term) = (self.keeper.clone(), self.term.clone());
                lease = Some((async move { keeper.lease(term, room, LEASE_WAIT).await }.boxed(), now));
            }
            let alarm = self.judge.outage.as_ref().and_then(|outage| match &lease {
                Some((_, asked)) => (!self.aside.is_empty()).then(|| outage.next_probe.max(*asked) + REWIND),
                None => Some(outage.next_probe).filter(|time| *time > now),
            });
            tokio::select! {
                biased;
                Some(flight) = self.flights.join_next() => {
                    let mut landed = Some(flight);
                    while let Some(flight) = landed {
                        self.land(flight.map_err(unavailable)?);
                        landed = self.flights.try_join_next();
                    }
                }
                Some(leased) = async { Some(lease.as_mut()?.0.as_mut().await) } => {
                    lease = None;
                    self.launch(leased?)?;
                }
                () = sleep_until(alarm.unwrap_or(now).into()), if alarm.is_some() => {
                    if lease.is_some() {
                        self.rewind();
                    }
                }
            }
            self.report().await?;
        }
    }

    /// How many more events may be sent now.
    fn room(&self, now: Instant) -> usize {
        let room = (self.outlet.concurrency() - self.flights.len()) * self.outlet.batch();
        match &self.judge.outage {
            _ if self.bytes >= MAX_BYTES => 0,
            Some(outage) if now < outage.next_probe => 0,
            // A sink that answers may only have met a run of bad events, and the good ones are behind those.
            Some(outage) if outage.failure.cause != Cause::Rejected => room.min(1),
            _ => room,
        }
    }

    fn launch(&mut self, (pulled, records): (Pulled, Bytes)) -> Result<(), Refusal> {
        let began = Instant::now();
        let mut messages = pulled.messages(&records).collect::<Result<Vec<_>, _>>().map_err(unavailable)?;
        let surplus = messages.split_off(self.room(began).min(messages.len()));
        self.verdicts.extend(surplus.into_iter().map(|(ack, ..)| (ack, Verdict::Untried)));
        if !messages.is_empty() {
            self.judge.probe(began, &self.backoff);
        }
        for batch in messages.chunks(self.outlet.batch()) {
            let (names, parcels): (Vec<_>, Vec<_>) =
                batch.iter().map(|(ack, _, event)| ((*ack, event.id), self.outlet.pack(event))).unzip();
            let (outlet, bytes) = (self.outlet.clone(), parcels.iter().map(|parcel| parcel.bytes()).sum());
            self.bytes += bytes;
            self.flights.spawn(async move {
                let outcomes = names.into_iter().zip(outlet.send(&parcels).await).collect();
                Flight { outcomes, bytes, times: (began, Instant::now()) }
            });
        }
        Ok(())
    }

    fn land(&mut self, Flight { mut outcomes, bytes, times }: Flight) {
        self.bytes -= bytes;
        // A batch's successes are evidence about its failures.
        outcomes.sort_by_key(|(_, outcome)| outcome.is_err());
        for ((ack, id), outcome) in outcomes {
            match outcome {
                Ok(()) => {
                    self.judge.succeed(id, times);
                    self.verdicts.push((ack, Verdict::Done));
                }
                Err(failure) if self.judge.fail(id, &failure, times, &self.backoff) => {
                    let delay = Some(failure.retry_after).filter(|asked| *asked > self.backoff.after(ack.attempt));
                    self.verdicts.push((ack, Verdict::Failed { reason: failure.reason, delay }));
                }
                Err(Failure { cause: Cause::Down, .. }) => self.verdicts.push((ack, Verdict::Untried)),
                Err(_) => self.aside.push(ack),
            }
        }
        if self.judge.outage.is_none() || self.aside.len() >= MAX_ASIDE {
            self.rewind();
        }
    }

    fn rewind(&mut self) {
        self.verdicts.extend(self.aside.drain(..).map(|ack| (ack, Verdict::Untried)));
    }

    async fn report(&mut self) -> Result<(), Refusal> {
        let outage = self.judge.outage.as_ref().map(|outage| outage.failure.reason.clone());
        if self.verdicts.is_empty() && outage == self.told {
            return Ok(());
        }
        self.told.clone_from(&outage);
        self.keeper.report(self.term.clone(), std::mem::take(&mut self.verdicts), outage).await
    }
}
