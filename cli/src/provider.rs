//! The arguments by which a broker takes an identity provider's tokens.

use tidings_broker::Jwks;

/// The provider, and how its tokens are read.
#[derive(clap::Args)]
pub struct ProviderArgs {
    /// Take the tokens of an identity provider, whose key set is in this file or at this URL
    #[arg(long, value_name = "FILE|URL", env = "TIDINGS_JWKS", hide_env_values = true)]
    jwks: Option<String>,
    /// The issuer that those tokens must have [default: any]
    #[arg(long, value_name = "ISS", env = "TIDINGS_JWKS_ISSUER", requires = "jwks")]
    jwks_issuer: Option<String>,
    /// The audience that they must have [default: they must have none]
    #[arg(long, value_name = "AUD", env = "TIDINGS_JWKS_AUDIENCE", requires = "jwks")]
    jwks_audience: Option<String>,
    /// The claim that lists their roles, or a path such as realm_access.roles [default: roles]
    #[arg(long, value_name = "CLAIM", env = "TIDINGS_JWKS_ROLES_CLAIM", requires = "jwks")]
    jwks_roles_claim: Option<String>,
    /// The role among those that makes an administrator [default: tidings-admin]
    #[arg(long, value_name = "ROLE", env = "TIDINGS_JWKS_ADMIN_ROLE", requires = "jwks")]
    jwks_admin_role: Option<String>,
}

impl ProviderArgs {
    /// None without `--jwks`.
    pub fn jwks(self) -> Option<Jwks> {
        let mut jwks = Jwks::new(self.jwks?);
        (jwks.issuer, jwks.audience) = (self.jwks_issuer, self.jwks_audience);
        jwks.roles_claim = self.jwks_roles_claim.unwrap_or(jwks.roles_claim);
        jwks.admin_role = self.jwks_admin_role.unwrap_or(jwks.admin_role);
        Some(jwks)
    }
}
