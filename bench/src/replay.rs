//! How long a replay of a whole log takes when its filter lets it skip, against one that has to read everything.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::TryStreamExt;
use tidings_client::{Start, Until};

use crate::orders::{self, BATCH_EVENTS, Order, TYPE};
use crate::report::{count, decimal, table};
use crate::samples::{Samples, interleave};

/// A broker that has used no processor time for this long has written its summaries.
const SETTLED: Duration = Duration::from_millis(2500);
/// Less than this in that time counts as none.
const IDLE: Duration = Duration::from_millis(30);

/// Each filter, with what it selects. Summaries cannot rule out the second, which compares two attributes.
const FILTERS: [(&str, Selects); 4] = [
    ("true", |_| true),
    ("tenant = 7919 OR qty > price", |id| orders::tenant(id) == 7919),
    ("tenant = 7919", |id| orders::tenant(id) == 7919),
    ("id BETWEEN 1000 AND 1999", |id| (1000..2000).contains(&id)),
];

type Selects = fn(u64) -> bool;

/// Replays a log of so many events with each filter, and returns the table.
pub async fn measure(runs: u32, events: u32) -> Result<String> {
    let (mut broker, client) = orders::broker().await?;
    let ids = 0..u64::from(events);
    for first in ids.clone().step_by(BATCH_EVENTS as usize) {
        client.publisher(TYPE).send(orders::batch(first..ids.end.min(first + BATCH_EVENTS))?).await?;
    }
    loop {
        let before = orders::processor_time(&mut broker)?;
        tokio::time::sleep(SETTLED).await;
        if orders::processor_time(&mut broker)? - before < IDLE {
            break;
        }
    }
    let times = interleave("Replay", runs, [0, 1, 2, 3], async |place: usize| {
        let ((filter, selects), began) = (FILTERS[place], Instant::now());
        let replay = client.subscribe(TYPE).filter(filter).from(Start::Oldest).until(Until::Now);
        let got: Vec<_> = replay.open::<Order>().await?.map_ok(|event| event.data.id).try_collect().await?;
        let time = began.elapsed();
        ensure!(got.into_iter().eq(ids.clone().filter(|id| selects(*id))), "{filter} gave the wrong events");
        Ok(time.as_secs_f64() * 1000.0)
    });
    let times = times.await?.map(Samples::from_iter);
    let lines = FILTERS.iter().zip(&times).map(|((filter, selects), time)| {
        let selected = ids.clone().filter(|id| selects(*id)).count() as f64;
        [format!("`{filter}`"), count(selected), time.summary(decimal), times[0].against(time)]
    });
    let caption = format!("Milliseconds to replay a log of {} events. Runs: {runs}. Lower is better.", count(events));
    Ok(table("Filtered replay", &caption, ["Filter", "Events selected", "Time", "Speed against the first"], lines))
}
