//! A call, as far as its meaning depends on it.

use leadkey_error::{Error, Reason, Result};
use leadkey_schema::expr::{Bindings, NO_ITEM, Predicate, Unset};
use leadkey_schema::types::ScopeSet;
use leadkey_schema::{Entity, Method, Schema};
use leadkey_store::{Item, Number, Text};

/// Names the deployed tables.
pub trait Tables: Sync {
    /// `table` is the schema's name. The tenant matters where each has a table of its own.
    fn deployed(&self, table: &str, tenant: Option<&str>) -> Result<Text>;
}

/// A call that has been authorized.
#[derive(Clone, Copy)]
pub struct Invocation<'a> {
    pub schema: &'a Schema,
    pub method: &'a Method,
    pub tables: &'a dyn Tables,
    pub request: &'a Item,
    pub tenant: Option<&'a str>,
    pub claims: &'a Item,
    /// The field scopes that the caller holds.
    pub scopes: ScopeSet,
    /// Seconds since 1970.
    pub now: Number,
}

impl<'a> Invocation<'a> {
    #[inline]
    pub fn bindings(&self) -> Bindings<'a> {
        let Self { request, tenant, claims, now, .. } = *self;
        Bindings { request, each: NO_ITEM, tenant, claims, now, steps: &[] }
    }

    /// What is left of a filter for this call. Filtering on a field tells of it, so needs its scopes.
    pub fn filter(&self, filter: &Predicate, bindings: &Bindings<'_>) -> Result<Predicate> {
        let filter = filter.bind(bindings, Unset::IsDropped)?;
        check_field_scopes(self.schema, self.scopes, filter.read_scopes())?;
        Ok(filter)
    }

    /// Whether the response to this call has the field.
    pub fn shows(&self, entity: &Entity, field: usize) -> bool {
        self.scopes.covers(entity.fields[field].read_scopes) && !self.method.response.omits(entity.id, field)
    }
}

#[inline]
pub fn check_field_scopes(schema: &Schema, held: ScopeSet, needed: ScopeSet) -> Result<()> {
    match held.first_lacking(needed, &schema.field_scopes) {
        Some(scope) => Err(lacks_scope(scope)),
        None => Ok(()),
    }
}

pub fn lacks_scope(scope: &str) -> Error {
    Error::new(Reason::NotAllowed, format!("the token lacks the scope `{scope}`")).with_metadata("scope", scope)
}
