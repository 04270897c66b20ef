//! Plans the steps of one all-or-nothing write from the items that are known so far.

use leadkey_error::{Error, Reason, Result};
use leadkey_schema::Verb;
use leadkey_store::{Change, Item, limits};

use crate::commit::{Action, Commit};
use crate::diff::{Delegated, PlannedStep, diff};
use crate::draft::{Base, Halt, Planning};
use crate::evaluate::evaluate;
use crate::guard::Address;
use crate::input::{Input, Instance};
use crate::{Invocation, Items, Packer, blind};

#[derive(Clone, Copy)]
pub struct Transaction<'a> {
    pub call: &'a Invocation<'a>,
    pub instances: &'a [Instance<'a>],
    /// Whether the caller will add a receipt to the commit.
    pub has_receipt: bool,
}

/// Which items a plan asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reads {
    /// Only those that it cannot do without. The store checks the rest.
    Fewest,
    /// Every one, so that the outcome is known without sending anything.
    All,
}

/// What the caller must do. After a read or a packing, it plans again.
pub enum Next {
    Read(Vec<Address>),
    /// Read these at one instant, since a refusal may rest on them. With them comes that refusal, if it is true of its
    /// own item whatever the others hold. It serves where they cannot be read, though another might have come before it.
    ReadTogether(Vec<Address>, Option<Error>),
    /// Pack the values that the packer was asked for.
    Pack,
    Refuse(Error),
    Commit(Commit),
}

/// Failures rank `NOT_FOUND`, `STALE_ETAG`, then the rest in the order of their instances.
type Rank = (u8, usize);

/// One pass over the instances.
pub(crate) struct Pass<'a> {
    pub call: &'a Invocation<'a>,
    pub items: &'a Items,
    pub reads: Reads,
    pub needs: Vec<Address>,
    /// Items that hold a unique value which the call wants.
    pub holders: Vec<Address>,
    actions: Vec<Action>,
    refusal: Option<(Rank, Error)>,
}

/// How far an instance got.
struct Progress {
    /// `None` where it depends on a step that has no outcome, or no item could change its refusal.
    address: Option<Address>,
    /// The other addresses of a moving item that was not found.
    vacant: Vec<Address>,
    is_blind: bool,
}

