//! `tidings broker`: serves until a signal, with an adapter for each database. Adapters stop before the broker does, so
//! that they can record its last acknowledgements.

use std::{
    net::{SocketAddr, ToSocketAddrs},
    path::PathBuf,
    time::Duration,
};

use bytesize::ByteSize;
use tidings_broker::{Broker, Config, Error, Origin, TlsFiles};
use tidings_model::SourceName;
use tidings_pg_adapter::CancellationToken;
use tokio::task::JoinSet;

use super::{adapter::drain, broker_limits::LimitArgs};
use crate::{
    Failure,
    database::{self, DrainArgs},
    secret, shutdown_signal, tell,
};

#[derive(clap::Args)]
pub struct Args {
    /// The address to serve on; port 0 picks a free one
    #[arg(long, value_name = "ADDR", env = "TIDINGS_LISTEN", default_value = "127.0.0.1:8433", value_parser = address)]
    listen: SocketAddr,
    /// The folder of the log, which is made if need be
    #[arg(long, value_name = "DIR", env = "TIDINGS_DATA", default_value = "./tidings-data")]
    data: PathBuf,
    /// The broker's name, and the source of events published without one [default: the folder's last, or a new one]
    #[arg(long, env = "TIDINGS_NAME")]
    name: Option<SourceName>,
    /// How long to keep events
    #[arg(long, value_name = "TIME", env = "TIDINGS_RETAIN", default_value = "7d", value_parser = humantime::parse_duration)]
    retain: Duration,
    /// The most to keep of all logs together, such as 20GB; past it the oldest events go
    #[arg(long, value_name = "SIZE", env = "TIDINGS_RETAIN_SIZE")]
    retain_size: Option<ByteSize>,
    /// The most to keep past --retain because durable subscriptions still need it
    #[arg(long, value_name = "SIZE", env = "TIDINGS_HOLD_SIZE", default_value = "10GiB")]
    hold_size: ByteSize,
    /// Any broker of the network to join; may be repeated
    #[arg(long, value_name = "URL", env = "TIDINGS_JOIN", value_delimiter = ',', hide_env_values = true)]
    join: Vec<String>,
    /// Where other brokers reach this one [default: the address it listens on]
    #[arg(long, value_name = "URL", env = "TIDINGS_PUBLIC_URL")]
    public_url: Option<String>,
    /// How widely routes between brokers branch: up to this many brokers are one hop apart. Give all the same
    #[arg(long, value_name = "N", env = "TIDINGS_FANOUT", default_value_t = 16, value_parser = clap::value_parser!(u32).range(2..))]
    fanout: u32,
    /// A file with the network's secret, which signs tokens and by which brokers know each other
    #[arg(long, value_name = "FILE", env = "TIDINGS_SECRET_FILE")]
    secret_file: Option<PathBuf>,
    /// Listen beyond loopback without a secret, so that whoever can reach the port may do everything
    #[arg(long, env = "TIDINGS_INSECURE", value_parser = clap::builder::BoolishValueParser::new())]
    insecure: bool,
    /// Speak TLS only, with this PEM certificate and any intermediate ones after it; a renewed file is taken up
    #[arg(long, value_name = "FILE", env = "TIDINGS_TLS_CERT", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, as PEM
    #[arg(long, value_name = "FILE", env = "TIDINGS_TLS_KEY", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// A PEM file of the authorities that sign other brokers' certificates [default: the system's]
    #[arg(long, value_name = "FILE", env = "TIDINGS_CA")]
    ca: Option<PathBuf>,
    /// A further host name to answer to, for a broker without a secret or TLS; may be repeated
    #[arg(long = "allow-host", value_name = "NAME", env = "TIDINGS_ALLOW_HOST", value_delimiter = ',')]
    allow_hosts: Vec<String>,
    /// Let web pages from this origin use the API (scheme, host and port), or * for all; may be repeated
    #[arg(long = "allow-origin", value_name = "ORIGIN", env = "TIDINGS_ALLOW_ORIGIN", value_delimiter = ',')]
    allow_origins: Vec<Origin>,
    /// A RabbitMQ that keeps a copy of the log and state, from which a broker of this name rebuilds an empty folder;
    /// repeat it for the nodes of a cluster
    #[arg(long, value_name = "AMQP_URL", env = "TIDINGS_JOURNAL", value_delimiter = ',', hide_env_values = true)]
    journal: Vec<String>,
    /// A database to drain, as postgres://USER:PASSWORD@HOST:5432/NAME; may be repeated
    #[arg(long = "database", value_name = "URL", env = "TIDINGS_DATABASE", hide_env_values = true)]
    databases: Vec<String>,
    #[command(flatten)]
    drain: DrainArgs,
    #[command(flatten)]
    provider: crate::provider::ProviderArgs,
    #[command(flatten)]
    limits: LimitArgs,
}

