//! Gathers what was committed and what has arrived, for the checker. It runs when nothing is broken and nobody writes.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Weak};
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use lapin::options::BasicGetOptions;
use serde_json::Value;
use tidings_tests::{PATIENCE, Signal, eventually_blocking, http, in_time};

use super::checker::{self, Item, Truth, Verdict, Written, Wrong};
use super::flips::{incarnation, log_files};
use super::schedule::History;
use super::service::append;
use super::site::{BROKERS, DATABASES, QUEUE, QUEUES, STREAMS, Site, VIEWS, fetch};
use super::writers::{COMMAND_SOURCE, HTTP_SOURCE};

pub struct Audit<'a> {
    site: &'a Site,
    /// By reader: how much of its file is read, and what that held.
    inboxes: HashMap<&'static str, (u64, Vec<Item>)>,
    /// As of the last audit.
    written: Written,
    /// The witness reads for as long as this lives.
    _alive: Arc<()>,
    pub events: usize,
    pub replayed: usize,
}

impl<'a> Audit<'a> {
    pub fn start(site: &'a Site) -> Self {
        let (alive, output) = (Arc::new(()), append(&site.folder.join("witness.ndjson")));
        let (urls, wanted) = (site.brokers.iter().map(|broker| broker.url.clone()).collect(), Arc::downgrade(&alive));
        thread::spawn(move || witness(urls, output, &wanted));
        Self { site, inboxes: HashMap::new(), written: Written::default(), _alive: alive, events: 0, replayed: 0 }
    }

    /// How many events the readers that stay have had, all together.
    pub fn deliveries(&self) -> usize {
        self.inboxes.values().map(|(_, items)| checker::events(items).count()).sum()
    }

    /// Waits until every reader has everything, and then replays the logs. Panics at the first thing that is wrong.
    pub fn run(&mut self, mut written: Written, history: &mut History) {
        self.site.wait_until_whole();
        for (database, source) in DATABASES.into_iter().enumerate() {
            let rows = self.sql(database, "SELECT to_json(entries) FROM entries");
            written
                .committed
                .insert(source.into(), rows.iter().map(|row| serde_json::from_str(row).unwrap()).collect());
        }
        fs::write(self.site.folder.join("written.json"), serde_json::to_vec(&written).unwrap()).unwrap();

        in_the_end(|| self.check_readers(&written));
        for view in &VIEWS {
            let expected = self.sql(view.database, view.in_postgres);
            in_the_end(|| {
                let answer = self.read(0, view.name, &format!("from={}", view.from));
                let events = answer.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
                let row = |event: Value| {
                    view.columns.iter().map(|name| event["data"][name].to_string()).collect::<Vec<_>>().join("|")
                };
                let rows = events.filter(|event| event["notice"].is_null()).map(row).collect();
                checker::same_rows(rows, expected.clone()).map_err(of(view.name))
            });
        }
        let truth = Truth::new(&written, &self.inboxes["witness"].1).unwrap();
        self.replayed += self.check_replays(&truth, history).unwrap_or_else(|wrong| panic!("{wrong:?}"));

        // Their cursors are saved by now, so they will not read again what is about to be damaged.
        for subscriber in &self.site.subscribers[..STREAMS.len()] {
            subscriber.end(Signal::SIGTERM);
            subscriber.start();
        }
        self.site.brokers.iter().for_each(|broker| broker.disk.write_back());
        let read: HashSet<_> = truth.events().iter().map(|event| event.incarnation.as_str()).collect();
        let segments = self.site.brokers.iter().flat_map(|broker| log_files(&broker.disk.data(), "log"));
        let segments = segments.filter(|segment| read.contains(incarnation(segment)));
        history.old =
            segments.map(|segment| (segment.clone(), fs::metadata(segment).unwrap().len() as usize)).collect();
        self.events = truth.events().len();
        self.written = written;
    }

