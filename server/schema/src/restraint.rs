//! What a schema holds back while a sidecar of another schema is live, so that the other can read all that it stores.

use std::ops::Range;
use std::sync::Arc;

use compact_str::format_compact;
use leadkey_store::Text;

use crate::compile::{entities_whose_etags_are_compared, protect_omissions};
use crate::types::Role;
use crate::{Entity, EntityId, Key, Operation, Part, Phase, Schema, Step, Verb};

/// Something about one entity that the other schema does not know.
#[derive(Debug, Clone, PartialEq)]
pub enum Restraint {
    /// The other would take this entity's items for one of its own.
    Creation,
    /// The other lacks this field's role.
    Role(usize),
    /// This entity of the other has a narrower type for some field.
    Values(EntityId),
    /// The other reads no more than so many bytes of this large field.
    Size(usize, usize),
    /// The other reads only these random shards, of the table or of an index.
    Shards(Option<usize>, Range<u32>),
    /// The other stores the earlier form.
    Former(Part),
}

/// An entity's restraints, as the planner applies them. It is empty as compiled.
#[derive(Debug, Clone, Default)]
pub struct HeldBack {
    /// Fields that no write may set, and guards that none may give.
    pub fields: Vec<usize>,
    /// Each must be able to read what a write leaves.
    pub readers: Vec<(Arc<Schema>, EntityId)>,
    /// The most bytes that may be written to a large field.
    pub sizes: Vec<(usize, usize)>,
    shards: Vec<(Option<usize>, Range<u32>)>,
    /// Follows each etag. It changes once a sidecar that leaves etags alone has written, and so voids the earlier ones.
    pub etag_era: Text,
}

impl Restraint {
    /// What it keeps from happening, as a clause.
    pub fn describe(&self, schema: &Schema, entity: EntityId) -> String {
        let entity = &schema[entity];
        let (name, field) = (&entity.name, |at: &usize| &entity.fields[*at].name);
        match self {
            Self::Creation => format!("no `{name}` is created"),
            Self::Role(at) => match entity.fields[*at].role {
                Role::DeleteTime => format!("a delete removes its `{name}`, and does not set `{}`", field(at)),
                Role::ExpireTime => format!("`{}` of `{name}` cannot be set", field(at)),
                _ => format!("`{}` of `{name}` is not shown, and cannot be given", field(at)),
            },
            Self::Values(_) => format!("`{name}` stores no value that the other schema cannot read"),
            Self::Size(at, bytes) => format!("`{}` of `{name}` takes no more than {bytes} bytes", field(at)),
            Self::Shards(_, shards) => format!("a new `{name}` goes on shards {} to {}", shards.start, shards.end - 1),
            Self::Former(Part::Field(at)) => format!("`{}` of `{name}` is written in its former form", field(at)),
            Self::Former(Part::Key(_)) => format!("`{name}` is written under its former key"),
        }
    }

    /// Whether no call that takes this step could go on. A delete that the other schema serves too removes its item
    /// as it does there, but the caller of one that `is_new` was promised a soft delete.
    pub fn stops(&self, entity: &Entity, step: &Step, is_new: bool) -> bool {
        step.entity == entity.id
            && match self {
                Self::Creation => step.verb.may_create(),
                Self::Role(at) if entity.delete_time == Some(*at) => step.verb == Verb::Delete && is_new,
                Self::Role(at) if entity.expire_time == Some(*at) => {
                    step.apply.iter().any(|clause| clause.target.field == *at && clause.operand().is_some())
                }
                _ => false,
            }
    }
}

impl Schema {
    /// The caller refuses the methods that the restraint [stops](Restraint::stops).
    pub fn restrain(&mut self, id: EntityId, restraint: &Restraint, other: &Arc<Self>) {
        let entity = &mut self.entities[id.0];
        match restraint {
            Restraint::Creation => {}
            Restraint::Role(at) if entity.delete_time == Some(*at) => {
                self.steps_of(id).filter(|step| step.verb == Verb::Delete).for_each(|step| step.removes_item = true);
            }
            Restraint::Role(at) if entity.expire_time == Some(*at) => entity.held_back.fields.push(*at),
            // It is still written, since a sidecar that has seen the other go relies on it a moment sooner.
            Restraint::Role(at) => {
                entity.held_back.fields.push(*at);
                self.methods.iter_mut().for_each(|method| method.response.omitted.push((id, *at)));
                protect_omissions(self);
            }
            Restraint::Values(theirs) => entity.held_back.readers.push((other.clone(), *theirs)),
            Restraint::Size(field, bytes) => entity.held_back.sizes.push((*field, *bytes)),
            Restraint::Shards(index, shards) => entity.held_back.shards.push((*index, shards.clone())),
            Restraint::Former(part) => self.set_phase(id, *part, Phase::Waiting),
        }
        // What a blind write leaves is not known before it is sent.
        let held_back = &self[id].held_back;
        if !held_back.readers.is_empty() || !held_back.fields.is_empty() {
            self.steps_of(id).for_each(|step| step.may_go_blind = false);
        }
    }

    /// It comes after every restraint. An etag that a condition compares as plain text can carry no era.
    pub fn set_etag_era(&mut self, id: EntityId, era: u64) {
        let Some(etag) = self[id].etag.filter(|_| !entities_whose_etags_are_compared(self).contains(&id.0)) else {
            return;
        };
        let era = format_compact!("~{era}");
        for response in self.methods.iter_mut().map(|method| &mut method.response).filter(|it| !it.omits(id, etag)) {
            match response.etag_suffixes.iter_mut().find(|(entity, _)| *entity == id) {
                Some((_, suffix)) => suffix.insert_str(0, &era),
                None => response.etag_suffixes.push((id, era.clone())),
            }
        }
        self.entities[id.0].held_back.etag_era = era;
    }

    fn steps_of(&mut self, entity: EntityId) -> impl Iterator<Item = &mut Step> {
        let writes = self.methods.iter_mut().filter_map(|method| match &mut method.operation {
            Operation::Write(writes) => Some(&mut writes.steps),
            _ => None,
        });
        writes.flatten().filter(move |step| step.entity == entity)
    }
}

impl Entity {
    /// A shard of the key for a new item, among those that every live sidecar reads.
    pub fn random_shard(&self, key: &Key, random: u32) -> Option<u32> {
        let known = self.held_back.shards.iter().filter(|(index, _)| *index == key.index).map(|(_, shards)| shards);
        let all = key.shards.as_ref()?.all();
        let shards = known.fold(all.clone(), |own, known| own.start.max(known.start)..own.end.min(known.end));
        let shards = if shards.is_empty() { all } else { shards };
        Some(shards.start + random % (shards.end - shards.start))
    }
}
