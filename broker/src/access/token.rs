//! Tokens, which are JWTs, and those that are made from a network's secret.
//!
//! Such a one is signed with HS256. Its key is the HMAC-SHA-256 of [`LABEL`] under the secret, so it proves nothing
//! else that the secret does. Its claims are `exp`, `iat`, `roles`, `admin`, any that its maker adds, and
//! perhaps `rights`, which is a role of its own. A later format keeps the key, and gives its number in `tidings_format`.

use std::time::Duration;

use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation, errors::ErrorKind};
use ring::hmac;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tidings_model::{Refusal, RefusalCode, Secret, SourceName, Timestamp};

use super::{
    crypto,
    role::{Grant, Outlet, Role},
    unauthorized,
};

const LABEL: &str = "tidings token 1";
const MAX_TOKEN_BYTES: usize = 32 << 10;
/// The last second of the year 9999.
const LAST_SECOND: f64 = 253_402_300_799.0;
const RESERVED: [&str; 5] = ["exp", "iat", "roles", "admin", RIGHTS];
const RIGHTS: &str = "rights";

pub(super) type Claims = Map<String, Value>;

/// A token that is to be signed with a network's secret. Make one with [`Token::new`], then set its fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Token {
    /// How long it lasts from when it is signed.
    pub lifetime: Duration,
    /// It may do everything.
    pub admin: bool,
    /// The roles that it has.
    pub roles: Vec<String>,
    /// Further claims, such as `sub`, for the filters of roles.
    pub claims: Map<String, Value>,
    rights: Option<Role>,
}

/// What a genuine token says.
pub(super) struct Bearer {
    pub(super) admin: bool,
    pub(super) roles: Vec<String>,
    /// What it allows besides its roles.
    pub(super) rights: Option<Role>,
    pub(super) claims: Claims,
    pub(super) expires: Timestamp,
}

impl Token {
    /// One with no rights.
    pub fn new(lifetime: Duration) -> Self {
        Self { lifetime, admin: false, roles: Vec::new(), claims: Map::new(), rights: None }
    }

    /// Lets it publish a type, with no need of a role: as `source`, or else without the name of one.
    pub fn allow_publishing(&mut self, type_name: impl Into<String>, source: Option<SourceName>) {
        self.rights.get_or_insert_default().publish.push(Outlet { type_name: type_name.into(), source });
    }

    /// Lets it subscribe to a type, with no need of a role. It sees the `rows` that a filter selects and these
    /// `attributes`, or else all.
    pub fn allow_subscribing(
        &mut self,
        type_name: impl Into<String>,
        rows: Option<String>,
        attributes: Option<Vec<String>>,
    ) -> Result<(), Refusal> {
        let grant = Grant { type_name: type_name.into(), rows, attributes };
        grant.pattern().transpose().map_err(|cause| Refusal::new(RefusalCode::Invalid, cause))?;
        self.rights.get_or_insert_default().subscribe.push(grant);
        Ok(())
    }

    /// Its text, which every broker with this secret takes.
    pub fn sign(&self, secret: &Secret) -> Result<Secret, Refusal> {
        let invalid = |detail: String| Refusal::new(RefusalCode::Invalid, detail);
        if let Some(name) = RESERVED.iter().find(|name| self.claims.contains_key(**name)) {
            return Err(invalid(format!("the claim {name:?} follows from a token's lifetime and rights; set those")));
        }
        let (now, mut claims) = (jsonwebtoken::get_current_timestamp(), self.claims.clone());
        let expires = now.saturating_add(self.lifetime.as_secs());
        let values = [Value::from(expires), now.into(), self.roles.clone().into(), self.admin.into()];
        claims.extend(RESERVED.map(String::from).into_iter().zip(values));
        claims.extend(self.rights.iter().map(|rights| (RIGHTS.into(), json!(rights))));
        crypto::install();
        let token = EncodingKey::from_secret(derive(secret).as_ref())
            .and_then(|key| jsonwebtoken::encode(&Header::new(Algorithm::HS256), &claims, &key))
            .map_err(|error| invalid(format!("cannot sign the token: {error}")))?;
        check_size(&token).map_err(|refusal| invalid(refusal.detail))?;
        Ok(token.into())
    }
}

