//! How soon a broker with a large log serves again after SIGKILL, against one with a hundredth of that log.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use nix::sys::statvfs::statvfs;
use tidings_client::{Client, Start, Until};
use tidings_tests::Broker;

use crate::notes::{self, BATCHES_UNDER_WAY, NAME, Sequence};
use crate::orders::BATCH_EVENTS;
use crate::report::{count, decimal, table};
use crate::samples::{Samples, interleave};
use crate::usage;

/// Batches that are confirmed just before each kill, and read after it.
const LAST_BATCHES: u64 = 5;
/// An event takes less than this in the log, so a step of filling never goes far past its aim.
const MOST_EVENT_BYTES: u64 = 256;

/// A broker, and how many events it has.
struct Filled {
    broker: Broker,
    events: u64,
}

struct Figures {
    listening: Duration,
    serving: Duration,
    fetched_megabytes: f64,
    resident_megabytes: f64,
}

/// Fills both logs once, kills each broker in every round, and returns the table.
pub async fn measure(runs: u32, megabytes: u32) -> Result<String> {
    let bytes = u64::from(megabytes) * 1_000_000;
    let (folder, needed) = (std::env::temp_dir(), bytes + bytes / 10);
    let disk = statvfs(&folder)?;
    let free = disk.blocks_available() as f64 * disk.fragment_size() as f64;
    let (shown, needed) = (folder.display(), needed as f64);
    ensure!(free > needed, "{shown} needs {} MB free; set TMPDIR, or lower --log-megabytes", count(needed / 1e6));

    eprintln!("Restart: filling the logs");
    let mut brokers = [Filled::new(bytes / 100).await?, Filled::new(bytes).await?];
    let results = interleave("Restart", runs, [0, 1], async |place: usize| brokers[place].restart().await).await?;

    let line = |name: &str, figure: fn(&Figures) -> f64| {
        let [small, large] = results.each_ref().map(|runs| runs.iter().map(figure).collect::<Samples>());
        let ratio = if small.median() > 0.0 { large.against(&small) } else { String::new() };
        [name.into(), small.summary(decimal), large.summary(decimal), ratio]
    };
    let lines = [
        line("Until it listens, s", |run| run.listening.as_secs_f64()),
        line("Until a publish and a read are done, s", |run| run.serving.as_secs_f64()),
        line("Read from the disk by then, MB", |run| run.fetched_megabytes),
        line("Memory then, MB", |run| run.resident_megabytes),
    ];
    let [small, large] =
        [megabytes as f64 / 100.0, megabytes.into()].map(|size| format!("A log of {} MB", count(size)));
    let caption = format!("From starting the killed broker again. Runs: {runs}. Lower is better.");
    Ok(table("Restart after SIGKILL", &caption, ["Figure", &small, &large, "Ratio"], lines))
}

impl Filled {
    async fn new(bytes: u64) -> Result<Self> {
        let (broker, client) = notes::broker(&[], &[]).await?;
        let (mut events, mut filled) = (0, 0);
        while filled < bytes {
            let end = events + ((bytes - filled) / MOST_EVENT_BYTES).max(BATCH_EVENTS);
            notes::publish(client.publisher(NAME), events..end, BATCH_EVENTS).await?;
            (events, filled) = (end, client.sources().await?.iter().map(|source| source.bytes).sum());
        }
        Ok(Self { broker, events })
    }

    async fn restart(&mut self) -> Result<Figures> {
        let (cursor, confirmed) = self.kill_while_publishing().await?;
        for path in files(self.broker.data_folder())? {
            // Only pages that are on the disk can be dropped.
            let file = File::open(path)?;
            file.sync_all()?;
            posix_fadvise(&file, 0, 0, PosixFadviseAdvice::POSIX_FADV_DONTNEED)?;
        }

        let began = Instant::now();
        self.broker.restart();
        let listening = began.elapsed();
        let client = Client::connect(&self.broker.url()).await?;
        // Batches that were under way may have been stored too.
        let mut sequence = Sequence::from(self.events);
        let mut kept = client.subscribe(NAME).from(cursor).until(Until::Now).open().await?;
        while let Some(event) = kept.try_next().await? {
            sequence.note(event.data, event.json())?;
        }
        ensure!(sequence.next >= confirmed, "events from {} on were confirmed, and are lost", sequence.next);
        let mut live = client.subscribe(NAME).from(kept.cursor().clone()).open().await?;
        self.events = sequence.next + 1;
        notes::send(&client.publisher(NAME), sequence.next..self.events).await?;
        sequence.read(&mut live, self.events).await?;
        Sequence::default().read(&mut client.subscribe(NAME).from(Start::Oldest).open().await?, 1).await?;

        let (serving, pid) = (began.elapsed(), self.broker.process().pid());
        let (fetched_megabytes, resident_megabytes) = (usage::fetched_megabytes(pid)?, usage::resident_megabytes(pid)?);
        Ok(Figures { listening, serving, fetched_megabytes, resident_megabytes })
    }

    /// Gives a cursor from before these publishes, and the number of events that were ever confirmed.
    async fn kill_while_publishing(&mut self) -> Result<(tidings_client::Cursor, u64)> {
        let client = Client::connect(&self.broker.url()).await?;
        let cursor = client.subscribe(NAME).open::<()>().await?.cursor().clone();
        let (publisher, firsts) = (client.publisher(NAME), (self.events..).step_by(BATCH_EVENTS as usize));
        let sent = firsts.map(|first| notes::send(&publisher, first..first + BATCH_EVENTS));
        let mut confirmed = stream::iter(sent).buffered(BATCHES_UNDER_WAY);
        for _ in 0..LAST_BATCHES {
            confirmed.try_next().await?.context("publishing ended")?;
        }
        self.broker.kill();
        Ok((cursor, self.events + LAST_BATCHES * BATCH_EVENTS))
    }
}

fn files(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() { found.extend(files(&path)?) } else { found.push(path) }
    }
    Ok(found)
}
