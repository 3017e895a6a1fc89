//! How fast a committed backlog reaches a subscriber, against `pg_recvlogical`.
//!
//! Each contender is a process that writes to a file and exits after the last row. The file is checked once the clock
//! has stopped, so that reading it competes with neither.

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;
use tidings_pg_scratch::SUPERUSER;
use tidings_tests::{Adapter, Broker, Database, Run};

use crate::chart::Headline;
use crate::report::{Section, count, table};
use crate::samples::{Samples, interleave};
use crate::server;

const SMALL_TRANSACTION_ROWS: u32 = 10;
/// More than either contender prints for a row.
const LINE_BYTES: u64 = 400;

const TABLE: &str = "CREATE TABLE orders (id bigint PRIMARY KEY, customer int, status text, total numeric(12, 2))";

/// Measures both shapes of backlog, and returns the table.
pub async fn measure(runs: u32, rows: u32) -> Result<Section> {
    let shapes = [
        ("One transaction".to_owned(), rows),
        (format!("Transactions of {SMALL_TRANSACTION_ROWS} rows"), SMALL_TRANSACTION_ROWS),
    ];
    let (mut lines, mut headlines) = (Vec::new(), Vec::new());
    for (shape, transaction_rows) in shapes {
        let backlog = Backlog { rows, transaction_rows };
        let rates = interleave(&shape, runs, [Reader::Tidings, Reader::RecvLogical], async |reader| {
            let time = match reader {
                Reader::Tidings => through_tidings(backlog).await?,
                Reader::RecvLogical => through_recvlogical(backlog).await?,
            };
            Ok(f64::from(rows) / time.as_secs_f64())
        });
        let [tidings, baseline] = rates.await?.map(Samples::from_iter);
        let measure = format!("Backlog, {}", shape.to_lowercase());
        headlines.push(Headline::of_rates(&measure, "pg_recvlogical", &tidings, &baseline));
        lines.push([shape, tidings.summary(count), baseline.summary(count), tidings.against(&baseline)]);
    }
    let caption = format!("Rows a second, for {} committed rows. Runs: {runs}. Higher is better.", count(rows));
    let markdown = table("Backlog drain", &caption, ["Backlog", "Tidings", "`pg_recvlogical`", "Ratio"], lines);
    Ok(Section { markdown, headlines })
}

#[derive(Clone, Copy)]
enum Reader {
    Tidings,
    RecvLogical,
}

impl fmt::Display for Reader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Tidings => "Tidings",
            Self::RecvLogical => "pg_recvlogical",
        })
    }
}

#[derive(Clone, Copy)]
struct Backlog {
    rows: u32,
    transaction_rows: u32,
}

impl Backlog {
    async fn commit(self, database: &Database) -> Result<()> {
        let Self { rows, transaction_rows } = self;
        let writer = database.connect().await;
        // Loading is not timed, and the checkpoint after it syncs everything.
        writer.batch_execute("SET synchronous_commit = off").await?;
        let load = format!(
            "DO $$ BEGIN
                 FOR low IN 1..{rows} BY {transaction_rows} LOOP
                     INSERT INTO orders
                     SELECT n, n % 1000, 'status ' || n % 7, n + 0.25
                     FROM generate_series(low, least(low::bigint + {transaction_rows} - 1, {rows})) n;
                     COMMIT;
                 END LOOP;
             END $$"
        );
        writer.batch_execute(&load).await?;
        server::checkpoint(database).await
    }

    /// A file whose pages exist already. In a virtual machine, the first touch of a page can cost more than filling it.
    fn output(self) -> Result<File> {
        let mut file = tempfile::tempfile()?;
        io::copy(&mut io::repeat(0).take(LINE_BYTES * u64::from(self.rows)), &mut file)?;
        file.sync_all()?;
        file.rewind()?;
        Ok(file)
    }

    /// Requires every row, once and in order. `matches` compares one line with the values of one row.
    fn check(self, mut lines: impl Iterator<Item = String>, matches: impl Fn(&str, [String; 4]) -> bool) -> Result<()> {
        for n in 1..=self.rows {
            let line = lines.next().with_context(|| format!("only {} of {} rows arrived", n - 1, self.rows))?;
            let values = [n.to_string(), (n % 1000).to_string(), format!("status {}", n % 7), format!("{n}.25")];
            ensure!(matches(&line, values), "expected row {n}, got {line}");
        }
        ensure!(lines.next().is_none(), "more than {} rows arrived", self.rows);
        Ok(())
    }
}

