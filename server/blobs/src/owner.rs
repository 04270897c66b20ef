//! Which table a folder's objects belong to.
//!
//! A copy of a table refers to the original's objects, which the original's collector goes on deleting. So the bucket
//! records one owner for each of the schema's tables, and no other table is served from it.

use std::sync::Arc;

use async_trait::async_trait;
use leadkey_store::Text;
use serde::{Deserialize, Serialize};

use crate::error::if_present;
use crate::names::segment;
use crate::{Error, Objects, Result};

const OWNERS: &str = "owners";
const RECORD_BYTES: usize = 1 << 20;

/// A deployment's tables, by the schema's names for them.
#[async_trait]
pub trait Tables: Send + Sync + 'static {
    fn names(&self) -> &[Text];

    fn has_large_fields(&self, table: &str) -> bool;

    fn is_per_tenant(&self, table: &str) -> bool;

    /// `None` where no table has this tenant's items.
    fn deployed(&self, table: &str, tenant: Option<&str>) -> Option<Text>;

    async fn identify(&self, deployed: &str) -> leadkey_store::Result<Identity>;
}

/// What tells a table from every other.
#[derive(Debug, Clone, PartialEq)]
pub struct Identity {
    /// Such as its ARN.
    pub name: String,
    /// Differs from that of a copy, and of an earlier table of the same name.
    pub id: String,
    /// The names of the tables that hold the same items in other regions.
    pub replicas: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Record {
    name: String,
    id: String,
    /// The ids of the tables that it has replaced.
    adopted: Vec<String>,
}

/// Proof that a deployed table may keep objects in the bucket.
pub(crate) struct Claim {
    pub record: Record,
    pub deployed: Text,
    /// Its changes reach the owner, but late, so it is the owner that collects.
    pub is_replica: bool,
}

impl Record {
    /// Whether an object that names this table is the owner's to delete.
    pub fn covers(&self, id: &str) -> bool {
        self.id == id || self.adopted.iter().any(|adopted| adopted == id)
    }
}

impl Claim {
    /// What each new object says of its table.
    pub fn id(&self) -> &str {
        &self.record.id
    }
}

impl Objects {
    /// Checks that the table owns its folders, and records that where none does yet.
    pub async fn check_owner(&self, table: &str, tenant: Option<&str>) -> Result<()> {
        self.claim(table, tenant).await.map(drop)
    }

    /// As [`Self::check_owner`], but also passes, with `true`, where the owner was the tenant's own table and is gone.
    pub(crate) async fn owner_or_dropped(&self, table: &str, tenant: &str) -> Result<(Record, bool)> {
        match self.claim(table, Some(tenant)).await {
            Err(Error::NoTable(deployed)) if self.tables.is_per_tenant(table) => {
                let owner = self.owner(&self.owner_name(table, Some(tenant))).await?;
                let owner = owner.filter(|owner| owner.name.rsplit('/').next() == Some(&deployed));
                owner.map(|owner| (owner, true)).ok_or(Error::NoTable(deployed))
            }
            claim => claim.map(|claim| (claim.record.clone(), false)),
        }
    }

    /// The tables that have large fields, or have had.
    pub async fn tables(&self) -> Result<Vec<&Text>> {
        let mut tables = Vec::new();
        for table in self.tables.names() {
            if self.tables.has_large_fields(table) || self.has_owner(table, self.tables.is_per_tenant(table)).await? {
                tables.push(table);
            }
        }
        Ok(tables)
    }

    async fn has_owner(&self, table: &str, per_tenant: bool) -> Result<bool> {
        Ok(match per_tenant {
            true => self.bucket.folders(OWNERS).await?.contains(&segment(table)),
            false => self.owner(&self.owner_name(table, None)).await?.is_some(),
        })
    }

