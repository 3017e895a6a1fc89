//! Proxies on loopback between named processes, whose links a test can cut.

use std::collections::{HashMap, HashSet};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::thread;

/// The proxies end when this is dropped.
#[derive(Default)]
pub struct Links {
    proxies: Vec<SocketAddr>,
    wires: Arc<Wires>,
}

/// How a link fails.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cut {
    /// Its connections are closed, and so are new ones.
    Reset,
    /// Nothing passes, and neither end is told.
    BlackHole,
}

#[derive(Default)]
struct Wires {
    state: Mutex<Switchboard>,
    changed: Condvar,
    bytes: AtomicU64,
}

#[derive(Default)]
struct Switchboard {
    cuts: HashMap<Pair, Cut>,
    /// Those whose last cut has stopped something.
    felt: HashSet<Pair>,
    sockets: Vec<(Pair, std::sync::Weak<TcpStream>)>,
    closed: bool,
}

/// Two names, in order.
type Pair = [String; 2];

impl Links {
    /// Starts a proxy that leads to `to`. Gives its address, and the place for the address of `to`, for which
    /// connections wait. Without `from`, it reads from each request which broker dials.
    pub fn proxy(&mut self, from: Option<&str>, to: &str) -> (SocketAddr, Arc<OnceLock<String>>) {
        let listener = TcpListener::bind("127.0.0.1:0").expect("a loopback port is free");
        let (address, target) = (listener.local_addr().unwrap(), Arc::new(OnceLock::new()));
        self.proxies.push(address);
        let (wires, from, to, proxied) = (self.wires.clone(), from.map(str::to_owned), to.to_owned(), target.clone());
        thread::spawn(move || wires.proxy(&listener, from, &to, &proxied));
        (address, target)
    }

    /// Cuts the link between two names, both ways.
    pub fn cut(&self, a: &str, b: &str, how: Cut) {
        let pair = pair(a, b);
        let mut state = self.wires.state.lock().unwrap();
        let sockets = state.sockets.iter().filter(|(ends, _)| how == Cut::Reset && *ends == pair);
        sockets.filter_map(|(_, socket)| socket.upgrade()).for_each(|socket| _ = socket.shutdown(Shutdown::Both));
        state.felt.remove(&pair);
        state.cuts.insert(pair, how);
        self.wires.changed.notify_all();
    }

    /// Mends a link. What a black hole held back then arrives, as TCP would resend it.
    pub fn heal(&self, a: &str, b: &str) {
        self.wires.state.lock().unwrap().cuts.remove(&pair(a, b));
        self.wires.changed.notify_all();
    }

    /// Whether the last cut of a link has ended a connection, or held back bytes.
    pub fn was_felt(&self, a: &str, b: &str) -> bool {
        self.wires.state.lock().unwrap().felt.contains(&pair(a, b))
    }

    /// How many bytes have crossed the links so far.
    pub fn bytes(&self) -> u64 {
        self.wires.bytes.load(Ordering::Relaxed)
    }
}

impl Drop for Links {
    fn drop(&mut self) {
        self.wires.state.lock().unwrap().closed = true;
        self.wires.changed.notify_all();
        // Each proxy looks up once more, and ends.
        self.proxies.iter().for_each(|proxy| _ = TcpStream::connect(proxy));
    }
}

impl Wires {
    fn proxy(
        self: Arc<Self>,
        listener: &TcpListener,
        from: Option<String>,
        name: &str,
        target: &Arc<OnceLock<String>>,
    ) {
        for socket in listener.incoming().flatten().take_while(|_| !self.state.lock().unwrap().closed) {
            let (wires, from, name, target) = (self.clone(), from.clone(), name.to_owned(), target.clone());
            thread::spawn(move || wires.connect(socket, from, name, target.wait()));
        }
    }

    fn connect(&self, dialler: TcpStream, from: Option<String>, name: String, target: &str) -> Option<()> {
        let (mut reader, mut request) = (BufReader::new(&dialler), String::new());
        while from.is_none() && !request.ends_with("\r\n\r\n") {
            reader.read_line(&mut request).ok().filter(|bytes| *bytes > 0)?;
        }
        let named = request.lines().find_map(|line| line.strip_prefix("tidings-broker: "));
        let pair = pair(from.as_deref().or(named).unwrap_or_default(), &name);
        let early = [request.as_bytes(), reader.buffer()].concat();
        let (dialler, dialled) = (Arc::new(dialler), Arc::new(TcpStream::connect(target).ok()?));
        for socket in [&dialler, &dialled] {
            socket.set_nodelay(true).ok()?;
            self.state.lock().unwrap().sockets.push((pair.clone(), Arc::downgrade(socket)));
        }
        thread::scope(|scope| {
            scope.spawn(|| self.pump(&pair, early.as_slice().chain(&*dialler), &dialled));
            self.pump(&pair, &*dialled, &dialler);
        });
        Some(())
    }

    fn pump(&self, pair: &Pair, mut from: impl Read, mut to: &TcpStream) {
        let mut buffer = vec![0; 64 << 10];
        loop {
            let bytes = from.read(&mut buffer).unwrap_or(0);
            self.bytes.fetch_add(bytes as u64, Ordering::Relaxed);
            if !self.wait_for_passage(pair) || bytes == 0 || to.write_all(&buffer[..bytes]).is_err() {
                let _ = to.shutdown(Shutdown::Both);
                return;
            }
        }
    }

    /// Waits while the link is a black hole, then gives whether it is whole.
    fn wait_for_passage(&self, pair: &Pair) -> bool {
        let swallows = |state: &mut Switchboard| !state.closed && state.cuts.get(pair) == Some(&Cut::BlackHole);
        let mut state = self.state.lock().unwrap();
        if state.cuts.contains_key(pair) {
            state.felt.insert(pair.clone());
        }
        !self.changed.wait_while(state, swallows).unwrap().cuts.contains_key(pair)
    }
}

fn pair(a: &str, b: &str) -> Pair {
    [a.min(b).into(), a.max(b).into()]
}
