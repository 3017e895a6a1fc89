//! An identity provider's public keys, and the tokens that it signs.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::http::Uri;
use jsonwebtoken::{
    Algorithm, AlgorithmFamily, DecodingKey, Header, Validation,
    jwk::{Jwk, PublicKeyUse},
};
use parking_lot::RwLock;
use serde::Deserialize;
use serde_json::Value;
use tidings_bridge::{feed::Feed, web::Poller};
use tidings_model::{Refusal, RefusalCode, Secret};
use tokio::{io::AsyncReadExt, sync::Mutex};

use super::token::{Bearer, not_genuine};

/// The keys are read again this often, so that one that was withdrawn stops working.
const REFRESH: Duration = Duration::from_secs(300);
/// Tokens of unknown keys make the broker read them no more often than this.
const PAUSE: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(5);
const MAX_BYTES: usize = 1 << 20;

/// An identity provider whose tokens a broker takes. Make one with [`Jwks::new`], then set its fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Jwks {
    /// The file or URL of its JSON Web Key Set.
    pub(crate) keys: Secret,
    /// What a token's `iss` must be. By default it is not looked at.
    pub issuer: Option<String>,
    /// What a token's `aud` must include. By default a token that has one is refused.
    pub audience: Option<String>,
    /// The name or path of the claim that lists a token's roles; by default `roles`.
    pub roles_claim: String,
    /// The role that makes an administrator; by default `tidings-admin`.
    pub admin_role: String,
}

pub(super) struct Provider {
    settings: Jwks,
    is_url: bool,
    keys: RwLock<Vec<Arc<Key>>>,
    /// When a token last made it read the keys. It is held while they are read.
    asked: Mutex<Option<Instant>>,
}

struct Key {
    id: Option<String>,
    /// The only one that it may be used with, if it says.
    algorithm: Option<Algorithm>,
    key: DecodingKey,
}

impl Jwks {
    /// The defaults, with the keys in this file or at this URL.
    pub fn new(keys: impl Into<Secret>) -> Self {
        let (roles_claim, admin_role) = ("roles".into(), "tidings-admin".into());
        Self { keys: keys.into(), issuer: None, audience: None, roles_claim, admin_role }
    }
}

impl Provider {
    pub(super) fn new(settings: Jwks) -> Result<Self, String> {
        let is_url = settings.keys.expose().contains("://");
        if is_url {
            let url: Uri = settings.keys.expose().parse().map_err(|_| "the URL is malformed")?;
            let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
            let is_local = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
            if url.scheme_str() != Some("https") && !(is_local && url.scheme_str() == Some("http")) {
                return Err("the URL must begin with https://, or anybody on the way could replace the keys".into());
            }
        }
        Ok(Self { settings, is_url, keys: RwLock::default(), asked: Mutex::default() })
    }

    /// A provider that is down must not keep the broker down too, so only a file's failure is an error.
    pub(super) async fn start(&self) -> Result<(), String> {
        if !self.is_url {
            return self.load().await;
        }
        self.reload().await;
        Ok(())
    }

    pub(super) async fn keep_current(&self) {
        loop {
            tokio::time::sleep(REFRESH).await;
            let _reading = self.asked.lock().await;
            self.reload().await;
        }
    }

