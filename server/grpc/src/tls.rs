//! TLS and mutual TLS for the gRPC listener.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use leadkey_auth::file;
use serde::Deserialize;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::server::WebPkiClientVerifier;
use tokio_rustls::rustls::{RootCertStore, ServerConfig};

/// PEM files.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsSettings {
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// When set, every client must present a certificate that one of these authorities signed.
    pub client_ca: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
#[error("cannot use {} as {role}: {cause}", path.display())]
pub struct TlsError {
    path: PathBuf,
    role: &'static str,
    cause: String,
}

pub struct Tls(pub(crate) TlsAcceptor);

type Cause = Box<dyn std::error::Error>;

impl Tls {
    pub fn load(settings: &TlsSettings) -> Result<Self, TlsError> {
        let provider = Arc::new(aws_lc_rs::default_provider());
        let chain = using(&settings.certificate, "a TLS certificate", certificates)?;
        let clients = match &settings.client_ca {
            None => WebPkiClientVerifier::no_client_auth(),
            Some(path) => using(path, "the authority of client certificates", |path| {
                let mut roots = RootCertStore::empty();
                certificates(path)?.into_iter().try_for_each(|root| roots.add(root))?;
                Ok(WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?)
            })?,
        };
        let mut config = using(&settings.key, "the TLS certificate's key", |path| {
            let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
            Ok(builder
                .with_client_cert_verifier(clients)
                .with_single_cert(chain, PrivateKeyDer::from_pem_slice(&file::read(path)?)?)?)
        })?;
        config.alpn_protocols = vec![b"h2".to_vec()];
        Ok(Self(Arc::new(config).into()))
    }
}

fn using<T>(path: &Path, role: &'static str, read: impl FnOnce(&Path) -> Result<T, Cause>) -> Result<T, TlsError> {
    read(path).map_err(|cause| TlsError { path: path.into(), role, cause: cause.to_string() })
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Cause> {
    let found = CertificateDer::pem_slice_iter(&file::read(path)?).collect::<Result<Vec<_>, _>>()?;
    if found.is_empty() { Err("it holds no PEM certificate".into()) } else { Ok(found) }
}
