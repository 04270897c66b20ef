//! Which attributes an item has, and of what types: `docs/values.md`. No response shows this, but other code sees it.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value as Json;

use super::{Item, Unspecified};
use crate::schema::expression::Place;
use crate::schema::message::{Empty, FILLED, Field, Label, Message, Storage, Type};
use crate::schema::{Entity, Schema};
use crate::value::{Map, Name, Value};

/// The type of an attribute.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stored {
    Absent,
    Null,
    Text,
    Number,
    Bool,
    List,
    Set,
    Map,
}

impl Stored {
    /// Of an attribute in DynamoDB JSON.
    pub fn of(attribute: &Json) -> Self {
        match attribute.as_object().and_then(|it| it.keys().next()).map(String::as_str) {
            None => Self::Absent,
            Some("NULL") => Self::Null,
            Some("S") => Self::Text,
            Some("N") => Self::Number,
            Some("BOOL") => Self::Bool,
            Some("L") => Self::List,
            Some("M") => Self::Map,
            Some(_) => Self::Set,
        }
    }

    fn holds_nothing(self) -> bool {
        matches!(self, Self::Absent | Self::Null)
    }
}

/// What is known of one field's attribute.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Form {
    /// The types that the manual allows. Nearly always there is one.
    pub types: BTreeSet<Stored>,
    /// It must be exactly as it was planted.
    pub is_as_planted: bool,
    /// Of a message that is stored as a map.
    pub members: Forms,
}

pub type Forms = BTreeMap<Name, Form>;

/// How a write came to a field.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Touch {
    /// With the whole item, in a `put` or under the mask `*`.
    Replaced,
    /// By a clause on a value inside it.
    Inside,
    /// Through another member of its `oneof`.
    Displaced,
    /// By a mask, or a value of its own.
    Named,
    /// By a clause that computes or copies its value, or by an `optional` request field that is set to nothing.
    Computed,
    /// By `SET`, to a value of the request or a literal.
    Assigned,
    /// By `REMOVE`.
    Removed,
}

fn stored_fields(message: &Message) -> impl Iterator<Item = &Field> {
    message.fields.iter().filter(|field| field.storage != Storage::KeyOnly)
}

pub fn of_planted(message: &Message, attributes: &Json) -> Forms {
    let form = |field: &Field| {
        let attribute = &attributes[field.attribute()];
        let inner = field.message().filter(|_| Stored::of(attribute) == Stored::Map);
        let members = inner.map(|inner| of_planted(inner, &attribute["M"])).unwrap_or_default();
        Form { types: [Stored::of(attribute)].into(), is_as_planted: true, members }
    };
    stored_fields(message).map(|field| (field.name, form(field))).collect()
}

pub fn after_write(
    schema: &Schema,
    entity: Entity,
    before: Option<&Item>,
    after: &Map,
    touches: &[(Place, Touch)],
) -> Result<Forms, Unspecified> {
    let message = schema.entity(entity);
    let touch = |place| touches.iter().filter(|(other, _)| *other == place).map(|(_, touch)| *touch).max();
    if schema.released {
        // The release promises only to leave alone the fields that a write does not name.
        let mut forms = before.map(|item| item.forms.clone()).unwrap_or_default();
        forms.retain(|name, _| touch(Place::Field(name)).is_none() && !FILLED.contains(name));
        return Ok(forms);
    }
    let mut forms = Forms::new();
    for field in stored_fields(message) {
        let value = after.get(field.name);
        let own = touch(Place::Field(field.name));
        let of_member = |name| touch(Place::Member(field.name, name)).max(own);
        let empty = field.empty.or(schema.empty.filter(|_| entity == Entity::Book));
        let form = match before {
            Some(item) => {
                let change = Change { field, empty, before: item.fields.get(field.name), after: value, touch: own };
                change.form(&item.forms[field.name], &of_member)?
            }
            None => new(field, value, empty, own, &of_member),
        };
        forms.insert(field.name, form);
    }
    Ok(forms)
}

/// The type in which Leadkey itself stores a field's values.
fn own_type(field: &Field) -> Stored {
    match (field.storage, field.label, &field.kind) {
        (Storage::AsText | Storage::AsJson, ..) => Stored::Text,
        (Storage::AsNumber, ..) => Stored::Number,
        (_, Label::Set, _) => Stored::Set,
        (_, Label::List, _) => Stored::List,
        (_, Label::Map, _) | (.., Type::Struct | Type::Message(_)) => Stored::Map,
        (.., Type::Bool) => Stored::Bool,
        (.., Type::Int32 | Type::Int64 | Type::Double) => Stored::Number,
        _ if field.name == "expire_time" => Stored::Number,
        _ => Stored::Text,
    }
}

/// Whether the field's default is zero or false, and so a value like any other.
fn has_zero(field: &Field) -> bool {
    matches!(field.default(), Some(Value::Int(_) | Value::Double(_) | Value::Bool(_)))
}

/// Whether the field's default is an empty text, list or map, which DynamoDB can store.
fn has_empty(field: &Field) -> bool {
    field.default().is_some() && !has_zero(field) && field.label != Label::Set && field.kind != Type::Enum
}

type MemberTouch<'a> = &'a dyn Fn(Name) -> Option<Touch>;

