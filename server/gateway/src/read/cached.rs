//! Reads through the cache.

use std::time::Duration;

use leadkey_cache::{CacheTag, CacheTags, Entry, FlightRole};
use leadkey_error::{Error, Reason, Result};
use leadkey_planner::digest::canonical;
use leadkey_schema::Caching;
use smallvec::SmallVec;
use tokio::time::{Instant, timeout_at};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Bound;
use crate::call::{CacheStatus, Freshness, Reply};
use crate::context::Context;

/// `oldest_wanted` is the caller's own bound on age.
pub(super) async fn read(
    context: &Context,
    request: &[u8],
    caching: Caching,
    oldest_wanted: Duration,
) -> Result<Reply> {
    let (cache, key) = (&context.services.parts.cache, key(context, request));
    if let Some(entry) = cache.find(&key, caching.max_age.min(oldest_wanted), context.permit.now) {
        return Ok(served(&entry, CacheStatus::Hit));
    }
    // Boxed, so that a hit does not carry the state of a read.
    let reply = Box::pin(fill(context, &key, caching, oldest_wanted)).await?;
    // A stalled backend also fills the queues in which reads wait, so `OVERLOADED` counts as its failure.
    let backend_failed = reply.result.as_ref().is_err_and(|error| {
        matches!(error.reason(), Reason::BackendUnavailable | Reason::Throttled | Reason::Overloaded)
    });
    let oldest = caching.lifetime().min(oldest_wanted);
    Ok(match backend_failed.then(|| cache.find(&key, oldest, leadkey_store::clock::now())).flatten() {
        Some(entry) => served(&entry, CacheStatus::Stale),
        None => reply,
    })
}

async fn fill(context: &Context, key: &[u8], caching: Caching, oldest_wanted: Duration) -> Result<Reply> {
    let (cache, max_age) = (&context.services.parts.cache, caching.max_age.min(oldest_wanted));
    let bound = Bound::new(context)?;
    let mut tags = bound.tags(context);
    follow_changes(context, &bound, caching, &mut tags);
    let leader = loop {
        let mut receiver = match cache.join(key, &tags, max_age) {
            FlightRole::Lead(leader) => break leader,
            FlightRole::Follow(receiver) => receiver,
        };
        match timeout_at(context.deadline, receiver.wait_for(Option::is_some)).await {
            Ok(Ok(result)) => match result.as_ref() {
                Some(entry) if entry.is_unexpired(context.permit.now) && entry.began.elapsed() < max_age => {
                    return Ok(served(entry, CacheStatus::Hit));
                }
                // The leader's result is too old for this caller, which reads for itself.
                _ => {}
            },
            Ok(Err(_leader_left)) => continue,
            Err(_) => {
                return Ok(Err(Error::new(Reason::BackendUnavailable, "the backend did not answer in time")).into());
            }
        }
        if let FlightRole::Lead(leader) = cache.join(key, &tags, Duration::ZERO) {
            break leader;
        }
    };
    // Another read may have filled the cache since the miss.
    if let Some(entry) = cache.find(key, max_age, context.permit.now) {
        return Ok(served(&entry, CacheStatus::Hit));
    }
    let (reply, expiry) = bound.execute(context, cache.may_lag(&tags), CacheStatus::Miss).await;
    // Do not give followers a failure that came from this caller's own deadline.
    if reply.result.is_ok() || Instant::now() < context.deadline {
        let entry = Entry {
            result: reply.result.clone(),
            began: leader.began,
            tags,
            expiry,
            lifetime: caching.lifetime(),
            tenant_hash: xxh3_64_with_seed(context.permit.tenant().unwrap_or_default().as_bytes(), 0),
        };
        cache.complete(leader, entry);
    }
    Ok(reply)
}

/// With `feed.invalidate_cache`, has the changes of the answer's tables read for as long as it can be served.
fn follow_changes(context: &Context, bound: &Bound<'_>, caching: Caching, tags: &mut CacheTags) {
    let Some(feeds) = context.services.feeds.as_ref().filter(|it| it.source.settings.invalidate_cache) else { return };
    let (schema, names) = (context.schema(), &context.services.parts.tables);
    for deployed in bound.tables() {
        if let Some(table) = schema.tables.iter().position(|it| it.definition.name == names.logical(deployed)) {
            feeds.follow(table, deployed, caching.lifetime());
            tags.push(CacheTag::table(deployed));
        }
    }
}

fn served(entry: &Entry, status: CacheStatus) -> Reply {
    Reply { freshness: Some(Freshness { status, age: entry.began.elapsed() }), ..entry.result.clone().into() }
}

/// All that the response's bytes depend on. Parts of varying length carry it, so that no two keys run together.
fn key(context: &Context, request: &[u8]) -> SmallVec<[u8; 192]> {
    let tenant = context.permit.tenant().unwrap_or_default().as_bytes();
    let claims = if context.method().claims.is_empty() { Vec::new() } else { canonical(&context.claims()) };
    let mut key = SmallVec::new();
    key.push(context.permit.caller.acting.into());
    key.extend_from_slice(&context.permit.scopes.0.to_le_bytes());
    for number in [context.services.generation as usize, context.permit.method_id().0, tenant.len(), claims.len()] {
        key.extend_from_slice(&(number as u32).to_le_bytes());
    }
    [tenant, &claims, request].into_iter().for_each(|part| key.extend_from_slice(part));
    key
}
