//! Requests to a broker's HTTP API, for the commands that the native protocol has no message for.

use anyhow::anyhow;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use tidings_client::{Client, Error};

use crate::Failure;

/// Gives the body of a success. A problem becomes the failure that the same refusal of a native request would.
pub async fn request(client: &Client, method: &str, path: &str, body: Option<&Value>) -> Result<Vec<u8>, Failure> {
    let (status, body) = client.http(method, path, body).await.map_err(Failure::client)?;
    if (200..300).contains(&status) {
        return Ok(body.to_vec());
    }
    Err(match serde_json::from_slice(&body) {
        Ok(refusal) => Failure::client(Error::Refused(refusal)),
        Err(_) => anyhow!("the broker answered with status {status}").into(),
    })
}

/// `text` as one part of a path, or as a parameter's value.
pub fn encoded(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}
