//! How two brokers show each other that they have the network's secret, before either says who it is.
//!
//! The dialled broker sends a `challenge` with a nonce. The dialler answers with a `proof` and a nonce of its own, and
//! only if that is right does the dialled broker send its `proof`. Each is the HMAC-SHA256, under the secret, of a label
//! that names the sender's role, the dialled broker's nonce, the dialler's, and the TLS session's binding if the dialled
//! broker has TLS. So a proof is of no use in another role, on another connection, or across a relay that ends TLS.

use std::{collections::HashSet, io, time::Duration};

use parking_lot::Mutex;
use ring::hmac;
use serde::{Deserialize, Serialize};
use tidings_client::transport::{Binding, Trust};
use tokio::time::Instant;

use super::handshake::{Connection, Greeting, Socket};
use crate::{Config, Error};

/// The spaces keep these apart from the text of any token, which the same secret signs.
const DIALLER: &[u8] = b"tidings-peer/1 proof of the dialler\0";
const DIALLED: &[u8] = b"tidings-peer/1 proof of the dialled\0";

/// Within this time no failure is logged twice, and only so many are logged.
const COMPLAINTS: (Duration, usize) = (Duration::from_mins(1), 32);

pub(super) type Nonce = [u8; 32];

/// Which brokers this one links with.
pub(super) struct Credentials {
    pub(super) trust: Trust,
    peers: Peers,
    complaints: Mutex<(Instant, HashSet<String>)>,
}

enum Peers {
    Any,
    Proving(hmac::Key),
    None,
}

/// Why the sender ends the handshake. It is no text, since the sender is not yet believed.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Denial {
    WrongProof,
    SenderHasNoSecret,
    ReceiverHasNoSecret,
    NoPeers,
}

impl Credentials {
    pub(super) fn new(config: &Config) -> Result<Self, Error> {
        let trust = config.ca.as_deref().map(Trust::file).transpose().map_err(Error::Setting)?.unwrap_or_default();
        let peers = match &config.secret {
            Some(secret) => Peers::Proving(hmac::Key::new(hmac::HMAC_SHA256, secret.expose().as_bytes())),
            None if config.takes_tokens() => Peers::None,
            None => Peers::Any,
        };
        Ok(Self { trust, peers, complaints: Mutex::new((Instant::now(), HashSet::new())) })
    }

    /// Whether anybody may know who this broker is.
    pub(super) fn is_open(&self) -> bool {
        matches!(self.peers, Peers::Any)
    }

    pub(super) async fn as_dialled(
        &self,
        connection: &mut Connection<impl Socket>,
        binding: Option<&Binding>,
    ) -> io::Result<()> {
        let key = match &self.peers {
            Peers::Any => return Ok(()),
            Peers::Proving(key) => key,
            Peers::None => return Err(connection.deny(Denial::NoPeers).await),
        };
        let ours = nonce()?;
        connection.say(Greeting::Challenge { nonce: ours, bound: binding.is_some() }).await?;
        let Greeting::Proof { nonce: theirs, proof } = connection.hear().await? else {
            return Err(connection.deny(Denial::ReceiverHasNoSecret).await);
        };
        if hmac::verify(key, &transcript(DIALLER, [&ours, &theirs], binding), &proof).is_err() {
            return Err(connection.deny(Denial::WrongProof).await);
        }
        let proof = hmac::sign(key, &transcript(DIALLED, [&ours, &theirs], binding)).as_ref().to_vec();
        connection.say(Greeting::Proof { nonce: ours, proof }).await
    }

    pub(super) async fn as_dialler(
        &self,
        connection: &mut Connection<impl Socket>,
        binding: Option<&Binding>,
    ) -> io::Result<()> {
        let key = match &self.peers {
            Peers::Any => return Ok(()),
            Peers::Proving(key) => key,
            Peers::None => return Err(Denial::NoPeers.sent()),
        };
        let Greeting::Challenge { nonce: theirs, bound } = connection.hear().await? else {
            return Err(connection.deny(Denial::ReceiverHasNoSecret).await);
        };
        // A broker behind a proxy that ends TLS has no binding. One that has TLS accepts no proof without it.
        let (ours, binding) = (nonce()?, binding.filter(|_| bound));
        let proof = hmac::sign(key, &transcript(DIALLER, [&theirs, &ours], binding)).as_ref().to_vec();
        connection.say(Greeting::Proof { nonce: ours, proof }).await?;
        let expected = transcript(DIALLED, [&theirs, &ours], binding);
        match connection.hear().await? {
            Greeting::Proof { proof, .. } if hmac::verify(key, &expected, &proof).is_ok() => Ok(()),
            _ => Err(connection.deny(Denial::WrongProof).await),
        }
    }

    /// Logs a link that failed: as a warning if a secret or a certificate is the cause, which a person must mend.
    pub(super) fn report(&self, what: &str, error: &io::Error) {
        let ((period, most), line) = (COMPLAINTS, format!("{what}: {error}"));
        let (since, told) = &mut *self.complaints.lock();
        if since.elapsed() > period {
            (*since, *told) = (Instant::now(), HashSet::new());
        }
        if error.kind() == io::ErrorKind::PermissionDenied && told.len() < most && told.insert(line.clone()) {
            tracing::warn!("{line}");
        } else {
            tracing::debug!("{line}");
        }
    }
}

impl Denial {
    /// What it means to its sender.
    pub(super) fn sent(self) -> io::Error {
        denied(match self {
            Self::WrongProof => "it does not prove that it has this broker's secret",
            Self::SenderHasNoSecret => "it has a secret and this broker has none; give both the same --secret-file",
            Self::ReceiverHasNoSecret => "it has no secret and this broker has one; give both the same --secret-file",
            Self::NoPeers => "this broker has --jwks and no --secret-file, so it links with no other",
        })
    }

    /// What it means to its receiver.
    pub(super) fn received(self) -> io::Error {
        match self {
            Self::WrongProof => denied("it has another secret, or a proxy between the two ends and renews TLS"),
            Self::SenderHasNoSecret => Self::ReceiverHasNoSecret.sent(),
            Self::ReceiverHasNoSecret => Self::SenderHasNoSecret.sent(),
            Self::NoPeers => denied("it has --jwks and no --secret-file, so it links with no other broker"),
        }
    }
}

/// An error that [`Credentials::report`] warns of.
pub(super) fn denied(why: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, why.to_string())
}

fn nonce() -> io::Result<Nonce> {
    let mut nonce = Nonce::default();
    getrandom::fill(&mut nonce).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(nonce)
}

fn transcript(role: &[u8], [dialled, dialler]: [&Nonce; 2], binding: Option<&Binding>) -> Vec<u8> {
    [role, &dialled[..], &dialler[..], binding.map_or(&[][..], |binding| &binding[..])].concat()
}
