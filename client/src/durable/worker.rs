//! The loop of a worker. It pulls only what it can start at once, and acknowledges only what its handler has finished.

use std::{collections::HashMap, fmt, pin::pin, time::Duration};

use futures_util::{
    FutureExt, StreamExt,
    future::{Fuse, FusedFuture, join_all},
    stream::FuturesUnordered,
};
use serde::de::DeserializeOwned;
use tidings_model::{
    Notice,
    durable::{Ack, MAX_MESSAGES},
};
use tokio::time::{Instant, sleep_until};

use super::{Delivery, Durable};
use crate::{Error, Event};

const DEFAULT_CONCURRENCY: usize = 64;
const PULL_WAIT: Duration = Duration::from_secs(30);
/// A lease is extended this many times in its length, so that one late extension does not lose it.
const EXTENSIONS: u32 = 3;
/// How many refusals, each with its own reason, are on their way at a time.
const NACKS_AT_ONCE: usize = 256;

/// A worker being prepared. See [`Durable::worker`].
#[must_use = "nothing is pulled until `run` is awaited"]
pub struct Worker {
    durable: Durable,
    concurrency: usize,
    on_notice: Box<dyn FnMut(Notice) + Send>,
}

/// The attempts that have ended, and that the broker has not been told of.
#[derive(Default)]
struct Outcomes {
    done: Vec<Ack>,
    failed: Vec<(Ack, String)>,
}

impl Worker {
    pub(super) fn new(durable: Durable) -> Self {
        Self { durable, concurrency: DEFAULT_CONCURRENCY, on_notice: Box::new(|notice| tracing::warn!("{notice}")) }
    }

    /// How many handlers may run at a time, from 1 to 10,000; by default 64. It is also the size of a pull.
    pub fn concurrency(mut self, handlers: usize) -> Self {
        self.concurrency = handlers.clamp(1, MAX_MESSAGES);
        self
    }

    /// What to do with notices of forks, skipped gaps and unavailable sources. By default they are logged as warnings.
    pub fn on_notice(mut self, hear: impl FnMut(Notice) + Send + 'static) -> Self {
        self.on_notice = Box::new(hear);
        self
    }

    /// Runs `handler` for each event. `Ok` acknowledges it. An error, or an event that does not fit `T`, fails the
    /// attempt with that text as its reason. A lease is extended for as long as its handler runs.
    ///
    /// Handlers share the caller's task, so one that blocks or computes for long should spawn that work. The loop
    /// outlasts lost brokers, and ends with an error if the subscription is deleted or has stopped.
    pub async fn run<T, E, F>(self, handler: impl FnMut(Event<T>) -> F) -> Result<(), Error>
    where
        T: DeserializeOwned,
        E: fmt::Display,
        F: Future<Output = Result<(), E>>,
    {
        self.run_until(std::future::pending(), handler).await
    }

    /// Like [`Self::run`]. Once `stop` completes it pulls no more, lets its handlers finish, and tells the broker.
    pub async fn run_until<T, E, F>(
        self,
        stop: impl Future<Output = ()>,
        mut handler: impl FnMut(Event<T>) -> F,
    ) -> Result<(), Error>
    where
        T: DeserializeOwned,
        E: fmt::Display,
        F: Future<Output = Result<(), E>>,
    {
        let Self { durable, concurrency, mut on_notice } = self;
        let mut stop = pin!(stop);
        let mut pulling = pin!(Fuse::terminated());
        let mut telling = pin!(Fuse::terminated());
        let mut extending = pin!(Fuse::terminated());
        let (mut running, mut leases, mut started) = (FuturesUnordered::new(), HashMap::new(), 0_u64);
        let (mut outcomes, mut ending) = (Outcomes::default(), None);
        let (mut interval, mut extended) = (Duration::ZERO, Instant::now());
        loop {
            if telling.is_terminated() && outcomes.len() > 0 {
                telling.set(std::mem::take(&mut outcomes).tell(&durable).fuse());
            }
            if let Some(ending) = ending.take_if(|_| running.is_empty() && telling.is_terminated()) {
                return ending;
            }
            let room = concurrency - running.len();
            if ending.is_none() && pulling.is_terminated() && room > 0 && outcomes.len() < concurrency {
                pulling.set(durable.pull::<T>(room as u32, PULL_WAIT).fuse());
            }
            tokio::select! {
                biased;
                told = &mut telling, if !telling.is_terminated() => match told {
                    Err(error) if ending.as_ref().is_some_and(Result::is_ok) => ending = Some(Err(error)),
                    Err(error) => tracing::warn!("cannot acknowledge, so some events will come again: {error}"),
                    Ok(()) => {}
                },
                // A lease that could not be extended runs out, which is all that can be done about it.
                _ = &mut extending, if !extending.is_terminated() => {}
                () = sleep_until(extended + interval), if !leases.is_empty() && extending.is_terminated() => {
                    extended = Instant::now();
                    extending.set(durable.extend(leases.values().copied().collect::<Vec<Ack>>(), None).fuse());
                }
                Some(first) = running.next() => {
                    let others = std::iter::from_fn(|| running.next().now_or_never().flatten());
                    for (number, outcome) in std::iter::once(first).chain(others) {
                        outcomes.add(leases.remove(&number).expect("a handler has a lease"), outcome);
                    }
                }
                pulled = &mut pulling, if !pulling.is_terminated() => match pulled {
                    Ok(pulled) => {
                        if leases.is_empty() {
                            extended = Instant::now();
                        }
                        if !pulled.deliveries.is_empty() {
                            interval = pulled.ack_wait / EXTENSIONS;
                        }
                        pulled.notices.into_iter().for_each(&mut on_notice);
                        for Delivery { ack, event, .. } in pulled.deliveries {
                            match event {
                                Ok(event) => {
                                    started += 1;
                                    leases.insert(started, ack);
                                    running.push(numbered(started, handler(event)));
                                }
                                Err(unfit) => outcomes.add(ack, Err(unfit.to_string())),
                            }
                        }
                    }
                    Err(error) if error.is_transient() => tracing::warn!("cannot pull, and will try again: {error}"),
                    Err(error) => ending = Some(Err(error)),
                },
                () = &mut stop, if ending.is_none() => ending = Some(Ok(())),
            }
            // Under load the branches above are always ready first.
            if ending.is_none() && stop.as_mut().now_or_never().is_some() {
                ending = Some(Ok(()));
            }
            if ending.is_some() {
                pulling.set(Fuse::terminated());
            }
        }
    }
}

async fn numbered<E: fmt::Display>(
    number: u64,
    work: impl Future<Output = Result<(), E>>,
) -> (u64, Result<(), String>) {
    (number, work.await.map_err(|error| format!("{error:#}")))
}

impl Outcomes {
    fn len(&self) -> usize {
        self.done.len() + self.failed.len()
    }

    fn add(&mut self, ack: Ack, outcome: Result<(), String>) {
        match outcome {
            Ok(()) => self.done.push(ack),
            Err(reason) => self.failed.push((ack, reason)),
        }
    }

    async fn tell(self, durable: &Durable) -> Result<(), Error> {
        durable.ack(self.done).await?;
        for some in self.failed.chunks(NACKS_AT_ONCE) {
            let nacks: Vec<_> = some.iter().map(|(ack, reason)| durable.nack([*ack], None, reason)).collect();
            join_all(nacks).await.into_iter().try_for_each(|told| told.map(drop))?;
        }
        Ok(())
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Worker").field("durable", &self.durable).finish_non_exhaustive()
    }
}
