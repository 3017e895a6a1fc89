//! Who may do what.
//!
//! A request's [`token`] gives a [`Pass`], and its [`role`]s give that its [`Rights`]. Where those cover only a part of
//! a type, a [`Sight`] says which, and the events are [`Screened`].

mod crypto;
mod jwks;
mod mask;
mod pass;
mod rights;
mod role;
pub(crate) mod roles;
mod screen;
mod sight;
mod token;
mod types;

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, DecodingKey};
use sha2::{Digest, Sha256};
use tidings_model::{Refusal, RefusalCode, Secret};
use tokio_util::sync::CancellationToken;

use self::jwks::Provider;
pub use self::{jwks::Jwks, token::Token};
pub(crate) use self::{
    pass::Pass,
    rights::Rights,
    role::Role,
    screen::Screened,
    sight::Sight,
    types::{type_info, type_infos},
};
use crate::{
    Config, Error,
    node::Node,
    replica::{Replica, Subject, exchange},
};

pub(crate) struct Access {
    pub(crate) roles: Arc<Replica>,
    /// Checks the tokens that are made from the network's secret.
    key: Option<DecodingKey>,
    provider: Option<Provider>,
    /// None if the broker is open.
    own_token: Option<Secret>,
    /// The pass of everybody at an open broker, and of the broker's own token.
    boundless: Arc<Pass>,
    /// Cancelled once the roles that changed while the broker was down have been fetched.
    current: CancellationToken,
}

/// Loads the roles and the provider's keys, and starts to keep them current.
pub(crate) async fn start(node: &Arc<Node>) -> Result<(), Error> {
    node.access.roles.load(&node.disk.store).map_err(Error::at(&node.folder.state))?;
    if let Some(provider) = &node.access.provider {
        provider.start().await.map_err(Error::Jwks)?;
    }
    let shared = node.clone();
    node.tasks.spawn(node.stopping.clone().run_until_cancelled_owned(async move {
        let (node, access) = (&shared, &shared.access);
        let roles = async {
            let _current = access.current.clone().drop_guard();
            if access.is_secured() && node.network.settled().await.is_ok() {
                exchange::catch_up(node, Subject::Roles).await;
            }
        };
        let keys = async {
            if let Some(provider) = &access.provider {
                provider.keep_current().await;
            }
        };
        tokio::join!(roles, keys, exchange::keep_offering(node, Subject::Roles))
    }));
    Ok(())
}

impl Access {
    pub(crate) fn new(config: &Config) -> Result<Self, Error> {
        crypto::install();
        let own_token = config.takes_tokens().then(|| {
            let mut random = [0; 32];
            getrandom::fill(&mut random).expect("the system has random numbers");
            URL_SAFE_NO_PAD.encode(random).into()
        });
        Ok(Self {
            roles: Arc::new(Replica::new(Subject::Roles)),
            key: config.secret.as_ref().map(token::key),
            provider: config.jwks.clone().map(Provider::new).transpose().map_err(Error::Jwks)?,
            own_token,
            boundless: Arc::new(Pass::boundless()),
            current: CancellationToken::new(),
        })
    }

    /// Whether it asks for tokens.
    pub(crate) fn is_secured(&self) -> bool {
        self.own_token.is_some()
    }

    pub(crate) fn own_token(&self) -> Option<&Secret> {
        self.own_token.as_ref()
    }

    /// Checks a request's token. No refusal repeats any part of it.
    pub(crate) async fn admit(&self, token: Option<&str>) -> Result<Arc<Pass>, Refusal> {
        let Some(own) = &self.own_token else { return Ok(self.boundless.clone()) };
        let token = token.ok_or_else(|| unauthorized("this broker needs a token, as `Authorization: Bearer TOKEN`"))?;
        // Comparing digests takes a time that tells nothing of the token.
        if Sha256::digest(token) == Sha256::digest(own.expose()) {
            return Ok(self.boundless.clone());
        }
        let header = token::header(token)?;
        let bearer = match (header.alg, &self.key, &self.provider) {
            (Algorithm::HS256, Some(key), _) => token::verify(token, key)?,
            (_, _, Some(provider)) => provider.verify(token, &header).await?,
            _ => return Err(token::not_genuine()),
        };
        if !bearer.admin {
            self.current.cancelled().await;
        }
        let pass = Pass::new(bearer, self.roles.clone());
        pass.rights()?;
        Ok(Arc::new(pass))
    }
}

fn unauthorized(detail: impl std::fmt::Display) -> Refusal {
    Refusal::new(RefusalCode::Unauthorized, detail)
}
