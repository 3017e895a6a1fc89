//! File descriptors. Connections may not use them all, since the logs need some for every write.

use std::{io, thread, time::Duration};

use nix::{
    errno::Errno,
    sys::resource::{Resource, getrlimit, setrlimit},
};

const MOST: u64 = 1 << 20;
const PAUSE: Duration = Duration::from_millis(10);
const TRIES: u32 = 3000;

/// Raises the process's limit as far as it may, and gives the number of connections that it then allows.
pub(crate) fn connection_limit() -> usize {
    let (soft, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap_or((1024, 1024));
    let wanted = hard.min(MOST).max(soft);
    let limit = setrlimit(Resource::RLIMIT_NOFILE, wanted, hard).map_or(soft, |()| wanted).min(MOST);
    (limit - (limit / 4).min(2048)) as usize
}

/// Runs `open` again while there is no descriptor to spare. That says nothing about the disk, and soon passes.
pub(crate) fn patiently<T>(mut open: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    for _ in 1..TRIES {
        match open() {
            Err(error) if matches!(error.raw_os_error().map(Errno::from_raw), Some(Errno::EMFILE | Errno::ENFILE)) => {
                thread::sleep(PAUSE);
            }
            opened => return opened,
        }
    }
    open()
}
