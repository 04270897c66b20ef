//! Reads through the cache.

use std::time::Duration;

use leadkey_schema::Caching;
use smallvec::SmallVec;
use tokio::time::{Instant, timeout_at};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Bound;
use crate::cache::{Entry, Role, Scope, Scopes};
use crate::permit::{Permit, canonical};
use crate::{Error, Freshness, Reason, Reply, Result, Source};

/// `oldest_wanted` is the caller's own bound on age.
pub(super) async fn read(permit: &Permit, request: &[u8], caching: Caching, oldest_wanted: Duration) -> Result<Reply> {
    let (cache, key) = (&permit.gateway.parts.cache, key(permit, request));
    if let Some(entry) = cache.find(&key, caching.max_age.min(oldest_wanted), permit.now) {
        return Ok(served(&entry, Source::Hit));
    }
    // Boxed, so that a hit does not carry the state of a read.
    let reply = Box::pin(fill(permit, &key, caching, oldest_wanted)).await?;
    // A backend that stalls also fills the lines in which reads wait.
    let backend_failed = reply.result.as_ref().is_err_and(|error| {
        matches!(error.reason(), Reason::BackendUnavailable | Reason::Throttled | Reason::Overloaded)
    });
    let oldest = caching.lifetime().min(oldest_wanted);
    Ok(match backend_failed.then(|| cache.find(&key, oldest, crate::permit::now())).flatten() {
        Some(entry) => served(&entry, Source::Stale),
        None => reply,
    })
}

async fn fill(permit: &Permit, key: &[u8], caching: Caching, oldest_wanted: Duration) -> Result<Reply> {
    let (cache, max_age) = (&permit.gateway.parts.cache, caching.max_age.min(oldest_wanted));
    let bound = Bound::new(permit)?;
    let mut scopes = bound.scopes(permit);
    follow_changes(permit, &bound, caching, &mut scopes);
    let leader = loop {
        let mut landing = match cache.join(key, &scopes, max_age) {
            Role::Lead(leader) => break leader,
            Role::Follow(landing) => landing,
        };
        match timeout_at(permit.deadline, landing.wait_for(Option::is_some)).await {
            Ok(Ok(landed)) => match landed.as_ref() {
                Some(entry) if entry.is_unexpired(permit.now) && entry.began.elapsed() < max_age => {
                    return Ok(served(entry, Source::Hit));
                }
                // Too slow a read to share: this caller makes its own.
                _ => {}
            },
            Ok(Err(_leader_left)) => continue,
            Err(_) => {
                return Ok(Err(Error::new(Reason::BackendUnavailable, "the backend did not answer in time")).into());
            }
        }
        if let Role::Lead(leader) = cache.join(key, &scopes, Duration::ZERO) {
            break leader;
        }
    };
    // Another read may have landed between the miss and now.
    if let Some(entry) = cache.find(key, max_age, permit.now) {
        return Ok(served(&entry, Source::Hit));
    }
    let (reply, expiry) = bound.execute(permit, cache.may_lag(&scopes), Source::Miss).await;
    // A failure from this caller's own deadline is not the followers'.
    if reply.result.is_ok() || Instant::now() < permit.deadline {
        let entry = Entry {
            result: reply.result.clone(),
            began: leader.began,
            scopes,
            expiry,
            lifetime: caching.lifetime(),
            tenant_hash: xxh3_64_with_seed(permit.tenant().unwrap_or_default().as_bytes(), 0),
        };
        cache.land(leader, entry);
    }
    Ok(reply)
}

/// With `feed.invalidate_cache`, has the changes of the answer's tables read for as long as it can be served.
fn follow_changes(permit: &Permit, bound: &Bound<'_>, caching: Caching, scopes: &mut Scopes) {
    let Some(feeds) = permit.gateway.feeds.as_ref().filter(|it| it.source.settings.invalidate_cache) else { return };
    let (schema, names) = (permit.schema(), &permit.gateway.parts.tables);
    for deployed in bound.tables() {
        if let Some(table) = schema.tables.iter().position(|it| it.definition.name == names.logical(deployed)) {
            feeds.follow(table, deployed, caching.lifetime());
            scopes.push(Scope::table(deployed));
        }
    }
}

fn served(entry: &Entry, source: Source) -> Reply {
    Reply { freshness: Some(Freshness { source, age: entry.began.elapsed() }), ..entry.result.clone().into() }
}

/// All that the response's bytes depend on. Parts of varying length carry it, so that no two keys run together.
fn key(permit: &Permit, request: &[u8]) -> SmallVec<[u8; 192]> {
    let tenant = permit.tenant().unwrap_or_default().as_bytes();
    let claims = if permit.method().claims.is_empty() { Vec::new() } else { canonical(&permit.claims()) };
    let mut key = SmallVec::new();
    key.push(permit.caller.acting.into());
    key.extend_from_slice(&permit.scopes.0.to_le_bytes());
    for number in [permit.gateway.generation as usize, permit.id.0, tenant.len(), claims.len()] {
        key.extend_from_slice(&(number as u32).to_le_bytes());
    }
    [tenant, &claims, request].into_iter().for_each(|part| key.extend_from_slice(part));
    key
}
