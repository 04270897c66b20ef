//! What a tenant's id may be.

use std::borrow::Cow;

use leadkey_store::Value;

use crate::fault::Fault;
use crate::types::{Field, Proto};

const MAX_TENANT_BYTES: usize = 128;

/// A tenant goes into keys, logs and IAM policies, so it may not hold the usual key delimiter or IAM's wildcards.
pub fn check_tenant(tenant: &str) -> Result<(), String> {
    if tenant.is_empty() || tenant.len() > MAX_TENANT_BYTES {
        return Err(format!("a tenant is 1 to {MAX_TENANT_BYTES} bytes long, and this one is {}", tenant.len()));
    }
    match tenant.chars().find(|&found| found.is_control() || "#*?$".contains(found)) {
        Some(found) => Err(format!("a tenant may not contain {found:?}")),
        None => Ok(()),
    }
}

/// The tenant that a stored value names.
pub fn tenant_of(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::S(text) => Some(Cow::Borrowed(text)),
        Value::N(number) => Some(Cow::Owned(number.to_string())),
        _ => None,
    }
}

impl Field {
    /// A tenant as this TENANT field stores it. A number must be in its shortest form, or `7` and `07` would be one.
    pub fn stored_tenant(&self, tenant: &str) -> Result<Value, Fault> {
        let Some(scalar) = self.scalar().filter(|scalar| scalar.proto != Proto::String) else {
            return Ok(tenant.into());
        };
        let stored = tenant.parse().ok().and_then(|number| scalar.store(Value::N(number)).ok());
        let problem = "is a whole number, and the token's tenant is not one in its shortest form";
        stored
            .filter(|stored| tenant_of(stored).as_deref() == Some(tenant))
            .ok_or_else(|| Fault::caller(problem).within(&self.name))
    }
}
