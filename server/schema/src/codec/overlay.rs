//! Lays a caller's value over a stored one, changing no more than the caller did.
//!
//! What reads the same keeps its stored spelling. Attributes that the schema does not name, and fields that the
//! caller may not see or set, stay.

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};

use leadkey_store::{Item, Segment, Text, Value};

use crate::Schema;
use crate::expr::Place;
use crate::fault::{Fault, Result};
use crate::types::{Field, Json, MessageId, Messages, ScopeSet, Type};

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
        let Some(given) = given else { return Ok(field.stored_default()) };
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
        let entry = |ty: &Type| Field {
            name: (*name).into(),
            attribute: (*name).into(),
            ty: ty.clone(),
            presence: true,
            oneof: None,
            ..field.clone()
        };
        let (siblings, child) = match &field.ty {
            Type::Message(id) => {
                (&self.messages[*id].fields[..], self.messages[*id].field(name).map(|(_, child)| child.clone()))
            }
            Type::Map(key, element) => (&[][..], super::encode::map_key(key, name).ok().map(|_| entry(element))),
            Type::Json(Json::Struct | Json::Value) => (&[][..], Some(entry(&Type::Json(Json::Value)))),
            _ => (&[][..], None),
        };
        let changed = self.check_writable(field).and_then(|()| {
            let child = child
                .filter(|_| !name.is_empty())
                .ok_or_else(|| Fault::request("does not hold what the mask names inside it"))?;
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
            self.place(siblings, &child, value, &mut item).map(|()| Some(Value::M(item)))
        });
        changed.map_err(|fault| fault.within(&field.name))
    }

    fn named_fresh(self, field: &Field, given: Option<&Value>) -> Result<Option<Value>> {
        self.check_writable(field).map_err(|fault| fault.within(&field.name))?;
        self.fresh(field, given)
    }

    /// Refuses to drop a member of a oneof that the caller could not clear, or that holds such a field.
    pub fn check_displaceable(self, member: &Field, held: &Value) -> Result<()> {
        self.named_field(member, None, Some(held))?;
        let Some(kept) = self.within(member.read_scopes).protected_in(&member.ty, held) else { return Ok(()) };
        let fault = match self.scopes.first_lacking(kept.read_scopes | kept.write_scopes, self.scope_names) {
            Some(scope) => {
                Fault::caller(format_args!("would be replaced, and holds a field that needs the scope `{scope}`"))
            }
            None => Fault::request(format_args!("would be replaced, and holds `{}`, which is immutable", kept.name)),
        };
        Err(fault.within(&member.name))
    }

    /// Clears the other members of each oneof that a path has been set through.
    pub fn displace_along(self, ty: &Type, path: &[Segment], value: &mut Value) -> Result<()> {
        let Some((segment, rest)) = path.split_first() else { return Ok(()) };
        let (ty, child) = match (ty, segment, value) {
            (Type::Message(id), Segment::Name(attribute), Value::M(item)) => {
                let fields = &self.messages[*id].fields;
                let Some(field) = fields.iter().find(|field| field.attribute == attribute) else { return Ok(()) };
                self.displace(fields, field, item)?;
                (&field.ty, item.get_mut(attribute))
            }
            (Type::Map(_, element), Segment::Name(name), Value::M(map)) => (&**element, map.get_mut(name)),
            (Type::List(element), Segment::Index(at), Value::L(list)) => (&**element, list.get_mut(*at)),
            _ => return Ok(()),
        };
        child.map_or(Ok(()), |child| self.displace_along(ty, rest, child))
    }

    fn displace(self, fields: &[Field], set: &Field, item: &mut Item) -> Result<()> {
        let mut removed =
            self.displaced(fields, set).filter_map(|(_, other)| Some((other, item.remove(&other.attribute)?)));
        removed.try_for_each(|(other, held)| self.check_displaceable(other, &held))
    }

    /// Setting one member of a oneof clears these others.
    pub fn displaced<'a>(self, fields: &'a [Field], set: &'a Field) -> impl Iterator<Item = (usize, &'a Field)> {
        let rival = move |other: &Field| set.oneof.is_some() && other.oneof == set.oneof && other.number != set.number;
        fields.iter().enumerate().filter(move |(_, other)| rival(other))
    }

    /// Puts a field's new value into its message.
    fn place(self, fields: &[Field], field: &Field, value: Option<Value>, item: &mut Item) -> Result<()> {
        let Some(value) = value else {
            item.remove(&field.attribute);
            return Ok(());
        };
        if item.get(&field.attribute) != Some(&value) {
            self.displace(fields, field, item)?;
            item.insert(field.attribute.clone(), value);
        }
        Ok(())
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
            (None, ..) => Ok(field.stored_default()),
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
        let stored = stored.filter(|_| self.sees || matches!(ty, Type::Message(_)));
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
            self.place(fields, field, value, &mut item)?;
        }
        Ok(item)
    }

    fn entries(self, ty: &Type, given: &Item, stored: Option<&Item>) -> Result<Item> {
        let entries = given.iter().map(|(name, value)| {
            let value = match stored.and_then(|stored| stored.get(name)) {
                Some(held) if self.reading(ty, held).is_some_and(|held| self.is_echo(ty, value, &held)) => held.clone(),
                held => self.value(ty, value, held, Unpopulated::Clear)?,
            };
            Ok((name.clone(), value))
        });
        entries.collect()
    }

    /// An element that reads as a stored one is that one, wherever it moved. Where the list kept its length, each
    /// other element is an edit of the one whose place it took. An element that is left out goes with all that it holds.
    fn elements(self, ty: &Type, given: &[Value], stored: &[Value]) -> Result<Vec<Value>> {
        let mut positions = HashMap::<_, VecDeque<usize>>::new();
        for (position, value) in stored.iter().enumerate() {
            positions.entry(self.reading(ty, value)).or_default().push_back(position);
        }
        let mut unclaimed = vec![true; stored.len()];
        let mut claim = |value| {
            let reading = (!stored.is_empty()).then(|| self.full_reading(ty, value))?;
            positions.get_mut(&reading)?.pop_front().inspect(|position| unclaimed[*position] = false)
        };
        let claims: Vec<_> = given.iter().map(&mut claim).collect();
        let is_edit =
            |position: usize| given.len() == stored.len() && unclaimed[position] && claims[position].is_none();
        let adds = (0..given.len()).any(|position| claims[position].is_none() && !is_edit(position));
        if adds && (0..stored.len()).any(|position| unclaimed[position] && !is_edit(position)) {
            self.check_nothing_hidden(ty)?;
        }
        let overlay = |(position, (value, claim)): (usize, (&Value, &Option<usize>))| match claim {
            Some(claimed) => Ok(stored[*claimed].clone()),
            None => {
                let edited = stored.get(position).filter(|_| is_edit(position));
                self.value(ty, value, edited, Unpopulated::Clear)
                    .map_err(|fault| fault.within(&format!("[{position}]")))
            }
        };
        given.iter().zip(&claims).enumerate().map(overlay).collect()
    }

    /// A new element beside a missing one may be an edit of it, which would lose what the caller cannot see. This goes
    /// by the type, since going by the stored values would tell of them.
    fn check_nothing_hidden(self, ty: &Type) -> Result<()> {
        let lacking = |field: &&Field| self.scopes.first_lacking(field.read_scopes, self.scope_names);
        match self.messages.fields_inside(ty).iter().find_map(lacking) {
            Some(scope) => Err(Fault::caller(format_args!(
                "has elements with fields that need the scope `{scope}`, and this change could lose them: edit \
                 elements in their places in one write, and add, remove or move them in another"
            ))),
            None => Ok(()),
        }
    }

    /// Whether the caller sent back exactly what they would read. All that they sent counts, so a value for a hidden
    /// field is never taken for no change, nor compared with the stored one.
    fn reads_same(self, field: &Field, given: Option<&Value>, stored: Option<&Value>) -> bool {
        if field.large.is_some() && matches!(stored, Some(Value::M(_))) {
            return given == stored;
        }
        let (mut sent, mut read) = (Vec::new(), Vec::new());
        let stored = stored.map(|stored| self.rounded(&field.ty, stored));
        self.messages.encode_field(field, given, ScopeSet::ALL, &mut sent).is_ok()
            && self.messages.encode_field(field, stored.as_deref(), self.scopes, &mut read).is_ok()
            && sent == read
    }

    fn is_echo(self, ty: &Type, given: &Value, reading: &[u8]) -> bool {
        self.full_reading(ty, given).is_some_and(|sent| sent == reading)
    }

    fn full_reading(self, ty: &Type, value: &Value) -> Option<Vec<u8>> {
        Self { scopes: ScopeSet::ALL, ..self }.reading(ty, value)
    }

    fn reading(self, ty: &Type, value: &Value) -> Option<Vec<u8>> {
        let mut encoded = Vec::new();
        self.messages.encode_value(ty, &self.rounded(ty, value), 1, self.scopes, &mut encoded).ok().map(|()| encoded)
    }

    /// Other writers may store times more finely than a field's form holds, and a request's are rounded to that form.
    fn rounded<'v>(self, ty: &Type, stored: &'v Value) -> Cow<'v, Value> {
        let inner = |ty: &Type, value| self.rounded(ty, value).into_owned();
        Cow::Owned(match (ty, stored) {
            (_, Value::Null) => return Cow::Borrowed(stored),
            (Type::Scalar(scalar) | Type::Set(scalar), _) if scalar.rounds() => {
                let rounded = ty.load(stored).and_then(|logical| ty.store(logical.into_owned()));
                return rounded.ok().flatten().map_or(Cow::Borrowed(stored), Cow::Owned);
            }
            (Type::List(element), Value::L(list)) => Value::L(list.iter().map(|value| inner(element, value)).collect()),
            (Type::Map(_, element), Value::M(map)) => {
                Value::M(map.iter().map(|(name, value)| (name.clone(), inner(element, value))).collect())
            }
            (Type::Message(id), Value::M(item)) => {
                let field =
                    |field: &Field| Some((field.attribute.clone(), inner(&field.ty, item.get(&field.attribute)?)));
                Value::M(self.messages[*id].fields.iter().filter_map(field).collect())
            }
            _ => return Cow::Borrowed(stored),
        })
    }
}

fn as_map(value: Option<&Value>) -> Option<&Item> {
    if let Some(Value::M(map)) = value { Some(map) } else { None }
}
