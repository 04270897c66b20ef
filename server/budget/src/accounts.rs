//! Every account, in bounded memory.

use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use foldhash::HashMap;
use leadkey_store::Text;
use parking_lot::{Mutex, RwLock};
use tokio::time::Instant;

use super::account::{Account, Moment};

/// Enough that sweeping one holds up few tenants, and briefly.
const SHARDS: usize = 256;
/// Below this many accounts none is forgotten, which keeps their usage whole.
const ALWAYS_KEPT: usize = 20_000;
const DEFAULT_MAX_TENANTS: usize = 500_000;
const FULL_SWEEP_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct Accounts {
    shards: Box<[RwLock<Shard>]>,
    hasher: foldhash::quality::RandomState,
    tenants: AtomicUsize,
    fully_swept: Mutex<Option<Instant>>,
}

#[derive(Default)]
struct Shard {
    accounts: HashMap<Text, Arc<Account>>,
    /// Twice what the last sweep left, so that sweeping costs a constant for each new account.
    sweep_at: usize,
}

impl Accounts {
    pub fn new() -> Self {
        Self {
            shards: (0..SHARDS).map(|_| RwLock::default()).collect(),
            hasher: Default::default(),
            tenants: AtomicUsize::new(0),
            fully_swept: Mutex::new(None),
        }
    }

    fn shard(&self, name: &str) -> &RwLock<Shard> {
        &self.shards[self.hasher.hash_one(name) as usize % SHARDS]
    }

    pub fn find(&self, name: &str) -> Option<Arc<Account>> {
        self.shard(name).read().accounts.get(name).cloned()
    }

    /// `None` where the account is new and `max_tenants` others cannot be forgotten.
    pub fn find_or_admit(&self, name: &str, moment: &Moment) -> Option<Arc<Account>> {
        self.find(name).or_else(|| self.make_room(moment).then(|| self.open(name, moment)))
    }

    /// The account, whatever the number of tenants.
    pub fn open(&self, name: &str, moment: &Moment) -> Arc<Account> {
        let mut shard = self.shard(name).write();
        if shard.accounts.len() >= shard.sweep_at && self.tenants() >= ALWAYS_KEPT {
            self.sweep(&mut shard, moment);
        }
        let account = shard.accounts.entry(name.into()).or_insert_with(|| {
            let account = Account::new(name.into(), moment);
            self.tenants.fetch_add(account.shared_name().is_none().into(), Ordering::Relaxed);
            Arc::new(account)
        });
        account.clone()
    }

    pub fn tenants(&self) -> usize {
        self.tenants.load(Ordering::Relaxed)
    }

    pub fn all(&self) -> impl Iterator<Item = Arc<Account>> {
        self.shards.iter().flat_map(|shard| shard.read().accounts.values().cloned().collect::<Vec<_>>())
    }

    fn make_room(&self, moment: &Moment) -> bool {
        let has_capacity = || self.tenants() < moment.rules.settings.max_tenants.unwrap_or(DEFAULT_MAX_TENANTS);
        if !has_capacity()
            && let Some(mut swept) = self.fully_swept.try_lock()
            && swept.is_none_or(|last| moment.now >= last + FULL_SWEEP_INTERVAL)
        {
            *swept = Some(moment.now);
            self.shards.iter().for_each(|shard| self.sweep(&mut shard.write(), moment));
        }
        has_capacity()
    }

    fn sweep(&self, shard: &mut Shard, moment: &Moment) {
        let before = shard.accounts.len();
        // With the shard locked, nobody can take a new reference to an account that has no other.
        shard.accounts.retain(|_, account| {
            Arc::strong_count(account) > 1 || account.shared_name().is_some() || !account.lock(moment).is_forgettable()
        });
        shard.sweep_at = (shard.accounts.len() * 2).max(ALWAYS_KEPT / SHARDS);
        self.tenants.fetch_sub(before - shard.accounts.len(), Ordering::Relaxed);
    }
}

/// The accounts that have changed since a background task last looked, so that it need not scan them all.
pub(super) struct Watchlist {
    /// Which of [`Account::listed`] is this list's.
    slot: usize,
    watched: AtomicBool,
    accounts: Mutex<Vec<Arc<Account>>>,
}

impl Watchlist {
    pub fn new(slot: usize) -> Self {
        Self { slot, watched: AtomicBool::new(false), accounts: Mutex::default() }
    }

    pub fn watch(&self) {
        self.watched.store(true, Ordering::Relaxed);
    }

    pub fn note(&self, account: &Arc<Account>) {
        if self.watched.load(Ordering::Relaxed) && !account.listed[self.slot].swap(true, Ordering::AcqRel) {
            self.accounts.lock().push(account.clone());
        }
    }

    pub fn take(&self) -> Vec<Arc<Account>> {
        let accounts = std::mem::take(&mut *self.accounts.lock());
        accounts.iter().for_each(|account| account.listed[self.slot].store(false, Ordering::Release));
        accounts
    }
}