    pub(super) async fn verify(&self, token: &str, header: &Header) -> Result<Bearer, Refusal> {
        let mut keys = self.keys_for(header);
        if keys.is_empty() && header.alg.family() != AlgorithmFamily::Hmac {
            let mut asked = self.asked.lock().await;
            if asked.is_none_or(|asked| asked.elapsed() >= PAUSE) {
                // Noted before too, in case the request is given up meanwhile.
                *asked = Some(Instant::now());
                self.reload().await;
                *asked = Some(Instant::now());
            }
            keys = self.keys_for(header);
            if self.keys.read().is_empty() {
                let detail = "the broker cannot read its identity provider's keys; see the broker's log";
                return Err(Refusal::new(RefusalCode::Unavailable, detail));
            }
        }
        let Jwks { issuer, audience, roles_claim, admin_role, .. } = &self.settings;
        let mut rules = Validation::new(header.alg);
        if let Some(issuer) = issuer {
            rules.set_issuer(&[issuer]);
            rules.required_spec_claims.insert("iss".into());
        }
        if let Some(audience) = audience {
            rules.set_audience(&[audience]);
            rules.required_spec_claims.insert("aud".into());
        }
        let mut verdicts = keys.iter().map(|one| Bearer::read(token, &one.key, rules.clone(), roles_claim));
        let bearer =
            verdicts.find(|verdict| verdict.as_ref().err() != Some(&not_genuine())).ok_or_else(not_genuine)??;
        Ok(Bearer { admin: bearer.roles.contains(admin_role), ..bearer })
    }

    fn keys_for(&self, Header { alg, kid, .. }: &Header) -> Vec<Arc<Key>> {
        let fits = |one: &&Arc<Key>| {
            one.key.family() == alg.family()
                && one.algorithm.is_none_or(|only| only == *alg)
                && (kid.is_none() || one.id == *kid)
        };
        self.keys.read().iter().filter(fits).cloned().collect()
    }

    /// After a failure the keys stay as they are.
    async fn reload(&self) {
        if let Err(cause) = self.load().await {
            tracing::warn!("cannot use the identity provider's keys: {cause}");
        }
    }

    async fn load(&self) -> Result<(), String> {
        #[derive(Deserialize)]
        struct Set {
            keys: Vec<Value>,
        }

        let bytes = tokio::time::timeout(PATIENCE, self.fetch()).await.map_err(|_| "no key set came in time")??;
        if bytes.len() > MAX_BYTES {
            return Err(format!("a key set has at most {} MiB", MAX_BYTES >> 20));
        }
        // The parser's own message could quote a file that was named by mistake, such as the secret's.
        let set: Set =
            serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes)).map_err(|error| {
                format!(r#"it is not a key set, {{"keys":[…]}}: see line {}, column {}"#, error.line(), error.column())
            })?;
        let keys: Vec<_> = set.keys.into_iter().filter_map(Key::read).map(Arc::new).collect();
        let is_empty = keys.is_empty();
        *self.keys.write() = keys;
        if is_empty { Err("the key set has no public RSA, EC or Ed25519 key for signatures".into()) } else { Ok(()) }
    }

    async fn fetch(&self) -> Result<Vec<u8>, String> {
        let (place, mut bytes) = (&self.settings.keys, Vec::new());
        if self.is_url {
            let mut poller = Poller::open(place, &BTreeMap::new(), REFRESH).await.map_err(|error| error.to_string())?;
            let answers = poller.next().await.map_err(|error| error.to_string())?;
            return Ok(answers.first().map(|answer| answer.body.to_vec()).unwrap_or_default());
        }
        let unreadable = |error| format!("cannot read {}: {error}", place.expose());
        let file = tokio::fs::File::open(place.expose()).await.map_err(unreadable)?;
        file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes).await.map_err(unreadable)?;
        Ok(bytes)
    }
}

impl Key {
    /// None unless it is a public key for signatures. A shared key in a set that anybody can read would prove nothing.
    fn read(json: Value) -> Option<Self> {
        let jwk: Jwk = serde_json::from_value(json).ok()?;
        let key = DecodingKey::from_jwk(&jwk).ok().filter(|key| key.family() != AlgorithmFamily::Hmac)?;
        let algorithm = jwk.common.key_algorithm.map(Algorithm::try_from).transpose().ok()?;
        let signs = jwk.common.public_key_use.is_none_or(|purpose| purpose == PublicKeyUse::Signature);
        signs.then_some(Self { id: jwk.common.key_id, algorithm, key })
    }
}
