//! The task that keeps a source connected, always or on demand. It acknowledges a message only after the desk has made it
//! durable.

use std::{sync::Arc, time::Duration};

use tidings_bridge::{
    amqp::{Address, Inbox},
    feed::{Feed, FeedError, Message},
    web::{EventStream, Poller},
};
use tidings_model::intake::{Definition, Origin, State};
use tokio::{
    task::JoinHandle,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{Intake, shelf, take::CHECKPOINT_INTERVAL};
use crate::{demand::Demand, node::Node};

/// The wait after a failure doubles from the first of these to the second.
const BACKOFF: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(5));
/// How long a pump that is stopping waits for the other end, and a broker that is stopping for the pump.
const GRACE: Duration = Duration::from_secs(2);

pub(super) struct Pump {
    stopping: CancellationToken,
    task: JoinHandle<()>,
}

struct Running {
    node: Arc<Node>,
    intake: Arc<Intake>,
    /// While it is connected on demand, this is also cancelled once nobody wants the source.
    stopping: CancellationToken,
    backoff: Duration,
}

/// Why a connection ended.
enum End {
    Stopping,
    Lost(FeedError),
    /// A message does not fit, for this reason, and cannot be set aside.
    Full(String),
}

impl Pump {
    pub(super) fn start(node: &Arc<Node>, intake: Arc<Intake>) -> Self {
        let (broker_stopping, stopping) = (node.stopping.clone(), node.stopping.child_token());
        let running = Running { node: node.clone(), intake, stopping: stopping.clone(), backoff: BACKOFF.0 };
        let on_demand = running.intake.info.lock().definition.on_demand;
        if on_demand {
            running.set_wanted(false);
        } else {
            running.intake.info.lock().status.wanted = None;
            running.report(State::Connecting, None);
        }
        let task = node.tasks.spawn(async move {
            tokio::select! {
                () = running.run() => {}
                () = after_grace(&broker_stopping) => {}
            }
        });
        Self { stopping, task }
    }

    /// Returns once the messages under way are stored and acknowledged.
    pub(super) async fn stop(self) {
        self.stopping.cancel();
        let _ = self.task.await;
    }
}

impl Running {
    async fn run(mut self) {
        // Until then, neither the type nor a rival for the name may be known.
        self.stopping.run_until_cancelled(self.node.network.settled()).await;
        let Definition { type_name, origin, on_demand, .. } = self.intake.info.lock().definition.clone();
        if !on_demand {
            return self.stay_connected(&origin).await;
        }
        let stopping = self.stopping.clone();
        let Some(mut demand) = self.demand(&type_name).await else { return };
        loop {
            self.set_wanted(false);
            if stopping.run_until_cancelled(demand.until(true)).await.is_none() {
                return;
            }
            self.set_wanted(true);
            let released = stopping.child_token();
            (self.stopping, self.backoff) = (released.clone(), BACKOFF.0);
            let release = async {
                released.run_until_cancelled(demand.until(false)).await;
                released.cancel();
            };
            tokio::join!(self.stay_connected(&origin), release);
        }
    }

    /// None if the pump is stopping.
    async fn demand(&mut self, type_name: &str) -> Option<Demand> {
        loop {
            let watching = Demand::watch(&self.node, type_name.into(), self.intake.name.clone());
            let outcome = self.stopping.run_until_cancelled(watching).await?;
            match outcome {
                Ok(demand) => return Some(demand),
                Err(refusal) => self.back_off(State::Stopped, refusal.detail.into()).await,
            }
        }
    }

    fn set_wanted(&self, wanted: bool) {
        let (status, state) =
            (&mut self.intake.info.lock().status, if wanted { State::Connecting } else { State::Idle });
        (status.wanted, status.state, status.last_error) = (Some(wanted), state, None);
    }

