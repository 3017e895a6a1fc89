//! Calls between brokers. Each question is defined beside the code that answers it, and has one line in [`answer`].

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use serde::{Serialize, de::DeserializeOwned};
use tidings_model::{Refusal, RefusalCode, wire::MAX_FRAME_BYTES};
use tidings_routing::{BrokerName, overlay::Json};
use tokio::sync::oneshot;

use super::Network;
use crate::node::Node;

/// What a frame has room for beside the envelope of a relayed call.
const MAX_CALL_BYTES: usize = MAX_FRAME_BYTES - (8 << 10);

/// Something that one broker asks another. It is asked at most once, and may have been carried out though the call
/// fails.
pub(crate) trait Question: Serialize + DeserializeOwned + Send + Sync + 'static {
    /// Its name in the protocol.
    const NAME: &'static str;
    /// How long the caller waits.
    const TIMEOUT: Duration;
    type Answer: Serialize + DeserializeOwned + Send;

    /// Runs at the broker that is asked, in a task of its own.
    fn answer(
        self,
        node: &Arc<Node>,
        payload: Bytes,
    ) -> impl Future<Output = Result<(Self::Answer, Bytes), Refusal>> + Send;
}

pub(super) type Reply = Result<(Json, Bytes), Refusal>;

macro_rules! questions {
    ($($question:ty,)*) => {
        /// Answers a question of any kind.
        pub(super) fn answer(node: Arc<Node>, name: &str, question: Json, payload: Bytes) -> BoxFuture<'static, Reply> {
            $(if name == <$question>::NAME {
                return Box::pin(answer_as::<$question>(node, question, payload));
            })*
            let detail = format!("broker {} does not know the question {name:?}; upgrade it", node.network.name);
            Box::pin(std::future::ready(Err(Refusal::new(RefusalCode::Invalid, detail))))
        }
    };
}

questions! {
    crate::advertise::Connected,
    crate::delivery::ReadLog,
    crate::demand::Enlist,
    crate::durable::Audit,
    crate::durable::Compare,
    crate::listings::Inventory,
    crate::listings::News,
    crate::listings::Suggestion,
    crate::metadata::Nudge,
    crate::owned::Passed<tidings_model::durable::Command>,
    crate::owned::Passed<crate::durable::Asked>,
    crate::owned::Passed<crate::intake::Command>,
    crate::owned::Passed<tidings_model::view::Command>,
    crate::owned::Passed<tidings_model::document::Command>,
    crate::owned::Passed<crate::republish::Command>,
    crate::publish::Forward,
    crate::publish::Part,
    crate::publish::Placed,
    crate::replica::exchange::Offer,
    crate::replica::exchange::Pull,
    crate::succession::Inquiry,
    crate::views::dataflow::Describe,
    crate::views::dataflow::Rewrite,
}

impl Network {
    /// Asks `to`, which may be this broker. If it cannot be reached, the refusal is [`RefusalCode::Unavailable`].
    pub(crate) async fn call<Q: Question>(
        &self,
        to: &BrokerName,
        question: &Q,
        payload: Bytes,
    ) -> Result<(Q::Answer, Bytes), Refusal> {
        let stopping = || Refusal::new(RefusalCode::Unavailable, "the broker is stopping");
        let (question, payload) = fitting(Json::of(question), payload)?;
        let (json, payload) = if *to == self.name {
            answer(self.node().ok_or_else(stopping)?, Q::NAME, question, payload).await?
        } else {
            let (sender, reply) = oneshot::channel();
            self.drive(|state, now| {
                let ticket = state.overlay.call(now, to, Q::NAME, question, payload, Q::TIMEOUT);
                state.calls.insert(ticket, sender);
            });
            reply.await.map_err(|_| stopping())??
        };
        let unreadable = |cause| format!("cannot read broker {to}'s answer to {:?}: {cause}", Q::NAME);
        Ok((json.parse().map_err(|cause| Refusal::new(RefusalCode::Unavailable, unreadable(cause)))?, payload))
    }
}

async fn answer_as<Q: Question>(node: Arc<Node>, question: Json, payload: Bytes) -> Reply {
    let unreadable = |cause| format!("broker {} cannot read the question {:?}: {cause}", node.network.name, Q::NAME);
    let question: Q = question.parse().map_err(|cause| Refusal::new(RefusalCode::Invalid, unreadable(cause)))?;
    let (answer, payload) = question.answer(&node, payload).await?;
    fitting(Json::of(&answer), payload)
}

fn fitting(json: Json, payload: Bytes) -> Reply {
    match json.text().len() + payload.len() {
        0..=MAX_CALL_BYTES => Ok((json, payload)),
        bytes => {
            let detail = format!("a message of {bytes} bytes between brokers is past the limit of {MAX_CALL_BYTES}");
            Err(Refusal::new(RefusalCode::TooLarge, detail))
        }
    }
}
