//! Keeps index keys in step with the fields that they are made from.

use leadkey_error::Error;
use leadkey_schema::Key;
use leadkey_schema::expr::Bindings;
use leadkey_schema::template::Template;

use super::draft::{Base, Draft, Halt, Planning};
use super::instance::{Instance, random_shard};
use crate::bind;

impl<'a> Draft<'a> {
    pub fn update_indexes(
        &mut self,
        instance: &Instance<'_>,
        bindings: &Bindings<'_>,
        table_shard: Option<u32>,
    ) -> Planning<()> {
        self.check_vectors()?;
        for key in &self.entity.indexes {
            if self.may_move(key)? {
                self.place(key, bindings, table_shard, instance.luck)?;
            }
        }
        Ok(())
    }

    /// Puts the item where its fields say in one index, or out of it. `luck` picks a shard where nothing else does.
    pub fn place(
        &mut self,
        key: &'a Key,
        bindings: &Bindings<'_>,
        table_shard: Option<u32>,
        luck: u32,
    ) -> Planning<()> {
        if !self.belongs_in(key, bindings)? {
            return self.leave(key, bindings);
        }
        let shards = key.shards.as_ref();
        let kept_shard = match self.base {
            _ if key.shards == self.entity.key.shards => table_shard,
            // No query reads a shard that the schema no longer lists.
            Base::Stored(item) => {
                key.stored_shard(item).filter(|shard| shards.is_some_and(|it| it.all().contains(shard)))
            }
            _ => None,
        };
        let shard = match key.shard(self.entity, &self.after).or(kept_shard) {
            // An item that changed shard could be missed, or met twice, by a list that is being paged.
            None if shards.is_some() && self.base == Base::Unread => return Err(Halt::NeedsRead),
            shard => shard.or_else(|| random_shard(key, luck)),
        };
        let mut rendered = key.render(self.entity, &self.after, shard)?;
        for template in key.templates().filter(|template| !self.table.key.has(&template.attribute)) {
            self.index_keys.insert(&template.attribute, rendered.remove(&template.attribute));
        }
        Ok(())
    }

    /// The store would refuse these too, but without naming the field.
    fn check_vectors(&self) -> Planning<()> {
        for (index, vector) in self.table.indexes.iter().filter_map(|index| Some((index, index.vector.as_ref()?))) {
            let given =
                self.after.get(&vector.attribute).filter(|given| given.length() != Some(vector.dimensions as usize));
            let field = self.entity.fields.iter().position(|field| field.attribute == vector.attribute);
            if let Some(field) = field.filter(|field| given.is_some() && self.is_touched(*field)) {
                return Err(bind::wrong_dimensions(&self.entity.fields[field].name, given, index).into());
            }
        }
        Ok(())
    }

    /// Whether the write changes anything that the item's place in the index depends on.
    fn may_move(&mut self, key: &Key) -> Planning<bool> {
        if self.is_new() {
            return Ok(true);
        }
        let mut inputs = key.fields.clone();
        inputs.extend(key.when.places().iter().map(|place| place.field));
        // Where every key attribute is the table's or a field's own, the store keeps the index by itself.
        if !inputs.iter().any(|field| self.is_touched(*field))
            || !key.templates().any(|template| self.is_for_indexes_alone(template))
        {
            return Ok(false);
        }
        let is_unchanged = |field: &usize| {
            let attribute = &self.entity.fields[*field].attribute;
            self.before.get(attribute) == self.after.get(attribute)
        };
        if self.base == Base::Unread || !inputs.iter().all(is_unchanged) {
            return Ok(true);
        }
        inputs.into_iter().try_for_each(|field| self.know_before(field)).map(|()| false)
    }

    /// `when` goes first: an item that it puts out of the index needs no other value, and so no read.
    fn belongs_in(&mut self, key: &Key, bindings: &Bindings<'_>) -> Planning<bool> {
        key.when.places().iter().try_for_each(|place| self.know_after(place.field))?;
        if !key.when.holds(bindings, &self.after)? {
            return Ok(false);
        }
        key.fields.iter().try_for_each(|field| self.know_after(*field))?;
        Ok(key.is_complete(self.entity, &self.after))
    }

    fn leave(&mut self, key: &'a Key, bindings: &Bindings<'_>) -> Planning<()> {
        let entity = self.entity;
        let others = || entity.indexes.iter().filter(|other| other.index != key.index);
        for template in key.templates() {
            let mut is_needed = !self.is_for_indexes_alone(template);
            for other in others().filter(|other| other.templates().any(|its| its.attribute == template.attribute)) {
                is_needed = is_needed || self.belongs_in(other, bindings)?;
            }
            if !is_needed {
                self.index_keys.insert(&template.attribute, None);
            }
        }
        for at in key.fields.iter().copied().filter(|at| entity.fields[*at].key_only && !entity.key.fields.contains(at))
        {
            let field = &entity.fields[at];
            let mut is_kept = false;
            for other in others().filter(|other| other.slots().any(|slot| slot.field == Some(at) && slot.reads_back()))
            {
                is_kept = is_kept || self.belongs_in(other, bindings)?;
            }
            self.know_after(at)?;
            if !is_kept
                && self.after.get(&field.attribute).is_some_and(|value| Some(value) != field.stored_default().as_ref())
            {
                return Err(Error::bad_request(
                    &field.name,
                    "is kept only in an index key, so the other fields of that key must be set too",
                )
                .into());
            }
        }
        Ok(())
    }

    fn is_for_indexes_alone(&self, template: &Template) -> bool {
        self.entity.is_for_indexes_alone(self.table, &template.attribute)
    }
}
