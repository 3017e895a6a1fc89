//! Metrics for Prometheus. A few [`meters`] count batches as they pass; all else is read when it is asked for, so a
//! broker that nobody watches does no work for them.

mod meters;
mod outbox;
mod page;
mod scrape;

pub use self::outbox::serve_adapter_metrics;
pub(crate) use self::{
    meters::{Meters, Timings},
    outbox::Outboxes,
    scrape::scrape,
};
