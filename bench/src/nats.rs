//! A NATS server with JetStream, and how it is published to.

use std::collections::VecDeque;
use std::path::Path;

use anyhow::{Context, Result};
use async_nats::jetstream::{self, stream};
use tempfile::TempDir;
use tidings_pg_scratch::ReservedPort;
use tidings_tests::{Process, Run};

use crate::notes::{NAME, WINDOW, body};

pub struct Nats {
    // Declared first, so that it ends before its folder is removed.
    _process: Process,
    port: ReservedPort,
    _folder: TempDir,
}

impl Nats {
    pub fn start() -> Result<Self> {
        let (folder, port) = (tempfile::tempdir()?, ReservedPort::new()?);
        let program = ["/usr/sbin/nats-server"].into_iter().find(|path| Path::new(path).exists());
        let process = Run::program(program.unwrap_or("nats-server"))
            .args(&["--jetstream", "--addr", "127.0.0.1", "--port", &port.number().to_string(), "--store_dir"])
            .arg(folder.path())
            .spawn();
        process.wait_for_stderr("Server is ready");
        Ok(Self { _process: process, port, _folder: folder })
    }

    pub async fn connect(&self) -> Result<async_nats::Client> {
        Ok(async_nats::connect(format!("127.0.0.1:{}", self.port.number())).await?)
    }

    /// Makes the stream, which is kept in files, on a connection of its own.
    pub async fn stream(&self) -> Result<stream::Stream> {
        let config = stream::Config { name: NAME.into(), subjects: vec![NAME.into()], ..Default::default() };
        Ok(jetstream::new(self.connect().await?).create_stream(config).await?)
    }
}

/// Publishes so many events to the stream, with up to [`WINDOW`] of them unconfirmed.
pub async fn publish(client: async_nats::Client, events: u64) -> Result<()> {
    let (publisher, mut unconfirmed) = (jetstream::new(client), VecDeque::new());
    for id in 0..events {
        unconfirmed.push_back(publisher.publish(NAME, body(id).into()).await?);
        while unconfirmed.len() >= if id + 1 < events { WINDOW } else { 1 } {
            unconfirmed.pop_front().context("nothing is unconfirmed")?.await?;
        }
    }
    Ok(())
}
