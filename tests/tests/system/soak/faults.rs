//! The faults. Each mends what it broke before it returns.

use std::fs;
use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use tidings_tests::{Cut, Signal};

use super::disk::{Disk, Loss, Mode};
use super::flips;
use super::schedule::History;
use super::service::{Service, append, send};
use super::site::{self, ADAPTERS, BROKERS, Broker, DATABASES, Site, fetch};
use super::writers::Writers;
use crate::sinks::endpoint::answer;

/// A fault's name, the group of its targets, how many those are, and what it does. That gives whether it took effect.
pub type Kind = (&'static str, &'static str, usize, fn(&mut Strike<'_>) -> bool);

pub const KINDS: [Kind; 26] = [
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
    ("flip-in-note", "broker", BROKERS, |strike| strike.flip_in_note()),
];

/// One fault under way.
pub struct Strike<'a> {
    pub site: &'a Site,
    pub writers: &'a Writers,
    pub history: &'a Mutex<History>,
    pub target: usize,
    pub rng: Rng,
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
        let died = service.end(Signal::SIGKILL);
        self.linger();
        service.start();
        died
    }

    fn freeze(&mut self, service: &Service) -> bool {
        service.signal(Signal::SIGSTOP);
        let froze = within(Duration::from_secs(3), || service.is_frozen());
        self.linger();
        service.signal(Signal::SIGCONT);
        froze
    }

    fn postgres(&mut self, signal: Signal) -> bool {
        let mut database = self.site.databases[self.target].lock().unwrap();
        let server = database.server_mut();
        if signal == Signal::SIGKILL {
            server.kill()
        } else {
            server.freeze()
        }
        let is_down = is_down(server.port());
        self.linger();
        if signal == Signal::SIGKILL {
            server.start().unwrap()
        } else {
            server.thaw()
        }
        is_down
    }

    fn rabbit(&mut self, signal: Signal) -> bool {
        let (rabbit, kills) = (&self.site.rabbit, signal == Signal::SIGKILL);
        if kills {
            rabbit.lock().unwrap().kill()
        } else {
            rabbit.lock().unwrap().freeze()
        }
        let is_down = is_down(rabbit.lock().unwrap().port());
        self.linger();
        if kills {
            rabbit.lock().unwrap().restart()
        } else {
            rabbit.lock().unwrap().thaw()
        }
        is_down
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
        others.iter().any(|other| self.site.links.was_felt(from, other))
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
        let refused = Arc::new(AtomicBool::new(false));
        let noted = refused.clone();
        self.site.webhook.answers(move |_| {
            noted.store(true, Ordering::SeqCst);
            answer(503)
        });
        self.linger();
        self.site.open_webhook();
        refused.load(Ordering::SeqCst)
    }

    /// No two clocks are ever 5 s apart.
    fn step_clock(&mut self) -> bool {
        let (disk, offset_ms) = (&self.broker().disk, self.rng.i64(-2400..=2400));
        let is_new = disk.clock_read_ms() != offset_ms;
        disk.set_clock(offset_ms);
        is_new && within(Duration::from_secs(3), || disk.clock_read_ms() == offset_ms)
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
            self.start_on_sound_copy(&store, &sound);
        } else if let Some(state) = fetch(&format!("{url}/v1/types/Entry/events?from=latest&until=now")) {
            append(&self.site.folder.join("samples.ndjson")).write_all(state.as_bytes()).unwrap();
        }
        true
    }

    /// Whether or not the broker starts, it must name the file as damaged.
    fn flip_in_note(&mut self) -> bool {
        let Broker { service, disk, .. } = self.broker();
        service.end(Signal::SIGKILL);
        let flipped = flips::in_note(&disk.data(), &self.history.lock().unwrap().old, &mut self.rng);
        let Some((file, sound)) = flipped else {
            service.start();
            return false;
        };
        let said = match service.try_start() {
            Ok(()) => service.stderr(),
            Err(outcome) => {
                self.start_on_sound_copy(&file, &sound);
                outcome.exits_with(1).stderr
            }
        };
        assert!(flips::is_told(&file, &said), "the damage to {} is not told: {said}", file.display());
        true
    }

    fn start_on_sound_copy(&self, file: &Path, sound: &[u8]) {
        fs::write(file, sound).unwrap();
        self.broker().disk.write_back();
        self.broker().service.start();
    }
}

/// Whether a server refuses a client, or is silent. RabbitMQ answers this greeting, and PostgreSQL hangs up on it.
fn is_down(port: u16) -> bool {
    let wait = Duration::from_millis(200);
    let Ok(mut socket) = TcpStream::connect_timeout(&([127, 0, 0, 1], port).into(), wait) else { return true };
    socket.set_read_timeout(Some(wait)).unwrap();
    let heard = socket.write_all(b"AMQP\0\0\x09\x01").and_then(|()| socket.read_exact(&mut [0]));
    heard.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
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
