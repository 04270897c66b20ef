//! Lays a caller's value over a stored one, changing no more than the caller did.
//!
//! What reads the same keeps its stored spelling. Attributes that the schema does not name, and fields that the
//! caller may not see or set, stay.

mod collections;
mod oneofs;
mod readings;

use leadkey_store::{Item, Segment, Text, Value};

use leadkey_schema::codec::map_key;
use leadkey_schema::expr::Place;
use leadkey_schema::types::{Empty, Field, Json, MessageId, Messages, Proto, ScopeSet, Type};
use leadkey_schema::{Fault, Schema};

type Result<T> = std::result::Result<T, Fault>;

/// What becomes of a message's fields that the caller left unpopulated.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unpopulated {
    Keep,
    Clear,
}

#[derive(Clone, Copy)]
pub struct Overlay<'a> {
    messages: &'a Messages,
    scopes: ScopeSet,
    scope_names: &'a [Text],
    /// False inside a field that the caller cannot read. Nothing there is compared with what they sent.
    sees: bool,
}

impl<'s> Overlay<'s> {
    pub fn new(schema: &'s Schema, scopes: ScopeSet) -> Self {
        Self { messages: &schema.messages, scopes, scope_names: &schema.field_scopes, sees: true }
    }

    /// For the value at a place, which may lie inside a hidden field.
    pub fn at(self, place: &Place) -> Self {
        self.within(place.read_scopes)
    }

    fn within(self, read_scopes: ScopeSet) -> Self {
        Self { sees: self.sees && self.scopes.covers(read_scopes), ..self }
    }

    /// The stored value of a field in an item or message that did not exist before.
    pub fn fresh(self, field: &Field, given: Option<&Value>) -> Result<Option<Value>> {
        let Some(given) = given else { return Ok(field.when_new()) };
        let value = self.check_writable(field).and_then(|()| self.value(&field.ty, given, None, Unpopulated::Clear));
        value.map(Some).map_err(|fault| fault.within(&field.name))
    }

    /// The stored value of a field in an item or message that exists.
    pub fn field(
        self,
        field: &Field,
        given: Option<&Value>,
        stored: Option<&Value>,
        unpopulated: Unpopulated,
    ) -> Result<Option<Value>> {
        let visible = self.within(field.read_scopes).sees;
        let clears = unpopulated == Unpopulated::Clear && self.may_clear(field);
        if (given.is_none() && !clears) || (visible && self.reads_same(field, given, stored)) {
            return Ok(stored.cloned());
        }
        self.change(field, given, stored, unpopulated).map_err(|fault| fault.within(&field.name))
    }

    /// As [`Self::field`], for a field that the caller named in a mask, and so means to set even to nothing.
    pub fn named_field(self, field: &Field, given: Option<&Value>, stored: Option<&Value>) -> Result<Option<Value>> {
        let changed = self.check_writable(field).and_then(|()| {
            if self.within(field.read_scopes).sees && self.reads_same(field, given, stored) {
                return Ok(stored.cloned());
            }
            self.change(field, given, stored, Unpopulated::Clear)
        });
        changed.map_err(|fault| fault.within(&field.name))
    }

