//! A blocking HTTP client that shares no code with the broker. Every status is a response, never an error.
//!
//! ```no_run
//! # let broker = tidings_tests::Broker::start();
//! use tidings_tests::http;
//!
//! let mut stream = http::get(broker.at("/v1/types/T/events")).query("filter", "n > 1").send().expect_status(200);
//! http::post(broker.at("/v1/types/T/events")).json(&serde_json::json!({"n": 2})).send().expect_status(200);
//! assert_eq!(stream.next_data_event().json()["data"]["n"], 2);
//! ```

use std::io::{BufRead, BufReader, Read};

use serde_json::Value;
use ureq::http::{self, HeaderMap};
use ureq::{Agent, BodyReader};

use crate::PATIENCE;
use crate::process::parse_json;

/// A `GET` request.
pub fn get(url: impl Into<String>) -> Request {
    request("GET", url)
}

/// A `POST` request.
pub fn post(url: impl Into<String>) -> Request {
    request("POST", url)
}

/// A `PUT` request.
pub fn put(url: impl Into<String>) -> Request {
    request("PUT", url)
}

/// A `DELETE` request.
pub fn delete(url: impl Into<String>) -> Request {
    request("DELETE", url)
}

/// A request with any method.
pub fn request(method: &str, url: impl Into<String>) -> Request {
    Request { head: http::Request::builder().method(method), url: url.into(), body: None }
}

/// A request that has not been sent yet.
#[must_use]
pub struct Request {
    head: http::request::Builder,
    url: String,
    body: Option<Vec<u8>>,
}

impl Request {
    /// Adds a query parameter, encoding its value.
    pub fn query(mut self, name: &str, value: &str) -> Self {
        let separator = if self.url.contains('?') { '&' } else { '?' };
        let encoded: String = value.bytes().map(|byte| format!("%{byte:02X}")).collect();
        self.url += &format!("{separator}{name}={encoded}");
        self
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.head = self.head.header(name, value);
        self
    }

    /// Sets the body and its content type.
    pub fn body(mut self, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        self.body = Some(body.into());
        self.header("content-type", content_type)
    }

    /// Sets a JSON body.
    pub fn json(self, body: &Value) -> Self {
        self.body("application/json", body.to_string())
    }

    /// Sends the request, and returns once the response's headers have arrived.
    #[track_caller]
    pub fn send(self) -> Response {
        self.try_send().expect("the server answers")
    }

    /// Like [`Self::send`], for a server that may be down.
    pub fn try_send(self) -> Result<Response, ureq::Error> {
        let config = Agent::config_builder().http_status_as_error(false).proxy(None).timeout_global(Some(PATIENCE));
        let agent = config.build().new_agent();
        let head = self.head.uri(self.url);
        let response = match self.body {
            Some(body) => agent.run(head.body(body)?),
            None => agent.run(head.body(())?),
        };
        let (head, body) = response?.into_parts();
        Ok(Response { status: head.status.as_u16(), headers: head.headers, body: BufReader::new(body.into_reader()) })
    }
}

/// A response whose body is read on demand, whole or as a stream.
pub struct Response {
    /// The status code.
    pub status: u16,
    headers: HeaderMap,
    body: BufReader<BodyReader<'static>>,
}

impl Response {
    /// Asserts the status, showing the body if it is an unexpected error.
    #[track_caller]
    pub fn expect_status(mut self, status: u16) -> Self {
        if self.status != status {
            // The body of a success may be a stream that never ends.
            let body = if self.status >= 400 { self.text() } else { String::new() };
            panic!("expected status {status}, got {} {body}", self.status);
        }
        self
    }

    /// The value of a header.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The rest of the body.
    #[track_caller]
    pub fn text(&mut self) -> String {
        self.try_text().expect("the body arrives whole, as UTF-8")
    }

    /// Like [`Self::text`], for a server that may die meanwhile.
    pub fn try_text(&mut self) -> std::io::Result<String> {
        std::io::read_to_string(&mut self.body)
    }

    /// The rest of a body that need not be text.
    #[track_caller]
    pub fn bytes(&mut self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.body.read_to_end(&mut bytes).expect("the body arrives whole");
        bytes
    }

    /// The rest of the body, as JSON.
    #[track_caller]
    pub fn json(&mut self) -> Value {
        parse_json(&self.text())
    }

    /// The next line without its ending, or `None` at the end of the body.
    #[track_caller]
    pub fn next_line(&mut self) -> Option<String> {
        self.try_next_line().expect("the next line arrives")
    }

    /// Like [`Self::next_line`], for a server that may die meanwhile.
    pub fn try_next_line(&mut self) -> std::io::Result<Option<String>> {
        self.body.by_ref().lines().next().transpose()
    }

    /// The next line of NDJSON, be it an event or a notice.
    #[track_caller]
    pub fn next_json(&mut self) -> Value {
        parse_json(&self.next_line().expect("the stream goes on"))
    }

    /// The next server-sent event, named or not, or `None` at the end of the body.
    #[track_caller]
    pub fn next_event(&mut self) -> Option<ServerSentEvent> {
        let (mut name, mut id, mut data) = (None, None, Vec::new());
        loop {
            let line = self.next_line()?;
            let (field, value) = line.split_once(':').unwrap_or((&line, ""));
            let value = value.strip_prefix(' ').unwrap_or(value).to_owned();
            match field {
                "event" => name = Some(value),
                "id" => id = Some(value),
                "data" => data.push(value),
                _ if line.is_empty() && data.is_empty() => name = None,
                _ if line.is_empty() => return Some(ServerSentEvent { name, id, data: data.join("\n") }),
                _ => {}
            }
        }
    }

    /// The next unnamed server-sent event. Only the notices `ready` and `cursor` may come before it.
    #[track_caller]
    pub fn next_data_event(&mut self) -> ServerSentEvent {
        loop {
            let event = self.next_event().expect("the stream goes on");
            match event.name.as_deref() {
                None => return event,
                Some("ready" | "cursor") => {}
                Some(_) => panic!("expected an event, got {event:?}"),
            }
        }
    }
}

/// One message of a `text/event-stream`.
#[derive(Clone, Debug)]
pub struct ServerSentEvent {
    /// Its `event:` field, which notices have and events lack.
    pub name: Option<String>,
    /// Its `id:` field.
    pub id: Option<String>,
    /// Its `data:` lines.
    pub data: String,
}

impl ServerSentEvent {
    /// The data, as JSON.
    #[track_caller]
    pub fn json(&self) -> Value {
        parse_json(&self.data)
    }
}
