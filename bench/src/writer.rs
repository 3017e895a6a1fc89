//! What capturing changes costs the transaction that makes them.
//!
//! Each way of capturing has a table of its own. Every update adds one to a row's balance, so the captured balances of
//! a row must count from 1 to its final one: that one check, at the end, covers every run.

use std::collections::HashMap;
use std::fmt;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde::Deserialize;
use tidings_tests::{Adapter, Broker, Database, in_time};

use crate::chart::Headline;
use crate::listener::{Listener, NOTIFY_FUNCTION};
use crate::report::{Section, count, table};
use crate::samples::{Samples, interleave};
use crate::server;

const CLIENTS: u32 = 16;

const BARE: Capture = Capture { name: "No trigger", table: "bare", definition: "" };
const OUTBOX: Capture = Capture {
    name: "Hand-written jsonb outbox",
    table: "outboxed",
    definition: "
        CREATE TABLE outbox (
            id bigserial PRIMARY KEY, created_at timestamptz NOT NULL DEFAULT now(), type text NOT NULL, payload jsonb NOT NULL
        );
        CREATE FUNCTION write_outbox() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN
            INSERT INTO outbox (type, payload) VALUES (TG_TABLE_NAME, to_jsonb(NEW));
            RETURN NULL;
        END $$;
        CREATE TRIGGER capture AFTER UPDATE ON outboxed FOR EACH ROW EXECUTE FUNCTION write_outbox()",
};
const NOTIFY: Capture = Capture {
    name: "`pg_notify` trigger",
    table: "notifying",
    definition: "CREATE TRIGGER capture AFTER UPDATE ON notifying FOR EACH ROW EXECUTE FUNCTION notify_row()",
};
const UNMATCHED: Capture = Capture {
    name: "Tidings: a rule that does not match",
    table: "unmatched",
    definition: "SELECT tidings.notify_when(type => 'unmatched', relation => 'unmatched', event => 'AFTER UPDATE',
                     condition => 'NEW.balance < 0', source => 'SELECT NEW.id, NEW.owner, NEW.balance')",
};
const MATCHING: Capture = Capture {
    name: "Tidings: a rule that matches",
    table: "matching",
    definition: "SELECT tidings.notify_when(type => 'matching', relation => 'matching', event => 'AFTER UPDATE',
                     condition => 'NEW.balance > 0', source => 'SELECT NEW.id, NEW.owner, NEW.balance')",
};
const WATCHED: Capture =
    Capture { name: "Tidings: `watch`", table: "watched", definition: "SELECT tidings.watch('watched')" };
const CROWDED: Capture = Capture {
    name: "Tidings: 50 rules, of which one matches",
    table: "crowded",
    definition: "SELECT tidings.notify_when(type => 'crowded' || CASE WHEN n > 1 THEN n::text ELSE '' END,
                     relation => 'crowded', event => 'AFTER UPDATE', source => 'SELECT NEW.id, NEW.owner, NEW.balance',
                     condition => CASE WHEN n > 1 THEN 'NEW.balance < -' || n ELSE 'NEW.balance > 0' END)
                 FROM generate_series(1, 50) AS n",
};

/// The baselines come first.
const CAPTURES: [Capture; 7] = [BARE, OUTBOX, NOTIFY, UNMATCHED, MATCHING, WATCHED, CROWDED];

/// Measures one-row and bulk updates, and returns a table for each.
pub async fn measure(runs: u32, seconds: u32, rows: u32) -> Result<Section> {
    let database = prepare(rows).await;
    let writer = database.connect().await;
    // Dead rows would make each run slower than the one before.
    let compact = async |table| writer.batch_execute(&format!("VACUUM (FULL, ANALYZE) {table}")).await;

    let rates = interleave("One-row updates", runs, CAPTURES, async |Capture { table, .. }| {
        compact(table).await?;
        let script = format!("\\set id random(1, {rows})\nUPDATE {table} SET balance = balance + 1 WHERE id = :id");
        let load = server::pgbench(&database, CLIENTS, &script).arg(format!("--time={seconds}"));
        server::transactions_per_second(load.run())
    });
    let rates = rates.await?;

    let times = interleave("Bulk update", runs, CAPTURES, async |Capture { table, .. }| {
        compact(table).await?;
        let start = Instant::now();
        writer.batch_execute(&format!("UPDATE {table} SET balance = balance + 1")).await?;
        Ok(start.elapsed().as_secs_f64() * 1000.0)
    });
    let times = times.await?;

    eprintln!("Checking what was captured");
    check_baselines(&database).await?;
    check_tidings(&database).await?;

    let one_row = format!("{CLIENTS} clients for {seconds} s. Runs: {runs}. Higher is better.");
    let bulk = format!("One statement that changes {} rows. Runs: {runs}. Lower is better.", count(rows));
    let [_, outbox, notify, _, matching, ..] = rates.clone().map(Samples::from_iter);
    let headlines = vec![
        Headline::of_rates("Writer with a rule", "a pg_notify trigger", &matching, &notify),
        Headline::of_rates("Writer with a rule", "a hand-written outbox", &matching, &outbox),
    ];
    let one_row = comparison("Writer's cost: one-row updates", &one_row, "Transactions/s", rates);
    let markdown = one_row + "\n" + &comparison("Writer's cost: bulk update", &bulk, "Milliseconds", times);
    Ok(Section { markdown, headlines })
}

