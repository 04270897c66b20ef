use std::sync::atomic::{AtomicUsize, Ordering};

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{self, EcdsaKeyPair, KeyPair, RsaKeyPair};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::*;

/// An OpenID Connect provider on loopback. With no keys it answers 503.
struct Provider {
    url: String,
    keys: Mutex<Option<String>>,
    fetches: AtomicUsize,
}

impl Provider {
    async fn start(signer: Option<&DevIssuer>) -> Arc<Self> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let provider = Arc::new(Self { url, keys: Mutex::new(signer.map(DevIssuer::jwks)), fetches: 0.into() });
        let serving = provider.clone();
        tokio::spawn(async move {
            while let Ok((mut socket, _)) = listener.accept().await {
                let (mut lines, mut discovery) = (BufReader::new(&mut socket).lines(), false);
                while let Some(line) = lines.next_line().await.ok().flatten().filter(|line| !line.is_empty()) {
                    discovery |= line.contains("/.well-known/openid-configuration");
                }
                socket.write_all(serving.answer(discovery).as_bytes()).await.ok();
            }
        });
        provider
    }

    fn answer(&self, discovery: bool) -> String {
        let body = if discovery {
            Some(json!({ "issuer": self.url, "jwks_uri": format!("{}/keys", self.url) }).to_string())
        } else {
            self.fetches.fetch_add(1, Ordering::Relaxed);
            self.keys.lock().clone()
        };
        let status = if body.is_some() { 200 } else { 503 };
        format!("HTTP/1.1 {status} .\r\nconnection: close\r\n\r\n{}", body.unwrap_or_default())
    }

    fn settings(&self, more: &str) -> Settings {
        toml::from_str(&format!("[[issuers]]\nissuer = '{}'\naudience = 'shop'\n{more}", self.url)).unwrap()
    }

    async fn identity(&self, more: &str) -> Arc<Identity> {
        Identity::new(&self.settings(more), Path::new("unused")).await.unwrap()
    }

    fn token(&self, signer: &DevIssuer, subject: &str) -> String {
        signer.sign(&claims(json!({ "iss": self.url, "sub": subject })))
    }
}

async fn eventually(holds: impl AsyncFn() -> bool) {
    for _ in 0..3000 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it never came true");
}

#[tokio::test]
async fn rsa_and_elliptic_curve_tokens_verify_beside_keys_that_are_not_for_signing() {
    let random = SystemRandom::new();
    let rsa = RsaKeyPair::generate(aws_lc_rs::rsa::KeySize::Rsa2048).unwrap();
    let curve = EcdsaKeyPair::generate(&signature::ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
    let n = BASE64.encode(rsa.public_key().modulus().big_endian_without_leading_zero());
    let (x, y) = curve.public_key().as_ref()[1..].split_at(32);
    let keys = json!({ "keys": [
        { "kty": "RSA", "kid": "enc", "use": "enc", "alg": "RSA-OAEP", "n": n, "e": "AQAB" },
        { "kty": "RSA", "kid": "rsa", "use": "sig", "alg": "RS256", "n": n, "e": "AQAB" },
        { "kty": "EC", "kid": "ec", "crv": "P-256", "x": BASE64.encode(x), "y": BASE64.encode(y) },
    ]});
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("jwks.json"), format!("\u{feff}{keys:#}\n").replace('\n', "\r\n")).unwrap();
    let identity = open(ISSUER, folder.path()).await.unwrap();

    let token = |alg: &str, kid: &str| {
        let signed = [json!({ "alg": alg, "kid": kid }), claims(json!({}))].map(|it| BASE64.encode(it.to_string()));
        let (signed, mut signature) = (signed.join("."), vec![0; 256]);
        match alg {
            "RS256" => rsa.sign(&signature::RSA_PKCS1_SHA256, &random, signed.as_bytes(), &mut signature).unwrap(),
            "PS256" => rsa.sign(&signature::RSA_PSS_SHA256, &random, signed.as_bytes(), &mut signature).unwrap(),
            _ => signature = curve.sign(&random, signed.as_bytes()).unwrap().as_ref().to_vec(),
        }
        format!("{signed}.{}", BASE64.encode(signature))
    };
    present(&identity, &token("RS256", "rsa")).await.unwrap();
    present(&identity, &token("ES256", "ec")).await.unwrap();
    assert_refused(present(&identity, &token("RS256", "enc")).await, Reason::BadToken, "has no key");
    assert_refused(present(&identity, &token("PS256", "rsa")).await, Reason::BadToken, "has no key");
}

#[tokio::test]
async fn tokens_of_a_new_key_share_one_fetch_and_unknown_keys_then_wait_out_the_cooldown() {
    let (old, new) = (DevIssuer::random(), DevIssuer::random());
    let provider = Provider::start(Some(&old)).await;
    let identity = provider.identity("jwks_cooldown = '1h'").await;
    present(&identity, &provider.token(&old, "ann")).await.unwrap();

    *provider.keys.lock() = Some(new.jwks());
    let tokens: Vec<_> = (0..20).map(|number| provider.token(&new, &number.to_string())).collect();
    assert!(join_all(tokens.iter().map(|token| present(&identity, token))).await.iter().all(Result::is_ok));
    assert_refused(present(&identity, &provider.token(&old, "ann")).await, Reason::BadToken, "has no key");
    assert_eq!(provider.fetches.load(Ordering::Relaxed), 2);
}

#[tokio::test]
async fn removing_a_key_from_the_file_ends_the_tokens_remembered_under_it() {
    let login = login("jwks_refresh = '10ms'").await;
    login.caller(json!({})).await.unwrap();
    std::fs::write(login.folder.path().join("jwks.json"), r#"{"keys":[]}"#).unwrap();
    eventually(async || login.caller(json!({})).await.is_err()).await;
}

#[tokio::test]
async fn keys_ride_out_an_outage_even_across_a_reload() {
    let signer = DevIssuer::random();
    let provider = Provider::start(Some(&signer)).await;
    let more = format!("jwks = '{}/keys'\njwks_refresh = '10ms'", provider.url);
    let identity = provider.identity(&more).await;
    *provider.keys.lock() = None;
    let before = provider.fetches.load(Ordering::Relaxed);
    eventually(async || provider.fetches.load(Ordering::Relaxed) > before + 1).await;
    let identity = identity.reloaded(&provider.settings(&more), Path::new("unused")).await.unwrap();
    present(&identity, &provider.token(&signer, "ann")).await.unwrap();
}

#[tokio::test]
async fn without_fresh_enough_keys_calls_are_unavailable_until_the_provider_returns() {
    let signer = DevIssuer::random();
    let provider = Provider::start(None).await;
    let identity = provider.identity("jwks_refresh = '10ms'\njwks_max_outage = '30ms'").await;
    let token = provider.token(&signer, "ann");
    for _ in 0..2 {
        eventually(async || !identity.is_ready()).await;
        assert_refused(present(&identity, &token).await, Reason::BackendUnavailable, "cannot be fetched");
        *provider.keys.lock() = Some(signer.jwks());
        eventually(async || present(&identity, &token).await.is_ok()).await;
        *provider.keys.lock() = None;
    }
}
