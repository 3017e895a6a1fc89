//! A webhook's other end, which answers as a test tells it and remembers every request.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Instant;

use serde_json::{Value, json};
use tidings_tests::eventually_blocking;
use ureq::http::{HeaderMap, HeaderName};

pub struct Endpoint {
    pub port: u16,
    shared: Arc<Shared>,
}

#[derive(Clone)]
pub struct Request {
    pub line: String,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    pub event: Value,
    pub time: Instant,
}

/// Gives a whole HTTP response. With none, the request is never answered.
type Handler = Arc<dyn Fn(&Request) -> Option<String> + Send + Sync>;

struct Shared {
    handler: Mutex<Handler>,
    requests: Mutex<Vec<Request>>,
    closed: AtomicBool,
}

/// A response with further header lines and a body.
pub fn answer_with(status: u16, headers: &str, body: &str) -> Option<String> {
    Some(format!("HTTP/1.1 {status} X\r\n{headers}content-length: {}\r\n\r\n{body}", body.len()))
}

pub fn answer(status: u16) -> Option<String> {
    answer_with(status, "", "")
}

impl Endpoint {
    /// It accepts everything until it is told otherwise.
    pub fn start() -> Self {
        Self::on(0, |stream| stream)
    }

    /// `wrap` may put TLS around each connection.
    pub fn on<S: Read + Write + Send + 'static>(port: u16, wrap: impl Fn(TcpStream) -> S + Send + 'static) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        let handler: Handler = Arc::new(|_| answer(200));
        let shared = Arc::new(Shared { handler: handler.into(), requests: Mutex::default(), closed: false.into() });
        let endpoint = Self { port: listener.local_addr().unwrap().port(), shared: shared.clone() };
        thread::spawn(move || {
            for stream in listener.incoming().take_while(|_| !shared.closed.load(Ordering::SeqCst)).flatten() {
                let (shared, stream) = (shared.clone(), wrap(stream));
                thread::spawn(move || shared.serve(BufReader::new(stream)));
            }
        });
        endpoint
    }

    pub fn answers(&self, handler: impl Fn(&Request) -> Option<String> + Send + Sync + 'static) {
        *self.shared.handler.lock().unwrap() = Arc::new(handler);
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/hook", self.port)
    }

    /// A sink that points here, with whatever `more` has.
    pub fn sink(&self, mut more: Value) -> Value {
        more["url"] = self.url().into();
        json!({"webhook": more})
    }

    pub fn requests(&self) -> Vec<Request> {
        self.shared.requests.lock().unwrap().clone()
    }

    /// The `n` of each request.
    pub fn numbers(&self) -> Vec<i64> {
        self.shared.requests.lock().unwrap().iter().map(Request::n).collect()
    }

    #[track_caller]
    pub fn wait_for(&self, count: usize) -> Vec<Request> {
        eventually_blocking(&format!("{count} requests have come"), || {
            self.shared.requests.lock().unwrap().len() >= count
        });
        self.requests()
    }
}

impl Drop for Endpoint {
    fn drop(&mut self) {
        self.shared.closed.store(true, Ordering::SeqCst);
        drop(TcpStream::connect(("127.0.0.1", self.port)));
    }
}

impl Request {
    pub fn n(&self) -> i64 {
        self.event["data"]["n"].as_i64().unwrap()
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers[name].to_str().unwrap()
    }
}

impl Shared {
    /// It ends when the broker closes the connection.
    fn serve(&self, mut stream: BufReader<impl Read + Write>) -> Option<()> {
        loop {
            let mut lines = stream.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let line = lines.next()?;
            let headers = lines.map(|line| {
                let (name, value) = line.split_once(':').unwrap();
                (name.parse::<HeaderName>().unwrap(), value.trim().parse().unwrap())
            });
            let headers: HeaderMap = headers.collect();
            let mut body = vec![0; headers.get("content-length")?.to_str().unwrap().parse().unwrap()];
            stream.read_exact(&mut body).ok()?;
            let event = serde_json::from_slice(&body).unwrap();
            let request = Request { line, headers, body, event, time: Instant::now() };
            let handler = self.handler.lock().unwrap().clone();
            self.requests.lock().unwrap().push(request.clone());
            if let Some(response) = handler(&request) {
                stream.get_mut().write_all(response.as_bytes()).ok()?;
            }
        }
    }
}
