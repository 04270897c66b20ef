//! Objects: a line of JSON that names the one item which may refer to the object, and then the value.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use leadkey_schema::types::Large;
use leadkey_store::{Item, Text};
use serde::{Deserialize, Serialize};

use crate::names::{MARK, folder, segment};
use crate::owner::{Claim, json};
use crate::values::unpack;
use crate::{Body, Bucket, Error, Packed, Reference, Result, Tables, Timing, Upload};

/// Above the JSON of the longest key and tenant.
const HEAD_BYTES: usize = 24 << 10;
const CLAIM_LIFETIME: Duration = Duration::from_mins(10);
/// The `table_id` of an object in an export, which no collector takes for its own.
const EXPORTED: &str = "exported";
const CLAIMS: u64 = 10_000;

/// The objects of one deployment's tables.
pub struct Objects {
    pub bucket: Bucket,
    pub timing: Timing,
    pub(crate) tables: Box<dyn Tables>,
    pub(crate) claims: moka::sync::Cache<String, Arc<Claim>>,
}

/// The item that a value is in.
#[derive(Debug, Clone, PartialEq)]
pub struct Home {
    /// The schema's name for the table.
    pub table: Text,
    /// The item's owner; for a shared item, the tenant whose table it is in, if each has its own.
    pub tenant: Option<Text>,
    pub key: Item,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Head {
    pub table_id: String,
    pub tenant: Option<Text>,
    pub key: Item,
}

impl Objects {
    pub fn new(bucket: Bucket, timing: Timing, tables: impl Tables) -> Self {
        let claims = moka::sync::Cache::builder().max_capacity(CLAIMS).time_to_live(CLAIM_LIFETIME).build();
        Self { bucket, timing, tables: Box::new(tables), claims }
    }

    pub fn needed(objects: Option<&Self>) -> Result<&Self> {
        objects.ok_or_else(|| Error::Failed("a value is kept as an object, and `large.bucket` is not set".into()))
    }

    /// Durable on return.
    pub async fn put(&self, home: &Home, upload: &Upload) -> Result<()> {
        let claim = self.recent_claim(&home.table, home.tenant.as_deref()).await?;
        self.bucket.write(claim.id(), home, upload).await
    }

    /// Copies a value's object, if it has one, to a directory of the same layout.
    pub async fn export(&self, packed: &Packed, home: &Home, to: &Bucket) -> Result<()> {
        let Some(upload) = self.bucket.read_checked(packed, home).await? else { return Ok(()) };
        to.write(EXPORTED, home, &upload).await
    }

    /// The reverse of [`Self::export`], for an item that is about to be loaded.
    pub async fn import(&self, packed: &Packed, home: &Home, from: &Bucket) -> Result<()> {
        let Some(upload) = from.read_checked(packed, home).await? else { return Ok(()) };
        // It may be here still, as an orphan that is nearly due.
        self.bucket.delete(&format!("{}{MARK}", name(home, &upload.reference))).await?;
        self.put(home, &upload).await
    }

    /// The value with an object of its own for an item that is about to take another key. The first object stays for
    /// the reads that are under way, until the collector finds it orphaned.
    pub async fn copy(&self, packed: &Packed, from: &Home, to: &Home) -> Result<Packed> {
        let Body::Object { reference, compressed } = &packed.body else { return Ok(packed.clone()) };
        let body = self.bucket.read(from, reference, packed.size.min(Large::ENTITY_BYTES)).await?;
        let reference = Reference::random(&to.table)?;
        self.put(to, &Upload { reference: reference.clone(), body }).await?;
        Ok(Packed { body: Body::Object { reference, compressed: *compressed }, ..packed.clone() })
    }

    /// For an item that is about to be loaded without its object, which must then be here already.
    pub async fn check_present(&self, packed: &Packed, home: &Home) -> Result<()> {
        let Body::Object { reference, .. } = &packed.body else { return Ok(()) };
        self.bucket.read(home, reference, 0).await?;
        let claim = self.recent_claim(&home.table, home.tenant.as_deref()).await?;
        // That table's collector would delete it.
        let is_ours = self.head(&name(home, reference)).await?.is_some_and(|head| claim.record.covers(&head.table_id));
        if is_ours { Ok(()) } else { Err(Error::Damaged("refers to another table's object")) }
    }

    /// For an object that no item has ever referred to.
    pub async fn withdraw(&self, home: &Home, reference: &Reference) -> Result<()> {
        self.bucket.delete(&name(home, reference)).await
    }

    /// `None` for what Leadkey did not write.
    pub(crate) async fn head(&self, name: &str) -> Result<Option<Head>> {
        Ok(split(&self.bucket.get(name, HEAD_BYTES).await?.0).map(|(head, _)| head))
    }

    /// The folders, within a tenant's or the shared one, that can hold a table's objects: its own, and those named for
    /// no table, which it may have had before it was renamed.
    pub(crate) async fn folders_of(&self, table: &str, owner_folder: &str) -> Result<Vec<String>> {
        let mut folders = self.bucket.folders(owner_folder).await?;
        folders.retain(|folder| self.tables.names().iter().all(|other| other == table || segment(other) != *folder));
        Ok(folders)
    }
}

impl Bucket {
    async fn write(&self, table_id: &str, home: &Home, upload: &Upload) -> Result<()> {
        let head = json(&Head { table_id: table_id.into(), tenant: home.tenant.clone(), key: home.key.clone() });
        let body = head.into_iter().chain([Bytes::from_static(b"\n"), upload.body.clone()]).collect();
        self.put(&name(home, &upload.reference), body).await
    }

    /// The object's body, or enough of it to show that it has more than `most` bytes.
    pub(crate) async fn read(&self, home: &Home, reference: &Reference, most: usize) -> Result<Bytes> {
        let (object, _) = self.get(&name(home, reference), HEAD_BYTES + most + 1).await?;
        match split(&object) {
            Some((head, body)) if head.key == home.key && head.tenant == home.tenant => Ok(body),
            Some(_) => Err(Error::Damaged("refers to another item's object")),
            None => Err(Error::Damaged("refers to an object that is damaged")),
        }
    }

    async fn read_checked(&self, packed: &Packed, home: &Home) -> Result<Option<Upload>> {
        let Body::Object { reference, .. } = &packed.body else { return Ok(None) };
        if packed.size > Large::ENTITY_BYTES {
            return Err(Error::Damaged("is larger than any value can be"));
        }
        let body = self.read(home, reference, packed.size).await?;
        unpack(packed, body.clone(), false).await.map(|_| Some(Upload { reference: reference.clone(), body }))
    }
}

fn name(home: &Home, reference: &Reference) -> String {
    format!("{}/{}", folder(home.tenant.as_deref()), reference.as_str())
}

fn split(object: &Bytes) -> Option<(Head, Bytes)> {
    let end = object.iter().take(HEAD_BYTES).position(|byte| *byte == b'\n')?;
    Some((serde_json::from_slice(&object[..end]).ok()?, object.slice(end + 1..)))
}
