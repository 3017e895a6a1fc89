//! What a client brings to a broker: a token, and the authorities that it trusts. Both are looked at for each connection.

use std::{fmt, path::Path, sync::Arc};

use futures_util::{FutureExt, TryFutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tidings_model::Secret;

use crate::{
    Error,
    transport::{Socket, Trust, read_text},
};

const MAX_TOKEN_BYTES: usize = 64 << 10;

type Tokens = dyn Fn() -> BoxFuture<'static, Result<Secret, Error>> + Send + Sync;

/// How to [connect](crate::Client::connect_with). By default there is no token, and the system's authorities are trusted.
///
/// ```no_run
/// use tidings_client::{Client, Options};
///
/// # async fn example() -> Result<(), tidings_client::Error> {
/// let options = Options::new().token_file("/run/secrets/token")?.ca_file("ca.pem")?;
/// let client = Client::connect_with(["https://events.example.com:8433"], options).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Options {
    tokens: Option<Arc<Tokens>>,
    pub(crate) trust: Arc<Trust>,
    pub(crate) in_process: Option<Arc<dyn Fn() -> Socket + Send + Sync>>,
}

impl Options {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sends this token. Once it has expired, requests and subscriptions fail as
    /// [unauthorized](crate::RefusalCode::Unauthorized).
    pub fn token(self, token: impl Into<Secret>) -> Self {
        let token = token.into();
        self.token_from(move || std::future::ready(Ok::<_, Error>(token.clone())))
    }

    /// Sends the token in a file, which is read now and again for each connection. If it then holds none, the last one
    /// is sent.
    pub fn token_file(self, path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref().to_owned();
        let last = Mutex::new(read_token(&path)?);
        Ok(self.token_from(move || {
            let mut last = last.lock();
            match read_token(&path) {
                Ok(token) => *last = token,
                Err(error) => tracing::debug!("{error}; sending the token that it had before"),
            }
            std::future::ready(Ok::<_, Error>(last.clone()))
        }))
    }

    /// Calls `fresh` for a token before each connection. A broker ends a connection when its token expires; the client
    /// then connects again, and subscriptions go on from their cursors. A failure counts as a broker that is down.
    pub fn token_from<F, T, E>(self, fresh: impl Fn() -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<T, E>> + Send + 'static,
        T: Into<Secret>,
        E: Into<Box<dyn std::error::Error + Send + Sync>>,
    {
        let tokens = move || fresh().map_ok(|token| token.into()).map_err(|cause| Error::Token(cause.into())).boxed();
        Self { tokens: Some(Arc::new(tokens)), ..self }
    }

    /// Trusts only the certificates in a PEM file: authorities, or a broker's self-signed one. The file is read now and
    /// again for each connection.
    pub fn ca_file(self, path: impl AsRef<Path>) -> Result<Self, Error> {
        Ok(Self { trust: Arc::new(Trust::file(path.as_ref()).map_err(Error::Setting)?), ..self })
    }

    /// Reaches a broker in this process by `open`, whatever the URL.
    #[doc(hidden)]
    pub fn in_process(self, open: impl Fn() -> Socket + Send + Sync + 'static) -> Self {
        Self { in_process: Some(Arc::new(open)), ..self }
    }

    /// The value of the `Authorization` header.
    pub(crate) async fn authorization(&self) -> Result<Option<Secret>, Error> {
        let Some(tokens) = &self.tokens else { return Ok(None) };
        let token = checked(tokens().await?.expose()).map_err(|why| Error::Setting(format!("the token {why}")))?;
        Ok(Some(format!("Bearer {}", token.expose()).into()))
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options").finish_non_exhaustive()
    }
}

fn read_token(path: &Path) -> Result<Secret, Error> {
    let text = read_text(path).map_err(Error::Setting)?;
    checked(&text).map_err(|why| Error::Setting(format!("the token in {} {why}", path.display())))
}

fn checked(token: &str) -> Result<Secret, String> {
    match token.trim() {
        "" => Err("is empty".into()),
        token if token.len() > MAX_TOKEN_BYTES => Err(format!("is longer than {} KiB", MAX_TOKEN_BYTES >> 10)),
        token if token.bytes().all(|byte| byte.is_ascii_graphic()) => Ok(token.into()),
        _ => Err("must be one word of ASCII, without \"Bearer\"".into()),
    }
}
