//! Networks of brokers.

mod inheritance;
mod membership;
mod publishing;
mod types;
