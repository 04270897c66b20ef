//! The planner alone, over a table that is a map.

// A panic is how a test fails.
#![allow(clippy::unwrap_used)]

mod instants;
mod shortcut;

use leadkey_error::Result;
use leadkey_planner::{Generator, Instance, Invocation, Items, Next, Reads, Tables, Transaction, Unpacked};
use leadkey_schema::Schema;
use leadkey_schema::types::ScopeSet;
use leadkey_store::{Item, Text};
use prost::Message;
use prost_reflect::DynamicMessage;

fn schema() -> Schema {
    Schema::from_sources(&[("notes.proto", include_str!("notes.proto"))]).unwrap()
}

/// An item from DynamoDB JSON.
fn item(json: serde_json::Value) -> Item {
    serde_json::from_value(json).unwrap()
}

struct SameNames;

impl Tables for SameNames {
    fn deployed(&self, table: &str, _: Option<&str>) -> Result<Text> {
        Ok(table.into())
    }
}

struct Fixed;

impl Generator for Fixed {
    fn unique_id(&mut self, _: leadkey_schema::types::IdFormat) -> Text {
        "new".into()
    }

    fn random(&mut self) -> u32 {
        0
    }
}

/// Plans a call of the tenant `acme` from what is known of the items.
fn plan(schema: &Schema, method: &str, request: &serde_json::Value, items: &Items, reads: Reads) -> Result<Next> {
    let method = schema.methods.iter().find(|it| it.descriptor.name() == method).unwrap();
    let encoded = DynamicMessage::deserialize(method.descriptor.input(), request).unwrap().encode_to_vec();
    let call = Invocation {
        schema,
        method,
        tables: &SameNames,
        request: &schema.messages.decode(method.request, &encoded)?,
        tenant: Some("acme"),
        claims: &Item::new(),
        scopes: ScopeSet::ALL,
        now: 1_800_000_000i64.into(),
    };
    let instances = Instance::all(&call, &mut Fixed)?;
    Transaction { call: &call, instances: &instances, has_receipt: false }.plan(items, reads, &mut Unpacked)
}
