//! Authorization. A call's context is made from a [`Permit`], so nothing runs for a call that has not passed here.

use std::sync::Arc;

use bytes::Bytes;
use leadkey_auth::Caller;
use leadkey_error::{Error, Reason, Result};
use leadkey_planner::{Invocation, Tables, check_field_scopes, lacks_scope};
use leadkey_schema::expr::{Bindings, NO_ITEM, Place, Predicate, Unset};
use leadkey_schema::types::ScopeSet;
use leadkey_schema::{Method, Schema};
use leadkey_store::{Item, Number, Text, Value, clock};

use crate::call::MethodId;

/// The proof that a caller may make a request of a method. Only [`Permit::authorize`] makes one.
pub(crate) struct Permit {
    method: MethodId,
    pub caller: Arc<Caller>,
    /// The field scopes that the caller holds.
    pub scopes: ScopeSet,
    pub request: Item,
    /// Seconds since 1970.
    pub now: Number,
}

impl Permit {
    pub fn authorize(
        schema: &Schema,
        id: MethodId,
        needs_tenant: bool,
        caller: Arc<Caller>,
        body: &Bytes,
    ) -> Result<Self> {
        let method = &schema.methods[id.0];
        check_method_scopes(method, &caller)?;
        if needs_tenant && caller.tenant.is_none() {
            return Err(Error::new(Reason::NotAllowed, "the method acts within a tenant, and the token names none"));
        }
        let held = schema.field_scopes.iter().enumerate().filter(|(_, scope)| caller.has_scope(scope));
        let scopes = held.fold(ScopeSet::NONE, |scopes, (bit, _)| scopes | ScopeSet(1 << bit));
        let request = schema.messages.decode(method.request, body)?;
        let permit = Self { method: id, caller, scopes, request, now: clock::now() };
        check_field_scopes(schema, scopes, method.access.field_scopes)?;
        permit.check_require(method)?;
        Ok(permit)
    }

    /// For a stream: moves `now` to the present, and checks that the method's `require` still holds.
    pub fn renew(&mut self, schema: &Schema) -> Result<()> {
        self.now = clock::now();
        self.check_require(&schema.methods[self.method.0])
    }

    #[inline]
    fn check_require(&self, method: &Method) -> Result<()> {
        if method.access.require.bind(&self.bindings(), Unset::Refuses)? == Predicate::TRUE {
            return Ok(());
        }
        Err(Error::new(Reason::NotAllowed, "the request does not meet the method's `require` for this caller"))
    }

    pub fn method_id(&self) -> MethodId {
        self.method
    }

    pub fn tenant(&self) -> Option<&str> {
        self.caller.tenant.as_deref()
    }

    pub fn bindings(&self) -> Bindings<'_> {
        Bindings {
            request: &self.request,
            each: NO_ITEM,
            tenant: self.tenant(),
            claims: &self.caller.claims,
            now: self.now,
            steps: &[],
        }
    }

    /// A request field with a meaning of its own, if the method has it and the caller populated it.
    pub fn given(&self, place: Option<&Place>) -> Option<&Value> {
        place?.get(&self.request)
    }

    /// A request field that asks for so many items. Zero is the same as unset.
    pub fn count(&self, place: Option<&Place>) -> Result<Option<u32>> {
        match place.zip(self.given(place).and_then(Value::as_number).and_then(Number::to_i128)) {
            Some((place, ..0)) => Err(Error::bad_request(&place.name, "may not be negative")),
            None | Some((_, 0)) => Ok(None),
            Some((_, count)) => Ok(Some(count.try_into().unwrap_or(u32::MAX))),
        }
    }

    /// The request without the fields that say where to go on from, which is what a token is bound to.
    pub fn arguments(&self, except: [&Option<Place>; 2]) -> Vec<(&Text, &Value)> {
        let is_excepted = |name: &Text| except.into_iter().flatten().any(|place| place.path.attribute == name);
        self.request.iter().filter(|(name, _)| !is_excepted(name)).collect()
    }

    #[inline]
    pub fn invocation<'a>(&'a self, schema: &'a Schema, tables: &'a dyn Tables) -> Invocation<'a> {
        let Bindings { request, tenant, claims, now, .. } = self.bindings();
        let method = &schema.methods[self.method.0];
        Invocation { schema, method, tables, request, tenant, claims, scopes: self.scopes, now }
    }
}

pub(crate) fn check_method_scopes(method: &Method, caller: &Caller) -> Result<()> {
    if method.access.cross_tenant && caller.is_confined {
        return Err(Error::new(
            Reason::NotAllowed,
            "the method reaches every tenant, and the `tenants` of the token's issuer lack `*`",
        ));
    }
    method.access.scopes.iter().find(|scope| !caller.has_scope(scope)).map_or(Ok(()), |scope| Err(lacks_scope(scope)))
}
