//! Measures Tidings beside its baselines, and prints Markdown. `docs/performance.md` gives the method.
//!
//! No figure is printed unless what arrived equals what was committed.

mod bare;
mod chart;
mod connections;
mod documents;
mod drain;
mod growth;
mod hop;
mod idle;
mod latency;
mod listener;
mod markdown;
mod nats;
mod network;
mod notes;
mod orders;
mod queues;
mod quotes;
mod rebinding;
mod replay;
mod report;
mod restart;
mod resumption;
mod samples;
mod server;
mod subscriptions;
mod throughput;
mod usage;
mod views;
mod writer;

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum, value_parser};

use crate::report::Section;

/// Measures Tidings beside its baselines, and prints Markdown tables
#[derive(Parser)]
#[command(name = "bench/run", bin_name = "bench/run")]
struct Options {
    /// What to measure; by default everything
    benchmarks: Vec<Benchmark>,
    /// Runs of each contender [default: 15 for writer, else 3]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=1000))]
    runs: Option<u32>,
    /// Write the ratios to the peers, of drain, latency, throughput, writer and queues, to this file as an SVG chart
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Rows in the backlog that is drained
    #[arg(long, value_name = "N", default_value_t = 1_000_000, value_parser = value_parser!(u32).range(1..))]
    backlog_rows: u32,
    /// Events that pass from the publisher to the subscriber
    #[arg(long, value_name = "N", default_value_t = 1_000_000, value_parser = value_parser!(u32).range(1..))]
    throughput_events: u32,
    /// Connections with distinct filters, rounded up to a multiple of 20
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = value_parser!(u32).range(1..=1_000_000))]
    connections: u32,
    /// Events a second that are published to those connections
    #[arg(long, value_name = "N,...", default_value = "2000,10000", value_delimiter = ',', value_parser = value_parser!(u32).range(100..=1_000_000))]
    event_rate: Vec<u32>,
    /// Be the process that sends this load to bare sockets
    #[arg(long, hide = true)]
    send_bare: Option<String>,
    #[command(flatten)]
    growth: growth::Sizes,
    /// Size of the larger log with which a broker restarts; the smaller is a hundredth of it
    #[arg(long, value_name = "N", default_value_t = 10_000, value_parser = value_parser!(u32).range(1..))]
    log_megabytes: u32,
    /// Rows in the writer's table, all of which the bulk update changes
    #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = value_parser!(u32).range(1..))]
    table_rows: u32,
    /// Live subscriptions that match nothing
    #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = value_parser!(u32).range(1..=1_000_000))]
    idle_subscriptions: u32,
    /// Events in the log that is replayed, or sent one hop
    #[arg(long, value_name = "N", default_value_t = 1_000_000, value_parser = value_parser!(u32).range(1..))]
    log_events: u32,
    /// Events that pass through each durable queue
    #[arg(long, value_name = "N", default_value_t = 500_000, value_parser = value_parser!(u32).range(1..))]
    queue_events: u32,
    /// Keys of the larger grouped view; the smaller has a hundredth of them
    #[arg(long, value_name = "N", default_value_t = 1_000_000, value_parser = value_parser!(u32).range(1..=100_000_000))]
    view_keys: u32,
    /// Updates that each grouped view gets
    #[arg(long, value_name = "N", default_value_t = 3_000_000, value_parser = value_parser!(u32).range(1..=1_000_000_000))]
    view_updates: u32,
    /// Sources among which a view chooses 10
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(30..=10_000))]
    sources: u32,
    /// Nodes of the larger document; the smaller ones have 1,000
    #[arg(long, value_name = "N", default_value_t = 1_000_000, value_parser = value_parser!(u32).range(2000..=100_000_000))]
    document_nodes: u32,
    /// Instances of a document that are open at once
    #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = value_parser!(u32).range(1..=500_000))]
    document_instances: u32,
    /// Sizes of the simulated networks
    #[arg(long, value_name = "N,...", default_value = "10,100,1000", value_delimiter = ',', value_parser = value_parser!(u32).range(2..=5000))]
    brokers: Vec<u32>,
    /// Length of each timed load [default: 5 for latency and network, 10 for connections, 60 for idle, 2 for writer,
    /// 35 for subscriptions, 8 for hop]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=60))]
    seconds: Option<u32>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Benchmark {
    /// A committed backlog reaches a subscriber, against pg_recvlogical
    Drain,
    /// Commit to subscriber at 1,000 transactions/s, against LISTEN/NOTIFY
    Latency,
    /// Publisher to subscriber, against NATS JetStream and core NATS
    Throughput,
    /// The delay and the memory of many connections with distinct filters, against bare sockets
    Connections,
    /// Memory, processor time and WAL while nothing happens, and the first event afterwards, against LISTEN/NOTIFY
    Idle,
    /// The cost of a unit of work with ten times the events, types, sources and rules
    Growth,
    /// How soon a killed broker with a large log serves again, against one with a small log
    Restart,
    /// What capture costs the writer, against no trigger, a hand-written outbox and pg_notify
    Writer,
    /// The event rate past live subscriptions that match nothing, against none
    Subscriptions,
    /// Replays whose filters let them skip, against one that reads everything
    Replay,
    /// Hops and traffic in simulated networks, against flooding and routing by type alone
    Network,
    /// A subscriber one hop from the home, against one at the home; and how soon delivery resumes after a kill
    Hop,
    /// A durable subscription with acknowledgements, and with a journal, against NATS JetStream and a quorum queue
    Queues,
    /// Updates to a grouped view of many keys, against one of few and against REFRESH MATERIALIZED VIEW
    Views,
    /// How soon a view has other sources, and its traffic against subscribing to all
    Rebinding,
    /// An event in a large active document, against one in a small one; and the memory of open instances
    Documents,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    if let Some(load) = &options.send_bare {
        return bare::send(load);
    }
    println!("{}", report::setting().await?);
    let mut headlines = Vec::new();
    for benchmark in if options.benchmarks.is_empty() { Benchmark::value_variants() } else { &options.benchmarks } {
        let section = options.measure(*benchmark).await?;
        println!("{}", section.markdown);
        headlines.extend(section.headlines);
        // It is written each time, so that a later failure does not lose it.
        if let Some(path) = options.chart.as_ref().filter(|_| !headlines.is_empty()) {
            fs::write(path, chart::svg(&headlines)).with_context(|| format!("cannot write {}", path.display()))?;
        }
    }
    ensure!(options.chart.is_none() || !headlines.is_empty(), "these benchmarks have no ratio to chart; see --help");
    Ok(())
}

