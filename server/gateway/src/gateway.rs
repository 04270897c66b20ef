//! The way in: one call, from its token to its reply.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use leadkey_auth::Caller;
use leadkey_budget::Allowances;
use leadkey_error::Result;
use leadkey_schema::{Operation, Schema};
use leadkey_store::Store;

use crate::arrival::Arrival;
use crate::call::{Call, MethodId, Reply};
use crate::context::time_allowed;
use crate::memory::Reservation;
use crate::permit::check_method_scopes;
use crate::services::{Parts, Services};
use crate::watch::Stream;
use crate::{read, write};

/// Serves the methods of one schema.
pub struct Gateway {
    services: Arc<Services>,
    by_path: HashMap<String, MethodId, foldhash::fast::RandomState>,
}

/// The calls of a gateway that has been replaced.
pub struct Calls(Weak<Services>);

impl Calls {
    pub fn have_ended(&self) -> bool {
        self.0.strong_count() == 0
    }
}

impl Gateway {
    pub fn new(parts: Parts) -> Arc<Self> {
        let methods = parts.schema.methods.iter().enumerate();
        let by_path = methods.map(|(at, method)| (format!("/{}", method.name), MethodId(at))).collect();
        Arc::new(Self { services: Arc::new(Services::new(parts)), by_path })
    }

    /// This gateway, with its cache entries, budgets and all that it has learnt, in front of another store.
    pub fn through(&self, store: Arc<dyn Store>) -> Arc<Self> {
        let mut services = Services::clone(&self.services);
        services.parts.store = store;
        Arc::new(Self { services: Arc::new(services), by_path: self.by_path.clone() })
    }

    pub fn parts(&self) -> &Parts {
        &self.services.parts
    }

    pub fn calls(&self) -> Calls {
        Calls(Arc::downgrade(&self.services))
    }

    /// Differs after each reload.
    pub fn generation(&self) -> u64 {
        self.services.generation
    }

    pub fn allowances(&self, id: MethodId, caller: &Caller) -> Allowances {
        self.services.routes[id.0].budget.allowances(caller)
    }

    /// As if the method had read items of this size. It decides how many are asked for at once.
    pub fn expect_item_bytes(&self, id: MethodId, bytes: usize) {
        self.services.routes[id.0].learn_item_bytes(bytes);
    }

    pub fn schema(&self) -> &Arc<Schema> {
        &self.services.parts.schema
    }

    /// The method at a gRPC path, such as `/shop.v1.Shop/GetProduct`.
    pub fn method(&self, path: &str) -> Option<MethodId> {
        self.by_path.get(path).copied()
    }

    /// How much larger than other requests a method's may be.
    pub fn large_request_bytes(&self, id: MethodId) -> usize {
        self.services.routes[id.0].large_request_bytes
    }

    pub fn takes_large_requests(&self) -> bool {
        self.services.routes.iter().any(|route| route.large_request_bytes > 0)
    }

    /// Waits until the caller's tenant has memory for a request of this size. Only one who may make the call gets any.
    pub async fn reserve_request_memory(
        &self,
        id: MethodId,
        call: &Call<'_>,
        bytes: usize,
    ) -> Result<Arc<Reservation>> {
        let arrival = Arrival::authenticate(&self.services, id, call).await.waiting_for_memory();
        let made: Result<_> = async {
            let caller = arrival.caller.clone()?;
            check_method_scopes(&self.services.parts.schema.methods[id.0], &caller)?;
            let reservation = self.services.parts.large.limiter.reservation(caller.tenant.as_deref());
            // The call itself needs the other half.
            reservation.admit(bytes, arrival.began + time_allowed(call) / 2).await.map(|()| reservation)
        }
        .await;
        match &made {
            Ok(_) => arrival.postponed(),
            Err(refusal) => arrival.answered(&Err(refusal.clone()).into()),
        }
        made
    }

    pub async fn call(&self, id: MethodId, call: Call<'_>) -> Reply {
        let arrival = Arrival::authenticate(&self.services, id, &call).await;
        let reply = match arrival.authorize(&call) {
            Ok(context) if matches!(context.method().operation, Operation::Write(_)) => {
                write::write(context, &call).await
            }
            Ok(context) => read::read(&context, &call).await,
            Err(refusal) => Err(refusal).into(),
        };
        arrival.answered(&reply);
        reply
    }

    /// Whether the method is called with [`watch`](Self::watch).
    pub fn is_watch(&self, id: MethodId) -> bool {
        matches!(self.services.parts.schema.methods[id.0].operation, Operation::Watch(_))
    }

    /// Opens a stream. The reply is empty, or the refusal.
    pub async fn watch(&self, id: MethodId, call: Call<'_>) -> (Reply, Option<Stream>) {
        let arrival = Arrival::authenticate(&self.services, id, &call).await;
        let validity = self.services.parts.identity.validity(call.authorization);
        let opened = async { Stream::open(arrival.authorize(&call)?, validity.await?).await }.await;
        let reply = Reply::from(opened.as_ref().map(|_| Default::default()).map_err(Clone::clone));
        arrival.answered(&reply);
        (reply, opened.ok())
    }

    /// Tells every stream, open or yet to open, to resume elsewhere. `cause` is `drain` or `reload`.
    pub fn end_streams(&self, cause: &'static str) {
        self.services.feeds.iter().for_each(|feeds| feeds.retire(cause));
    }
}
