//! Budgets as the gateway uses them. The clock is paused, so only `advance` refills a bucket.

mod admission;
mod caps;
mod rates;

use std::pin::pin;

use futures_util::FutureExt;
use leadkey_auth::{Caller, DevIssuer, Identity};
use leadkey_store::Capacity;
use serde_json::json;
use tokio::time::{Instant, advance};

use super::*;

const SECOND: Duration = Duration::from_secs(1);

fn settings(text: &str) -> Settings {
    toml::from_str(text).unwrap()
}

struct Shop {
    budgets: Arc<Budgets>,
    get: Arc<MethodBudget>,
    list: Arc<MethodBudget>,
    update: Arc<MethodBudget>,
}

fn shop(text: &str) -> Shop {
    shop_in(text, Path::new("unused"))
}

fn shop_in(text: &str, folder: &Path) -> Shop {
    let budgets = Budgets::new(&settings(text), folder).unwrap();
    let method = |name: &str, writes, index: Option<&str>| {
        let targets = vec![("shop".into(), index.map(Text::from))];
        budgets.for_method(Shape { method: name.into(), writes, targets, ..Shape::default() })
    };
    Shop {
        get: method("Shop/Get", false, None),
        list: method("Shop/List", false, Some("GSI1")),
        update: method("Shop/Update", true, Some("GSI1")),
        budgets,
    }
}

fn caller_with(extra: serde_json::Value) -> Caller {
    let dev = DevIssuer::random();
    let mut claims = DevIssuer::claims(None, "ann", &[], Duration::from_hours(1));
    claims.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    let bearer = format!("Bearer {}", dev.sign(&claims));
    (*Identity::development(&dev).authenticate(Some(&bearer), None).now_or_never().unwrap().unwrap()).clone()
}

fn tenant(name: &str) -> Caller {
    caller_with(json!({ "tenant_id": name }))
}

fn far_off() -> Instant {
    Instant::now() + 60 * SECOND
}

/// `None` where the call would wait.
fn try_admit(method: &Arc<MethodBudget>, caller: &Caller) -> Option<leadkey_error::Result<Ticket>> {
    tokio::task::unconstrained(method.admit(caller, far_off())).now_or_never()
}

fn charge(ticket: &Ticket, method: &MethodBudget, units: f64) {
    let [read, write] = if method.shape.writes { [0.0, units] } else { [units, 0.0] };
    let index = (method.shape.method == "Shop/List").then_some("GSI1");
    ticket.charge(&Capacity::of("shop", index, read, write));
}

/// One whole call.
fn spend(method: &Arc<MethodBudget>, caller: &Caller, units: f64) -> leadkey_error::Result<()> {
    try_admit(method, caller).unwrap().map(|ticket| charge(&ticket, method, units))
}

/// How many one-unit calls pass before the first refusal.
fn allowed(method: &Arc<MethodBudget>, caller: &Caller) -> usize {
    (0..10_000).take_while(|_| spend(method, caller, 1.0).is_ok()).count()
}

#[track_caller]
fn assert_over(outcome: leadkey_error::Result<()>, budget: &str) -> Error {
    let error = outcome.unwrap_err();
    assert_eq!((error.reason(), error.message()), (Reason::OverBudget, &*format!("the budget {budget} is used up")));
    error
}

#[test]
fn settings_that_cannot_work_are_refused_by_name() {
    for (text, complaint) in [
        ("tenant.read_units_per_second = -1", "from zero up"),
        ("tenant.daily.dollars = nan", "from zero up"),
        ("tenant.max_unsettled_writes = 0", "budget.tenant: max_unsettled"),
        ("tiers.gold.burst_seconds = 0", "budget.tiers.gold.burst_seconds"),
        ("tables.shop.max_waiting = 5", "budget.tables.shop: only tenants"),
        ("overrides.'a#b'.burst_seconds = 2", "may not contain '#'"),
        ("call.max_read_units = 0", "budget.call"),
        ("max_tenants = 0", "budget.max_tenants"),
    ] {
        let parsed = toml::from_str::<Settings>(text).map_err(|error| error.to_string());
        let error = parsed.and_then(|settings| Budgets::new(&settings, Path::new("unused"))).err().unwrap();
        assert!(error.contains(complaint), "{text}: {error}");
    }
}
