//! Every benchmark runs, at a size too small to mean anything, so that none of them rots.

use tidings_tests::Run;

fn report(args: &[&str]) -> String {
    let report = Run::program(env!("CARGO_BIN_EXE_tidings-bench")).args(args).arg("--runs=1").run().success().stdout;
    assert!(!report.contains("NaN") && !report.contains("inf×"), "{report}");
    report
}

/// The first cells of the rows that carry a ratio.
fn compared(args: &[&str]) -> Vec<String> {
    let report = report(args);
    let rows = report.lines().filter(|line| line.ends_with("× |"));
    rows.filter_map(|row| Some(row.split('|').nth(1)?.trim().to_owned())).collect()
}

#[test]
fn drain_compares_both_shapes_of_backlog() {
    assert_eq!(compared(&["drain", "--backlog-rows=2005"]), ["One transaction", "Transactions of 10 rows"]);
}

#[test]
fn latency_compares_both_percentiles() {
    assert_eq!(compared(&["latency", "--seconds=1"]), ["p50, ms", "p99, ms", "Transactions/s achieved"]);
}

#[test]
fn throughput_compares_two_ways_of_publishing_with_two_peers_and_charts_them() {
    let chart = tempfile::NamedTempFile::new().unwrap();
    let flag = format!("--chart={}", chart.path().display());
    assert_eq!(compared(&["throughput", "--throughput-events=2005", &flag]).len(), 4);
    assert_eq!(std::fs::read_to_string(chart).unwrap().matches(">against ").count(), 3);
}

#[test]
fn connections_compares_three_protocols_with_bare_sockets() {
    assert_eq!(compared(&["connections", "--connections=200", "--event-rate=300", "--seconds=1"]).len(), 4);
}

#[test]
fn idle_times_the_first_event_of_three_contenders() {
    let report = report(&["idle", "--seconds=1"]);
    let first = report.lines().find(|line| line.starts_with("| First event")).unwrap();
    assert_eq!(first.matches(" to ").count(), 3);
}

#[test]
fn growth_compares_two_sizes_of_four_kinds() {
    let mut kinds =
        compared(&["growth", "--growth-events=505", "--growth-types=2", "--growth-sources=2", "--growth-rules=2"]);
    kinds.dedup();
    assert_eq!(kinds, ["505 events", "2 types", "2 sources", "2 rules"]);
}

#[test]
fn restart_compares_two_sizes_of_log() {
    assert_eq!(compared(&["restart", "--log-megabytes=2"])[1], "Until a publish and a read are done, s");
}

#[test]
fn writer_compares_seven_captures_under_two_loads() {
    assert_eq!(compared(&["writer", "--seconds=1", "--table-rows=1000"]).len(), 14);
}

#[test]
fn subscriptions_compares_the_rate_and_the_processor_time() {
    assert_eq!(compared(&["subscriptions", "--seconds=1", "--idle-subscriptions=300"]).len(), 2);
}

#[test]
fn replay_compares_four_filters() {
    assert_eq!(compared(&["replay", "--log-events=5005"]).len(), 4);
}

#[test]
fn network_compares_three_ways_of_routing_at_each_size() {
    assert_eq!(compared(&["network", "--brokers=3,20", "--seconds=1"]), ["3", "3", "3", "20", "20", "20"]);
}

#[test]
fn hop_compares_two_rates_and_times_four_kills() {
    let kills = ["Nothing", "A rendezvous", "An inner broker", "The subscriber's broker", "The database's home"];
    assert_eq!(compared(&["hop", "--log-events=2005", "--seconds=1"]), [&["Live", "Replay"][..], &kills].concat());
}

#[test]
fn queues_compares_three_settings_and_two_peers() {
    assert_eq!(compared(&["queues", "--queue-events=2005"]).len(), 5);
}

#[test]
fn documents_compares_the_cost_at_two_sizes() {
    assert_eq!(compared(&["documents", "--document-nodes=40000", "--document-instances=1000"]).len(), 2);
}

#[test]
fn views_compares_the_cost_and_the_freshness_at_two_sizes() {
    assert_eq!(compared(&["views", "--view-keys=1500", "--view-updates=20000"]).len(), 4);
}

#[test]
fn rebinding_compares_the_events_and_the_bytes_that_cross_a_link() {
    assert_eq!(compared(&["rebinding", "--sources=30"]), ["Events", "Bytes"]);
}
