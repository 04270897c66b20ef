//! What a request says about one item, before any item is looked at.

use std::borrow::Cow;

use leadkey_error::Result;
use leadkey_schema::expr::{Bindings, Clause, Expr, Predicate, Unset};
use leadkey_schema::types::{Field, IdFormat, Role};
use leadkey_schema::{Entity, Step, Verb, etag};
use leadkey_store::{Item, Text, Value};

use crate::candidates::Choice;
use crate::guard::Address;
use crate::mask::Selection;
use crate::{Candidates, Invocation, Items, bind};

/// Makes the values that differ on each call.
pub trait Generator {
    /// For an id or an etag. It never repeats.
    fn unique_id(&mut self, format: IdFormat) -> Text;

    fn random(&mut self) -> u32;
}

/// A step as it applies to one item, with the generated values that it keeps through every attempt.
pub struct Instance<'a> {
    /// The step's position.
    pub at: usize,
    pub step: &'a Step,
    pub entity: &'a Entity,
    /// Its position in the step's `for_each`, and the value there.
    pub(crate) element: usize,
    pub(crate) each: Item,
    /// Any ids that the item is given: one of each format.
    ids: Vec<(IdFormat, Text)>,
    /// The etag that the write leaves; empty where it leaves none.
    pub etag: Text,
    /// Picks a shard where nothing else does.
    pub(crate) random: u32,
}

/// An instance with its expressions bound.
pub(crate) struct Input<'a> {
    pub call: &'a Invocation<'a>,
    pub instance: &'a Instance<'a>,
    pub bindings: Bindings<'a>,
    pub address: Address,
    /// Other spellings of the key, which must be read before the address is certain.
    pub unread: Vec<Address>,
    /// As in [`Choice`].
    pub vacant: Vec<Address>,
    pub apply: Cow<'a, [Clause]>,
    pub selection: Selection<'a>,
    /// Each time outside the key that the caller gave to be kept: its field, and its stored form.
    pub kept_times: Vec<(usize, Value)>,
    /// Each etag or version that the caller gave: its field, and its stored form.
    pub expected: Vec<(usize, Value)>,
    /// The numbers of the fields that the caller's copy of the item lacked, as its etag says.
    pub omitted: Vec<u32>,
    pub condition: Predicate,
}

impl<'a> Instance<'a> {
    /// Those of the method's steps, in order.
    pub fn all(call: &Invocation<'a>, generator: &mut impl Generator) -> Result<Vec<Self>> {
        let mut instances = Vec::new();
        for (at, step) in call.method.operation.steps().iter().enumerate() {
            let entity = &call.schema[step.entity];
            let generated =
                entity.fields.iter().filter(|field| field.role == Role::GeneratedId && step.verb.may_create());
            let has_etag = entity.etag.is_some() && step.leaves_item();
            for (element, each) in bind::elements(call, step)?.into_iter().enumerate() {
                let ids = generated.clone().map(|it| (it.id_format, generator.unique_id(it.id_format))).collect();
                let etag = if has_etag { generator.unique_id(IdFormat::Ulid) } else { Text::default() };
                instances.push(Self { at, element, step, entity, each, ids, etag, random: generator.random() });
            }
        }
        Ok(instances)
    }

    /// For a step that refers to no other.
    pub fn candidates(&self, call: &Invocation<'_>) -> Result<Candidates> {
        let (candidates, _) = self.locate(call, &Bindings { each: &self.each, ..call.bindings() })?;
        Ok(candidates)
    }

    pub(crate) fn id(&self, field: &Field) -> Option<Value> {
        self.ids.iter().find(|(format, _)| *format == field.id_format).map(|(_, id)| Value::S(id.clone()))
    }

    /// Whether it refers to an earlier step for which `test` holds.
    pub(crate) fn depends_on(&self, test: impl Fn(usize) -> bool) -> bool {
        let mut depends = false;
        self.step.leaves(&mut |leaf| depends |= matches!(leaf, Expr::Step(step, _) if test(*step)));
        depends
    }

