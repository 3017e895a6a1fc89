//! Why a broker cannot start or go on. What it tells clients is a [`Refusal`](tidings_model::Refusal) instead.

use std::{
    io,
    net::SocketAddr,
    path::{Path, PathBuf},
};

use tidings_model::SourceNameError;

/// An error of the broker itself.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Another broker has the data folder.
    #[error("another broker is using the data folder {}; stop it, or give this one a folder of its own", .0.display())]
    Locked(PathBuf),
    /// The address cannot be listened on.
    #[error("cannot listen on {address}: {cause}")]
    Listen {
        /// The address.
        address: SocketAddr,
        /// Why not.
        cause: io::Error,
    },
    /// The broker's name is not one that a source can have.
    #[error("the broker's name is also a source's, and {0}")]
    Name(#[from] SourceNameError),
    /// Another live broker of the network has its name.
    #[error("the broker at {url} is already in the network as {name:?}; give this one another --name")]
    NameTaken {
        /// The name.
        name: String,
        /// The other broker.
        url: String,
    },
    /// A setting is not a broker's URL.
    #[error("{flag}: {cause}")]
    Url {
        /// The setting, as the command line has it.
        flag: &'static str,
        /// What is wrong.
        cause: String,
    },
    /// A setting, or a file that it names, cannot be used.
    #[error("{0}")]
    Setting(String),
    /// It has other brokers to find, and cannot tell them where it is.
    #[error("other brokers cannot dial {0}; say where they reach this one with --public-url")]
    NoPublicUrl(SocketAddr),
    /// The identity provider's keys cannot be used.
    #[error("--jwks: {0}")]
    Jwks(String),
    /// A file of the data folder cannot be used.
    #[error("cannot use {}: {cause}", path.display())]
    Data {
        /// The file or folder.
        path: PathBuf,
        /// Why not.
        cause: io::Error,
    },
    /// The folder and the journal cannot be brought into step.
    #[error("cannot use the journal, stream {stream}: {cause}")]
    Journal {
        /// The stream's name.
        stream: String,
        /// Why not.
        cause: Box<dyn std::error::Error + Send + Sync>,
    },
    /// A backup cannot be read, or is cut short, damaged or of another format.
    #[error("{0}")]
    Backup(io::Error),
    /// The folder that a backup was to be restored into has files.
    #[error("{} is not empty; restore into a new folder, or empty this one", .0.display())]
    NotEmpty(PathBuf),
    /// A write or a sync failed, and the broker has accepted no write since.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// For `map_err`: names the file that an error came from.
    pub(crate) fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        |cause| Self::Data { path: path.into(), cause }
    }
}

/// The error for stored data of a format that this version does not know.
pub(crate) fn newer_format(found: u32, known: u32) -> io::Error {
    io::Error::other(format!("it has format {found}, from a newer Tidings; this one reads format {known}"))
}