    /// Shows that the audits were not idle: each source has events, and a loss or a repeat at any reader would be found.
    pub fn finds_what_is_planted(&mut self) {
        for source in DATABASES.into_iter().chain([HTTP_SOURCE, COMMAND_SOURCE]) {
            assert!(self.written.committed.get(source).is_some_and(|rows| !rows.is_empty()), "{source} wrote nothing");
        }
        let streams =
            STREAMS.iter().map(|reader| reader.0).chain(["witness"]).map(|name| (name, Some(Wrong::Repeated)));
        for (name, of_repeat) in streams.chain(QUEUES.iter().map(|reader| (reader.0, None))) {
            let sound = self.inboxes[name].1.clone();
            let victim = checker::events(&sound).find(|event| event.source == HTTP_SOURCE).expect(name);
            for (copies, expected) in [(0, Some(Wrong::Lost)), (2, of_repeat), (1, None)] {
                let planted = sound.iter().flat_map(|item| {
                    let is_victim = matches!(item, Item::Event(event) if event == victim);
                    std::iter::repeat_n(item.clone(), if is_victim { copies } else { 1 })
                });
                self.inboxes.get_mut(name).unwrap().1 = planted.collect();
                let found = self.compare_readers(&self.written).err().map(|(wrong, _)| wrong);
                assert_eq!(found, expected, "{name} with {copies} copies of an event");
            }
        }
    }

    fn check_readers(&mut self, written: &Written) -> Verdict {
        self.empty_queue();
        for name in STREAMS.iter().chain(&QUEUES).map(|reader| reader.0).chain(["samples", "witness"]) {
            self.collect(name).map_err(of(name))?;
        }
        self.compare_readers(written)
    }

    fn compare_readers(&self, written: &Written) -> Verdict {
        let items = |name: &str| &self.inboxes[name].1[..];
        let truth = Truth::new(written, items("witness")).map_err(of("witness"))?;
        truth.stream(items("witness"), |_| true, &[]).map_err(of("witness"))?;
        truth.genuine(items("samples"), |_| true).map_err(of("samples"))?;
        STREAMS.iter().try_for_each(|&(name, _, selects)| truth.stream(items(name), selects, &[]).map_err(of(name)))?;
        QUEUES.iter().try_for_each(|&(name, _, selects)| truth.queue(items(name), selects).map_err(of(name)))
    }

    /// Gives how many events were read.
    fn check_replays(&self, truth: &Truth<'_>, history: &History) -> Verdict<usize> {
        let flipped: Vec<_> = history.flips.iter().flatten().map(|flip| flip.range.clone()).collect();
        let broker = |turn: usize| (self.events + turn) % BROKERS;
        let all = parse(&self.read(broker(0), "Entry", "from=start&on_gap=skip"))?;
        truth.stream(&all, |_| true, &flipped).map_err(of("the replay"))?;
        // A database's events may also be at a second broker, or come back from the journal.
        let published = truth.events().iter().filter(|event| !DATABASES.contains(&event.source.as_str()));
        let alone: HashSet<_> = published.map(|event| &event.incarnation).collect();
        let mut beyond_mending = flipped.iter().filter(|range| alone.contains(&range.incarnation));
        beyond_mending.try_for_each(|range| checker::told(&all, range)).map_err(of("the replay"))?;

        // Few runs of a log have such an event, so this goes by the summaries.
        let few = parse(&self.read(broker(1), "Entry", "from=start&on_gap=skip&filter=amount%3D777"))?;
        // Damage in a run that is skipped is not told, and the run has nothing that matches.
        truth.stream(&few, |row| row.amount == 777, &flipped).map_err(of("the filtered replay"))?;
        let latest = parse(&self.read(broker(2), "Entry", "from=latest"))?;
        truth.latest(&latest).map_err(of("the latest state"))?;
        Ok([all, few, latest].iter().map(|items| checker::events(items).count()).sum())
    }

