//! How the SDK is set up, and which client a request uses.

use aws_config::BehaviorVersion;
use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::config::retry::RetryConfig;
use aws_sdk_dynamodb::config::timeout::TimeoutConfig;
use aws_sdk_dynamodb::config::{Builder, Credentials, Region, StalledStreamProtectionConfig};
use leadkey_store::{Error, Result};

use crate::Settings;
use crate::tenants::TenantRole;

/// Emulators need a region in the signature, and take any.
const EMULATOR_REGION: Region = Region::from_static("us-east-1");

/// A [`Store`](leadkey_store::Store) and [`TableAdmin`](leadkey_store::TableAdmin). Clones share connections.
#[derive(Clone)]
pub struct DynamoDb {
    pub(crate) client: Client,
    pub(crate) tenant_role: Option<TenantRole>,
}

impl DynamoDb {
    /// Uses the usual AWS chain for credentials, and for whatever `settings` leaves out. Sends nothing to DynamoDB.
    pub async fn connect(settings: Settings) -> Result<Self> {
        let mut loader = aws_config::defaults(BehaviorVersion::latest());
        if let Some(region) = &settings.region {
            loader = loader.region(Region::new(region.clone()));
        }
        let environment = loader.load().await;
        let mut config = Builder::from(&environment);
        if environment.region().is_none() {
            if settings.endpoint.is_none() && environment.endpoint_url().is_none() {
                return Err(Error::Failed("no AWS region is set: give `region` in [backend], or AWS_REGION".into()));
            }
            config = config.region(EMULATOR_REGION);
        }
        Ok(Self { tenant_role: TenantRole::new(&environment, &settings)?, ..Self::new(config, &settings) })
    }

    /// For an endpoint that checks no signature. Reads nothing from the environment.
    pub fn emulator(endpoint: &str) -> Self {
        Self::emulator_with(endpoint, &Settings::default())
    }

    /// As [`Self::emulator`], with the timeouts of `settings`.
    pub fn emulator_with(endpoint: &str, settings: &Settings) -> Self {
        let config = Builder::new()
            .behavior_version(BehaviorVersion::latest())
            .endpoint_url(endpoint)
            .region(EMULATOR_REGION)
            .credentials_provider(Credentials::new("dummy", "dummy", None, None, "emulator"));
        Self::new(config, settings)
    }

    fn new(mut config: Builder, settings: &Settings) -> Self {
        // The endpoint is DynamoDB's alone: set on the loader, it would also receive the chain's calls to STS.
        if let Some(endpoint) = &settings.endpoint {
            config = config.endpoint_url(endpoint);
        }
        let timeouts = TimeoutConfig::builder()
            .connect_timeout(settings.connect_timeout)
            .operation_timeout(settings.request_timeout)
            .disable_read_timeout();
        let config = config
            // The SDK would resend a write whose outcome is unknown.
            .retry_config(RetryConfig::disabled())
            .timeout_config(timeouts.build())
            // The request timeout already covers a stalled body.
            .stalled_stream_protection(StalledStreamProtectionConfig::disabled());
        Self { client: Client::from_conf(config.build()), tenant_role: None }
    }

    /// Every request gets its client here.
    pub(crate) fn client(&self) -> &Client {
        &self.client
    }
}
