//! Stores the request's values, and those that Leadkey fills.

use std::borrow::Cow;

use leadkey_error::Error;
use leadkey_schema::types::{Role, ScopeSet};
use leadkey_schema::{Binding, EntityId, Verb, oldest_expiry};
use leadkey_store::limits::NESTING;
use leadkey_store::{Item, Number, Value};

use crate::draft::{Draft, Halt, Planning};
use crate::input::Input;
use crate::large::{LargeValue, Packer};
use crate::mask::Selection;
use crate::overlay::{Overlay, Unpopulated};

/// Edits a draft: [`Self::take_values`], then [`Self::apply`] for each clause, then [`Self::finish`].
pub(crate) struct Editor<'e, 'a> {
    pub input: &'e Input<'a>,
    pub draft: &'e mut Draft<'a>,
    pub packer: &'e mut dyn Packer,
}

/// How a call comes to store one of its values.
#[derive(Clone, Copy, PartialEq)]
enum Taken<'p> {
    IfPopulated,
    /// With every other, since the item is replaced.
    Replacing,
    /// A mask names it, or this path inside it.
    Named(&'p [&'p str]),
}

impl<'a> Editor<'_, 'a> {
    pub fn take_values(&mut self) -> Planning<()> {
        let (input, step) = (self.input, self.input.instance.step);
        let given = |binding: &'a Binding| binding.given(&input.instance.entity.fields[binding.field], &input.bindings);
        if self.draft.is_new() {
            self.fill_new()?;
        }
        for (at, time) in &input.kept_times {
            self.keep_time(*at, time)?;
        }
        match &input.selection {
            Selection::Paths(paths) => {
                for (binding, path) in paths {
                    self.take(binding.field, given(binding)?, Taken::Named(path))?;
                }
            }
            Selection::All => {
                for binding in &step.values {
                    let number = input.instance.entity.fields[binding.field].number;
                    let was_unseen = input.omitted.contains(&number) || step.omitted_unseen.contains(&binding.field);
                    match given(binding)? {
                        None if was_unseen => {}
                        value => self.take(binding.field, value, Taken::Replacing)?,
                    }
                }
            }
            Selection::Populated(always) => {
                for binding in &step.values {
                    if always.contains(&binding.field) {
                        self.take(binding.field, self.given_or_zero(binding)?, Taken::Named(&[]))?;
                    } else {
                        self.take(binding.field, given(binding)?, Taken::IfPopulated)?;
                    }
                }
            }
        }
        if self.draft.is_new() && !step.apply.is_empty() {
            self.show_new_item_to_apply();
        }
        Ok(())
    }

    /// Gives the item its new etag, and its place in each index.
    pub fn finish(&mut self) -> Planning<()> {
        if let Some(field) = self.draft.entity.etag {
            self.draft.assign(field, Some(Value::S(self.input.instance.etag.clone())));
        }
        self.draft.update_indexes(self.input)
    }

    pub fn overlay(&self, scopes: ScopeSet) -> Overlay<'a> {
        Overlay::new(self.input.call.schema, scopes)
    }

    /// False and 0 do not travel on the wire, so a value that is always stored may have to be made.
    fn given_or_zero(&self, binding: &'a Binding) -> Planning<Option<Cow<'a, Value>>> {
        let (field, bindings) = (&self.draft.entity.fields[binding.field], &self.input.bindings);
        let source = binding.value.place().and_then(|place| place.ty.scalar());
        Ok(match binding.given(field, bindings)? {
            None if source.is_some_and(|scalar| scalar.has_zero()) => {
                binding.required(field, bindings)?.map(Cow::Owned)
            }
            given => given,
        })
    }

    fn fill_new(&mut self) -> Planning<()> {
        for (at, field) in self.draft.entity.fields.iter().enumerate() {
            let value = match field.role {
                _ if self.draft.after.get(&field.attribute).is_some() => continue,
                Role::GeneratedId => self.input.instance.id(field),
                Role::CreateTime => field.ty.store(Value::N(self.input.call.now))?,
                _ => field.when_new(),
            };
            self.draft.assign(at, value);
        }
        Ok(())
    }

    /// Like the present that it stands in for, a kept time needs no read, unless the stored one may not change.
    fn keep_time(&mut self, at: usize, time: &Value) -> Planning<()> {
        if self.draft.entity.fields[at].immutable {
            return self.take(at, Some(Cow::Borrowed(time)), Taken::IfPopulated);
        }
        self.set(at, Some(time.clone()), true, ScopeSet::ALL)?;
        self.draft.note_replaced(at);
        Ok(())
    }

    /// A new item's `apply` reads what was generated for it, and a create's also the values that it was given.
    fn show_new_item_to_apply(&mut self) {
        let is_create = self.input.instance.step.verb == Verb::Create;
        for field in &self.draft.entity.fields {
            if (is_create || matches!(field.role, Role::GeneratedId | Role::CreateTime))
                && let Some(value) = self.draft.after.get(&field.attribute)
                && Some(value) != field.when_new().as_ref()
            {
                self.draft.before.insert(field.attribute.clone(), value.clone());
            }
        }
    }

    fn take(&mut self, at: usize, mut given: Option<Cow<'_, Value>>, taken: Taken<'_>) -> Planning<()> {
        let (field, scopes) = (&self.draft.entity.fields[at], self.input.call.scopes);
        let is_whole = !matches!(taken, Taken::Named([_, ..]));
        if given.is_none() && self.draft.is_new() && taken == Taken::Named(&[]) {
            // There is nothing to clear, but a mask that names a field needs its scopes.
            self.overlay(scopes).named_fresh(field, None)?;
        }
        if given.is_none() && is_whole && (taken == Taken::IfPopulated || self.draft.is_new()) {
            return Ok(());
        }
        if field.large.is_some()
            && let Some(plain) = &given
        {
            given = Some(Cow::Owned(self.packed_given(at, plain)?));
        }
        let is_given = given.is_some();
        if self.draft.is_new() && is_whole {
            let value = self.overlay(scopes).fresh(field, given.as_deref())?;
            let value = value.filter(|value| !field.is_unset(value)).or_else(|| field.when_new());
            return self.set(at, value, is_given, scopes);
        }
        // Nothing that is stored can matter to such a value. Any other is laid over the stored one, which keeps its
        // spelling and its guarded parts.
        let is_stored = |value: &Value| !field.ty.is_unspecified(value, field.presence);
        let is_emptied = is_whole && !field.presence && given.as_deref().is_some_and(Value::is_empty);
        if is_given
            && !is_emptied
            && is_whole
            && taken != Taken::Replacing
            && field.is_unguarded()
            && field.ty.has_one_spelling()
        {
            self.set(at, given.map(Cow::into_owned).filter(is_stored), true, scopes)?;
            self.draft.note_replaced(at);
            return Ok(());
        }
        if is_whole && field.is_unguarded() && (field.scalar().is_some() || field.ty.has_one_spelling()) {
            // It is written whole, so nothing that another writer does to it meanwhile can be half kept.
            self.draft.peek()?;
        } else {
            self.draft.use_before(at)?;
        }
        let (overlay, given, held) = (self.overlay(scopes), given.as_deref(), self.draft.after.get(&field.attribute));
        let value = match taken {
            Taken::Named(path) => {
                let original = if self.draft.is_new() { None } else { Some(&self.draft.before) };
                overlay.named_path(field, path, given, held, original)?
            }
            Taken::Replacing => overlay.field(field, given, held, Unpopulated::Clear)?,
            Taken::IfPopulated => overlay.field(field, given, held, Unpopulated::Keep)?,
        };
        // An `optional` field of the request can give an empty value, which clears the field as no value would.
        let value = if is_emptied && value.as_ref() != held { field.when_cleared(held) } else { value };
        let value =
            value.filter(|value| Some(value) == held || is_stored(value)).or_else(|| self.draft.emptied_set(field));
        self.set(at, value, is_given, scopes)
    }

    /// Assigns a field, which clears the other members of its oneof. A value that is not given is one that it keeps.
    pub fn set(&mut self, at: usize, value: Option<Value>, is_given: bool, scopes: ScopeSet) -> Planning<()> {
        let fields = &self.draft.entity.fields;
        let field = &fields[at];
        if value.as_ref().is_some_and(|value| value.depth() > NESTING) {
            return Err(
                Error::bad_request(&field.name, format_args!("is nested more than {NESTING} levels deep")).into()
            );
        }
        let value = if self.draft.entity.expire_time == Some(at) { self.effective_expiry(at, value)? } else { value };
        if value.is_some() && field.rivals(fields).next().is_some() {
            let rivals = || field.rivals(fields).map(|(rival, _)| rival);
            rivals().chain([at]).try_for_each(|member| self.draft.use_before(member))?;
            let held =
                Vec::from_iter(rivals().filter(|rival| self.draft.after.get(&fields[*rival].attribute).is_some()));
            self.overlay(scopes).place(fields, field, value.clone(), is_given, &mut self.draft.after)?;
            for rival in held {
                if self.draft.after.get(&fields[rival].attribute).is_none() {
                    self.draft.assign(rival, None);
                }
            }
        }
        self.draft.assign(at, value);
        Ok(())
    }

    /// DynamoDB would ignore a new expiry that is years past, and keep the item. The present has the effect that is meant.
    fn effective_expiry(&mut self, at: usize, value: Option<Value>) -> Planning<Option<Value>> {
        let (field, now) = (&self.draft.entity.fields[at], self.input.call.now);
        if !value
            .as_ref()
            .and_then(Value::as_number)
            .is_some_and(|time| time > Number::ZERO && time < oldest_expiry(now))
        {
            return Ok(value);
        }
        self.draft.use_before(at)?;
        let is_kept = !self.draft.is_new() && self.draft.before.get(&field.attribute) == value.as_ref();
        Ok(if is_kept { value } else { field.ty.store(Value::N(now))? })
    }

    /// The stored form of a value that the request gives for a large field.
    fn packed_given(&mut self, at: usize, given: &Value) -> Planning<Value> {
        let (field, packed) = (&self.draft.entity.fields[at], self.packed(at, given, None)?);
        // One who may not change the field may still send back what they read.
        let may_change = !field.immutable && self.input.call.scopes.covers(field.write_scopes);
        Ok(match self.draft.before.get(&field.attribute) {
            Some(held) if !may_change && self.packer.holds_same(held, &packed) => held.clone(),
            _ => packed,
        })
    }

    pub fn packed(&mut self, at: usize, value: &Value, copy_of: Option<(EntityId, usize, &Item)>) -> Planning<Value> {
        let (entity, item, record) = (self.draft.entity, self.input.address.key(), &self.draft.after);
        self.packer.packed(LargeValue { entity, field: at, item, record, value, copy_of })?.ok_or(Halt::NeedsPacking)
    }
}
