//! When each fault strikes. It runs on a thread of its own, and counts only if it was seen to take effect.

use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::path::PathBuf;
use std::sync::Mutex;
use std::thread::{self, ScopedJoinHandle, sleep};
use std::time::{Duration, SystemTime};

use fastrand::Rng;

use super::faults::{Kind, Strike};
use super::flips::Flip;
use super::service::append;
use super::site::{BROKERS, JOURNALLED, Site};
use super::writers::Writers;

/// The most faults at a time. No two of them have one target.
const AT_ONCE: usize = 3;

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
