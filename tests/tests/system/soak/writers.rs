//! What makes the events: transactions in the databases, a publisher over HTTP, and `tidings publish`.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::thread::{self, Scope};
use std::time::Duration;

use fastrand::Rng;
use serde_json::json;
use tidings_tests::{Process, at_length, connect, http, in_time, tidings};

use super::checker::{Row, Written};
use super::site::{BROKERS, Site};

/// The source of the publisher over HTTP, whose home is the first broker.
pub const HTTP_SOURCE: &str = "meter";
/// That of `tidings publish`, whose home is the second.
pub const COMMAND_SOURCE: &str = "till";
/// The accounts from here on are those of the long transactions, which would otherwise hold up all others.
const SLOW_ACCOUNTS: i64 = 50;

#[derive(Default)]
pub struct Writers {
    pub published: Mutex<Written>,
    /// The `tidings publish` that is under way.
    pub command: Mutex<Option<Process>>,
    last_id: AtomicI64,
    /// An unanswered publish may be stored after the next, so that one takes other keys.
    unanswered: AtomicI64,
}

impl Writers {
    /// Gives each publisher its home, and the first a log that is long enough for summaries.
    pub fn begin(&self, site: &Site, rng: &mut Rng) {
        let mut rows = self.rows(100, 0, rng);
        rows.iter_mut().for_each(|row| row.note = note(3000, rng));
        self.post(site, rows, 0);
        self.run_command(site, 1, rng);
    }

    /// Writes until `stop`. What is under way then is finished.
    pub fn spawn<'a>(&'a self, scope: &'a Scope<'a, '_>, site: &'a Site, stop: &'a AtomicBool, rng: &mut Rng) {
        let mut repeat = |pause_ms: u64, mut step: Box<dyn FnMut(&mut Rng) + Send + 'a>| {
            let mut rng = rng.fork();
            scope.spawn(move || {
                while !stop.load(Ordering::SeqCst) {
                    // This waits while RabbitMQ starts, which can take minutes if others want the processor.
                    drop(site.rabbit.lock());
                    step(&mut rng);
                    thread::sleep(Duration::from_millis(rng.u64(..pause_ms)));
                }
            });
        };
        for database in &site.databases {
            for slow in [false, false, true] {
                let (url, mut client) = (database.lock().unwrap().url(), None);
                let transact = move |rng: &mut Rng| {
                    let attempt = async {
                        let session = match client.take() {
                            Some(session) => session,
                            None => connect(&url).await.ok()?,
                        };
                        session.batch_execute(&transaction(slow, rng)).await.ok().map(|()| session)
                    };
                    // Whether it committed is for the table to say.
                    client = site.runtime.block_on(in_time("a transaction ends", attempt));
                };
                repeat(300, Box::new(transact));
            }
        }
        repeat(300, Box::new(move |rng| self.post(site, self.rows(rng.usize(1..8), 0, rng), rng.usize(..BROKERS))));
        repeat(800, Box::new(move |rng| self.run_command(site, rng.usize(..BROKERS), rng)));
    }

    /// Sends under one key, to one broker after another, until one answers.
    fn post(&self, site: &Site, rows: Vec<Row>, mut broker: usize) {
        at_length("a publish is acknowledged", || {
            let url = format!("{}/v1/types/Entry/events?source={HTTP_SOURCE}", site.brokers[broker % BROKERS].url);
            let request = http::post(url).header("idempotency-key", &rows[0].batch.to_string()).json(&json!(rows));
            broker += 1;
            let status = request
                .try_send()
                .map(|answer| if answer.status == 503 { 503 } else { answer.expect_status(200).status });
            status.is_ok_and(|status| status == 200) || {
                thread::sleep(Duration::from_millis(50));
                false
            }
        });
        self.published.lock().unwrap().committed.entry(HTTP_SOURCE.into()).or_default().extend(rows);
    }

    fn run_command(&self, site: &Site, broker: usize, rng: &mut Rng) {
        let rows = self.rows(rng.usize(1..20), self.unanswered.load(Ordering::SeqCst), rng);
        let run = tidings(&["publish", "Entry", "--source", COMMAND_SOURCE, "--broker", &site.urls_from(broker)]);
        *self.command.lock().unwrap() = Some(run.stdin(json!(rows).to_string()).spawn());
        let mut ended = None;
        at_length("`tidings publish` ends", || {
            ended = self.command.lock().unwrap().take_if(|process| !process.is_running());
            ended.is_some()
        });
        let outcome = ended.unwrap().finish();
        assert!(matches!(outcome.status.code(), None | Some(0 | 1)), "{outcome:?}");
        let Written { committed, doubtful } = &mut *self.published.lock().unwrap();
        self.unanswered.fetch_add((!outcome.status.success()).into(), Ordering::SeqCst);
        let list = if outcome.status.success() { committed } else { doubtful };
        list.entry(COMMAND_SOURCE.into()).or_default().extend(rows);
    }

    fn rows(&self, count: usize, generation: i64, rng: &mut Rng) -> Vec<Row> {
        let first = self.last_id.fetch_add(count as i64, Ordering::SeqCst) + 1;
        let row = |id| Row {
            id,
            batch: first,
            account: generation * 16 + rng.i64(0..16),
            version: id,
            amount: rng.i64(0..1000),
            note: note(rng.usize(..200), rng),
        };
        (first..).take(count).map(row).collect()
    }
}

/// It locks its accounts in rising order, and so never deadlocks.
fn transaction(slow: bool, rng: &mut Rng) -> String {
    let range = if slow { SLOW_ACCOUNTS..SLOW_ACCOUNTS + 10 } else { 0..SLOW_ACCOUNTS };
    let mut accounts: Vec<_> = (0..rng.usize(1..6)).map(|_| rng.i64(range.clone())).collect();
    accounts.sort_unstable();
    let mut sql = "BEGIN;".to_string();
    for account in accounts {
        let (amount, region, note) = (rng.i64(0..1000), rng.i64(0..5), note(rng.usize(..200), rng));
        let change = format!(
            "WITH changed AS (
                UPDATE accounts SET balance = balance + {amount}, region = {region}, version = version + 1
                WHERE id = {account} RETURNING id, version)
             INSERT INTO entries (batch, account, version, amount, note)
             SELECT txid_current(), id, version, {amount}, '{note}' FROM changed;"
        );
        sql += &match rng.usize(..6) {
            0 => format!("SAVEPOINT s; {change} ROLLBACK TO s;"),
            1 => format!("SAVEPOINT s; {change} RELEASE s;"),
            _ => change,
        };
        if slow {
            sql += &format!("SELECT pg_sleep({});", rng.f32());
        }
    }
    sql + if rng.usize(..8) == 0 { "ROLLBACK" } else { "COMMIT" }
}

fn note(length: usize, rng: &mut Rng) -> String {
    std::iter::repeat_with(|| rng.lowercase()).take(length).collect()
}
