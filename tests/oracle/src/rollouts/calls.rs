//! Sending a call, and judging whether it may be pending.

use std::time::{Duration, Instant};

use serde_json::{Value as Json, json};

use super::model::{Key, TENANTS};
use super::progress::{Process, SLOTS, Wait};
use super::report::{Entry, Fault};
use super::version::Version;
use super::{POLL_INTERVAL, Run};
use crate::generate::chance;

/// How long a few polls may take on a busy machine.
pub const PATIENCE: Duration = Duration::from_secs(30);

pub struct Call {
    pub slot: usize,
    pub tenant: &'static str,
    pub method: &'static str,
    pub request: Json,
    pub idempotency_key: Option<String>,
    /// The items that it writes.
    pub keys: Vec<Key>,
    pub wait: Wait,
    /// Whether to send it again until it is answered, if it may wait only briefly.
    pub insists: bool,
}

impl Call {
    pub fn new(slot: usize, tenant: &'static str, method: &'static str, request: Json) -> Self {
        let (idempotency_key, keys) = Default::default();
        Self { slot, tenant, method, request, idempotency_key, keys, wait: Wait::Never, insists: false }
    }
}

/// A response, or the reason for a refusal.
pub type Answer = Result<Json, String>;

/// `expected` is a refusal's reason, or `OK`.
pub fn wrong_outcome(call: &Call, expected: &str, answer: &Answer) -> Fault {
    let outcome = answer.as_ref().err().map_or("OK", String::as_str);
    Fault {
        key: call.keys.first().copied(),
        ..Fault::new("a wrong outcome", format!("{} should be {expected}, and is {outcome}", call.method))
    }
}

impl Run<'_> {
    /// Random calls to the sidecars that run.
    pub(super) async fn calls(&mut self, count: usize) -> Result<(), Fault> {
        for _ in 0..count {
            let Some(slot) = self.running_slot() else { break };
            let tenant = TENANTS[usize::from(chance(&mut self.rng, 20))];
            match self.rng.u8(..100) {
                0..45 => self.random_write(slot, tenant).await?,
                45..52 => self.create_name(slot, tenant).await?,
                52..57 => self.list_names(slot, tenant).await?,
                57..70 => self.get(slot, tenant).await?,
                70..75 => self.get_all(slot, tenant).await?,
                _ => self.random_page(slot, tenant).await?,
            }
        }
        Ok(())
    }

    pub(super) fn running_slot(&mut self) -> Option<usize> {
        self.rng
            .choice(Vec::from_iter((0..SLOTS).filter(|slot| self.progress.slots[*slot].process == Process::Running)))
    }

    pub(super) fn version_at(&self, slot: usize) -> Version {
        self.pair.version(self.progress.slots[slot].side).clone()
    }

    /// Gives nothing for a call that is rightly pending.
    pub(super) async fn send(&mut self, call: &Call) -> Result<Option<Answer>, Fault> {
        let token = &self.tokens[usize::from(call.tenant != TENANTS[0])];
        let mut caller =
            self.sidecars[call.slot].as_ref().expect("the sidecar runs").caller.with("authorization", token);
        if let Some(key) = &call.idempotency_key {
            caller = caller.with_idempotency_key(key);
        }
        // Insisting always would leave no calls for the moments when sidecars disagree.
        let (insists, began) = (chance(&mut self.rng, 25) || call.insists, Instant::now());
        loop {
            let reply = caller.call(call.method, call.request.clone()).await;
            let shown =
                reply.result.as_ref().map_or_else(|it| format!("{} {}", it.reason, it.message), Json::to_string);
            let keyed = call.idempotency_key.as_ref().map_or(String::new(), |key| format!(" with the key {key}"));
            let line = format!("{} to {}: {} {}{keyed} -> {shown}", call.tenant, call.slot, call.method, call.request);
            self.history.push(Entry::Call(line, call.keys.clone()));
            self.counts.calls += 1;
            let must_refuse = self.progress.slots[call.slot].must_refuse;
            let is_stalled = &mut self.progress.slots[call.slot].is_stalled;
            let refusal = match reply.result {
                Err(refusal) if refusal.reason == "SCHEMA_PENDING" => refusal,
                _ if must_refuse => return Err(Fault::new("an evicted sidecar serves", call.method)),
                result => {
                    *is_stalled = false;
                    return Ok(Some(result.map_err(|it| if it.reason.is_empty() { it.code } else { it.reason })));
                }
            };
            self.counts.pending += 1;
            // A busy machine can stall a sidecar that was never paused.
            *is_stalled |= refusal.message.contains("stalled");
            let detail = || format!("{}: {}", call.method, json!(refusal.message));
            match call.wait.max(self.progress.for_sidecar(call.slot)) {
                Wait::Never => return Err(Fault::new("a call is pending that may not be", detail())),
                _ if refusal.code != "UNAVAILABLE" || refusal.retry_after.is_none() => {
                    return Err(Fault::new("a pending call cannot be retried", detail()));
                }
                Wait::Briefly if began.elapsed() > PATIENCE => {
                    return Err(Fault::new("something stays pending", detail()));
                }
                Wait::Briefly if insists => tokio::time::sleep(POLL_INTERVAL).await,
                Wait::Briefly | Wait::Indefinitely => return Ok(None),
            }
        }
    }

    /// As `send`, for a call that has no cause to be refused.
    pub(super) async fn send_ok(&mut self, call: &Call) -> Result<Option<Json>, Fault> {
        match self.send(call).await? {
            Some(answer @ Err(_)) => Err(wrong_outcome(call, "OK", &answer)),
            answer => Ok(answer.and_then(Result::ok)),
        }
    }
}
