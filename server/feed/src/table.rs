//! One followed table: its live buffer, its closed buffers, and whether its changes are arriving.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use leadkey_cache::CacheTag;
use leadkey_error::{Error, Reason, Result};
use leadkey_schema::Operation;
use leadkey_store::{FeedPosition, ItemChange, ItemKey, Text};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::buffer::{ChangeBuffer, Cursor};
use super::catch_up::SecondReader;
use super::{Entry, Feeds};

/// A token names this many shards exactly. Changes in further shards may be repeated from its floor.
pub const TOKEN_MARKS: usize = 8;
/// A reader reports every second, and another takes its place within five.
const SILENCE: Duration = Duration::from_secs(10);
pub(super) const PAST_BUFFERS: usize = 4;
const PAST_KEPT: Duration = Duration::from_secs(60);

pub struct TableFeed {
    pub(super) feeds: Arc<Feeds>,
    pub(super) deployed: Text,
    table: usize,
    is_cached: bool,
    pub(super) state: watch::Sender<State>,
    past: Mutex<VecDeque<(Instant, Arc<ChangeBuffer>)>>,
    pub(super) second: SecondReader,
}

pub(super) struct State {
    pub live: Option<Arc<ChangeBuffer>>,
    /// Whether the live buffer has ever caught up with the present.
    pub current: bool,
    pub heard: Instant,
    /// The latest failure since `heard`.
    pub failure: Option<Error>,
}

impl TableFeed {
    pub(super) fn new(feeds: Arc<Feeds>, table: usize, deployed: Text) -> Arc<Self> {
        let schema = &feeds.schema;
        let cached = schema.methods.iter().filter(|method| method.cache.is_some());
        let is_cached = cached.flat_map(|method| method.operation.entities()).any(|id| schema[id].table == table);
        let state = watch::Sender::new(State { live: None, current: false, heard: Instant::now(), failure: None });
        Arc::new(Self { feeds, deployed, table, is_cached, state, past: Mutex::default(), second: Default::default() })
    }

    /// The table's name in the schema, as metrics give it.
    pub(super) fn label(&self) -> String {
        self.feeds.schema.tables[self.table].definition.name.to_string()
    }

    pub(super) fn live(&self) -> Option<Arc<ChangeBuffer>> {
        self.state.borrow().live.clone()
    }

    /// Waits until changes are arriving, and gives a cursor at the present with its position.
    pub async fn join(&self, topic: Option<&Text>, deadline: Instant) -> Result<(Cursor, FeedPosition)> {
        let is_lasting = |error: &Error| error.retry_after().is_none();
        let is_decided = |state: &State| {
            (state.current && state.heard.elapsed() < SILENCE) || state.failure.as_ref().is_some_and(is_lasting)
        };
        let in_time = timeout_at(deadline, self.state.subscribe().wait_for(is_decided)).await.is_ok();
        let state = self.state.borrow();
        match (&state.live, &state.failure) {
            (_, Some(failure)) if !in_time || is_lasting(failure) => Err(failure.clone()),
            (Some(live), _) if in_time => Ok(live.cursor_at_head(topic)),
            _ => Err(silence()),
        }
    }

    /// A stream must not look quiet when its changes are not being read.
    pub fn check_arriving(&self) -> Result<()> {
        let state = self.state.borrow();
        if state.heard.elapsed() < SILENCE { Ok(()) } else { Err(state.failure.clone().unwrap_or_else(silence)) }
    }

    /// A cursor in a buffer that is in memory, if one continues from `position`.
    pub fn cursor(&self, topic: Option<&Text>, position: &FeedPosition) -> Option<Cursor> {
        let on_live = self.live().and_then(|live| live.cursor(topic, position));
        on_live.or_else(|| self.past.lock().iter().rev().find_map(|(_, buffer)| buffer.cursor(topic, position)))
    }

    /// Closes a buffer, and keeps it for a while for the streams that have yet to read it.
    pub(super) fn archive(&self, buffer: Arc<ChangeBuffer>) {
        buffer.close();
        self.past.lock().push_back((Instant::now(), buffer));
        self.forget_old_buffers();
    }

    pub(super) fn forget_old_buffers(&self) {
        let (most, mut past) = (self.feeds.buffer_bytes(), self.past.lock());
        while let Some((archived, oldest)) = past.front() {
            let bytes: usize = past.iter().map(|(_, buffer)| buffer.bytes()).sum();
            if archived.elapsed() < PAST_KEPT && past.len() <= PAST_BUFFERS && (bytes <= most || past.len() == 1) {
                break;
            }
            oldest.erase();
            past.pop_front();
        }
    }

    /// A stream that nobody reads can outlast its feed, and must not hold the feed's memory.
    pub(super) fn erase(&self) {
        self.past.lock().drain(..).map(|(_, buffer)| buffer).chain(self.live()).for_each(|buffer| buffer.erase());
    }

    /// Adds the changes between two positions to a buffer whose head includes the first. With `live`, what they touch
    /// leaves the cache before any stream can learn of them.
    pub(super) fn append(
        &self,
        buffer: &ChangeBuffer,
        [from, to]: [&FeedPosition; 2],
        mut changes: Vec<ItemChange>,
        live: bool,
    ) {
        let (schema, mut head) = (&self.feeds.schema, buffer.head());
        // Drop repeats only after a change of reader. At other times a record that arrives late must be kept.
        if !from.includes(&head) {
            changes.retain(|change| !head.covers(&change.mark));
        }
        let watched = Vec::from_iter(schema.methods.iter().flat_map(|method| match &method.operation {
            Operation::Watch(_) => method.operation.entities(),
            _ => Vec::new(),
        }));
        let mut entries = Vec::new();
        for change in changes {
            head.pass(change.mark);
            let key = if live && self.is_cached { change.new.as_ref().or(change.old.as_ref()) } else { None };
            let key = key.map(|item| schema.tables[self.table].definition.key.of(item));
            let entry = Entry::new(schema, self.table, change, head.shortened(TOKEN_MARKS));
            if let Some(key) = key {
                self.invalidate(&ItemKey { table: self.deployed.clone(), key }, &entry);
            }
            if entry.images.iter().flatten().any(|image| watched.contains(&image.entity)) {
                entries.push(Arc::new(entry));
            }
        }
        head.merge(to);
        buffer.append(entries, head, if live { self.feeds.buffer_bytes() } else { usize::MAX });
    }

    fn invalidate(&self, key: &ItemKey, entry: &Entry) {
        let schema = &self.feeds.schema;
        let table = &schema.tables[self.table].definition;
        let images = entry.images.iter().flatten();
        let of_indexes = images.flat_map(|it| CacheTag::of_indexes(&key.table, &schema[it.entity], it.owner()));
        for (tag, hold) in CacheTag::of_item(table, key).chain(of_indexes) {
            self.feeds.cache.invalidate_here(tag, hold);
        }
    }
}

fn silence() -> Error {
    unavailable("the table's changes are not arriving")
}

pub(super) fn unavailable(message: &str) -> Error {
    Error::new(Reason::BackendUnavailable, message).with_retry_after(Duration::from_secs(1))
}

/// What a caller is told. The backend's own words go to the log.
pub(super) fn refusal(error: &leadkey_store::Error) -> Error {
    use leadkey_store::Error::{Failed, Invalid, NoSuchTable};
    match error {
        Failed(_) | Invalid(_) | NoSuchTable(_) => {
            Error::new(Reason::BackendUnavailable, "the table's changes cannot be read; the sidecar's log says why")
        }
        _ => unavailable("the backend is not answering for the table's changes"),
    }
}
