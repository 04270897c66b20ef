//! Budgets in capacity units. A call reserves an estimate, runs, and settles to what it used.

mod account;
mod accounts;
mod admission;
mod allowance;
mod history;
mod hot_keys;
mod journal;
mod method;
mod rules;
mod settings;
mod sharing;
mod spend;
mod streams;
#[cfg(test)]
mod tests;
mod ticket;
mod usage;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::time::Duration;

use account::{Account, Moment, SHARED_PREFIX, State};
use accounts::{Accounts, Watchlist};
pub use allowance::{Allowance, Allowances};
use arc_swap::ArcSwap;
pub use hot_keys::{HotKeys, HotKeysReport, Partition};
use journal::{Entry, Journal};
use leadkey_auth::random_bytes;
use leadkey_error::{Error, Reason};
use leadkey_store::Text;
pub use method::{MethodBudget, Shape};
use parking_lot::Mutex;
use rules::Rules;
pub use settings::{Amount, Prices, Settings};
pub use sharing::{ShareReport, Spent};
pub use streams::StreamSlot;
pub use ticket::Ticket;
pub use usage::Usage;

/// Capacity units by side: [`READ`], then [`WRITE`].
pub type Units = [f64; 2];
const READ: usize = 0;
const WRITE: usize = 1;

/// The most spend that a crash forgets.
const SAVE_INTERVAL: Duration = Duration::from_secs(1);

/// Every balance. A process has one, which outlives reloads of the settings and the schema.
pub struct Budgets {
    rules: ArcSwap<Rules>,
    accounts: Accounts,
    /// By [`MethodBudget::id`].
    method_names: Mutex<Vec<Text>>,
    base: PathBuf,
    journal: Mutex<Option<Journal>>,
    /// Names this sidecar's spend in the fleet's totals.
    spender: AtomicU64,
    /// How many sidecars split each rate.
    replicas: AtomicU32,
    unsaved: Watchlist,
    unshared: Watchlist,
    in_demand: Watchlist,
    /// How many each account has open.
    streams: Mutex<foldhash::HashMap<Text, u32>>,
    pub hot_keys: HotKeys,
}

impl Budgets {
    /// Paths are relative to `base`.
    pub fn new(settings: &Settings, base: &Path) -> Result<Arc<Self>, String> {
        let budgets = Arc::new(Self {
            rules: ArcSwap::from_pointee(Rules::new(settings, 0)?),
            accounts: Accounts::new(),
            method_names: Mutex::default(),
            base: base.into(),
            journal: Mutex::default(),
            spender: u64::from_le_bytes(random_bytes()).into(),
            replicas: 1.into(),
            unsaved: Watchlist::new(0),
            unshared: Watchlist::new(1),
            in_demand: Watchlist::new(2),
            streams: Mutex::default(),
            hot_keys: HotKeys::default(),
        });
        budgets.open_journal(settings)?;
        Ok(budgets)
    }

    /// Changes the limits and keeps every debt and all spend. After an error nothing has changed.
    pub fn reload(self: &Arc<Self>, settings: &Settings) -> Result<(), String> {
        let running = self.rules.load_full();
        let rules = Rules::new(settings, running.generation + 1)?;
        if self.journal.lock().is_some() && settings.state_file != running.settings.state_file {
            return Err("budget.state_file changes only with a restart".into());
        }
        self.open_journal(settings)?;
        self.rules.store(Arc::new(rules));
        // What a tenant has spent so far counts toward a cap that is new.
        if settings.has_caps() {
            self.accounts.all().for_each(|account| self.unsaved.note(&account));
        }
        Ok(())
    }

    pub fn for_method(self: &Arc<Self>, shape: Shape) -> Arc<MethodBudget> {
        let mut names = self.method_names.lock();
        let id = names.iter().position(|name| *name == shape.method).unwrap_or_else(|| {
            names.push(shape.method.clone());
            names.len() - 1
        });
        drop(names);
        Arc::new(MethodBudget::new(self.clone(), id as u32, shape))
    }

    /// Puts spend toward caps on disk. A thread does this each second; call it once more before the process ends.
    pub fn save(&self) {
        if let Some(Err(error)) = self.journal.lock().as_mut().map(|journal| self.save_to(journal)) {
            metrics::counter!("leadkey_budget_save_failures_total").increment(1);
            tracing::error!(%error, "cannot write budget.state_file; a restart now would forget recent spend");
        }
    }

    fn save_to(&self, journal: &mut Journal) -> std::io::Result<()> {
        let rules = self.rules.load_full();
        let moment = self.moment(&rules);
        let entry = |account: Arc<Account>| {
            let state = account.lock(&moment);
            state.keeps_spend.then(|| Entry {
                account: account.name.clone(),
                spend: state.spend,
                tier: state.tier.clone(),
            })
        };
        let changed: Vec<_> = self.unsaved.take().into_iter().filter_map(entry).collect();
        journal.save(&changed, || self.accounts.all().filter_map(entry).collect())
    }

    fn open_journal(self: &Arc<Self>, settings: &Settings) -> Result<(), String> {
        let mut slot = self.journal.lock();
        if slot.is_some() || !settings.has_caps() {
            return Ok(());
        }
        let path = self.base.join(settings.state_file.as_deref().unwrap_or("leadkey-spend.jsonl".as_ref()));
        let explain = |why: String| format!("budget.state_file {}: {why}", path.display());
        let (mut journal, saved) = Journal::open(&path, self.spender.load(Ordering::Relaxed)).map_err(explain)?;
        let rules = self.rules.load_full();
        let moment = self.moment(&rules);
        for (name, Entry { spend, tier, .. }) in saved {
            let account = self.accounts.open(&name, &moment);
            let mut state = account.lock(&moment);
            state.hear_tier(&tier, &name, &rules);
            state.restore(spend);
        }
        self.save_to(&mut journal).map_err(|error| explain(format!("cannot write it: {error}")))?;

        let budgets = Arc::downgrade(self);
        let keep_saving = move || {
            std::thread::sleep(SAVE_INTERVAL);
            while budgets.upgrade().map(|budgets| budgets.save()).is_some() {
                std::thread::sleep(SAVE_INTERVAL);
            }
        };
        std::thread::Builder::new().name("spend".into()).spawn(keep_saving).map_err(|it| explain(it.to_string()))?;
        self.spender.store(journal.spender(), Ordering::Relaxed);
        self.unsaved.watch();
        *slot = Some(journal);
        Ok(())
    }

    fn moment<'a>(&self, rules: &'a Rules) -> Moment<'a> {
        Moment { rules, replicas: self.replicas.load(Ordering::Relaxed), now: tokio::time::Instant::now() }
    }

    fn shared_account(&self, name: &str) -> Arc<Account> {
        self.accounts.open(&format!("{SHARED_PREFIX}{name}"), &self.moment(&self.rules.load()))
    }

    fn note_spend(&self, account: &Arc<Account>, state: &State) {
        if state.keeps_spend {
            self.unsaved.note(account);
            self.unshared.note(account);
        }
    }
}

fn too_many_tenants() -> Error {
    Error::new(Reason::Overloaded, "this sidecar is tracking as many tenants as it may (max_tenants)")
        .with_budget("max_tenants")
        .with_retry_after(Duration::from_secs(1))
}
