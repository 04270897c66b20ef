//! How the SDK is set up, and which client a request uses.

use std::sync::Arc;

use aws_config::{BehaviorVersion, SdkConfig};
use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::config::retry::RetryConfig;
use aws_sdk_dynamodb::config::timeout::TimeoutConfig;
use aws_sdk_dynamodb::config::{
    Builder, Credentials, Region, SharedCredentialsProvider, StalledStreamProtectionConfig,
};
use aws_sdk_dynamodbstreams::config::Builder as StreamsBuilder;
use leadkey_store::{Error, Result};

use crate::Settings;
use crate::places::Places;
use crate::streams::Api;
use crate::tenants::TenantRole;

/// Emulators need a region in the signature, and take any.
const EMULATOR_REGION: Region = Region::from_static("us-east-1");

/// A [`Store`](leadkey_store::Store) and [`TableAdmin`](leadkey_store::TableAdmin). Clones share connections.
#[derive(Clone)]
pub struct DynamoDb {
    pub(crate) client: Client,
    /// Where `client` has an endpoint of AWS's, which serves no searches.
    pub(crate) searches: Option<Client>,
    pub(crate) tenant_role: Option<TenantRole>,
    pub(crate) streams: Arc<Api>,
    pub(crate) places: Places,
}

impl DynamoDb {
    /// Uses the usual AWS chain for credentials, and for whatever `settings` leaves out. Sends nothing to DynamoDB.
    pub async fn connect(settings: Settings) -> Result<Self> {
        let mut loader = aws_config::defaults(BehaviorVersion::latest());
        if let Some(region) = &settings.region {
            loader = loader.region(Region::new(region.clone()));
        }
        let environment = loader.load().await;
        if environment.region().is_none() && settings.endpoint.is_none() && environment.endpoint_url().is_none() {
            return Err(Error::Failed("no AWS region is set: give `region` in [backend], or AWS_REGION".into()));
        }
        Ok(Self { tenant_role: TenantRole::new(&environment, &settings)?, ..Self::new(&environment, &settings) })
    }

    /// For an endpoint that checks no signature. Reads nothing from the environment.
    pub fn emulator(endpoint: &str) -> Self {
        Self::emulator_with(endpoint, &Settings::default())
    }

    /// As [`Self::emulator`], with the timeouts of `settings`.
    pub fn emulator_with(endpoint: &str, settings: &Settings) -> Self {
        Self::new(&emulator_environment(endpoint), settings)
    }

    /// For an emulator on this machine: plain HTTP, and never through the proxy that the environment may name.
    pub fn local_emulator(endpoint: &str, region: &str) -> Self {
        let environment = (emulator_environment(endpoint).into_builder().region(Region::new(region.to_owned())))
            .http_client(aws_smithy_http_client::Builder::new().build_http());
        Self::new(&environment.build(), &Settings::default())
    }

    fn new(environment: &SdkConfig, settings: &Settings) -> Self {
        let timeouts = TimeoutConfig::builder()
            .connect_timeout(settings.connect_timeout)
            .operation_timeout(settings.request_timeout)
            .disable_read_timeout();
        let shared = environment
            .to_builder()
            .region(environment.region().cloned().unwrap_or(EMULATOR_REGION))
            .timeout_config(timeouts.build())
            // The request timeout already covers a stalled body.
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled())
            .build();
        // The SDK would resend a write whose outcome is unknown. It overrides this where it is set on `shared`.
        let mut config = Builder::from(&shared).retry_config(RetryConfig::disabled());
        let mut streams = StreamsBuilder::from(&shared).retry_config(RetryConfig::disabled());
        let searches = settings.endpoint.as_deref().filter(|it| is_aws(it));
        let searches = searches.map(|_| Client::from_conf(config.clone().build()));
        // The endpoint is DynamoDB's alone: set on the loader, it would also receive the chain's calls to STS.
        if let Some(endpoint) = &settings.endpoint {
            config = config.endpoint_url(endpoint);
        }
        let streams_endpoint =
            settings.streams_endpoint.as_deref().or(settings.endpoint.as_deref().filter(|it| !is_aws(it)));
        if let Some(endpoint) = streams_endpoint {
            streams = streams.endpoint_url(endpoint);
        }
        let is_aws = streams_endpoint.or(environment.endpoint_url()).is_none_or(is_aws);
        let streams = Api::new(streams.build(), settings.streams_poll_interval, is_aws);
        Self {
            client: Client::from_conf(config.build()),
            searches,
            tenant_role: None,
            streams,
            places: Places::new(settings),
        }
    }

    /// Every request gets its client here.
    pub(crate) fn client(&self) -> &Client {
        &self.client
    }
}

fn emulator_environment(endpoint: &str) -> SdkConfig {
    let credentials = SharedCredentialsProvider::new(Credentials::new("dummy", "dummy", None, None, "emulator"));
    let environment = SdkConfig::builder().behavior_version(BehaviorVersion::latest()).endpoint_url(endpoint);
    environment.credentials_provider(credentials).build()
}

fn is_aws(endpoint: &str) -> bool {
    let is_theirs = |host: &str| host.contains(".amazonaws.") || host.ends_with(".aws");
    endpoint.parse::<http::Uri>().is_ok_and(|url| url.host().is_some_and(is_theirs))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only builds clients, and sends nothing.
    #[test]
    fn searches_bypass_an_endpoint_only_where_it_is_one_of_awss() {
        let bypasses = |endpoint: &str| {
            let settings = Settings { endpoint: Some(endpoint.into()), ..Settings::default() };
            let store = DynamoDb::emulator_with("http://127.0.0.1:9", &settings);
            let has_it = |client: &Client| format!("{:?}", client.config()).contains(endpoint);
            assert!(has_it(store.client()));
            store.searches.is_some_and(|searches| !has_it(&searches))
        };
        assert!(bypasses("https://dynamodb.eu-west-1.amazonaws.com"));
        assert!(!bypasses("http://127.0.0.1:8000"));
    }
}
