//! A shortcut for an item that has not been read, which saves a round trip and lets counters add up without conflict.
//!
//! It makes the edits of `evaluate` on a record that has only the key, and gives up if one of them uses any other value.
//! The checks, and clauses that change a field in place, are left to the store. Its conditions need only imply that
//! `evaluate` would succeed: where they fail, the store returns the item, and `evaluate` decides. So it never refuses.

use leadkey_schema::expr::{Clause, Expr, Predicate};
use leadkey_schema::{Tenancy, etag, oldest_expiry};
use leadkey_store::{Action as Update, Comparison, Condition, Item, Kind, Path, Value, condition_fits};

use crate::diff::{Delegated, PlannedStep, diff};
use crate::draft::{Base, Draft, Halt, Planning};
use crate::input::Input;
use crate::large::Packer;
use crate::mask::Selection;
use crate::values::Editor;

/// So few that they need not be measured against the limits of one expression.
const FEW_CONDITIONS: usize = 16;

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
    if !step.may_go_blind
        || entity.is_moving()
        || is_owner_unknown
        || input.address.is_ambiguous()
        || matches!(input.selection, Selection::All)
    {
        return Err(Halt::NeedsRead);
    }
    let mut delegated = Delegated { conditions: is_live_and_ours(input, &key_record), updates: Vec::new() };
    for (field, given) in &input.expected {
        let path = Path::new(entity.fields[*field].attribute.clone());
        let is_missing = Condition::Missing(path.clone());
        delegated.conditions.push(match given.as_text() {
            Some(etag::NONE) if entity.etag == Some(*field) => is_missing,
            _ if entity.version == Some(*field) && entity.is_no_version(given) => {
                let zero = entity.fields[*field].ty.store(0.into())?.map(|zero| Condition::equals(path, zero));
                Condition::Or([is_missing].into_iter().chain(zero).collect())
            }
            _ => Condition::equals(path, given.clone()),
        });
    }
    if input.condition != Predicate::TRUE {
        delegated.conditions.push(input.condition.pushed_down(entity).ok_or(Halt::NeedsRead)?);
    }

    let mut draft = input.draft(Base::Unread, key_record);
    if step.leaves_item() {
        let mut editor = Editor { input, draft: &mut draft, packer };
        editor.take_values()?;
        for clause in input.apply.iter() {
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
    delegated.conditions.extend(draft.has_declared_types()?);
    let planned = diff(input, draft, delegated, is_alone)?;
    let conditions = &planned.action.conditions;
    if conditions.len() > FEW_CONDITIONS && !condition_fits(&Condition::And(conditions.clone())) {
        return Err(Halt::NeedsRead);
    }
    Ok(planned)
}

/// The store's form of [`crate::guard::Standing::Live`].
fn is_live_and_ours(input: &Input<'_>, key_record: &Item) -> Vec<Condition> {
    let (entity, table) = (input.instance.entity, input.call.schema.table_of(input.instance.entity));
    let path = |field: usize| Path::new(entity.fields[field].attribute.clone());
    let markers = entity.marker.iter().map(|(name, value)| Condition::equals(Path::new(name.clone()), value.clone()));
    let mut conditions = Vec::from_iter(markers);
    for (at, field) in entity.fields.iter().enumerate().filter(|(_, field)| !field.key_only) {
        let (is_in_key, is_tenant) =
            (entity.key.fields.contains(&at) || entity.shard == Some(at), entity.tenancy == Tenancy::Owned(at));
        if !(is_in_key || is_tenant) || table.key.has(&field.attribute) {
            continue;
        }
        let agrees = key_record.get(&field.attribute).map(|value| Condition::equals(path(at), value.clone()));
        // The key stands in for a missing attribute, but a lower-cased one does not say whose item it is.
        let is_missing = (agrees.is_none() || is_in_key && !(is_tenant && entity.key.folds(at)))
            .then(|| Condition::Missing(path(at)));
        conditions.push(Condition::Or(is_missing.into_iter().chain(agrees).collect()));
    }
    conditions.extend(
        entity.delete_time.map(|field| {
            Condition::Or(vec![Condition::Missing(path(field)), Condition::IsKind(path(field), Kind::Null)])
        }),
    );
    conditions.extend(entity.expire_time.map(|field| {
        let limit = |comparison, time| Condition::compare(path(field), comparison, Value::N(time));
        let (oldest, now) = (oldest_expiry(input.call.now), input.call.now);
        Condition::Not(Box::new(Condition::And(vec![
            limit(Comparison::GreaterOrEqual, oldest),
            limit(Comparison::LessOrEqual, now),
        ])))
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
            may_be_unset |= field
                .ty
                .store(value.clone())
                .ok()
                .flatten()
                .is_some_and(|value| field.ty.is_unspecified(&value, field.presence));
        }
    });
    if may_be_unset { None } else { clause.pushed_down(draft.entity, &operand) }
}
