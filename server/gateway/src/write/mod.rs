//! The write path. The planner says what a write means; this reads, commits, invalidates and responds for it.

mod batch;
mod cost;
mod effects;
mod executor;
mod ids;
mod packing;
mod prepare;
mod receipt;

use std::sync::Arc;

use bytes::Bytes;
use leadkey_blobs::off_thread;
use leadkey_error::{Error, Reason, Result};
use leadkey_planner::Instance;
use leadkey_planner::receipt::Receipts;
use leadkey_schema::Operation;
use leadkey_store::{Text, Value};
use tokio::time::timeout_at;

use self::effects::Effects;
use self::executor::Executor;
use self::ids::Random;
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
        let request = Box::pin(off_thread(request_bytes, move || receipt::request_digests(&hashed.0))).await;
        receipts = Some(receipt::receipts(context, key, request));
    }
    let instances = Instance::all(&context.invocation(), &mut Random)?;
    let job = Job { context, effects, idempotency_key, receipts, validate_only };
    if writes.independent {
        return Box::pin(batch::run(&job, &instances)).await;
    }
    let handle = Handle::open(context).await?;
    Executor::new(&job, &handle, &instances, None)?.run().await
}

/// What the transactions of one call share.
struct Job<'a> {
    context: &'a Context,
    effects: &'a Effects,
    idempotency_key: Option<Text>,
    receipts: Option<Receipts>,
    validate_only: bool,
}

fn outcome_unknown() -> Error {
    let message = "the write may or may not have been applied; repeating it with its idempotency key is safe, and otherwise read the item to find out";
    Error::new(Reason::OutcomeUnknown, message)
}
