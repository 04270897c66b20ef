//! The definition of a step: what it makes of the item that is stored, or why it refuses.

use leadkey_error::{Error, Reason};
use leadkey_schema::expr::NO_ITEM;
use leadkey_schema::{Entity, Verb, etag};
use leadkey_store::{Item, Value};

use crate::bind::not_found;
use crate::draft::{Base, Draft, Planning};
use crate::guard::Standing;
use crate::input::Input;
use crate::large::Packer;
use crate::values::Editor;

/// `key_record` has the fields of the item's key, and `stored` is whatever is at its address.
pub(crate) fn evaluate<'a>(
    input: &Input<'a>,
    key_record: Item,
    stored: Option<&'a Item>,
    packer: &mut dyn Packer,
) -> Planning<Draft<'a>> {
    let (step, entity) = (input.instance.step, input.instance.entity);
    let mut record = stored.cloned().unwrap_or_default();
    let standing = stored.map(|_| input.address.inspect(input.call, entity, &mut record)).transpose()?;
    let is_taken = !matches!(standing, None | Some(Standing::Dead));
    let mut draft = match (stored, step.verb) {
        (Some(item), verb) if standing == Some(Standing::Live) && verb != Verb::Create => {
            input.draft(Base::Stored(item), record)
        }
        (_, Verb::Check { .. }) => input.draft(Base::Vacant(stored), key_record),
        (_, Verb::Delete) if allows_missing(input) => {
            let mut draft = input.draft(Base::Vacant(stored), key_record);
            draft.use_identity(input.call.schema);
            return Ok(draft);
        }
        (_, verb) if !verb.may_create() => return Err(not_found(entity).into()),
        (_, verb) if is_taken && verb != Verb::Create => return Err(already_exists(entity).into()),
        _ => new_item(input, key_record, stored.filter(|_| !is_taken), &record)?,
    };
    draft.use_identity(input.call.schema);

    check_expected(input, &mut draft)?;
    check_condition(input, &mut draft)?;
    if step.leaves_item() {
        let mut editor = Editor { input, draft: &mut draft, packer };
        editor.take_values()?;
        input.apply.iter().try_for_each(|clause| editor.apply(clause))?;
        editor.finish()?;
    }
    // This comes last, so that a create's other refusals are the same whether or not its address has been read.
    if step.verb == Verb::Create && is_taken {
        return Err(already_exists(entity).into());
    }
    Ok(draft)
}

impl<'a> Input<'a> {
    pub fn draft(&self, base: Base<'a>, record: Item) -> Draft<'a> {
        let entity = self.instance.entity;
        Draft::new(entity, self.call.schema.table_of(entity), base, record)
    }
}

/// A flag that the request leaves unset is false.
fn allows_missing(input: &Input<'_>) -> bool {
    let flag = input.instance.step.allow_missing.as_ref();
    flag.and_then(|flag| flag.evaluate(&input.bindings, NO_ITEM).ok()).as_deref() == Some(&Value::Bool(true))
}

/// `old` is the record of the `dead` item that it replaces.
fn new_item<'a>(input: &Input<'a>, key_record: Item, dead: Option<&'a Item>, old: &Item) -> Planning<Draft<'a>> {
    let entity = input.instance.entity;
    if input.address.is_ambiguous() {
        // This refuses it, and names the field.
        let form = entity.key.written();
        form.render(entity, &key_record, form.stored_shard(&input.address.key().key))?;
    }
    // An item outside the declared shards can be read by its address, but no list would find a new one there.
    if let (Some(field), Some(shards)) = (entity.shard, &entity.key.shards)
        && entity.key.shard(entity, &key_record).is_some_and(|shard| !shards.all().contains(&shard))
    {
        let problem = format!("must be from {} to {} for a new item", shards.first, shards.all().end - 1);
        return Err(Error::bad_request(&entity.fields[field].name, problem).into());
    }
    let mut draft = input.draft(Base::Vacant(dead), key_record);
    // The version goes on from the dead item's, so that a writer who saw that item is refused.
    if let Some(version) = entity.version.map(|field| &entity.fields[field]) {
        draft.use_attributes(version);
        if let Some(value) = dead.and(old.get(&version.attribute)) {
            draft.before.insert(version.attribute.clone(), value.clone());
        }
    }
    Ok(draft)
}

/// A supplied etag or version is always a condition.
fn check_expected(input: &Input<'_>, draft: &mut Draft<'_>) -> Planning<()> {
    let entity = input.instance.entity;
    for (at, given) in &input.expected {
        if draft.is_new() {
            return Err(not_found(entity).into());
        }
        draft.use_before(*at)?;
        let field = &entity.fields[*at];
        let held = match draft.before.get(&field.attribute).unwrap_or(&Value::Null) {
            Value::Null if entity.etag == Some(*at) => etag::NONE.into(),
            held => field.ty.load(held).map_err(|fault| fault.within(&field.name))?.into_owned(),
        };
        let still_has_none = entity.version == Some(*at) && held == 0.into() && entity.is_no_version(given);
        if held != *field.ty.load(given)? && !still_has_none {
            let message = format!("the {} has changed since its `{}` was read; read it again", entity.name, field.name);
            return Err(Error::new(Reason::StaleEtag, message).with_metadata("entity", entity.name.as_str()).into());
        }
    }
    Ok(())
}

/// An item that does not exist is tested as one with no fields.
fn check_condition(input: &Input<'_>, draft: &mut Draft<'_>) -> Planning<()> {
    let (step, entity) = (input.instance.step, input.instance.entity);
    input.condition.places().iter().try_for_each(|place| draft.use_before(place.field))?;
    let holds = input.condition.holds(&input.bindings, if draft.is_new() { NO_ITEM } else { &draft.before })?;
    let is_not_found = match step.verb {
        Verb::Get => !holds,
        Verb::Check { allows_absence } if draft.is_new() && holds => !allows_absence,
        Verb::Check { .. } if draft.is_new() => step.error.is_none(),
        _ => false,
    };
    if is_not_found {
        return Err(not_found(entity).into());
    }
    if holds {
        return Ok(());
    }
    let failed =
        Error::new(Reason::ConditionFailed, format!("the {} does not meet the method's condition", entity.name));
    Err(failed.declared_as(step.error.as_ref()).with_metadata("entity", entity.name.as_str()).into())
}

fn already_exists(entity: &Entity) -> Error {
    Error::new(Reason::AlreadyExists, format!("a {} with this key already exists", entity.name))
        .with_metadata("entity", entity.name.as_str())
}
