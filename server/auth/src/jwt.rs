//! A token taken apart. Nothing in it is trusted until a key has verified it.

use std::time::Duration;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::Algorithm;
use leadkey_error::Result;
use serde_json::Value as Json;

use super::bad_token;

const MAX_TOKEN_BYTES: usize = 16 << 10;
/// A fresh token must work where the issuer's clock runs ahead. Expiry gets no such allowance.
const NOT_BEFORE_SKEW: Duration = Duration::from_secs(60);

pub(super) struct Jwt<'a> {
    pub algorithm: Algorithm,
    pub key_id: Option<String>,
    /// An object.
    pub claims: Json,
    pub signed: &'a str,
    pub signature: &'a str,
}

impl<'a> Jwt<'a> {
    pub fn parse(token: &'a str) -> Result<Self> {
        if token.len() > MAX_TOKEN_BYTES {
            return Err(bad_token(format!("the token is longer than {MAX_TOKEN_BYTES} bytes")));
        }
        let malformed = || bad_token("the token is not a signed JWT: three base64url parts joined by dots");
        let (signed, signature) = token.rsplit_once('.').ok_or_else(malformed)?;
        let (header, claims) = signed.split_once('.').ok_or_else(malformed)?;
        let (header, claims) = object(header).zip(object(claims)).ok_or_else(malformed)?;
        if header.get("crit").is_some() {
            return Err(bad_token("the token's header has `crit` extensions, and none is supported"));
        }
        let algorithm = header["alg"].as_str().filter(|name| !name.starts_with("HS")).and_then(|it| it.parse().ok());
        let algorithm = algorithm
            .ok_or_else(|| bad_token("the token's `alg` must be RS256/384/512, PS256/384/512, ES256/384 or EdDSA"))?;
        Ok(Self { algorithm, key_id: header["kid"].as_str().map(String::from), claims, signed, signature })
    }

    /// The token's expiry, if it is valid at `now`. Both count from the epoch.
    pub fn valid_until(&self, now: Duration) -> Result<Duration> {
        let expires = self.time("exp")?.ok_or_else(|| bad_token("the token has no `exp` claim"))?;
        if expires <= now {
            return Err(bad_token("the token has expired"));
        }
        if self.time("nbf")?.is_some_and(|start| start > now + NOT_BEFORE_SKEW) {
            return Err(bad_token("the token is not valid yet (`nbf`)"));
        }
        Ok(expires)
    }

    fn time(&self, name: &str) -> Result<Option<Duration>> {
        let Some(claim) = self.claims.get(name) else { return Ok(None) };
        let time = claim.as_f64().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
        time.map(Some).ok_or_else(|| bad_token(format!("the token's `{name}` is not a number of seconds")))
    }
}

fn object(part: &str) -> Option<Json> {
    serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(part).ok()?).ok().filter(Json::is_object)
}
