//! The drain's SQL functions, as Rust. The adapter reaches the database through these alone, and touches no table.

use std::{sync::Arc, time::Duration};

use futures_util::{Stream, StreamExt, TryStreamExt, future, stream};
use tidings_model::{Incarnation, Mark, Position, Timestamp, record::MAX_EVENT_BYTES};
use tokio_postgres::{Row, SimpleQueryMessage, Statement, error::SqlState, types::Type};
use tokio_util::sync::WaitForCancellationFutureOwned;

use crate::{Error, database::Connection, row};

/// Settings that the drain's correctness or liveness rests on, whatever the defaults of the database and the role.
/// The keepalives and the one timeout let the server end the session of an adapter that has vanished or is frozen.
const SESSION: &str = "
    SET default_transaction_isolation = 'read committed';
    SET default_transaction_read_only = off;
    SET synchronous_commit = on;
    SET statement_timeout = 0;
    SET lock_timeout = 0;
    SET idle_in_transaction_session_timeout = '5min';
    SET idle_session_timeout = 0;
    SET work_mem = '32MB';
    SET tcp_keepalives_idle = 1;
    SET tcp_keepalives_interval = 1;
    SET tcp_keepalives_count = 3";

/// The server gathers a page before it sends it, so this bounds its memory and the wait for the first row.
const PAGE_ROWS: u64 = 4096;

/// A new batch of up to so many rows, each of up to so many bytes, comes with its tick.
const SMALL_ROWS: u32 = 256;
const SMALL_ROW_BYTES: u32 = 16 << 10;

/// Live events wait while a chunk of a backfill is read, so one that takes longer than this fails its backfill.
const CHUNK_WITHIN: Duration = Duration::from_mins(1);

/// How long a backfill that met a lock is left alone.
const BLOCKED_PAUSE: Duration = Duration::from_millis(250);

/// A session on a database that has the store.
pub(crate) struct Outbox {
    connection: Arc<Connection>,
    next_tick: Statement,
    open_batch: Statement,
    reading: bool,
}

/// Who a database is as a source.
pub(crate) struct Source {
    pub name: String,
    pub incarnation: Incarnation,
    pub parent: Option<Position>,
    /// The last number before the incarnation's first.
    pub begins_after: u64,
}

/// A batch of committed rows, and the numbers that they have for good.
#[derive(Clone, Copy)]
pub(crate) struct Tick {
    pub id: i64,
    pub first: u64,
    pub count: u64,
    pub mark: Mark,
}

/// What a wait for the next tick found.
pub(crate) struct Found {
    /// Of the catalog.
    pub digest: i64,
    pub tick: Option<Tick>,
    pub batch: Batch,
}

/// What came with a tick of its batch.
pub(crate) enum Batch {
    /// All its rows, in order.
    Whole(Vec<Row>),
    /// It must be read. These are the ids of its transactions in their order, if they are known.
    Unread(Option<Vec<i64>>),
}

/// A point between two events that the kept ticks reach.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Place {
    /// The number of the event before it.
    pub sequence: u64,
    /// The mark of that event's tick.
    pub mark: Mark,
    /// The last tick that lies wholly before it.
    pub after_tick: i64,
}

/// A row of the store's list of versions.
pub(crate) struct StoredVersion {
    pub id: i32,
    pub type_name: String,
    pub definition: String,
    pub advertised: bool,
    /// A filter that all events of an advertised version satisfy.
    pub publishes: Option<String>,
}

impl Outbox {
    pub(crate) async fn open(connection: Arc<Connection>) -> Result<Self, Error> {
        let client = &connection.client;
        client.batch_execute(SESSION).await?;
        let next_tick = format!(
            "SELECT * FROM tidings._next_tick($1, $2, make_interval(secs => $3), {SMALL_ROWS}, {SMALL_ROW_BYTES})"
        );
        let next_tick = client.prepare(&next_tick).await?;
        let open_batch = format!("SELECT tidings._open_batch($1, $2, {MAX_EVENT_BYTES}, $3::text::int8range[])");
        let open_batch = client.prepare(&open_batch).await?;
        Ok(Self { connection, next_tick, open_batch, reading: false })
    }

    /// Completes when the connection is lost.
    pub(crate) fn closed(&self) -> WaitForCancellationFutureOwned {
        self.connection.closed.clone().cancelled_owned()
    }

    /// Ends what earlier adapters have left. `holder` is the process of the lease, which must be on this same server.
    pub(crate) async fn take_over(&self, holder: i32) -> Result<(), Error> {
        let held = self.call("SELECT tidings._take_over($1::int)", &[holder.into()]).await?.try_get(0)?;
        if held { Ok(()) } else { Err(Error::LeaseLost) }
    }

