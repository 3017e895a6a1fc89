//! What must hold of each parser for any input. A public function is one fuzz target, and panics at a finding.
//!
//! Where a target has several parsers, the input's first byte chooses one. Where it needs several texts, the byte 0xff
//! divides them. Checksums are mended before they are read, since a fuzzer would not get past them.
//!
//! The private parsers of the broker and the adapter are compiled in from their own files, under the module names that
//! those files use. That spares an instrumented build of two large crates, and adds nothing to their API.

// The journal's entries name one plain struct of that crate.
extern crate self as tidings_bridge;

mod backup;
mod cursors;
#[allow(dead_code)]
#[path = "../../../broker/src/data_folder.rs"]
mod data_folder;
mod database;
mod definitions;
#[allow(dead_code)]
#[path = "../../../broker/src/descriptors.rs"]
mod descriptors;
#[allow(dead_code)]
#[path = "../../../broker/src/error.rs"]
mod error;
mod events;
mod filters;
mod frames;
mod input;
mod journal;
mod log;
mod patterns;
mod queries;
mod sample;

mod amqp {
    pub struct Retention {
        pub seconds: u64,
        pub bytes: Option<u64>,
    }
}

use self::error::Error;
pub use self::{
    cursors::cursors,
    definitions::definitions,
    events::events,
    filters::filters,
    frames::frames,
    log::{logs, recovery},
    patterns::patterns,
    queries::queries,
};