impl Bearer {
    /// Checks the signature and the registered claims. Its expiry is left to the pass, which allows no leeway.
    pub(super) fn read(token: &str, key: &DecodingKey, mut rules: Validation, roles: &str) -> Result<Self, Refusal> {
        (rules.validate_exp, rules.validate_nbf) = (false, true);
        let claims: Claims = jsonwebtoken::decode(token, key, &rules).map_err(|error| refusal(error.kind()))?.claims;
        let seconds = claims.get("exp").and_then(Value::as_f64).ok_or_else(not_genuine)?;
        let roles = match claim(&claims, roles) {
            Some(Value::Array(names)) => names.iter().filter_map(Value::as_str).map(String::from).collect(),
            Some(Value::String(names)) => names.split_whitespace().map(String::from).collect(),
            _ => Vec::new(),
        };
        let expires = Timestamp::from_micros(seconds.min(LAST_SECOND) as i64 * 1_000_000);
        Ok(Self { admin: false, roles, rights: None, claims, expires })
    }
}

/// What checks the tokens that are made from `secret`.
pub(super) fn key(secret: &Secret) -> DecodingKey {
    DecodingKey::from_secret(derive(secret).as_ref()).expect("a digest is not empty")
}

/// The header, which nothing has vouched for yet.
pub(super) fn header(token: &str) -> Result<Header, Refusal> {
    check_size(token)?;
    jsonwebtoken::decode_header(token).map_err(|_| unauthorized("the token is not a signed JWT"))
}

/// Checks a token that was made from the secret.
pub(super) fn verify(token: &str, key: &DecodingKey) -> Result<Bearer, Refusal> {
    let mut rules = Validation::new(Algorithm::HS256);
    rules.validate_aud = false;
    let bearer = Bearer::read(token, key, rules, "roles")?;
    if let Some(format) = bearer.claims.get("tidings_format") {
        return Err(unauthorized(format!(
            "the token has format {format}, from a newer Tidings; this one reads format 1"
        )));
    }
    let rights = bearer.claims.get(RIGHTS).map(Role::deserialize).transpose();
    let rights = rights.map_err(|_| unauthorized("the token has rights that this broker does not know"))?;
    Ok(Bearer { admin: bearer.claims.get("admin") == Some(&Value::Bool(true)), rights, ..bearer })
}

/// The claim of this name, or else at this path, such as `realm_access.roles`. A null is none.
pub(super) fn claim<'a>(claims: &'a Claims, name: &str) -> Option<&'a Value> {
    let nested = || {
        let mut path = name.split('.');
        let first = claims.get(path.next()?)?;
        path.try_fold(first, |value, member| value.get(member))
    };
    claims.get(name).or_else(nested).filter(|value| !value.is_null())
}

pub(super) fn not_genuine() -> Refusal {
    unauthorized("the token is not signed with a key that this broker knows")
}

fn derive(secret: &Secret) -> hmac::Tag {
    hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, secret.expose().as_bytes()), LABEL.as_bytes())
}

fn check_size(token: &str) -> Result<(), Refusal> {
    match token.len() {
        0..=MAX_TOKEN_BYTES => Ok(()),
        _ => Err(unauthorized(format!("a token has at most {} KiB", MAX_TOKEN_BYTES >> 10))),
    }
}

fn refusal(error: &ErrorKind) -> Refusal {
    match error {
        ErrorKind::MissingRequiredClaim(name) | ErrorKind::InvalidClaimFormat(name) => {
            unauthorized(format!("the token lacks a valid claim {name:?}"))
        }
        ErrorKind::ImmatureSignature => unauthorized("the token is not valid yet"),
        ErrorKind::InvalidIssuer => unauthorized("the token's issuer is not the broker's --jwks-issuer"),
        ErrorKind::InvalidAudience => unauthorized("the token's audience is not the broker's --jwks-audience"),
        _ => not_genuine(),
    }
}
