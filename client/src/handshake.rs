//! Reaching one broker with a client's options: for the native protocol, or for one request to the HTTP API.

use std::{io, time::Duration};

use bytes::{Bytes, BytesMut};
use serde_json::Value;
use tidings_model::{Secret, wire};
use tokio::time::timeout;

use crate::{
    Client, Error, Options,
    transport::{Answer, Endpoint, Failure, Socket},
};

const TIMEOUT: Duration = Duration::from_secs(5);
/// How long the HTTP API has for an answer.
const ANSWER_TIMEOUT: Duration = Duration::from_mins(5);
const MAX_ANSWER_BYTES: usize = 1 << 30;

/// Gives the socket, and the bytes that followed the HTTP response.
pub(crate) async fn upgrade(
    endpoint: &Endpoint,
    options: &Options,
    authorization: Option<&Secret>,
) -> Result<(Socket, BytesMut), Error> {
    let header = authorization.map(|value| ("authorization", value.expose()));
    let steps = async { endpoint.upgrade(open(endpoint, options).await?, (wire::PATH, wire::PROTOCOL), header).await };
    within(TIMEOUT, endpoint, Box::pin(steps)).await
}

impl Client {
    /// Sends one request to the HTTP API of the client's broker, and gives the status and the body. `path` is
    /// percent-encoded already, and may have a query. It is not tried again.
    #[doc(hidden)]
    pub async fn http(&self, method: &str, path: &str, body: Option<&Value>) -> Result<(u16, Bytes), Error> {
        let answer = self.http_stream(method, path, body).await?;
        let status = answer.status();
        let body = async { Ok(answer.bytes(MAX_ANSWER_BYTES).await?) };
        Ok((status, within(ANSWER_TIMEOUT, self.brokers().current(), body).await?))
    }

    /// Like [`Self::http`], for a body that is read in parts.
    #[doc(hidden)]
    pub async fn http_stream(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Answer, Error> {
        let (endpoint, options) = (self.brokers().current(), self.brokers().options());
        let authorization = options.authorization().await?;
        let mut headers = Vec::from_iter(authorization.as_ref().map(|value| ("authorization", value.expose())));
        headers.extend(body.map(|_| ("content-type", "application/json")));
        let body = body.map(Value::to_string).unwrap_or_default();
        let socket = within(TIMEOUT, endpoint, open(endpoint, options)).await?;
        let answer = async { Ok(endpoint.request(socket, (method, path), &headers, body).await?) };
        within(ANSWER_TIMEOUT, endpoint, answer).await
    }
}

async fn open(endpoint: &Endpoint, options: &Options) -> Result<Socket, Failure> {
    match &options.in_process {
        Some(open) => Ok(open()),
        None => Ok(endpoint.open(&options.trust).await?.0),
    }
}

async fn within<T>(
    time: Duration,
    endpoint: &Endpoint,
    steps: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Error> {
    let outcome = timeout(time, steps).await.unwrap_or_else(|_| Err(Failure::Io(io::ErrorKind::TimedOut.into())));
    outcome.map_err(|failure| match failure {
        Failure::Io(cause) => Error::Connect { address: endpoint.address().into(), cause },
        Failure::Tls(cause) => Error::Tls { address: endpoint.address().into(), cause },
        Failure::Refused(refusal) => Error::Refused(refusal),
    })
}
