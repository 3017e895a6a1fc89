//! Publish and subscribe to Tidings events from Rust.
