//! Sends a claimed source's events, tick after tick. It waits for the broker only when too much is unacknowledged, and
//! holds one piece of a batch at a time, however large the batch is.

use std::{pin::pin, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use tidings_client::claim::Claim;
use tidings_model::{Mark, Position};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::{
    Error,
    catalog::Catalog,
    outbox::{Batch, Found, Outbox, Place, Source, Tick},
    row::{IdSeed, OutboxRow},
};

/// A piece is sent as soon as it has this many bytes.
const PIECE_BYTES: usize = 256 << 10;

/// How often the outbox is cleaned, and acknowledgements are recorded while events flow.
const CLEAN_INTERVAL: Duration = Duration::from_secs(1);

/// After this long without an event, the last acknowledgement is recorded.
const LULL: Duration = Duration::from_millis(100);

/// The longest wait for commits, and so the longest that an idle adapter holds a snapshot.
const IDLE_WAIT: Duration = Duration::from_millis(500);

/// One claim's work.
pub(crate) struct Drain<'a> {
    outbox: &'a mut Outbox,
    claim: Claim,
    source: Source,
    seed: IdSeed,
    /// Everything before this has been sent.
    place: Place,
    /// The acknowledgement that the database knows of.
    recorded: Option<u64>,
    /// When to ask for the next chunk of a backfill, if there may be one.
    backfill_at: Option<Instant>,
    catalog: Catalog,
    piece: Vec<u8>,
}

impl<'a> Drain<'a> {
    /// A drain whose claim has begun at `place`.
    pub(crate) fn new(outbox: &'a mut Outbox, claim: Claim, source: Source, place: Place) -> Self {
        let seed = IdSeed::new(&source.name);
        Self {
            outbox,
            claim,
            source,
            seed,
            place,
            recorded: None,
            backfill_at: None,
            catalog: Catalog::default(),
            piece: Vec::new(),
        }
    }

    /// Drains until `stop` is cancelled or the source is renamed.
    pub(crate) async fn run(mut self, grace: Duration, stop: &CancellationToken) -> Result<(), Error> {
        let mut known_digest = None;
        let mut cleaned_at = Instant::now();
        while !stop.is_cancelled() {
            let Found { digest, tick, batch } = self.next_tick(known_digest).await?;
            if known_digest.replace(digest) != Some(digest) {
                if self.outbox.source().await?.name != self.source.name {
                    // Its types go with it.
                    return self.catalog.update(Vec::new(), &self.claim).await;
                }
                self.catalog.update(self.outbox.versions().await?, &self.claim).await?;
                self.backfill_at = Some(Instant::now());
            }
            match tick {
                Some(tick) => self.send(tick, batch).await?,
                None => _ = self.record_acknowledgement().await?,
            }
            if cleaned_at.elapsed() >= CLEAN_INTERVAL {
                // The broker may have less than an earlier one acknowledged, and the cleaner must know that first.
                if self.record_acknowledgement().await? {
                    self.outbox.clean(grace).await?;
                }
                cleaned_at = Instant::now();
            }
        }
        self.claim.flush().await?;
        self.record_acknowledgement().await.map(drop)
    }

    async fn next_tick(&mut self, known_digest: Option<i64>) -> Result<Found, Error> {
        let after = self.place.after_tick;
        if self.backfill_at.is_some_and(|due| due <= Instant::now()) {
            let pause = acknowledging(&mut self.claim, self.outbox.advance_backfills(after)).await?;
            self.backfill_at = pause.map(|pause| Instant::now() + pause);
        }
        let patience = if self.recorded == Some(self.place.sequence) { IDLE_WAIT } else { LULL };
        let patience = self.backfill_at.map_or(patience, |due| patience.min(due - Instant::now()));
        acknowledging(&mut self.claim, self.outbox.next_tick(after, known_digest, patience)).await
    }

    async fn send(&mut self, tick: Tick, batch: Batch) -> Result<(), Error> {
        let last = tick.first + tick.count - 1;
        let mut sequence = self.place.sequence;
        if sequence < last {
            let mut rows = pin!(match batch {
                Batch::Whole(rows) => stream::iter(rows.into_iter().map(Ok)).left_stream(),
                Batch::Unread(transactions) => {
                    self.outbox.read(tick, transactions, sequence + 1 - tick.first).await?.right_stream()
                }
            });
            while let Some(row) = rows.try_next().await? {
                let row = OutboxRow::new(&row)?;
                sequence += 1;
                row.encode(self.seed, sequence, self.catalog.version(row.version, &self.claim).await?, &mut self.piece);
                if self.piece.len() >= PIECE_BYTES && sequence < last {
                    append(&mut self.claim, tick.mark, &mut self.piece).await?;
                }
            }
            if sequence != last {
                let found = sequence + 1 - tick.first;
                return Err(Error::Damaged(format!("tick {} sealed {} events, but has {found}", tick.id, tick.count)));
            }
            append(&mut self.claim, tick.mark, &mut self.piece).await?;
            // It goes out before the next question wakes the server.
            tokio::task::yield_now().await;
        }
        self.place = Place { sequence, mark: tick.mark, after_tick: tick.id };
        self.outbox.end_read().await
    }

    /// Says whether the database's record is now up to date.
    async fn record_acknowledgement(&mut self) -> Result<bool, Error> {
        let sequence = self.claim.acknowledged();
        if Some(sequence) != self.recorded
            && self.outbox.acknowledge(Position { incarnation: self.source.incarnation, sequence }).await?
        {
            self.recorded = Some(sequence);
        }
        Ok(self.recorded == Some(sequence))
    }
}

/// Takes acknowledgements while it waits for the database, and so learns at once if the broker goes away.
async fn acknowledging<T>(claim: &mut Claim, call: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let mut call = pin!(call);
    loop {
        tokio::select! {
            biased;
            outcome = &mut call => return outcome,
            acknowledged = claim.next_acknowledgement() => acknowledged?,
        };
    }
}

async fn append(claim: &mut Claim, mark: Mark, piece: &mut Vec<u8>) -> Result<(), Error> {
    let records = Bytes::copy_from_slice(piece);
    piece.clear();
    piece.shrink_to(2 * PIECE_BYTES);
    Ok(claim.append(mark, records).await?)
}
