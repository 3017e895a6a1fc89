//! How brokers find each other's sources and get events to their subscribers.
//!
//! This crate is internal to Tidings, and any release may change its API. Applications use `tidings-client`.
//!
//! Nothing here opens a socket or a file, or reads a clock. Each part takes inputs and the time, and gives actions, so
//! that a broker and the simulation run the same code. Messages between brokers may be lost or reordered.

pub mod fanout;
pub mod follower;
pub mod ledger;
pub mod listing;
pub mod overlay;
pub mod planner;
mod ring;
pub mod router;
pub mod select;
mod step;

pub use ring::{BrokerName, Ring};
pub use step::{Budget, Delivery, Held, Root, Signal, Step};
