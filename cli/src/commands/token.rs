//! `tidings token`: prints a token that is signed with a network's secret. It asks no broker.
//!
//! A token's rights have no variables, since one that was left set would widen every token unseen.

use std::{path::PathBuf, time::Duration};

use serde_json::Value;
use tidings_broker::Token;
use tidings_model::SourceName;

use crate::{Failure, output::print, secret, tell};

#[derive(clap::Args)]
pub struct Args {
    /// The file that the brokers have as their --secret-file
    #[arg(long, value_name = "FILE", env = "TIDINGS_SECRET_FILE")]
    secret_file: PathBuf,
    /// Let it do everything
    #[arg(long)]
    admin: bool,
    /// Give it this role; may be repeated
    #[arg(long = "role", value_name = "ROLE", value_delimiter = ',')]
    roles: Vec<String>,
    /// Let it publish this type, with no need of a role; may be repeated
    #[arg(long, value_name = "TYPE", value_delimiter = ',')]
    publish: Vec<String>,
    /// The source that it publishes as; without this, it publishes with no name
    #[arg(long, value_name = "NAME", requires = "publish")]
    source: Option<SourceName>,
    /// Let it subscribe to this type, with no need of a role; may be repeated
    #[arg(long, value_name = "TYPE", value_delimiter = ',')]
    subscribe: Vec<String>,
    /// Show it only the events of those types that this selects
    #[arg(long = "where", value_name = "FILTER", requires = "subscribe")]
    rows: Option<String>,
    /// Show it only these attributes of those types
    #[arg(long, value_name = "A,B", value_delimiter = ',', requires = "subscribe")]
    attributes: Option<Vec<String>>,
    /// Give it a claim, such as sub=alice; may be repeated, and a name that is repeated makes a list
    #[arg(long = "claim", value_name = "NAME=VALUE", value_parser = claim)]
    claims: Vec<(String, String)>,
    /// How long it lasts
    #[arg(long, value_name = "TIME", env = "TIDINGS_EXPIRES", default_value = "1h", value_parser = humantime::parse_duration)]
    expires: Duration,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let Args { secret_file, admin, roles, publish, source, subscribe, rows, attributes, claims, expires } = args;
    let has_own_rights = !publish.is_empty() || !subscribe.is_empty();
    if admin && has_own_rights {
        return Err(Failure::bad_input("--admin allows everything, and --publish and --subscribe cannot narrow it"));
    }
    let mut token = Token::new(expires);
    (token.admin, token.roles) = (admin, roles);
    for type_name in publish {
        token.allow_publishing(type_name, source.clone());
    }
    let attributes = attributes.map(|names| names.iter().map(|name| name.trim().to_owned()).collect());
    for type_name in subscribe {
        token.allow_subscribing(type_name, rows.clone(), attributes.clone()).map_err(Failure::bad_input)?;
    }
    for (name, value) in claims {
        let value = match token.claims.remove(&name) {
            None => Value::from(value),
            Some(Value::Array(earlier)) => earlier.into_iter().chain([Value::from(value)]).collect(),
            Some(first) => Value::Array(vec![first, value.into()]),
        };
        token.claims.insert(name, value);
    }
    let signed = token.sign(&secret::read(&secret_file)?).map_err(Failure::bad_input)?;
    if !token.admin && token.roles.is_empty() && !has_own_rights {
        tell("this token allows nothing; give it --role, --publish, --subscribe or --admin");
    }
    print(format!("{}\n", signed.expose()).as_bytes())
}

fn claim(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or("write it like sub=alice")?;
    Ok((name.into(), value.into()))
}
