//! Hops, tables and traffic in simulated networks, beside flooding and routing by type alone. These are counts on a
//! virtual clock, so one run is enough and the machine does not matter.

use tidings_simulation::{Measurement, Routing, Workload};

use crate::report::{count, decimal, table};

const FANOUT: u32 = 16;
const EVENTS_PER_SECOND: u32 = 200;
const WAYS: [(Routing, &str); 3] =
    [(Routing::Content, "Filters"), (Routing::Type, "Type alone"), (Routing::Flooding, "Flooding")];

/// Simulates a network of each size for so many seconds, and returns the tables.
pub fn measure(sizes: &[u32], seconds: u32) -> String {
    let (mut shapes, mut traffic) = (Vec::new(), Vec::new());
    for &brokers in sizes {
        eprintln!("Network: {brokers} brokers");
        let workload =
            Workload { brokers: brokers as usize, fanout: FANOUT, events_per_second: EVENTS_PER_SECOND, seconds };
        let runs = WAYS.map(|(routing, _)| tidings_simulation::measure(workload, routing));
        shapes.push(shape_row(brokers, seconds, &runs[0]));
        traffic.extend(WAYS.iter().zip(&runs).map(|((_, way), run)| traffic_row(brokers, way, run, &runs[1])));
    }
    let caption =
        format!("Fanout {FANOUT}. All but hops are for one broker. The greatest is in brackets after the mean.");
    let header = [
        "Brokers",
        "Hops",
        "log₁₆ N",
        "Neighbours in trees",
        "Filters kept",
        "Membership, messages/s",
        "Membership, bytes/s",
    ];
    let shapes = table("Network: routes and tables", &caption, header, shapes);
    let caption =
        format!("Messages in the whole network for each event, at {EVENTS_PER_SECOND} events/s. Lower is better.");
    let header = [
        "Brokers",
        "Routing",
        "With events",
        "Least possible",
        "Beats and holds",
        "Directory",
        "Membership",
        "All",
        "All, bytes",
        "With events, against type alone",
        "All, against type alone",
    ];
    format!("{shapes}\n{}", table("Network: traffic", &caption, header, traffic))
}

fn shape_row(brokers: u32, seconds: u32, run: &Measurement) -> [String; 7] {
    let rate = |total: u64| total as f64 / f64::from(brokers) / f64::from(seconds);
    [
        count(brokers),
        mean_and_greatest(run.hops.iter().copied()),
        decimal(f64::from(brokers).log(FANOUT.into())),
        mean_and_greatest(run.entries.iter().map(|entries| entries.neighbours)),
        mean_and_greatest(run.entries.iter().map(|entries| entries.kept)),
        decimal(rate(run.traffic.membership.messages)),
        count(rate(run.traffic.membership.bytes)),
    ]
}

fn traffic_row(brokers: u32, way: &str, run: &Measurement, by_type: &Measurement) -> [String; 11] {
    let (traffic, total) = (run.traffic, run.traffic.total());
    let each = |messages: u64| decimal(messages as f64 / run.events as f64);
    let ratio = |own: u64, other: u64| format!("{:.3}×", own as f64 / other as f64);
    [
        count(brokers),
        way.into(),
        each(traffic.events.messages + traffic.reads.messages),
        each(run.least_messages),
        each(traffic.upkeep.messages),
        each(traffic.directory.messages),
        each(traffic.membership.messages),
        each(total.messages),
        count(total.bytes as f64 / run.events as f64),
        ratio(traffic.events.messages + traffic.reads.messages, by_type.traffic.events.messages),
        ratio(total.messages, by_type.traffic.total().messages),
    ]
}

fn mean_and_greatest(values: impl ExactSizeIterator<Item = usize> + Clone) -> String {
    let mean = values.clone().sum::<usize>() as f64 / values.len() as f64;
    format!("{} ({})", decimal(mean), values.max().unwrap_or(0))
}
