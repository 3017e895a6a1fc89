//! What a broker, an adapter and their database use while nothing happens, and how soon they wake, beside LISTEN/NOTIFY.
//!
//! The contenders of a round are quiet at the same time, each with a server of its own. They wake one after another.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::{TryStreamExt, future::try_join_all};
use tidings_client::{Client, Start, Subscription};
use tidings_tests::{Adapter, Broker, Database, in_time, rows};
use tokio::time::sleep;

use crate::listener::{Listener, NOTIFY_FUNCTION};
use crate::orders::Order;
use crate::report::{count, decimal, table};
use crate::samples::Samples;
use crate::{server, usage};

/// PostgreSQL logs its running transactions once more, up to 15 s after the last write.
const SETTLING: Duration = Duration::from_secs(20);
/// The time between one contender's waking and the next's.
const STAGGER: Duration = Duration::from_millis(500);

const CONTENDERS: [(Contender, &str); 3] = [
    (Contender::Apart, "Broker and adapter"),
    (Contender::Together, "Broker with `--database`"),
    (Contender::Notify, "LISTEN/NOTIFY"),
];

#[derive(Clone, Copy, PartialEq)]
enum Contender {
    Apart,
    Together,
    Notify,
}

enum Receiver {
    Tidings(Box<Subscription<Order>>),
    Notify(Box<Listener>),
}

/// A contender that has delivered one row.
struct Setup {
    receiver: Receiver,
    adapter: Option<Adapter>,
    broker: Option<Broker>,
    writer: tokio_postgres::Client,
    insert: tokio_postgres::Statement,
    database: Database,
}

struct Figures {
    broker_megabytes: Option<f64>,
    adapter_megabytes: Option<f64>,
    own_megabytes: Option<f64>,
    tidings_percent: f64,
    postgres_percent: f64,
    wal_bytes: f64,
    waking: Duration,
}

/// Leaves each contender alone for so many seconds, and returns the table.
pub async fn measure(runs: u32, seconds: u32) -> Result<String> {
    let (quiet, mut results) = (Duration::from_secs(seconds.into()), [const { Vec::new() }; CONTENDERS.len()]);
    for round in 0..runs {
        eprintln!("Idle, run {} of {runs}", round + 1);
        let mut setups = Vec::new();
        for (contender, name) in CONTENDERS {
            setups.push(Setup::new(contender).await.context(name)?);
        }
        let turn = |index: u32| STAGGER * ((index + round) % CONTENDERS.len() as u32);
        let resting = (0..).zip(&mut setups).map(|(index, setup)| setup.rest(SETTLING.min(quiet) + turn(index), quiet));
        results.iter_mut().zip(try_join_all(resting).await?).for_each(|(runs, figures)| runs.push(figures));
    }

    let line = |name: &str, figure: fn(&Figures) -> Option<f64>, show: fn(f64) -> String| {
        let samples = results.each_ref().map(|runs| runs.iter().map(figure).collect::<Option<Samples>>());
        let [apart, together, notify] = samples.map(|all| all.map(|all| all.summary(show)).unwrap_or_default());
        [name.into(), apart, together, notify]
    };
    let lines = [
        line("Broker's memory, MB", |run| run.broker_megabytes, decimal),
        line("Adapter's memory, MB", |run| run.adapter_megabytes, decimal),
        line("Both, without the program's pages, MB", |run| run.own_megabytes, decimal),
        line("Processor, % of a core", |run| Some(run.tidings_percent + run.postgres_percent), decimal),
        line("PostgreSQL's share of that", |run| Some(run.postgres_percent), decimal),
        line("WAL written, bytes", |run| Some(run.wal_bytes), count),
        line("First event afterwards, ms", |run| Some(run.waking.as_secs_f64() * 1000.0), decimal),
    ];
    let caption = format!("{seconds} s without a write, with one subscriber. Runs: {runs}. Lower is better.");
    let [apart, together, notify] = CONTENDERS.map(|(_, name)| name);
    Ok(table("Idle", &caption, ["Figure", apart, together, notify], lines))
}

