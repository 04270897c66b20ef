//! A stretch of a table's changes in bounded memory. Streams keep no queue: each has a seat here, and reads on from it.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;
use leadkey_store::{FeedPosition, Text};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::Entry;

/// Bounds the time for which a stream holds the lock.
const ENTRIES_AT_ONCE: usize = 128;

pub struct Tape(Mutex<Reel>);

struct Reel {
    /// The tape has every change that `head` covers and this does not.
    start: FeedPosition,
    head: FeedPosition,
    /// Every entry, which is the lane of cross-tenant streams.
    all: Lane,
    /// By tenant, so that a change wakes only that tenant's streams, and they read only that tenant's changes.
    lanes: HashMap<Text, Lane>,
    /// Of the next entry.
    number: u64,
    bytes: usize,
    closed: bool,
}

#[derive(Default)]
struct Lane {
    entries: VecDeque<(u64, Arc<Entry>)>,
    /// A seat before this has missed an entry.
    whole_from: u64,
    /// While the lane has seats.
    wake: Option<watch::Sender<()>>,
}

pub struct Seat {
    tape: Arc<Tape>,
    lane: Option<Text>,
    /// Of the next entry to take.
    pub number: u64,
    woken: watch::Receiver<()>,
}

pub enum Next {
    Entries(Vec<(u64, Arc<Entry>)>),
    Nothing,
    /// Entries were dropped before they were taken.
    Missed,
    /// The tape is closed, and has been read up to here.
    End(FeedPosition),
}

impl Tape {
    pub fn new(start: FeedPosition) -> Arc<Self> {
        let (head, all, lanes) = (start.clone(), Lane::default(), HashMap::default());
        Arc::new(Self(Mutex::new(Reel { start, head, all, lanes, number: 0, bytes: 0, closed: false })))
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

    /// Makes room first, so that the newest entries stay however large they are.
    pub fn append(&self, entries: Vec<Arc<Entry>>, head: FeedPosition, max_bytes: usize) {
        let reel = &mut *self.0.lock();
        let added: usize = entries.iter().map(|entry| entry.weight()).sum();
        if added > 0 {
            reel.shrink_to(max_bytes.saturating_sub(added));
            reel.all.wake();
        }
        let first = reel.number;
        for entry in entries {
            for name in entry.lanes() {
                let lane = reel.lanes.entry(name.into()).or_default();
                if lane.entries.back().is_none_or(|(last, _)| *last < first) {
                    lane.wake();
                }
                lane.entries.push_back((reel.number, entry.clone()));
            }
            reel.all.entries.push_back((reel.number, entry));
            reel.number += 1;
        }
        (reel.bytes, reel.head) = (reel.bytes + added, head);
    }

    /// Nothing more will be appended.
    pub fn close(&self) {
        let reel = &mut *self.0.lock();
        reel.closed = true;
        reel.lanes.values().chain([&reel.all]).for_each(Lane::wake);
    }

    /// Frees the entries, though streams may still have seats.
    pub fn erase(&self) {
        self.0.lock().shrink_to(0);
    }

    /// A seat for a stream at `position`. `None` for the lane is every tenant's changes.
    pub fn seat(self: &Arc<Self>, lane: Option<&Text>, position: &FeedPosition) -> Option<Seat> {
        let reel = &mut *self.0.lock();
        let oldest = reel.all.entries.front().map_or(reel.number, |(number, _)| *number);
        reel.continues(position).then(|| self.seat_at(reel, lane, oldest))
    }

    /// A seat for a stream that wants only what is still to come, and its position.
    pub fn seat_at_head(self: &Arc<Self>, lane: Option<&Text>) -> (Seat, FeedPosition) {
        let reel = &mut *self.0.lock();
        (self.seat_at(reel, lane, reel.number), reel.head.clone())
    }

    fn seat_at(self: &Arc<Self>, reel: &mut Reel, name: Option<&Text>, number: u64) -> Seat {
        let lane = match name {
            Some(name) => reel.lanes.entry(name.clone()).or_default(),
            None => &mut reel.all,
        };
        Seat { tape: self.clone(), lane: name.cloned(), number, woken: lane.wake.get_or_insert_default().subscribe() }
    }
}

impl Reel {
    fn continues(&self, position: &FeedPosition) -> bool {
        position.includes(&self.start) && !(self.closed && position.includes(&self.head))
    }

    fn shrink_to(&mut self, bytes: usize) {
        while self.bytes > bytes
            && let Some((number, entry)) = self.all.entries.pop_front()
        {
            self.bytes -= entry.weight();
            self.all.whole_from = number + 1;
            self.start.raise(entry.position.floor);
            self.start.pass(entry.mark);
            for name in entry.lanes() {
                let Some(lane) = self.lanes.get_mut(name) else { continue };
                lane.entries.pop_front();
                lane.whole_from = number + 1;
                if lane.entries.len() < lane.entries.capacity() / 4 {
                    lane.entries.shrink_to_fit();
                }
                if lane.entries.is_empty() && lane.wake.is_none() {
                    self.lanes.remove(name);
                }
            }
        }
    }

    fn lane(&self, name: Option<&Text>) -> &Lane {
        name.and_then(|name| self.lanes.get(name)).unwrap_or(&self.all)
    }
}

impl Lane {
    fn wake(&self) {
        self.wake.iter().for_each(|wake| wake.send_replace(()));
    }
}

impl Seat {
    /// What is ahead of the seat, which does not move.
    pub fn look(&mut self) -> Next {
        let reel = self.tape.0.lock();
        self.woken.mark_unchanged();
        let lane = reel.lane(self.lane.as_ref());
        let first = lane.entries.partition_point(|(number, _)| *number < self.number);
        if self.number < lane.whole_from {
            Next::Missed
        } else if first < lane.entries.len() {
            Next::Entries(lane.entries.range(first..).take(ENTRIES_AT_ONCE).cloned().collect())
        } else if reel.closed {
            Next::End(reel.head.clone())
        } else {
            Next::Nothing
        }
    }

    /// The tape's head, if nothing is ahead of the seat. A quiet stream's position moves by this alone.
    pub fn head(&self) -> Option<FeedPosition> {
        let reel = self.tape.0.lock();
        let lane = reel.lane(self.lane.as_ref());
        let has_all = self.number >= lane.whole_from && lane.entries.back().is_none_or(|(last, _)| *last < self.number);
        has_all.then(|| reel.head.clone())
    }

    pub fn is_live(&self) -> bool {
        !self.tape.0.lock().closed
    }

    /// Waits until there may be more to see.
    pub async fn woken(&mut self) {
        // The sender lasts as long as the lane has a seat.
        self.woken.changed().await.ok();
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut reel = self.tape.0.lock();
        // Under the lock, so that of two seats that go together one sees that it is the last.
        self.woken = watch::channel(()).1;
        let Some((name, lane)) = self.lane.as_ref().and_then(|name| Some((name, reel.lanes.get_mut(name)?))) else {
            return;
        };
        if lane.wake.take_if(|wake| wake.is_closed()).is_some() && lane.entries.is_empty() {
            reel.lanes.remove(name);
        }
    }
}
