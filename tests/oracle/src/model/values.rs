//! How a request's values reach an item: masks, guarded fields and partial items in `docs/writes.md`.

use super::expression::Scope;
use super::forms::Touch;
use super::{Item, ItemKey, Unspecified};
use crate::schema::expression::Place;
use crate::schema::message::{Field, Guard, Label, Message, Type};
use crate::schema::{Mask, Operation};
use crate::value::{Map, Name, Value, child, intern};

/// An item on its way through one write.
pub struct Editor<'a> {
    pub scope: Scope<'a>,
    pub item: Item,
    pub refusals: Vec<Name>,
    /// Refusals that the manual allows but does not demand.
    pub allowed: Vec<Name>,
    pub touches: Vec<(Place, Touch)>,
    is_new: bool,
}

/// Why a field is written.
#[derive(Clone, Copy, PartialEq)]
enum Mode {
    /// It is populated, and there is no mask.
    Merge,
    /// Its whole message is replaced.
    Replace,
    /// A mask names it.
    Named,
}

impl<'a> Editor<'a> {
    /// `key` is as the request spells it, which only a new item takes.
    pub fn new(scope: Scope<'a>, before: Option<&Item>, key: &ItemKey) -> Self {
        let mut item = before.cloned().unwrap_or_default();
        if before.is_none() {
            for (name, value) in scope.step.entity.keys().iter().zip(&key.2) {
                scope.field(name).set(&mut item.fields, value.clone());
            }
        }
        Self { scope, item, refusals: Vec::new(), allowed: Vec::new(), touches: Vec::new(), is_new: before.is_none() }
    }

    pub fn touch(&mut self, name: Name, touch: Touch) {
        self.touches.push((Place::Field(name), touch));
        if self.scope.field(name).label == Label::Oneof {
            let fields = &self.scope.context.schema.entity(self.scope.step.entity).fields;
            let members = fields.iter().filter(|field| field.label == Label::Oneof);
            self.touches.extend(members.map(|member| (Place::Field(member.name), Touch::Displaced)));
        }
    }

    /// Returns false for a bad mask. `is_partial` says that the etag came from a method with `omit`.
    pub fn take_values(&mut self, is_partial: bool) -> Result<bool, Unspecified> {
        let (scope, step) = (self.scope, self.scope.step);
        let Some(values) = &step.values else { return Ok(true) };
        let entity = scope.context.schema.entity(step.entity);
        let given = scope.given(&values.path).ok_or(Unspecified)?.as_map();
        let paths = match &step.mask {
            Mask::Given(path) => scope.given(path).map_or(&[][..], Value::as_list),
            _ => &[],
        };
        let is_applied = |name| step.apply.iter().any(|action| action.target == Place::Field(name));
        let takes_all = step.mask == Mask::All || step.operation == Operation::Put || paths == [Value::text("*")];
        let mut fields = std::mem::take(&mut self.item.fields);
        let mut is_valid = true;
        if takes_all || paths.is_empty() {
            let takes_etag = step
                .etags
                .iter()
                .flat_map(|path| scope.context.method.field_at(path))
                .any(|field| field.kind == Type::Text);
            // Loose fields that come with a version are of an item that was read.
            let is_write_back = values.is_entity || !step.etags.is_empty();
            let is_omitted =
                is_write_back && !takes_etag && scope.context.schema.methods.values().any(|method| method.omits);
            for field in entity.fields.iter().filter(|it| values.fields.contains(&it.name) && !is_applied(it.name)) {
                let value = given.get(field.name);
                if takes_all && value.is_none() && field.name == "body" && (is_partial || is_omitted) {
                    continue;
                }
                let is_always_stored = matches!(&step.mask, Mask::PopulatedAnd(names) if names.contains(&field.name));
                let mode = match value {
                    _ if takes_all => Mode::Replace,
                    _ if is_always_stored => Mode::Named,
                    Some(_) => Mode::Merge,
                    None => continue,
                };
                self.touch(
                    field.name,
                    match naming(field, given) {
                        Touch::Named if takes_all => Touch::Replaced,
                        touch => touch,
                    },
                );
                self.write(entity, field, &mut fields, value, mode)?;
            }
        } else {
            for path in paths {
                match parse_path(path.as_text()).filter(|names| entity.has(names[0])) {
                    Some(names) if is_applied(names[0]) || !values.fields.contains(&names[0]) => {
                        return Err(Unspecified);
                    }
                    // Whether a field that is only tested is one that the method takes.
                    Some(names) if step.equates(names[0]) => return Err(Unspecified),
                    Some(names) => {
                        self.touch(names[0], naming(scope.field(names[0]), given));
                        is_valid &= self.write_path(entity, &mut fields, Some(given), &names)?;
                    }
                    None => is_valid = false,
                }
            }
        }
        self.item.fields = fields;
        Ok(is_valid)
    }

