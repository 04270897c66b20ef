//! The earlier form of a key or a field, while stored items move to the present one.

use leadkey_store::{Item, Text, Value};

use crate::types::{Field, MessageId, Type};
use crate::{Entity, EntityId, Key, Schema};

/// For a moment, a watched item that has moved leaves its key with this attribute alone. Without that tombstone, the
/// table's changes could not tell the move from a delete.
pub const MOVED_AWAY: &str = "leadkey_moved_away";
/// For the same moment, this attribute tells its arrival from a create.
pub const MOVED_IN: &str = "leadkey_moved_in";

/// What `formerly` declares, and how far the move has come.
#[derive(Debug, Clone)]
pub struct Former<T> {
    pub form: T,
    pub phase: Phase,
}

/// Sidecars in neighbouring phases can serve side by side. A schema is compiled in `Moving`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Phase {
    /// A live sidecar knows only the earlier form, so that one is written. Both are read.
    Waiting,
    /// The present form is written, and both are read.
    #[default]
    Moving,
    /// No item has the earlier form. Only a watch can still meet it, among past changes.
    Done,
}

/// What a `formerly` is on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    /// By [`Key::index`], so `None` is the table's key.
    Key(Option<usize>),
    Field(usize),
}

impl Schema {
    /// Does nothing for a part that has no `formerly`.
    pub fn set_phase(&mut self, entity: EntityId, part: Part, phase: Phase) {
        let entity = &mut self.entities[entity.0];
        let held = match part {
            Part::Key(index) => {
                let key = entity.indexes.iter_mut().chain([&mut entity.key]).find(|key| key.index == index);
                key.and_then(|key| Some(&mut key.formerly.as_mut()?.phase))
            }
            Part::Field(at) => entity.fields[at].formerly.as_mut().map(|former| &mut former.phase),
        };
        if let Some(held) = held {
            *held = phase;
        }
    }

    /// Makes a decoded request what a schema without these moves of fields would have decoded.
    pub fn undo_moves(&self, message: MessageId, request: &mut Item, phases: &[Phase]) {
        for field in &self.messages[message].fields {
            let values = match (&field.ty, request.get_mut(&field.attribute)) {
                (Type::Message(_), Some(value)) => std::slice::from_mut(value),
                (Type::List(_), Some(Value::L(values))) => values,
                _ => continue,
            };
            for value in values {
                if let (Some(inner), Value::M(item)) = (field.ty.message(), value) {
                    self.undo_moves(inner, item, phases);
                }
            }
        }
        let entity = self.entities.iter().find(|entity| entity.message == message);
        let undone = entity.iter().flat_map(|entity| &entity.fields).filter_map(|field| {
            let former = &field.formerly.as_ref().filter(|former| phases.contains(&former.phase))?.form;
            let value = field.ty.converted(&former.ty, request.get(&field.attribute)?.clone())?;
            request.remove(&field.attribute);
            Some((former.attribute.clone(), value?))
        });
        Vec::from_iter(undone).into_iter().for_each(|(attribute, value)| request.insert(attribute, value));
    }
}

impl Entity {
    /// Those that have a `formerly`, in any phase.
    pub fn former_parts(&self) -> impl Iterator<Item = Part> {
        let keys = [&self.key].into_iter().chain(&self.indexes).filter(|key| key.formerly.is_some());
        let fields = self.fields.iter().enumerate().filter(|(_, field)| field.formerly.is_some());
        keys.map(|key| Part::Key(key.index)).chain(fields.map(|(at, _)| Part::Field(at)))
    }

    /// Whether an item may still have a former table key or field, so that a write must read it first.
    pub fn is_moving(&self) -> bool {
        let is_moving = |field: &Field| field.formerly.as_ref().is_some_and(|former| former.phase != Phase::Done);
        self.key.moving_from().is_some() || self.fields.iter().any(is_moving)
    }
}

impl Key {
    /// The earlier form, in any phase.
    pub fn former(&self) -> Option<&Self> {
        self.formerly.as_ref().map(|former| &former.form)
    }

    /// The earlier form, while items may still have it.
    pub fn moving_from(&self) -> Option<&Self> {
        self.formerly.as_ref().filter(|former| former.phase != Phase::Done).map(|former| &former.form)
    }

    /// The form that a new key takes.
    pub fn written(&self) -> &Self {
        self.formerly.as_ref().filter(|former| former.phase == Phase::Waiting).map_or(self, |former| &former.form)
    }

    /// The present form, and then any earlier one.
    pub fn forms(&self) -> impl Iterator<Item = &Self> + Clone {
        [self].into_iter().chain(self.former())
    }

    /// Of a table key: an item's sort key without the template's leading text, which is the same in both forms. `None`
    /// where it lacks that text, and NULL where the table has no sort key.
    pub fn place_in_order(&self, item: &Item) -> Option<Value> {
        let Some(sort) = self.sort.first() else { return Some(Value::Null) };
        match item.get(&sort.attribute)? {
            Value::S(key) => key.strip_prefix(sort.prefix.as_str()).map(Value::from),
            key => Some(key.clone()),
        }
    }

    /// Whether the two differ in their shards at most.
    pub fn has_templates_of(&self, other: &Self) -> bool {
        self.templates().map(|it| &it.source).eq(other.templates().map(|it| &it.source))
    }
}

impl Field {
    /// The earlier form, in any phase.
    pub fn former(&self) -> Option<&Self> {
        self.formerly.as_ref().map(|former| &former.form)
    }

    /// The earlier form, while that is the one to write.
    pub fn written_formerly(&self) -> Option<&Self> {
        self.formerly.as_ref().filter(|former| former.phase == Phase::Waiting).map(|former| &former.form)
    }

    /// Whether the two store a value alike, in whatever attribute.
    pub fn has_type_of(&self, other: &Self) -> bool {
        self.ty == other.ty && self.as_json == other.as_json
    }

    /// Where an item may hold the value: the field's attribute, and then any other that it had.
    pub fn attributes(&self) -> impl Iterator<Item = &Text> {
        let former = self.former().map(|former| &former.attribute);
        [&self.attribute].into_iter().chain(former.filter(|former| **former != self.attribute))
    }
}
