//! Stops an evaluation that takes too long or holds too much.
//!
//! The evaluator's own cancellation acts only when it reads the graph, so it cannot stop a product of tables that it
//! has already read. But whatever it does, it copies terms. Those copies are counted here, and the one that passes a
//! limit unwinds the evaluation's thread. That thread shares nothing that it could leave half changed.

use std::{
    cell::Cell,
    panic, thread,
    time::{Duration, Instant},
};

use crate::{
    Error,
    graph::{Node, size_of_term},
};

#[cfg(not(panic = "unwind"))]
compile_error!("Tidings needs `panic = \"unwind\"`: with `abort`, a query that passes a limit would end the process");

const MAX_TIME: Duration = Duration::from_secs(5);
/// The most terms in the evaluator's tables at once.
const MAX_HELD: usize = 8_000_000;
/// The most bytes of terms that an evaluation reads and computes.
const MAX_COPIED_BYTES: usize = 1 << 30;
/// The parser and the evaluator recurse, with large frames. Only the pages that they touch take memory.
const STACK_BYTES: usize = 256 << 20;
const STEPS_BETWEEN_LOOKS: u32 = 32;

thread_local! {
    static DEADLINE: Cell<Option<Instant>> = const { Cell::new(None) };
    static STEPS: Cell<u32> = const { Cell::new(0) };
    static HELD: Cell<usize> = const { Cell::new(0) };
    static COPIED: Cell<usize> = const { Cell::new(0) };
}

/// A node in the evaluator's hands.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Held(Node);

/// Does `work` on a thread with a deep stack, under the limits.
pub(crate) fn metered<T: Send>(work: impl FnOnce() -> Result<T, Error> + Send) -> Result<T, Error> {
    thread::scope(|scope| {
        let worker = thread::Builder::new().name("sparql".into()).stack_size(STACK_BYTES).spawn_scoped(scope, || {
            DEADLINE.set(Some(Instant::now() + MAX_TIME));
            work()
        });
        let worker = worker.map_err(|error| Error::new(format!("there is no thread for SPARQL: {error}")))?;
        worker.join().unwrap_or_else(|reason| match reason.downcast::<Error>() {
            Ok(error) => Err(*error),
            Err(_) => Err(Error::new("the SPARQL engine failed on this text")),
        })
    })
}

/// Ends the [`metered`] work that calls it.
pub(crate) fn stop(cause: String) -> ! {
    panic::resume_unwind(Box::new(Error::new(cause)))
}

/// Counts a small piece of work.
pub(crate) fn step() {
    let steps = STEPS.get().wrapping_add(1);
    STEPS.set(steps);
    if steps.is_multiple_of(STEPS_BETWEEN_LOOKS) && DEADLINE.get().is_some_and(|deadline| Instant::now() > deadline) {
        stop(format!("the query took more than {} seconds; narrow its patterns", MAX_TIME.as_secs()));
    }
}

/// Counts a copy of a term's text.
pub(crate) fn copy(term: &oxrdf::Term) {
    step();
    COPIED.set(COPIED.get() + size_of_term(term));
    if COPIED.get() > MAX_COPIED_BYTES {
        stop(format!("the query handles more than {} MiB of text; narrow its patterns", MAX_COPIED_BYTES >> 20));
    }
}

impl Held {
    pub(crate) fn new(node: Node) -> Self {
        step();
        HELD.set(HELD.get() + 1);
        if HELD.get() > MAX_HELD {
            stop(format!("the query holds more than {MAX_HELD} terms at once; narrow its patterns"));
        }
        Self(node)
    }

    pub(crate) fn node(&self) -> &Node {
        &self.0
    }
}

impl Clone for Held {
    fn clone(&self) -> Self {
        Self::new(self.0.clone())
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        HELD.set(HELD.get().saturating_sub(1));
    }
}
