//! A shortcut for an item that has not been read, which saves a round trip and lets counters add up without conflict.
//!
//! It makes the edits of `evaluate` on a record that has only the key, and gives up if one of them uses any other value.
//! The checks, and clauses that change a field in place, are left to the store. Its conditions need only imply that
//! `evaluate` would succeed: where they fail, the store returns the item, and `evaluate` decides. So it never refuses.

use leadkey_schema::expr::{Clause, Expr, Predicate};
use leadkey_schema::{Tenancy, etag};
use leadkey_store::{Action as Update, Comparison, Condition, Item, Path, Value};

use crate::diff::{Delegated, PlannedStep, diff};
use crate::draft::{Base, Draft, Halt, Planning};
use crate::input::Input;
use crate::large::Packer;
use crate::mask::Selection;
use crate::values::Editor;

pub(crate) fn plan(
    input: &Input<'_>,
    key_record: Item,
    packer: &mut dyn Packer,
    is_alone: bool,
) -> Planning<PlannedStep> {
    match try_plan(input, key_record, packer, is_alone) {
        Err(Halt::Refused(_)) => Err(Halt::NeedsRead),
        planned => planned,
    }
}

fn try_plan(input: &Input<'_>, key_record: Item, packer: &mut dyn Packer, is_alone: bool) -> Planning<PlannedStep> {
    let (step, entity) = (input.instance.step, input.instance.entity);
    let is_owner_unknown = entity.tenant().is_some() && input.address.owner().is_none();
    if !step.may_go_blind || is_owner_unknown || matches!(input.selection, Selection::All) {
        return Err(Halt::NeedsRead);
    }
    let mut delegated = Delegated { conditions: is_live_and_ours(input), updates: Vec::new() };
    for (field, given) in &input.expected {
        let path = Path::new(entity.fields[*field].attribute.clone());
        let has_none = entity.etag == Some(*field) && given.as_text() == Some(etag::NONE);
        delegated.conditions.push(if has_none {
            Condition::Missing(path)
        } else {
            Condition::equals(path, given.clone())
        });
    }
    if input.condition != Predicate::TRUE {
        delegated.conditions.push(input.condition.pushed_down(entity).ok_or(Halt::NeedsRead)?);
    }

    let mut draft = input.draft(Base::Unread, key_record);
    if step.leaves_item() {
        let mut editor = Editor { input, draft: &mut draft, packer };
        editor.take_values()?;
        for clause in &step.apply {
            let Some((update, condition)) = in_place(input, editor.draft, clause) else {
                editor.apply(clause)?;
                continue;
            };
            editor.draft.note_changed_in_place(clause.target.field);
            delegated.updates.push(update);
            delegated.conditions.push(condition);
        }
        editor.finish()?;
    }
    diff(input, draft, delegated, is_alone)
}

/// The store's form of [`crate::guard::Standing::Live`].
fn is_live_and_ours(input: &Input<'_>) -> Vec<Condition> {
    let entity = input.instance.entity;
    let path = |field: usize| Path::new(entity.fields[field].attribute.clone());
    let markers = entity.marker.iter().map(|(name, value)| Condition::equals(Path::new(name.clone()), value.clone()));
    let mut conditions = Vec::from_iter(markers);
    if let (Tenancy::Owned(field), Some(owner)) = (entity.tenancy, input.address.owner())
        && !entity.fields[field].key_only
    {
        let is_ours = Condition::equals(path(field), owner.into());
        let is_in_key = entity.key.fields.contains(&field);
        conditions.push(if is_in_key {
            Condition::Or(vec![Condition::Missing(path(field)), is_ours])
        } else {
            is_ours
        });
    }
    conditions.extend(entity.delete_time.map(|field| Condition::Missing(path(field))));
    conditions.extend(entity.expire_time.map(|field| {
        let is_later = Condition::compare(path(field), Comparison::Greater, Value::N(input.call.now));
        Condition::Or(vec![Condition::Missing(path(field)), is_later])
    }));
    conditions
}

/// The store's update for a clause that changes its field by what it holds, and the condition under which it is right.
fn in_place(input: &Input<'_>, draft: &Draft<'_>, clause: &Clause) -> Option<(Update, Condition)> {
    let (at, fields) = (clause.target.field, &draft.entity.fields);
    let field = &fields[at];
    // Each of these takes more than setting one attribute.
    let is_special = field.large.is_some()
        || field.key_only
        || field.rivals(fields).next().is_some()
        || (draft.entity.expire_time == Some(at) && clause.counts_from_no_time(&input.bindings, &draft.before))
        || clause.overlays()
        || draft
            .table
            .indexes
            .iter()
            .any(|index| index.vector.as_ref().is_some_and(|it| it.attribute == field.attribute));
    if is_special || !clause.reads().contains(&at) {
        return None;
    }
    let operand = clause.operand()?.bind(&input.bindings).ok()?;
    // The store would keep a value that is no value to Leadkey.
    let mut may_be_unset = false;
    operand.leaves(&mut |leaf| {
        if let Expr::Constant(value) = leaf {
            may_be_unset |= field.ty.store(value.clone()).ok().flatten().is_some_and(|value| field.is_unset(&value));
        }
    });
    if may_be_unset { None } else { clause.pushed_down(&operand) }
}
