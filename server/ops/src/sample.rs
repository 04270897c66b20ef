//! Reading some items from all over a table.

use std::num::NonZeroU32;

use leadkey_store::{Item, Value};

use crate::{Error, Job, Result, Sweep};

/// A scan gives one partition's items together, so a sample taken at one place could be all of one kind.
const MOST_SEGMENTS: u32 = 32;
/// A sample is held in memory, so ends here however few items it has.
const MOST_BYTES: usize = 256 << 20;

/// Up to `count` items, or all that the table has.
pub async fn sample(job: &Job<'_>, table: &str, count: NonZeroU32) -> Result<Vec<Item>> {
    // Each page costs a unit even if it is empty, so a table with little capacity is read at fewer places.
    let rate = job.read_rate(&table.into()).await.map_err(Error::store(format_args!("scan table `{table}`")))?;
    let segments = NonZeroU32::new(MOST_SEGMENTS.min(rate as u32)).unwrap_or(NonZeroU32::MIN);
    let mut sweep = Sweep::new(vec![table.into()], segments);
    let (mut items, mut bytes) = (Vec::new(), 0);
    while let Some(left) = count.get().checked_sub(items.len() as u32).filter(|left| *left > 0 && bytes < MOST_BYTES) {
        // Estimate how many more items will fit from the sizes of those read so far.
        let fit = bytes.checked_div(items.len()).map_or(1, |each| (MOST_BYTES - bytes).div_ceil(each) as u32);
        let Some(round) = sweep.next_up_to(job, "sampling", left.min(fit).div_ceil(segments.get())).await? else {
            break;
        };
        bytes += round.items().map(memory).sum::<usize>();
        items.extend(round.pages.into_iter().flatten().take(left as usize));
    }
    Ok(items)
}

/// A value of two bytes in the table takes dozens here.
fn memory(item: &Item) -> usize {
    item.size() + item.values_within() * size_of::<Value>()
}
