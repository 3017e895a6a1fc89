//! The directory, as the rest of the broker uses it. When the broker is alone, nothing here waits.

use std::{
    sync::{Arc, Weak},
    time::Instant,
};

use parking_lot::Mutex;
use serde::Serialize;
use tidings_model::{Refusal, RefusalCode};
use tidings_routing::{
    BrokerName,
    overlay::{Json, Key, MAX_VALUE_BYTES, Overlay, Ticket, View},
};
use tokio::sync::{oneshot, watch};

use super::{Network, State};

/// The other brokers' values under a key, kept current. It starts empty unless the key is watched already.
pub(crate) struct Watch {
    view: watch::Receiver<View>,
    key: Key,
    state: Weak<Mutex<State>>,
}

pub(super) struct Watched {
    pub(super) view: watch::Sender<View>,
    watchers: usize,
}

impl Network {
    /// Sets or withdraws this broker's value under `key`, at once and so in the order of the calls. The future ends
    /// when the rendezvous have it, or after a bounded wait, and need not be awaited. Only a value past the limit fails.
    pub(crate) fn register<T: Serialize>(
        &self,
        key: Key,
        value: Option<&T>,
    ) -> impl Future<Output = Result<(), Refusal>> + Send + use<T> {
        let value = value.map(Json::of);
        let errand = match value.as_ref().map_or(0, |value| value.text().len()) {
            0..=MAX_VALUE_BYTES => Ok(self.errand(|overlay, now| overlay.register(now, key, value))),
            _ => {
                let (Key { kind, name }, limit) = (key, MAX_VALUE_BYTES >> 20);
                let detail = format!("what this broker knows of {kind} {name:?} is past the limit of {limit} MiB");
                tracing::error!("{detail}, so other brokers are not told");
                Err(Refusal::new(RefusalCode::TooLarge, detail))
            }
        };
        async move {
            let _ = errand?.await;
            Ok(())
        }
    }

    /// The other brokers' values under `key`, with every registration that was acknowledged before the call.
    ///
    /// `reserve` is left at the rendezvous unless a reservation is there, and the view has the one that stands. It
    /// lasts until its broker registers under the key, or for 5 seconds.
    pub(crate) async fn lookup(&self, key: Key, reserve: Option<Json>) -> View {
        let was_stranger = self.is_stranger();
        let found = self.errand(|overlay, now| overlay.lookup(now, key, reserve));
        let mut view = found.await.unwrap_or_else(|_| View { partial: true, ..View::default() });
        view.partial |= was_stranger || self.is_stranger();
        view
    }

    /// Why a lookup of a name was partial.
    pub(crate) fn doubt(&self) -> &'static str {
        if self.is_stranger() {
            "this broker has not reached any broker of its --join or TIDINGS_JOIN; start one of them, or drop that \
             setting if they are gone for good"
        } else {
            "its rendezvous do not answer"
        }
    }

    /// Whether it is to join a network of which it knows nothing, so that every name would look free to it.
    pub(super) fn is_stranger(&self) -> bool {
        let state = self.state.lock();
        !state.is_acquainted && !state.joins.is_empty() && self.is_alone()
    }

    /// Watches `key` until the result is dropped. Watches of one key share their traffic.
    pub(crate) fn watch(&self, key: Key) -> Watch {
        let view = self.drive(|state, now| {
            let watched = state.watches.entry(key.clone()).or_insert_with(|| {
                state.overlay.watch(now, key.clone());
                Watched { view: watch::Sender::default(), watchers: 0 }
            });
            watched.watchers += 1;
            watched.view.subscribe()
        });
        Watch { view, key, state: Arc::downgrade(&self.state) }
    }

    /// The values of one kind that this broker holds as a rendezvous, its own included: the name, owner and value.
    pub(crate) fn held(&self, kind: &str) -> Vec<(Arc<str>, BrokerName, Json)> {
        self.state.lock().overlay.held(kind)
    }

    fn errand(&self, begin: impl FnOnce(&mut Overlay, Instant) -> Ticket) -> oneshot::Receiver<View> {
        let (sender, receiver) = oneshot::channel();
        self.drive(|state, now| state.errands.insert(begin(&mut state.overlay, now), sender));
        receiver
    }
}

impl Watch {
    /// The view now, which counts as seen.
    pub(crate) fn current(&mut self) -> View {
        self.view.borrow_and_update().clone()
    }

    /// The view now, which does not count as seen.
    pub(crate) fn peek(&self) -> View {
        self.view.borrow().clone()
    }

    /// Waits for a view that has not been seen.
    pub(crate) async fn changed(&mut self) {
        if self.view.changed().await.is_err() {
            std::future::pending().await
        }
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let Some(state) = self.state.upgrade() else { return };
        let mut state = state.lock();
        let Some(watched) = state.watches.get_mut(&self.key) else { return };
        watched.watchers -= 1;
        if watched.watchers == 0 {
            state.watches.remove(&self.key);
            state.overlay.unwatch(&self.key);
        }
    }
}
