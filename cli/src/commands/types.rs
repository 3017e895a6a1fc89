//! `tidings types`: lists the advertised types.

use clap::builder::BoolishValueParser;
use tidings_model::{
    AdvertisementInfo, Attribute, TypeInfo,
    xml::{Advertisement, write_advertisements},
};

use crate::{
    BrokerArgs, Failure,
    output::{OutputArgs, print, print_json},
    table::Table,
    tell,
};

#[derive(clap::Args)]
#[command(mut_arg("json", |json| json.help("Print a JSON array, with each type's versions and advertisements")))]
pub struct Args {
    #[command(flatten)]
    output: OutputArgs,
    /// Print a `<hermes>` document, which `advertise --xml` reads
    #[arg(long, env = "TIDINGS_AS_XML", value_parser = BoolishValueParser::new())]
    xml: bool,
    #[command(flatten)]
    broker: BrokerArgs,
}

pub async fn run(args: Args) -> Result<(), Failure> {
    if args.output.json && args.xml {
        return Err(Failure::bad_input("give --json or --xml, not both"));
    }
    let types = args.broker.connect().await?.types().await.map_err(Failure::client)?;
    if args.output.json {
        return print_json(&types);
    }
    if args.xml {
        let mut document = Vec::new();
        write_advertisements(&Advertisement::of_all(&types), &mut document);
        document.push(b'\n');
        return print(&document);
    }
    print(&Table::whole(["TYPE", "EXTENDS", "SUBTYPES", "KEY", "SOURCES", "ATTRIBUTES"], types.iter().map(row)))?;
    for TypeInfo { conflicts, advertisements, .. } in &types {
        for conflict in conflicts {
            let offers = advertisements.iter().filter(|offer| offer.version == conflict.version);
            let sources: Vec<_> = offers.map(offerer).collect();
            tell(format!(
                "conflict: {} offers version {}, and {}",
                sources.join(","),
                conflict.version,
                conflict.detail
            ));
        }
    }
    Ok(())
}

fn offerer(offer: &AdvertisementInfo) -> &str {
    offer.source.as_deref().unwrap_or("(any)")
}

fn row(TypeInfo { event_type, advertisements, subtypes, .. }: &TypeInfo) -> [String; 6] {
    let sources: Vec<&str> = advertisements.iter().map(offerer).collect();
    let attributes: Vec<String> = event_type.attributes().iter().map(Attribute::to_string).collect();
    [
        event_type.name().into(),
        event_type.extends().unwrap_or_default().into(),
        subtypes.join(","),
        event_type.key().join(","),
        sources.join(","),
        attributes.join(", "),
    ]
}
