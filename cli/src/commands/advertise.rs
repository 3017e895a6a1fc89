//! `tidings advertise`: defines or withdraws types. Every definition is checked before the first is sent.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use clap::builder::BoolishValueParser;
use tidings_client::{Client, Error};
use tidings_model::{
    Attribute, EventType,
    xml::{Advertisement, read_advertisements},
};

use crate::{BrokerArgs, Failure, input, tell};

const MAX_XML_BYTES: u64 = 16 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The type's name
    #[arg(value_name = "TYPE")]
    name: Option<String>,
    /// Its attributes as in CREATE TABLE, such as 'id bigint, note text'
    attributes: Option<String>,
    /// The attributes that say which thing an event is about
    #[arg(long, value_name = "A,B", env = "TIDINGS_KEY", value_delimiter = ',')]
    key: Vec<String>,
    /// Make it a subtype, which inherits this type's attributes and key and reaches its subscribers
    #[arg(long, value_name = "TYPE", env = "TIDINGS_EXTENDS", requires = "name", conflicts_with = "xml")]
    extends: Option<String>,
    /// Offer the type in the name of this source
    #[arg(long, value_name = "NAME", env = "TIDINGS_SOURCE")]
    source: Option<String>,
    /// Promise that all of the source's events of this type satisfy a filter
    #[arg(
        long = "where",
        value_name = "FILTER",
        env = "TIDINGS_WHERE",
        requires = "source",
        allow_hyphen_values = true
    )]
    predicate: Option<String>,
    /// Accept a definition that drops or narrows attributes, or changes the key
    #[arg(long, env = "TIDINGS_REPLACE", value_parser = BoolishValueParser::new())]
    replace: bool,
    /// Withdraw the type, or with --source only that source's offer
    #[arg(long, env = "TIDINGS_REMOVE", value_parser = BoolishValueParser::new())]
    remove: bool,
    /// Apply the `<advertise>` and `<unadvertise>` elements of a file instead; - is standard input
    #[arg(long, value_name = "FILE", env = "TIDINGS_XML")]
    xml: Option<PathBuf>,
    #[command(flatten)]
    broker: BrokerArgs,
}

pub async fn run(args: Args) -> Result<(), Failure> {
    if let (Some(supertype), Some(name), false) = (&args.extends, &args.name, args.remove) {
        let own = Attribute::parse_list(args.attributes.as_deref().unwrap_or_default()).map_err(Failure::bad_input)?;
        let client = args.broker.connect().await?;
        let supertype = client.type_info(supertype).await.map_err(Failure::client)?.event_type;
        let key = args.key.iter().map(|part| part.trim().into()).collect();
        let subtype = supertype.subtype(name, own, key).map_err(Failure::bad_input)?;
        tell(args.apply(&client, Advertisement::Advertise(subtype)).await.map_err(Failure::client)?);
        return Ok(());
    }
    let advertisements = args.advertisements()?;
    let client = args.broker.connect().await?;
    for advertisement in advertisements {
        tell(args.apply(&client, advertisement).await.map_err(Failure::client)?);
    }
    Ok(())
}

impl Args {
    fn advertisements(&self) -> Result<Vec<Advertisement>, Failure> {
        match (&self.xml, &self.name, &self.attributes, self.remove) {
            (None, Some(name), Some(attributes), false) => {
                let key: Vec<&str> = self.key.iter().map(|part| part.trim()).collect();
                Ok(vec![Advertisement::Advertise(
                    EventType::parse(name, attributes, &key).map_err(Failure::bad_input)?,
                )])
            }
            (None, Some(name), None, true) => Ok(vec![Advertisement::Unadvertise(name.clone())]),
            (Some(path), None, None, false) if self.key.is_empty() => read_xml(path),
            _ => Err(Failure::bad_input("give one of: TYPE 'a int, b text' [--key a], TYPE --remove, or --xml FILE")),
        }
    }

    /// Carries out one advertisement, and says what was done.
    async fn apply(&self, client: &Client, advertisement: Advertisement) -> Result<String, Error> {
        match advertisement {
            Advertisement::Unadvertise(name) => {
                client.unadvertise(&name, self.source.as_deref()).await?;
                Ok(format!("withdrew {name}"))
            }
            Advertisement::Advertise(event_type) => {
                let done = match event_type.extends() {
                    Some(supertype) => format!("advertised {}, which extends {supertype}", event_type.name()),
                    None => format!("advertised {}, version {}", event_type.name(), event_type.version()),
                };
                let mut offer = client.advertise(event_type).replace(self.replace);
                if let Some(source) = &self.source {
                    offer = offer.source(source);
                }
                if let Some(predicate) = &self.predicate {
                    offer = offer.only_where(predicate);
                }
                offer.send().await.map(|()| done)
            }
        }
    }
}

fn read_xml(path: &Path) -> Result<Vec<Advertisement>, Failure> {
    let mut xml = Vec::new();
    input::open(path)?
        .0
        .take(MAX_XML_BYTES + 1)
        .read_to_end(&mut xml)
        .map_err(|error| input::unreadable(path, &error))?;
    if xml.len() as u64 > MAX_XML_BYTES {
        return Err(Failure::bad_input(format_args!(
            "the XML is longer than the limit of {} MiB",
            MAX_XML_BYTES >> 20
        )));
    }
    match read_advertisements(&xml).map_err(Failure::bad_input)? {
        none if none.is_empty() => Err(Failure::bad_input("the XML has no <advertise> or <unadvertise> element")),
        list => Ok(list),
    }
}
