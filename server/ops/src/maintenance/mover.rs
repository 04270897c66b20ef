//! Bringing items from the forms that `formerly` gives to the present ones, while callers go on writing them.

use std::borrow::Cow;

use leadkey_planner::stored::Stored;
use leadkey_schema::{MOVED_AWAY, MOVED_IN, Operation};
use leadkey_store::{Action, Change, Condition, Error as StoreError, Item, ItemKey, Path, Value, Write, capacity};
use tokio::sync::Semaphore;

use super::{Examiner, Finding, Located, Problem, identity};
use crate::objects::{self, kept_as_objects};
use crate::{Error, Job, Result};

/// Each attempt starts from the item that beat the one before. A busy item must move too, so there are many.
const ATTEMPTS: usize = 64;

pub struct Mover<'a, 'j> {
    job: &'a Job<'j>,
    examiner: &'a Examiner<'a>,
    copies: Semaphore,
}

pub enum Outcome {
    /// It has no former form, or no longer has.
    Needless,
    Moved,
    Converted,
    Left(Finding),
}

/// How one attempt ended.
enum Attempt {
    /// With the item that it left.
    Done(Outcome, Option<Item>),
    /// Another writer came first, and left this.
    Lost(Option<Item>),
    Refused(Problem, String),
}

impl<'a, 'j> Mover<'a, 'j> {
    pub fn new(job: &'a Job<'j>, examiner: &'a Examiner<'a>) -> Self {
        Self { job, examiner, copies: Semaphore::new(objects::AT_ONCE) }
    }