impl Transaction<'_> {
    /// An error is a fault of the request, whatever is stored.
    pub fn plan(&self, items: &Items, reads: Reads, packer: &mut dyn Packer) -> Result<Next> {
        let Self { call, instances, has_receipt } = *self;
        let (needs, holders, actions) = Default::default();
        let mut pass = Pass { call, items, reads, needs, holders, actions, refusal: None };
        let has_exports = instances.iter().any(|instance| !instance.step.exports.is_empty());
        let is_alone = instances.len() == 1 && !has_receipt && reads == Reads::Fewest;
        let mut exported = vec![Item::new(); if has_exports { call.method.operation.steps().len() } else { 0 }];
        let (mut progress, mut returned, mut unique) = (Vec::<Progress>::new(), Vec::new(), Vec::new());
        let (mut halted, mut written, mut needs_packing) = (Vec::new(), Vec::new(), false);

        for (position, instance) in instances.iter().enumerate() {
            let is_dependent = has_exports && instance.depends_on(|_| true);
            let (mut address, mut vacant) = (None, Vec::new());
            let planned = if is_dependent && instance.depends_on(|step| halted.contains(&step)) {
                Err(Halt::NeedsRead)
            } else {
                let bound = Input::bind(call, instance, &exported, items).and_then(|(input, key_record)| {
                    if instance.step.verb.writes() && instances.len() > 1 {
                        note_written(&mut written, &input)?;
                    }
                    Ok((input, key_record))
                });
                match bound {
                    Ok((input, key_record)) => {
                        let planned = pass.step(&input, key_record, packer, is_alone);
                        if planned.is_ok() {
                            pass.check_vacant(&input)?;
                        }
                        pass.needs.extend(input.unread);
                        (address, vacant) = (Some(input.address), input.vacant);
                        planned
                    }
                    Err(error) if is_dependent => Err(Halt::Refused(error)),
                    Err(error) => return Err(locate(error, instance)),
                }
            };
            let is_unread = address.as_ref().is_some_and(|address| items.get(address).is_none());
            let is_blind = is_unread && planned.is_ok() && !is_dependent;
            if planned.is_err() {
                halted.push(instance.at);
            }
            match planned {
                Ok(PlannedStep { action, returned: item, exported: record, unique: changes }) => {
                    if let Some(record) = record {
                        exported[instance.at] = record;
                    }
                    returned.push((action.address.clone(), item));
                    unique.extend(changes);
                    pass.add(action)?;
                }
                Err(Halt::NeedsRead) => pass.needs.extend(address.clone()),
                Err(Halt::NeedsPacking) => needs_packing = true,
                Err(Halt::Refused(error)) => {
                    // Only a create is refused unread, and then no item could change that.
                    if is_unread {
                        (address, vacant) = (None, Vec::new());
                    }
                    pass.refuse(position, locate(error, instance));
                }
            }
            progress.push(Progress { address, vacant, is_blind });
        }
        if needs_packing {
            return Ok(Next::Pack);
        }
        if halted.is_empty() {
            pass.plan_markers(&unique)?;
        }
        check_count(pass.actions.len() + usize::from(has_receipt))?;
        self.conclude(pass, &progress, returned)
    }

    fn conclude(
        &self,
        mut pass: Pass<'_>,
        progress: &[Progress],
        items: Vec<(Address, crate::Returned)>,
    ) -> Result<Next> {
        // The holder of a unique value most likely refuses the call, so it is read with all that the refusal needs.
        let awaits_holder = pass.holders.iter().any(|holder| pass.needs.contains(holder));
        if pass.refusal.is_none() && !awaits_holder {
            if !pass.needs.is_empty() {
                return Ok(Next::Read(distinct(pass.needs.iter())?));
            }
            // A call that changes nothing, and rests on one item, took effect when that was read.
            if let [only] = &pass.actions[..]
                && only.change == Change::Check
                && pass.items.get(&only.address).is_some()
                && !self.has_receipt
            {
                pass.actions.clear();
            }
            pass.actions.iter_mut().for_each(Action::settle_conditions);
            return Ok(Next::Commit(Commit { actions: pass.actions, items }));
        }
        let rank = pass.refusal.as_ref().map_or(LAST, |(rank, _)| *rank);
        let decisive = self.decisive(progress, rank);
        let addresses =
            distinct(decisive.iter().flat_map(|it| it.address.iter().chain(&it.vacant)).chain(&pass.holders))?;
        let is_known = |address: &Address| pass.items.get(address).is_some();
        let is_settled = match &addresses[..] {
            [only] if is_known(only) => true,
            // An unread item of the last commit met its conditions, and would meet them again.
            _ => {
                addresses.iter().all(|address| pass.items.is_of_last_instant(address))
                    && decisive.iter().all(|it| it.is_blind || it.address.as_ref().is_none_or(is_known))
            }
        };
        Ok(match pass.refusal {
            Some((_, error)) if is_settled && (rank != LAST || !awaits_holder) => Next::Refuse(error),
            Some(((_, position), error)) if self.instances.get(position).is_some_and(|it| !it.depends_on(|_| true)) => {
                Next::ReadTogether(addresses, Some(error))
            }
            _ => Next::ReadTogether(addresses, None),
        })
    }

    /// The instances that decide whether a refusal of this rank stands: those whose own refusal could come before it,
    /// and those that they may depend on.
    fn decisive<'p>(&self, progress: &'p [Progress], rank: Rank) -> Vec<&'p Progress> {
        let could_precede = |position: usize| {
            let step = self.instances[position].step;
            let can_be_not_found = !step.verb.may_create() || !step.expected.is_empty();
            (if can_be_not_found { 0 } else { 2 }, position) <= rank
        };
        let last = (0..progress.len()).rev().find(|position| could_precede(*position)).unwrap_or(0);
        let is_decisive =
            |at: &usize| could_precede(*at) || (*at < last && !self.instances[*at].step.exports.is_empty());
        (0..progress.len()).filter(is_decisive).map(|position| &progress[position]).collect()
    }
}

