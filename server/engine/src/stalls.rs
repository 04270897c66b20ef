//! Decides whether a read may run on the caller's thread.
//!
//! A read from memory takes less time than handing it to another thread, and fjall cannot say beforehand which
//! reads those are. So reads run in place until one waits for the disk, and then on the blocking pool until none
//! has for a while.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

/// A read that is quicker than this has stalled nothing, wherever its bytes came from.
const SLOW: Duration = Duration::from_micros(150);
/// Short, because a read on the pool costs several in place, and stalls that go on keep extending it.
const CAUTION: Duration = Duration::from_millis(100);

pub struct Stalls {
    opened: Instant,
    /// Milliseconds after `opened`; zero while reads run in place.
    cautious_until: AtomicU64,
}

impl Stalls {
    pub fn new() -> Self {
        Self { opened: Instant::now(), cautious_until: AtomicU64::new(0) }
    }

    pub fn are_likely(&self) -> bool {
        let until = self.cautious_until.load(Relaxed);
        // A failed exchange means that another stall has just moved the time on.
        until != 0
            && (self.opened.elapsed().as_millis() < until.into()
                || self.cautious_until.compare_exchange(until, 0, Relaxed, Relaxed).is_err())
    }

    pub fn watch<T>(&self, read: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let answer = read();
        if started.elapsed() > SLOW && this_thread_read_the_disk() {
            self.cautious_until.store((self.opened.elapsed() + CAUTION).as_millis() as u64, Relaxed);
        }
        answer
    }
}

/// Since it last asked. A read is also slow when it is large or preempted. Without Linux's count, assume so.
fn this_thread_read_the_disk() -> bool {
    thread_local!(static BYTES: Cell<u64> = const { Cell::new(0) });
    let counters = std::fs::read_to_string("/proc/thread-self/io").unwrap_or_default();
    let bytes = counters.lines().find_map(|line| line.strip_prefix("read_bytes: ")?.parse().ok());
    bytes.is_none_or(|bytes| BYTES.replace(bytes) != bytes)
}
