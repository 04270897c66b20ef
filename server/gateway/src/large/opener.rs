//! ItemLocks packed values into the values themselves, once each, within the memory that the call is given.

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use futures_util::{StreamExt, stream};
use leadkey_blobs::{Digest, Error as LargeError, Home, Packed};
use leadkey_error::Result;
use leadkey_planner::guard::Address;
use leadkey_store::{Item, Value};
use tokio::time::timeout_at;

use super::{FieldId, field_of, home, out_of_time, refusal};
use crate::context::Context;
use crate::handle::Handle;

const AT_ONCE: usize = 16;

/// A packed value in a record.
#[derive(Clone)]
pub(crate) struct Wanted {
    pub field: FieldId,
    pub packed: Packed,
    home: Home,
}

impl Wanted {
    /// `None` where the record has the value itself, or none.
    pub fn in_record(context: &Context, id: FieldId, record: &Item) -> Result<Option<Self>> {
        let (entity, field, refused) =
            (&context.schema()[id.0], field_of(context, id), |error| refusal(context, id, error));
        let packed = record.get(&field.attribute).map(Packed::of).transpose().map_err(refused)?;
        let Some(packed) = packed.flatten() else { return Ok(None) };
        packed.check_size(field).map_err(refused)?;
        let key = context.schema().table_of(entity).key.of(record);
        Ok(Some(Self { field: id, packed, home: home(context, entity, record, key) }))
    }

    /// Whether a stored value is this one.
    pub fn is(&self, stored: &Value) -> bool {
        Packed::of(stored).is_ok_and(|packed| packed.as_ref() == Some(&self.packed))
    }

    /// Whether its item has it now, by a consistent read.
    pub async fn is_current(&self, context: &Context) -> Result<bool> {
        let (entity, owner) = (&context.schema()[self.field.0], self.home.tenant.as_deref());
        let address = Address::with_key(&context.invocation(), entity, owner, self.home.key.clone())?;
        let item = Handle::open(context).await?.get(&address, true).await?;
        Ok(item.is_some_and(|item| item.iter().any(|(_, stored)| self.is(stored))))
    }

    fn id(&self) -> (usize, Digest) {
        (self.packed.size, self.packed.digest)
    }
}

#[derive(Default)]
pub(crate) struct Opener {
    /// `None` where memory has been reserved for the value, and it has not been opened.
    opened: HashMap<(usize, Digest), Option<Bytes>>,
    /// Of the values that it has been asked to open.
    pub bytes: usize,
    /// The value that last failed to open, where that was the fault of what is stored.
    pub unreadable: Option<Unreadable>,
}

pub(crate) struct Unreadable {
    pub wanted: Wanted,
    /// Its object does not exist.
    pub is_missing: bool,
}

impl Opener {
    /// A value that this call has packed needs no opening.
    pub fn remember(&mut self, digest: Digest, plain: Bytes) {
        self.opened.insert((plain.len(), digest), Some(plain));
    }

    /// The values, in order.
    pub async fn open(&mut self, context: &Context, wanted: &[Wanted]) -> Result<Vec<Bytes>> {
        let new = wanted.iter().filter(|one| !self.opened.contains_key(&one.id()));
        let bytes = new.map(|one| one.packed.size).sum();
        context.large_memory().grow(bytes, context.deadline).await?;
        self.bytes += bytes;
        let (mut unopened, mut seen) = (Vec::from_iter(wanted), HashSet::default());
        unopened.retain(|one| self.opened.entry(one.id()).or_default().is_none() && seen.insert(one.id()));
        let (objects, unopened) = (context.services.parts.large.objects.as_deref(), &unopened);
        let open = |at: usize| async move {
            let Wanted { field, packed, home } = unopened[at];
            let opened =
                timeout_at(context.deadline, leadkey_blobs::open(field_of(context, *field), packed, home, objects));
            (unopened[at], opened.await.unwrap_or_else(|_| Err(out_of_time())))
        };
        let mut outcomes = stream::iter(0..unopened.len()).map(open).buffer_unordered(AT_ONCE);
        while let Some((one, outcome)) = outcomes.next().await {
            if let Err(error @ (LargeError::Missing | LargeError::Damaged(_))) = &outcome {
                self.unreadable =
                    Some(Unreadable { wanted: one.clone(), is_missing: matches!(error, LargeError::Missing) });
            }
            self.opened.insert(one.id(), Some(outcome.map_err(|error| refusal(context, one.field, error))?));
        }
        Ok(wanted.iter().filter_map(|one| self.opened.get(&one.id()).cloned().flatten()).collect())
    }
}
