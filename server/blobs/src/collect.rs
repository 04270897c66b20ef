//! A pass over one table's objects, which marks the orphans and deletes those that were marked long enough ago.
//!
//! Each object names its item, so a pass reads no other item. Passes may overlap, and may stop anywhere.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures_util::TryStreamExt;
use futures_util::future::join_all;
use leadkey_store::{ItemKey, Store};
use serde::Serialize;
use tokio::time::{Instant, sleep_until};

use crate::bucket::Entry;
use crate::names::{MARK, SHARED, TENANTS, folder, segment};
use crate::schedule::{Cursor, Turn};
use crate::{Error, Objects, Reference, Result};

const AT_ONCE: usize = 8;
/// A pass goes on past an object that it cannot judge, but not past an outage.
const FAILURES_IN_A_ROW: u32 = 32;

#[derive(Clone)]
pub struct Collector {
    pub objects: Arc<Objects>,
    pub store: Arc<dyn Store>,
}

/// Counts of objects.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Tally {
    /// Referred to by their items, or too new to tell.
    pub live: u64,
    /// Orphans within their retention.
    pub waiting: u64,
    pub deleted: u64,
    pub deleted_bytes: u64,
    /// Not written for this table, and left alone.
    pub foreign: u64,
    /// Could not be judged, and left alone.
    pub failed: u64,
    #[serde(skip)]
    pub first_failure: Option<String>,
}

/// One of [`Objects::folders_of`].
#[derive(Clone, Copy)]
struct Folder<'a> {
    owner: &'a str,
    name: &'a str,
}

/// What a listing has under one object's name.
struct Found {
    id: String,
    object: Option<Entry>,
    marked: Option<SystemTime>,
}

enum Verdict {
    Live,
    Waiting,
    Deleted(u64),
    Foreign,
    Gone,
}

pub(crate) struct Pass<'a> {
    collector: &'a Collector,
    table: &'a str,
    turn: Turn<'a>,
    tally: Tally,
    failures_in_a_row: u32,
    progress: &'a mut (dyn FnMut(&Tally) + Send),
}

impl<'a> Pass<'a> {
    pub async fn run(
        collector: &'a Collector,
        table: &'a str,
        turn: Turn<'a>,
        progress: &'a mut (dyn FnMut(&Tally) + Send),
    ) -> Result<Tally> {
        let tenants = collector.objects.bucket.folders(TENANTS).await?;
        let folders = [SHARED.into()].into_iter().chain(tenants.iter().map(|tenant| format!("{TENANTS}/{tenant}")));
        let start = turn.cursor.clone();
        let mut pass = Self { collector, table, turn, tally: Tally::default(), failures_in_a_row: 0, progress };
        for owner in Vec::from_iter(folders.filter(|owner| *owner >= start.folder)) {
            for name in collector.objects.folders_of(table, &owner).await? {
                let resumes = owner == start.folder && name == segment(table);
                pass.folder(Folder { owner: &owner, name: &name }, if resumes { &start.after } else { "" }).await?;
            }
        }
        pass.turn.finish().await.map(|()| pass.tally)
    }

    async fn folder(&mut self, folder: Folder<'_>, after: &str) -> Result<()> {
        let (objects, path) = (&self.collector.objects, format!("{}/{}", folder.owner, folder.name));
        objects.bucket.remove_drafts(&path, objects.timing.grace()).await?;
        let (mut entries, mut batch) = (objects.bucket.list(&path, after).await?, Vec::<Found>::new());
        while let Some(entry) = entries.try_next().await? {
            let marks = entry.name.strip_suffix(MARK);
            if let Some(found) = batch.last_mut().filter(|found| Some(found.id.as_str()) == marks) {
                found.marked = Some(entry.written);
                continue;
            }
            if batch.len() == AT_ONCE {
                self.batch(folder, std::mem::take(&mut batch)).await?;
            }
            batch.push(match marks {
                Some(id) => Found { id: id.into(), object: None, marked: Some(entry.written) },
                None => Found { id: entry.name.clone(), object: Some(entry), marked: None },
            });
        }
        self.batch(folder, batch).await
    }

