//! The write path: bind, plan, commit, invalidate and respond.
//!
//! A write is first planned *blind*, as conditions and updates that the store evaluates. Where that is impossible
//! the item is read, and the plan is computed from it and conditioned on the values that it used. A failed
//! condition returns the item, so planning again either explains the failure or gives a plan that fits.

mod apply;
mod batch;
mod cost;
mod draft;
mod edits;
mod effects;
mod indexes;
mod instance;
pub mod maintenance;
mod packing;
mod plan;
mod receipt;
mod step;
mod transaction;
mod unique;

use std::sync::Arc;

use bytes::Bytes;
use leadkey_blobs::off_thread;
use leadkey_error::{Error, Reason, Result};
use leadkey_schema::{Operation, Writes};
use leadkey_store::{Text, Value};
use tokio::time::timeout_at;

use self::effects::Effects;
use self::instance::Instance;
use self::receipt::Receipts;
use self::transaction::Transaction;
use crate::call::{Call, Reply};
use crate::context::Context;
use crate::handle::Handle;
use crate::session;

pub(crate) async fn write(context: Context, call: &Call<'_>) -> Reply {
    let shared = Arc::new((context, Effects::default()));
    let (running, idempotency_key) = (shared.clone(), call.idempotency_key.map(Text::from));
    let (context, effects) = &*shared;
    let request_bytes = call.body.len();
    let task = (context.services.parts.writes)
        .spawn(async move { run(&running, idempotency_key, request_bytes).await.map(Bytes::from) });
    let result = match timeout_at(context.deadline, task).await {
        Ok(Ok(result)) => result,
        _ => Err(effects.abandon(context)),
    };
    context.billed(Reply { session: effects.may_have_written().then(|| session::issue(context)), ..result.into() })
}

async fn run(call: &Arc<(Context, Effects)>, idempotency_key: Option<Text>, request_bytes: usize) -> Result<Vec<u8>> {
    let (context, effects) = &**call;
    let Operation::Write(writes) = &context.method().operation else {
        return Err(Error::new(Reason::BadRequest, "the method is not a write"));
    };
    let validate_only = context.permit.given(writes.validate_only.as_ref()) == Some(&Value::Bool(true));
    let mut receipts = None;
    if !validate_only && let Some(key) = receipt::check_key(writes, idempotency_key.as_deref())? {
        let hashed = call.clone();
        let request = Box::pin(off_thread(request_bytes, move || receipt::request_digest(&hashed.0))).await;
        receipts = Some(Receipts::new(context, writes, key, request));
    }
    let instances = Instance::all(context, writes)?;
    let job = Job { context, effects, writes, receipts, validate_only };
    if writes.independent {
        return Box::pin(batch::run(&job, &instances)).await;
    }
    let handle = Handle::open(context).await?;
    Transaction::new(&job, &handle, &instances, None)?.run().await
}

/// What the transactions of one call share.
struct Job<'a> {
    context: &'a Context,
    effects: &'a Effects,
    writes: &'a Writes,
    receipts: Option<Receipts>,
    validate_only: bool,
}

fn outcome_unknown() -> Error {
    let message = "the write may or may not have been applied; repeating it with its idempotency key is safe, and otherwise read the item to find out";
    Error::new(Reason::OutcomeUnknown, message)
}
