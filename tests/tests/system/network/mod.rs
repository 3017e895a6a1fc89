//! Networks of brokers.

mod clients;
mod explain;
mod homes;
mod inheritance;
mod membership;
mod publishing;
mod types;
