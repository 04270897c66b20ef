//! Plans a whole transaction from what has been read so far. Nothing here touches the store.

use foldhash::HashMap;
use leadkey_error::{Error, Reason, Result};
use leadkey_schema::expr::{Bindings, Expr};
use leadkey_store::{Change, Item, ItemKey, limits};

use super::draft::Halt;
use super::instance::Instance;
use super::packing::{Packings, Unpacked};
use super::step::{Seen, StepPlanner};
use crate::context::Context;
use crate::handle::{Action, Address};

/// The items that have been read, or returned by failed conditions.
pub(super) type Known = HashMap<ItemKey, (Address, Option<Item>)>;

pub(super) struct Planner<'a> {
    pub context: &'a Context,
    pub known: &'a Known,
    packings: &'a Packings,
    /// Read every item, rather than leave any check to the store.
    pub informed: bool,
    pub actions: Vec<Action>,
    /// The address and record of each instance that was planned.
    pub records: Vec<(Address, Option<Item>)>,
    /// What must be read before there can be a plan.
    pub needs: Vec<Address>,
    /// What must be packed before then.
    pub unpacked: Vec<Unpacked>,
    /// Why the items, as they are, refuse the write.
    pub refusals: Vec<Error>,
}

impl<'a> Planner<'a> {
    pub fn new(context: &'a Context, known: &'a Known, packings: &'a Packings, informed: bool) -> Self {
        Self {
            context,
            known,
            packings,
            informed,
            actions: Vec::new(),
            records: Vec::new(),
            needs: Vec::new(),
            unpacked: Vec::new(),
            refusals: Vec::new(),
        }
    }

    /// An error here ends the call, whereas a refusal may go once the items are read again.
    pub fn plan(mut self, instances: &[Instance<'_>], has_receipt: bool) -> Result<Self> {
        let exports = instances.iter().any(|instance| !instance.step.exports.is_empty());
        let alone = instances.len() == 1 && !has_receipt && !self.informed && !exports;
        let mut steps = vec![Item::new(); instances.last().filter(|_| exports).map_or(0, |last| last.at + 1)];
        let (mut halted, mut written, mut unique) = (Vec::new(), Vec::new(), Vec::new());
        for instance in instances {
            if depends_on(instance, &halted) {
                halted.push(instance.at);
                continue;
            }
            let bindings = Bindings { each: &instance.each, steps: &steps, ..self.context.permit.bindings() };
            let (address, key_record) = instance.address(self.context, &bindings)?;
            if instance.step.verb.writes() && instances.len() > 1 {
                check_count(written.len() + 1)?;
                if written.contains(address.key()) {
                    return Err(written_twice(instance));
                }
                written.push(address.key().clone());
            }
            let planned = match self.seen(&address) {
                None if self.informed => Err(Halt::NeedsRead),
                seen => StepPlanner {
                    context: self.context,
                    instance,
                    bindings,
                    address: &address,
                    packings: self.packings,
                    alone,
                }
                .plan(key_record, seen),
            };
            match planned {
                Ok(planned) => {
                    if let Some(record) = planned.record.as_ref().filter(|_| !instance.step.exports.is_empty()) {
                        steps[instance.at] = record.clone();
                    }
                    self.add(planned.action)?;
                    self.records.push((address, planned.record));
                    unique.extend(planned.unique);
                    continue;
                }
                Err(Halt::NeedsRead) => self.needs.push(address),
                Err(Halt::NeedsPacking(value)) => self.unpacked.push(*value),
                Err(Halt::Refused(error)) if self.known.is_empty() && error.reason() == Reason::BadRequest => {
                    return Err(error);
                }
                Err(Halt::Refused(error)) => self.refusals.push(locate(error, instance)),
            }
            halted.push(instance.at);
        }
        if halted.is_empty() {
            self.plan_markers(&unique)?;
        }
        check_count(self.actions.len() + usize::from(has_receipt)).map(|()| self)
    }

    pub fn is_complete(&self) -> bool {
        self.needs.is_empty() && self.unpacked.is_empty()
    }

    pub fn seen(&self, address: &Address) -> Seen<'a> {
        self.known.get(address.key()).map(|(_, item)| item.as_ref())
    }

    /// DynamoDB takes one action for an item, so checks on it join its write.
    pub fn add(&mut self, action: Action) -> Result<()> {
        match self.actions.iter_mut().find(|earlier| earlier.address.key() == action.address.key()) {
            None => self.actions.push(action),
            Some(earlier) => {
                if earlier.change == Change::Check {
                    (earlier.address, earlier.change) = (action.address, action.change);
                }
                earlier.conditions.extend(action.conditions);
            }
        }
        check_count(self.actions.len())
    }

    /// Failures rank `NOT_FOUND`, `STALE_ETAG`, then the rest in the order of their steps.
    pub fn take_refusal(&mut self) -> Option<Error> {
        let rank = |error: &Error| match error.reason() {
            Reason::NotFound => 0,
            Reason::StaleEtag => 1,
            _ => 2,
        };
        std::mem::take(&mut self.refusals).into_iter().min_by_key(rank)
    }
}

fn depends_on(instance: &Instance<'_>, halted: &[usize]) -> bool {
    let mut depends = false;
    if !halted.is_empty() {
        instance.step.leaves(&mut |leaf| depends |= matches!(leaf, Expr::Step(step, _) if halted.contains(step)));
    }
    depends
}

/// Says which step, and which of its elements, an error is from.
fn locate(mut error: Error, instance: &Instance<'_>) -> Error {
    if !instance.step.name.is_empty() {
        error = error.with_metadata("step", instance.step.name.as_str());
    }
    match instance.step.for_each {
        Some(_) => error.with_metadata("element", instance.element.to_string()),
        None => error,
    }
}

pub(super) fn written_twice(instance: &Instance<'_>) -> Error {
    let problem = format!("writes one {} twice", instance.entity.name);
    match &instance.step.for_each {
        Some(list) => Error::bad_request(&list.name, problem),
        None => Error::new(Reason::BadRequest, format!("the request {problem}")),
    }
}

fn check_count(actions: usize) -> Result<()> {
    const MOST: usize = limits::TRANSACTION_ACTIONS;
    if actions <= MOST {
        return Ok(());
    }
    Err(Error::new(
        Reason::BadRequest,
        format!("the transaction needs more than {MOST} actions, counting its receipt and unique markers"),
    ))
}
