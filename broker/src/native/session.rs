//! One connection's requests. They are carried out in the order they came; only the wait for a sync overlaps, and
//! so do the commands to durable subscriptions.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use bytes::Bytes;
use futures_util::TryFutureExt;
use tidings_model::{
    Refusal, RefusalCode,
    durable::Command,
    wire::{Frame, MAX_PAYLOAD_BYTES, Request, Response},
};
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;

use super::{
    Outgoing,
    permit::permit,
    stream::{Stream, Wanted},
};
use crate::{
    access::{self, Pass, Rights},
    advertise,
    claim::Claim,
    demand, durable,
    explain::explain,
    listings, metadata,
    node::Node,
    publish::{self, Publish},
    views,
};

/// How many publishes, appends and commands may await their answer. Past it, the connection is not read.
const MAX_UNANSWERED: usize = 1024;
/// The same for subscriptions that are being opened.
const MAX_OPENING: usize = 32;
const MAX_PULLS: usize = 10_000;

pub(super) struct Session {
    node: Arc<Node>,
    pass: Arc<Pass>,
    outgoing: Outgoing,
    unanswered: Arc<Semaphore>,
    opening: Arc<Semaphore>,
    streams: HashMap<u64, Stream>,
    /// Pulls, and waits for demand. Dropping one gives it up.
    pulls: HashMap<u64, AbortOnDropHandle<()>>,
    claim: Option<Claim>,
    pub(super) quick_pings: Arc<AtomicBool>,
}

impl Session {
    pub(super) fn new(node: Arc<Node>, pass: Arc<Pass>, outgoing: Outgoing) -> Self {
        let unanswered = Arc::new(Semaphore::new(MAX_UNANSWERED));
        Self {
            node,
            pass,
            outgoing,
            unanswered,
            opening: Arc::new(Semaphore::new(MAX_OPENING)),
            streams: HashMap::new(),
            pulls: HashMap::new(),
            claim: None,
            quick_pings: Arc::default(),
        }
    }

    /// The broker waits for the client.
    pub(super) fn listen(&self) {
        self.claim.iter().for_each(Claim::listen);
    }

    /// The client has sent something.
    pub(super) fn heard(&self) -> Result<(), Refusal> {
        self.claim.iter().try_for_each(Claim::heard)
    }

    /// An error ends the connection.
    pub(super) async fn handle(&mut self, Frame { id, message, payload }: Frame<Request>) -> Result<(), Refusal> {
        if id == 0 && message != Request::Ping {
            return Err(Refusal::new(RefusalCode::Invalid, "a request's id cannot be 0"));
        }
        let rights = self.pass.rights()?;
        let answer =
            self.carry_out(id, message, payload, rights).await.unwrap_or_else(|no| Some(Response::Refused(no)));
        if let Some(answer) = answer {
            // If the connection has ended, its reader is about to find out.
            let _ = self.outgoing.send(Frame::new(id, answer)).await;
        }
        Ok(())
    }

    /// Gives the answer, unless there is none or it comes later.
    async fn carry_out(
        &mut self,
        id: u64,
        request: Request,
        payload: Bytes,
        rights: Arc<Rights>,
    ) -> Result<Option<Response>, Refusal> {
        permit(&self.node, &rights, &request).await?;
        if payload.len() > MAX_PAYLOAD_BYTES {
            let detail = format!("a request has at most {} MiB of events", MAX_PAYLOAD_BYTES >> 20);
            return Err(Refusal::new(RefusalCode::TooLarge, detail));
        }
        let node = &self.node;
        let done = |()| Some(Response::Done);
        match request {
            Request::Ping => Ok(None),
            // The answer also ends the writer's wait, which began with the longer interval.
            Request::PingQuickly => {
                self.quick_pings.store(true, Ordering::Relaxed);
                Ok(Some(Response::Done))
            }
            Request::Types => Ok(Some(Response::Types(access::type_infos(node, &rights).await))),
            Request::Type(name) => Ok(Some(Response::Types(vec![access::type_info(node, &rights, &name).await?]))),
            Request::Sources => Ok(Some(Response::Sources(listings::source_infos(node).await))),
            Request::Network => Ok(Some(Response::Network(node.network.info()))),
            Request::Explain { type_name, filter } => {
                Ok(Some(Response::Explanation(explain(node, &rights, type_name, filter).await?)))
            }
            Request::Definition { type_name, source } => {
                Ok(Some(Response::Definition(publish::definition(node, &type_name, source.as_ref()).await?)))
            }
            Request::Advertise { offer, source, replace } => {
                advertise::advertise(node, offer, source, replace).await.map(|_| Some(Response::Done))
            }
            Request::Unadvertise { type_name, source } => {
                advertise::unadvertise(node, type_name, source).await.map(done)
            }
            Request::Publish { type_name, source, key } => {
                let publish = Publish { type_name, source, key: Some(key), events: payload, format: None };
                let accepted = publish.accept(node).await?;
                self.answer_later(id, async { accepted.synced().await.map(Response::Published) }).await
            }
            Request::Demand { type_name, source, until } => {
                let (node, outgoing) = (node.clone(), self.outgoing.clone());
                let answer = async move {
                    let wanted = demand::answer(&node, type_name, source, until).await;
                    let _ =
                        outgoing.send(Frame::new(id, wanted.map_or_else(Response::Refused, Response::Wanted))).await;
                };
                self.wait(id, answer).map(|()| None)
            }
            Request::Subscribe(request) => self.subscribe(id, Wanted::Events(request), rights).await.map(|()| None),
            Request::Credit(credit) => {
                self.streams.get(&id).into_iter().for_each(|stream| stream.credit(credit));
                Ok(None)
            }
            Request::Unsubscribe => {
                self.streams.remove(&id);
                self.pulls.remove(&id);
                Ok(None)
            }
            Request::Durable { name, command } => self.command(id, name, command, rights).await.map(|()| None),
            Request::Durables => {
                let node = node.clone();
                self.answer_later(id, async move { Ok(Response::Durables(durable::list_as(&node, &rights).await)) })
                    .await
            }
            Request::View { name, command } => {
                let node = node.clone();
                self.answer_later(id, async move { views::call(&node, &name, command).await.map(Response::View) }).await
            }
            Request::Views => {
                let node = node.clone();
                self.answer_later(id, async move { Ok(Response::Views(views::list(&node).await)) }).await
            }
            Request::Document { name, command } => {
                let node = node.clone();
                let answer = async move { views::call(&node, &name, command).await.map(Response::Document) };
                self.answer_later(id, answer).await
            }
            Request::Documents => {
                let node = node.clone();
                self.answer_later(id, async move { Ok(Response::Documents(views::list_documents(&node).await)) }).await
            }
            Request::Query { definition, follow } => {
                self.subscribe(id, Wanted::Query(definition, follow), rights).await.map(|()| None)
            }
            Request::Metadata(command) => {
                let node = node.clone();
                let answering = async move { Ok((Response::Done, metadata::answer(&node, command, payload).await?)) };
                self.answer_later_with_payload(id, answering).await
            }
            Request::Claim(source) => {
                self.claim = None;
                let (claim, claimed) = Claim::take(node, source).await?;
                self.claim = Some(claim);
                Ok(Some(Response::Claimed(claimed)))
            }
            Request::Begin(begin) => self.claim()?.begin(begin).await.map(done),
            Request::Offers { current, retired } => self.claim()?.offer(current, retired).await.map(done),
            Request::Append { previous, mark } => {
                let (log, last) = self.claim()?.append(previous, mark, &payload).await?;
                self.answer_later(id, async move { log.synced(last).await.map(|()| Response::Appended(last)) }).await
            }
        }
    }

