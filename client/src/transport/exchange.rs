//! One HTTP request on a socket of its own, which may switch it to frames.

use std::{future::poll_fn, io, pin::Pin};

use bytes::{Bytes, BytesMut};
use hyper::{
    Request, Response,
    body::{Body, Incoming},
    client::conn::http1,
};
use hyper_util::rt::TokioIo;
use tidings_model::{Refusal, RefusalCode};

use super::{Endpoint, Socket};

const MAX_PROBLEM_BYTES: usize = 16 << 10;

/// Why there is no connection.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    /// Another try may succeed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The other end has no TLS, or a certificate that is not believed.
    #[error("{0}")]
    Tls(String),
    /// The broker answered, and will answer the same again.
    #[error(transparent)]
    Refused(Refusal),
}

/// A response whose body is yet to be read.
pub struct Answer(Response<Incoming>);

impl Endpoint {
    /// Sends a request for `path`, which may have a query.
    pub(crate) async fn request(
        &self,
        socket: Socket,
        (method, path): (&str, &str),
        headers: &[(&str, &str)],
        body: String,
    ) -> io::Result<Answer> {
        let mut request = Request::builder().method(method).uri(format!("{}{path}", self.prefix));
        for (name, value) in [("host", self.address())].iter().chain(headers) {
            request = request.header(*name, *value);
        }
        let request = request.body(body).map_err(io::Error::other)?;
        let (mut sender, connection) = http1::handshake(TokioIo::new(socket)).await.map_err(broken)?;
        let answer = sender.send_request(request);
        // It ends when the answer, or the wait for it, is dropped.
        tokio::spawn(connection.with_upgrades());
        answer.await.map(Answer).map_err(broken)
    }

    /// Asks for `protocol` at `path`. It gives the socket, and the bytes that followed the response.
    pub async fn upgrade(
        &self,
        socket: Socket,
        (path, protocol): (&str, &str),
        header: Option<(&str, &str)>,
    ) -> Result<(Socket, BytesMut), Failure> {
        let headers: Vec<_> = [("connection", "upgrade"), ("upgrade", protocol)].into_iter().chain(header).collect();
        let answer = self.request(socket, ("GET", path), &headers, String::new()).await?;
        let status = answer.status();
        if status == 101 {
            let upgraded = hyper::upgrade::on(answer.0).await.map_err(broken)?;
            let parts = upgraded.downcast::<TokioIo<Socket>>().map_err(|_| io::Error::other("the socket is lost"))?;
            return Ok((parts.io.into_inner(), BytesMut::from(&parts.read_buf[..])));
        }
        let said = format!("it answers HTTP {status} when asked for {protocol}");
        Err(match (status, answer.problem().await) {
            (401 | 403, problem) => {
                let code = if status == 401 { RefusalCode::Unauthorized } else { RefusalCode::Forbidden };
                let detail = problem.map_or(said, |problem| problem.detail);
                Failure::Refused(Refusal::new(code, format!("the broker at {} refuses: {detail}", self.address())))
            }
            (400, Some(problem)) => Failure::Refused(problem),
            (_, Some(problem)) => io::Error::other(format!("{said}: {problem}")).into(),
            (_, None) => io::Error::other(said).into(),
        })
    }
}

impl Answer {
    /// The HTTP status.
    pub fn status(&self) -> u16 {
        self.0.status().as_u16()
    }

    /// The next part of the body. One that is cut short is an error.
    pub async fn chunk(&mut self) -> io::Result<Option<Bytes>> {
        let frame = poll_fn(|context| Pin::new(self.0.body_mut()).poll_frame(context)).await;
        Ok(frame.transpose().map_err(broken)?.map(|frame| frame.into_data().unwrap_or_default()))
    }

    /// The whole body, if it has at most `most` bytes.
    pub async fn bytes(mut self, most: usize) -> io::Result<Bytes> {
        let mut body = BytesMut::new();
        while let Some(chunk) = self.chunk().await? {
            body.extend_from_slice(&chunk);
            if body.len() > most {
                return Err(io::Error::other(format!("its answer is longer than {most} bytes")));
            }
        }
        Ok(body.freeze())
    }

    /// Whoever answers is not known to be a broker yet, so its text is kept to one line.
    async fn problem(self) -> Option<Refusal> {
        let problem: Refusal = serde_json::from_slice(&self.bytes(MAX_PROBLEM_BYTES).await.ok()?).ok()?;
        Some(Refusal::new(problem.code, problem.detail.replace(char::is_control, " ")))
    }
}

fn broken(error: hyper::Error) -> io::Error {
    io::Error::other(match std::error::Error::source(&error) {
        Some(cause) if !error.is_parse() => cause.to_string(),
        _ => "what listens there does not answer in HTTP".into(),
    })
}
