//! An issuer's current keys, kept fresh in the background and when a token names a new one.

use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use arc_swap::ArcSwap;
use leadkey_error::{Error, Reason, Result};
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::jwks::SigningKey;
use super::jwt::Jwt;
use super::source::KeySource;
use super::{IssuerSettings, bad_token};

pub(super) struct Keys {
    current: ArcSwap<Vec<Arc<SigningKey>>>,
    /// Absent for the development key, which never changes.
    origin: Option<Origin>,
    /// Held through a fetch, so that there is one at a time and tokens of a new key all wait for it.
    history: Arc<Mutex<History>>,
}

#[derive(PartialEq)]
struct Origin {
    source: KeySource,
    refresh: Duration,
    cooldown: Duration,
    max_outage: Duration,
}

#[derive(Default)]
struct History {
    succeeded: Option<Instant>,
    /// When the last fetch that a token set off ended.
    demanded: Option<Instant>,
}

impl Keys {
    pub fn fixed(keys: Vec<SigningKey>) -> Arc<Self> {
        Self::new(keys.into_iter().map(Arc::new).collect(), None)
    }

    fn new(keys: Vec<Arc<SigningKey>>, origin: Option<Origin>) -> Arc<Self> {
        Arc::new(Self { current: ArcSwap::from_pointee(keys), origin, history: Arc::default() })
    }

    /// Takes over `running` where it has the same origin, and its keys where only the timings differ.
    pub async fn open(
        settings: &IssuerSettings,
        base: &Path,
        running: Option<&Arc<Self>>,
    ) -> std::result::Result<Arc<Self>, String> {
        let source = KeySource::new(settings, base)?;
        let is_file = matches!(source, KeySource::File(_));
        let (refresh, cooldown) = if is_file { (2, 1) } else { (300, 10) };
        let refresh = settings.jwks_refresh.unwrap_or(Duration::from_secs(refresh));
        let cooldown = settings.jwks_cooldown.unwrap_or(Duration::from_secs(cooldown));
        let max_outage = settings.jwks_max_outage.unwrap_or(Duration::from_hours(24));
        let earlier = running.filter(|running| running.origin.as_ref().is_some_and(|its| its.source == source));
        let origin = Some(Origin { source, refresh, cooldown, max_outage });
        let running = earlier.filter(|running| running.origin == origin);
        let keys = running.cloned().unwrap_or_else(|| Self::new(Vec::new(), origin));
        if running.is_none()
            && let Some(earlier) = earlier
        {
            keys.history.lock().await.succeeded = earlier.history.lock().await.succeeded;
            keys.current.store(earlier.current.load_full());
        }

        let fetched = keys.refresh(&mut *keys.history.lock().await).await;
        if is_file {
            fetched.clone()?;
            if running.is_none() && !keys.has_keys() {
                return Err("`jwks` holds no RSA, P-256, P-384 or Ed25519 signing key".into());
            }
        }
        if running.is_none() {
            tokio::spawn(keep_fresh(Arc::downgrade(&keys), refresh, cooldown.min(refresh), fetched.is_ok()));
        }
        Ok(keys)
    }

    pub fn has_keys(&self) -> bool {
        !self.current.load().is_empty()
    }

    pub async fn signer_of(self: &Arc<Self>, jwt: &Jwt<'_>) -> Result<Arc<SigningKey>> {
        let tried = self.current.load_full();
        if let Some(key) = tried.iter().find(|key| key.signed(jwt)) {
            return Ok(key.clone());
        }
        // Some issuers put a new key under an old id, so a bad signature is also a reason to look again.
        let is_known = self.refresh_on_demand().await;
        let current = self.current.load();
        let mut untried = current.iter().filter(|key| !tried.iter().any(|old| Arc::ptr_eq(old, key)));
        if let Some(key) = untried.find(|key| key.signed(jwt)) {
            Ok(key.clone())
        } else if !is_known {
            let error = Error::new(Reason::BackendUnavailable, "the issuer's signing keys cannot be fetched");
            Err(error.with_retry_after(Duration::from_secs(1)))
        } else if current.iter().any(|key| key.could_have_signed(jwt)) {
            Err(bad_token("the token's signature is wrong"))
        } else {
            Err(bad_token("the issuer has no key for the token's `kid` and `alg`"))
        }
    }

    /// Whether the issuer's keys are known afterwards.
    async fn refresh_on_demand(self: &Arc<Self>) -> bool {
        let Some(origin) = &self.origin else { return true };
        let mut history = self.history.clone().lock_owned().await;
        if history.demanded.is_some_and(|last| last.elapsed() < origin.cooldown) {
            return history.succeeded.is_some();
        }
        let keys = self.clone();
        // Spawned, so that a caller who hangs up cannot abandon the fetch and skip the cooldown.
        let fetch = tokio::spawn(async move {
            keys.refresh(&mut history).await.ok();
            history.demanded = Some(Instant::now());
            history.succeeded.is_some()
        });
        fetch.await.unwrap_or(false)
    }

    async fn refresh(&self, history: &mut History) -> std::result::Result<(), String> {
        let Some(origin) = &self.origin else { return Ok(()) };
        match origin.source.fetch().await {
            Ok(keys) => {
                history.succeeded = Some(Instant::now());
                self.replace(keys);
                Ok(())
            }
            Err(why) => {
                metrics::counter!("leadkey_jwks_failures_total").increment(1);
                tracing::warn!(why, "cannot fetch an issuer's signing keys");
                if history.succeeded.take_if(|last| last.elapsed() > origin.max_outage).is_some() {
                    tracing::error!("the issuer's keys are older than jwks_max_outage, and no longer trusted");
                    self.replace(Vec::new());
                }
                Err(why)
            }
        }
    }

    fn replace(&self, fetched: Vec<SigningKey>) {
        let old = self.current.load_full();
        let carry_over = |key: SigningKey| old.iter().find(|old| old.same_as(&key)).cloned().unwrap_or(Arc::new(key));
        let new: Arc<Vec<_>> = Arc::new(fetched.into_iter().map(carry_over).collect());
        self.current.store(new.clone());
        old.iter().filter(|old| !new.iter().any(|kept| Arc::ptr_eq(kept, old))).for_each(|gone| gone.withdraw());
    }
}

async fn keep_fresh(keys: Weak<Keys>, after_success: Duration, after_failure: Duration, mut succeeded: bool) {
    loop {
        // Jitter keeps replicas that started together from fetching together.
        let pause = if succeeded { after_success } else { after_failure };
        tokio::time::sleep(pause.mul_f64(0.8 + fastrand::f64() / 5.0)).await;
        let Some(keys) = keys.upgrade() else { return };
        succeeded = keys.refresh(&mut *keys.history.lock().await).await.is_ok();
    }
}
