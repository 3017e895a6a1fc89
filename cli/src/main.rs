//! Typed events from PostgreSQL, delivered once and in order.

fn main() {}
