//! Authorization. Executors take a [`Permit`], so none can run for a call that has not passed here.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use leadkey_schema::expr::{Bindings, NO_ITEM, Place, Predicate, Unset};
use leadkey_schema::types::ScopeSet;
use leadkey_schema::{Method, Schema};
use leadkey_store::{Item, Number, Text, Value};
use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;

use crate::identity::Caller;
use crate::large::Share;
use crate::route::Route;
use crate::{Call, Error, Gateway, MethodId, Reason, Reply, Result};

/// For a caller who sets no deadline, and the most for one who does.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(60);
/// The reply should reach the caller before their own timer fires, since it says whether a write was applied.
const REPLY_MARGIN: Duration = Duration::from_millis(50);

/// A call that is allowed, with its decoded request.
pub(crate) struct Permit {
    pub gateway: Arc<Gateway>,
    pub id: MethodId,
    pub caller: Arc<Caller>,
    pub request: Item,
    /// The field scopes that the caller holds.
    pub scopes: ScopeSet,
    /// Seconds since 1970.
    pub now: Number,
    pub deadline: Instant,
    /// By the handles that have closed. A batch opens one for each write.
    pub used: Mutex<Used>,
    share: OnceLock<Arc<Share>>,
    /// Of a read whose response is large enough to count.
    pub response_room: Mutex<Option<Arc<Share>>>,
    _values: Option<OwnedSemaphorePermit>,
}

/// Capacity units.
#[derive(Default, Clone, Copy)]
pub(crate) struct Used {
    pub read: f64,
    /// The part of `read` that went on a repeated batch's receipts.
    pub uncapped_read: f64,
    pub write: f64,
}

impl Permit {
    pub fn authorize(
        gateway: &Arc<Gateway>,
        id: MethodId,
        caller: Arc<Caller>,
        call: &Call<'_>,
        began: Instant,
    ) -> Result<Self> {
        let schema = gateway.schema();
        let method = &schema.methods[id.0];
        check_method_scopes(method, &caller)?;
        if gateway.routes[id.0].needs_tenant && caller.tenant.is_none() {
            return Err(Error::new(Reason::NotAllowed, "the method acts within a tenant, and the token names none"));
        }
        let held = schema.field_scopes.iter().enumerate().filter(|(_, scope)| caller.has_scope(scope));
        let request = schema.messages.decode(method.request, &call.body)?;
        let permit = Self {
            gateway: gateway.clone(),
            id,
            _values: gateway.decoded.hold(&request)?,
            request,
            scopes: held.fold(ScopeSet::NONE, |scopes, (bit, _)| scopes | ScopeSet(1 << bit)),
            now: now(),
            deadline: began + time_allowed(call),
            share: call.share.clone().map_or_else(OnceLock::new, OnceLock::from),
            response_room: Mutex::default(),
            used: Mutex::default(),
            caller,
        };
        permit.check_field_scopes(method.access.field_scopes)?;
        permit.check_require()?;
        Ok(permit)
    }

    #[inline]
    pub fn check_require(&self) -> Result<()> {
        if self.method().access.require.bind(&self.bindings(), Unset::Refuses)? == Predicate::TRUE {
            return Ok(());
        }
        Err(Error::new(Reason::NotAllowed, "the request does not meet the method's `require` for this caller"))
    }

    /// Adds what the call has used.
    pub fn billed(&self, mut reply: Reply) -> Reply {
        for share in [self.share.get().cloned(), self.response_room.lock().take()].into_iter().flatten() {
            reply.result = reply.result.map(|response| Bytes::from_owner(Held(response, share)));
        }
        let used = *self.used.lock();
        Reply { read_units: used.read, write_units: used.write, ..reply }
    }

    /// The call's room for large values.
    pub fn share(&self) -> &Share {
        self.share.get_or_init(|| self.gateway.parts.large.room.share(self.tenant()))
    }

    /// For a stream, each of whose responses gets the time of a call.
    pub fn extend_deadline(&mut self) {
        self.deadline = Instant::now() + DEFAULT_TIMEOUT;
    }

    /// For a stream, once its last responses have been sent.
    pub fn give_back_room(&mut self) {
        self.share.take();
    }

    pub fn schema(&self) -> &Schema {
        self.gateway.schema()
    }

    pub fn method(&self) -> &Method {
        &self.schema().methods[self.id.0]
    }

