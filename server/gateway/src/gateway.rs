//! The way in: one call, from its token to its reply.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use leadkey_schema::{Operation, Schema};
use leadkey_store::{Store, TableDefinition};
use tokio_util::task::TaskTracker;

use crate::arrival::Arrival;
use crate::budget::{Allowances, Budgets};
use crate::decoded::DecodedValues;
use crate::feed::{FeedSource, Feeds};
use crate::identity::{Caller, Identity};
use crate::large::{LargeValues, Share};
use crate::permit::{check_method_scopes, time_allowed};
use crate::route::Route;
use crate::write::Turns;
use crate::{Cache, Call, Reply, ResponseRoom, Result, Sealer, Stream, TableNames, read, write};

/// What a gateway is made of. All but the schema and table names can outlive it, across reloads.
#[derive(Clone)]
pub struct Parts {
    pub schema: Arc<Schema>,
    pub tables: TableNames,
    pub store: Arc<dyn Store>,
    pub identity: Arc<Identity>,
    pub budgets: Arc<Budgets>,
    pub sealer: Arc<Sealer>,
    pub cache: Arc<Cache>,
    pub large: LargeValues,
    pub responses: Arc<ResponseRoom>,
    /// Without one, every watch is refused.
    pub feed: Option<FeedSource>,
    /// Writes run here, so that they finish when their caller has gone, and can be awaited at shutdown.
    pub writes: TaskTracker,
}

/// Serves the methods of one schema.
#[derive(Clone)]
pub struct Gateway {
    pub(crate) parts: Parts,
    /// Keeps the cache entries of one schema from another's.
    pub(crate) generation: u64,
    pub(crate) routes: Arc<[Route]>,
    pub(crate) definitions: Vec<TableDefinition>,
    pub(crate) turns: Turns,
    pub(crate) decoded: DecodedValues,
    pub(crate) feeds: Option<Arc<Feeds>>,
    by_path: HashMap<String, MethodId, foldhash::fast::RandomState>,
}

/// A method of the gateway that gave it out.
#[derive(Debug, Clone, Copy)]
pub struct MethodId(pub(crate) usize);

impl Gateway {
    pub fn new(parts: Parts) -> Arc<Self> {
        static GENERATIONS: AtomicU64 = AtomicU64::new(0);
        let methods = &parts.schema.methods;
        Arc::new(Self {
            generation: GENERATIONS.fetch_add(1, Ordering::Relaxed),
            routes: methods.iter().map(|method| Route::new(&parts.schema, method, &parts.budgets)).collect(),
            definitions: parts.schema.table_definitions(),
            turns: Turns::default(),
            decoded: DecodedValues::default(),
            feeds: Feeds::new(&parts),
            by_path: methods
                .iter()
                .enumerate()
                .map(|(at, method)| (format!("/{}", method.name), MethodId(at)))
                .collect(),
            parts,
        })
    }

    /// This gateway, with its cache entries, budgets and all that it has learnt, in front of another store.
    pub fn through(&self, store: Arc<dyn Store>) -> Arc<Self> {
        let mut sibling = self.clone();
        sibling.parts.store = store;
        Arc::new(sibling)
    }

    pub fn parts(&self) -> &Parts {
        &self.parts
    }

    /// Differs after each reload.
    pub fn generation(&self) -> u64 {
        self.generation
    }

    pub fn allowances(&self, id: MethodId, caller: &Caller) -> Allowances {
        self.routes[id.0].budget.allowances(caller)
    }

    /// As if the method had read items of this size. It decides how many are asked for at once.
    pub fn expect_item_bytes(&self, id: MethodId, bytes: usize) {
        self.routes[id.0].learn_item_bytes(bytes);
    }

    pub fn schema(&self) -> &Arc<Schema> {
        &self.parts.schema
    }

    /// The method at a gRPC path, such as `/shop.v1.Shop/GetProduct`.
    pub fn method(&self, path: &str) -> Option<MethodId> {
        self.by_path.get(path).copied()
    }

    /// How much larger than other requests a method's may be.
    pub fn large_request_bytes(&self, id: MethodId) -> usize {
        self.routes[id.0].large_request_bytes
    }

    pub fn takes_large_requests(&self) -> bool {
        self.routes.iter().any(|route| route.large_request_bytes > 0)
    }

    /// Waits until the caller's tenant has room for a request of this size. Only one who may make the call gets any.
    pub async fn make_room(self: &Arc<Self>, id: MethodId, call: &Call<'_>, bytes: usize) -> Result<Arc<Share>> {
        let arrival = Arrival::authenticate(self, id, call).await.waiting_for_room();
        let made: Result<_> = async {
            let caller = arrival.caller.clone()?;
            check_method_scopes(&self.parts.schema.methods[id.0], &caller)?;
            let share = self.parts.large.room.share(caller.tenant.as_deref());
            // The call itself needs the other half.
            share.admit(bytes, arrival.began + time_allowed(call) / 2).await.map(|()| share)
        }
        .await;
        match &made {
            Ok(_) => arrival.postponed(),
            Err(refusal) => arrival.answered(&Err(refusal.clone()).into()),
        }
        made
    }

    pub async fn call(self: &Arc<Self>, id: MethodId, call: Call<'_>) -> Reply {
        let arrival = Arrival::authenticate(self, id, &call).await;
        let reply = match arrival.authorize(&call) {
            Ok(permit) if matches!(permit.method().operation, Operation::Write(_)) => write::write(permit, &call).await,
            Ok(permit) => read::read(&permit, &call).await,
            Err(refusal) => Err(refusal).into(),
        };
        arrival.answered(&reply);
        reply
    }

    /// Whether the method is called with [`watch`](Self::watch).
    pub fn is_watch(&self, id: MethodId) -> bool {
        matches!(self.parts.schema.methods[id.0].operation, Operation::Watch(_))
    }

    /// Opens a stream. The reply is empty, or the refusal.
    pub async fn watch(self: &Arc<Self>, id: MethodId, call: Call<'_>) -> (Reply, Option<Stream>) {
        let arrival = Arrival::authenticate(self, id, &call).await;
        let validity = self.parts.identity.validity(call.authorization);
        let opened = async { Stream::open(arrival.authorize(&call)?, validity.await?).await }.await;
        let reply = Reply::from(opened.as_ref().map(|_| Default::default()).map_err(Clone::clone));
        arrival.answered(&reply);
        (reply, opened.ok())
    }

    /// Tells every stream, open or yet to open, to resume elsewhere. `cause` is `drain` or `reload`.
    pub fn end_streams(&self, cause: &'static str) {
        self.feeds.iter().for_each(|feeds| feeds.retire(cause));
    }
}