    /// Also gives the item as it now is, unless it is gone.
    pub async fn bring<'i>(&self, item: &'i Item) -> Result<(Outcome, Option<Cow<'i, Item>>)> {
        let mut item = Cow::Borrowed(item);
        let mut refusal = (Problem::Unrepairable, "other writers keep changing it; run the backfill again".to_owned());
        for _ in 0..ATTEMPTS {
            // A run that was killed may have left either flag.
            if item.get(MOVED_AWAY).is_some() {
                return self.remove_flag(&item, MOVED_AWAY).await.map(|()| (Outcome::Needless, None));
            }
            let stored = self.examiner.resembled(&item).filter(|it| self.examiner.is_named(it.entity));
            let attempt = match stored.filter(|it| it.entity.former_parts().next().is_some() && !it.is_misfiled()) {
                Some(stored) => self.attempt(&stored).await?,
                None => None,
            };
            match attempt {
                None => return Ok((Outcome::Needless, Some(item))),
                Some(Attempt::Done(outcome, left)) => return Ok((outcome, left.map(Cow::Owned))),
                Some(Attempt::Lost(None)) => return Ok((Outcome::Needless, None)),
                Some(Attempt::Lost(Some(changed))) => item = Cow::Owned(changed),
                Some(Attempt::Refused(problem, why)) => {
                    refusal = (problem, why);
                    break;
                }
            }
        }
        let (problem, why) = refusal;
        let entity = self.examiner.resembled(&item).map(|stored| stored.entity.name.clone());
        let finding =
            Finding::new(problem, self.examiner.key_of(&item), entity, format!("it keeps its former form: {why}"));
        Ok((Outcome::Left(finding), Some(item)))
    }

    /// `None` where there is nothing to do.
    async fn attempt(&self, stored: &Stored<'a, '_>) -> Result<Option<Attempt>> {
        let key = match stored.present_key() {
            Ok(key) => key,
            Err(why) => return Ok(Some(Attempt::Refused(Problem::Unrepairable, why))),
        };
        if key.is_none() && stored.item.get(MOVED_IN).is_some() {
            self.remove_flag(stored.item, MOVED_IN).await?;
        }
        if key.is_none() && stored.former_fields().is_empty() {
            return Ok(None);
        }
        if let Some(doubt) = self.examiner.in_doubt(stored.entity, || identity::doubt(stored)) {
            return Ok(Some(Attempt::Refused(Problem::DoubtfulEntity, doubt)));
        }
        let (converted, change, conditions) = stored.converted();
        if let Some(key) = key {
            return self.relocate(stored, converted.into_iter().chain(key).collect()).await.map(Some);
        }
        let write = Write { target: self.examiner.key_of(stored.item), change, condition: Condition::all(conditions) };
        let units = capacity::of_write(self.examiner.table, Some(stored.item), Some(&converted), false).write_units();
        Ok(Some(match self.job.write(write, units).await {
            Ok(()) => Attempt::Done(Outcome::Converted, Some(converted)),
            Err(StoreError::ConditionFailed(mut failed)) => Attempt::Lost(failed.pop().and_then(|(_, item)| item)),
            Err(StoreError::Invalid(why)) => Attempt::Refused(Problem::Unrepairable, why),
            Err(error) => return Err(self.failed(error)),
        }))
    }

    /// One transaction takes the item from its former key, puts it under the present one, and points its unique markers
    /// there.
    async fn relocate(&self, stored: &Stored<'a, '_>, mut moved: Item) -> Result<Attempt> {
        let refused = |why: &str| Ok(Attempt::Refused(Problem::Unrepairable, why.into()));
        let (from, to) = (self.examiner.key_of(stored.item), self.examiner.key_of(&moved));
        let Some(unchanged) = stored.while_unchanged() else {
            return refused("it has too many attributes to compare in one condition; give its entity an ETAG");
        };
        if kept_as_objects(stored.item).next().is_some() {
            let Some(offloaded) = &self.job.offloaded else {
                return refused("it has a value that is kept as an object, and `large.bucket` is not set");
            };
            let _copying = self.copies.acquire().await;
            offloaded.follow(self.examiner.deployed, stored.item, &mut moved).await?;
        }
        let flagged = |item: &Item, flag: &str| {
            Change::Put(item.clone().into_iter().chain([(flag.into(), Value::Bool(true))]).collect())
        };
        let is_watched = self.is_watched(stored);
        let (leave, arrive) = match is_watched {
            true => (flagged(&from.key, MOVED_AWAY), flagged(&moved, MOVED_IN)),
            false => (Change::Delete, Change::Put(moved.clone())),
        };
        let is_free = Condition::Missing(Path::new(self.examiner.table.partition_attribute()));
        let mut writes = vec![
            Write { target: from.clone(), change: leave, condition: Condition::all(unchanged) },
            Write { target: to.clone(), change: arrive, condition: Some(is_free) },
        ];
        writes.extend(self.marker_writes(&from, &moved).await?);
        match self.job.transact(writes.into()).await {
            Ok(()) => {}
            Err(StoreError::ConditionFailed(failed)) => {
                return match failed.into_iter().min_by_key(|(at, _)| *at) {
                    Some((0, item)) => Ok(Attempt::Lost(item)),
                    Some((1, _)) => refused(&format!("another item has its new key, {}", Located(&to))),
                    _ => Ok(Attempt::Lost(Some(stored.item.clone()))),
                };
            }
            Err(StoreError::Invalid(why)) => return refused(&why),
            Err(error) => return Err(self.failed(error)),
        }
        if is_watched {
            self.remove_flag(&to.key, MOVED_IN).await?;
            self.remove_flag(&from.key, MOVED_AWAY).await?;
        }
        Ok(Attempt::Done(Outcome::Moved, Some(moved)))
    }

    /// For the markers that name the item's former key. The rest of the backfill sees to any that it lacks.
    async fn marker_writes(&self, from: &ItemKey, moved: &Item) -> Result<Vec<Write>> {
        let stored = self.examiner.resembled(moved).filter(|stored| !stored.entity.unique.is_empty());
        let claims = stored.and_then(|stored| self.examiner.claims(&stored, &stored.record().ok()?).ok());
        let mut writes = Vec::new();
        for claim in claims.unwrap_or_default() {
            let marker = self.job.get(&claim.marker).await.map_err(|error| self.failed(error))?;
            if claim.holder(marker.as_ref()).as_ref() == Some(from) {
                writes.push(claim.put_over(marker.as_ref()));
            }
        }
        Ok(writes)
    }

    /// A tombstone goes with its flag.
    async fn remove_flag(&self, item: &Item, flag: &str) -> Result<()> {
        let change =
            if flag == MOVED_AWAY { Change::Delete } else { Change::Update(vec![Action::Remove(Path::new(flag))]) };
        let write =
            Write { target: self.examiner.key_of(item), change, condition: Some(Condition::Exists(Path::new(flag))) };
        match self.job.write(write, 1.0).await {
            Ok(()) | Err(StoreError::ConditionFailed(_)) => Ok(()),
            Err(error) => Err(self.failed(error)),
        }
    }

    fn is_watched(&self, stored: &Stored<'_, '_>) -> bool {
        let mut operations = self.examiner.schema().methods.iter().map(|method| &method.operation);
        operations.any(|it| matches!(it, Operation::Watch(_)) && it.entities().contains(&stored.entity.id))
    }

    fn failed(&self, cause: StoreError) -> Error {
        Error::Store { action: format!("move the items of `{}`", self.examiner.deployed), cause }
    }
}
