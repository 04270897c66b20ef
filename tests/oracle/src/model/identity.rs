//! Which stored item a key addresses, and whose it is: `docs/keys.md` and `docs/tenancy.md`.

use super::{ItemKey, Model, Unspecified};
use crate::case::Planted;
use crate::schema::{Entity, Schema};
use crate::value::Value;

/// How release 0.1.0 made a key with `|lower`.
pub fn lower_each_character(text: &str) -> String {
    text.chars().flat_map(char::to_lowercase).collect()
}

fn respell(schema: &Schema, mut key: ItemKey, lower: fn(&str) -> String) -> ItemKey {
    if let (true, Entity::Book, [_, id]) = (schema.lower_ids, key.1, &mut key.2[..]) {
        *id = Value::Text(lower(id.as_text()));
    }
    key
}

/// The key that a new item gets.
pub fn standard(schema: &Schema, key: ItemKey) -> ItemKey {
    respell(schema, key, str::to_lowercase)
}

/// Both small sigmas are one identity, so an id in any case finds the key that the release made.
fn earlier(schema: &Schema, key: ItemKey) -> ItemKey {
    respell(schema, key, |id| id.to_lowercase().replace('ς', "σ"))
}

pub fn makes_its_key(schema: &Schema, item: &Planted) -> bool {
    let own = super::key_of(0, item.entity, &item.fields);
    [earlier(schema, own.clone()), standard(schema, own)].contains(&item.key())
}

impl Model {
    /// The stored key that a request's values address. The release's spelling is tried first.
    pub fn locate(&self, schema: &Schema, given: ItemKey) -> ItemKey {
        let first = earlier(schema, given.clone());
        if self.live(&first).is_some() { first } else { standard(schema, given) }
    }

    /// Whether an item that is no entity's, or is another tenant's, stands in the way of creating one.
    pub fn is_taken(&self, schema: &Schema, given: &ItemKey) -> Result<bool, Unspecified> {
        let (first, key) = (earlier(schema, given.clone()), self.locate(schema, given.clone()));
        let of_other_tenant =
            |key: &ItemKey| self.items.get(&(1 - key.0, key.1, key.2.clone())).filter(|_| schema.tenant_in_field);
        if first != key && (self.items.contains_key(&first) || of_other_tenant(&first).is_some()) {
            // Which key a new item gets, where the first spelling holds one that the caller cannot see.
            return Err(Unspecified);
        }
        Ok(of_other_tenant(&key).is_some() || self.items.get(&key).is_some_and(|item| item.is_foreign))
    }
}
