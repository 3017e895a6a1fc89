//! Whether this broker should be sent work.

use nix::sys::statvfs::statvfs;
use tidings_model::{Refusal, RefusalCode};

use crate::node::Node;

/// With less room than this, the next write is likely to fail.
const LEAST_FREE_BYTES: u64 = 1 << 20;

/// The data folder's file system, in bytes.
pub(crate) struct Space {
    pub(crate) free: u64,
    pub(crate) size: u64,
}

/// Says why the broker is not ready, at once.
pub(crate) fn check(node: &Node) -> Result<(), Refusal> {
    let why = if node.stopping.is_cancelled() {
        "the broker is stopping"
    } else if !node.network.is_serving() {
        "the broker has not yet taken its place among the others"
    } else if space(node).is_some_and(|space| space.free < LEAST_FREE_BYTES) {
        "the broker's disk is full"
    } else {
        return node.disk.check();
    };
    Err(Refusal::new(RefusalCode::Unavailable, why))
}

/// None if the file system does not tell.
pub(crate) fn space(node: &Node) -> Option<Space> {
    let found = statvfs(&node.folder.logs).ok().filter(|found| found.blocks() > 0)?;
    // These have other widths on other systems.
    let bytes = |blocks| (u128::from(blocks) * u128::from(found.fragment_size())) as u64;
    Some(Space { free: bytes(found.blocks_available()), size: bytes(found.blocks()) })
}