    /// Reads a type to its end, once all its sources are within reach.
    fn read(&self, broker: usize, name: &str, query: &str) -> String {
        let url = format!("{}/v1/types/{name}/events?until=now&{query}", self.site.brokers[broker].url);
        let mut answer = None;
        eventually_blocking(&format!("{url} is answered in full"), || {
            answer = fetch(&url);
            fs::write(self.site.folder.join("last-read.ndjson"), answer.as_deref().unwrap_or_default()).unwrap();
            answer.as_ref().is_some_and(|answer| !answer.contains("\"unavailable\""))
        });
        answer.unwrap()
    }

    /// A consumer would be sent messages that arrive while it closes.
    fn empty_queue(&self) {
        let (rabbit, mut output) = (self.site.rabbit.lock().unwrap(), append(&self.site.folder.join("rabbit.ndjson")));
        self.site.runtime.block_on(in_time("the queue is emptied", async {
            let (channel, options) = (rabbit.channel().await, || BasicGetOptions { no_ack: true });
            while let Some(message) = channel.basic_get(QUEUE.into(), options()).await.unwrap() {
                output.write_all(&[&message.delivery.data[..], b"\n"].concat()).unwrap();
            }
        }));
    }

    /// Takes in the whole lines that are new in a reader's file.
    fn collect(&mut self, name: &'static str) -> Verdict {
        let (offset, items) = self.inboxes.entry(name).or_default();
        let Ok(mut file) = File::open(self.site.folder.join(name).with_extension("ndjson")) else { return Ok(()) };
        let mut bytes = Vec::new();
        file.seek(SeekFrom::Start(*offset)).and_then(|_| file.read_to_end(&mut bytes)).unwrap();
        bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1));
        *offset += bytes.len() as u64;
        items.extend(parse(&String::from_utf8_lossy(&bytes))?);
        Ok(())
    }

    fn sql(&self, database: usize, query: &str) -> Vec<String> {
        self.site.runtime.block_on(self.site.databases[database].lock().unwrap().rows(query))
    }
}

pub fn parse(lines: &str) -> Verdict<Vec<Item>> {
    lines.lines().filter(|line| !line.is_empty()).filter_map(|line| Item::parse(line).transpose()).collect()
}

/// A subscriber over HTTP that keeps its cursor with its output, and moves to the next broker whenever one fails.
fn witness(urls: Vec<String>, mut output: File, wanted: &Weak<()>) {
    let mut cursor = "start".to_string();
    for url in urls.iter().cycle().take_while(|_| wanted.strong_count() > 0) {
        let request = http::get(format!("{url}/v1/types/Entry/events?cursors=true")).query("from", &cursor);
        let response = request.header("accept", "application/x-ndjson").try_send();
        if let Some(mut stream) = response.ok().filter(|response| response.status == 200) {
            while let Ok(Some(line)) = stream.try_next_line() {
                if let Some(moved) = serde_json::from_str::<Value>(&line).unwrap_or_default()["cursor"].as_str() {
                    cursor = moved.into();
                }
                output.write_all((line + "\n").as_bytes()).unwrap();
            }
        }
        sleep(Duration::from_millis(50));
    }
}

/// Repeats a check for as long as it only misses something, and that is still arriving.
fn in_the_end(mut check: impl FnMut() -> Verdict) {
    let (began, mut changed, mut before) = (Instant::now(), Instant::now(), String::new());
    while let Err((wrong, evidence)) = check() {
        if evidence != before {
            changed = Instant::now();
        }
        let may_pass = wrong == Wrong::Lost && changed.elapsed() < PATIENCE && began.elapsed() < 10 * PATIENCE;
        assert!(may_pass, "{wrong:?}: {evidence}");
        before = evidence;
        sleep(Duration::from_millis(300));
    }
}

fn of(reader: &str) -> impl Fn((Wrong, String)) -> (Wrong, String) {
    move |(wrong, evidence)| (wrong, format!("{reader}: {evidence}"))
}
