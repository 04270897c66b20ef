//! Each tenant's STS session: assumed on first use, and renewed in the background while it is in use.

use std::sync::Arc;
use std::time::Duration;

use aws_config::SdkConfig;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_credential_types::Credentials;
use aws_sdk_sts::error::ProvideErrorMetadata;
use leadkey_store::{Error, Grant, Result, Text};
use parking_lot::Mutex;
use tokio::time::Instant;

use super::policy::session_policy;
use crate::Settings;
use crate::error::explain;
use crate::places::Places;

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
    /// Apart from DynamoDB's, so that a stall of STS does not hold up the tenants who have a session.
    places: Places,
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
        Ok(Some(Self { arn, sts: aws_sdk_sts::Client::from_conf(config.build()), places: Places::new(settings) }))
    }

    async fn assume(&self, tenant: &str, grants: &[Grant]) -> Result<Credentials> {
        let stalled = |_| Error::Unavailable("`backend.connections` requests to STS are under way".into());
        let _place = self.places.take().await.map_err(stalled)?;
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

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use aws_config::{BehaviorVersion, Region};
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    /// Sessions from an STS that numbers its access keys, and fails while `next_key` is zero.
    async fn sessions(next_key: Arc<AtomicUsize>) -> Arc<Sessions> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let config = aws_sdk_sts::Config::builder()
            .behavior_version(BehaviorVersion::latest())
            .endpoint_url(format!("http://{}", listener.local_addr().unwrap()))
            .region(Region::new("us-east-1"))
            .retry_config(RetryConfig::disabled())
            .credentials_provider(Credentials::new("dummy", "dummy", None, None, "test"));
        tokio::spawn(async move {
            while let Ok((mut socket, _)) = listener.accept().await {
                let mut request = Vec::new();
                while !String::from_utf8_lossy(&request).contains("DurationSeconds=3600") {
                    assert!(socket.read_buf(&mut request).await.unwrap() > 0);
                }
                let key = next_key.load(SeqCst);
                let answer = format!(
                    "HTTP/1.1 {} .\r\nconnection: close\r\n\r\n<AssumeRoleResponse><AssumeRoleResult><Credentials>\
                     <AccessKeyId>{key}</AccessKeyId></Credentials></AssumeRoleResult></AssumeRoleResponse>",
                    if key == 0 { 503 } else { 200 }
                );
                socket.write_all(answer.as_bytes()).await.unwrap();
            }
        });
        let role = TenantRole {
            arn: "role".into(),
            sts: aws_sdk_sts::Client::from_conf(config.build()),
            places: Places::new(&Settings::default()),
        };
        Sessions::new(role, Box::new(|_| Vec::new()))
    }

    #[tokio::test]
    async fn a_session_is_renewed_in_the_background_and_outlasts_an_outage_until_it_is_about_to_expire() {
        let next_key = Arc::new(AtomicUsize::new(1));
        let (sessions, tenant) = (sessions(next_key.clone()).await, Text::from("acme"));
        let key_after = async |time| {
            tokio::time::pause();
            tokio::time::advance(time).await;
            tokio::time::resume();
            let key = sessions.credentials(&tenant).await.map(|held| held.access_key_id().to_owned());
            // Any renewal has ended once its lock is free.
            drop(sessions.by_tenant.get(&tenant).unwrap().last_failure.lock().await);
            key
        };
        assert_eq!(key_after(Duration::ZERO).await.unwrap(), "1");
        next_key.store(2, SeqCst);
        assert_eq!(key_after(RENEW_AFTER).await.unwrap(), "1");
        assert_eq!(key_after(Duration::ZERO).await.unwrap(), "2");
        next_key.store(0, SeqCst);
        assert_eq!(key_after(RENEW_AFTER).await.unwrap(), "2");
        assert!(matches!(key_after(USABLE_FOR - RENEW_AFTER).await, Err(Error::Unavailable(_))));
        next_key.store(3, SeqCst);
        assert_eq!(key_after(PAUSE).await.unwrap(), "3");
    }
}
