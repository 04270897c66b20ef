//! Writing a tenant's items out, as an export for each table.

use std::path::Path;

use super::{Census, Ownership, Table, Tenant};
use crate::export::Writer;
use crate::item_file::{Entry, ItemFile};
use crate::{Error, Exported, Job, Result, manifest};

impl Tenant<'_> {
    /// Each table's export lies under the schema's name for the table. All are read back at the end.
    pub async fn export(&self, job: &Job<'_>, root: &Path) -> Result<(Census, Vec<Exported>)> {
        let (mut sweep, mut census, mut writer, mut exports) =
            job.resume()?.unwrap_or_else(|| (self.sweep(), Census::new(self), Writer::new(), Vec::new()));
        while let Some(mut round) = sweep.next(job, "exporting from").await? {
            for page in &mut round.pages {
                page.retain(|item| census.count(self, round.table, item));
            }
            let root = root.join(self.tables[round.table].name.as_str());
            writer.append(job, &self.tables[round.table].definition.name, &root, &round.pages).await?;
            if round.ends_table {
                exports.push(writer.finish(&root)?);
            }
            if job.is_checkpoint_due() {
                writer.sync(&root)?;
                job.save(&(&sweep, &census, &writer, &exports))?;
            }
        }
        self.tables.iter().zip(&exports).try_for_each(|(table, export)| self.verify(job, table, export))?;
        census.objects = exports.iter().map(|export| export.objects).sum();
        writer.copied.check_whole().map(|()| (census, exports))
    }

    /// The files must match their checksums, and hold as many items as were found, each of them the tenant's.
    fn verify(&self, job: &Job<'_>, table: &Table<'_>, export: &Exported) -> Result<()> {
        job.advance(|progress| progress.doing = format!("verifying the export of `{}`", table.name));
        let mut read = 0;
        for path in manifest::data_files(&export.folder)? {
            let mut file = ItemFile::open(&path)?;
            while let Some(Entry { line, item, .. }) = file.next_entry()? {
                if !item.is_some_and(|item| matches!(self.ownership(table, &item), Ownership::Theirs(_))) {
                    return Err(file.problem(line, "this item is not the tenant's".into()));
                }
                read += 1;
                job.advance(|progress| progress.items = read);
            }
        }
        let problem = format!("it holds {read} items, and {} were written", export.items);
        if read == export.items { Ok(()) } else { Err(Error::BadExport { path: export.folder.clone(), problem }) }
    }
}
