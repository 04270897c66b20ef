//! Counts and logs the items that other writers have left in a state that a read cannot show.

use std::sync::atomic::{AtomicU64, Ordering};

use leadkey_error::Error;
use leadkey_planner::guard::Standing;
use leadkey_schema::{Entity, Key, Redaction};
use leadkey_store::Item;
use leadkey_store::clock::since_1970;

use crate::context::Context;

const LINES_A_SECOND: u64 = 10;

/// Whether an item is the caller's to see.
#[inline]
pub(super) fn admits(context: &Context, entity: &Entity, standing: Standing, item: &Item) -> bool {
    if standing == Standing::Misfiled {
        static LINES: AtomicU64 = AtomicU64::new(0);
        log(&LINES, context, entity, item, "an item was passed over, since its fields do not make its key");
    }
    context.route().admits(standing)
}

/// For a record that `key` led to, and whose fields put it elsewhere.
pub(super) fn note_if_stale(context: &Context, entity: &Entity, key: &Key, item: &Item) {
    static LINES: AtomicU64 = AtomicU64::new(0);
    let meets_when = key.when.holds(&context.permit.bindings(), item).unwrap_or(true);
    if !key.is_stale(entity, context.schema().table_of(entity), item, meets_when) {
        return;
    }
    context.route().record_skipped("stale_index");
    log(
        &LINES,
        context,
        entity,
        item,
        "an item was passed over, since its index key is stale; `leadkey backfill` repairs it",
    );
}

pub(super) fn note_unreadable(context: &Context, entity: &Entity, item: &Item, error: &Error) {
    static LINES: AtomicU64 = AtomicU64::new(0);
    log(&LINES, context, entity, item, &format!("an item cannot be read: {error}"));
}

/// A list can meet thousands of these. `lines` holds the second times [`LINES_A_SECOND`], plus that second's lines.
fn log(lines: &AtomicU64, context: &Context, entity: &Entity, item: &Item, message: &str) {
    let first = since_1970().as_secs() * LINES_A_SECOND;
    let take = |taken: u64| (taken < first + LINES_A_SECOND).then(|| taken.max(first) + 1);
    if lines.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).is_ok() {
        let table = context.schema().table_of(entity);
        let key = Redaction::new(context.services.parts.schema.clone()).key(&table.name, &table.key.of(item));
        let key = serde_json::to_string(&key).unwrap_or_default();
        tracing::warn!(method = context.method().name.as_str(), entity = entity.name.as_str(), key, "{message}");
    }
}
