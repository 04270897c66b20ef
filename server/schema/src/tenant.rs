//! What a tenant's id may be.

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