pub async fn run(args: Args) -> Result<(), Failure> {
    let databases = args.databases.iter().map(|url| database::parse(url)).collect::<Result<Vec<_>, _>>()?;
    let mut config = Config::new(args.data);
    config.listen = args.listen;
    config.name = args.name.map(|name| name.to_string());
    config.retain = args.retain;
    config.retain_bytes = args.retain_size.map(|size| size.as_u64());
    config.hold_bytes = args.hold_size.as_u64();
    config.join = args.join;
    config.public_url = args.public_url;
    config.fanout = args.fanout;
    config.insecure = args.insecure;
    config.tls = args.tls_cert.zip(args.tls_key).map(|(certificate, key)| TlsFiles { certificate, key });
    config.ca = args.ca;
    config.limits = args.limits.limits();
    config.allow_hosts = args.allow_hosts;
    config.allow_origins = args.allow_origins;
    config.secret = args.secret_file.as_deref().map(secret::read).transpose()?;
    config.jwks = args.provider.jwks();
    config.journal = args.journal.iter().map(|url| url.as_str().into()).collect();

    let mut signal = std::pin::pin!(shutdown_signal());
    let started = tokio::select! {
        started = Broker::start(config) => started,
        () = &mut signal => return Ok(()),
    };
    let broker = started.map_err(|error| match error {
        Error::Url { .. } | Error::NoPublicUrl(_) | Error::Jwks(_) | Error::Setting(_) => Failure::bad_input(error),
        error => error.into(),
    })?;
    tell(format_args!("listening on {}", broker.url()));

    let stop = CancellationToken::new();
    let mut adapters = JoinSet::new();
    for database in databases {
        broker.watch(database.clone());
        let mut config = args.drain.config(database, vec![broker.url()]);
        config.options = broker.client_options();
        adapters.spawn(drain(config, stop.clone()));
    }
    let mut outcome = tokio::select! {
        () = signal => Ok(()),
        failure = broker.failed() => Err(failure.into()),
        Some(ended) = last_to_end(&mut adapters) => ended,
    };

    stop.cancel();
    outcome = outcome.and(last_to_end(&mut adapters).await.unwrap_or(Ok(())));
    outcome.and(broker.shutdown().await.map_err(Failure::from))
}

/// One database's trouble must not stop the others, so only the last adapter's end ends the broker.
async fn last_to_end(adapters: &mut JoinSet<Result<(), Failure>>) -> Option<Result<(), Failure>> {
    loop {
        match adapters.join_next().await?.unwrap_or_else(|panic| Err(panic.into())) {
            ended if adapters.is_empty() => return Some(ended),
            Ok(()) => {}
            Err(failure) => {
                failure.report();
                tracing::error!("an adapter has stopped until the broker is restarted; the others go on");
            }
        }
    }
}

pub fn address(text: &str) -> Result<SocketAddr, String> {
    let advice = "write it like 127.0.0.1:8433";
    text.to_socket_addrs().map_err(|error| format!("{error}; {advice}"))?.next().ok_or_else(|| advice.into())
}
