//! Gets: one, a batch, or several at one instant.

use leadkey_cache::{CacheTag, CacheTags};
use leadkey_error::{Error, Reason, Result};
use leadkey_planner::guard::Address;
use leadkey_planner::{Candidates, bind};
use leadkey_schema::expr::{Bindings, Predicate};
use leadkey_schema::{Entity, Step};
use leadkey_store::{Item, Text, limits};
use smallvec::SmallVec;

use super::Answer;
use super::misfits::admits;
use crate::context::Context;
use crate::handle::Handle;

pub(super) struct Gets<'a> {
    steps: &'a [Step],
    gets: SmallVec<[Get; 1]>,
    together: bool,
}

/// A live record, or why its item cannot be read.
type Found = Result<Option<Item>>;

/// Picks the addresses that are read together.
type Round = fn(&Candidates) -> Vec<&Address>;

/// So few that a transaction can hold them, even at an item's largest size.
const KEYS_AT_ONE_INSTANT: usize = 10;

struct Get {
    step: usize,
    candidates: Candidates,
    filter: Predicate,
}

impl Get {
    fn is_moving(&self) -> bool {
        !self.candidates.former().is_empty()
    }
}

impl<'a> Gets<'a> {
    pub fn bind(context: &Context, steps: &'a [Step], together: bool) -> Result<Self> {
        let mut gets = SmallVec::new();
        for (at, step) in steps.iter().enumerate() {
            let entity = &context.schema()[step.entity];
            for each in &bind::elements(&context.invocation(), step)? {
                let bindings = Bindings { each, ..context.permit.bindings() };
                let record = bind::record(entity, &step.key, &bindings)?;
                bind::check_repeated_key(step, entity, &record, &bindings)?;
                let (call, shard) = (context.invocation(), entity.key.shard(entity, &record));
                let candidates = Candidates::of(&call, step, &bindings, &record, shard)?;
                gets.push(Get { step: at, candidates, filter: call.filter(&step.condition, &bindings)? });
            }
        }
        Ok(Self { steps, gets, together })
    }

    pub fn tags(&self) -> CacheTags {
        self.gets.iter().flat_map(|get| get.candidates.iter()).map(|address| CacheTag::item(address.key())).collect()
    }

    pub fn tables(&self) -> impl Iterator<Item = &Text> {
        self.gets.iter().map(|get| &get.candidates.home.key().table)
    }

    pub async fn execute(self, handle: &Handle<'_>, consistent: bool, answer: &mut Answer) -> Result<()> {
        let context = handle.context;
        let consistent =
            consistent || self.steps.iter().any(|step| step.consistent) || self.gets.iter().any(Get::is_moving);
        let is_single = !self.together && self.steps.iter().all(|step| step.for_each.is_none());
        let records: SmallVec<[Found; 1]> = match &self.gets[..] {
            [] => SmallVec::new(),
            [get] if !self.together && get.candidates.iter().nth(1).is_none() => {
                let (address, entity) = (&get.candidates.home, self.entity(context, get));
                [live_record(context, entity, address, handle.get(address, consistent).await?)].into()
            }
            _ => Box::pin(self.find_all(handle, consistent)).await?.into(),
        };
        // An item's size is known only once it is read, and paid for.
        handle.afford_reads(0.0)?;
        // Of several gets, those that find nothing are left out, unless one of them is the whole response.
        let outputs_of = |get: &Get| context.method().response.outputs_of(get.step);
        let is_needed = |get: &Get| is_single || outputs_of(get).any(|output| output.number.is_none());
        for (get, record) in self.gets.iter().zip(records) {
            let entity = self.entity(context, get);
            let mut found = false;
            if let Some(record) = record? {
                found = get.filter.holds(&context.permit.bindings(), &record)?;
                if found {
                    answer.depends_on(context, entity, &record);
                    answer.response.push_step(context, get.step, &record)?;
                }
            }
            if !found && is_needed(get) {
                return Err(bind::not_found(entity));
            }
            answer.response.check_size()?;
        }
        Ok(())
    }

