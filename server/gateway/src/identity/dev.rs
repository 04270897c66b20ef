//! Signs tokens for development and tests.

use std::fs::OpenOptions;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use serde_json::{Value as Json, json};

use super::issuer::Issuer;
use super::keys::Keys;
use super::{IssuerSettings, jwks, since_epoch, without_bom};
use crate::seal::random_bytes;

pub struct DevIssuer {
    seed: [u8; 32],
    key: Ed25519KeyPair,
}

impl DevIssuer {
    /// The `iss` and `aud` of development tokens. No configuration can trust it.
    pub const NAME: &str = "leadkey-dev";

    pub fn random() -> Self {
        Self::from_seed(random_bytes())
    }

    fn from_seed(seed: [u8; 32]) -> Self {
        Self { seed, key: Ed25519KeyPair::from_seed_unchecked(&seed).expect("any 32 bytes are a seed") }
    }

    pub fn load(file: &Path) -> Result<Self, String> {
        let text = std::fs::read_to_string(file).map_err(|error| format!("cannot read {}: {error}", file.display()))?;
        let seed = BASE64.decode(without_bom(&text).trim()).ok().and_then(|bytes| bytes.try_into().ok());
        seed.map(Self::from_seed).ok_or_else(|| format!("{} is not a development key; delete it", file.display()))
    }

    /// A new key is saved for its owner alone to read.
    pub fn load_or_create(file: &Path) -> Result<Self, String> {
        let issuer = Self::random();
        let saved = file.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| {
            let mut out = OpenOptions::new().write(true).create_new(true).mode(0o600).open(file)?;
            out.write_all(BASE64.encode(issuer.seed).as_bytes())
        });
        match saved {
            Ok(()) => Ok(issuer),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Self::load(file),
            Err(error) => Err(format!("cannot write {}: {error}", file.display())),
        }
    }

    pub fn token(&self, tenant: Option<&str>, subject: &str, scopes: &[&str], lifetime: Duration) -> String {
        self.sign(&Self::claims(tenant, subject, scopes, lifetime))
    }

    /// The claims of [`token`](Self::token), to add to before signing.
    pub fn claims(tenant: Option<&str>, subject: &str, scopes: &[&str], lifetime: Duration) -> Json {
        let now = since_epoch();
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
            issuer: Self::NAME.into(),
            audience: vec![Self::NAME.into()],
            tenant_claim: Some("tenant_id".into()),
            tier_claim: Some("tier".into()),
            ..IssuerSettings::default()
        };
        Issuer { settings, keys: Keys::fixed(jwks::parse(&self.jwks()).unwrap_or_default()) }
    }
}
