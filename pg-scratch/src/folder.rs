//! A server's private folder, the account that owns it, and the reaper that removes it.
//!
//! Only the owning account (and root) can enter the folder, so only they reach the socket inside it.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use nix::unistd::{Uid, User, chown};

use crate::Error;
use crate::error::cannot;

/// A socket's path holds 103 bytes on macOS and 107 on Linux, and ours adds 33 to the temporary folder's.
const MAX_PARENT_BYTES: usize = 70;

#[derive(Debug)]
pub(crate) struct Folder {
    path: PathBuf,
    /// Who runs the server, when that cannot be this process's own user.
    account: Option<User>,
    reaper: Child,
}

impl Folder {
    pub(crate) fn create() -> Result<Self, Error> {
        let account = if Uid::effective().is_root() { Some(unprivileged_account()?) } else { None };
        let parent = parent(account.is_some());
        let folder = tempfile::Builder::new()
            .prefix("tidings-pg-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in(&parent)
            .map_err(cannot(format!("create a folder in {}", parent.display())))?;
        let reaper = Command::new("/bin/sh")
            .args(["-c", include_str!("reaper.sh"), "tidings-pg-reaper"])
            .arg(folder.path())
            .env("PATH", reaper_path())
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .map_err(cannot("run /bin/sh"))?;
        let folder = Self { path: folder.keep(), account, reaper };
        folder.hand_over(&folder.path)?;
        Ok(folder)
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    /// Writes a file that the server's account can read.
    pub(crate) fn write(&self, name: &str, text: &str) -> Result<PathBuf, Error> {
        let path = self.path.join(name);
        fs::File::create_new(&path)
            .and_then(|mut file| file.write_all(text.as_bytes()))
            .map_err(cannot(format!("write {}", path.display())))?;
        self.hand_over(&path)?;
        Ok(path)
    }

    /// Starts a program as the folder's account, and tells the reaper. Call [`Self::ended`] once it has been waited for.
    pub(crate) fn spawn(&mut self, command: &mut Command) -> Result<Child, Error> {
        let mut action = format!("run {}", command.get_program().display());
        if let Some(account) = &self.account {
            command.uid(account.uid.as_raw()).gid(account.gid.as_raw());
            action += &format!(" as the user {}", account.name);
        }
        // In a group of its own, Ctrl-C reaches only the owner, which then stops things in order.
        let child =
            command.current_dir(&self.path).stdin(Stdio::null()).process_group(0).spawn().map_err(cannot(action))?;
        self.tell_reaper(&format!("{}\n", child.id()));
        Ok(child)
    }

    /// Keeps the reaper from signalling a process id that may be given to someone else.
    pub(crate) fn ended(&mut self) {
        self.tell_reaper("\n");
    }

    fn tell_reaper(&mut self, line: &str) {
        if let Some(input) = &mut self.reaper.stdin {
            // If someone killed the reaper, dropping still cleans up.
            let _ = input.write_all(line.as_bytes());
        }
    }

    fn hand_over(&self, path: &Path) -> Result<(), Error> {
        let Some(User { uid, gid, name, .. }) = &self.account else { return Ok(()) };
        chown(path, Some(*uid), Some(*gid)).map_err(cannot(format!("give {} to the user {name}", path.display())))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        // Waiting closes the reaper's input, which is its signal to clean up.
        if !self.reaper.wait().is_ok_and(|status| status.success()) {
            let _ = fs::remove_dir_all(&self.path);
        }
    }
}

fn unprivileged_account() -> Result<User, Error> {
    ["postgres", "nobody"].into_iter().find_map(|name| User::from_name(name).ok().flatten()).ok_or(Error::NoAccount)
}

/// The temporary folder, unless a socket in it could not be named, or the server's account could not get there.
fn parent(for_another_account: bool) -> PathBuf {
    let open_to_all = |folder: &Path| folder.metadata().is_ok_and(|about| about.permissions().mode() & 0o001 != 0);
    // PostgreSQL and libpq both read the socket folder as a comma-separated list.
    let nameable = |name: &str| name.len() <= MAX_PARENT_BYTES && !name.contains(',');
    std::env::temp_dir()
        .canonicalize()
        .ok()
        .filter(|folder| folder.to_str().is_some_and(nameable))
        .filter(|folder| !for_another_account || folder.ancestors().all(open_to_all))
        .unwrap_or_else(|| "/tmp".into())
}

/// The reaper needs `sleep` and `rm`, whatever the owner's own `PATH` holds.
fn reaper_path() -> std::ffi::OsString {
    let mut path = std::ffi::OsString::from("/usr/bin:/bin");
    if let Some(inherited) = std::env::var_os("PATH") {
        path.push(":");
        path.push(inherited);
    }
    path
}
