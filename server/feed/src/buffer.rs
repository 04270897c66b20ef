//! A stretch of a table's changes in bounded memory. Streams keep no queue: each has a cursor here.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use leadkey_store::{FeedPosition, Text};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::Entry;

/// Bounds the time for which a stream holds the lock.
const ENTRIES_AT_ONCE: usize = 128;

/// A ring of changes, oldest first. The live buffer is appended to; a closed one is only read.
pub struct ChangeBuffer(Mutex<BufferState>);

struct BufferState {
    /// The buffer has every change after `start`, up to `head`.
    start: FeedPosition,
    head: FeedPosition,
    /// Every entry. Cross-tenant streams read this topic.
    all: Topic,
    /// By tenant, so that a change wakes only that tenant's streams, and they read only that tenant's changes.
    topics: HashMap<Text, Topic>,
    /// The number that the next entry will get.
    number: u64,
    bytes: usize,
    closed: bool,
}

/// The entries of one tenant, of shared items, or of everyone.
#[derive(Default)]
struct Topic {
    entries: VecDeque<(u64, Arc<Entry>)>,
    /// Entries with lower numbers have been dropped, so a cursor before this has missed one.
    complete_from: u64,
    /// Set while the topic has cursors.
    wake: Option<watch::Sender<()>>,
}

/// One stream's place in a buffer.
pub struct Cursor {
    buffer: Arc<ChangeBuffer>,
    topic: Option<Text>,
    /// The number of the next entry to read.
    pub number: u64,
    woken: watch::Receiver<()>,
}

pub enum Next {
    Entries(Vec<(u64, Arc<Entry>)>),
    Nothing,
    /// Entries were dropped before they were taken.
    Missed,
    /// The buffer is closed, and has been read up to here.
    End(FeedPosition),
}

impl ChangeBuffer {
    pub fn new(start: FeedPosition) -> Arc<Self> {
        let (head, all, topics) = (start.clone(), Topic::default(), HashMap::default());
        Arc::new(Self(Mutex::new(BufferState { start, head, all, topics, number: 0, bytes: 0, closed: false })))
    }

    pub fn head(&self) -> FeedPosition {
        self.0.lock().head.clone()
    }

    pub fn bytes(&self) -> usize {
        self.0.lock().bytes
    }

    /// Whether a stream at `position` can go on from here, and would get further.
    pub fn continues(&self, position: &FeedPosition) -> bool {
        self.0.lock().continues(position)
    }

    /// Drops old entries before it appends, so that the newest stay however large they are.
    pub fn append(&self, entries: Vec<Arc<Entry>>, head: FeedPosition, max_bytes: usize) {
        let state = &mut *self.0.lock();
        let added: usize = entries.iter().map(|entry| entry.weight()).sum();
        if added > 0 {
            state.shrink_to(max_bytes.saturating_sub(added));
            state.all.wake();
        }
        let first = state.number;
        for entry in entries {
            for name in entry.topics() {
                let topic = state.topics.entry(name.into()).or_default();
                if topic.entries.back().is_none_or(|(last, _)| *last < first) {
                    topic.wake();
                }
                topic.entries.push_back((state.number, entry.clone()));
            }
            state.all.entries.push_back((state.number, entry));
            state.number += 1;
        }
        (state.bytes, state.head) = (state.bytes + added, head);
    }

    /// Nothing more will be appended.
    pub fn close(&self) {
        let state = &mut *self.0.lock();
        state.closed = true;
        state.topics.values().chain([&state.all]).for_each(Topic::wake);
    }

    /// Frees the entries, though streams may still have cursors.
    pub fn erase(&self) {
        self.0.lock().shrink_to(0);
    }

    /// A cursor for a stream at `position`. With no topic, it reads every tenant's changes.
    pub fn cursor(self: &Arc<Self>, topic: Option<&Text>, position: &FeedPosition) -> Option<Cursor> {
        let state = &mut *self.0.lock();
        let oldest = state.all.entries.front().map_or(state.number, |(number, _)| *number);
        state.continues(position).then(|| self.cursor_at(state, topic, oldest))
    }

