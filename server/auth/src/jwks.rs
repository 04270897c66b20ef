//! Public keys, read from a JSON Web Key Set.

use std::sync::atomic::{AtomicBool, Ordering};

use jsonwebtoken::{Algorithm, DecodingKey};
use serde::Deserialize;

use super::jwt::Jwt;
use super::without_bom;

pub(super) struct SigningKey {
    published: Jwk,
    algorithms: Vec<Algorithm>,
    key: DecodingKey,
    withdrawn: AtomicBool,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(default)]
struct Jwk {
    kty: String,
    kid: Option<String>,
    alg: Option<String>,
    r#use: Option<String>,
    crv: String,
    n: String,
    e: String,
    x: String,
    y: String,
}

/// The keys that can verify tokens. Sets often hold others too, such as Keycloak's encryption key.
pub(super) fn parse(text: &str) -> Result<Vec<SigningKey>, String> {
    #[derive(Deserialize)]
    struct Set {
        keys: Vec<serde_json::Value>,
    }
    let set: Set =
        serde_json::from_str(without_bom(text)).map_err(|error| format!("not a JSON Web Key Set: {error}"))?;
    Ok(set.keys.into_iter().filter_map(|key| SigningKey::new(serde_json::from_value(key).ok()?)).collect())
}

impl SigningKey {
    fn new(jwk: Jwk) -> Option<Self> {
        use Algorithm::{ES256, ES384, EdDSA, PS256, PS384, PS512, RS256, RS384, RS512};
        let (mut algorithms, key) = match (jwk.kty.as_str(), jwk.crv.as_str()) {
            ("RSA", _) => {
                (vec![RS256, RS384, RS512, PS256, PS384, PS512], DecodingKey::from_rsa_components(&jwk.n, &jwk.e))
            }
            ("EC", "P-256") => (vec![ES256], DecodingKey::from_ec_components(&jwk.x, &jwk.y)),
            ("EC", "P-384") => (vec![ES384], DecodingKey::from_ec_components(&jwk.x, &jwk.y)),
            ("OKP", "Ed25519") => (vec![EdDSA], DecodingKey::from_ed_components(&jwk.x)),
            _ => return None,
        };
        if let Some(only) = &jwk.alg {
            algorithms.retain(|algorithm| only.parse::<Algorithm>().is_ok_and(|only| only == *algorithm));
        }
        let signs = !algorithms.is_empty() && jwk.r#use.as_deref().is_none_or(|purpose| purpose == "sig");
        signs.then_some(Self { published: jwk, algorithms, key: key.ok()?, withdrawn: AtomicBool::new(false) })
    }

    pub fn could_have_signed(&self, jwt: &Jwt) -> bool {
        let named = jwt.key_id.as_ref().zip(self.published.kid.as_ref()).is_none_or(|(wanted, own)| wanted == own);
        named && self.algorithms.contains(&jwt.algorithm)
    }

    pub fn signed(&self, jwt: &Jwt) -> bool {
        self.could_have_signed(jwt)
            && jsonwebtoken::crypto::verify(jwt.signature, jwt.signed.as_bytes(), &self.key, jwt.algorithm)
                .unwrap_or(false)
    }

    pub fn same_as(&self, other: &Self) -> bool {
        self.published == other.published
    }

    /// Ends every token remembered under this key.
    pub fn withdraw(&self) {
        self.withdrawn.store(true, Ordering::Release);
    }

    pub fn is_withdrawn(&self) -> bool {
        self.withdrawn.load(Ordering::Acquire)
    }
}
