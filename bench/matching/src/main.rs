//! Measures the matcher beside a linear scan, `a-tree` and `quamina`, and prints Markdown. `docs/performance.md` gives
//! the method.
//!
//! A contender has no figure unless its matches equal the scan's.

mod contenders;
#[path = "../../src/markdown.rs"]
mod markdown;
mod trial;
mod workload;

use std::{os::unix::process::ExitStatusExt, process::Command};

use anyhow::{Result, anyhow};
use clap::{Parser, ValueEnum, value_parser};
use nix::sys::{
    resource::{Resource, setrlimit},
    signal::Signal,
};
use quamina::MatcherBuildMode;

use crate::{
    markdown::{count, decimal, table},
    trial::Figures,
    workload::{Data, Workload},
};

/// That of the `tidings` binary. Every contender has it.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const MEMORY_LIMIT_GIB: u64 = 8;

/// Measures the matcher beside a linear scan and two other crates, and prints Markdown tables
#[derive(Parser)]
#[command(name = "bench/run matching", bin_name = "bench/run matching")]
struct Options {
    /// What to measure; by default everything
    workloads: Vec<Workload>,
    /// Numbers of subscriptions
    #[arg(long, value_name = "N", value_delimiter = ',', default_values_t = [100_000, 1_000_000], value_parser = value_parser!(u32).range(10..=100_000_000))]
    sizes: Vec<u32>,
    /// The most subscriptions that the other crates are given
    #[arg(long, value_name = "N", default_value_t = 100_000)]
    peers_up_to: u32,
    /// Processor seconds after which one of the other crates is stopped
    #[arg(long, value_name = "N", default_value_t = 60)]
    limit: u64,
    /// Runs one contender on the first workload and size, and prints its figures as JSON
    #[arg(long, hide = true, requires = "workloads")]
    trial: Option<Side>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Side {
    Tidings,
    Scan,
    ATree,
    Quamina,
    QuaminaForSpeed,
}

/// Figures, or why there are none.
type Outcome = Result<Figures, String>;

fn main() -> Result<()> {
    let Options { workloads, sizes, peers_up_to, limit, trial } = Options::parse();
    if let Some(side) = trial {
        println!("{}", serde_json::to_string(&run_here(side, workloads[0], sizes[0], limit)?)?);
        return Ok(());
    }
    let (mut rates, mut costs) = (Vec::new(), Vec::new());
    for size in sizes {
        for &workload in if workloads.is_empty() { Workload::value_variants() } else { &workloads } {
            let run = |side| run_apart(side, workload, size, limit);
            let own = run(Side::Tidings)?.map_err(|cause| anyhow!("Tidings {cause}"))?;
            let scan = run(Side::Scan)?.map_err(|cause| anyhow!("the scan {cause}"))?;
            let peer = |side| if size <= peers_up_to { run(side) } else { Ok(Err("not run".into())) };
            let (a_tree, quamina) = (peer(Side::ATree)?, faster(peer(Side::Quamina)?, peer(Side::QuaminaForSpeed)?));
            let rate =
                |outcome: &Outcome| outcome.clone().map_or_else(|cause| cause, |other| count(other.events_per_second));
            let ratio = |other: Figures| match own.events_per_second / other.events_per_second {
                ratio if ratio < 100.0 => format!("{ratio:.1}×"),
                ratio => format!("{}×", count(ratio)),
            };
            rates.push([
                name(workload),
                count(size),
                format!("{:.1}", own.matches_per_event),
                rate(&Ok(own)),
                rate(&Ok(scan)),
                rate(&a_tree),
                rate(&quamina),
                ratio(scan),
                faster(a_tree, quamina).map_or(String::new(), ratio),
            ]);
            costs.push([
                name(workload),
                count(size),
                count(own.bytes_per_subscription),
                decimal(own.parse_seconds),
                decimal(own.index_seconds),
                decimal(own.parse_seconds + own.index_seconds),
                decimal(own.longest_insertion_seconds * 1000.0),
            ]);
        }
    }
    let header = [
        "Workload",
        "Subscriptions",
        "Matches an event",
        "Tidings",
        "Scan",
        "`a-tree`",
        "`quamina`",
        "Against the scan",
        "Against the better crate",
    ];
    println!("{}", table("Matching: speed", "Events a second on one thread. Higher is better.", header, rates));
    let header = [
        "Workload",
        "Subscriptions",
        "Bytes each",
        "Parse and bind, s",
        "Index, s",
        "Build, s",
        "Longest insertion, ms",
    ];
    println!("{}", table("Matching: memory and building", "Tidings alone. Lower is better.", header, costs));
    Ok(())
}

fn name(value: impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
}

fn faster(first: Outcome, second: Outcome) -> Outcome {
    let rate = |outcome: &Outcome| outcome.as_ref().map_or(0.0, |figures| figures.events_per_second);
    if rate(&second) > rate(&first) { second } else { first }
}

fn run_apart(side: Side, workload: Workload, size: u32, limit: u64) -> Result<Outcome> {
    eprintln!("{}, {} subscriptions: {}", name(workload), count(size), name(side));
    let output = Command::new(std::env::current_exe()?)
        .args([
            name(workload),
            format!("--sizes={size}"),
            format!("--limit={limit}"),
            format!("--trial={}", name(side)),
        ])
        .output()?;
    let errors = String::from_utf8_lossy(&output.stderr);
    eprint!("{errors}");
    Ok(match output.status.signal() {
        _ if output.status.success() => serde_json::from_slice(&output.stdout)?,
        Some(signal) if signal == Signal::SIGXCPU as i32 => Err(format!("takes over {limit} s")),
        _ if errors.contains("memory allocation") => Err(format!("needs over {MEMORY_LIMIT_GIB} GiB")),
        _ if errors.contains("panicked") => Err("panics".into()),
        _ => Err(format!("ends with {}", output.status)),
    })
}

fn run_here(side: Side, workload: Workload, size: u32, limit: u64) -> Result<Outcome> {
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    if !matches!(side, Side::Tidings | Side::Scan) {
        setrlimit(Resource::RLIMIT_CPU, limit, limit.saturating_add(10))?;
    }
    setrlimit(Resource::RLIMIT_AS, MEMORY_LIMIT_GIB << 30, MEMORY_LIMIT_GIB << 30)?;
    let data = Data::new(workload, size);
    let outcome = match side {
        Side::Tidings => trial::run(contenders::Tidings::new()?, &data),
        Side::Scan => trial::run(contenders::Scan(&data), &data),
        Side::ATree => trial::run(contenders::a_tree()?, &data),
        Side::Quamina => trial::run(contenders::quamina(MatcherBuildMode::BuiltForComfort)?, &data),
        Side::QuaminaForSpeed => trial::run(contenders::quamina(MatcherBuildMode::BuiltForSpeed)?, &data),
    };
    Ok(outcome.map_err(|error| error.to_string()))
}
