//! Where one run of a case keeps its items, in the table that all cases share.

use crate::model::ItemKey;
use crate::schema::{Entity, Schema};
use crate::value::{Map, Name, Value};

/// For the plain run and for the variant: the tenant that has the planted items, and another.
pub const TENANTS: [[Name; 2]; 2] = [["acme", "globex"], ["initech", "umbrella"]];

/// The model knows the tenants by their names in the plain run.
pub const TENANT_NAMES: [Name; 2] = TENANTS[0];

/// Where keys lack the tenant, the variant's run needs shelves of its own. Its names for them end in this.
const VARIANT_SHELF: &str = "-variant";

#[derive(Debug, Clone, Copy)]
pub struct Site {
    /// The position of the case in its batch.
    pub slot: usize,
    /// 0 for the plain run, and 1 for the variant.
    pub run: usize,
}

impl Site {
    /// The partition key and the sort key.
    pub fn table_key(self, schema: &Schema, (tenant, entity, values): &ItemKey) -> (String, String) {
        let shelf = self.shelf(schema, values[0].as_text());
        let partition = match schema.tenant_in_field {
            true => format!("s{}#{shelf}", self.slot),
            false => self.partition(*tenant, &shelf),
        };
        match entity {
            Entity::Shelf => (partition, "SHELF".into()),
            Entity::Book => {
                let id = values[1].as_text();
                (sharded(partition, id, schema.table_shards), format!("BOOK#{id}"))
            }
            Entity::Log => (partition, format!("LOG#{:020}", values[1].as_int())),
        }
    }

    /// A partition key that has the tenant.
    pub fn partition(self, tenant: usize, part: &str) -> String {
        format!("s{}#{}#{part}", self.slot, TENANTS[self.run][tenant])
    }

    fn shelf(self, schema: &Schema, name: &str) -> String {
        let is_renamed = schema.tenant_in_field && self.run == 1 && !name.is_empty();
        format!("{name}{}", if is_renamed { VARIANT_SHELF } else { "" })
    }

    /// A request or item with this run's names for the model's tenants and shelves.
    pub fn to_real(self, schema: &Schema, message: &Map) -> Map {
        rename(schema, message, &|field, text| match (field, TENANT_NAMES.iter().position(|name| *name == text)) {
            ("tenant", Some(tenant)) => TENANTS[self.run][tenant].into(),
            ("shelf_id", _) => self.shelf(schema, text),
            _ => text.into(),
        })
    }

    pub fn to_model(self, schema: &Schema, message: &Map) -> Map {
        rename(schema, message, &|field, text| match (field, TENANTS[self.run].iter().position(|name| *name == text)) {
            ("tenant", Some(tenant)) => TENANT_NAMES[tenant].into(),
            ("shelf_id", _) => text.trim_end_matches(VARIANT_SHELF).into(),
            _ => text.into(),
        })
    }
}

pub fn sharded(partition: String, id: &str, shards: u32) -> String {
    if shards == 1 { partition } else { format!("{partition}#{}", crc32fast::hash(id.as_bytes()) % shards) }
}

/// Passes each text, at any depth, through `change` with the name of its field.
fn rename(schema: &Schema, message: &Map, change: &impl Fn(Name, &str) -> String) -> Map {
    fn visit(name: Name, value: &mut Value, change: &impl Fn(Name, &str) -> String) {
        match value {
            Value::Text(text) => *text = change(name, text),
            Value::List(list) => list.iter_mut().for_each(|value| visit(name, value, change)),
            Value::Map(map) => map.iter_mut().for_each(|(name, value)| visit(name, value, change)),
            _ => {}
        }
    }
    let mut message = message.clone();
    if schema.tenant_in_field {
        message.iter_mut().for_each(|(name, value)| visit(name, value, change));
    }
    message
}
