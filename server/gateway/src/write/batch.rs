//! `batch_write`: each write on its own, with an outcome for each.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashSet;
use futures_util::{StreamExt, stream};
use leadkey_budget::MethodBudget;
use leadkey_error::{Error, Reason, Result};
use leadkey_planner::Instance;
use leadkey_planner::receipt::{Receipts, is_in_force};
use leadkey_schema::codec::wire::write_bytes;
use leadkey_store::Error as StoreError;

use super::executor::Executor;
use super::{Job, outcome_unknown};
use crate::context::Context;
use crate::handle::Handle;
use crate::respond::check_response_size;

const AT_ONCE: usize = 16;

pub(super) async fn run(job: &Job<'_>, instances: &[Instance<'_>]) -> Result<Vec<u8>> {
    let context = job.context;
    let mut keys = HashSet::default();
    for instance in instances {
        // A key that cannot be made is that write's own outcome.
        if instance
            .candidates(&context.invocation())
            .is_ok_and(|it| it.iter().any(|address| !keys.insert(address.key().clone())))
        {
            return Err(instance.written_twice());
        }
    }
    // A tenant with no budget left is refused once. After that each write is admitted alone, so a batch overshoots
    // a budget by no more than single writes do.
    let handle = Handle::open(context).await?;
    let returned = &AtomicUsize::new(0);
    let earlier = match &job.receipts {
        Some(receipts) if is_repeat(&handle, receipts).await? => {
            Some(Box::pin(replay(job, &handle, receipts, instances, returned)).await?)
        }
        _ => None,
    };
    // Under a cap, each write has to see what the ones before it cost.
    let at_once = if handle.write_units_left().is_some() { 1 } else { AT_ONCE };
    drop(handle);
    let mut budget = context.route().budget.clone();
    if earlier.is_some() {
        budget = budget.ignoring_read_debt();
        let mut used = context.used.lock();
        used.uncapped_read = used.read;
    }
    let budget = &budget;
    let (repeats, mut outcomes) = (earlier.is_some(), earlier.unwrap_or_default());
    let done = HashSet::from_iter(outcomes.iter().map(|(part, _)| *part));
    let write = |part: usize| async move {
        let outcome = write_one(job, budget, &instances[part..=part], part, returned).await;
        (part, outcome.map_err(|refusal| in_doubt(job, refusal, repeats)))
    };
    let parts = stream::iter((0..instances.len()).filter(|part| !done.contains(part)));
    outcomes.extend(parts.map(write).buffer_unordered(at_once).collect::<Vec<_>>().await);
    outcomes.sort_by_key(|(part, _)| *part);

    let (mut response, statuses) = (Vec::new(), context.method().response.statuses.unwrap_or_default());
    for (part, outcome) in outcomes {
        write_bytes(
            statuses,
            &outcome.as_ref().err().map(crate::status::encode_status).unwrap_or_default(),
            &mut response,
        );
        match outcome {
            // Encoded fields of one message can be joined.
            Ok(items) if !items.is_empty() => response.extend(items),
            _ => keep_place(context, instances[part].at, &mut response),
        }
    }
    Ok(response)
}

/// Once the items `returned` fill a response, no further write is made.
async fn write_one(
    job: &Job<'_>,
    budget: &Arc<MethodBudget>,
    instance: &[Instance<'_>],
    part: usize,
    returned: &AtomicUsize,
) -> Result<Vec<u8>> {
    let handle = Handle::within(job.context, budget).await?;
    let mut executor = Executor::new(job, &handle, instance, Some(part))?;
    let response = match check_response_size(returned.load(Relaxed)) {
        Ok(()) => executor.run().await?,
        Err(refusal) => Box::pin(executor.refuse(refusal)).await?,
    };
    returned.fetch_add(response.len(), Relaxed);
    Ok(response)
}

/// An empty item for a write that failed or found none, so that the later ones stay in line with the request and the statuses.
fn keep_place(context: &Context, step: usize, response: &mut Vec<u8>) {
    let lists = context.method().response.outputs_of(step).filter(|output| output.repeated);
    lists.filter_map(|list| list.number).for_each(|number| write_bytes(number, &[], response));
}

/// The batch's own receipt refuses a different request under the same key before any of it is applied.
async fn is_repeat(handle: &Handle<'_>, receipts: &Receipts) -> Result<bool> {
    let call = handle.context.invocation();
    let receipt = receipts.receipt(&call, None)?;
    match handle.write(receipt.put(&call, &[], &[], &[], |_| Vec::new())).await {
        Ok(_) => Ok(false),
        Err(StoreError::ConditionFailed(failures)) => {
            let mut stored = failures.iter().flat_map(|(_, stored)| stored);
            stored.try_for_each(|stored| receipt.check_request(stored).map(drop)).map(|()| true)
        }
        Err(error) => Err(handle.refusal(error)),
    }
}

/// The outcomes of the writes that have receipts. Sending these again would spend the budget that the others need, and
/// a refusal would deny that they were applied.
async fn replay(
    job: &Job<'_>,
    handle: &Handle<'_>,
    receipts: &Receipts,
    instances: &[Instance<'_>],
    returned: &AtomicUsize,
) -> Result<Vec<(usize, Result<Vec<u8>>)>> {
    let parts = (0..instances.len())
        .map(|part| receipts.receipt(&job.context.invocation(), Some(part)))
        .collect::<Result<Vec<_>>>()?;
    let stored = handle.get_many(&Vec::from_iter(parts.iter().map(|it| &it.address)), true, false).await?;
    let mut outcomes = Vec::new();
    for (part, stored) in stored.into_iter().enumerate() {
        if let Some(stored) = stored.filter(|stored| is_in_force(stored, job.context.permit.now)) {
            let response = Executor::new(job, handle, &instances[part..=part], Some(part))?.repeat(stored).await?;
            returned.fetch_add(response.len(), Relaxed);
            outcomes.push((part, Ok(response)));
        }
    }
    Ok(outcomes)
}

/// An earlier attempt of a repeated batch may still be running, so a passing refusal cannot say "not applied". The
/// caller is told the key, which their client may have chosen.
fn in_doubt(job: &Job<'_>, refusal: Error, repeats: bool) -> Error {
    let refusal = match refusal.retry_after() {
        Some(delay) if repeats => {
            outcome_unknown().with_retry_after(delay).with_metadata("cause", refusal.reason_name())
        }
        _ => refusal,
    };
    match &job.idempotency_key {
        Some(key) if refusal.reason() == Reason::OutcomeUnknown => {
            refusal.with_metadata("idempotency_key", key.as_str())
        }
        _ => refusal,
    }
}