const LAST: Rank = (2, usize::MAX);

impl<'a> Pass<'a> {
    fn step(
        &self,
        input: &Input<'_>,
        key_record: Item,
        packer: &mut dyn Packer,
        is_alone: bool,
    ) -> Planning<PlannedStep> {
        let stored = match self.items.get(&input.address) {
            _ if !input.unread.is_empty() => return Err(Halt::NeedsRead),
            Some(stored) => stored,
            None if self.reads == Reads::All => return Err(Halt::NeedsRead),
            // A create is evaluated as if there were no item, which is then its condition.
            None if input.instance.step.verb == Verb::Create => None,
            None => return blind::plan(input, key_record, packer, is_alone),
        };
        diff(input, evaluate(input, key_record, stored, packer)?, Delegated::default(), is_alone)
    }

    /// Adds the checks that the step's item has not appeared under another form of its key.
    fn check_vacant(&mut self, input: &Input<'_>) -> Result<()> {
        for address in &input.vacant {
            let stored = self.items.get(address);
            if stored.is_none() && self.reads == Reads::All {
                self.needs.push(address.clone());
            }
            let mut draft = input.draft(Base::Vacant(stored.flatten()), Item::new());
            draft.use_identity(self.call.schema);
            self.add(Action::new(address.clone(), Change::Check, draft.conditions()))?;
        }
        Ok(())
    }

    pub fn add(&mut self, action: Action) -> Result<()> {
        match self.actions.iter_mut().find(|earlier| earlier.address.key() == action.address.key()) {
            Some(earlier) => earlier.join(action),
            None => self.actions.push(action),
        }
        check_count(self.actions.len())
    }

    fn refuse(&mut self, position: usize, error: Error) {
        let class = match error.reason() {
            Reason::NotFound => 0,
            Reason::StaleEtag => 1,
            _ => 2,
        };
        if self.refusal.as_ref().is_none_or(|(rank, _)| (class, position) < *rank) {
            self.refusal = Some(((class, position), error));
        }
    }

    /// For a refusal that every step's own comes before.
    pub fn refuse_last(&mut self, error: Error) {
        self.refuse(LAST.1, error);
    }
}

fn note_written(written: &mut Vec<Address>, input: &Input<'_>) -> Result<()> {
    check_count(written.len() + 1)?;
    if written.iter().any(|earlier| earlier.key() == input.address.key()) {
        return Err(input.instance.written_twice());
    }
    written.push(input.address.clone());
    Ok(())
}

fn distinct<'a>(addresses: impl Iterator<Item = &'a Address>) -> Result<Vec<Address>> {
    let mut distinct = Vec::<Address>::new();
    for address in addresses {
        if distinct.iter().all(|earlier| earlier.key() != address.key()) {
            distinct.push(address.clone());
            check_count(distinct.len())?;
        }
    }
    Ok(distinct)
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

impl Instance<'_> {
    pub fn written_twice(&self) -> Error {
        let problem = format!("writes one {} twice", self.entity.name);
        match &self.step.for_each {
            Some(list) => Error::bad_request(&list.name, problem),
            None => Error::new(Reason::BadRequest, format!("the request {problem}")),
        }
    }
}

fn check_count(actions: usize) -> Result<()> {
    const MOST: usize = limits::TRANSACTION_ACTIONS;
    if actions <= MOST {
        return Ok(());
    }
    let message = format!("the transaction needs more than {MOST} actions, counting its receipt and unique markers");
    Err(Error::new(Reason::BadRequest, message))
}
