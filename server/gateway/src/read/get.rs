//! Gets: one, a batch, or several at one instant.

use leadkey_cache::{CacheTag, CacheTags};
use leadkey_error::{Error, Reason, Result};
use leadkey_planner::bind;
use leadkey_planner::guard::Address;
use leadkey_schema::Step;
use leadkey_schema::expr::{Bindings, Predicate};
use leadkey_store::{Item, Text, limits};
use smallvec::SmallVec;

use super::Answer;
use crate::context::Context;
use crate::handle::Handle;

pub(super) struct Gets<'a> {
    steps: &'a [Step],
    gets: SmallVec<[Get; 1]>,
    together: bool,
}

struct Get {
    step: usize,
    address: Address,
    filter: Predicate,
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
                let address = Address::of(&context.invocation(), entity, &record, entity.key.shard(entity, &record))?;
                gets.push(Get { step: at, address, filter: context.invocation().filter(&step.condition, &bindings)? });
            }
        }
        Ok(Self { steps, gets, together })
    }

    pub fn tags(&self) -> CacheTags {
        self.gets.iter().map(|get| CacheTag::item(get.address.key())).collect()
    }

    pub fn tables(&self) -> impl Iterator<Item = &Text> {
        self.gets.iter().map(|get| &get.address.key().table)
    }

    pub async fn execute(self, handle: &Handle<'_>, consistent: bool, answer: &mut Answer) -> Result<()> {
        let context = handle.context;
        let consistent = consistent || self.steps.iter().any(|step| step.consistent);
        let is_single = !self.together && self.steps.iter().all(|step| step.for_each.is_none());
        let items: SmallVec<[Option<Item>; 1]> = match &self.gets[..] {
            [] => SmallVec::new(),
            [get] if !self.together => [handle.get(&get.address, consistent).await?].into(),
            _ => Box::pin(self.read_several(handle, consistent)).await?.into(),
        };
        // An item's size is known only once it is read, and paid for.
        handle.afford_reads(0.0)?;
        // Of several gets, those that find nothing are left out, unless one of them is the whole response.
        let outputs_of = |get: &Get| context.method().response.outputs_of(get.step);
        let is_needed = |get: &Get| is_single || outputs_of(get).any(|output| output.number.is_none());
        for (get, item) in self.gets.iter().zip(items) {
            let entity = &context.schema()[self.steps[get.step].entity];
            let mut found = false;
            if let Some(mut record) = item {
                found = context.route().admits(get.address.inspect(&context.invocation(), entity, &mut record)?)
                    && get.filter.holds(&context.permit.bindings(), &record)?;
                if found {
                    answer.depends_on(entity, &record);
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

    async fn read_several(&self, handle: &Handle<'_>, consistent: bool) -> Result<Vec<Option<Item>>> {
        let addresses: Vec<&Address> = self.gets.iter().map(|get| &get.address).collect();
        if !self.together {
            return handle.get_many(&addresses, consistent, true).await;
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
