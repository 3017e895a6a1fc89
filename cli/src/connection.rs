//! The arguments by which every client command finds a broker.

/// Where the broker is.
#[derive(clap::Args)]
pub struct BrokerArgs {
    /// A broker's URL; give several to fall back on the others
    #[arg(
        long = "broker",
        value_name = "URL",
        env = "TIDINGS_BROKER",
        hide_env_values = true,
        value_delimiter = ',',
        default_value = "http://127.0.0.1:8433"
    )]
    pub urls: Vec<String>,
}
