//! What each call must answer and store, written from the manual over plain maps.

mod apply;
mod expression;
pub mod forms;
pub mod identity;
mod read;
mod values;
mod write;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::forms::Forms;
use crate::case::{Call, Caller, Planted};
use crate::schema::message::{Label, Message};
use crate::schema::{Entity, Method, Schema};
use crate::value::{DAY, Map, NOW, Name, Value};

/// The model's etags start with this. A run learns which real etag each stands for.
pub const ETAG_PREFIX: &str = "etag-";

/// Ends the etag of an item that was returned without its `body`.
pub const OMIT_SUFFIX: &str = "~omit:";

/// What an item with no version reads as, where 0 would be no condition.
const NO_VERSION: i64 = -1;

/// DynamoDB ignores an expiry that is older than five years.
const OLDEST_EXPIRY: i64 = 5 * 365 * DAY;

/// A tenant, an entity and the values of its key fields, as the table key spells them.
pub type ItemKey = (usize, Entity, Vec<Value>);

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Item {
    pub fields: Map,
    pub forms: Forms,
    /// It was planted, and has not been replaced since.
    pub is_planted: bool,
    /// Its fields do not make its key, so it is no entity's.
    pub is_foreign: bool,
}

impl Item {
    pub fn is_live(&self) -> bool {
        let past = Value::Time(*NOW - OLDEST_EXPIRY)..=Value::Time(*NOW);
        let has_expired = self.fields.get("expire_time").is_some_and(|time| past.contains(time));
        !self.is_foreign && !has_expired && !self.fields.contains_key("delete_time")
    }
}

/// The manual does not say what this call does, so it is not sent.
#[derive(Debug)]
pub struct Unspecified;

/// The answers that the manual allows. Nearly always there is one.
#[derive(Debug, Default)]
pub struct Expected {
    pub refusals: Vec<Name>,
    pub response: Option<Value>,
    /// What a call that is answered with `response` has stored or removed.
    pub changes: Vec<(ItemKey, Option<Item>)>,
}

impl Expected {
    fn refusal(reason: Name) -> Self {
        Self { refusals: vec![reason], ..Self::default() }
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Model {
    /// Expired and soft-deleted items too.
    pub items: BTreeMap<ItemKey, Arc<Item>>,
}

impl Model {
    pub fn new(schema: &Schema, planted: &[Planted]) -> Self {
        let items = planted.iter().map(|item| {
            let forms = forms::of_planted(schema.entity(item.entity), &crate::planted::attributes(schema, item));
            let is_foreign = !identity::makes_its_key(schema, item);
            (item.key(), Arc::new(Item { fields: item.fields.clone(), forms, is_planted: true, is_foreign }))
        });
        Self { items: items.collect() }
    }

    pub fn evaluate(&self, schema: &Schema, call: &Call) -> Result<Expected, Unspecified> {
        let method = schema.methods.get(&call.method).ok_or(Unspecified)?;
        let context = Context { model: self, schema, method, call };
        if method.writes() { context.write() } else { context.read() }
    }

    pub fn commit(&mut self, changes: Vec<(ItemKey, Option<Item>)>) {
        for (key, item) in changes {
            match item {
                Some(item) => self.items.insert(key, Arc::new(item)),
                None => self.items.remove(&key),
            };
        }
    }

    pub fn live(&self, key: &ItemKey) -> Option<&Item> {
        self.items.get(key).map(Arc::as_ref).filter(|item| item.is_live())
    }
}

pub fn key_of(tenant: usize, entity: Entity, fields: &Map) -> ItemKey {
    (tenant, entity, entity.keys().iter().map(|name| fields.get(name).cloned().unwrap_or(Value::Int(0))).collect())
}

/// One call, and the state that it meets.
#[derive(Clone, Copy)]
struct Context<'a> {
    model: &'a Model,
    schema: &'a Schema,
    method: &'a Method,
    call: &'a Call,
}

impl<'a> Context<'a> {
    /// A step without `for_each` runs once, with no element.
    fn elements(&self, for_each: Option<Name>) -> Vec<Option<&'a Value>> {
        match for_each {
            Some(list) => {
                self.call.request.as_map().get(list).map_or(&[][..], Value::as_list).iter().map(Some).collect()
            }
            None => vec![None],
        }
    }

    /// An item as this call's response shows it.
    fn show(&self, entity: Entity, fields: &Map) -> Value {
        let message = self.schema.entity(entity);
        let mut shown = visible(message, fields, self.call.caller);
        let mut etag = fields.get("etag").map_or("none", Value::as_text).to_owned();
        if self.method.omits {
            shown.remove("body");
            etag += OMIT_SUFFIX;
        }
        if message.has("etag") {
            shown.insert("etag", Value::Text(etag));
        }
        if let Some(version) = message.field("version")
            && !shown.contains_key("version")
            && !self.schema.released
            && self.schema.expected_versions().next().is_some()
        {
            let can_send_zero = self.schema.expected_versions().chain([version]).all(|it| it.label == Label::Optional);
            shown.insert("version", Value::Int(if can_send_zero { 0 } else { NO_VERSION }));
        }
        Value::Map(shown).as_read()
    }

    /// Puts the items that each step found or wrote into the response.
    fn respond(&self, items: &[Vec<Value>]) -> Map {
        let mut response = Map::new();
        for output in &self.method.outputs {
            let mut found = output.steps.iter().flat_map(|step| &items[*step]).cloned();
            match output.field.and_then(|name| self.method.response.field(name)) {
                Some(field) if field.is_repeated() => field.set(&mut response, Value::List(found.collect())),
                Some(field) => response.extend(found.next().map(|item| (field.name, item))),
                None => response = found.next().map(|item| item.as_map().clone()).unwrap_or_default(),
            }
        }
        response
    }
}

/// The fields that this caller may read.
pub fn visible(message: &Message, fields: &Map, caller: Caller) -> Map {
    let mut shown = fields.clone();
    if caller.has_scope {
        return shown;
    }
    for field in &message.fields {
        if field.is_hidden() {
            shown.remove(field.name);
        } else if let (Some(inner), Some(value)) = (field.message(), shown.get_mut(field.name)) {
            let show = |value: &Value| Value::Map(visible(inner, value.as_map(), caller));
            *value =
                if field.is_repeated() { Value::List(value.as_list().iter().map(show).collect()) } else { show(value) };
        }
    }
    shown
}
