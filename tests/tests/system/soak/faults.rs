//! The faults, and their schedule. Each runs on a thread of its own, and mends what it broke before it returns.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Mutex;
use std::thread::{self, ScopedJoinHandle, sleep};
use std::time::{Duration, Instant, SystemTime};

use fastrand::Rng;
use tidings_tests::{Cut, Signal};

use super::disk::{Disk, Loss, Mode};
use super::flips::{self, Flip};
use super::service::{Service, append, send};
use super::site::{self, ADAPTERS, BROKERS, Broker, DATABASES, JOURNALLED, Site, fetch};
use super::writers::Writers;
use crate::sinks::endpoint::answer;

/// The most faults at a time. No two of them have one target.
const AT_ONCE: usize = 3;

/// A fault's name, the group of its targets, how many those are, and what it does. That gives whether it took effect.
pub type Kind = (&'static str, &'static str, usize, fn(&mut Strike<'_>) -> bool);

pub const KINDS: [Kind; 25] = [
    ("kill-postgres", "database", DATABASES.len(), |strike| strike.postgres(Signal::SIGKILL)),
    ("freeze-postgres", "database", DATABASES.len(), |strike| strike.postgres(Signal::SIGSTOP)),
    ("kill-rabbitmq", "rabbitmq", 1, |strike| strike.rabbit(Signal::SIGKILL)),
    ("freeze-rabbitmq", "rabbitmq", 1, |strike| strike.rabbit(Signal::SIGSTOP)),
    ("kill-broker", "broker", BROKERS, |strike| strike.kill(&strike.broker().service)),
    ("freeze-broker", "broker", BROKERS, |strike| strike.freeze(&strike.broker().service)),
    ("kill-adapter", "adapter", ADAPTERS.len(), |strike| strike.kill(&strike.site.adapters[strike.target])),
    ("freeze-adapter", "adapter", ADAPTERS.len(), |strike| strike.freeze(&strike.site.adapters[strike.target])),
    ("kill-subscriber", "subscriber", 3, |strike| strike.kill(&strike.site.subscribers[strike.target])),
    ("freeze-subscriber", "subscriber", 3, |strike| strike.freeze(&strike.site.subscribers[strike.target])),
    ("kill-publisher", "publisher", 1, |strike| strike.publisher(Signal::SIGKILL)),
    ("freeze-publisher", "publisher", 1, |strike| strike.publisher(Signal::SIGSTOP)),
    ("cut-between-brokers", "links", 1, |strike| strike.cut_between_brokers()),
    ("cut-adapter-from-brokers", "uplinks", ADAPTERS.len(), |strike| strike.cut_from_brokers()),
    ("cut-adapter-from-database", "session", ADAPTERS.len(), |strike| strike.cut_from_database()),
    ("webhook-down", "webhook", 1, |strike| strike.close_webhook()),
    ("clock-step", "clock", BROKERS, |strike| strike.step_clock()),
    ("disk-full", "broker", BROKERS, |strike| strike.fill_disk()),
    ("disk-sync-fails", "broker", BROKERS, |strike| strike.fail_syncs()),
    ("disk-lost", "broker", 0, |strike| strike.lose_disk()),
    ("power-cut-drops", "broker", BROKERS, |strike| strike.cut_power(Loss::Drop)),
    ("power-cut-tears", "broker", BROKERS, |strike| strike.cut_power(Loss::Tear)),
    ("flip-in-log", "broker", BROKERS, |strike| strike.flip_in_log()),
    ("flip-in-summaries", "broker", BROKERS, |strike| strike.flip_in_summaries()),
    ("flip-in-store", "broker", BROKERS, |strike| strike.flip_in_store()),
];

/// What the faults have done so far.
#[derive(Default)]
pub struct History {
    pub counts: BTreeMap<&'static str, usize>,
    /// By broker.
    pub flips: [Vec<Flip>; BROKERS],
    /// How often a broker would not start on a damaged store.
    pub refused_stores: usize,
    /// The lengths of the segments at the last audit. Only those bytes are damaged, so no reader need miss an event.
    pub old: HashMap<PathBuf, usize>,
}

/// One fault under way.
pub struct Strike<'a> {
    site: &'a Site,
    writers: &'a Writers,
    history: &'a Mutex<History>,
    target: usize,
    rng: Rng,
}

/// Strikes with each of `kinds` in a random order, and again with those that `wanted` still asks for.
pub fn strike(
    (site, writers, history): (&Site, &Writers, &Mutex<History>),
    kinds: &[Kind],
    rng: &mut Rng,
    wanted: impl Fn(&str) -> bool,
) {
    let note = |what: String| {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64() % 86_400.0;
        let line = format!("{:02}:{:02}:{:06.3} {what}\n", now as u32 / 3600, now as u32 / 60 % 60, now % 60.0);
        append(&site.folder.join("faults.log")).write_all(line.as_bytes()).unwrap();
    };
    thread::scope(|scope| {
        let mut under_way: Vec<((&str, usize), ScopedJoinHandle<'_, ()>)> = Vec::new();
        while kinds.iter().any(|kind| wanted(kind.0)) {
            let mut deck = kinds.to_vec();
            rng.shuffle(&mut deck);
            for (name, group, targets, act) in deck {
                let (target, pause) = (rng.choice(0..targets).unwrap_or(JOURNALLED), rng.u64(..1200));
                let mut strike = Strike { site, writers, history, target, rng: rng.fork() };
                while wanted(name) {
                    under_way
                        .extract_if(.., |(_, thread)| thread.is_finished())
                        .for_each(|(_, thread)| thread.join().unwrap());
                    if under_way.len() < AT_ONCE && under_way.iter().all(|(busy, _)| *busy != (group, target)) {
                        let thread = scope.spawn(move || {
                            note(format!("{name} {target}"));
                            let happened = act(&mut strike);
                            note(format!("{name} {target} {}", if happened { "is over" } else { "had no effect" }));
                            *history.lock().unwrap().counts.entry(name).or_default() += usize::from(happened);
                        });
                        under_way.push(((group, target), thread));
                        sleep(Duration::from_millis(pause));
                        break;
                    }
                    sleep(Duration::from_millis(20));
                }
            }
        }
    });
}

impl<'a> Strike<'a> {
    fn broker(&self) -> &'a Broker {
        &self.site.brokers[self.target]
    }

    /// Mostly a moment, and sometimes longer than the 3 s after which others give up on a process.
    fn linger(&mut self) {
        let range = if self.rng.usize(..3) == 0 { 3000..6000 } else { 0..1200 };
        sleep(Duration::from_millis(self.rng.u64(range)));
    }

    fn kill(&mut self, service: &Service) -> bool {
        service.end(Signal::SIGKILL);
        self.linger();
        service.start();
        true
    }

    fn freeze(&mut self, service: &Service) -> bool {
        service.signal(Signal::SIGSTOP);
        self.linger();
        service.signal(Signal::SIGCONT);
        true
    }

    fn postgres(&mut self, signal: Signal) -> bool {
        let mut database = self.site.databases[self.target].lock().unwrap();
        let server = database.server_mut();
        if signal == Signal::SIGKILL {
            server.kill()
        } else {
            server.freeze()
        }
        self.linger();
        if signal == Signal::SIGKILL {
            server.start().unwrap()
        } else {
            server.thaw()
        }
        true
    }

    fn rabbit(&mut self, signal: Signal) -> bool {
        let (rabbit, kills) = (&self.site.rabbit, signal == Signal::SIGKILL);
        if kills {
            rabbit.lock().unwrap().kill()
        } else {
            rabbit.lock().unwrap().freeze()
        }
        self.linger();
        if kills {
            rabbit.lock().unwrap().restart()
        } else {
            rabbit.lock().unwrap().thaw()
        }
        true
    }

    fn publisher(&mut self, signal: Signal) -> bool {
        let writers = self.writers;
        within(Duration::from_secs(5), || {
            let mut command = writers.command.lock().unwrap();
            let Some(process) = command.as_mut() else { return false };
            sleep(Duration::from_millis(self.rng.u64(..20)));
            let running = process.is_running();
            send(process, signal);
            if running && signal == Signal::SIGSTOP {
                self.linger();
                send(process, Signal::SIGCONT);
            }
            running
        })
    }

    fn cut(&mut self, from: &str, others: &[String]) -> bool {
        let how = if self.rng.bool() { Cut::Reset } else { Cut::BlackHole };
        others.iter().for_each(|other| self.site.links.cut(from, other, how));
        self.linger();
        others.iter().for_each(|other| self.site.links.heal(from, other));
        true
    }

    fn cut_between_brokers(&mut self) -> bool {
        let (names, end) = (self.shuffled_brokers(), self.rng.usize(2..=BROKERS));
        self.cut(&names[0], &names[1..end])
    }

    fn cut_from_brokers(&mut self) -> bool {
        let (names, end) = (self.shuffled_brokers(), self.rng.usize(2..=BROKERS));
        self.cut(ADAPTERS[self.target].0, &names[..end])
    }

    fn cut_from_database(&mut self) -> bool {
        let (adapter, database, _) = ADAPTERS[self.target];
        self.cut(adapter, &[DATABASES[database].into()])
    }

    fn shuffled_brokers(&mut self) -> Vec<String> {
        let mut names: Vec<_> = (0..BROKERS).map(site::name).collect();
        self.rng.shuffle(&mut names);
        names
    }

    fn close_webhook(&mut self) -> bool {
        self.site.webhook.answers(|_| answer(503));
        self.linger();
        self.site.open_webhook();
        true
    }

    /// No two clocks are ever 5 s apart.
    fn step_clock(&mut self) -> bool {
        self.broker().disk.set_clock(self.rng.i64(-2400..=2400));
        true
    }

    fn fill_disk(&mut self) -> bool {
        let (disk, mode) = (&self.broker().disk, if self.rng.bool() { Mode::Full } else { Mode::FullEvenInPlace });
        let hit = meets(disk, mode);
        sleep(Duration::from_millis(self.rng.u64(..1000)));
        disk.set(Mode::Sound);
        hit
    }

    fn fail_syncs(&mut self) -> bool {
        let disk = &self.broker().disk;
        let hit = meets(disk, Mode::SyncsFail);
        disk.set(Mode::Sound);
        hit
    }

    fn lose_disk(&mut self) -> bool {
        let Broker { service, disk, .. } = self.broker();
        service.end(Signal::SIGKILL);
        disk.replace();
        self.history.lock().unwrap().old.retain(|segment, _| !segment.starts_with(disk.data()));
        service.start();
        true
    }

    /// It comes while a sync is under way, when there is most to lose.
    fn cut_power(&mut self, loss: Loss) -> bool {
        let Broker { service, disk, .. } = self.broker();
        let hit = meets(disk, Mode::SyncsHang);
        sleep(Duration::from_millis(self.rng.u64(..300)));
        service.end(Signal::SIGKILL);
        disk.set(Mode::Sound);
        disk.cut_power(loss, &mut self.rng);
        self.linger();
        service.start();
        hit
    }

    fn flip_in_log(&mut self) -> bool {
        let History { flips, old, .. } = &mut *self.history.lock().unwrap();
        let flip = flips::in_log(&self.broker().disk.data(), old, &flips[self.target], &mut self.rng);
        flip.map(|flip| flips[self.target].push(flip)).is_some()
    }

    fn flip_in_summaries(&mut self) -> bool {
        flips::in_summaries(&self.broker().disk.data(), &mut self.rng).is_some()
    }

    /// A broker that refuses its store is given a sound copy. One that starts is asked what its store holds.
    fn flip_in_store(&mut self) -> bool {
        let Broker { service, disk, url, .. } = self.broker();
        // One that is still starting would not stop in order.
        let signal = if self.rng.bool() && fetch(&format!("{url}/readyz")).is_some() {
            Signal::SIGTERM
        } else {
            Signal::SIGKILL
        };
        service.end(signal);
        let store = disk.data().join("state.redb");
        let Ok(sound) = fs::read(&store) else {
            service.start();
            return false;
        };
        flips::in_store(&store, &mut self.rng);
        if let Err(outcome) = service.try_start() {
            outcome.exits_with(1).says("state.redb");
            self.history.lock().unwrap().refused_stores += 1;
            fs::write(&store, sound).unwrap();
            disk.write_back();
            service.start();
        } else if let Some(state) = fetch(&format!("{url}/v1/types/Entry/events?from=latest&until=now")) {
            append(&self.site.folder.join("samples.ndjson")).write_all(state.as_bytes()).unwrap();
        }
        true
    }
}

/// Sets a mode, and gives whether the broker soon ran into it.
fn meets(disk: &Disk, mode: Mode) -> bool {
    let before = disk.hits();
    disk.set(mode);
    within(Duration::from_secs(3), || disk.hits() > before)
}

fn within(limit: Duration, mut check: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + limit;
    while Instant::now() < deadline {
        if check() {
            return true;
        }
        sleep(Duration::from_millis(2));
    }
    false
}
