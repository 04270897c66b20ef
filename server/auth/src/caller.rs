//! A verified caller.

use leadkey_store::{Item, Text};

/// The scope that lets a caller send `leadkey-tenant`.
pub const ACT_AS_SCOPE: &str = "leadkey.act_as";

#[derive(Debug, Clone)]
pub struct Caller {
    pub issuer: Text,
    pub subject: Text,
    /// Has passed [`leadkey_schema::check_tenant`]. A job may have none.
    pub tenant: Option<Text>,
    /// The tenant came from `leadkey-tenant`.
    pub acting: bool,
    /// Its issuer may assert only some tenants, so it is refused whatever reaches all of them.
    pub is_confined: bool,
    pub claims: Item,
    /// Sorted.
    pub(super) scopes: Vec<Text>,
    /// Absent where the token cannot speak for the tenant's tier.
    pub tier: Option<Tier>,
}

/// A token's word on its tenant's budget tier. Tokens outlive a change of tier, so the newest one counts.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Tier {
    pub name: Option<Text>,
    pub issued_at: u64,
}

impl Caller {
    pub fn has_scope(&self, scope: &str) -> bool {
        self.scopes.binary_search_by(|held| held.as_str().cmp(scope)).is_ok()
    }

    pub fn scopes(&self) -> &[Text] {
        &self.scopes
    }

    /// Roughly the bytes of memory that remembering this caller takes.
    pub(super) fn footprint(&self) -> usize {
        const FIXED: usize = 512;
        let scopes: usize = self.scopes.iter().map(|scope| size_of::<Text>() + scope.len()).sum();
        FIXED + scopes + self.claims.size() + self.claims.values_within() * Item::ATTRIBUTE_BYTES
    }
}
