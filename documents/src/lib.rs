//! Active XML documents. Nothing here has I/O or a clock.
//!
//! This crate is internal to Tidings, and any release may change its API. Applications use `tidings-client`.
//!
//! A [`Document`] runs its instances over streams of events. Each instance answers a [`pattern`] over [`xml`].

mod document;
pub mod pattern;
pub mod xml;

pub use document::{Document, types};
