//! Telling from an item's key and markers which entity it is of, and whose it is.

use std::cmp::Reverse;

use leadkey_store::{Item, Text, Value};
use smallvec::SmallVec;

use crate::fault::{Fault, Result};
use crate::template::{Spans, fold};
use crate::{Entity, Key, MOVED_AWAY, Parts, Schema, Tenancy, tenant_of};

/// An item's table key, taken apart.
pub struct Recognized {
    pub(super) spans: SmallVec<[Spans; 2]>,
    /// `None` for a shared item, and for one whose tenant attribute is missing.
    pub owner: Option<Text>,
    /// Whether `owner` is lower-cased, so that an attribute may spell it otherwise.
    is_folded: bool,
    /// Whether it fits the templates of the key's earlier form. Never, where both forms have the same.
    is_former: bool,
}

impl Recognized {
    /// The form of the entity's key whose templates it fits.
    pub fn form<'e>(&self, entity: &'e Entity) -> &'e Key {
        entity.key.former().filter(|_| self.is_former).unwrap_or(&entity.key)
    }

    /// Whether the key allows that the item is this tenant's.
    pub fn may_belong_to(&self, tenant: &str) -> bool {
        self.owner.as_ref().is_none_or(|owner| owner == tenant || (self.is_folded && fold(owner) == fold(tenant)))
    }

    /// `None` where two parts of the key name different tenants.
    fn note_owner(&mut self, tenant: Text, is_folded: bool) -> Option<()> {
        match &self.owner {
            Some(owner) if is_folded => return (fold(owner) == fold(&tenant)).then_some(()),
            _ if !self.may_belong_to(&tenant) => return None,
            _ => (self.owner, self.is_folded) = (Some(tenant), is_folded),
        }
        Some(())
    }
}

impl Schema {
    /// `Some` if the item, of which only the table key and markers are needed, is of this entity and no other.
    pub fn recognize(&self, entity: &Entity, item: &Item) -> Option<Recognized> {
        let mut own = entity.match_key(item).filter(|_| entity.is_marked(item))?;
        if entity.key.formerly.is_some() && item.get(MOVED_AWAY).is_some() {
            return None;
        }
        let rank = |entity: &Entity, matched: &Recognized| {
            let tenant_length = matched.owner.as_ref().map_or(0, Text::len);
            (
                matched.form(entity).literal_bytes(),
                Reverse(tenant_length),
                entity.is_marked(item).then_some(entity.marker.len()),
            )
        };
        let beats_own =
            |rival: &Entity| rival.match_key(item).is_some_and(|its| rank(rival, &its) >= rank(entity, &own));
        if entity.rivals.iter().any(|rival| beats_own(&self[*rival])) {
            return None;
        }
        let attribute = entity.tenant().filter(|field| !field.key_only).and_then(|field| item.get(&field.attribute));
        if let Some(in_attribute) = attribute.and_then(tenant_of) {
            if !own.may_belong_to(&in_attribute) {
                return None;
            }
            (own.owner, own.is_folded) = (Some(in_attribute.into()), false);
        } else if own.is_folded {
            (own.owner, own.is_folded) = (None, false);
        }
        Some(own)
    }

    /// The table key of a record in one `spelling` of the entity's, refused where it would be taken for another entity's
    /// or tenant's. Unless its parts are plain, only another writer can have stored it.
    pub fn address(&self, entity: &Entity, spelling: &Key, record: &Item, shard: Option<u32>) -> Result<(Item, Parts)> {
        let (key, parts) = spelling.render_stored(entity, record, shard, |_| true)?;
        if !entity.rivals.is_empty() || entity.key.formerly.is_some() {
            let marked = key.clone().into_iter().chain(entity.marker.iter().cloned()).collect();
            if !self.recognize(entity, &marked).is_some_and(|it| it.form(entity).has_templates_of(spelling)) {
                // The culprit holds another template's literal text, so is likely the longest.
                let length = |field: usize| entity.key_value(field, record).map_or(0, |value| value.size());
                let given = entity.key.fields.iter().copied().filter(|field| entity.tenancy != Tenancy::Owned(*field));
                let name =
                    given.max_by_key(|field| length(*field)).map_or("$tenant", |field| &entity.fields[field].name);
                return Err(Fault::request("makes a key that would read back as another entity's").within(name));
            }
        }
        Ok((key, parts))
    }
}

impl Entity {
    fn is_marked(&self, item: &Item) -> bool {
        self.marker.iter().all(|(attribute, value)| item.get(attribute) == Some(value))
    }

    /// Takes the table key apart if it fits the templates, whoever else it fits. Of two forms, as of two entities, the
    /// one with more literal text claims it.
    pub fn match_key(&self, item: &Item) -> Option<Recognized> {
        let present = self.match_form(&self.key, item);
        match self.key.former() {
            Some(former) if present.is_none() || former.literal_bytes() > self.key.literal_bytes() => {
                self.match_form(former, item).or(present)
            }
            _ => present,
        }
    }

    /// As [`Self::match_key`], for one form of the key.
    pub fn match_form(&self, form: &Key, item: &Item) -> Option<Recognized> {
        let is_former = form.is_former;
        let mut recognized = Recognized { spans: SmallVec::new(), owner: None, is_folded: false, is_former };
        for template in form.templates() {
            let key = item.get(&template.attribute)?;
            let spans = template.matches(key)?;
            for (at, slot) in template.slots.iter().enumerate() {
                if slot.field.is_some_and(|field| self.tenancy == Tenancy::Owned(field)) {
                    let tenant = match template.read(key, &spans, at).ok()?? {
                        Value::S(tenant) => tenant,
                        number => tenant_of(&number)?.into(),
                    };
                    recognized.note_owner(tenant, !slot.reads_back())?;
                }
            }
            recognized.spans.push(spans);
        }
        Some(recognized)
    }
}
