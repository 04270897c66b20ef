//! Concurrent misses of one key share one read.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use super::Entry;

#[derive(Default)]
pub(super) struct Flights(Mutex<HashMap<Arc<[u8]>, Flight>>);

struct Flight {
    began: Instant,
    receiver: Receiver,
}

/// Closes without a value if the leader goes away.
pub type Receiver = watch::Receiver<Option<Arc<Entry>>>;

pub enum FlightRole<'a> {
    Lead(Leader<'a>),
    Follow(Receiver),
}

/// The duty to make the read. Dropping it frees the followers to try for themselves.
pub struct Leader<'a> {
    flights: &'a Flights,
    pub(super) key: Arc<[u8]>,
    pub began: Instant,
    pub(super) announce: watch::Sender<Option<Arc<Entry>>>,
}

impl Flights {
    /// Follows the read in flight if `may_follow` accepts when it began, and otherwise takes its place.
    pub fn join(&self, key: &[u8], may_follow: impl FnOnce(Instant) -> bool) -> FlightRole<'_> {
        let mut flights = self.0.lock();
        if let Some(flight) = flights.get(key).filter(|flight| may_follow(flight.began)) {
            return FlightRole::Follow(flight.receiver.clone());
        }
        let (key, began, (announce, receiver)) = (Arc::<[u8]>::from(key), Instant::now(), watch::channel(None));
        flights.insert(key.clone(), Flight { began, receiver });
        FlightRole::Lead(Leader { flights: self, key, began, announce })
    }
}

impl Drop for Leader<'_> {
    fn drop(&mut self) {
        let mut flights = self.flights.0.lock();
        if flights.get(&self.key).is_some_and(|flight| flight.receiver.same_channel(&self.announce.subscribe())) {
            flights.remove(&self.key);
        }
    }
}
