//! A steady load of quotes, and the filters of the many connections that wait for them.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tidings_client::{Batch, Client};

pub const TYPE: &str = "Quote";
/// A symbol has a connection for each of this many thresholds, and its prices pass half of them on average.
const THRESHOLDS: u64 = 20;
/// Sent first and checked, but not timed.
const WARM_UP_SECONDS: u64 = 1;
const PUBLISHES_IN_FLIGHT: usize = 1000;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Load {
    symbols: u64,
    events_a_second: u64,
    pub events: u64,
}

impl Load {
    /// `connections` is rounded up to a whole number of symbols.
    pub fn new(connections: u64, events_a_second: u64, seconds: u64) -> Self {
        let (symbols, events) = (connections.div_ceil(THRESHOLDS), (WARM_UP_SECONDS + seconds) * events_a_second);
        Self { symbols, events_a_second, events }
    }

    pub fn is_timed(self, id: u64) -> bool {
        id >= WARM_UP_SECONDS * self.events_a_second
    }

    /// The connections that an event matches.
    pub fn matches(self, id: u64) -> impl Iterator<Item = usize> {
        let (symbol, price) = self.quote(id);
        (0..price).map(move |threshold| (threshold * self.symbols + symbol) as usize)
    }

    pub fn connections(self) -> u64 {
        self.symbols * THRESHOLDS
    }

    pub fn filter(self, connection: u64) -> String {
        format!("symbol = 'S{}' AND price > {}", connection % self.symbols, connection / self.symbols)
    }

    /// An event's symbol and price.
    fn quote(self, id: u64) -> (u64, u64) {
        let mut random = fastrand::Rng::with_seed(id);
        (random.u64(..self.symbols), random.u64(..=THRESHOLDS))
    }

    /// The ids that each connection must get.
    pub fn expected(self) -> Vec<Vec<u64>> {
        let mut expected = vec![Vec::new(); self.connections() as usize];
        for id in 0..self.events {
            self.matches(id).for_each(|connection| expected[connection].push(id));
        }
        expected
    }

    /// How long after the start an event is to be sent. Those of one millisecond go together.
    pub fn due(self, id: u64) -> Duration {
        Duration::from_millis(id * 1000 / self.events_a_second)
    }

    pub async fn publish(self, client: Client, began: Instant) -> Result<()> {
        let (publisher, ids) = (client.publisher(TYPE), Vec::from_iter(0..self.events));
        let batches = stream::iter(ids.chunk_by(|a, b| self.due(*a) == self.due(*b))).then(async |ids| {
            tokio::time::sleep_until((began + self.due(ids[0])).into()).await;
            ids
        });
        let sent = batches.map(async |ids| {
            let mut batch = Batch::new();
            for id in ids {
                let (symbol, price) = self.quote(*id);
                batch.push_json(format!(r#"{{"id":{id},"symbol":"S{symbol}","price":{price}}}"#).as_bytes(), None)?;
            }
            anyhow::Ok(publisher.send(batch).await.map(drop)?)
        });
        sent.buffered(PUBLISHES_IN_FLIGHT).try_collect().await
    }
}
