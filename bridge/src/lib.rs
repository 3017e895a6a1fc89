//! How a Tidings broker speaks to webhooks, web sources and RabbitMQ.
//!
//! This crate is internal to Tidings, and any release may change its API. Applications use `tidings-client`.

pub mod amqp;
pub mod feed;
mod out;
pub mod web;

pub use out::{Cause, Failure, Outlet, Parcel};