#[derive(Clone, Copy)]
struct Capture {
    name: &'static str,
    /// Also the name of the type, for Tidings.
    table: &'static str,
    definition: &'static str,
}

impl fmt::Display for Capture {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

#[derive(Deserialize)]
struct Account {
    id: i32,
    balance: i64,
}

async fn prepare(rows: u32) -> Database {
    let database = Database::private_with(server::settings()).await;
    database.install().await;
    database.execute(NOTIFY_FUNCTION).await;
    for Capture { table, definition, .. } in CAPTURES {
        let create = format!(
            "CREATE TABLE {table} (id int PRIMARY KEY, owner text NOT NULL, balance bigint NOT NULL);
             INSERT INTO {table} SELECT n, 'customer ' || n, 0 FROM generate_series(1, {rows}) n;
             {definition}"
        );
        database.execute(&create).await;
    }
    database
}

fn comparison(title: &str, caption: &str, unit: &str, results: [Vec<f64>; CAPTURES.len()]) -> String {
    let results = results.map(Samples::from_iter);
    let [bare, outbox, notify, ..] = &results;
    let lines = CAPTURES.iter().zip(&results).map(|(capture, own)| {
        [capture.name.into(), own.summary(count), own.against(bare), own.against(outbox), own.against(notify)]
    });
    table(title, caption, ["Capture", unit, "Against no trigger", "Against the outbox", "Against `pg_notify`"], lines)
}

async fn check_baselines(database: &Database) -> Result<()> {
    let mut tally = Tally::of(database, OUTBOX).await?;
    for payload in database.rows("SELECT payload FROM outbox ORDER BY id").await {
        tally.count(&serde_json::from_str(&payload)?)?;
    }
    tally.finish()?;

    // Nobody listened during the runs, and notifications are not kept, so only the trigger itself can be checked.
    let mut listener = Listener::open(database).await?;
    database.execute(&format!("UPDATE {} SET balance = -1 WHERE id = 1", NOTIFY.table)).await;
    let Account { id, balance } = in_time("the notification arrives", listener.next()).await?;
    ensure!((id, balance) == (1, -1), "the pg_notify trigger sent another row");
    Ok(())
}

async fn check_tidings(database: &Database) -> Result<()> {
    #[derive(Deserialize)]
    struct Event {
        data: Account,
    }
    let broker = Broker::start();
    let _adapter = Adapter::start(database, &broker);
    for capture in [MATCHING, WATCHED, CROWDED] {
        let mut tally = Tally::of(database, capture).await?;
        let mut subscriber = broker.subscribe(&[capture.table, "--wait", "--from", "start"]);
        for _ in 0..tally.updates() {
            tally.count(&serde_json::from_str::<Event>(&subscriber.next_line())?.data)?;
        }
        tally.finish()?;
    }

    // The first event of the rule that never matched must be this one, which does.
    database.execute(&format!("UPDATE {} SET balance = -1 WHERE id = 1", UNMATCHED.table)).await;
    let first = broker.subscribe(&[UNMATCHED.table, "--wait", "--from", "start"]).next_json();
    ensure!(first["data"]["balance"] == -1, "a rule published a row that it does not match: {first}");
    Ok(())
}

/// Follows the captured changes of one table.
struct Tally {
    capture: Capture,
    committed: HashMap<i32, i64>,
    captured: HashMap<i32, i64>,
}

impl Tally {
    async fn of(database: &Database, capture: Capture) -> Result<Self> {
        let changed = format!("SELECT id, balance FROM {} WHERE balance > 0", capture.table);
        let rows = database.connect().await.query(&changed, &[]).await?;
        let committed = rows.iter().map(|row| (row.get(0), row.get(1))).collect();
        Ok(Self { capture, committed, captured: HashMap::new() })
    }

    fn updates(&self) -> i64 {
        self.committed.values().sum()
    }

    fn count(&mut self, &Account { id, balance }: &Account) -> Result<()> {
        let last = self.captured.insert(id, balance).unwrap_or(0);
        ensure!(balance == last + 1, "{}: row {id} went from balance {last} to {balance}", self.capture);
        Ok(())
    }

    fn finish(self) -> Result<()> {
        ensure!(self.captured == self.committed, "{}: the captured rows are not those committed", self.capture);
        Ok(())
    }
}
