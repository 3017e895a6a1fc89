//! Delivery: the shell around the routing crate's followers and router. A subscription is a cursor that reads the logs,
//! here or at other brokers; live delivery is only a shortcut for one that has caught up.

mod checks;
mod history;
mod holder;
mod lane;
mod live;
mod replay;
mod seat;
mod skip;
mod start;
mod subscription;
mod trees;

pub(crate) use tidings_routing::Step;

pub(crate) use self::{
    checks::check,
    holder::ReadLog,
    live::{Live, dispatch},
    skip::summarise,
    subscription::{Subscription, open, open_for},
    trees::{Trees, receive, route},
};