    fn claim(&mut self) -> Result<&mut Claim, Refusal> {
        self.claim.as_mut().ok_or_else(|| Refusal::new(RefusalCode::Invalid, "this connection has claimed no source"))
    }

    async fn subscribe(&mut self, id: u64, request: Wanted, rights: Arc<Rights>) -> Result<(), Refusal> {
        let most = self.node.limits.connection_subscriptions;
        if self.streams.len() >= self.streams.capacity().min(most) {
            self.streams.retain(|_, stream| !stream.is_over());
            self.streams.reserve(self.streams.len());
        }
        if self.streams.len() >= most {
            let detail = format!("a connection has at most {most} subscriptions; see --max-connection-subscriptions");
            return Err(Refusal::new(RefusalCode::TooLarge, detail));
        }
        let turn = self.opening.clone().acquire_owned().await.expect("it is never closed");
        self.streams.insert(id, Stream::start(self.node.clone(), id, (request, rights), turn, self.outgoing.clone()));
        Ok(())
    }

    /// A pull may wait for long, so it does not count among the unanswered, where it would hold up acknowledgements.
    async fn command(&mut self, id: u64, name: String, command: Command, rights: Arc<Rights>) -> Result<(), Refusal> {
        let is_pull = matches!(command, Command::Pull { .. });
        let (node, outgoing) = (self.node.clone(), self.outgoing.clone());
        let answer = async move {
            let frame = match durable::call(&node, &name, command, &rights).await {
                Ok((reply, payload)) => Frame { id, message: Response::Durable(reply), payload },
                Err(refusal) => Frame::new(id, Response::Refused(refusal)),
            };
            let _ = outgoing.send(frame).await;
        };
        if !is_pull {
            let turn = self.unanswered.clone().acquire_owned().await;
            self.node.tasks.spawn(self.node.stopping.clone().run_until_cancelled_owned(async move {
                answer.await;
                drop(turn);
            }));
            return Ok(());
        }
        self.wait(id, answer)
    }

    /// Runs what may take long, until it is given up or the connection ends.
    fn wait(&mut self, id: u64, answer: impl Future<Output = ()> + Send + 'static) -> Result<(), Refusal> {
        if self.pulls.len() >= self.pulls.capacity().min(MAX_PULLS) {
            self.pulls.retain(|_, pull| !pull.is_finished());
        }
        if self.pulls.len() >= MAX_PULLS {
            let detail = format!("a connection has at most {MAX_PULLS} pulls and waits for demand");
            return Err(Refusal::new(RefusalCode::TooLarge, detail));
        }
        self.pulls.insert(id, AbortOnDropHandle::new(self.node.tasks.spawn(answer)));
        Ok(())
    }

    async fn answer_later(
        &self,
        id: u64,
        answer: impl Future<Output = Result<Response, Refusal>> + Send + 'static,
    ) -> Result<Option<Response>, Refusal> {
        self.answer_later_with_payload(id, answer.map_ok(|message| (message, Bytes::new()))).await
    }

    async fn answer_later_with_payload(
        &self,
        id: u64,
        answer: impl Future<Output = Result<(Response, Bytes), Refusal>> + Send + 'static,
    ) -> Result<Option<Response>, Refusal> {
        let (turn, outgoing) = (self.unanswered.clone().acquire_owned().await, self.outgoing.clone());
        self.node.tasks.spawn(async move {
            let (message, payload) = answer.await.unwrap_or_else(|no| (Response::Refused(no), Bytes::new()));
            let _ = outgoing.send(Frame { id, message, payload }).await;
            drop(turn);
        });
        Ok(None)
    }
}
