//! Large values as calls meet them: the memory that they may take, and opening those that a response shows.

mod opener;
mod room;

use std::sync::Arc;
use std::time::Duration;

use leadkey_large::{Error as LargeError, Home, Objects};
use leadkey_schema::expr::Expr;
use leadkey_schema::types::{Field, Large};
use leadkey_schema::{Entity, EntityId, Fault, Method, Operation, Schema, Step};
use leadkey_store::Item;

pub(crate) use self::opener::{Opener, Unreadable, Wanted};
pub(crate) use self::room::Contents;
pub use self::room::{Room, Share, UNCOUNTED_BYTES, WAITING_REQUESTS};
use crate::handle::log_failure;
use crate::permit::Permit;
use crate::{Error, Reason};

/// This much of a packed value counts toward budgets as one read or write unit.
pub(crate) const UNIT_BYTES: usize = 64 << 10;
const RETRY_AFTER: Duration = Duration::from_millis(400);

/// What a gateway needs for large fields. The default has nowhere to keep objects.
#[derive(Clone, Default)]
pub struct LargeValues {
    pub room: Arc<Room>,
    pub objects: Option<Arc<Objects>>,
}

/// An entity, and the position of one of its fields.
pub(crate) type FieldId = (EntityId, usize);

pub(crate) fn field_of(permit: &Permit, (entity, at): FieldId) -> &Field {
    &permit.schema()[entity].fields[at]
}

/// The most that a method's request can hold in values for large fields.
pub(crate) fn request_bytes(schema: &Schema, method: &Method) -> usize {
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

/// Whether the response to this call has the field.
pub(crate) fn is_shown(permit: &Permit, entity: &Entity, field: usize) -> bool {
    permit.scopes.covers(entity.fields[field].read_scopes)
        && !permit.method().response.omitted.contains(&(entity.id, field))
}

/// The record has passed the tenant guard, so this is the one place from which an object's name gets its tenant.
pub(crate) fn home(permit: &Permit, entity: &Entity, record: &Item, key: Item) -> Home {
    let table = permit.schema().table_of(entity).name.clone();
    let of_table = || permit.tenant().filter(|_| permit.gateway.parts.tables.is_per_tenant(&table));
    Home { tenant: entity.owner(record).or_else(of_table).map(Into::into), table, key }
}

/// What the caller is told. The object store's own words go to the log.
pub(crate) fn refusal(permit: &Permit, field: FieldId, error: LargeError) -> Error {
    let field = field_of(permit, field);
    let unavailable = |message: &str| {
        log_failure(permit, &error);
        Error::new(Reason::BackendUnavailable, message)
    };
    match &error {
        LargeError::Unfit(_) => Fault::request(&error).within(&field.name).into(),
        LargeError::Damaged(_) | LargeError::Missing => Fault::stored(&error).within(&field.name).into(),
        LargeError::Unavailable(_) => {
            unavailable("the object store did not answer in time").with_retry_after(RETRY_AFTER)
        }
        LargeError::NotOwner { .. }
        | LargeError::OtherLayout { .. }
        | LargeError::NoTable(_)
        | LargeError::Failed(_) => unavailable("the object store refused the call; the sidecar's log says why"),
    }
}

pub(crate) fn out_of_time() -> LargeError {
    LargeError::Unavailable("the call's deadline passed while it waited for an object".into())
}
