//! Networks of brokers.

mod clients;
mod homes;
mod inheritance;
mod membership;
mod publishing;
mod types;
