//! Keeps index keys in step with the fields that they are made from.

use leadkey_error::Error;
use leadkey_schema::Key;
use leadkey_schema::expr::Bindings;
use leadkey_schema::template::Template;

use crate::bind;
use crate::draft::{Base, Draft, Planning};
use crate::input::Input;
use crate::mask::Selection;

impl<'a> Draft<'a> {
    pub fn update_indexes(&mut self, input: &Input<'_>) -> Planning<()> {
        self.check_vectors()?;
        let entity = self.entity;
        for key in &entity.indexes {
            if self.may_move(key, matches!(input.selection, Selection::All))? {
                let table_shard = entity.key.stored_shard(&input.address.key().key);
                self.place(key, &input.bindings, table_shard, input.instance.random)?;
            }
        }
        Ok(())
    }

    /// Puts the item where its fields say in one index, or out of it. `random` picks a shard where nothing else does.
    pub fn place(
        &mut self,
        key: &'a Key,
        bindings: &Bindings<'_>,
        table_shard: Option<u32>,
        random: u32,
    ) -> Planning<()> {
        if !self.belongs_in(key, bindings)? {
            return self.leave(key, bindings);
        }
        let key = key.written();
        let shard = match (key.shard(self.entity, &self.after), &key.shards) {
            (None, Some(_)) if key.shards == self.entity.key.shards && table_shard.is_some() => table_shard,
            // An item that changed shard could be missed, or met twice, by a list that is being paged. But no query
            // reads a shard that the schema no longer lists.
            (None, Some(shards)) => {
                let kept = self.peek()?.and_then(|item| key.stored_shard(item));
                kept.filter(|shard| shards.all().contains(shard)).or_else(|| self.entity.random_shard(key, random))
            }
            (hashed, _) => hashed,
        };
        // A part that another writer stored with its delimiter in it may stay.
        let is_unchanged = |field: usize| {
            let attribute = &self.entity.fields[field].attribute;
            matches!(self.base, Base::Stored(_)) && self.before.get(attribute) == self.after.get(attribute)
        };
        let (mut rendered, _) = key.render_stored(self.entity, &self.after, shard, is_unchanged)?;
        for template in key.templates().filter(|template| !self.table.key.has(&template.attribute)) {
            self.assign_index_key(&template.attribute, rendered.remove(&template.attribute));
        }
        Ok(())
    }

    /// The store would refuse these too, but without naming the field.
    fn check_vectors(&self) -> Planning<()> {
        for (index, vector) in self.table.indexes.iter().filter_map(|index| Some((index, index.vector.as_ref()?))) {
            let given =
                self.after.get(&vector.attribute).filter(|given| given.length() != Some(vector.dimensions as usize));
            if given.is_some()
                && let Some(field) = self.entity.fields.iter().position(|field| field.attribute == vector.attribute)
                && self.is_touched(field)
            {
                return Err(bind::wrong_dimensions(&self.entity.fields[field].name, given, index).into());
            }
        }
        Ok(())
    }

    /// Whether the write changes anything that the item's place in the index depends on.
    fn may_move(&mut self, key: &Key, replaces_item: bool) -> Planning<bool> {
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
        // Writing an item back as it was read leaves its keys as they are, whoever spelt them.
        if replaces_item && inputs.iter().all(is_unchanged) {
            inputs.into_iter().try_for_each(|field| self.use_before(field))?;
            return Ok(false);
        }
        Ok(true)
    }

    /// `when` goes first: an item that it puts out of the index needs no other value, and so no read.
    fn belongs_in(&mut self, key: &Key, bindings: &Bindings<'_>) -> Planning<bool> {
        key.when.places().iter().try_for_each(|place| self.use_after(place.field))?;
        if !key.when.holds(bindings, &self.after)? {
            return Ok(false);
        }
        key.fields.iter().try_for_each(|field| self.use_after(*field))?;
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
                self.assign_index_key(&template.attribute, None);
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
            self.use_after(at)?;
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
