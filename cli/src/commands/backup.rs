//! `tidings backup`: fetches a running broker's backup, and checks it as it arrives. A file gets its name only once it is
//! whole and synced.

use std::{
    fs::{self, File},
    io::{self, IsTerminal, Read, Write},
    os::fd::AsFd,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, anyhow};
use tempfile::{NamedTempFile, TempPath};
use tidings_broker::{Backup, check_backup};
use tidings_client::{Client, transport::Answer};
use tidings_model::Refusal;
use tokio::{runtime::Handle, time::timeout};

use crate::{BrokerArgs, Failure, output::events, shutdown_signal, tell};

const SILENCE: Duration = Duration::from_secs(120);
const MAX_PROBLEM_BYTES: usize = 16 << 10;

#[derive(clap::Args)]
pub struct Args {
    /// The file to write or replace; - is standard output
    file: PathBuf,
    #[command(flatten)]
    broker: BrokerArgs,
}

/// The answer's body, which is copied to a file as it is read.
struct Download {
    answer: Answer,
    copy: File,
    unread: io::Cursor<Vec<u8>>,
}

pub async fn run(args: Args) -> Result<(), Failure> {
    if args.broker.urls.len() > 1 {
        return Err(Failure::bad_input("each broker has a backup of its own; name one with --broker"));
    }
    let (client, signal) = (Client::unconnected(&args.broker.urls, args.broker.options()?), shutdown_signal());
    let client = client.map_err(Failure::client)?;
    let unwritable = || format!("cannot write {}", args.file.display());
    let (file, draft) = create(&args.file).with_context(unwritable).map_err(Failure::bad_input)?;
    let backup = tokio::select! {
        fetched = fetch(&client, file.try_clone()?) => fetched.context("no backup was made")?,
        () = signal => return Err(anyhow!("no backup was made: interrupted").into()),
    };
    if let Some(draft) = draft {
        let place = || {
            file.sync_all()?;
            draft.persist(&args.file)?;
            File::open(folder(&args.file))?.sync_all()
        };
        place().with_context(unwritable)?;
    }
    report("backed up", &backup);
    Ok(())
}

/// Says what was done, and to what.
pub fn report(done: &str, backup: &Backup) {
    tell(format_args!("{done} broker {} as of {}, with {}", backup.name, backup.taken, events(backup.events)));
    if backup.missing > 0 {
        tell(format_args!("warning: its logs lack {}, lost or damaged before the backup", events(backup.missing)));
    }
}

async fn fetch(client: &Client, copy: File) -> anyhow::Result<Backup> {
    let answer = client.http_stream("GET", "/v1/backup", None).await?;
    let status = answer.status();
    if status != 200 {
        let problem = serde_json::from_slice::<Refusal>(&answer.bytes(MAX_PROBLEM_BYTES).await?);
        return Err(problem.map_or_else(|_| anyhow!("the broker answers HTTP {status}"), Into::into));
    }
    let mut download = Download { answer, copy, unread: io::Cursor::default() };
    Ok(tokio::task::spawn_blocking(move || check_backup(&mut download)).await??)
}

/// A draft beside `path` that only its owner may read; or else the pipe or device that `path` is.
fn create(path: &Path) -> io::Result<(File, Option<TempPath>)> {
    if path == "-" {
        return match io::stdout() {
            output if output.is_terminal() => {
                Err(io::Error::other("a backup is not text; name a file, or redirect it"))
            }
            output => Ok((output.as_fd().try_clone_to_owned()?.into(), None)),
        };
    }
    if fs::metadata(path).is_ok_and(|found| !found.is_file()) {
        return Ok((File::options().write(true).open(path)?, None));
    }
    let (file, draft) = NamedTempFile::with_prefix_in(".tidings-backup-", folder(path))?.into_parts();
    Ok((file, Some(draft)))
}

fn folder(file: &Path) -> &Path {
    file.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let failed = |what: &str, cause: io::Error| io::Error::other(format!("{what}: {cause}"));
        while self.unread.position() == self.unread.get_ref().len() as u64 {
            let next =
                Handle::current().block_on(timeout(SILENCE, self.answer.chunk())).unwrap_or_else(|e| Err(e.into()));
            let Some(chunk) = next.map_err(|cause| failed("the broker broke off", cause))? else { break };
            self.copy.write_all(&chunk).map_err(|cause| failed("cannot write it", cause))?;
            self.unread = io::Cursor::new(chunk.into());
        }
        self.unread.read(buffer)
    }
}
