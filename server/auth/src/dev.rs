//! Signs tokens for development and tests.

use std::time::Duration;

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use serde_json::{Value as Json, json};

use super::issuer::Issuer;
use super::keys::Keys;
use super::{IssuerSettings, jwks, since_1970};

pub struct DevIssuer {
    key: Ed25519KeyPair,
    /// The `iss` that it is trusted under.
    name: String,
}

impl DevIssuer {
    /// The `iss` and `aud` of development tokens. No configuration can trust it.
    pub const NAME: &str = "leadkey-dev";

    pub fn random() -> Self {
        Self {
            key: Ed25519KeyPair::generate().expect("the system has a source of randomness"),
            name: Self::NAME.into(),
        }
    }

    /// For planning a call as a real issuer's caller would make it. Its tokens need `name` as their `iss`.
    pub fn posing_as(name: &str) -> Self {
        Self { name: name.into(), ..Self::random() }
    }

    pub fn token(&self, tenant: Option<&str>, subject: &str, scopes: &[&str], lifetime: Duration) -> String {
        self.sign(&Self::claims(tenant, subject, scopes, lifetime))
    }

    /// The claims of [`token`](Self::token), to add to before signing.
    pub fn claims(tenant: Option<&str>, subject: &str, scopes: &[&str], lifetime: Duration) -> Json {
        let now = since_1970();
        let mut claims = json!({
            "iss": Self::NAME,
            "aud": Self::NAME,
            "sub": subject,
            "scope": scopes.join(" "),
            "iat": now.as_secs(),
            "exp": now.saturating_add(lifetime).as_secs(),
        });
        if let Some(tenant) = tenant {
            claims["tenant_id"] = tenant.into();
        }
        claims
    }

    pub fn sign(&self, claims: &Json) -> String {
        let header = json!({ "alg": "EdDSA", "typ": "JWT", "kid": self.key_id() });
        let signed = format!("{}.{}", BASE64.encode(header.to_string()), BASE64.encode(claims.to_string()));
        format!("{signed}.{}", BASE64.encode(self.key.sign(signed.as_bytes())))
    }

    /// The public key, as a JSON Web Key Set.
    pub fn jwks(&self) -> String {
        let x = BASE64.encode(self.key.public_key());
        json!({ "keys": [{ "kty": "OKP", "crv": "Ed25519", "kid": self.key_id(), "x": x }] }).to_string()
    }

    fn key_id(&self) -> String {
        BASE64.encode(self.key.public_key()).chars().take(8).collect()
    }

    pub(super) fn issuer(&self) -> Issuer {
        let settings = IssuerSettings {
            issuer: self.name.as_str().into(),
            audience: vec![Self::NAME.into()],
            tenant_claim: Some("tenant_id".into()),
            tier_claim: Some("tier".into()),
            ..IssuerSettings::default()
        };
        Issuer { settings, keys: Keys::fixed(jwks::parse(&self.jwks()).unwrap_or_default()) }
    }
}
