//! One trial: a schema, the items that other writers left, and a history of calls.

use std::fmt;

use crate::model::{ItemKey, key_of};
use crate::schema::expression::Path;
use crate::schema::message::{Field, Guard};
use crate::schema::print::print;
use crate::schema::{Entity, Schema};
use crate::site::Site;
use crate::value::{Map, Name, Value};

/// The id of a write's batched twin is its own plus this.
pub const BATCHED: usize = 100;

#[derive(Debug, Clone)]
pub struct Case {
    pub seed: u64,
    pub schema: Schema,
    pub planted: Vec<Planted>,
    pub history: Vec<Call>,
    pub variant: Variant,
}

/// The history runs plainly, and once more in this way, for other tenants. The answers must be the same.
#[derive(Debug, Clone, PartialEq)]
pub enum Variant {
    Plain,
    /// Each write has an idempotency key, and some are repeated.
    Keyed,
    /// Each write goes to its twin with `max_write_units`.
    Capped,
    /// Each write is first sent with `validate_only`.
    Validated,
    /// Each single write goes to a `batch_write` of one element.
    Batched,
    /// The planted items differ in what a caller without the scope cannot see. Only that caller's answers count.
    Hidden,
    /// One leaf of this method's request has another value. Here the answers must differ.
    Leaf(usize, Path),
    /// Calls that are marked so run at once, on two sidecars. Only the model judges them.
    Concurrent,
}

/// An item that is in the table before the first call.
#[derive(Debug, Clone)]
pub struct Planted {
    pub entity: Entity,
    pub fields: Map,
    /// What the sort key of a `Book` has after `BOOK#`. Its `id` need not make that.
    pub id_in_key: Name,
    /// Picks among the ways to store each value.
    pub spelling: u64,
}

impl Planted {
    pub fn key(&self) -> ItemKey {
        let mut key = key_of(0, self.entity, &self.fields);
        if self.entity == Entity::Book {
            key.2[1] = Value::text(self.id_in_key);
        }
        key
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Caller {
    /// 0, which has the planted items, or 1.
    pub tenant: usize,
    pub has_scope: bool,
}

impl Caller {
    pub fn may_read(self, field: &Field) -> bool {
        self.has_scope || !field.is_hidden()
    }

    pub fn may_write(self, field: &Field) -> bool {
        self.has_scope || !matches!(field.guard, Guard::ReadOnly | Guard::Hidden)
    }
}

#[derive(Debug, Clone)]
pub struct Call {
    /// Names the etags that it makes, and stays the same when other calls are removed.
    pub id: usize,
    pub method: usize,
    pub caller: Caller,
    pub request: Value,
    /// It may run at the same time as the call before it.
    pub overlaps: bool,
}

impl fmt::Display for Call {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let tenant = if self.caller.tenant == 0 { "" } else { ", in another tenant" };
        let scope = if self.caller.has_scope { "" } else { ", without the scope" };
        write!(out, "call {}{tenant}{scope}: M{} {}", self.id, self.method, self.request)
    }
}

impl fmt::Display for Case {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for line in print(&self.schema, 0).text.lines().skip_while(|line| !line.starts_with("message")) {
            writeln!(out, "{line}")?;
        }
        for item in &self.planted {
            writeln!(out, "planted: {}", crate::planted::stored(&self.schema, Site { slot: 0, run: 0 }, item))?;
        }
        for call in &self.history {
            let overlap = if call.overlaps && self.variant == Variant::Concurrent { "  and at once " } else { "" };
            writeln!(out, "{overlap}{call}")?;
        }
        Ok(())
    }
}
