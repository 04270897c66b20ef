//! The names of objects. Every name is built here, from segments that cannot hold a `/`.

use std::fmt::Write;

use aws_lc_rs::{digest, rand};
use leadkey_store::Text;

use crate::{Error, Result};

pub(crate) const TENANTS: &str = "tenants";
pub(crate) const SHARED: &str = "shared";
/// Ends the name of the empty object that marks an orphan, so that a listing gives it right after the orphan.
pub(crate) const MARK: &str = ".orphan";

const ID_BYTES: usize = 16;
/// A file's name holds 255 bytes.
const SEGMENT_BYTES: usize = 240;

/// An object as an item names it: `TABLE/ID`. It never holds the tenant, which comes from the item's owner.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Reference(Text);

impl Reference {
    pub(crate) fn random(table: &str) -> Result<Self> {
        let mut id = [0; ID_BYTES];
        rand::fill(&mut id).map_err(|_| Error::Failed("the system gives no random bytes".into()))?;
        Ok(Self(format!("{}/{}", segment(table), hex(&id)).into()))
    }

    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (table, id) = text.split_once('/')?;
        let is_segment = (1..=SEGMENT_BYTES).contains(&table.len())
            && table.bytes().all(|byte| is_plain(byte) || b"%!ABCDEF".contains(&byte));
        let is_id = id.len() == 2 * ID_BYTES && id.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        (is_segment && is_id).then(|| Self(text.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// The folder of a tenant's objects, or of those that belong to no tenant.
pub(crate) fn folder(tenant: Option<&str>) -> String {
    tenant.map_or_else(|| SHARED.into(), |tenant| format!("{TENANTS}/{}", segment(tenant)))
}

/// Any text as one segment, which no other text gives.
pub(crate) fn segment(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for byte in text.bytes() {
        if is_plain(byte) {
            escaped.push(byte.into());
        } else {
            let _ = write!(escaped, "%{byte:02X}");
        }
    }
    if !(1..=SEGMENT_BYTES).contains(&escaped.len()) {
        escaped.truncate(SEGMENT_BYTES / 2);
        let _ = write!(escaped, "!{}", hex(digest::digest(&digest::SHA256, text.as_bytes()).as_ref()));
    }
    escaped
}

/// Not capitals, since some disks take `Acme` and `acme` for one folder.
fn is_plain(byte: u8) -> bool {
    byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"-_".contains(&byte)
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
