//! How many connections a broker has, and which of them gives way to a new one.
//!
//! A connection is *busy* while it has a client's request, stream or native session, or is a proven broker's link.
//! Otherwise it is *idle*: in its handshake, sending headers, or between requests. Clients cannot make all seats busy,
//! and when all are taken the longest idle connection is closed. So there is always room for a broker or a health check.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU64, Ordering},
    },
};

use parking_lot::Mutex;
use tidings_client::transport::Binding;
use tidings_model::{Refusal, RefusalCode};
use tokio_util::sync::CancellationToken;

use crate::{Limits, descriptors};

/// The seats that clients cannot make busy, unless that is more than a quarter of all.
const RESERVE: usize = 1024;
/// This many connections may be idle even if links have taken the reserve.
const LEAST_IDLE: usize = 8;

pub(super) struct Seats {
    limits: Limits,
    most_clients: usize,
    most_open: usize,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// What closes each idle connection, by a ticket that rises with time.
    idle: BTreeMap<u64, CancellationToken>,
    tickets: u64,
    clients: usize,
    others: usize,
}

/// One connection. Each of its requests has this among its extensions.
pub(crate) struct Seat {
    seats: Arc<Seats>,
    ticket: AtomicU64,
    /// None for a client in this process.
    pub(crate) remote: Option<IpAddr>,
    /// Set if this broker ends the connection's TLS.
    pub(crate) binding: OnceLock<Binding>,
    /// The connection must close.
    pub(crate) evicted: CancellationToken,
}

/// Its connection is idle again when this is dropped.
pub(crate) struct Busy {
    seat: Arc<Seat>,
    is_client: bool,
}

impl Seats {
    pub(super) fn new(limits: Limits) -> Arc<Self> {
        let possible = descriptors::connection_limit();
        let for_clients = possible - RESERVE.min(possible / 4);
        if limits.connections.is_some_and(|wanted| wanted > for_clients) {
            tracing::warn!("the limit of open files leaves room for only {for_clients} clients' connections");
        }
        let most_clients = limits.connections.unwrap_or(for_clients).min(for_clients);
        let most_open = possible.min(most_clients + RESERVE);
        Arc::new(Self { limits, most_clients, most_open, state: Mutex::default() })
    }

    /// Seats a new connection, and tells whether another must close for it.
    pub(super) fn take(self: &Arc<Self>, remote: Option<IpAddr>) -> (Arc<Seat>, bool) {
        let (ticket, evicted) = (AtomicU64::new(0), CancellationToken::new());
        let seat = Arc::new(Seat { seats: self.clone(), ticket, remote, binding: OnceLock::new(), evicted });
        let mut state = self.state.lock();
        state.rest(&seat);
        let crowded = state.idle.len() > self.most_open.saturating_sub(state.clients + state.others).max(LEAST_IDLE);
        if crowded && let Some((_, longest_idle)) = state.idle.pop_first() {
            longest_idle.cancel();
        }
        (seat, crowded)
    }
}

impl State {
    fn rest(&mut self, seat: &Seat) {
        self.tickets += 1;
        self.idle.remove(&seat.ticket.swap(self.tickets, Ordering::Relaxed));
        self.idle.insert(self.tickets, seat.evicted.clone());
    }

    fn count(&mut self, is_client: bool) -> &mut usize {
        if is_client { &mut self.clients } else { &mut self.others }
    }
}

impl Seat {
    pub(crate) fn limits(&self) -> &Limits {
        &self.seats.limits
    }

    /// How many connections the broker's clients keep busy, and the most that they may.
    pub(crate) fn clients(&self) -> (usize, usize) {
        (self.seats.state.lock().clients, self.seats.most_clients)
    }

    /// For a client's request. The broker's own adapters are never refused.
    pub(crate) fn occupy(self: &Arc<Self>) -> Result<Busy, Refusal> {
        let (mut state, most) = (self.seats.state.lock(), self.seats.most_clients);
        if self.remote.is_some() && state.clients >= most {
            let advice = "see its --max-connections and its limit of open files";
            let detail = format!("the broker has its most connections, {most}; {advice}");
            return Err(Refusal::new(RefusalCode::Unavailable, detail));
        }
        Ok(self.work(&mut state, self.remote.is_some()))
    }

    /// For a broker that has been welcomed.
    pub(crate) fn link(self: &Arc<Self>) -> Busy {
        self.work(&mut self.seats.state.lock(), false)
    }

    fn work(self: &Arc<Self>, state: &mut State, is_client: bool) -> Busy {
        state.idle.remove(&self.ticket.load(Ordering::Relaxed));
        *state.count(is_client) += 1;
        Busy { seat: self.clone(), is_client }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.seats.state.lock().idle.remove(self.ticket.get_mut());
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let mut state = self.seat.seats.state.lock();
        *state.count(self.is_client) -= 1;
        state.rest(&self.seat);
    }
}
