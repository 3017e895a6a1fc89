//! Delivery. A subscription is a cursor that reads the logs; live delivery is only a shortcut for one that has caught
//! up, and on any doubt it goes back to the logs. Every range of positions is accounted for, matching or not.

mod fanout;
mod history;
mod inbox;
mod lane;
mod live;
mod replay;
mod select;
mod skip;
mod start;
mod subscription;
#[cfg(test)]
mod tests;

use bytes::Bytes;
use tidings_model::{Cursor, Notice, wire::Range};

pub(crate) use self::{
    live::{Live, dispatch, tell_change},
    skip::summarise,
    subscription::{Subscription, open},
};
use crate::log::Log;

/// Takes a message from another broker's router.
pub(crate) fn receive(
    _node: &std::sync::Arc<crate::node::Node>,
    _from: tidings_routing::BrokerName,
    _message: tidings_routing::router::Message,
    _payload: Bytes,
) {
}

/// One item of a subscription's stream.
#[derive(Debug)]
pub(crate) enum Step {
    /// The records of a range that match.
    Range(Range, Bytes),
    Notice(Notice),
}

impl Step {
    /// Moves the cursor past this step.
    pub(crate) fn advance(&self, cursor: &mut Cursor) {
        match self {
            Self::Range(range, _) => range.advance(cursor, range.upto),
            Self::Notice(notice) => notice.advance(cursor),
        }
    }

    fn range(log: &Log, after: u64, upto: u64, records: Bytes) -> Self {
        Self::Range(
            Range { source: log.source.clone(), incarnation: log.incarnation, after, upto, tip: log.tip() },
            records,
        )
    }
}
