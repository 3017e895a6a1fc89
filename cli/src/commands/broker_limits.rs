//! The flags of `tidings broker` that bound what clients may take.

use std::time::Duration;

use bytesize::ByteSize;
use clap::builder::RangedU64ValueParser;
use tidings_broker::Limits;

#[derive(clap::Args)]
#[command(next_help_heading = "Limits")]
pub struct LimitArgs {
    /// The most connections on which clients are served at once [default: what the limit of open files allows]
    #[arg(long, value_name = "N", env = "TIDINGS_MAX_CONNECTIONS", value_parser = count())]
    max_connections: Option<usize>,
    /// The most subscriptions that clients may have open
    #[arg(long, value_name = "N", env = "TIDINGS_MAX_SUBSCRIPTIONS", value_parser = count(), default_value_t = Limits::default().subscriptions)]
    max_subscriptions: usize,
    /// The most of them on one connection
    #[arg(long, value_name = "N", env = "TIDINGS_MAX_CONNECTION_SUBSCRIPTIONS", value_parser = count(), default_value_t = Limits::default().connection_subscriptions)]
    max_connection_subscriptions: usize,
    /// The largest HTTP body, from 1KiB up to the default
    #[arg(long, value_name = "SIZE", env = "TIDINGS_MAX_BODY", default_value = "64MiB")]
    max_body: ByteSize,
    /// How long a TLS handshake, a request's headers or a pause in its body may take
    #[arg(long, value_name = "TIME", env = "TIDINGS_REQUEST_TIMEOUT", default_value = "30s", value_parser = humantime::parse_duration)]
    request_timeout: Duration,
}

impl LimitArgs {
    pub fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        limits.connections = self.max_connections;
        limits.subscriptions = self.max_subscriptions;
        limits.connection_subscriptions = self.max_connection_subscriptions;
        limits.body_bytes = self.max_body.as_u64().try_into().unwrap_or(usize::MAX);
        limits.request_timeout = self.request_timeout;
        limits
    }
}

fn count() -> RangedU64ValueParser<usize> {
    (1..=1_000_000_000).into()
}