    /// Refuses a copy whose original is in the same cluster.
    pub(crate) async fn check_original(&self) -> Result<(), Error> {
        match self.call("SELECT tidings._copy_of()", &[]).await?.try_get(0)? {
            Some(original) => Err(Error::CopyOf { original }),
            None => Ok(()),
        }
    }

    pub(crate) async fn settle_restore(&self) -> Result<(), Error> {
        match self.call("SELECT tidings._settle_restore()", &[]).await {
            Err(error) if is_locked(&error) => Err(Error::Unsettled),
            outcome => Ok(outcome.map(drop)?),
        }
    }

    pub(crate) async fn source(&self) -> Result<Source, Error> {
        let row = self.call("SELECT * FROM tidings._read_source()", &[]).await?;
        let begins_after = unsigned(&row, "begins_after")?;
        let parent = row.try_get::<_, Option<i64>>("parent")?;
        Ok(Source {
            name: row.try_get("name")?,
            incarnation: Incarnation(unsigned(&row, "incarnation")?),
            parent: parent.map(|id| Position { incarnation: Incarnation(id.cast_unsigned()), sequence: begins_after }),
            begins_after,
        })
    }

    /// Ends `incarnation` at the acknowledged position, and starts a new one there.
    pub(crate) async fn fork(&self, incarnation: Incarnation) -> Result<(), Error> {
        self.call("SELECT tidings._fork($1)", &[incarnation.0.cast_signed()]).await?;
        Ok(())
    }

    /// Takes an epoch above `known` and above every earlier one. It is on disk when this returns.
    pub(crate) async fn raise_epoch(&self, known: u64) -> Result<u64, Error> {
        unsigned(&self.call("SELECT tidings._raise_epoch($1) AS epoch", &[signed(known)]).await?, "epoch")
    }

    /// A time by which the event before `place` had been sealed.
    pub(crate) async fn sealed_at(&self, place: Place) -> Result<Timestamp, Error> {
        let sql = "SELECT (extract(epoch FROM sealed_at) * 1000000)::bigint FROM tidings._locate($1)";
        Ok(Timestamp::from_micros(self.call(sql, &[signed(place.sequence)]).await?.try_get(0)?))
    }

    /// The place after the event numbered `sequence`, or the nearest that is kept.
    pub(crate) async fn locate(&self, sequence: u64) -> Result<Place, Error> {
        let row = self.call("SELECT * FROM tidings._locate($1)", &[signed(sequence)]).await?;
        let (sequence, mark) = (unsigned(&row, "sequence")?, Mark(unsigned(&row, "mark")?));
        Ok(Place { sequence, mark, after_tick: row.try_get("after_tick")? })
    }

    pub(crate) async fn versions(&self) -> Result<Vec<StoredVersion>, Error> {
        let rows = self.connection.client.query_typed("SELECT * FROM tidings._read_versions()", &[]).await?;
        let version = |row: &Row| {
            let (type_name, definition) = (row.try_get("type")?, row.try_get("definition")?);
            let (advertised, publishes) = (row.try_get("advertised")?, row.try_get("publishes")?);
            Ok(StoredVersion { id: row.try_get("id")?, type_name, definition, advertised, publishes })
        };
        rows.iter().map(version).collect()
    }

    /// The tick after tick `after`. There is none if nothing committed within `patience`. The wait ends early when the
    /// digest is not `known_digest`.
    pub(crate) async fn next_tick(
        &self,
        after: i64,
        known_digest: Option<i64>,
        patience: Duration,
    ) -> Result<Found, Error> {
        // Rows arrive before the tick's commit. None may be used until that is on disk, which `query` waits for.
        let client = &self.connection.client;
        let mut rows = client.query(&self.next_tick, &[&after, &known_digest, &patience.as_secs_f64()]).await?;
        let row = &rows.pop().ok_or_else(|| Error::Damaged("the wait for a tick gave no row".into()))?;
        let tick = |id| -> Result<Tick, Error> {
            let (first, count) = (unsigned(row, "first")?, unsigned(row, "count")?);
            Ok(Tick { id, first, count, mark: Mark(unsigned(row, "mark")?) })
        };
        let (digest, tick) = (row.try_get("digest")?, row.try_get::<_, Option<i64>>("id")?.map(tick).transpose()?);
        let is_whole = tick.is_some_and(|tick| tick.count == rows.len() as u64);
        let batch = match if is_whole { row::in_order(rows)? } else { None } {
            Some(rows) => Batch::Whole(rows),
            None => Batch::Unread(row.try_get("transactions")?),
        };
        Ok(Found { digest, tick, batch })
    }