    fn entity<'c>(&self, context: &'c Context, get: &Get) -> &'c Entity {
        &context.schema()[self.steps[get.step].entity]
    }

    /// Each round reads further addresses of the gets that have no item yet. A transaction reads them all at once.
    async fn find_all(&self, handle: &Handle<'_>, consistent: bool) -> Result<Vec<Found>> {
        let mut found = Vec::from_iter(self.gets.iter().map(|_| Ok(None)));
        let all: Round = |it| it.iter().collect();
        let in_turn: [Round; 3] =
            [|it| it.former().iter().collect(), |it| it.likely().collect(), |it| it.unlikely().iter().collect()];
        for round in if self.together { std::slice::from_ref(&all) } else { &in_turn } {
            let missing = Vec::from_iter((0..found.len()).filter(|at| matches!(found[*at], Ok(None))));
            self.find(handle, &missing, *round, (self.together, consistent), &mut found).await?;
        }
        // DynamoDB applies a transaction item by item, so plain reads can find a moving item under neither key. Only a
        // transaction proves that there is none, and it does not count against the call's cap.
        let is_in_doubt = |at: &usize| !self.together && matches!(found[*at], Ok(None)) && self.gets[*at].is_moving();
        let in_doubt = Vec::from_iter((0..found.len()).filter(is_in_doubt));
        let each = in_doubt.iter().map(|at| self.gets[*at].candidates.iter().count()).max().unwrap_or(1);
        for gets in in_doubt.chunks((KEYS_AT_ONE_INSTANT / each).max(1)) {
            handle.context.used.lock().uncapped_read += 2.0 * (each * gets.len()) as f64;
            self.find(handle, gets, all, (true, true), &mut found).await?;
        }
        Ok(found)
    }

    async fn find(
        &self,
        handle: &Handle<'_>,
        gets: &[usize],
        round: Round,
        (together, consistent): (bool, bool),
        found: &mut [Found],
    ) -> Result<()> {
        let mut wanted = Vec::new();
        for at in gets {
            wanted.extend(round(&self.gets[*at].candidates).into_iter().map(|address| (*at, address)));
        }
        if wanted.is_empty() {
            return Ok(());
        }
        let items =
            Self::read(handle, wanted.iter().map(|(_, address)| *address).collect(), together, consistent).await?;
        for ((at, address), item) in wanted.into_iter().zip(items) {
            if matches!(found[at], Ok(None)) {
                found[at] = live_record(handle.context, self.entity(handle.context, &self.gets[at]), address, item);
            }
        }
        Ok(())
    }

    async fn read(
        handle: &Handle<'_>,
        addresses: Vec<&Address>,
        together: bool,
        consistent: bool,
    ) -> Result<Vec<Option<Item>>> {
        match addresses[..] {
            _ if together => {}
            [only] => return Ok(vec![handle.get(only, consistent).await?]),
            _ => return handle.get_many(&addresses, consistent, true).await,
        }
        let mut distinct: Vec<&Address> = Vec::new();
        let mut positions = Vec::new();
        for address in addresses {
            positions.push(distinct.iter().position(|seen| seen.key() == address.key()).unwrap_or(distinct.len()));
            distinct.extend(positions.last().is_some_and(|at| *at == distinct.len()).then_some(address));
            if distinct.len() > limits::TRANSACTION_ACTIONS {
                return Err(Error::new(
                    Reason::BadRequest,
                    format!("a transaction reads at most {} items", limits::TRANSACTION_ACTIONS),
                ));
            }
        }
        let items = handle.get_together(&distinct).await?;
        Ok(positions.into_iter().map(|at| items.get(at).cloned().flatten()).collect())
    }
}

fn live_record(context: &Context, entity: &Entity, address: &Address, item: Option<Item>) -> Found {
    let Some(mut record) = item else { return Ok(None) };
    let standing = address.inspect(&context.invocation(), entity, &mut record)?;
    Ok(admits(context, entity, standing, &record).then_some(record))
}
