//! Huge pages, but only once there is much to put on them.
//!
//! They make a large matcher or view quicker. But they are resident whole, used or not, which multiplies the memory of a
//! small process, and adds half to that of connections, whose buffers are mostly untouched.

use std::{fs, time::Duration};

use nix::sys::prctl::{get_thp_disable, set_thp_disable};

/// They are allowed once the process has this much memory, beyond so much for each descriptor that it has room for.
const LARGE_KIB: u64 = 128 << 10;
const DESCRIPTOR_KIB: u64 = 32;
const PAUSE: Duration = Duration::from_secs(1);

/// Switches them off at once. The future switches them on when the time has come. A user's own choice stands.
pub fn postpone() -> impl Future<Output = ()> {
    let is_ours = std::env::var_os("MIMALLOC_ALLOW_THP").is_none() && get_thp_disable() == Ok(false);
    let postponed = is_ours && set_thp_disable(true).is_ok();
    async move {
        if postponed {
            while !fs::read_to_string("/proc/self/status").is_ok_and(|status| is_large(&status)) {
                tokio::time::sleep(PAUSE).await;
            }
            let _ = set_thp_disable(false);
        }
    }
}

fn is_large(status: &str) -> bool {
    let field = |name| status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().next()?.parse().ok());
    field("RssAnon:").unwrap_or(0_u64) > LARGE_KIB + DESCRIPTOR_KIB * field("FDSize:").unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_connections_take_does_not_make_a_process_large() {
        let status = |descriptors, memory| format!("Name:\ttidings\nFDSize:\t{descriptors}\nRssAnon:\t  {memory} kB\n");
        assert!(is_large(&status(64, 300_000)));
        assert!(!is_large(&status(16_384, 300_000)) && !is_large(&status(64, 100_000)));
    }
}
