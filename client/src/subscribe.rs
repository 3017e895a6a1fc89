//! Subscribing. The cursor always stands right after the last item that the stream gave.

use std::{
    collections::BTreeMap,
    fmt,
    marker::PhantomData,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::{Buf, Bytes};
use futures_util::{Stream, StreamExt};
use serde::de::DeserializeOwned;
use tidings_model::{
    Cursor, EventRef, EventType, Mode, Notice, OnGap, Start, Until, VersionId,
    record::Record,
    wire::{self, Range, Response},
};

use crate::{Changes, Client, Error, Event, Message, resume};

/// A subscription being prepared. See [`Client::subscribe`].
#[derive(Clone, Debug)]
#[must_use = "nothing is subscribed to until `open` is awaited"]
pub struct Subscribe {
    client: Client,
    request: wire::Subscribe,
}

/// A stream of the events that match, each once and in its source's order. Dropping it unsubscribes.
///
/// It outlasts lost connections and broker restarts. An event that cannot be delivered, a skipped gap, and an event
/// that does not fit `T` are errors after which the stream goes on. After any other error it ends.
#[derive(Debug)]
pub struct Subscription<T>(Messages<T>);

/// A [`Subscription`] that gives every notice too, gaps and errors among them.
pub struct Messages<T> {
    frames: Option<resume::Frames>,
    cursor: Cursor,
    versions: BTreeMap<VersionId, EventType>,
    /// The range being handed out, and its remaining records.
    current: Option<(Range, Bytes)>,
    data: PhantomData<fn() -> T>,
}

impl Subscribe {
    pub(crate) fn new(client: Client, type_name: &str) -> Self {
        Self { client, request: wire::Subscribe { type_name: type_name.into(), ..Default::default() } }
    }

    /// Only the events that this selects: a SQL `WHERE` expression, as text or built with [`attr`](crate::attr).
    pub fn filter(mut self, filter: impl Into<String>) -> Self {
        self.request.filter = Some(filter.into());
        self
    }

    /// Where to start: a [`Start`], a [`Cursor`] or a time. By default, with the next event.
    pub fn from(mut self, start: impl Into<Start>) -> Self {
        self.request.from = start.into();
        self
    }

    /// What the events stand for. It also sets where that mode starts by default, so call [`Self::from`] after it.
    /// In state mode an event's `effect` says how it changes the list; [`Self::state`] is easier to use.
    pub fn mode(mut self, mode: Mode) -> Self {
        self.request.mode = mode;
        if self.request.from == Start::Now {
            self.request.from = mode.start();
        }
        self
    }

    /// Subscribes to the list of keys whose newest event passes the filter: all of it, unless it is resumed
    /// [from](Self::from) a cursor, and then its changes. `K` has the key's attributes.
    pub async fn state<K: DeserializeOwned, T: DeserializeOwned>(self) -> Result<Changes<K, T>, Error> {
        self.mode(Mode::State).open().await.map(Changes::new)
    }

    /// Where to stop. By default the stream does not end.
    pub fn until(mut self, until: Until) -> Self {
        self.request.until = Some(until);
        self
    }

    /// What to do when events are gone. By default the stream ends with an error.
    pub fn on_gap(mut self, on_gap: OnGap) -> Self {
        self.request.on_gap = on_gap;
        self
    }

    /// Waits for a type that is not advertised yet, rather than failing.
    pub fn wait(mut self, wait: bool) -> Self {
        self.request.wait = wait;
        self
    }

    /// Subscribes. Once this returns, every later event that matches is sure to arrive.
    pub async fn open<T: DeserializeOwned>(self) -> Result<Subscription<T>, Error> {
        let (cursor, frames) = resume::open(self.client, self.request).await?;
        let versions = BTreeMap::new();
        Ok(Subscription(Messages { frames: Some(frames), cursor, versions, current: None, data: PhantomData }))
    }
}

impl<T> Subscription<T> {
    /// The place right after the last event given. A subscription [from](Subscribe::from) it goes on with the next.
    pub fn cursor(&self) -> &Cursor {
        self.0.cursor()
    }

    /// The same stream, with its notices.
    pub fn with_notices(self) -> Messages<T> {
        self.0
    }
}

impl<T: DeserializeOwned> Stream for Subscription<T> {
    type Item = Result<Event<T>, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            let item = match ready!(self.0.poll_next_unpin(context)) {
                None => None,
                Some(Err(error)) => Some(Err(error)),
                Some(Ok(Message::Event(event))) => Some(Ok(event)),
                Some(Ok(Message::Notice(Notice::Ready | Notice::Cursor))) => continue,
                Some(Ok(Message::Notice(notice @ (Notice::Gap(_) | Notice::Error { .. })))) => {
                    Some(Err(Error::Stream(notice)))
                }
                Some(Ok(Message::Notice(notice))) => {
                    tracing::warn!("{notice}");
                    continue;
                }
            };
            return Poll::Ready(item);
        }
    }
}

impl<T> Messages<T> {
    /// The place right after the last message given.
    pub fn cursor(&self) -> &Cursor {
        &self.cursor
    }
}

impl<T: DeserializeOwned> Messages<T> {
    /// The next message of the current range, if there is one.
    fn unpack(&mut self) -> Result<Option<Message<T>>, Error> {
        let Some((range, records)) = &mut self.current else { return Ok(None) };
        if records.is_empty() {
            range.advance(&mut self.cursor, range.upto);
            self.current = None;
            return Ok(Some(Message::Notice(Notice::Cursor)));
        }
        let (record, length) = Record::decode(records).map_err(|error| Error::Protocol(error.to_string()))?;
        let (source, position) = (&range.source, range.position(record.sequence));
        let message = if record.fault {
            Ok(Message::Notice(Notice::fault(source.clone(), position, record.data)))
        } else {
            let undefined = || Error::Protocol("an event names a version that was not defined".into());
            let event_type = self.versions.get(&record.version).ok_or_else(undefined)?;
            let event = EventRef::new(source, range.incarnation, event_type, &record);
            Event::read(source, event, records).map(Message::Event)
        };
        records.advance(length);
        if records.is_empty() {
            range.advance(&mut self.cursor, range.upto);
            self.current = None;
        } else {
            range.advance(&mut self.cursor, position.sequence);
        }
        message.map(Some)
    }
}

impl<T: DeserializeOwned> Stream for Messages<T> {
    type Item = Result<Message<T>, Error>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = &mut *self;
        loop {
            if let Some(item) = this.unpack().transpose() {
                if matches!(item, Err(Error::Protocol(_))) {
                    (this.frames, this.current) = (None, None);
                }
                return Poll::Ready(Some(item));
            }
            let Some(frames) = &mut this.frames else { return Poll::Ready(None) };
            let Some(frame) = ready!(frames.poll_next_unpin(context)?) else {
                this.frames = None;
                continue;
            };
            match frame.message {
                Response::Range(range) => this.current = Some((range, frame.payload)),
                Response::Definition(version) => drop(this.versions.insert(version.version(), version)),
                Response::Notice(notice) => {
                    notice.advance(&mut this.cursor);
                    return Poll::Ready(Some(Ok(Message::Notice(notice))));
                }
                _ => return Poll::Ready(Some(Err(Error::unexpected()))),
            }
        }
    }
}

impl<T> fmt::Debug for Messages<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Messages").field("cursor", &self.cursor).finish_non_exhaustive()
    }
}
