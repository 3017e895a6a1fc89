//! One contender on one workload, in a process of its own: its memory is then its own, and it may crash or be stopped.

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use nix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use crate::{contenders::Contender, workload::Data};

/// Subscriptions that are written, parsed and inserted together, between readings of the clock.
const BATCH: usize = 256;
/// Events whose matches are compared with the scan's.
const CHECKED: usize = 200;
const ROUNDS: usize = 5;
const ROUND: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Figures {
    pub events_per_second: f64,
    pub matches_per_event: f64,
    pub parse_seconds: f64,
    pub index_seconds: f64,
    /// By the wall clock, which is cheap enough to read around each insertion.
    pub longest_insertion_seconds: f64,
    pub bytes_per_subscription: f64,
}

pub fn run<C: Contender>(mut contender: C, data: &Data) -> Result<Figures> {
    let mut figures = Figures::default();
    let (subscriptions, mut ids) = (data.subscriptions().collect::<Vec<_>>(), 0..);
    let before = resident_bytes()?;
    for batch in subscriptions.chunks(BATCH) {
        let texts: Vec<_> = batch.iter().map(|tests| C::subscription(tests)).collect();
        let start = processor_time()?;
        let parsed = texts.into_iter().map(|texts| contender.parse(texts)).collect::<Result<Vec<_>>>()?;
        let middle = processor_time()?;
        for (subscription, id) in parsed.into_iter().zip(&mut ids) {
            let start = Instant::now();
            contender.insert(id, subscription)?;
            figures.longest_insertion_seconds = figures.longest_insertion_seconds.max(start.elapsed().as_secs_f64());
        }
        figures.parse_seconds += (middle - start).as_secs_f64();
        figures.index_seconds += (processor_time()? - middle).as_secs_f64();
    }
    figures.bytes_per_subscription = (resident_bytes()? - before) / subscriptions.len() as f64;

    let events = data.events.iter().map(|event| contender.event(event)).collect::<Result<Vec<_>>>()?;
    for (plain, event) in data.events.iter().zip(&events).take(CHECKED) {
        let (mut expected, mut found) = (Vec::new(), Vec::new());
        data.scan(plain, &mut expected);
        contender.matches(event, &mut found)?;
        found.sort_unstable();
        ensure!(found == expected, "gives wrong matches");
        figures.matches_per_event += found.len() as f64 / CHECKED as f64;
    }

    let (mut events, mut found, mut rates) = (events.iter().cycle(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        let (start, mut done, mut elapsed) = (processor_time()?, 0, Duration::ZERO);
        while elapsed < ROUND {
            for event in events.by_ref().take(1 + done / 4) {
                found.clear();
                contender.matches(event, &mut found)?;
                black_box(&found);
                done += 1;
            }
            elapsed = processor_time()? - start;
        }
        rates.push(done as f64 / elapsed.as_secs_f64());
    }
    rates.sort_by(f64::total_cmp);
    figures.events_per_second = rates[ROUNDS / 2];
    // Some contenders take long to drop, and the process is about to end.
    std::mem::forget(contender);
    Ok(figures)
}

fn processor_time() -> Result<Duration> {
    Ok(clock_gettime(ClockId::CLOCK_PROCESS_CPUTIME_ID)?.into())
}

fn resident_bytes() -> Result<f64> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let field = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.trim().strip_suffix(" kB"));
    Ok(field.context("the resident size is not known")?.parse::<f64>()? * 1024.0)
}
