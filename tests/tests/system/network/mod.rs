//! Networks of brokers.

mod membership;