    pub fn route(&self) -> &Route {
        &self.gateway.routes[self.id.0]
    }

    pub fn tenant(&self) -> Option<&str> {
        self.caller.tenant.as_deref()
    }

    /// The deployed table that a list, search or watch reads. Where each tenant has its own, a cross-tenant call must
    /// say whose, or it would take the caller's for all of them.
    pub fn listed_table(&self, table: usize, named_tenant: Option<&str>) -> Result<Text> {
        let own = self.tenant().filter(|_| !self.method().access.cross_tenant || self.caller.acting);
        self.gateway.parts.tables.deployed(&self.schema().tables[table].definition.name, named_tenant.or(own))
    }

    pub fn bindings(&self) -> Bindings<'_> {
        Bindings {
            request: &self.request,
            each: NO_ITEM,
            tenant: self.tenant(),
            claims: &self.caller.claims,
            now: self.now,
            steps: &[],
        }
    }

    /// A request field with a meaning of its own, if the method has it and the caller populated it.
    pub fn given(&self, place: Option<&Place>) -> Option<&Value> {
        place?.get(&self.request)
    }

    /// A request field that asks for so many items. Zero is the same as unset.
    pub fn count(&self, place: Option<&Place>) -> Result<Option<u32>> {
        match place.zip(self.given(place).and_then(Value::as_number).and_then(Number::to_i128)) {
            Some((place, ..0)) => Err(Error::bad_request(&place.name, "may not be negative")),
            None | Some((_, 0)) => Ok(None),
            Some((_, count)) => Ok(Some(count.try_into().unwrap_or(u32::MAX))),
        }
    }

    /// The request without the fields that say where to go on from, which is what a token is bound to.
    pub fn arguments(&self, except: [&Option<Place>; 2]) -> Vec<(&Text, &Value)> {
        let is_excepted = |name: &Text| except.into_iter().flatten().any(|place| place.path.attribute == name);
        self.request.iter().filter(|(name, _)| !is_excepted(name)).collect()
    }

    /// The claims that the answer depends on.
    pub fn claims(&self) -> Vec<Option<&Value>> {
        self.method().claims.iter().map(|claim| claim.stored(&self.bindings(), NO_ITEM)).collect()
    }

    /// What is left of a filter for this call. Filtering on a field tells of it, so needs its scopes.
    pub fn filter(&self, filter: &Predicate, bindings: &Bindings<'_>) -> Result<Predicate> {
        let filter = filter.bind(bindings, Unset::IsDropped)?;
        self.check_field_scopes(filter.read_scopes()).map(|()| filter)
    }

    fn check_field_scopes(&self, needed: ScopeSet) -> Result<()> {
        self.scopes.first_lacking(needed, &self.schema().field_scopes).map_or(Ok(()), |scope| Err(lacks_scope(scope)))
    }
}

pub(crate) fn check_method_scopes(method: &Method, caller: &Caller) -> Result<()> {
    if method.access.cross_tenant && caller.is_confined {
        return Err(Error::new(
            Reason::NotAllowed,
            "the method reaches every tenant, and the `tenants` of the token's issuer lack `*`",
        ));
    }
    method.access.scopes.iter().find(|scope| !caller.has_scope(scope)).map_or(Ok(()), |scope| Err(lacks_scope(scope)))
}

pub(crate) fn time_allowed(call: &Call<'_>) -> Duration {
    call.timeout.map_or(DEFAULT_TIMEOUT, |timeout| timeout - REPLY_MARGIN.min(timeout / 10)).min(LONGEST_TIMEOUT)
}

/// A response that keeps its room until the transport has sent it.
struct Held(Bytes, #[expect(dead_code, reason = "it is kept to be dropped")] Arc<Share>);

impl AsRef<[u8]> for Held {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

fn lacks_scope(scope: &str) -> Error {
    Error::new(Reason::NotAllowed, format!("the token lacks the scope `{scope}`")).with_metadata("scope", scope)
}

/// Seconds since 1970, to the microsecond, which is how times are stored by default.
pub fn now() -> Number {
    Number::from_parts(false, since_1970().as_micros(), -6).unwrap_or_default()
}

pub(crate) fn since_1970() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

/// Bytes that are equal exactly when the values are, for hashing and for binding tokens.
pub(crate) fn canonical(values: &impl serde::Serialize) -> Vec<u8> {
    // Items and text always serialize.
    serde_json::to_vec(values).unwrap_or_default()
}