    /// As [`Self::named_field`], for a mask path that goes on inside the field, through messages and map keys.
    /// `original` is the item or message that held the field before the write, if there was one.
    pub fn named_path(
        self,
        field: &Field,
        path: &[&str],
        given: Option<&Value>,
        stored: Option<&Value>,
        original: Option<&Item>,
    ) -> Result<Option<Value>> {
        let Some((name, rest)) = path.split_first() else {
            return if original.is_some() {
                self.named_field(field, given, stored)
            } else {
                self.named_fresh(field, given)
            };
        };
        let inside = self.within(field.read_scopes);
        let entry = |ty: &Type, key: Text| Field {
            name: (*name).into(),
            attribute: key,
            ty: ty.clone(),
            presence: true,
            oneof: None,
            empty: Empty::Omit,
            ..field.clone()
        };
        let (siblings, child) = match &field.ty {
            Type::Message(id) => {
                (&self.messages[*id].fields[..], self.messages[*id].field(name).map(|(_, child)| child.clone()))
            }
            Type::Map(key, element) => (&[][..], stored_key(key, name).map(|key| entry(element, key))),
            Type::Json(Json::Struct | Json::Value) => (&[][..], Some(entry(&Type::Json(Json::Value), (*name).into()))),
            _ => (&[][..], None),
        };
        let changed = self.check_writable(field).and_then(|()| {
            let mut child = child
                .filter(|child| !child.name.is_empty())
                .ok_or_else(|| Fault::request("does not hold what the mask names inside it"))?;
            // Refused where it is named, since comparing a hidden value afterwards would confirm a guess at it.
            child.immutable |= field.immutable;
            let mut item = as_map(stored).cloned().unwrap_or_default();
            let given = as_map(given).and_then(|map| map.get(&child.attribute));
            let value = match (&field.ty, given, rest) {
                // An entry goes with all that it holds.
                (Type::Map(..), None, []) => None,
                _ => {
                    let original = as_map(original.and_then(|item| item.get(&field.attribute)));
                    inside.named_path(&child, rest, given, item.get(&child.attribute), original)?
                }
            };
            let clears_nothing = given.is_none() && as_map(stored).is_none();
            if clears_nothing || (inside.sees && value.as_ref() == item.get(&child.attribute)) {
                return Ok(stored.cloned());
            }
            if field.immutable && original.is_some() {
                return Err(Fault::request("is immutable"));
            }
            if as_map(stored).is_none() {
                add_new_values(siblings, &mut item);
            }
            self.place(siblings, &child, value, given.is_some(), &mut item).map(|()| Some(Value::M(item)))
        });
        changed.map_err(|fault| fault.within(&field.name))
    }

    /// Gives each message that a clause has created on its path what any new message holds. `old` is the value before.
    pub fn complete_along(self, ty: &Type, path: &[Segment], old: Option<&Value>, value: &mut Value) {
        let Some((segment, rest)) = path.split_first() else { return };
        let (ty, old, child) = match (ty, segment, value) {
            (Type::Message(id), Segment::Name(attribute), Value::M(item)) => {
                let (fields, old) = (&self.messages[*id].fields, as_map(old));
                if old.is_none() {
                    add_new_values(fields, item);
                }
                let Some(field) = fields.iter().find(|field| field.attribute == attribute) else { return };
                (&field.ty, old.and_then(|old| old.get(attribute)), item.get_mut(attribute))
            }
            (Type::Map(_, element), Segment::Name(name), Value::M(map)) => {
                (&**element, as_map(old).and_then(|old| old.get(name)), map.get_mut(name))
            }
            (Type::List(element), Segment::Index(at), Value::L(list)) => {
                let old = if let Some(Value::L(old)) = old { old.get(*at) } else { None };
                (&**element, old, list.get_mut(*at))
            }
            _ => return,
        };
        if let Some(child) = child {
            self.complete_along(ty, rest, old, child);
        }
    }

    pub fn named_fresh(self, field: &Field, given: Option<&Value>) -> Result<Option<Value>> {
        self.check_writable(field).map_err(|fault| fault.within(&field.name))?;
        self.fresh(field, given)
    }

    fn may_clear(self, field: &Field) -> bool {
        !field.immutable && self.scopes.covers(field.read_scopes | field.write_scopes)
    }

    fn check_writable(self, field: &Field) -> Result<()> {
        match self.scopes.first_lacking(field.write_scopes, self.scope_names) {
            Some(scope) => Err(Fault::caller(format_args!("needs the scope `{scope}`, which the token lacks"))),
            None => Ok(()),
        }
    }