    async fn stay_connected(&mut self, origin: &Origin) {
        let name = format!("tidings {} source {}", self.node.folder.name, self.intake.name);
        while !self.stopping.is_cancelled() {
            let end = match origin {
                Origin::Amqp { url, queue, prefetch } => {
                    let open = async {
                        let address = Address::parse(url).map_err(|error| error.to_string())?;
                        Inbox::open(&address, queue, (*prefetch).try_into().unwrap_or(u16::MAX), &name).await
                    };
                    self.connect(open).await
                }
                Origin::Http { url, headers, every } => self.connect(Poller::open(url, headers, every.0)).await,
                Origin::Sse { url, headers, event } => {
                    let bookmark = self.intake.bookmark(&self.node).await;
                    let open = async {
                        let bookmark = bookmark.map_err(|refusal| refusal.detail)?;
                        EventStream::open(url, headers, event.clone(), bookmark).await
                    };
                    self.connect(open).await
                }
            };
            // A store that fails stops the broker, which says why.
            let _ = self.intake.checkpoint(&self.node).await;
            match end {
                End::Stopping => {}
                End::Lost(reason) => self.back_off(State::Connecting, reason).await,
                End::Full(reason) => {
                    let (most, size) = (self.intake.info.lock().definition.max_dead_letters, shelf::MAX_BYTES >> 20);
                    let advice = format!("the dead letters are full ({most} or {size} MiB); redrive or discard some");
                    self.report(State::Stopped, Some(format!("{advice}. The next message does not fit: {reason}")));
                    self.stopping.run_until_cancelled(self.intake.room.notified()).await;
                    self.report(State::Connecting, None);
                }
            }
        }
    }

    async fn connect(&mut self, open: impl Future<Output = Result<impl Feed, FeedError>>) -> End {
        let mut feed = match self.stopping.run_until_cancelled(open).await {
            None => return End::Stopping,
            Some(Err(reason)) => return End::Lost(reason),
            Some(Ok(feed)) => feed,
        };
        self.report(State::Active, None);
        let end = loop {
            let step = match self.stopping.run_until_cancelled(timeout(CHECKPOINT_INTERVAL, feed.next())).await {
                None => Err(End::Stopping),
                Some(Ok(Ok(messages))) => self.store(&mut feed, &messages).await,
                Some(Ok(Err(error))) => Err(End::Lost(error)),
                Some(Err(_)) => {
                    self.intake.checkpoint(&self.node).await.map_err(|refusal| End::Lost(refusal.detail.into()))
                }
            };
            match step {
                Ok(()) => self.backoff = BACKOFF.0,
                Err(end) => break end,
            }
        };
        let _ = timeout(GRACE, feed.close()).await;
        end
    }

    async fn store(&mut self, feed: &mut impl Feed, mut messages: &[Message]) -> Result<(), End> {
        while !messages.is_empty() {
            let taken = match self.intake.take(&self.node, messages).await {
                Ok(taken) => taken,
                Err(_) if self.stopping.is_cancelled() => return Err(End::Stopping),
                // The messages are kept, since a queue may drop one that comes back too often.
                Err(refusal) => {
                    self.back_off(State::Stopped, refusal.detail.into()).await;
                    continue;
                }
            };
            self.report(State::Active, None);
            tokio::select! {
                sent = feed.acknowledge(taken.count) => sent.map_err(End::Lost)?,
                () = after_grace(&self.stopping) => return Err(End::Stopping),
            }
            if let Some(reason) = taken.stuck {
                return Err(End::Full(reason));
            }
            messages = &messages[taken.count..];
        }
        Ok(())
    }

    async fn back_off(&mut self, state: State, reason: FeedError) {
        self.report(state, Some(reason.to_string()));
        self.stopping.run_until_cancelled(sleep(self.backoff.max(reason.wait))).await;
        self.backoff = BACKOFF.1.min(2 * self.backoff);
    }

    fn report(&self, state: State, error: Option<String>) {
        let status = &mut self.intake.info.lock().status;
        if let Some(news) = error.as_ref().filter(|_| error != status.last_error) {
            tracing::warn!("source {}: {}", self.intake.name, news.replace(char::is_control, " "));
        }
        (status.state, status.last_error) = (state, error);
    }
}

async fn after_grace(stopping: &CancellationToken) {
    stopping.cancelled().await;
    sleep(GRACE).await;
}
