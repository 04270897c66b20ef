//! Each tenant's STS session: assumed on first use, and renewed in the background while it is in use.

use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_config::SdkConfig;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_credential_types::Credentials;
use aws_sdk_sts::error::ProvideErrorMetadata;
use leadkey_store::{Error, Grant, Result, Text};
use parking_lot::Mutex;

use super::policy::session_policy;
use crate::Settings;
use crate::error::explain;

/// The longest that a role assumed from another role can last.
const LIFETIME: Duration = Duration::from_secs(3600);
/// Leaves a quarter of an hour to ride out an outage of STS.
const RENEW_AFTER: Duration = Duration::from_secs(2640);
const USABLE_FOR: Duration = Duration::from_secs(3540);
/// Between attempts for one tenant.
const PAUSE: Duration = Duration::from_secs(1);
const MAX_SESSIONS: u64 = 50_000;

/// What a tenant may reach.
pub type Grants = Box<dyn Fn(&str) -> Vec<Grant> + Send + Sync>;

/// `backend.tenant_role`, and the means to assume it.
#[derive(Clone)]
pub struct TenantRole {
    arn: String,
    sts: aws_sdk_sts::Client,
}

impl TenantRole {
    /// `None` where the settings name no role.
    pub fn new(environment: &SdkConfig, settings: &Settings) -> Result<Option<Self>> {
        let Some(arn) = settings.tenant_role.clone() else { return Ok(None) };
        if !(arn.starts_with("arn:") && arn.contains(":role/")) || environment.region().is_none() {
            let needs = "a region, and a role's ARN such as \"arn:aws:iam::123456789012:role/tenant\"";
            return Err(Error::Failed(format!("backend.tenant_role needs {needs}")));
        }
        let config = aws_sdk_sts::config::Builder::from(environment)
            .retry_config(RetryConfig::disabled())
            .timeout_config(TimeoutConfig::builder().operation_timeout(settings.request_timeout).build());
        Ok(Some(Self { arn, sts: aws_sdk_sts::Client::from_conf(config.build()) }))
    }

    async fn assume(&self, tenant: &str, grants: &[Grant]) -> Result<Credentials> {
        let request = self.sts.assume_role().role_arn(&self.arn).role_session_name(session_name(tenant));
        let request = request.policy(session_policy(grants)?).duration_seconds(LIFETIME.as_secs() as i32);
        let answer = request.send().await.map_err(|error| {
            let is_refusal = error.raw_response().is_some_and(|response| response.status().is_client_error());
            let message = format!("cannot assume backend.tenant_role: {}", explain(&error));
            if is_refusal && error.code() != Some("Throttling") {
                Error::Failed(message)
            } else {
                Error::Unavailable(message)
            }
        })?;
        let given = answer.credentials.ok_or_else(|| Error::Failed("STS gave no credentials".into()))?;
        Ok(Credentials::new(given.access_key_id, given.secret_access_key, Some(given.session_token), None, "tenant"))
    }
}

/// Names the tenant in CloudTrail, as nearly as STS allows.
fn session_name(tenant: &str) -> String {
    let allowed = |found: char| if found.is_ascii_alphanumeric() || "+=,.@-".contains(found) { found } else { '_' };
    "leadkey-".chars().chain(tenant.chars().map(allowed)).take(64).collect()
}

pub(crate) struct Sessions {
    role: TenantRole,
    grants: Grants,
    by_tenant: moka::sync::Cache<Text, Arc<Session>>,
}

#[derive(Default)]
struct Session {
    /// With when they were asked for, which unlike their stated expiry does not depend on two clocks agreeing.
    current: Mutex<Option<(Credentials, Instant)>>,
    /// Held through an attempt, so that a tenant has one at a time.
    last_failure: Arc<tokio::sync::Mutex<Option<(Error, Instant)>>>,
}

impl Session {
    fn younger_than(&self, age: Duration) -> Option<Credentials> {
        self.current.lock().as_ref().filter(|(_, asked)| asked.elapsed() < age).map(|(held, _)| held.clone())
    }
}

impl Sessions {
    pub fn new(role: TenantRole, grants: Grants) -> Arc<Self> {
        let by_tenant = moka::sync::Cache::builder()
            .max_capacity(MAX_SESSIONS)
            .eviction_policy(moka::policy::EvictionPolicy::lru())
            .time_to_idle(LIFETIME);
        Arc::new(Self { role, grants, by_tenant: by_tenant.build() })
    }

    pub async fn credentials(self: &Arc<Self>, tenant: &Text) -> Result<Credentials> {
        let session = self.by_tenant.get_with_by_ref(tenant, Arc::default);
        if let Some(fresh) = session.younger_than(RENEW_AFTER) {
            return Ok(fresh);
        }
        let usable = session.younger_than(USABLE_FOR);
        let mut last_failure = match (session.last_failure.clone().try_lock_owned(), &usable) {
            (Ok(turn), _) => turn,
            (Err(_), Some(usable)) => return Ok(usable.clone()),
            (Err(_), None) => session.last_failure.clone().lock_owned().await,
        };
        if let Some(renewed) = session.younger_than(RENEW_AFTER) {
            return Ok(renewed);
        }
        if let Some((error, _)) = last_failure.as_ref().filter(|(_, when)| when.elapsed() < PAUSE) {
            return usable.ok_or_else(|| error.clone());
        }
        let (sessions, tenant) = (self.clone(), tenant.clone());
        // Spawned, so that it finishes though no caller waits for it.
        let attempt = tokio::spawn(async move {
            let asked = Instant::now();
            let assumed = sessions.role.assume(&tenant, &(sessions.grants)(&tenant)).await;
            match &assumed {
                Ok(credentials) => *session.current.lock() = Some((credentials.clone(), asked)),
                Err(error) => *last_failure = Some((error.clone(), Instant::now())),
            }
            assumed
        });
        match usable {
            Some(usable) => Ok(usable),
            None => attempt.await.map_err(|error| Error::Unavailable(error.to_string()))?,
        }
    }
}
