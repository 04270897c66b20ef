//! Writing a table out as DynamoDB exports one to S3.

mod gzip;
mod writer;

use std::num::NonZeroU32;
use std::path::Path;

use leadkey_store::Text;

pub use self::writer::Exported;
pub(crate) use self::writer::Writer;
use crate::job::Sweep;
use crate::{Job, Result};

/// Scans the table consistently into a new export under `root`, a file for each segment. An item that changes
/// meanwhile is exported as it was at some moment of the scan.
pub async fn export(job: &Job<'_>, table: &Text, root: &Path, segments: NonZeroU32) -> Result<Exported> {
    let (mut sweep, mut writer) =
        job.resume()?.unwrap_or_else(|| (Sweep::new(vec![table.clone()], segments), Writer::new()));
    while let Some(round) = sweep.next(job, "exporting").await? {
        writer.append(job, table, root, &round.pages).await?;
        if job.is_checkpoint_due() {
            writer.sync(root)?;
            job.save(&(&sweep, &writer))?;
        }
    }
    let exported = writer.finish(root)?;
    writer.copied.check_whole().map(|()| exported)
}
