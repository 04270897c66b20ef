//! Where an issuer's keys come from: a file, a URL, or OpenID Connect discovery.

use std::error::Error;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use reqwest::{Certificate, Client, Url, redirect};
use serde::Deserialize;

use super::jwks::{self, SigningKey};
use super::{IssuerSettings, without_bom};
use crate::file;

const FETCH_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_DOCUMENT_BYTES: usize = 1 << 20;
const MAX_REDIRECTS: usize = 3;

#[derive(Clone, PartialEq)]
pub(super) enum KeySource {
    File(PathBuf),
    Server(Server),
}

#[derive(Clone, PartialEq)]
pub(super) struct Server {
    url: Url,
    /// Set where `url` is the discovery document of this issuer.
    discovers: Option<String>,
    ca_file: Option<PathBuf>,
    token_file: Option<PathBuf>,
}

impl KeySource {
    pub fn new(settings: &IssuerSettings, base: &Path) -> Result<Self, String> {
        let ca_file = settings.jwks_ca_file.as_ref().map(|file| base.join(file));
        let token_file = settings.jwks_token_file.as_ref().map(|file| base.join(file));
        let (url, discovers) = match &settings.jwks {
            Some(url) if url.contains("://") => (secure_url(url)?, None),
            Some(_) if ca_file.is_some() || token_file.is_some() => {
                return Err("`jwks_ca_file` and `jwks_token_file` are for a URL, and `jwks` is a file".into());
            }
            Some(file) => return Ok(Self::File(base.join(file))),
            None => {
                let url = format!("{}/.well-known/openid-configuration", settings.issuer.trim_end_matches('/'));
                let url = secure_url(&url).map_err(|why| format!("without `jwks`, keys are discovered, but {why}"))?;
                (url, Some(settings.issuer.clone()))
            }
        };
        for file in ca_file.iter().chain(&token_file) {
            std::fs::File::open(file).map_err(|error| unreadable(file, &error))?;
        }
        Ok(Self::Server(Server { url, discovers, ca_file, token_file }))
    }

    pub async fn fetch(&self) -> Result<Vec<SigningKey>, String> {
        match self {
            Self::File(file) => jwks::parse(&read(file).await?).map_err(|why| format!("{}: {why}", file.display())),
            Self::Server(server) => server.fetch().await,
        }
    }
}

impl Server {
    async fn fetch(&self) -> Result<Vec<SigningKey>, String> {
        #[derive(Deserialize)]
        struct Discovery {
            issuer: String,
            jwks_uri: String,
        }
        let client = self.client().await?;
        let mut url = self.url.clone();
        if let Some(issuer) = &self.discovers {
            let found: Discovery = serde_json::from_str(without_bom(&self.get(&client, &url).await?))
                .map_err(|error| format!("{url}: not a discovery document: {error}"))?;
            if found.issuer != *issuer {
                return Err(format!("{url} describes the issuer {:?}, not {issuer:?}", found.issuer));
            }
            url = secure_url(&found.jwks_uri)?;
        }
        jwks::parse(&self.get(&client, &url).await?).map_err(|why| format!("{url}: {why}"))
    }

    /// Built for each fetch, so that a renewed CA file takes effect.
    async fn client(&self) -> Result<Client, String> {
        let redirects = redirect::Policy::custom(|attempt| {
            let downgrades = attempt.previous().iter().any(|earlier| earlier.scheme() != attempt.url().scheme());
            let follows = is_secure(attempt.url()) && !downgrades && attempt.previous().len() <= MAX_REDIRECTS;
            if follows { attempt.follow() } else { attempt.stop() }
        });
        let mut builder = Client::builder().timeout(FETCH_TIMEOUT).redirect(redirects);
        if is_loopback(&self.url) {
            builder = builder.no_proxy();
        }
        if let Some(file) = &self.ca_file {
            let roots = Certificate::from_pem_bundle(without_bom(&read(file).await?).as_bytes()).unwrap_or_default();
            if roots.is_empty() {
                return Err(format!("{} holds no PEM certificate", file.display()));
            }
            builder = builder.tls_certs_only(roots);
        }
        // Loading the system's certificates reads many files.
        let built = tokio::task::spawn_blocking(|| builder.build()).await.map_err(|error| error.to_string())?;
        built.map_err(|error| causes(&error))
    }

    async fn get(&self, client: &Client, url: &Url) -> Result<String, String> {
        let mut request = client.get(url.clone());
        if let Some(file) = &self.token_file {
            request = request.bearer_auth(without_bom(&read(file).await?).trim());
        }
        let mut response = request.send().await.map_err(|error| causes(&error))?;
        if !response.status().is_success() {
            return Err(format!("{url} answered {}", response.status()));
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| causes(&error))? {
            body.extend_from_slice(&chunk);
            if body.len() > MAX_DOCUMENT_BYTES {
                return Err(format!("{url} sent more than {MAX_DOCUMENT_BYTES} bytes"));
            }
        }
        String::from_utf8(body).map_err(|error| format!("{url}: {error}"))
    }
}

fn secure_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).map_err(|error| format!("{text:?} is not a URL: {error}"))?;
    if is_secure(&url) { Ok(url) } else { Err(format!("{url} must use https; http is accepted only on loopback")) }
}

fn is_secure(url: &Url) -> bool {
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url))
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

async fn read(path: &Path) -> Result<String, String> {
    let owned = path.to_owned();
    let text = tokio::task::spawn_blocking(move || file::read_text(&owned, file::SETTINGS_MB)).await;
    text.unwrap_or_else(|error| Err(error.into())).map_err(|error| unreadable(path, &error))
}

fn unreadable(file: &Path, error: &std::io::Error) -> String {
    format!("cannot read {}: {error}", file.display())
}

fn causes(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |&error| error.source()).map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
