//! Reads this broker's state into metrics. It tells only of what is here, so that sums over a network count nothing twice.

use std::{cmp::Reverse, sync::Arc};

use serde::Serialize;
use tidings_model::{BrokerState, SourceKind, SourceName, Timestamp, intake, view};
use tokio::sync::Semaphore;

use super::{
    meters::{CAUSES, CODES},
    page::{Page, flag},
};
use crate::{
    durable::{self, Figures},
    node::{Node, blocking},
    readiness,
    server::Seat,
    views,
};

/// The most sources that get series of their own.
const MAX_SOURCES: usize = 1000;

/// `seat` is that of the connection which asks.
pub(crate) async fn scrape(node: &Arc<Node>, seat: &Seat) -> Page {
    let (subscriptions, views, outboxes) =
        tokio::join!(durable::figures(node), views::statuses(node), node.outboxes.ask());
    let mut page = blocking(node, move |node| {
        let mut page = Page::default();
        for write in [broker, traffic, sources, journal, peers] {
            write(node, &mut page);
        }
        subscriptions.iter().for_each(|(name, figures)| subscription(name, figures, &mut page));
        views.iter().for_each(|(name, kind, status)| view(name, kind, status, &mut page));
        page
    })
    .await;
    clients(node, seat, &mut page);
    outboxes(&mut page);
    page
}

fn broker(node: &Node, page: &mut Page) {
    let labels = [("name", &*node.folder.name), ("version", env!("CARGO_PKG_VERSION"))];
    page.family("tidings_broker_info", "The broker's name and release.").add(&labels, 1.0);
    page.one("tidings_ready", "Whether /readyz answers 200.", flag(readiness::check(node).is_ok()));
    page.one("process_start_time_seconds", "When the broker started.", seconds(node.started));
    if let Some(bytes) = resident_bytes() {
        page.one("process_resident_memory_bytes", "The memory that it has.", bytes);
    }
    if let Some(space) = readiness::space(node) {
        page.one("tidings_disk_free_bytes", "The room on the data folder's file system.", space.free as f64);
        page.one("tidings_disk_size_bytes", "The size of that file system.", space.size as f64);
    }
    if let Ok(state) = node.folder.state.metadata() {
        page.one("tidings_state_bytes", "The size of the file of all state beside the logs.", state.len() as f64);
    }
    let meters = &node.disk.meters;
    page.timings("tidings_log_sync_seconds", "The time to write and sync appends", &meters.log_syncs);
    page.timings("tidings_state_sync_seconds", "The time to write and sync other state", &node.disk.store.syncs);
    page.one("tidings_damaged_reads_total", "Reads of a log that met damage.", meters.damaged_reads.get() as f64);
}

fn traffic(node: &Node, page: &mut Page) {
    let meters = &node.disk.meters;
    for (name, help, counter) in [
        ("tidings_appended_events_total", "Events synced to the logs.", &meters.appended.events),
        ("tidings_appended_bytes_total", "Their size in the logs.", &meters.appended.bytes),
        ("tidings_delivered_events_total", "Events given to subscribers, workers and sinks.", &meters.delivered.events),
        ("tidings_delivered_bytes_total", "Their size as they are stored.", &meters.delivered.bytes),
        ("tidings_forks_total", "Forks that subscribers, subscriptions and views were told of.", &meters.forks),
    ] {
        page.one(name, help, counter.get() as f64);
    }
    let gaps = page.family("tidings_gaps_total", "Gaps that subscribers, subscriptions and views were told of.");
    for ((_, cause), counter) in CAUSES.into_iter().zip(&meters.gaps) {
        gaps.add(&[("cause", cause)], counter.get() as f64);
    }
    let refused = page.family("tidings_refused_requests_total", "Requests that were refused.");
    for (protocol, refusals) in [("http", &meters.refused_http), ("native", &meters.refused_native)] {
        for ((_, code), counter) in CODES.into_iter().zip(&refusals.0) {
            refused.add(&[("protocol", protocol), ("code", code)], counter.get() as f64);
        }
    }
}

fn clients(node: &Node, seat: &Seat, page: &mut Page) {
    let (busy, most) = seat.clients();
    page.one("tidings_connections", "Clients' connections with a request, a stream or a session.", busy as f64);
    page.one("tidings_connections_limit", "The most of them.", most as f64);
    let most = node.limits.subscriptions.min(Semaphore::MAX_PERMITS);
    page.one("tidings_streams", "Clients' open subscriptions.", (most - node.vacancies.available_permits()) as f64);
    page.one("tidings_streams_limit", "The most of them.", most as f64);
}

