//! What an overlay gives its driver.

use std::sync::Arc;

use bytes::Bytes;
use tidings_model::Refusal;

#[cfg(doc)]
use super::Overlay;
use super::{Json, Key, Message, View};
use crate::{BrokerName, Ring, router};

/// Pairs a call, a registration or a lookup with the one output that ends it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Ticket(pub(super) u64);

/// Who waits for the answer to a call.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Caller {
    /// The broker that asked.
    pub broker: BrokerName,
    pub(super) id: u64,
}

/// What a driver is to do or know.
#[derive(Debug)]
pub enum Output {
    /// Send this over the link to `to`, dialling [`Overlay::url_of`] if there is none. It may be lost.
    Send {
        /// The other end, which passes it to [`Overlay::receive`].
        to: BrokerName,
        /// The frame's head.
        message: Message,
        /// The frame's payload.
        payload: Bytes,
    },
    /// Dial this URL and, if a broker answers, tell [`Overlay::contacted`].
    Contact(Arc<str>),
    /// The live brokers have changed.
    Ring(Arc<Ring>),
    /// A message for the router.
    Tree {
        /// Who sent it, not who relayed it.
        from: BrokerName,
        /// What it says.
        message: router::Message,
        /// Its events.
        payload: Bytes,
    },
    /// A broker has a question, for [`Overlay::answer`].
    Asked {
        /// Whom to answer.
        caller: Caller,
        /// The kind of question.
        name: String,
        /// The question.
        question: Json,
        /// What came with it.
        payload: Bytes,
    },
    /// A call has ended.
    Answered(Ticket, Result<(Json, Bytes), Refusal>),
    /// The rendezvous have a registration, or the wait for them is over.
    Registered(Ticket),
    /// A lookup has ended.
    Found(Ticket, View),
    /// What is known of a watched key has changed.
    Changed(Key, View),
}
