//! Why a private server could not be made or driven, with what to do about it.

use std::io;
use std::path::PathBuf;

use crate::BIN_VARIABLE;

/// A failure to find, start or use a private server.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// No folder that was searched holds the server's programs.
    #[error(
        "PostgreSQL's server programs (initdb, postgres, psql) were not found. Install version 14 or later:\n  \
         Debian, Ubuntu:  sudo apt-get install postgresql\n  \
         Fedora:          sudo dnf install postgresql-server\n  \
         macOS:           brew install postgresql@17\n\
         If they are installed already, set {BIN_VARIABLE} to the folder that holds them"
    )]
    NotInstalled,
    /// The folder that was asked for lacks one of the server's programs.
    #[error("{} has no program `{program}`; set {BIN_VARIABLE} to the bin folder of a PostgreSQL server", folder.display())]
    MissingProgram {
        /// The folder that was asked for.
        folder: PathBuf,
        /// The first program that it lacks.
        program: &'static str,
    },
    /// This process is root, and the system has no account to run the server as.
    #[error(
        "PostgreSQL does not run as root, and this system has neither a `postgres` nor a `nobody` account; \
         create one, or run as an ordinary user"
    )]
    NoAccount,
    /// One of PostgreSQL's programs failed.
    #[error("{program} failed:\n{output}")]
    Failed {
        /// The program's name.
        program: &'static str,
        /// What it printed, or the end of its log.
        output: String,
    },
    /// The operating system refused a step.
    #[error("cannot {action}")]
    Io {
        /// The step, such as "create a folder in /tmp".
        action: String,
        /// The refusal.
        source: io::Error,
    },
}

/// Names the step that an I/O error belongs to: `.map_err(cannot("create the log"))`.
pub(crate) fn cannot<E: Into<io::Error>>(action: impl Into<String>) -> impl FnOnce(E) -> Error {
    move |source| Error::Io { action: action.into(), source: source.into() }
}
