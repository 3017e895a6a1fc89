//! The soak: databases, publishers, brokers, views and sinks under seeded faults. `docs/testing.md` describes it.

mod audit;
mod checker;
mod damage;
mod disk;
mod faults;
mod flips;
mod planted;
mod schedule;
mod service;
mod site;
mod writers;

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use tempfile::TempDir;
use tidings_tests::seeded_rng;

use self::audit::Audit;
use self::faults::KINDS;
use self::schedule::History;
use self::site::Site;
use self::writers::Writers;

/// Faults and writers pause for an audit this often.
const ROUND: Duration = Duration::from_secs(120);
/// When the time is up, a fault that has had no effect yet gets this many more rounds.
const EXTRA_ROUNDS: usize = 4;

/// Without `TIDINGS_SOAK_SECONDS`, it runs until every kind of fault has happened.
#[test]
fn nothing_is_lost_repeated_reordered_or_changed() {
    let length = env::var("TIDINGS_SOAK_SECONDS").map(|text| Duration::from_secs(text.parse().expect("seconds"))).ok();
    let chosen = env::var("TIDINGS_SOAK_FAULTS").unwrap_or_default();
    let mut kinds = KINDS.to_vec();
    kinds.retain(|kind| chosen.split(',').any(|prefix| kind.0.starts_with(prefix)));
    for prefix in chosen.split(',') {
        assert!(kinds.iter().any(|kind| kind.0.starts_with(prefix)), "no fault's name begins with {prefix:?}");
    }

    let (mut rng, evidence) = (seeded_rng(), Evidence(TempDir::with_prefix("tidings-soak-").unwrap()));
    let (site, writers, history) = (Site::start(evidence.0.path()), Writers::default(), Mutex::<History>::default());
    let (mut audit, began, finished) = (Audit::start(&site), Instant::now(), AtomicBool::new(false));
    thread::scope(|scope| {
        let _finish = SetOnDrop(&finished);
        let supervisor = scope.spawn(|| {
            while !finished.load(Ordering::SeqCst) {
                site.services().for_each(|service| service.tend().unwrap());
                thread::sleep(Duration::from_millis(100));
            }
        });
        writers.begin(&site, &mut rng);
        let mut extra_rounds = 0;
        // The first round has no faults, and leaves old data to damage.
        for round in 0.. {
            let (stop, round_began) = (AtomicBool::new(false), Instant::now());
            let is_missing = |kind: &str| history.lock().unwrap().counts.get(kind).is_none_or(|count| *count == 0);
            let has_time = || length.is_some_and(|length| began.elapsed() < length);
            thread::scope(|scope| {
                let _stop = SetOnDrop(&stop);
                writers.spawn(scope, &site, &stop, &mut rng);
                thread::sleep(Duration::from_secs(1));
                schedule::strike((&site, &writers, &history), &kinds, &mut rng.fork(), |kind| {
                    let is_wanted = has_time() || is_missing(kind);
                    round > 0 && is_wanted && round_began.elapsed() < ROUND && !supervisor.is_finished()
                });
            });
            assert!(!supervisor.is_finished(), "a process ended without a reason");
            audit.run(writers.published.lock().unwrap().clone(), &mut history.lock().unwrap());
            let faults: usize = history.lock().unwrap().counts.values().sum();
            eprintln!("{:>5} s: {faults} faults, {} events, all is well", began.elapsed().as_secs(), audit.events);

            let missing: Vec<_> = kinds.iter().map(|kind| kind.0).filter(|kind| is_missing(kind)).collect();
            if missing.is_empty() && !has_time() {
                break;
            }
            extra_rounds += usize::from(!has_time());
            assert!(extra_rounds <= EXTRA_ROUNDS, "these had no effect: {missing:?}");
        }
    });

    audit.finds_what_is_planted();

    let history = history.into_inner().unwrap();
    history.counts.iter().for_each(|(kind, count)| eprintln!("{count:>7} {kind}"));
    eprintln!("{:>7} faults in {} s", history.counts.values().sum::<usize>(), began.elapsed().as_secs());
    eprintln!("{:>7} damaged stores refused", history.refused_stores);
    eprintln!(
        "{:>7} events, checked in {} deliveries and {} replayed",
        audit.events,
        audit.deliveries(),
        audit.replayed
    );
    drop(audit);
    drop(site);
    for log in disk::entries(evidence.0.path()).iter().filter(|path| path.extension().is_some_and(|end| end == "log")) {
        assert!(!fs::read_to_string(log).unwrap().contains("panicked"), "{} tells of a panic", log.display());
    }
}

/// A folder that is kept if the test fails.
struct Evidence(TempDir);

impl Drop for Evidence {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.disable_cleanup(true);
            eprintln!("the evidence is kept in {}", self.0.path().display());
        }
    }
}

/// Stops other threads, also when this one panics.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Ordering::SeqCst);
    }
}
