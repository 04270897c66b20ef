//! The simulation's lag, conflicts and lost replies. Its throughput limits are with the partitions.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use leadkey_store::{Error, ItemKey, Result};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::Simulation;
use crate::view::View;

/// Which copy of the data answers a read.
#[derive(Clone, Copy)]
pub enum Replica {
    Leader,
    Any,
    GlobalIndex,
}

pub struct Simulator {
    settings: Simulation,
    state: Mutex<State>,
}

struct State {
    random: fastrand::Rng,
    /// Each view with the time at which a write was about to replace it, oldest first.
    past: VecDeque<(Instant, Arc<View>)>,
    /// The items of running transactions, with their tokens.
    held: HashMap<ItemKey, String>,
}

impl Simulator {
    pub fn new(settings: &Simulation) -> Self {
        let state =
            State { random: fastrand::Rng::with_seed(settings.seed), past: VecDeque::new(), held: HashMap::default() };
        Self { settings: settings.clone(), state: Mutex::new(state) }
    }

    /// An older view, where the replica that the read reaches is behind.
    pub fn lagging(&self, replica: Replica) -> Option<Arc<View>> {
        let mut state = self.state.lock();
        let most = match replica {
            Replica::GlobalIndex => self.settings.index_lag,
            Replica::Any if state.random.u8(0..3) == 0 => self.settings.replica_lag,
            Replica::Any | Replica::Leader => return None,
        };
        let (lag, now) = (most.mul_f64(state.random.f64()), Instant::now());
        let position = state.past.partition_point(|(replaced, _)| now - *replaced >= lag);
        state.past.get(position).map(|(_, view)| view.clone())
    }

    pub fn check_not_held<'a>(&self, mut items: impl Iterator<Item = &'a ItemKey>) -> Result<()> {
        let state = self.state.lock();
        if items.any(|item| state.held.contains_key(item)) { Err(Error::Conflict) } else { Ok(()) }
    }

    /// Holds a transaction's items for as long as one takes, and until the guard is dropped.
    pub async fn hold<'a>(&'a self, items: Vec<&'a ItemKey>, token: &str) -> Result<Hold<'a>> {
        {
            let held = &mut self.state.lock().held;
            match items.iter().find_map(|item| held.get(*item)) {
                Some(holder) if holder == token => {
                    return Err(Error::Unknown("the transaction is still running".into()));
                }
                Some(_) => return Err(Error::Conflict),
                None => held.extend(items.iter().map(|item| ((*item).clone(), token.into()))),
            }
        }
        let hold = Hold { simulator: self, items };
        if !self.settings.transaction_time.is_zero() {
            tokio::time::sleep(self.settings.transaction_time).await;
        }
        Ok(hold)
    }

    /// Runs a write that is about to replace `current`, unless it is lost on the way there or back.
    pub async fn write<T>(&self, current: Arc<View>, write: impl Future<Output = Result<T>>) -> Result<T> {
        let (lost, arrives) = {
            let mut state = self.state.lock();
            let now = Instant::now();
            let kept = self.settings.index_lag.max(self.settings.replica_lag).max(Duration::from_nanos(1));
            while state.past.pop_front_if(|(replaced, _)| now - *replaced >= kept).is_some() {}
            state.past.push_back((now, current));
            (state.random.f64() < self.settings.lost_replies, state.random.bool())
        };
        if !lost {
            return write.await;
        }
        if arrives {
            drop(write.await);
        }
        Err(Error::Unknown("the simulation lost the reply".into()))
    }

    pub fn forget_the_past(&self) {
        self.state.lock().past.clear();
    }
}

pub struct Hold<'a> {
    simulator: &'a Simulator,
    items: Vec<&'a ItemKey>,
}

impl Drop for Hold<'_> {
    fn drop(&mut self) {
        let held = &mut self.simulator.state.lock().held;
        self.items.iter().for_each(|item| drop(held.remove(*item)));
    }
}
