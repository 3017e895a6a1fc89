//! A web server whose every connection is handed to the test.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
};

use tidings_tests::{PATIENCE, eventually_blocking};

pub struct Server(TcpListener);

/// A connection whose request has been read.
pub struct Call {
    socket: TcpStream,
    head: Vec<String>,
}

impl Server {
    pub fn start() -> Self {
        Self::on(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    pub fn on(listener: TcpListener) -> Self {
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    pub fn url(&self) -> String {
        format!("http://{}/feed", self.0.local_addr().unwrap())
    }

    /// Whether a connection waits that the test has not taken.
    pub fn was_called(&self) -> bool {
        self.0.accept().is_ok()
    }

    #[track_caller]
    pub fn call(&self) -> Call {
        let mut accepted = None;
        eventually_blocking("the broker connects", || {
            accepted = self.0.accept().ok();
            accepted.is_some()
        });
        let (socket, _) = accepted.unwrap();
        socket.set_nonblocking(false).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let head = BufReader::new(&socket).lines().map(Result::unwrap).take_while(|line| !line.is_empty()).collect();
        Call { socket, head }
    }

    /// Answers the next call with a stream of server-sent events.
    #[track_caller]
    pub fn stream(&self) -> Call {
        let mut call = self.call();
        call.send("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream; charset=utf-8\r\n\r\n");
        call
    }
}

impl Call {
    pub fn line(&self) -> &str {
        &self.head[0]
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "))
    }

    pub fn send(&mut self, text: &str) {
        self.socket.write_all(text.as_bytes()).unwrap();
    }

    /// Sends `{"n":N}` with the id `N`.
    pub fn frame(&mut self, n: u64) {
        self.send(&format!("id: {n}\ndata: {{\"n\":{n}}}\n\n"));
    }

    /// Answers whole, and waits until the broker hangs up.
    #[track_caller]
    pub fn answer(mut self, status: u16, headers: &str, body: &str) {
        // The broker need not read a body to its end.
        let _ = write!(self.socket, "HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\n\r\n{body}", body.len());
        self.wait_until_closed();
    }

    #[track_caller]
    pub fn wait_until_closed(mut self) {
        let read = self.socket.read(&mut [0]).map_err(|error| error.kind());
        assert!(matches!(read, Ok(0) | Err(std::io::ErrorKind::ConnectionReset)), "it is still open: {read:?}");
    }
}
