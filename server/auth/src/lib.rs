//! Who is calling: verifies bearer tokens against the configured issuers, and remembers the result. Also seals
//! the tokens that Leadkey issues.

mod caller;
mod dev;
pub mod file;
mod issuer;
mod jwks;
mod jwt;
mod keys;
mod remembered;
mod seal;
mod settings;
mod source;
#[cfg(test)]
mod tests;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub use caller::{ACT_AS_SCOPE, Caller, Tier};
pub use dev::DevIssuer;
use issuer::Issuer;
use jwks::SigningKey;
use jwt::Jwt;
use leadkey_error::{Error, Reason, Result};
use leadkey_schema::check_tenant;
use leadkey_store::clock::since_1970;
use remembered::Remembered;
pub use seal::{Sealer, random_bytes};
pub use settings::{IssuerSettings, Settings, Workload};

const REMEMBERED_BYTES: usize = 64 << 20;

pub struct Identity {
    issuers: Vec<Arc<Issuer>>,
    remembered: Remembered<Verified>,
}

struct Verified {
    caller: Arc<Caller>,
    /// Since the epoch.
    expires: Duration,
    key: Arc<SigningKey>,
    issuer: Arc<Issuer>,
}

pub struct Validity(Arc<Verified>);

impl Validity {
    /// How much longer the token holds.
    pub fn left(&self) -> Result<Duration> {
        if self.0.key.is_withdrawn() {
            return Err(bad_token("the key that signed the token has been withdrawn"));
        }
        let left = self.0.expires.checked_sub(since_1970());
        left.filter(|left| !left.is_zero()).ok_or_else(|| bad_token("the token has expired"))
    }
}

impl Identity {
    /// Paths are relative to `base`. A key file must be readable now; a key server may come up later.
    pub async fn new(settings: &Settings, base: &Path) -> std::result::Result<Arc<Self>, String> {
        Self::trusting(Vec::new()).reloaded(settings, base).await
    }

    /// An identity for new settings. It keeps the keys already fetched, so a reload during an outage loses none.
    pub async fn reloaded(&self, settings: &Settings, base: &Path) -> std::result::Result<Arc<Self>, String> {
        settings.check()?;
        let issuers = settings.issuers.iter().map(|issuer| async {
            let opened = Issuer::open(issuer, base, &self.issuers).await;
            opened.map(Arc::new).map_err(|why| format!("auth.issuers `{}`: {why}", issuer.issuer))
        });
        Ok(Self::trusting(futures_util::future::try_join_all(issuers).await?))
    }

    /// Accepts the tokens of `dev` and no others.
    pub fn development(dev: &DevIssuer) -> Arc<Self> {
        Self::trusting(vec![Arc::new(dev.issuer())])
    }

    fn trusting(issuers: Vec<Arc<Issuer>>) -> Arc<Self> {
        Arc::new(Self { issuers, remembered: Remembered::new(REMEMBERED_BYTES) })
    }

    /// Whether any token could be verified. One issuer's outage does not take the others' callers down.
    pub fn is_ready(&self) -> bool {
        self.issuers.iter().any(|issuer| issuer.keys.has_keys())
    }

    /// Takes the values of `authorization` and `leadkey-tenant`.
    pub async fn authenticate(&self, authorization: Option<&str>, act_for: Option<&str>) -> Result<Arc<Caller>> {
        let token = bearer_token(authorization)?;
        let verified = match self.recall(token) {
            Some(verified) => verified,
            // Boxed so that the rare path does not enlarge every call's future.
            None => Box::pin(self.verify(token)).await?,
        };
        match act_for {
            None => Ok(verified.caller.clone()),
            Some(tenant) => verified.issuer.act_for(&verified.caller, tenant).map(Arc::new),
        }
    }

    /// For a call that may outlast its token.
    pub async fn validity(&self, authorization: Option<&str>) -> Result<Validity> {
        let token = bearer_token(authorization)?;
        match self.recall(token) {
            Some(verified) => Ok(Validity(verified)),
            None => self.verify(token).await.map(Validity),
        }
    }

    #[inline]
    fn recall(&self, token: &str) -> Option<Arc<Verified>> {
        self.remembered.get(token).filter(|verified| since_1970() < verified.expires && !verified.key.is_withdrawn())
    }

    async fn verify(&self, token: &str) -> Result<Arc<Verified>> {
        let jwt = Jwt::parse(token)?;
        let name = jwt.claims["iss"].as_str().ok_or_else(|| bad_token("the token has no `iss` claim"))?;
        let issuer = self.issuers.iter().find(|issuer| issuer.settings.issuer == name);
        let issuer = issuer.ok_or_else(|| bad_token("the token's `iss` is not a configured issuer"))?.clone();
        let key = issuer.keys.signer_of(&jwt).await?;
        let expires = jwt.valid_until(since_1970())?;
        let caller = Arc::new(issuer.caller(&jwt.claims)?);
        let verified = Arc::new(Verified { caller, expires, key, issuer });
        self.remembered.insert(token, verified.clone(), token.len() + verified.caller.footprint());
        Ok(verified)
    }
}

fn bearer_token(authorization: Option<&str>) -> Result<&str> {
    let value = authorization.ok_or_else(|| bad_token("the call has no `authorization` metadata"))?;
    match value.split_at_checked("Bearer ".len()) {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("Bearer ") => Ok(token.trim_ascii()),
        _ => Err(bad_token("`authorization` must be `Bearer` and a JWT")),
    }
}

fn bad_token(message: impl Into<String>) -> Error {
    Error::new(Reason::BadToken, message)
}

pub fn without_bom(text: &str) -> &str {
    text.trim_start_matches('\u{feff}')
}
