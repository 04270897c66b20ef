//! A client of S3 that signs with the credentials of the AWS SDK's chain, and looks for none itself.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use aws_config::{BehaviorVersion, Region};
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider};
use object_store::aws::{AmazonS3, AmazonS3Builder, AwsCredential};
use object_store::{ClientOptions, CredentialProvider, RetryConfig};
use tokio::sync::Mutex;

use crate::{Error, Result, Settings};

/// Credentials are fetched again this often, and this long before they expire.
const REFRESH: Duration = Duration::from_mins(5);
/// For when the chain fails, or gives credentials that are about to expire.
const REFRESH_AGAIN: Duration = Duration::from_secs(5);

/// `table_region` serves where the settings name none.
pub(crate) async fn connect(bucket: &str, settings: &Settings, table_region: Option<&str>) -> Result<AmazonS3> {
    let mut loader = aws_config::defaults(BehaviorVersion::latest());
    if let Some(region) = settings.region.as_deref().or(table_region) {
        loader = loader.region(Region::new(region.to_owned()));
    }
    let environment = loader.load().await;
    let chain = environment.credentials_provider().ok_or_else(|| Error::Failed("no AWS credentials are set".into()))?;
    let endpoint = (settings.endpoint.clone())
        .or_else(|| std::env::var("AWS_ENDPOINT_URL_S3").ok())
        .or_else(|| environment.endpoint_url().map(Into::into));
    let options = ClientOptions::new()
        .with_connect_timeout(Duration::from_secs(2))
        .with_timeout(Duration::from_mins(1))
        .with_allow_http(endpoint.as_ref().is_some_and(|url| url.starts_with("http://")));
    // Every request is safe to repeat: a name is only ever given one content.
    let retries = RetryConfig { max_retries: 3, retry_timeout: Duration::from_secs(10), ..Default::default() };
    let builder = AmazonS3Builder::new()
        .with_bucket_name(bucket)
        .with_credentials(Arc::new(Credentials { chain, held: Mutex::new(None) }))
        .with_client_options(options)
        .with_retry(retries);
    // Emulators need a region in the signature, and take any.
    let region = environment.region().map_or("us-east-1", AsRef::as_ref);
    // S3's certificate covers no bucket name that has a dot.
    let is_in_host = endpoint.is_none() && !bucket.contains('.');
    let endpoint = endpoint.unwrap_or_else(|| {
        let host = host(region, environment.use_fips() == Some(true), environment.use_dual_stack() == Some(true));
        if is_in_host { format!("https://{bucket}.{host}") } else { format!("https://{host}") }
    });
    let builder = builder.with_region(region).with_endpoint(endpoint).with_virtual_hosted_style_request(is_in_host);
    Ok(builder.build()?)
}

/// object_store knows only the commercial partition, and no FIPS endpoint.
fn host(region: &str, fips: bool, dual_stack: bool) -> String {
    let domain = match region.split('-').next() {
        Some("cn") => "amazonaws.com.cn",
        Some("eusc") => "amazonaws.eu",
        _ => "amazonaws.com",
    };
    format!("s3{}{}.{region}.{domain}", if fips { "-fips" } else { "" }, if dual_stack { ".dualstack" } else { "" })
}

#[derive(Debug)]
struct Credentials {
    chain: SharedCredentialsProvider,
    held: Mutex<Option<Held>>,
}

#[derive(Debug)]
struct Held {
    credential: Arc<AwsCredential>,
    expiry: Option<SystemTime>,
    refresh_at: SystemTime,
}

#[async_trait]
impl CredentialProvider for Credentials {
    type Credential = AwsCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<AwsCredential>> {
        let (mut held, now) = (self.held.lock().await, SystemTime::now());
        if let Some(held) = held.as_ref().filter(|held| now < held.refresh_at) {
            return Ok(held.credential.clone());
        }
        let fresh = match (self.chain.provide_credentials().await, held.as_mut()) {
            (Ok(fresh), _) => fresh,
            (Err(_), Some(held)) if held.expiry.is_none_or(|expiry| now + REFRESH_AGAIN < expiry) => {
                held.refresh_at = now + REFRESH_AGAIN;
                return Ok(held.credential.clone());
            }
            (Err(error), _) => return Err(object_store::Error::Generic { store: "S3", source: error.into() }),
        };
        let credential = Arc::new(AwsCredential {
            key_id: fresh.access_key_id().into(),
            secret_key: fresh.secret_access_key().into(),
            token: fresh.session_token().map(Into::into),
        });
        let before_expiry = fresh.expiry().and_then(|expiry| expiry.checked_sub(REFRESH));
        let refresh_at = before_expiry.unwrap_or(now + REFRESH).max(now + REFRESH_AGAIN);
        *held = Some(Held { credential: credential.clone(), expiry: fresh.expiry(), refresh_at });
        Ok(credential)
    }
}

#[test]
fn the_host_follows_the_partition_and_the_environment() {
    assert_eq!(host("eu-west-1", false, false), "s3.eu-west-1.amazonaws.com");
    assert_eq!(host("us-gov-west-1", true, true), "s3-fips.dualstack.us-gov-west-1.amazonaws.com");
    assert_eq!(host("cn-north-1", false, false), "s3.cn-north-1.amazonaws.com.cn");
    assert_eq!(host("eusc-de-east-1", false, false), "s3.eusc-de-east-1.amazonaws.eu");
}
