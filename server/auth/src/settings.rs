//! The `[auth]` section.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use leadkey_store::Text;
use serde::{Deserialize, Deserializer};

use super::{DevIssuer, check_tenant};

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Seals page and session tokens. The same on every replica.
    pub secret_file: Option<PathBuf>,
    /// Secrets that open tokens and seal none: the next or the last one of a rotation.
    pub other_secret_files: Vec<PathBuf>,
    pub issuers: Vec<IssuerSettings>,
}

/// A claim is named as it stands in the token, or by a JSON pointer such as `/realm_access/roles`.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct IssuerSettings {
    pub issuer: String,
    /// A token must name one of these.
    #[serde(deserialize_with = "one_or_more")]
    pub audience: Vec<String>,
    /// Default: `aud`.
    pub audience_claim: Option<String>,
    /// Claims that must have these values, such as Cognito's `token_use`.
    pub required_claims: BTreeMap<String, serde_json::Value>,

    /// A file or a URL. Default: the URL in the issuer's OpenID Connect discovery document.
    pub jwks: Option<String>,
    /// PEM certificates that the key server's must chain to, in place of the system's.
    pub jwks_ca_file: Option<PathBuf>,
    /// A bearer token for the key server, read at each fetch.
    pub jwks_token_file: Option<PathBuf>,
    #[serde(deserialize_with = "leadkey_store::duration::positive")]
    pub jwks_refresh: Option<Duration>,
    /// The least time between fetches that tokens of unknown keys set off.
    #[serde(deserialize_with = "leadkey_store::duration::positive")]
    pub jwks_cooldown: Option<Duration>,
    /// How long keys are trusted while they cannot be fetched again.
    #[serde(deserialize_with = "leadkey_store::duration::positive")]
    pub jwks_max_outage: Option<Duration>,

    /// Without it, this issuer's callers have no tenant of their own.
    pub tenant_claim: Option<String>,
    /// Picks one of `[budget.tiers]`.
    pub tier_claim: Option<String>,
    /// Default: `scope` and `scp`.
    pub scope_claims: Option<Vec<String>>,
    /// Taken off the scopes that start with it, such as Cognito's `resource-server/`.
    pub scope_prefix: Option<String>,

    /// The tenants that tokens may name or act for. A final `*` matches any ending.
    pub tenants: Option<Vec<String>>,
    /// The scopes that tokens may carry; others are ignored. A final `*` matches any ending.
    pub scopes: Option<Vec<String>>,
    /// With any, only these subjects are accepted, and their rights come from here rather than from claims.
    pub workloads: Vec<Workload>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Workload {
    pub subject: Text,
    #[serde(default)]
    pub scopes: Vec<Text>,
    pub tenant: Option<Text>,
    pub tier: Option<Text>,
}

impl Settings {
    /// The files that are read only when the settings are loaded. Key files are read again by themselves.
    pub fn files(&self) -> impl Iterator<Item = &PathBuf> {
        self.secret_file.iter().chain(&self.other_secret_files)
    }

    /// Finds what is wrong with the values, without opening anything.
    pub fn check(&self) -> Result<(), String> {
        if self.issuers.is_empty() {
            return Err("auth.issuers is empty: add an [[auth.issuers]] section, or no call can be verified".into());
        }
        for (at, issuer) in self.issuers.iter().enumerate() {
            if issuer.issuer.is_empty() {
                return Err(format!("auth.issuers: entry {} has no `issuer`", at + 1));
            }
            let checked = if self.issuers.iter().take(at).any(|earlier| earlier.issuer == issuer.issuer) {
                Err("it is listed twice; one entry can have several audiences".into())
            } else {
                issuer.check(self.issuers.len() > 1)
            };
            checked.map_err(|why| format!("auth.issuers `{}`: {why}", issuer.issuer))?;
        }
        Ok(())
    }
}

impl IssuerSettings {
    fn check(&self, one_of_several: bool) -> Result<(), String> {
        if self.issuer == DevIssuer::NAME {
            return Err("development tokens are accepted only by `leadkey dev`".into());
        }
        if self.audience.is_empty() || self.audience.iter().any(String::is_empty) {
            return Err("`audience` is missing or empty".into());
        }
        let mut patterns = self.tenants.iter().chain(&self.scopes).flatten();
        if let Some(pattern) = patterns.find(|pattern| pattern.strip_suffix('*').unwrap_or(pattern).contains('*')) {
            return Err(format!("`{pattern}`: a `*` may stand only at the end"));
        }
        if self.workloads.is_empty() {
            if one_of_several && (self.tenants.is_none() || self.scopes.is_none()) {
                return Err("with several issuers, each lists the `tenants` and `scopes` that it may assert; \
                            [\"*\"] allows all"
                    .into());
            }
            return Ok(());
        }
        let from_claims = [&self.tenant_claim, &self.tier_claim, &self.scope_prefix].into_iter().any(Option::is_some);
        if from_claims || self.scope_claims.is_some() || self.scopes.is_some() {
            return Err("`workloads` sets each caller's tenant, tier and scopes, so `tenant_claim`, `tier_claim`, \
                        `scope_claims`, `scope_prefix` and `scopes` cannot stand beside it"
                .into());
        }
        for (at, workload) in self.workloads.iter().enumerate() {
            if workload.subject.is_empty() || self.workloads.iter().take(at).any(|it| it.subject == workload.subject) {
                return Err(format!("workload {} needs a `subject` of its own", at + 1));
            }
            let tenant = workload.tenant.as_deref().map_or(Ok(()), check_tenant);
            tenant.map_err(|why| format!("workload `{}`: {why}", workload.subject))?;
        }
        Ok(())
    }
}

fn one_or_more<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string or a list of strings")]
    enum Given {
        One(String),
        More(Vec<String>),
    }
    Ok(match Given::deserialize(input)? {
        Given::One(one) => vec![one],
        Given::More(more) => more,
    })
}
