//! RDF metadata of sources, and SPARQL over it. Nothing here has I/O.
//!
//! This crate is internal to Tidings, and any release may change its API. Applications use `tidings-client`.
//!
//! Whatever parses or runs SPARQL may block for seconds.

mod algebra;
mod blank_rows;
mod describe;
mod edits;
mod error;
mod evaluate;
mod graph;
mod meter;
mod query;
mod scan;
mod selection;
mod syntax;
mod text;
mod turtle;
mod update;
pub mod vocabulary;

pub use describe::{describe_source, describe_type};
pub use edits::Edits;
pub use error::Error;
pub use graph::{Graph, Part};
pub use oxrdf;
pub use query::Query;
pub use selection::Selection;
pub use syntax::MAX_SPARQL_BYTES;
pub use text::decode;
pub use turtle::{MAX_TURTLE_BYTES, read_stored, read_turtle, write_stored, write_turtle};
pub use update::Update;
