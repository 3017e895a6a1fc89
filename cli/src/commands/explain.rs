//! `tidings explain`: shows which sources a subscription would ask, and by which routes.

use tidings_model::{ChosenSource, Explanation, PrunedSource, SourceName};

use crate::{BrokerArgs, Failure, filter::FilterArgs, output::OutputArgs, table::Table};

#[derive(clap::Args)]
#[command(mut_arg("json", |json| json.help("Print a JSON object, as GET /v1/types/TYPE/explain gives it")))]
pub struct Args {
    /// An advertised type
    #[arg(value_name = "TYPE")]
    type_name: String,
    #[command(flatten)]
    filter: FilterArgs,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    broker: BrokerArgs,
}

pub async fn run(args: Args) -> Result<(), Failure> {
    let filter = args.filter.read()?;
    let client = args.broker.connect().await?;
    let explanation = client.explain(&args.type_name, filter.as_deref()).await.map_err(Failure::client)?;
    args.output.print(&explanation, || sections(&explanation).join(&b'\n'))
}

fn sections(
    Explanation { type_name, broker, rendezvous, sources, pruned, without_log, overlaps, .. }: &Explanation,
) -> Vec<Vec<u8>> {
    let mut sections = vec![Table::whole([&format!("rendezvous of {type_name}: {}", joined(rendezvous, ", "))], [])];
    sections.push(if sources.is_empty() {
        b"no source is asked\n".into()
    } else {
        Table::whole(["SOURCE", "HOME", "EARLIER HOLDERS", &format!("ROUTE FROM {broker}")], sources.iter().map(row))
    });
    let served = sources.iter().filter_map(|ChosenSource { source, republishers, .. }| {
        let (best, others) = republishers.split_first()?;
        let fallbacks: Vec<_> = others.iter().map(|name| &**name).chain(["its home"]).collect();
        Some([source.to_string(), best.to_string(), fallbacks.join(", ")])
    });
    if served.clone().next().is_some() {
        sections.push(Table::whole(["SOURCE", "REPUBLISHER", "FALLBACKS"], served));
    }
    if !overlaps.is_empty() {
        let row = |pair: &[SourceName; 2]| pair.each_ref().map(ToString::to_string);
        sections.push(Table::whole(["SOURCE", "MAY SHARE KEYS WITH"], overlaps.iter().map(row)));
    }
    if !pruned.is_empty() {
        let row =
            |PrunedSource { source, predicates, .. }: &PrunedSource| [source.to_string(), predicates.join(" OR ")];
        sections.push(Table::whole(["PRUNED", "ITS EVENTS ALL SATISFY"], pruned.iter().map(row)));
    }
    if !without_log.is_empty() {
        sections.push(Table::whole(["ADVERTISED, NO LOG YET"], without_log.iter().map(|name| [name.to_string()])));
    }
    sections
}

fn row(chosen: &ChosenSource) -> [String; 4] {
    let route = if chosen.reachable { joined(&chosen.route, " > ") } else { "unavailable".into() };
    [chosen.source.to_string(), chosen.home.to_string(), joined(&chosen.earlier_holders, ","), route]
}

fn joined(brokers: &[SourceName], separator: &str) -> String {
    brokers.iter().map(|broker| &**broker).collect::<Vec<_>>().join(separator)
}
