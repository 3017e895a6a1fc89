//! Finds the folder of PostgreSQL's programs. All of them come from that one folder, so their versions agree.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::Error;
use crate::error::cannot;

/// The environment variable that names the folder of PostgreSQL's programs, to choose among several versions.
pub const BIN_VARIABLE: &str = "TIDINGS_PG_BIN";

const REQUIRED: [&str; 3] = ["initdb", "postgres", "psql"];

/// The folder asked for by the caller or the environment, else the first complete one among the usual places.
pub(crate) fn find(asked: Option<PathBuf>) -> Result<PathBuf, Error> {
    let asked = asked.or_else(|| env::var_os(BIN_VARIABLE).filter(|value| !value.is_empty()).map(PathBuf::from));
    let folder = match asked {
        Some(folder) => match first_missing(&folder) {
            Some(program) => return Err(Error::MissingProgram { folder, program }),
            None => folder,
        },
        None => newest_first(Path::new("/usr/lib/postgresql"))
            .chain(env::split_paths(&env::var_os("PATH").unwrap_or_default()))
            .chain(std::iter::once_with(from_pg_config).flatten())
            .find(|folder| first_missing(folder).is_none())
            .ok_or(Error::NotInstalled)?,
    };
    // The programs run in the server's folder, where a relative path would mean something else.
    std::path::absolute(&folder).map_err(cannot(format!("resolve {}", folder.display())))
}

fn first_missing(folder: &Path) -> Option<&'static str> {
    REQUIRED.into_iter().find(|program| !folder.join(program).is_file())
}

/// Debian keeps each major version in `ROOT/VERSION/bin`, and none of the server's programs on `PATH`.
fn newest_first(root: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(root).into_iter().flatten().flatten();
    let mut versions: Vec<u32> = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    versions.sort_unstable();
    versions.into_iter().rev().map(|version| root.join(version.to_string()).join("bin"))
}

fn from_pg_config() -> Option<PathBuf> {
    let output = Command::new("pg_config").arg("--bindir").output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8(output.stdout).ok()?.trim().into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_ordered_as_numbers() {
        let root = tempfile::tempdir().unwrap();
        for name in ["9", "18", "14", "notes"] {
            fs::create_dir(root.path().join(name)).unwrap();
        }
        let found: Vec<_> = newest_first(root.path()).collect();
        assert_eq!(found, ["18/bin", "14/bin", "9/bin"].map(|folder| root.path().join(folder)));
    }

    #[test]
    fn a_folder_of_client_programs_is_refused_by_name() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("psql"), "").unwrap();
        let message = find(Some(folder.path().into())).unwrap_err().to_string();
        assert!(message.starts_with(&format!("{} has no program `initdb`", folder.path().display())), "{message}");
    }
}
