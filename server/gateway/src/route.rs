//! What the gateway keeps for each method: its budget, its metrics, and what it has learnt of item sizes.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use leadkey_budget::{Budgets, MethodBudget, Shape};
use leadkey_catalog::{accesses, needs_tenant};
use leadkey_planner::guard::Standing;
use leadkey_schema::expr::Expr;
use leadkey_schema::types::{Large, ScopeSet, Type};
use leadkey_schema::{Method, Operation, Schema, Step};
use leadkey_store::{Text, limits};
use metrics::{Counter, Histogram, counter, histogram};

use crate::call::Reply;
use crate::memory::ExpectedSize;

pub(crate) struct Route {
    name: Text,
    pub budget: Arc<MethodBudget>,
    /// Whether the caller's token must name a tenant.
    pub needs_tenant: bool,
    /// The fields of the response that only some callers may see, each with its scopes.
    pub guarded: Vec<(Text, ScopeSet)>,
    /// Whether an entity of the response has large fields.
    pub returns_large: bool,
    /// What values for large fields may add to the request's size.
    pub large_request_bytes: usize,
    pub response_bytes: ExpectedSize,
    /// Zero until an item has been read.
    item_bytes: AtomicUsize,
    /// Registered on the first call, so that a large schema starts quickly and exports only what is used.
    metrics: OnceLock<Metrics>,
}

struct Metrics {
    succeeded: Counter,
    duration: Histogram,
    read_units: Units,
    write_units: Units,
    cache: [OnceLock<Counter>; 4],
}

/// Counters are whole numbers, and reads cost halves.
struct Units {
    counter: Counter,
    halves: AtomicU64,
}

impl Route {
    pub fn new(schema: &Schema, method: &Method, budgets: &Arc<Budgets>) -> Self {
        let shape = Shape {
            method: method.name.clone(),
            writes: matches!(method.operation, Operation::Write(_)),
            targets: accesses(schema, method).iter().map(|it| (it.table.into(), it.index.cloned())).collect(),
            max_read_units: method.max_read_units,
            max_write_units: method.max_write_units,
        };
        let returned = method.response.outputs.iter().map(|output| Type::Message(schema[output.entity].message));
        Self {
            name: method.name.clone(),
            budget: budgets.for_method(shape),
            needs_tenant: needs_tenant(schema, method),
            guarded: returned.flat_map(|ty| guarded_fields(schema, &ty)).collect(),
            returns_large: schema.returns_large_values(method),
            large_request_bytes: large_request_bytes(schema, method),
            response_bytes: ExpectedSize::of(&method.operation),
            item_bytes: AtomicUsize::new(0),
            metrics: OnceLock::new(),
        }
    }

    /// The size to expect of an item: the largest possible, until one has been seen.
    pub fn item_bytes(&self) -> usize {
        Some(self.item_bytes.load(Relaxed)).filter(|bytes| *bytes > 0).unwrap_or(limits::ITEM_BYTES)
    }

    /// Rises at once and falls slowly, so that reads are sized for the larger items.
    pub fn learn_item_bytes(&self, bytes: usize) {
        let known = self.item_bytes.load(Relaxed);
        self.item_bytes.store(bytes.max(known - known / 8).max(1), Relaxed);
    }

    fn metrics(&self) -> &Metrics {
        let method = || self.name.to_string();
        self.metrics.get_or_init(|| {
            let units =
                |name: &'static str| Units { counter: counter!(name, "method" => method()), halves: AtomicU64::new(0) };
            Metrics {
                succeeded: counter!("leadkey_calls_total", "method" => method(), "outcome" => "OK"),
                duration: histogram!("leadkey_call_duration_seconds", "method" => method()),
                read_units: units("leadkey_read_units_total"),
                write_units: units("leadkey_write_units_total"),
                cache: Default::default(),
            }
        })
    }

    /// For a stream, which uses units after its call has been recorded.
    pub fn record_read_units(&self, units: f64) {
        self.metrics().read_units.add(units);
    }

    pub fn record(&self, reply: &Reply, elapsed: Duration) {
        let (metrics, method) = (self.metrics(), || self.name.to_string());
        match &reply.result {
            Ok(_) => metrics.succeeded.increment(1),
            Err(error) => {
                counter!("leadkey_calls_total", "method" => method(), "outcome" => error.reason().name()).increment(1)
            }
        }
        metrics.duration.record(elapsed);
        metrics.read_units.add(reply.read_units);
        metrics.write_units.add(reply.write_units);
        if let Some(status) = reply.freshness.map(|freshness| freshness.status) {
            let register = || counter!("leadkey_cache_reads_total", "method" => method(), "result" => status.name());
            metrics.cache[status as usize].get_or_init(register).increment(1);
        }
    }

    /// Whether an item is the caller's to see. Counts it if not, since it was read and paid for.
    #[inline]
    pub fn admits(&self, standing: Standing) -> bool {
        let why = match standing {
            Standing::Live => return true,
            Standing::Dead => "expired_or_deleted",
            Standing::OtherTenant => "other_tenant",
            Standing::OtherEntity => "other_entity",
            Standing::Misfiled => "misfiled",
        };
        self.record_skipped(why);
        false
    }

    pub fn record_skipped(&self, why: &'static str) {
        counter!("leadkey_skipped_items_total", "method" => self.name.to_string(), "why" => why).increment(1);
    }

    pub fn record_search(&self, bytes: u64) {
        counter!("leadkey_search_bytes_total", "method" => self.name.to_string()).increment(bytes);
    }

    pub fn record_retry(&self, why: &'static str) {
        counter!("leadkey_retries_total", "method" => self.name.to_string(), "why" => why).increment(1);
    }
}

impl Units {
    fn add(&self, units: f64) {
        let halves = (units * 2.0).round() as u64;
        if halves > 0 {
            let before = self.halves.fetch_add(halves, Relaxed);
            self.counter.increment((before + halves) / 2 - before / 2);
        }
    }
}

/// Each is named with its message.
fn guarded_fields(schema: &Schema, ty: &Type) -> Vec<(Text, ScopeSet)> {
    let nested = schema.messages.fields_inside(ty).into_iter().filter_map(|field| field.ty.message());
    let messages = ty.message().into_iter().chain(nested).map(|id| &schema.messages[id]);
    let fields = messages.flat_map(|message| message.fields.iter().map(move |field| (message, field)));
    let guarded = fields.filter(|(_, field)| field.read_scopes != ScopeSet::NONE);
    guarded.map(|(message, field)| (format!("{}.{}", message.name, field.name).into(), field.read_scopes)).collect()
}

/// The most that a method's request can hold in values for large fields.
fn large_request_bytes(schema: &Schema, method: &Method) -> usize {
    let Operation::Write(writes) = &method.operation else { return 0 };
    let of_step = |step: &Step| {
        let is_given = |at: usize| {
            let mut operands = step.apply.iter().filter(|it| it.target.field == at).filter_map(|it| it.operand());
            step.values.iter().any(|binding| binding.field == at)
                || operands.any(|operand| !matches!(operand, Expr::Field(_) | Expr::Step(..) | Expr::Constant(_)))
        };
        let given = schema[step.entity].large_fields().filter(|(at, ..)| is_given(*at));
        match given.map(|(.., large)| large.max_bytes).sum() {
            1.. if step.for_each.is_some() => Large::ENTITY_BYTES,
            bytes => bytes,
        }
    };
    writes.steps.iter().map(of_step).sum::<usize>().min(Large::ENTITY_BYTES)
}
