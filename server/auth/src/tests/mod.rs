//! Tokens as real issuers shape them, checked through `authenticate`.

mod claims;
mod keys;

use serde_json::{Value as Json, json};

use super::*;

const ISSUER: &str = "issuer = 'https://login.test/'\naudience = 'shop'\njwks = 'jwks.json'\n";

struct Login {
    signer: DevIssuer,
    folder: tempfile::TempDir,
    identity: Arc<Identity>,
}

async fn open(issuers: &str, base: &Path) -> std::result::Result<Arc<Identity>, String> {
    Identity::new(&toml::from_str(&format!("[[issuers]]\n{issuers}")).map_err(|error| error.to_string())?, base).await
}

/// An issuer with a key file and these further settings.
async fn login(more: &str) -> Login {
    let (signer, folder) = (DevIssuer::random(), tempfile::tempdir().unwrap());
    std::fs::write(folder.path().join("jwks.json"), signer.jwks()).unwrap();
    let identity = open(&format!("{ISSUER}{more}"), folder.path()).await.unwrap();
    Login { signer, folder, identity }
}

/// Valid claims, changed by `changes`, where null removes a claim.
fn claims(changes: Json) -> Json {
    let mut claims = json!({ "iss": "https://login.test/", "aud": "shop", "sub": "ann", "exp": 4e9 });
    claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
    claims
}

async fn present(identity: &Identity, token: &str) -> Result<Arc<Caller>> {
    identity.authenticate(Some(&format!("Bearer {token}")), None).await
}

impl Login {
    async fn caller(&self, changes: Json) -> Result<Arc<Caller>> {
        present(&self.identity, &self.signer.sign(&claims(changes))).await
    }

    async fn acting(&self, changes: Json, tenant: &str) -> Result<Arc<Caller>> {
        self.identity.authenticate(Some(&format!("bearer {}", self.signer.sign(&claims(changes)))), Some(tenant)).await
    }
}

#[track_caller]
fn assert_refused(outcome: Result<Arc<Caller>>, reason: Reason, cause: &str) {
    let error = outcome.unwrap_err();
    assert!(error.reason() == reason && error.message().contains(cause), "expected {cause:?}, got {error}");
}

#[tokio::test]
async fn settings_that_cannot_work_are_refused_with_the_cause() {
    let login = login("").await;
    std::fs::write(login.folder.path().join("empty.json"), r#"{"keys":[{"kty":"oct","k":"AAAA"}]}"#).unwrap();
    let with_keys = |jwks: &str| ISSUER.replace("jwks.json", jwks);
    for (issuers, cause) in [
        (ISSUER.replace("audience = 'shop'", ""), "`audience` is missing"),
        (ISSUER.replace("https://login.test/", DevIssuer::NAME), "only by `leadkey dev`"),
        (with_keys("absent.json"), "cannot read"),
        (with_keys("empty.json"), "holds no RSA"),
        (with_keys("http://login.test/keys"), "must use https"),
        (format!("{ISSUER}jwks_refresh = 'soon'"), "not a duration"),
        (format!("{ISSUER}tenants = ['*-eu']"), "only at the end"),
        (format!("{ISSUER}[[issuers]]\n{}", ISSUER.replace("login", "other")), "with several issuers"),
        (format!("{ISSUER}tenant_claim = 't'\nworkloads = [{{ subject = 'job' }}]"), "cannot stand beside"),
    ] {
        let error = open(&issuers, login.folder.path()).await.err().unwrap();
        assert!(error.contains(cause), "{issuers}: {error}");
    }
}