    /// Makes the table the owner. Gives the name of the table that was, if that was another.
    pub async fn adopt(&self, table: &str, tenant: Option<&str>) -> Result<Option<String>> {
        let (name, (_, identity)) = (self.owner_name(table, tenant), self.identify(table, tenant).await?);
        self.check_layout(table).await?;
        let earlier = self.owner(&name).await?;
        if earlier.as_ref().is_some_and(|earlier| earlier.id == identity.id) {
            return Ok(None);
        }
        let adopted = earlier.iter().flat_map(|earlier| earlier.adopted.iter().chain([&earlier.id])).cloned().collect();
        self.bucket.put(&name, json(&Record { name: identity.name, id: identity.id, adopted })).await?;
        Ok(earlier.map(|earlier| earlier.name))
    }

    /// As [`Self::claim`], but remembered for a while.
    pub(crate) async fn recent_claim(&self, table: &str, tenant: Option<&str>) -> Result<Arc<Claim>> {
        match self.claims.get(&self.owner_name(table, tenant)) {
            Some(claim) => Ok(claim),
            None => self.claim(table, tenant).await,
        }
    }

    pub(crate) async fn claim(&self, table: &str, tenant: Option<&str>) -> Result<Arc<Claim>> {
        let (name, (deployed, identity)) = (self.owner_name(table, tenant), self.identify(table, tenant).await?);
        let own = Record { name: identity.name.clone(), id: identity.id.clone(), adopted: Vec::new() };
        let record = match self.owner(&name).await? {
            Some(record) => record,
            None => {
                self.check_layout(table).await?;
                match self.bucket.create(&name, json(&own)).await? {
                    true => own,
                    false => self
                        .owner(&name)
                        .await?
                        .ok_or_else(|| Error::Unavailable(format!("{name} is being written")))?,
                }
            }
        };
        let is_replica = record.id != identity.id;
        if is_replica && !identity.replicas.contains(&record.name) {
            self.claims.invalidate(&name);
            let earlier = if record.name == identity.name { "an earlier " } else { "" };
            let (place, owner) = (self.bucket.place.clone(), format!("{earlier}`{}`", record.name));
            return Err(Error::NotOwner { place, owner, table: deployed.into() });
        }
        let claim = Arc::new(Claim { record, deployed, is_replica });
        self.claims.insert(name, claim.clone());
        Ok(claim)
    }

    /// A table that tenants share and a tenant's own table would keep their objects in one folder.
    pub async fn check_layout(&self, table: &str) -> Result<()> {
        if !self.has_owner(table, !self.tables.is_per_tenant(table)).await? {
            return Ok(());
        }
        Err(Error::OtherLayout { place: self.bucket.place.clone(), table: table.into() })
    }

    pub(crate) fn owner_name(&self, table: &str, tenant: Option<&str>) -> String {
        match tenant {
            Some(tenant) if self.tables.is_per_tenant(table) => {
                format!("{OWNERS}/{}/{}.json", segment(table), segment(tenant))
            }
            _ => format!("{OWNERS}/{}.json", segment(table)),
        }
    }

    async fn identify(&self, table: &str, tenant: Option<&str>) -> Result<(Text, Identity)> {
        let deployed = self.tables.deployed(table, tenant);
        let deployed = deployed.ok_or_else(|| Error::Failed(format!("no `{table}` table is this tenant's")))?;
        Ok((deployed.clone(), self.tables.identify(&deployed).await?))
    }

    async fn owner(&self, name: &str) -> Result<Option<Record>> {
        let Some((body, _)) = if_present(self.bucket.get(name, RECORD_BYTES).await)? else { return Ok(None) };
        let unreadable = |error| Error::Failed(format!("{}/{name} cannot be read: {error}", self.bucket.place));
        serde_json::from_slice(&body).map(Some).map_err(unreadable)
    }
}

pub(crate) fn json(value: &impl Serialize) -> object_store::PutPayload {
    // Text, numbers and items always serialize.
    serde_json::to_vec(value).unwrap_or_default().into()
}
