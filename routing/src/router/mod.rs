//! Live delivery between brokers.

mod message;

pub use message::{Body, Item, Message, Reach, Want};