impl Setup {
    async fn new(contender: Contender) -> Result<Self> {
        let database = Database::private_with(server::settings()).await;
        database.execute("CREATE TABLE pings (id bigint PRIMARY KEY)").await;
        let (mut broker, mut adapter) = (None, None);
        let receiver = if contender == Contender::Notify {
            let trigger = "CREATE TRIGGER notify AFTER INSERT ON pings FOR EACH ROW EXECUTE FUNCTION notify_row()";
            database.execute(&format!("{NOTIFY_FUNCTION}; {trigger}")).await;
            Receiver::Notify(Listener::open(&database).await?.into())
        } else {
            database.install().await;
            database.execute("SELECT tidings.watch('pings')").await;
            let apart = contender == Contender::Apart;
            let broker = broker.insert(if apart {
                Broker::start()
            } else {
                Broker::start_with(&["--database", &database.url()])
            });
            adapter = apart.then(|| Adapter::start(&database, broker));
            let subscribe = Client::connect(&broker.url()).await?.subscribe("pings").wait(true).from(Start::Oldest);
            Receiver::Tidings(in_time("the type is advertised", subscribe.open()).await?.into())
        };
        let writer = database.connect_as_superuser().await;
        let insert = writer.prepare("INSERT INTO pings VALUES ($1)").await?;
        let mut setup = Self { receiver, adapter, broker, writer, insert, database };
        setup.ping(1).await?;
        Ok(setup)
    }

    /// The time from sending a row's `INSERT` until the subscriber has it.
    async fn ping(&mut self, id: u32) -> Result<Duration> {
        let began = Instant::now();
        let inserting = async { anyhow::Ok(self.writer.execute(&self.insert, &[&i64::from(id)]).await?) };
        let receiving = async {
            let row: Order = match &mut self.receiver {
                Receiver::Tidings(events) => events.try_next().await?.context("the subscription ended")?.data,
                Receiver::Notify(listener) => listener.next().await?,
            };
            ensure!(row.id == u64::from(id), "expected row {id}, got {}", row.id);
            Ok(began.elapsed())
        };
        Ok(tokio::try_join!(inserting, in_time("the row arrives", receiving))?.1)
    }

    async fn rest(&mut self, settling: Duration, quiet: Duration) -> Result<Figures> {
        // The first use of a query may prune the catalog's pages, which writes WAL.
        self.sessions().await?;
        self.wal_bytes().await?;
        sleep(settling).await;
        let broker = self.broker.as_mut().map(|broker| broker.process().pid());
        let adapter = self.adapter.as_mut().map(|adapter| adapter.process().pid());
        let mut postgres = self.sessions().await?;
        postgres.push(self.database.server().pid().context("PostgreSQL is not running")?);
        let tidings = Vec::from_iter(broker.into_iter().chain(adapter));
        let used = |pids: &[u32]| pids.iter().map(|pid| usage::processor_time(*pid)).sum::<Result<Duration>>();

        let (wal, before) = (self.wal_bytes().await?, (used(&tidings)?, used(&postgres)?));
        sleep(quiet).await;
        let percent = |time: Duration| 100.0 * time.div_duration_f64(quiet);
        Ok(Figures {
            tidings_percent: percent(used(&tidings)? - before.0),
            postgres_percent: percent(used(&postgres)? - before.1),
            broker_megabytes: broker.map(usage::resident_megabytes).transpose()?,
            adapter_megabytes: adapter.map(usage::resident_megabytes).transpose()?,
            own_megabytes: broker.map(|_| tidings.iter().map(|pid| usage::own_megabytes(*pid)).sum()).transpose()?,
            wal_bytes: self.wal_bytes().await? - wal,
            waking: self.ping(2).await?,
        })
    }

    async fn sessions(&self) -> Result<Vec<u32>> {
        let pids = rows(&self.writer, "SELECT pid FROM pg_stat_activity").await;
        Ok(pids.iter().map(|pid| pid.parse()).collect::<Result<_, _>>()?)
    }

    async fn wal_bytes(&self) -> Result<f64> {
        Ok(rows(&self.writer, "SELECT pg_current_wal_insert_lsn() - '0/0'").await.concat().parse()?)
    }
}