    /// A cursor for a stream that wants only what is still to come, and its position.
    pub fn cursor_at_head(self: &Arc<Self>, topic: Option<&Text>) -> (Cursor, FeedPosition) {
        let state = &mut *self.0.lock();
        (self.cursor_at(state, topic, state.number), state.head.clone())
    }

    fn cursor_at(self: &Arc<Self>, state: &mut BufferState, name: Option<&Text>, number: u64) -> Cursor {
        let topic = match name {
            Some(name) => state.topics.entry(name.clone()).or_default(),
            None => &mut state.all,
        };
        Cursor {
            buffer: self.clone(),
            topic: name.cloned(),
            number,
            woken: topic.wake.get_or_insert_default().subscribe(),
        }
    }
}

impl BufferState {
    fn continues(&self, position: &FeedPosition) -> bool {
        position.includes(&self.start) && !(self.closed && position.includes(&self.head))
    }

    fn shrink_to(&mut self, bytes: usize) {
        while self.bytes > bytes
            && let Some((number, entry)) = self.all.entries.pop_front()
        {
            self.bytes -= entry.weight();
            self.all.complete_from = number + 1;
            self.start.raise(entry.position.floor);
            self.start.pass(entry.mark);
            for name in entry.topics() {
                let Some(topic) = self.topics.get_mut(name) else { continue };
                topic.entries.pop_front();
                topic.complete_from = number + 1;
                if topic.entries.len() < topic.entries.capacity() / 4 {
                    topic.entries.shrink_to_fit();
                }
                if topic.entries.is_empty() && topic.wake.is_none() {
                    self.topics.remove(name);
                }
            }
        }
    }

    fn topic(&self, name: Option<&Text>) -> &Topic {
        name.and_then(|name| self.topics.get(name)).unwrap_or(&self.all)
    }
}

impl Topic {
    fn wake(&self) {
        self.wake.iter().for_each(|wake| wake.send_replace(()));
    }
}

impl Cursor {
    /// What comes after the cursor. This does not move it.
    pub fn peek(&mut self) -> Next {
        let state = self.buffer.0.lock();
        self.woken.mark_unchanged();
        let topic = state.topic(self.topic.as_ref());
        let first = topic.entries.partition_point(|(number, _)| *number < self.number);
        if self.number < topic.complete_from {
            Next::Missed
        } else if first < topic.entries.len() {
            Next::Entries(topic.entries.range(first..).take(ENTRIES_AT_ONCE).cloned().collect())
        } else if state.closed {
            Next::End(state.head.clone())
        } else {
            Next::Nothing
        }
    }

    /// The buffer's head, if the cursor has read all of its topic. This is how a stream with no changes advances.
    pub fn head(&self) -> Option<FeedPosition> {
        let state = self.buffer.0.lock();
        let topic = state.topic(self.topic.as_ref());
        let has_all =
            self.number >= topic.complete_from && topic.entries.back().is_none_or(|(last, _)| *last < self.number);
        has_all.then(|| state.head.clone())
    }

    pub fn is_live(&self) -> bool {
        !self.buffer.0.lock().closed
    }

    /// Waits until there may be more to see.
    pub async fn woken(&mut self) {
        // The sender lasts as long as the topic has a cursor.
        self.woken.changed().await.ok();
    }
}

impl Drop for Cursor {
    fn drop(&mut self) {
        let mut state = self.buffer.0.lock();
        // Unsubscribe under the lock, so that if two cursors are dropped at once, one sees that it is the last.
        self.woken = watch::channel(()).1;
        let Some((name, topic)) = self.topic.as_ref().and_then(|name| Some((name, state.topics.get_mut(name)?))) else {
            return;
        };
        if topic.wake.take_if(|wake| wake.is_closed()).is_some() && topic.entries.is_empty() {
            state.topics.remove(name);
        }
    }
}