    /// Seals one chunk of a backfill in the tick after tick `after`. Gives how long to leave it before the next, or
    /// nothing if no backfill is left.
    pub(crate) async fn advance_backfills(&self, after: i64) -> Result<Option<Duration>, Error> {
        let timeout = CHUNK_WITHIN.as_millis();
        // The statements of one query are one transaction.
        let sql = format!("SET LOCAL statement_timeout = {timeout}; SELECT tidings._advance_backfills({after})");
        let messages = self.connection.client.simple_query(&sql).await?;
        let outcome = messages.iter().find_map(|message| match message {
            SimpleQueryMessage::Row(row) => row.get(0),
            _ => None,
        });
        Ok(match outcome {
            Some("busy") => Some(Duration::ZERO),
            Some("blocked") => Some(BLOCKED_PAUSE),
            _ => None,
        })
    }

    /// The rows of a tick, less the first `skip`. They are read from the socket only as fast as they are taken.
    /// Call [`Self::end_read`] before anything else.
    pub(crate) async fn read(
        &mut self,
        tick: Tick,
        transactions: Option<Vec<i64>>,
        skip: u64,
    ) -> Result<impl Stream<Item = Result<Row, Error>>, Error> {
        self.reading = true;
        let client = &self.connection.client;
        let fetch = move || async move {
            let statement = format!("FETCH {PAGE_ROWS} FROM tidings_batch");
            client.query_typed_raw(&statement, std::iter::empty::<(i64, Type)>()).await
        };
        let (skipped, runs) = (signed(skip), transactions.as_deref().map(runs));
        // One flight: the driver sends requests in the order in which they are first polled.
        let (_, _, first_page) = future::try_join3(
            client.batch_execute("BEGIN"),
            client.execute(&self.open_batch, &[&tick.id, &skipped, &runs]),
            fetch(),
        )
        .await?;
        // The next page is always asked for already, so the server gathers it while this one is being sent on.
        let later_pages = stream::iter(1..(tick.count - skip).div_ceil(PAGE_ROWS)).map(move |_| fetch()).buffered(2);
        Ok(first_page.chain(later_pages.try_flatten()).err_into())
    }

    /// Gives up the snapshot and locks of a read, finished or not.
    pub(crate) async fn end_read(&mut self) -> Result<(), Error> {
        if std::mem::take(&mut self.reading) {
            self.connection.client.batch_execute("COMMIT").await?;
        }
        Ok(())
    }

    /// Records how far the broker is, and says whether it could.
    pub(crate) async fn acknowledge(&self, position: Position) -> Result<bool, Error> {
        let arguments = [position.incarnation.0.cast_signed(), signed(position.sequence)];
        Ok(self.call("SELECT tidings._acknowledge($1, $2)", &arguments).await?.try_get(0)?)
    }

    /// Truncates what it can without waiting.
    pub(crate) async fn clean(&self, grace: Duration) -> Result<(), Error> {
        // A century stands for any longer time, which PostgreSQL could not subtract from today.
        let millis = grace.min(Duration::from_hours(100 * 365 * 24)).as_millis() as i64;
        match self.call("SELECT tidings._clean($1 * interval '1 ms')", &[millis]).await {
            Err(error) if !is_locked(&error) => Err(error.into()),
            _ => Ok(()),
        }
    }

    async fn call(&self, sql: &str, arguments: &[i64]) -> Result<Row, tokio_postgres::Error> {
        let arguments: Vec<_> = arguments.iter().map(|argument| (argument as _, Type::INT8)).collect();
        self.connection.client.query_typed_one(sql, &arguments).await
    }
}

/// The text of an array of ranges, with one for each run of consecutive ids.
fn runs(ids: &[i64]) -> String {
    let ranges =
        ids.chunk_by(|id, next| id + 1 == *next).map(|run| format!(r#""[{},{}]""#, run[0], run[run.len() - 1]));
    format!("{{{}}}", ranges.collect::<Vec<_>>().join(","))
}

fn is_locked(error: &tokio_postgres::Error) -> bool {
    error.code() == Some(&SqlState::LOCK_NOT_AVAILABLE)
}

fn unsigned(row: &Row, column: &str) -> Result<u64, Error> {
    Ok(row.try_get::<_, i64>(column)?.cast_unsigned())
}

fn signed(sequence: u64) -> i64 {
    i64::try_from(sequence).unwrap_or(i64::MAX)
}
