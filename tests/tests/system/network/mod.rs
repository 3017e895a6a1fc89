//! Networks of brokers.

mod clients;
mod delivery;
mod explain;
mod faults;
mod homes;
mod inheritance;
mod membership;
mod publishing;
mod types;