    async fn batch(&mut self, folder: Folder<'_>, batch: Vec<Found>) -> Result<()> {
        let (began, objects, now, table) = (Instant::now(), &self.collector.objects, self.turn.now, self.table);
        let mut read_units = 0.0;
        let collector = self.collector;
        for judged in join_all(batch.iter().map(|found| collector.judge(table, folder, found, now))).await {
            read_units += judged.as_ref().map_or(1.0, |(_, units)| *units);
            self.count(judged.map(|(verdict, _)| verdict));
        }
        (self.progress)(&self.tally);
        let last = if folder.name == segment(table) { batch.last() } else { None };
        let after = last.map(|found| format!("{}{MARK}", found.id)).unwrap_or_default();
        let is_outage = self.failures_in_a_row >= FAILURES_IN_A_ROW;
        self.turn.advance(Cursor { folder: folder.owner.into(), after }, is_outage).await?;
        if is_outage {
            return Err(Error::Unavailable(self.tally.first_failure.clone().unwrap_or_default()));
        }
        sleep_until(began + Duration::from_secs_f64(read_units / f64::from(objects.timing.read_units_per_second)))
            .await;
        Ok(())
    }

    fn count(&mut self, judged: Result<Verdict>) {
        let tally = &mut self.tally;
        self.failures_in_a_row =
            if matches!(judged, Err(Error::Unavailable(_))) { self.failures_in_a_row + 1 } else { 0 };
        let (state, count) = match judged {
            Ok(Verdict::Gone) | Err(Error::Missing) => return,
            Ok(Verdict::Live) => ("live", &mut tally.live),
            Ok(Verdict::Waiting) => ("waiting", &mut tally.waiting),
            Ok(Verdict::Foreign) | Err(Error::NotOwner { .. }) => ("foreign", &mut tally.foreign),
            Ok(Verdict::Deleted(bytes)) => {
                tally.deleted_bytes += bytes;
                ("deleted", &mut tally.deleted)
            }
            Err(error) => {
                tally.first_failure.get_or_insert_with(|| error.to_string());
                ("failed", &mut tally.failed)
            }
        };
        *count += 1;
        metrics::counter!("leadkey_collector_objects_total", "state" => state).increment(1);
    }
}

impl Collector {
    /// Also gives the read units that it took. `now` is by the bucket's clock, as the entry's times are.
    async fn judge(&self, table: &str, within: Folder<'_>, found: &Found, now: SystemTime) -> Result<(Verdict, f64)> {
        let Objects { bucket, timing, .. } = &*self.objects;
        let Some(reference) = Reference::parse(&format!("{}/{}", within.name, found.id)) else {
            return Ok((Verdict::Foreign, 0.0));
        };
        let name = format!("{}/{}", within.owner, reference.as_str());
        let mark = format!("{name}{MARK}");
        let is_older = |time: SystemTime, age| now.duration_since(time).is_ok_and(|since| since >= age);
        let object = match &found.object {
            None => return bucket.delete(&mark).await.map(|()| (Verdict::Gone, 0.0)),
            Some(object) if object.bytes == 0 => return Ok((Verdict::Foreign, 0.0)),
            Some(object) if !is_older(object.written, timing.grace()) => return Ok((Verdict::Live, 0.0)),
            Some(object) => object,
        };
        let head = self.objects.head(&name).await?.filter(|head| folder(head.tenant.as_deref()) == within.owner);
        let Some(head) = head else { return Ok((Verdict::Foreign, 0.0)) };
        let claim = self.objects.recent_claim(table, head.tenant.as_deref()).await?;
        if claim.is_replica || !claim.record.covers(&head.table_id) {
            return Ok((Verdict::Foreign, 0.0));
        }
        let read = self.store.get(&ItemKey { table: claim.deployed.clone(), key: head.key }, true).await?;
        // Any attribute counts, since the schema that wrote the item may be newer than this one.
        let is_live = read.value.is_some_and(|item| item.iter().any(|(_, value)| reference.is_named_by(value)));
        let verdict = match (is_live, found.marked) {
            (true, None) => Verdict::Live,
            (true, Some(_)) => bucket.delete(&mark).await.map(|()| Verdict::Live)?,
            (false, None) => bucket.put(&mark, Default::default()).await.map(|()| Verdict::Waiting)?,
            (false, Some(marked))
                if timing.only_marks || !is_older(marked, timing.retention) || bucket.is_being_copied() =>
            {
                Verdict::Waiting
            }
            (false, Some(_)) => {
                bucket.delete(&name).await?;
                bucket.delete(&mark).await.map(|()| Verdict::Deleted(object.bytes))?
            }
        };
        Ok((verdict, read.capacity.read_units()))
    }
}
