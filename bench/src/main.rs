//! Benchmarks of Tidings beside its peers.

fn main() {}
