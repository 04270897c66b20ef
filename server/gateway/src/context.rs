//! The state of one authorized call: its deadline, what it has used, the memory that it holds, and its services.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use leadkey_error::Result;
use leadkey_planner::Invocation;
use leadkey_schema::expr::NO_ITEM;
use leadkey_schema::{Method, Schema};
use leadkey_store::{Text, Value};
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use crate::call::{Call, Reply};
use crate::memory::Reservation;
use crate::permit::Permit;
use crate::route::Route;
use crate::services::Services;

/// For a caller who sets no deadline, and the most for one who does.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(60);
/// The reply should reach the caller before their own timer fires, since it says whether a write was applied.
const REPLY_MARGIN: Duration = Duration::from_millis(50);

pub(crate) struct Context {
    pub permit: Permit,
    pub services: Arc<Services>,
    pub deadline: Instant,
    /// By the handles that have closed. A batch opens one for each write.
    pub used: Mutex<Used>,
    large_memory: OnceLock<Arc<Reservation>>,
    /// Of a read whose response is large enough to count.
    pub response_memory: Mutex<Option<Arc<Reservation>>>,
    _decoded_values: Option<OwnedSemaphorePermit>,
}

/// Capacity units.
#[derive(Default, Clone, Copy)]
pub(crate) struct Used {
    pub read: f64,
    /// The part of `read` that went on a repeated batch's receipts.
    pub uncapped_read: f64,
    pub write: f64,
}

impl Context {
    /// Refuses the call if too many decoded values are in flight.
    #[inline]
    pub fn new(services: &Arc<Services>, permit: Permit, call: &Call<'_>, began: Instant) -> Result<Self> {
        Ok(Self {
            _decoded_values: services.decoded.hold(&permit.request)?,
            permit,
            services: services.clone(),
            deadline: began + time_allowed(call),
            used: Mutex::default(),
            large_memory: call.reservation.clone().map_or_else(OnceLock::new, OnceLock::from),
            response_memory: Mutex::default(),
        })
    }

    /// Adds what the call has used.
    pub fn billed(&self, mut reply: Reply) -> Reply {
        for reservation in [self.large_memory.get().cloned(), self.response_memory.lock().take()].into_iter().flatten()
        {
            reply.result = reply.result.map(|response| Bytes::from_owner(Held(response, reservation)));
        }
        let used = *self.used.lock();
        Reply { read_units: used.read, write_units: used.write, ..reply }
    }

    /// The call's reservation for large values.
    pub fn large_memory(&self) -> &Reservation {
        self.large_memory.get_or_init(|| self.services.parts.large.limiter.reservation(self.permit.tenant()))
    }

    /// For a stream, each of whose responses gets the time of a call.
    pub fn extend_deadline(&mut self) {
        self.deadline = Instant::now() + DEFAULT_TIMEOUT;
    }

    /// For a stream, once its last responses have been sent.
    pub fn release_large_memory(&mut self) {
        self.large_memory.take();
    }

    pub fn schema(&self) -> &Schema {
        &self.services.parts.schema
    }

    pub fn method(&self) -> &Method {
        &self.schema().methods[self.permit.method_id().0]
    }

    pub fn route(&self) -> &Route {
        &self.services.routes[self.permit.method_id().0]
    }

    /// The deployed table that a list, search or watch reads. Where each tenant has its own, a cross-tenant call must
    /// say whose, or it would take the caller's for all of them.
    pub fn listed_table(&self, table: usize, named_tenant: Option<&str>) -> Result<Text> {
        let must_name_tenant = self.method().access.cross_tenant && !self.permit.caller.acting;
        let own = if must_name_tenant { None } else { self.permit.tenant() };
        self.services.parts.tables.deployed(&self.schema().tables[table].definition.name, named_tenant.or(own))
    }

    /// The claims that the answer depends on.
    pub fn claims(&self) -> Vec<Option<&Value>> {
        self.method().claims.iter().map(|claim| claim.stored(&self.permit.bindings(), NO_ITEM)).collect()
    }

    /// The call as the planner and the tenant guard see it.
    #[inline]
    pub fn invocation(&self) -> Invocation<'_> {
        self.permit.invocation(&self.services.parts.schema, &self.services.parts.tables)
    }
}

pub(crate) fn time_allowed(call: &Call<'_>) -> Duration {
    call.timeout.map_or(DEFAULT_TIMEOUT, |timeout| timeout - REPLY_MARGIN.min(timeout / 10)).min(LONGEST_TIMEOUT)
}

/// A response that keeps its reservation until the transport has sent it.
struct Held(Bytes, #[expect(dead_code, reason = "it is kept to be dropped")] Arc<Reservation>);

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}