    /// Where the item may be, and the record of its key fields.
    fn locate(&self, call: &Invocation<'_>, bindings: &Bindings<'_>) -> Result<(Candidates, Item)> {
        let entity = self.entity;
        let mut record = bind::record(entity, &self.step.key, bindings)?;
        bind::check_repeated_key(self.step, entity, &record, bindings)?;
        for binding in self.step.kept_times.iter().filter(|it| entity.key.fields.contains(&it.field)) {
            let field = &entity.fields[binding.field];
            if let Some(time) = binding.given(field, bindings)? {
                record.insert(field.attribute.clone(), time.into_owned());
            }
        }
        let mut is_fresh = false;
        for (at, field) in entity.key.fields.iter().map(|at| (*at, &entity.fields[*at])) {
            let filled = match field.role {
                Role::GeneratedId if self.step.verb.may_create() && entity.key_value(at, &record).is_none() => {
                    self.id(field)
                }
                Role::CreateTime if self.step.verb == Verb::Create && record.get(&field.attribute).is_none() => {
                    field.ty.store(Value::N(call.now))?
                }
                _ => None,
            };
            if let Some(value) = filled {
                record.insert(field.attribute.clone(), value);
                // Two creates can have one time, and while the key is moving they may not pick the same form.
                is_fresh |= field.role == Role::GeneratedId || entity.key.moving_from().is_none();
            }
        }
        let shard = match (entity.key.shard(entity, &record), self.step.verb) {
            (None, Verb::Create) => entity.random_shard(&entity.key, self.random),
            (shard, _) => shard,
        };
        if let Some((field, shard)) = entity.shard.zip(shard) {
            record.insert(entity.fields[field].attribute.clone(), i64::from(shard).into());
        }
        let candidates = match is_fresh {
            true => {
                let form = entity.key.written();
                let shard = if form.is_former { form.shard(entity, &record) } else { shard };
                Candidates::only(Address::of(call, entity, form, &record, shard)?)
            }
            false => Candidates::of(call, self.step, bindings, &record, shard)?,
        };
        Ok((candidates, record))
    }
}

impl<'a> Input<'a> {
    /// `steps` has the records of earlier steps. Also gives the record of the item's key fields.
    pub fn bind(
        call: &'a Invocation<'a>,
        instance: &'a Instance<'a>,
        steps: &'a [Item],
        items: &Items,
    ) -> Result<(Self, Item)> {
        let Instance { step, entity, .. } = *instance;
        let bindings = Bindings { each: &instance.each, steps, ..call.bindings() };
        let (candidates, key_record) = instance.locate(call, &bindings)?;
        let Choice { address, unread, vacant } = candidates.choose(call, entity, items, step.verb == Verb::Create);
        let (mut apply, mut kept_times) = (Clause::resolve_all(&step.apply, &bindings)?, Vec::new());
        for binding in step.kept_times.iter().filter(|it| !entity.key.fields.contains(&it.field)) {
            if let Some(time) = binding.given(&entity.fields[binding.field], &bindings)? {
                kept_times.push((binding.field, time.into_owned()));
                // The clause that would set it to the present.
                apply.to_mut().retain(|clause| clause.target.field != binding.field);
            }
        }
        let selection = Selection::of(step, entity, &bindings)?;
        let (mut expected, mut omitted) = (Vec::new(), Vec::new());
        for binding in &step.expected {
            let Some(given) = binding.given(&entity.fields[binding.field], &bindings)? else { continue };
            if given.is_empty() {
                continue;
            }
            crate::held_back::check_guard(entity, binding.field)?;
            match given.as_text() {
                Some(text) if entity.etag == Some(binding.field) => {
                    let (etag, numbers) = etag::split(text);
                    // No item has the etag that stands in for one of another era.
                    let etag = etag.strip_suffix(entity.held_back.etag_era.as_str()).unwrap_or("~");
                    expected.push((binding.field, etag.into()));
                    omitted.extend(numbers.take(entity.fields.len()));
                }
                _ => expected.push((binding.field, given.into_owned())),
            }
        }
        let condition = match step.verb {
            Verb::Get => call.filter(&step.condition, &bindings)?,
            _ => step.condition.bind(&bindings, Unset::Refuses)?,
        };
        let condition = condition.with_no_version_as_zero(entity);
        Ok((
            Self {
                call,
                instance,
                bindings,
                address,
                unread,
                vacant,
                apply,
                selection,
                kept_times,
                expected,
                omitted,
                condition,
            },
            key_record,
        ))
    }
}