    fn write_path(
        &mut self,
        message: &Message,
        target: &mut Map,
        given: Option<&Map>,
        names: &[Name],
    ) -> Result<bool, Unspecified> {
        let Some(field) = message.field(names[0]) else { return Ok(false) };
        let value = given.and_then(|given| given.get(field.name));
        if names.len() == 1 {
            self.write(message, field, target, value, Mode::Named)?;
        } else if let Some(inner) = field.message() {
            let mut fields = target.get(field.name).map(|it| it.as_map().clone()).unwrap_or_default();
            if !self.write_path(inner, &mut fields, value.map(Value::as_map), &names[1..])? {
                return Ok(false);
            }
            if target.contains_key(field.name) || !fields.is_empty() {
                target.insert(field.name, Value::Map(fields));
            } else if value.is_some() {
                // Whether clearing a field of a missing message creates the message.
                return Err(Unspecified);
            }
        } else if field.kind == Type::Struct || (field.label == Label::Map && names.len() == 2) {
            write_entry(target, given, names)?;
            if let Some(entries) = target.remove(field.name) {
                field.set(target, entries);
            }
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    fn write(
        &mut self,
        message: &Message,
        field: &Field,
        target: &mut Map,
        value: Option<&Value>,
        mode: Mode,
    ) -> Result<(), Unspecified> {
        let caller = self.scope.context.call.caller;
        let is_fixed = field.guard == Guard::Immutable && !self.is_new;
        let stored = target.get(field.name).cloned().or_else(|| field.default());
        let repeats = caller.may_read(field) && stored == value.cloned().or_else(|| field.default());
        if value.is_none() && mode != Mode::Named && (is_fixed || !caller.may_write(field) || !caller.may_read(field)) {
            return Ok(());
        }
        if !caller.may_write(field) {
            let is_masked = mode == Mode::Named && matches!(self.scope.step.mask, Mask::Given(_));
            if is_masked || !repeats {
                self.refusals.push("NOT_ALLOWED");
            } else if self.is_new || mode == Mode::Named {
                // The manual leaves open whether a value that the method always stores counts as one sent back.
                self.allowed.push("NOT_ALLOWED");
            }
        }
        if is_fixed && !repeats {
            self.refusals.push("BAD_REQUEST");
        }
        let Some(value) = value else {
            let hides = field.message().filter(|inner| !inner.fields.iter().all(|it| caller.may_read(it)));
            match hides.filter(|_| target.contains_key(field.name)) {
                Some(inner) => self.write_message(inner, child(target, field.name), &Map::new(), Mode::Replace)?,
                None => drop(target.remove(field.name)),
            }
            return Ok(());
        };
        if let Some(inner) = field.message() {
            let mode = if mode == Mode::Merge { Mode::Merge } else { Mode::Replace };
            return self.write_message(inner, child(target, field.name), value.as_map(), mode);
        }
        // A value that is sent back as it reads keeps its further digits.
        if !self.scope.context.schema.released && target.get(field.name).is_some_and(|it| it.as_read() == *value) {
            return Ok(());
        }
        if stored.is_some_and(|stored| repeats_finer_value(&stored, value)) {
            return Err(Unspecified);
        }
        set(message, field, target, as_written(value));
        Ok(())
    }

    fn write_message(
        &mut self,
        message: &Message,
        target: &mut Map,
        given: &Map,
        mode: Mode,
    ) -> Result<(), Unspecified> {
        for field in message.fields.iter().filter(|field| mode != Mode::Merge || given.contains_key(field.name)) {
            self.write(message, field, target, given.get(field.name), mode)?;
        }
        Ok(())
    }
}

fn naming(field: &Field, given: &Map) -> Touch {
    let is_set_to_nothing = given.get(field.name).is_some_and(|value| field.default().as_ref() == Some(value));
    if is_set_to_nothing { Touch::Computed } else { Touch::Named }
}

/// Stores a value, in place of the other members if the field is in a `oneof`.
pub fn set(message: &Message, field: &Field, target: &mut Map, mut value: Value) {
    if let (Label::Set, Value::List(members)) = (field.label, &mut value) {
        members.sort();
        members.dedup();
    }
    if field.label == Label::Oneof {
        for member in message.fields.iter().filter(|member| member.label == Label::Oneof) {
            target.remove(member.name);
        }
    }
    field.set(target, value);
}

/// Times are rounded down to microseconds.
pub fn as_written(value: &Value) -> Value {
    let mut value = value.as_read();
    value.change_scalars(&mut |scalar| {
        if let Value::Time(time) = scalar {
            *time -= *time % 1000;
        }
    });
    value
}

/// Whether a value repeats one that is stored with further digits. The manual does not say if those are then kept.
pub fn repeats_finer_value(stored: &Value, value: &Value) -> bool {
    match (stored, value) {
        (Value::List(stored), Value::List(list)) => {
            stored.iter().any(|stored| list.iter().any(|value| repeats_finer_value(stored, value)))
        }
        (Value::Time(_) | Value::Double(_), _) => {
            as_written(stored) != *stored && as_written(stored) == as_written(value)
        }
        _ => false,
    }
}

/// Copies or removes one entry of a map or `Struct`.
fn write_entry(target: &mut Map, given: Option<&Map>, names: &[Name]) -> Result<(), Unspecified> {
    let (name, value) = (names[0], given.and_then(|given| given.get(names[0])));
    if names.len() == 1 {
        match value {
            Some(value) => target.insert(name, value.clone()),
            None => target.remove(name),
        };
        return Ok(());
    }
    if [value, target.get(name)].into_iter().flatten().any(|it| !matches!(it, Value::Map(_))) {
        return Err(Unspecified);
    }
    let existed = target.contains_key(name);
    write_entry(child(target, name), value.map(Value::as_map), &names[1..])?;
    if !existed && child(target, name).is_empty() {
        target.remove(name);
    }
    Ok(())
}

/// Splits a mask's path at the dots outside backticks. A bare `*` makes it invalid.
fn parse_path(mut path: &str) -> Option<Vec<Name>> {
    let mut names = Vec::new();
    while !path.is_empty() {
        let (name, rest) = match path.strip_prefix('`') {
            Some(quoted) => quoted.split_once('`')?,
            None => Some(path.split_once('.').unwrap_or((path, ""))).filter(|(name, _)| *name != "*")?,
        };
        names.push(intern(name));
        path = rest.trim_start_matches('.');
    }
    Some(names)
}
