//! A call that has arrived. However it ends, it is audited and counted once.

use std::sync::Arc;

use leadkey_auth::Caller;
use leadkey_error::{Error, Reason, Result};
use tokio::time::Instant;

use crate::audit;
use crate::call::{Call, MethodId, Reply};
use crate::context::Context;
use crate::permit::Permit;
use crate::services::Services;

pub(crate) struct Arrival<'a> {
    services: &'a Arc<Services>,
    id: MethodId,
    pub began: Instant,
    pub caller: Result<Arc<Caller>>,
    /// What the audit is told if the caller leaves. `None` once it has been told.
    if_left: Option<(Reason, &'static str)>,
}

impl<'a> Arrival<'a> {
    pub async fn authenticate(services: &'a Arc<Services>, id: MethodId, call: &Call<'_>) -> Self {
        let began = Instant::now();
        let caller = services.parts.identity.authenticate(call.authorization, call.act_for).await;
        Self {
            services,
            id,
            began,
            caller,
            if_left: Some((Reason::OutcomeUnknown, "the caller left before the reply")),
        }
    }

    pub fn authorize(&self, call: &Call<'_>) -> Result<Context> {
        let (schema, route) = (&self.services.parts.schema, &self.services.routes[self.id.0]);
        let permit = Permit::authorize(schema, self.id, route.needs_tenant, self.caller.clone()?, &call.body)?;
        self.services.parts.tenure.check(self.began)?;
        schema.methods[self.id.0].pending.as_ref().map_or(Ok(()), |why| Err(Error::schema_pending(why)))?;
        Context::new(self.services, permit, call, self.began)
    }

    pub fn answered(mut self, reply: &Reply) {
        self.audit(reply.result.as_ref().err());
        self.services.routes[self.id.0].record(reply, self.began.elapsed());
    }

    /// Nothing is sent to the store while a call waits, so its outcome is known.
    pub fn waiting_for_memory(mut self) -> Self {
        self.if_left = Some((Reason::Overloaded, "the caller left while waiting for room for a large request"));
        self
    }

    /// The call will arrive again, with its request.
    pub fn postponed(mut self) {
        self.if_left = None;
    }

    fn audit(&mut self, refusal: Option<&Error>) {
        self.if_left = None;
        let (method, caller) = (&self.services.parts.schema.methods[self.id.0], self.caller.as_deref().ok());
        audit::record(&method.name, caller, method.access.cross_tenant && caller.is_some(), refusal);
    }
}

/// A caller who leaves drops the call's future, and must still be audited.
impl Drop for Arrival<'_> {
    fn drop(&mut self) {
        if let Some((reason, message)) = self.if_left {
            self.audit(Some(&Error::new(reason, message)));
        }
    }
}
