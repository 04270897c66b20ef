//! Keys fetched as from a Kubernetes API server: over https from a private authority, with a bearer token.

use std::sync::Arc;

use leadkey_tests::{Background, Issuer, Sidecar};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::callers::with_second_issuer;
use super::*;
use crate::wire::tls::Authority;

fn key_server(authority: &Authority, jwks: String) -> Background {
    let (certificate, key) = authority.issue();
    let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap()];
    let key = PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap();
    let tls = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let tls =
        tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth().with_single_cert(chain, key).unwrap();
    let tls = TlsAcceptor::from(Arc::new(tls));
    Background::serve(async move |listener| {
        while let Ok((socket, _)) = listener.accept().await {
            let Ok(mut socket) = tls.accept(socket).await else { continue };
            let (mut lines, mut status) = (BufReader::new(&mut socket).lines(), 401);
            while let Some(line) = lines.next_line().await.ok().flatten().filter(|line| !line.is_empty()) {
                status = if line == "authorization: Bearer sesame" { 200 } else { status };
            }
            let answer = format!("HTTP/1.1 {status} .\r\ncontent-length: {}\r\n\r\n{jwks}", jwks.len());
            socket.write_all(answer.as_bytes()).await.ok();
            socket.shutdown().await.ok();
        }
    })
}

#[tokio::test]
async fn keys_are_taken_only_from_a_server_of_the_named_authority_that_accepts_the_token() {
    let (authority, cluster) = (Authority::random(), Issuer::random());
    let server = key_server(&authority, cluster.jwks());
    let deployment = with_second_issuer(&format!(
        "jwks = 'https://{}/keys'\njwks_ca_file = 'ca.pem'\njwks_token_file = 'token'\nworkloads = [{{ subject = 'job' }}]",
        server.address
    ));
    deployment.write("ca.pem", Authority::random().pem());
    deployment.write("token", "expired\n");
    let mut office = Sidecar::start(deployment).await;
    let job = office.bearer(&cluster.sign(json!({"iss": "other", "sub": "job"})));
    for (cause, file, repaired) in [("certificate", "ca.pem", authority.pem()), ("401", "token", "sesame\r\n".into())] {
        job.call("GetCountry", id("NO")).await.refused("BACKEND_UNAVAILABLE");
        assert!(office.log().contains(cause), "{cause}");
        office.write(file, repaired);
        office.reload().await.unwrap();
    }
    job.call("GetCountry", id("NO")).await.refused("NOT_FOUND");
}
