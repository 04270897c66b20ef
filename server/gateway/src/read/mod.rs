//! The read path: cache, then bind, execute and respond.

mod cached;
mod get;
mod list;
mod misfits;
mod moving;
mod page_token;
mod reservation;
mod search;
mod selection;
mod stream;

use std::collections::BTreeSet;
use std::time::Duration;

use bytes::Bytes;
use leadkey_cache::{CacheTag, CacheTags};
use leadkey_error::{Error, Reason, Result};
use leadkey_planner::guard::listed_owner;
use leadkey_schema::{Caching, Entity, Operation};
use leadkey_store::{Item, Number, Text};

use self::get::Gets;
use self::list::Listing;
use self::reservation::ResponseReservation;
use self::search::Searching;
use crate::call::{CacheStatus, Call, Freshness, Reply};
use crate::context::Context;
use crate::handle::Handle;
use crate::large::Opener;
use crate::respond::Response;
use crate::session;

pub(crate) async fn read(context: &Context, call: &Call<'_>) -> Reply {
    context.billed(try_read(context, call).await.unwrap_or_else(|refusal| Err(refusal).into()))
}

async fn try_read(context: &Context, call: &Call<'_>) -> Result<Reply> {
    let caching = context.method().cache;
    let oldest_wanted = oldest_wanted(call.cache_control.unwrap_or_default())?;
    let oldest_served = caching.map_or(Duration::ZERO, Caching::lifetime);
    let follows_a_write = call.session.is_some_and(|token| session::is_recent(context, token, oldest_served));
    match caching.zip(oldest_wanted) {
        Some((caching, oldest)) if !follows_a_write => cached::read(context, &call.body, caching, oldest).await,
        _ => {
            let bound = Bound::new(context)?;
            let may_lag = caching.is_some() && context.services.parts.cache.may_lag(&bound.tags(context));
            Ok(bound.execute(context, follows_a_write || may_lag, CacheStatus::Bypass).await.0)
        }
    }
}

/// The tightest directive of `cache-control`; `None` is `no-cache`.
fn oldest_wanted(header: &str) -> Result<Option<Duration>> {
    let directive = |directive: &str| match directive.trim().to_ascii_lowercase().as_str() {
        "no-cache" | "no-store" => Ok(None),
        other => other
            .strip_prefix("max-age=")
            .and_then(|seconds| seconds.parse().ok())
            .map(|seconds| Some(Duration::from_secs(seconds)))
            .ok_or_else(|| Error::bad_request("cache-control", "must be `no-cache`, or `max-age=N` in whole seconds")),
    };
    let mut directives = header.split(',').filter(|directive| !directive.trim().is_empty());
    directives.try_fold(Some(Duration::MAX), |oldest, text| Ok(oldest.min(directive(text)?)))
}

/// What a read of an entity from a global or vector index depends on.
fn index_tags(context: &Context, table: &str, entity: &Entity) -> impl Iterator<Item = CacheTag> {
    entity.key.forms().map(move |key| match context.method().access.cross_tenant {
        true => CacheTag::all_indexed(table, key),
        false => CacheTag::indexed(table, key, listed_owner(&context.invocation(), entity)),
    })
}

/// A read whose keys are known.
#[expect(clippy::large_enum_variant, reason = "boxing would cost every get an allocation")]
enum Bound<'a> {
    Gets(Gets<'a>),
    List(Listing<'a>),
    Search(Box<Searching<'a>>),
}

/// A response as it is built.
#[derive(Default)]
struct Answer {
    response: Response,
    /// When the first of its items expires.
    expiry: Option<Number>,
}

impl Answer {
    fn depends_on(&mut self, context: &Context, entity: &Entity, record: &Item) {
        self.expiry = self.expiry.into_iter().chain(entity.expiry(record, context.invocation().now)).min();
    }
}

impl<'a> Bound<'a> {
    fn new(context: &'a Context) -> Result<Self> {
        Ok(match &context.method().operation {
            Operation::Get(step) => Self::Gets(Gets::bind(context, std::slice::from_ref(step), false)?),
            Operation::GetTogether(steps) => Self::Gets(Gets::bind(context, steps, true)?),
            Operation::List(list) => Self::List(Listing::bind(context, list)?),
            Operation::Search(search) => Self::Search(Box::new(Searching::bind(context, search)?)),
            Operation::Write(_) | Operation::Watch(_) => {
                return Err(Error::new(Reason::BadRequest, "the method is not a read with one response"));
            }
        })
    }

    fn tags(&self, context: &Context) -> CacheTags {
        match self {
            Self::Gets(gets) => gets.tags(),
            Self::List(listing) => listing.tags(context),
            Self::Search(searching) => searching.tags(context),
        }
    }

    /// The deployed names of the tables that it reads.
    fn tables(&self) -> BTreeSet<&Text> {
        match self {
            Self::Gets(gets) => gets.tables().collect(),
            Self::List(listing) => listing.queries().map(|query| &query.table).collect(),
            Self::Search(searching) => [searching.table()].into(),
        }
    }

    /// `consistent` applies where the table or index allows it. Also gives the answer's expiry.
    async fn execute(self, context: &Context, consistent: bool, status: CacheStatus) -> (Reply, Option<Number>) {
        let (result, expiry) = match self.answer(context, consistent).await {
            Ok(answer) if answer.response.has_holes() => Box::pin(fill_holes(context, answer)).await,
            Ok(answer) => (Ok(answer.response.encoded), answer.expiry),
            Err(refusal) => (Err(refusal), None),
        };
        // The cache counts a response's length and not its capacity, so shrink one that it will keep.
        let bytes = |encoded: Vec<u8>| match status {
            CacheStatus::Miss => Bytes::from(encoded.into_boxed_slice()),
            _ => Bytes::from(encoded),
        };
        let reply = result.map(bytes).into();
        (Reply { freshness: Some(Freshness { status, age: Duration::ZERO }), ..reply }, expiry)
    }

    async fn answer(self, context: &Context, consistent: bool) -> Result<Answer> {
        let (handle, mut answer) = (Handle::open(context).await?, Answer::default());
        let reservation = ResponseReservation::take(&handle).await?;
        let outcome = match self {
            Self::Gets(gets) => gets.execute(&handle, consistent, &mut answer).await,
            // Boxed, so that a get does not carry a list's large state.
            Self::List(listing) => Box::pin(listing.execute(&handle, consistent, &mut answer)).await,
            Self::Search(searching) => Box::pin(searching.execute(&handle, &mut answer)).await,
        };
        // Learn the response's size from a success or a `NOT_FOUND`, but not from other failures.
        if outcome.as_ref().err().is_none_or(|error| error.reason() == Reason::NotFound) {
            reservation.settle(context, answer.response.encoded.len()).await?;
        }
        outcome?;
        handle.charge_large(answer.response.wanted_bytes, 0);
        Ok(answer)
    }
}

/// An object can be gone because its item has just been erased, so that counts as a loss only on a second reading.
async fn fill_holes(context: &Context, answer: Answer) -> (Result<Vec<u8>>, Option<Number>) {
    let mut opener = Opener::default();
    let result = answer.response.finish(context, &mut opener).await;
    if !opener.unreadable.take().is_some_and(|value| value.is_missing) {
        return (result, answer.expiry);
    }
    context.route().record_retry("object_missing");
    drop(context.response_memory.lock().take());
    match async { Bound::new(context)?.answer(context, true).await }.await {
        Ok(answer) => (answer.response.finish(context, &mut opener).await, answer.expiry),
        Err(refusal) => (Err(refusal), None),
    }
}
