//! Keeps one database draining: connect, take the lease, claim, drain, and after a failure the same again.
//!
//! The claim at the broker is held only while the lease in the database is. So if the broker keeps saying that somebody
//! else has the claim, that somebody drains another database.

use std::time::Duration;

use tidings_client::{Options, RefusalCode, claim::Claimant};
use tokio::time::{Instant, sleep};
use tokio_postgres::error::SqlState;
use tokio_util::sync::CancellationToken;

use crate::{Database, Error, drain::Drain, install, lease::Lease, outbox::Outbox, resume::resume};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

/// This many refusals take some ten seconds, which no claim of a dead adapter lasts. They are counted and not timed,
/// since time also passes while the broker or this process stands still.
const COPY_AFTER_REFUSALS: u32 = 24;

/// How long a stopping adapter waits for its last acknowledgements.
const STOP_WITHIN: Duration = Duration::from_secs(2);

/// What to drain, and where to.
#[derive(Clone)]
#[non_exhaustive]
pub struct Config {
    /// The database.
    pub database: Database,
    /// The URLs of brokers. The first that answers is used until it fails, and then the next.
    pub brokers: Vec<String>,
    /// The token for them, and the authorities to trust.
    pub options: Options,
    /// Whether to install or upgrade the store first, if the role may.
    pub install: bool,
    /// How long events stay in the database after they were sealed, to refill a broker that has lost them.
    pub grace: Duration,
}

impl Config {
    /// Installs, and has a grace period of ten minutes.
    pub fn new(database: Database, brokers: Vec<String>) -> Self {
        Self { database, brokers, options: Options::new(), install: true, grace: Duration::from_mins(10) }
    }
}

/// Drains the database until `stop` is cancelled. It waits for a database or broker that is down, and for another
/// adapter of the same database; an error means that a person must act.
pub async fn run(config: Config, stop: CancellationToken) -> Result<(), Error> {
    let overdue = async {
        stop.cancelled().await;
        sleep(STOP_WITHIN).await;
    };
    let claimant = Claimant::new(&config.brokers, config.options.clone())?;
    let mut adapter =
        Adapter { config, claimant, stop: &stop, state: String::new(), pause: FIRST_PAUSE, paused_at: Instant::now() };
    tokio::select! {
        outcome = adapter.run() => outcome,
        () = overdue => Ok(()),
    }
}

struct Adapter<'a> {
    config: Config,
    claimant: Claimant,
    stop: &'a CancellationToken,
    /// What was last logged.
    state: String,
    pause: Duration,
    paused_at: Instant,
}

impl Adapter<'_> {
    async fn run(&mut self) -> Result<(), Error> {
        while self.config.install && !self.stop.is_cancelled() {
            match install(&self.config.database).await {
                Ok(()) => break,
                // A role that may only drain goes on, and is told by its session if the schema is not current.
                Err(error) if error.is(&SqlState::INSUFFICIENT_PRIVILEGE) => break,
                Err(error) => self.retry(error).await?,
            }
        }
        while !self.stop.is_cancelled() {
            if let Err(error) = self.session().await {
                self.retry(error.of_drain()).await?;
            }
        }
        Ok(())
    }

    /// Waits for the lease, and works for as long as it lasts.
    async fn session(&mut self) -> Result<(), Error> {
        let (mut lease, outbox) = Lease::open(&self.config.database).await?;
        loop {
            if let Some(holder) = lease.try_take().await? {
                return lease.hold(self.work(outbox, holder)).await;
            }
            self.enter("another adapter drains this database; waiting to take over".into(), false);
            if self.stop.run_until_cancelled(sleep(LONGEST_PAUSE / 2)).await.is_none() {
                return Ok(());
            }
        }
    }

    /// Trouble with the broker does not end this, so a waiting adapter does not take turns with this one.
    async fn work(&mut self, mut outbox: Outbox, holder: i32) -> Result<(), Error> {
        outbox.take_over(holder).await?;
        outbox.check_original().await?;
        outbox.settle_restore().await?;

        while !self.stop.is_cancelled() {
            let closed = outbox.closed();
            let outcome = tokio::select! {
                biased;
                outcome = self.drain(&mut outbox) => outcome,
                () = closed => Err(Error::ConnectionLost),
            };
            match outcome {
                Err(error @ Error::Broker(_)) => {
                    outbox.end_read().await?;
                    self.retry(error).await?;
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    /// Works for as long as one claim lasts.
    async fn drain(&mut self, outbox: &mut Outbox) -> Result<(), Error> {
        let mut refusals = 0;
        let (source, mut claim) = loop {
            let source = outbox.source().await?;
            match self.claimant.claim(&source.name).await {
                Ok(claim) => break (source, claim),
                Err(error) if error.code() != Some(RefusalCode::Held) => return Err(error.into()),
                Err(_) if refusals == COPY_AFTER_REFUSALS => return Err(Error::Copy { name: source.name }),
                Err(_) if self.stop.is_cancelled() => return Ok(()),
                Err(error) => self.retry(error.into()).await?,
            }
            refusals += 1;
        };
        let Some((source, place)) = resume(outbox, &mut claim, source).await? else { return Ok(()) };
        let (first, broker) = (place.sequence + 1, self.claimant.broker());
        self.enter(format!("draining source {:?} from event {first} to {broker}", source.name), false);
        Drain::new(outbox, claim, source, place).run(self.config.grace, self.stop).await
    }

    /// Pauses before the next try, or gives the error back if there is to be none.
    async fn retry(&mut self, error: Error) -> Result<(), Error> {
        if !error.is_retried() {
            return Err(error);
        }
        if self.stop.is_cancelled() {
            return Ok(());
        }
        self.enter(format!("{error}; trying again"), true);
        // Only a stretch without failures starts the pauses afresh.
        self.pause =
            if self.paused_at.elapsed() > LONGEST_PAUSE { FIRST_PAUSE } else { LONGEST_PAUSE.min(self.pause * 2) };
        self.stop.run_until_cancelled(sleep(self.pause)).await;
        self.paused_at = Instant::now();
        Ok(())
    }

    fn enter(&mut self, state: String, troubled: bool) {
        if state != self.state {
            if troubled {
                tracing::warn!("{}: {state}", self.config.database);
            } else {
                tracing::info!("{}: {state}", self.config.database);
            }
            self.state = state;
        }
    }
}