fn sources(node: &Node, page: &mut Page) {
    let mut all: Vec<_> = (node.sources.all().into_iter())
        .map(|source| {
            let bytes: u64 = source.line.iter().map(|stretch| stretch.log.bytes()).sum();
            let pulled = node.intakes.describe(&source.current().source).map(|pulled| pulled.status);
            (source.current().tip(), bytes, pulled, source)
        })
        .collect();
    page.one("tidings_sources", "The sources that have a log here.", all.len() as f64);
    page.one("tidings_log_bytes", "The size of all logs.", all.iter().map(|(_, bytes, ..)| *bytes as f64).sum());
    // Those that can be disconnected come first, and then the most recently active.
    all.sort_by_key(|(tip, _, pulled, source)| {
        Reverse((source.kind == SourceKind::Database || pulled.is_some(), tip.time))
    });
    for (tip, bytes, pulled, source) in all.into_iter().take(MAX_SOURCES) {
        let name = &source.current().source;
        let kind = if pulled.is_some() { "pulled".into() } else { source.kind.to_string() };
        let mut add =
            |metric, help, value| page.family(metric, help).add(&[("source", &**name), ("kind", &kind)], value);
        add("tidings_source_sequence", "The sequence number of its newest event.", tip.sequence as f64);
        add("tidings_source_log_bytes", "The size of its log.", bytes as f64);
        if tip.time > Timestamp::EPOCH {
            add("tidings_source_last_event_timestamp_seconds", "When that event was appended.", seconds(tip.time));
        }
        let is_pulling = pulled.as_ref().map(|it| matches!(it.state, intake::State::Active | intake::State::Idle));
        if let Some(is_so) = (source.kind == SourceKind::Database).then(|| node.claims.is_held(name)).or(is_pulling) {
            add("tidings_source_connected", "Whether it is connected here, or rests for lack of demand.", flag(is_so));
        }
        if let Some(pulled) = pulled {
            add("tidings_source_dead_letters", "The messages that did not fit.", pulled.dead as f64);
        }
    }
}

fn journal(node: &Node, page: &mut Page) {
    let Some(journal) = node.disk.store.journal() else { return };
    let (entries, age) = journal.lag();
    page.one("tidings_journal_up", "Whether RabbitMQ is within reach.", flag(journal.check().is_ok()));
    page.one("tidings_journal_pending_writes", "Writes that RabbitMQ has not given back.", entries as f64);
    page.one("tidings_journal_lag_seconds", "The age of the oldest of them.", age.as_secs_f64());
}

fn peers(node: &Node, page: &mut Page) {
    let network = node.network.info();
    for broker in network.brokers.iter().filter(|broker| broker.name != network.name) {
        if broker.state != BrokerState::Left {
            let up = page.family("tidings_peer_up", "Whether another broker answers. One that has left is not listed.");
            up.add(&[("peer", &*broker.name)], flag(broker.state == BrokerState::Alive));
        }
    }
    for link in &network.links {
        let mut add = |name, help, count: u64| page.family(name, help).add(&[("peer", &*link.peer)], count as f64);
        add("tidings_peer_sent_events_total", "Events sent to it.", link.events_sent);
        add("tidings_peer_received_events_total", "Events received from it.", link.events_received);
    }
}

fn subscription(name: &SourceName, figures: &Option<Figures>, page: &mut Page) {
    let labels = [("subscription", &**name)];
    let state = word(figures.as_ref().map(|figures| figures.status.state).unwrap_or_default());
    let states = page.family("tidings_subscription_state", "1 for a durable subscription's state.");
    states.add_states(&labels, &["active", "paused", "stopped", "unavailable"], &state);
    let Some(Figures { status, delivered, retried }) = figures else { return };
    let mut add = |name, help, value| page.family(name, help).add(&labels, value);
    add("tidings_subscription_pending_events", "Events neither acknowledged nor dead.", status.pending as f64);
    add("tidings_subscription_pending_exact", "0 if there may be more than were counted.", flag(status.pending_exact));
    add("tidings_subscription_lag_seconds", "The age of the oldest of them.", status.lag_seconds);
    add("tidings_subscription_in_flight_events", "Those that a worker or the sink has.", status.in_flight as f64);
    add("tidings_subscription_dead_letters", "Events that were given up.", status.dead as f64);
    add("tidings_subscription_attempts_total", "Events handed out.", *delivered as f64);
    add("tidings_subscription_retries_total", "Those that had failed before.", *retried as f64);
}

fn view(name: &SourceName, kind: &str, status: &view::Status, page: &mut Page) {
    let labels = [("view", &**name), ("kind", kind)];
    let states = page.family("tidings_view_state", "1 for the state of a view or a document.");
    states.add_states(&labels, &["active", "stopped", "finished", "unavailable"], &word(status.state));
    if status.state == view::State::Unavailable {
        return;
    }
    let mut add = |name, help, value| page.family(name, help).add(&labels, value);
    add("tidings_view_ready", "Whether it has caught up with every source.", flag(status.ready));
    add("tidings_view_lag_seconds", "The age of the next event that it has to read.", status.lag_seconds);
    add("tidings_view_state_bytes", "About how much memory its state takes.", status.state_bytes as f64);
    add("tidings_view_late_events_total", "Events that came too late for their windows.", status.late as f64);
}

/// A state as the API writes it.
fn word(state: impl Serialize) -> String {
    serde_json::json!(state).as_str().unwrap_or_default().into()
}

fn seconds(time: Timestamp) -> f64 {
    time.as_micros() as f64 / 1e6
}

/// Only Linux tells.
fn resident_bytes() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let field = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"))?;
    Some(field.trim().parse::<f64>().ok()? * 1024.0)
}
