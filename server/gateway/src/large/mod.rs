//! Large values as calls meet them: where their objects are, and opening those that a response shows.

mod opener;

use std::time::Duration;

use leadkey_blobs::{Error as LargeError, Home};
use leadkey_error::{Error, Reason};
use leadkey_schema::types::Field;
use leadkey_schema::{Entity, EntityId, Fault};
use leadkey_store::Item;

pub(crate) use self::opener::{Opener, Unreadable, Wanted};
use crate::context::Context;
use crate::handle::log_failure;

const RETRY_AFTER: Duration = Duration::from_millis(400);

/// An entity, and the position of one of its fields.
pub(crate) type FieldId = (EntityId, usize);

pub(crate) fn field_of(context: &Context, (entity, at): FieldId) -> &Field {
    &context.schema()[entity].fields[at]
}

/// The record has passed the tenant guard, so this is the one place from which an object's name gets its tenant.
pub(crate) fn home(context: &Context, entity: &Entity, record: &Item, key: Item) -> Home {
    let table = context.schema().table_of(entity).name.clone();
    let of_table = || if context.services.parts.tables.is_per_tenant(&table) { context.permit.tenant() } else { None };
    Home { tenant: entity.owner(record).as_deref().or_else(of_table).map(Into::into), table, key }
}

/// What the caller is told. The object store's own words go to the log.
pub(crate) fn refusal(context: &Context, field: FieldId, error: LargeError) -> Error {
    let field = field_of(context, field);
    let unavailable = |message: &str| {
        log_failure(context, &error);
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