    fn change(
        self,
        field: &Field,
        given: Option<&Value>,
        stored: Option<&Value>,
        unpopulated: Unpopulated,
    ) -> Result<Option<Value>> {
        self.check_writable(field)?;
        if field.immutable {
            return Err(Fault::request("is immutable"));
        }
        let inside = self.within(field.read_scopes);
        match (given, &field.ty, stored) {
            (Some(given), ..) => inside.value(&field.ty, given, stored, unpopulated).map(Some),
            (None, Type::Message(id), Some(whole @ Value::M(held)))
                if inside.protected_in(&field.ty, whole).is_some() =>
            {
                inside.message(*id, &Item::new(), Some(held), Unpopulated::Clear).map(|rest| Some(Value::M(rest)))
            }
            (None, ..) => Ok(field.when_cleared(stored)),
        }
    }

    /// A field, in a message or in those within it, that the caller may not clear and that has a value. A hidden one
    /// is taken to have, or the answer would tell.
    fn protected_in(self, ty: &Type, value: &Value) -> Option<&'s Field> {
        let (Type::Message(id), Value::M(item)) = (ty, value) else { return None };
        self.messages[*id].fields.iter().find_map(|field| {
            let held = item.get(&field.attribute).filter(|held| !self.reads_same(field, None, Some(held)));
            match self.may_clear(field) {
                true if self.sees => self.protected_in(&field.ty, held?),
                true => self.messages.fields_inside(&field.ty).into_iter().find(|inner| !self.may_clear(inner)),
                false => (held.is_some() || !self.within(field.read_scopes).sees).then_some(field),
            }
        })
    }

    /// `given` laid over `stored`, with no check on the field that holds them.
    pub fn value(self, ty: &Type, given: &Value, stored: Option<&Value>, unpopulated: Unpopulated) -> Result<Value> {
        const ANY: &Type = &Type::Json(Json::Value);
        // A list or map that the caller cannot see is replaced, since matching its elements would tell of them.
        let stored = if self.sees || matches!(ty, Type::Message(_)) { stored } else { None };
        let stored_map = as_map(stored);
        let stored_list = if let Some(Value::L(list)) = stored { list.as_slice() } else { &[] };
        Ok(match (ty, given) {
            (Type::Message(id), Value::M(item)) => Value::M(self.message(*id, item, stored_map, unpopulated)?),
            (Type::Map(_, element), Value::M(map)) => Value::M(self.entries(element, map, stored_map)?),
            (Type::Json(_), Value::M(map)) => Value::M(self.entries(ANY, map, stored_map)?),
            (Type::List(element), Value::L(list)) => Value::L(self.elements(element, list, stored_list)?),
            (Type::Json(_), Value::L(list)) => Value::L(self.elements(ANY, list, stored_list)?),
            _ => given.clone(),
        })
    }

    fn message(self, id: MessageId, given: &Item, stored: Option<&Item>, unpopulated: Unpopulated) -> Result<Item> {
        let fields = &self.messages[id].fields;
        let mut item = stored.cloned().unwrap_or_default();
        for field in fields {
            let given = given.get(&field.attribute);
            let value = match stored {
                Some(_) => self.field(field, given, item.get(&field.attribute), unpopulated)?,
                None => self.fresh(field, given)?,
            };
            self.place(fields, field, value, given.is_some(), &mut item)?;
        }
        Ok(item)
    }
}

/// A map's key as it is stored. `None` where the name is no key of that type.
fn stored_key(key: &Proto, name: &str) -> Option<Text> {
    match map_key(key, name).ok()? {
        Value::N(number) => number.to_i128().map(|_| number.to_text()),
        _ => Some(name.into()),
    }
}

fn add_new_values(fields: &[Field], message: &mut Item) {
    for field in fields {
        if let (None, Some(value)) = (message.get(&field.attribute), field.when_new()) {
            message.insert(field.attribute.clone(), value);
        }
    }
}

fn as_map(value: Option<&Value>) -> Option<&Item> {
    if let Some(Value::M(map)) = value { Some(map) } else { None }
}
