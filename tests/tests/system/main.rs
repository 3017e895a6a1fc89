//! The whole-system tests. They are modules of one binary, so that they link once and share one PostgreSQL server.

mod access;
mod adapter;
mod applications;
mod broker;
mod commands;
mod connecting;
mod console;
mod demand;
mod demo;
mod documents;
mod durable;
mod harness;
mod holds;
mod intake;
mod journal;
mod low_stock;
mod metadata;
mod network;
mod readme;
mod republishers;
mod schema_dump;
mod sinks;
mod state;
mod store;
mod transport;
mod views;