/// A field of a new item, or of a new message.
fn new(field: &Field, value: Option<&Value>, empty: Option<Empty>, touch: Option<Touch>, of: MemberTouch) -> Form {
    let own = own_type(field);
    let mut types = BTreeSet::from([match empty.unwrap_or(Empty::Omit) {
        _ if value.is_some() || has_zero(field) => own,
        Empty::Store if has_empty(field) => own,
        Empty::Null if field.label != Label::Oneof => Stored::Null,
        _ => Stored::Absent,
    }]);
    // The manual does not say whether a clause or `empty` wins.
    if value.is_none() && touch == Some(Touch::Removed) {
        types.insert(Stored::Absent);
    }
    if touch == Some(Touch::Computed) && has_empty(field) {
        types.insert(own);
    }
    let mut members = Forms::new();
    if let (Some(inner), Some(value), Stored::Map) = (field.message(), value, own) {
        for member in &inner.fields {
            let value = value.as_map().get(member.name);
            // The manual does not say whether an empty value that a clause sets in a new message follows `empty`.
            let touch = of(member.name).map(|touch| if touch == Touch::Assigned { Touch::Computed } else { touch });
            members.insert(member.name, new(member, value, member.empty, touch, &|_| None));
        }
    }
    Form { types, is_as_planted: false, members }
}

/// What one write does to one field of a stored item.
struct Change<'a> {
    field: &'a Field,
    empty: Option<Empty>,
    before: Option<&'a Value>,
    after: Option<&'a Value>,
    touch: Option<Touch>,
}

impl Change<'_> {
    fn form(&self, old: &Form, of_member: MemberTouch) -> Result<Form, Unspecified> {
        if self.touch == Some(Touch::Removed) {
            let mut types = BTreeSet::from([Stored::Absent]);
            // NULL does not exist, so there may be nothing to remove.
            types.extend(old.types.get(&Stored::Null));
            return Ok(Form { types, ..Form::default() });
        }
        if self.before.is_none() && self.after.is_some() && self.field.message().is_some() {
            return Ok(new(self.field, self.after, self.empty, self.touch, of_member));
        }
        let mut form = Form::default();
        for stored in &old.types {
            form.types.extend(if self.before == self.after { self.kept(*stored) } else { self.changed(*stored)? });
        }
        let inner = self.field.message().filter(|_| form.types.contains(&Stored::Map));
        for member in inner.iter().flat_map(|inner| &inner.fields) {
            let Some(old) = old.members.get(member.name) else { continue };
            let [before, after] = [self.before, self.after].map(|it| it?.as_map().get(member.name));
            let change = Change { field: member, empty: member.empty, before, after, touch: of_member(member.name) };
            form.members.insert(member.name, change.form(old, &|_| None)?);
        }
        let are_members_kept = match self.after {
            _ if !form.members.is_empty() => form.members.values().all(|member| member.is_as_planted),
            // A write that names a whole list or map stores its elements in the declared form.
            Some(Value::List(_) | Value::Map(_)) => self.touch < Some(Touch::Inside),
            // A clause stores its time in the declared format, and its double without further digits.
            Some(Value::Time(_) | Value::Double(_)) => self.touch < Some(Touch::Computed),
            None if has_zero(self.field) && old.types.contains(&Stored::Text) => self.touch < Some(Touch::Named),
            _ => true,
        };
        form.is_as_planted =
            old.is_as_planted && self.before == self.after && form.types == old.types && are_members_kept;
        Ok(form)
    }

    /// The value stays as it was.
    fn kept(&self, stored: Stored) -> Vec<Stored> {
        let (field, own) = (self.field, own_type(self.field));
        let is_blank = stored.holds_nothing();
        match self.touch {
            None | Some(Touch::Replaced | Touch::Inside) => vec![stored],
            _ if self.after.is_none() && field.default().is_none() => vec![stored, self.unset()],
            Some(Touch::Assigned) if is_blank && has_empty(field) => vec![own],
            Some(Touch::Named) if stored == Stored::Absent && has_empty(field) => vec![stored],
            _ if is_blank && (has_zero(field) || has_empty(field)) => vec![stored, own],
            _ if is_blank => vec![stored, Stored::Absent],
            // Empty text stood for no value, so zero may be stored over it.
            _ if stored == Stored::Text && self.after.is_none() && has_zero(field) => vec![stored, own],
            _ => vec![stored],
        }
    }

    fn changed(&self, stored: Stored) -> Result<Vec<Stored>, Unspecified> {
        let (field, own) = (self.field, own_type(self.field));
        Ok(match (stored, self.after) {
            (Stored::Set, None) => vec![Stored::Absent],
            (_, None) if field.default().is_none() || field.kind == Type::Enum => vec![self.unset()],
            _ if stored == own || stored.holds_nothing() => vec![own],
            // A set has no order. One that would have a member twice is refused.
            (Stored::Set, Some(list)) if !list.reads_back_from_a_set() && !has_repeats(list) => {
                return Err(Unspecified);
            }
            (Stored::Number, Some(Value::Text(text))) if text.parse::<u8>().is_ok() => vec![stored],
            (Stored::Number, _) if field.kind == Type::Text => vec![own],
            // Empty text stood for no number, and says nothing of how the other writer stores one.
            (Stored::Text, _) if self.before.is_none() && own == Stored::Number => vec![stored, own],
            _ => vec![stored],
        })
    }

    /// What is left of a field that has no empty value.
    fn unset(&self) -> Stored {
        let takes_null = self.field.default().is_none() && self.field.label != Label::Oneof;
        if takes_null && self.empty == Some(Empty::Null) { Stored::Null } else { Stored::Absent }
    }
}

/// Whether a list that another writer stored as a set would have a member twice.
pub fn overfills_a_set(forms: &Forms, fields: &Map) -> bool {
    fields
        .iter()
        .any(|(name, list)| has_repeats(list) && forms.get(name).is_some_and(|it| it.types.contains(&Stored::Set)))
}

fn has_repeats(list: &Value) -> bool {
    BTreeSet::from_iter(list.as_list()).len() < list.as_list().len()
}
