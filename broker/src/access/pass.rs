//! A genuine token, for as long as a request or a connection uses it. It gains what its roles gain, and ends when it
//! expires or they lose anything. So whatever was begun under it never goes on with more than it may have now.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::Value;
use tidings_model::{Refusal, RefusalCode, Timestamp};

use super::{Rights, token::Bearer, unauthorized};
use crate::replica::Replica;

/// The clock may be set meanwhile, so no wait for an expiry is longer.
const NAP: Duration = Duration::from_secs(60);

pub(crate) struct Pass(Option<Held>);

struct Held {
    bearer: Bearer,
    roles: Arc<Replica>,
    /// The widest that it has had, and the digest of the roles that gave them.
    rights: Mutex<(Arc<Rights>, u64)>,
}

impl Pass {
    /// One that allows everything, for ever.
    pub(super) fn boundless() -> Self {
        Self(None)
    }

    pub(super) fn new(bearer: Bearer, roles: Arc<Replica>) -> Self {
        let digest = roles.summary().0;
        let rights = Mutex::new((Rights::of(&bearer, &roles), digest));
        Self(Some(Held { bearer, roles, rights }))
    }

    pub(crate) fn subject(&self) -> Option<&Value> {
        self.0.as_ref()?.bearer.claims.get("sub")
    }

    pub(crate) fn roles(&self) -> &[String] {
        self.0.as_ref().map_or(&[], |held| &held.bearer.roles)
    }

    pub(crate) fn expires(&self) -> Option<Timestamp> {
        self.0.as_ref().map(|held| held.bearer.expires)
    }

    /// What it allows now, unless it has ended.
    pub(crate) fn rights(&self) -> Result<Arc<Rights>, Refusal> {
        let Some(Held { bearer, roles, rights }) = &self.0 else { return Ok(Rights::all()) };
        if Timestamp::now() >= bearer.expires {
            return Err(unauthorized(format!("the token expired at {}; get a new one", bearer.expires)));
        }
        let mut known = rights.lock();
        let digest = roles.summary().0;
        if digest != known.1 {
            let new = Rights::of(bearer, roles);
            if !new.cover(&known.0) {
                let detail = "a role of the token has been narrowed or removed; connect again for what it still allows";
                return Err(Refusal::new(RefusalCode::Forbidden, detail));
            }
            *known = (new, digest);
        }
        Ok(known.0.clone())
    }

    /// Waits until it has ended, and says why.
    pub(crate) async fn ended(&self) -> Refusal {
        let Some(Held { bearer, roles, .. }) = &self.0 else { return std::future::pending().await };
        let mut changes = roles.changes();
        loop {
            if let Err(refusal) = self.rights() {
                return refusal;
            }
            let _ = tokio::time::timeout(bearer.expires.since(Timestamp::now()).min(NAP), changes.changed()).await;
        }
    }
}