async fn through_tidings(backlog: Backlog) -> Result<Duration> {
    let database = Database::private_with(server::settings()).await;
    database.install().await;
    database.execute(&format!("{TABLE}; SELECT tidings.watch('orders')")).await;
    backlog.commit(&database).await?;

    let broker = Broker::start();
    let output = backlog.output()?;
    let subscribe = ["subscribe", "orders", "--wait", "--from", "start", "--count", &backlog.rows.to_string()];
    let mut subscriber = broker.tidings(&subscribe).stdout_to(output.try_clone()?).spawn();
    let start = Instant::now();
    let _adapter = Adapter::start(&database, &broker);
    subscriber.wait();
    let time = start.elapsed();

    subscriber.finish().success();
    backlog.check(lines(output)?, is_event_of)?;
    Ok(time)
}

async fn through_recvlogical(backlog: Backlog) -> Result<Duration> {
    // With the default 64 MB, decoding a large transaction would spill to disk.
    let settings = server::settings().setting("wal_level", "logical").setting("logical_decoding_work_mem", "2GB");
    let database = Database::private_with(settings).await;
    let recvlogical = || Run::from(database.server().client("pg_recvlogical", SUPERUSER, database.name()));
    let slot = ["--dbname", database.name(), "--slot", "bench"];
    database.execute(TABLE).await;
    recvlogical().args(&slot).args(&["--create-slot", "--plugin", "test_decoding"]).run().success();
    backlog.commit(&database).await?;
    let end = database.rows("SELECT pg_current_wal_flush_lsn()").await.concat();

    let output = backlog.output()?;
    let options = ["--start", "--no-loop", "--file=-", "--fsync-interval=0", "--endpos", &end];
    let start = Instant::now();
    let mut reader = recvlogical().args(&slot).args(&options).stdout_to(output.try_clone()?).spawn();
    reader.wait();
    let time = start.elapsed();

    reader.finish().success();
    let changes = lines(output)?.filter(|line| !line.starts_with("BEGIN") && !line.starts_with("COMMIT"));
    backlog.check(changes, is_change_of)?;
    Ok(time)
}

fn is_event_of(line: &str, [id, customer, status, total]: [String; 4]) -> bool {
    #[derive(Deserialize)]
    struct Event<'a> {
        #[serde(borrow)]
        data: Order<'a>,
    }
    #[derive(Deserialize)]
    struct Order<'a> {
        id: &'a RawValue,
        customer: &'a RawValue,
        status: &'a str,
        total: &'a RawValue,
    }
    serde_json::from_str(line).is_ok_and(|Event { data }| {
        [data.id.get(), data.customer.get(), data.status, data.total.get()] == [id, customer, status, total]
    })
}

fn is_change_of(line: &str, [id, customer, status, total]: [String; 4]) -> bool {
    let row = format!("id[bigint]:{id} customer[integer]:{customer} status[text]:'{status}' total[numeric]:{total}");
    line.strip_prefix("table public.orders: INSERT: ") == Some(&row)
}

/// A line that cannot be read ends the iterator, which the check then reports as missing rows.
fn lines(mut file: File) -> Result<impl Iterator<Item = String>> {
    // The process that wrote it shared this offset.
    let written = file.stream_position()?;
    file.rewind()?;
    Ok(BufReader::new(file.take(written)).lines().map_while(Result::ok))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lost_repeated_or_reordered_row_fails_the_check() {
        let event = |n: &u32| format!(r#"{{"data":{{"id":{n},"customer":{n},"status":"status {n}","total":{n}.25}}}}"#);
        let check = |ids: &[u32]| Backlog { rows: 3, transaction_rows: 1 }.check(ids.iter().map(event), is_event_of);
        assert!(check(&[1, 2, 3]).is_ok());
        for wrong in [&[1, 2][..], &[1, 3], &[1, 2, 2], &[1, 2, 3, 3], &[2, 1, 3]] {
            assert!(check(wrong).is_err(), "{wrong:?}");
        }
    }
}
