//! The arguments by which every client command finds a broker.

use std::path::PathBuf;

use anyhow::anyhow;
use tidings_client::{Client, Error, Options, RefusalCode};

use crate::Failure;

/// Where the broker is, and what to bring to it.
#[derive(clap::Args)]
pub struct BrokerArgs {
    /// A broker's URL; give several of one network to move on when one fails
    #[arg(
        long = "broker",
        global = true,
        value_name = "URL",
        env = "TIDINGS_BROKER",
        hide_env_values = true,
        value_delimiter = ',',
        default_value = "http://127.0.0.1:8433"
    )]
    pub urls: Vec<String>,
    /// The token to send. Other users of the machine can see a command line, so prefer the variable or a file
    #[arg(long, global = true, env = "TIDINGS_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// A file with the token, which is read again for each connection; it overrides --token
    #[arg(long, global = true, value_name = "FILE", env = "TIDINGS_TOKEN_FILE")]
    token_file: Option<PathBuf>,
    /// A PEM file of the authorities to trust for https [default: the system's]
    #[arg(long, global = true, value_name = "FILE", env = "TIDINGS_CA")]
    ca: Option<PathBuf>,
}

impl BrokerArgs {
    /// Connects to the first broker that answers.
    pub async fn connect(&self) -> Result<Client, Failure> {
        Client::connect_with(&self.urls, self.options()?).await.map_err(|error| match error {
            Error::Connect { .. } => {
                anyhow!("{error}; start one with `tidings broker`, or name one with --broker").into()
            }
            _ if error.code() == Some(RefusalCode::Unauthorized)
                && self.token().is_none()
                && self.token_file.is_none() =>
            {
                anyhow!("{error}; give a token with --token-file or TIDINGS_TOKEN").into()
            }
            other => Failure::client(other),
        })
    }

    /// The token and the authorities. Their files are checked here.
    pub fn options(&self) -> Result<Options, Failure> {
        let options = match (&self.token_file, self.token()) {
            (Some(path), _) => Options::new().token_file(path).map_err(Failure::client)?,
            (None, Some(token)) => Options::new().token(token),
            (None, None) => Options::new(),
        };
        self.ca.iter().try_fold(options, Options::ca_file).map_err(Failure::client)
    }

    /// A variable that is set to nothing is no token.
    fn token(&self) -> Option<&str> {
        self.token.as_deref().filter(|token| !token.is_empty())
    }
}
