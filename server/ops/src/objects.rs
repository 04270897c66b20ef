//! The objects of large values, which go wherever their items go.

use std::path::Path;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use leadkey_blobs::{Body, Bucket, Error as LargeError, Home, Objects, Packed};
use leadkey_catalog::TableNames;
use leadkey_planner::stored::Stored;
use leadkey_schema::Schema;
use leadkey_store::{Item, ItemKey, Text};
use serde::{Deserialize, Serialize};

use crate::{Error, Job, Located, Result};

/// Beside an export's `data`.
const FOLDER: &str = "objects";
/// Each is in memory whole, and again decompressed.
pub(crate) const AT_ONCE: usize = 4;

pub struct Offloaded<'a> {
    pub objects: Arc<Objects>,
    pub schema: &'a Schema,
    pub names: &'a TableNames,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Direction {
    Export,
    Load,
}

/// The objects that a job has copied. One that is lost or damaged does not stop the rest.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Copied {
    pub objects: u64,
    unreadable: u64,
    first_problem: String,
}

impl Copied {
    /// Copies the objects of these items to, or from, the export in `folder`.
    pub async fn copy(
        &mut self,
        job: &Job<'_>,
        direction: Direction,
        (table, folder): (&Text, &Path),
        items: impl Iterator<Item = &Item>,
    ) -> Result<()> {
        let (mut values, folder) = (Vec::new(), folder.join(FOLDER));
        for (item, (attribute, packed)) in items.flat_map(|item| std::iter::repeat(item).zip(kept_as_objects(item))) {
            let lack = match job.offloaded.as_ref().map(|offloaded| offloaded.home(table, item)) {
                Some(Some(home)) => {
                    values.push((attribute, packed, home));
                    continue;
                }
                Some(None) => "the item fits no entity of this schema",
                None => "this deployment keeps none: it needs a `large` field, and on DynamoDB `large.bucket`",
            };
            self.leave_out(|| format!("`{}` of an item is an object, and {lack}", attribute.escape_debug()));
        }
        if values.is_empty() {
            return Ok(());
        }
        let Some(offloaded) = job.offloaded.as_ref() else { return Ok(()) };
        // DynamoDB's own exports have no objects, and are loaded beside those that the table has.
        let files =
            (direction == Direction::Export || folder.is_dir()).then(|| Bucket::directory(folder)).transpose()?;
        let (objects, files) = (&offloaded.objects, &files);
        let copy = |at: usize| {
            let (_, packed, home) = &values[at];
            async move {
                match (direction, files) {
                    (Direction::Export, Some(files)) => (at, objects.export(packed, home, files).await),
                    (Direction::Load, Some(files)) => (at, objects.import(packed, home, files).await),
                    (_, None) => (at, objects.check_present(packed, home).await),
                }
            }
        };
        let mut outcomes = stream::iter(0..values.len()).map(copy).buffered(AT_ONCE);
        while let Some((at, outcome)) = outcomes.next().await {
            match outcome {
                Ok(()) => self.objects += u64::from(files.is_some()),
                Err(problem @ (LargeError::Missing | LargeError::Damaged(_))) => {
                    let (attribute, _, home) = &values[at];
                    let item = ItemKey { table: table.clone(), key: home.key.clone() };
                    self.leave_out(|| format!("`{}` of {} {problem}", attribute.escape_debug(), Located(&item)));
                }
                Err(error) => return Err(error.into()),
            }
            job.advance(|_| {});
        }
        Ok(())
    }

    fn leave_out(&mut self, problem: impl FnOnce() -> String) {
        if self.unreadable == 0 {
            self.first_problem = problem();
        }
        self.unreadable += 1;
    }

    /// For the end of the job.
    pub fn check_whole(&self) -> Result<()> {
        match self.unreadable {
            0 => Ok(()),
            count => Err(Error::ObjectsLeftOut { count, first: self.first_problem.clone() }),
        }
    }
}

/// By attribute. Any counts, since this schema may lack its field.
pub(crate) fn kept_as_objects(item: &Item) -> impl Iterator<Item = (&Text, Packed)> {
    let packed = item.iter().filter_map(|(attribute, value)| Some((attribute, Packed::of(value).ok()??)));
    packed.filter(|(_, packed)| matches!(packed.body, Body::Object { .. }))
}

impl Offloaded<'_> {
    /// `None` where the item fits no entity, so that nothing says whose its objects are.
    fn home(&self, deployed: &str, item: &Item) -> Option<Home> {
        let name = self.names.logical(deployed);
        let table = self.schema.tables.iter().position(|table| table.definition.name == name)?;
        let stored = Stored::resembled(self.schema, table, item)?;
        Some(Home {
            table: name.into(),
            tenant: stored.owner().or(self.names.tenant_of(deployed)).map(Text::from),
            key: self.schema.table_of(stored.entity).key.of(item),
        })
    }

    /// Gives the `moved` item copies of the objects of `item`. A value that is lost or damaged stays so.
    pub(crate) async fn follow(&self, deployed: &str, item: &Item, moved: &mut Item) -> Result<()> {
        let Some((from, to)) = self.home(deployed, item).zip(self.home(deployed, moved)) else { return Ok(()) };
        for (attribute, packed) in kept_as_objects(item) {
            match self.objects.copy(&packed, &from, &to).await {
                Ok(copy) => moved.insert(attribute.clone(), copy.to_value()),
                Err(LargeError::Missing | LargeError::Damaged(_)) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Counts all of a tenant's objects, orphans and those of fields since removed included. With `erase`, deletes them too.
    pub(crate) async fn of_tenant(&self, tenant: &str, erase: bool) -> Result<u64> {
        let (objects, mut count) = (&self.objects, 0);
        for table in self.schema.tables.iter().map(|table| &table.definition.name) {
            count += if erase { objects.erase(table, tenant).await } else { objects.count(table, tenant).await }?;
        }
        Ok(count)
    }
}