impl Options {
    async fn measure(&self, benchmark: Benchmark) -> Result<Section> {
        let (runs, seconds) = (self.runs.unwrap_or(3), |default| self.seconds.unwrap_or(default));
        Ok(match benchmark {
            Benchmark::Drain => drain::measure(runs, self.backlog_rows).await?,
            Benchmark::Latency => latency::measure(runs, seconds(5)).await?,
            Benchmark::Throughput => throughput::measure(runs, self.throughput_events).await?,
            Benchmark::Connections => {
                let mut tables = Vec::new();
                for rate in &self.event_rate {
                    tables.push(connections::measure(runs, seconds(10), self.connections, *rate).await?);
                }
                tables.join("\n").into()
            }
            Benchmark::Idle => idle::measure(runs, seconds(60)).await?.into(),
            Benchmark::Growth => growth::measure(runs, self.growth).await?.into(),
            Benchmark::Restart => restart::measure(runs, self.log_megabytes).await?.into(),
            Benchmark::Writer => writer::measure(self.runs.unwrap_or(15), seconds(2), self.table_rows).await?,
            Benchmark::Subscriptions => {
                subscriptions::measure(runs, seconds(35), self.idle_subscriptions).await?.into()
            }
            Benchmark::Replay => replay::measure(runs, self.log_events).await?.into(),
            Benchmark::Network => network::measure(&self.brokers, seconds(5)).into(),
            Benchmark::Queues => queues::measure(runs, self.queue_events).await?,
            Benchmark::Views => views::measure(runs, self.view_keys, self.view_updates).await?.into(),
            Benchmark::Rebinding => rebinding::measure(runs, self.sources).await?.into(),
            Benchmark::Documents => {
                documents::measure(runs, self.document_nodes, self.document_instances).await?.into()
            }
            Benchmark::Hop => {
                let rates = hop::measure(runs, self.log_events).await?;
                (rates + "\n" + &resumption::measure(runs, seconds(8)).await?).into()
            }
        })
    }
}
