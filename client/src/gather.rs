//! Sends publishes. Small ones that are made at the same moment go as one request, which costs both ends far less than
//! a request each. None waits for company, and each has its own answer: if the broker refuses such a request, its
//! publishes are sent again one by one.

use std::{ops::Range, sync::Arc};

use bytes::Bytes;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tidings_model::{
    Receipt, SourceName,
    wire::{IdempotencyKey, Request, Response},
};
use tokio::{runtime::Handle, sync::oneshot};

use crate::{
    Client, Error,
    connection::{Connection, Exchange},
};

/// The most that publishes may have together. A broker checks this much without a change of thread.
const GATHERED_BYTES: usize = 32 << 10;

/// What a publisher publishes, and as whom.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Topic {
    pub(crate) type_name: String,
    pub(crate) source: Option<String>,
}

/// The publishes of a client that have not been sent yet, in the order of their calls. While there are any, a task is
/// on its way to send them.
#[derive(Default)]
pub(crate) struct Unsent {
    parcels: Mutex<Vec<Parcel>>,
    /// That task runs where this does, since the first caller's runtime may stand still once it has its own answer.
    connection: Mutex<Option<Connection>>,
}

/// The publishes of one request.
struct Parcel {
    topic: Arc<Topic>,
    key: Option<String>,
    records: Vec<u8>,
    calls: Vec<Call>,
}

struct Call {
    /// Its part of the records.
    bytes: Range<usize>,
    count: u64,
    answer: oneshot::Sender<Result<Receipt, Error>>,
}

/// The duty to send what is unsent. If the runtime ends first, the callers are told.
struct Duty {
    client: Client,
    is_done: bool,
}

impl Unsent {
    pub(crate) fn send_beside(&self, connection: &Connection) {
        *self.connection.lock() = Some(connection.clone());
    }

    fn runtime(&self) -> Handle {
        let connection = self.connection.lock();
        connection.as_ref().filter(|one| !one.is_closed()).map_or_else(Handle::current, |open| open.runtime.clone())
    }
}

impl Topic {
    pub(crate) fn source_name(&self) -> Result<Option<SourceName>, Error> {
        Ok(self.source.as_deref().map(str::parse).transpose()?)
    }

    fn request(&self, key: IdempotencyKey) -> Result<Request, Error> {
        Ok(Request::Publish { type_name: self.type_name.clone(), source: self.source_name()?, key })
    }
}

/// Publishes `count` records, all or none.
pub(crate) async fn publish(
    client: &Client,
    topic: &Arc<Topic>,
    key: Option<String>,
    (records, count): (Vec<u8>, u64),
) -> Result<Receipt, Error> {
    let (answer, answered) = oneshot::channel();
    let is_first = {
        let mut parcels = client.unsent().parcels.lock();
        let is_first = parcels.is_empty();
        match parcels.last_mut().filter(|last| key.is_none() && last.has_room(topic, records.len())) {
            Some(last) => {
                let start = last.records.len();
                last.records.extend_from_slice(&records);
                last.calls.push(Call { bytes: start..last.records.len(), count, answer });
            }
            None => {
                let calls = vec![Call { bytes: 0..records.len(), count, answer }];
                parcels.push(Parcel { topic: topic.clone(), key, records, calls });
            }
        }
        is_first
    };
    if is_first {
        client.unsent().runtime().spawn(Duty { client: client.clone(), is_done: false }.run());
    }
    // Thousands may be answered together. Held to Tokio's budget, a task that awaits them would poll all for each hundred.
    tokio::task::unconstrained(answered).await.unwrap_or(Err(Error::Disconnected))
}

impl Duty {
    async fn run(mut self) {
        // Tasks that are ready to publish go first.
        tokio::task::yield_now().await;
        let client = &self.client;
        let connection = client.connection().await.ok();
        let mut deliveries = Vec::new();
        // The lock is held until all are queued, so that later publishes cannot overtake them.
        for Parcel { topic, key, records, calls } in client.unsent().parcels.lock().drain(..) {
            if calls.iter().all(|call| call.answer.is_closed()) {
                continue;
            }
            let request = topic.request(key.map_or_else(|| client.retry_key(), IdempotencyKey::Named));
            let records = Bytes::from(records);
            let sent = connection.as_ref().zip(request.as_ref().ok());
            let sent = sent.map(|(connection, request)| connection.send(request.clone(), records.clone()));
            deliveries.push(deliver(client, topic, (request, sent), records, calls));
        }
        self.is_done = true;
        join_all(deliveries).await;
    }
}

impl Drop for Duty {
    fn drop(&mut self) {
        if !self.is_done {
            self.client.unsent().parcels.lock().clear();
        }
    }
}

impl Parcel {
    fn has_room(&self, topic: &Arc<Topic>, bytes: usize) -> bool {
        self.key.is_none()
            && self.records.len() + bytes <= GATHERED_BYTES
            && (Arc::ptr_eq(&self.topic, topic) || self.topic == *topic)
    }
}

/// Sees a request through, and answers its calls.
async fn deliver(
    client: &Client,
    topic: Arc<Topic>,
    (request, sent): (Result<Request, Error>, Option<Exchange>),
    records: Bytes,
    mut calls: Vec<Call>,
) {
    match outcome(client, (request, sent), records.clone(), &mut calls).await {
        None => {}
        Some(Ok(mut receipt)) => {
            for Call { count, answer, .. } in calls {
                receipt.count = count;
                let _ = answer.send(Ok(receipt.clone()));
                receipt.first += count;
            }
        }
        Some(Err(Error::Refused(_))) if calls.len() > 1 => {
            let alone = async |mut call: Call| {
                let (request, own) = (topic.request(client.retry_key()), records.slice(call.bytes.clone()));
                if let Some(outcome) = outcome(client, (request, None), own, std::slice::from_mut(&mut call)).await {
                    let _ = call.answer.send(outcome);
                }
            };
            join_all(calls.into_iter().map(alone)).await;
        }
        Some(Err(error)) => {
            for other in calls.split_off(1) {
                let _ = other.answer.send(Err(error.again()));
            }
            let _ = calls.remove(0).answer.send(Err(error));
        }
    }
}

/// None once all its callers have gone: it is then tried no more.
async fn outcome(
    client: &Client,
    (request, sent): (Result<Request, Error>, Option<Exchange>),
    records: Bytes,
    calls: &mut [Call],
) -> Option<Result<Receipt, Error>> {
    let abandoned = async {
        for call in calls {
            call.answer.closed().await;
        }
    };
    let answered = async {
        match client.exchange_after(sent, request?, records).await?.message {
            Response::Published(receipt) => Ok(receipt),
            _ => Err(Error::unexpected()),
        }
    };
    tokio::select! {
        biased;
        () = abandoned => None,
        outcome = answered => Some(outcome),
    }
}
