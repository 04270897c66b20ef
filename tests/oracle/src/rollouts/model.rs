//! The items, which are the same whatever form they are stored in and whichever schema serves them.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use serde_json::{Map, Value as Json, json};

use super::version::Feature::*;
use super::version::Version;

/// Each has one shelf, of its own name.
pub const TENANTS: [&str; 2] = ["acme", "globex"];

/// A tenant and an id.
pub type Key = (&'static str, &'static str);

/// The populated fields that callers set. Integers are numbers, and `tags` is a list.
pub type Fields = Map<String, Json>;

#[derive(Debug, Clone)]
pub struct Item {
    pub fields: Fields,
    /// `created`, `updated` and `etag`, each from the first response that showed it.
    pub filled: Fields,
    /// A sidecar that keeps `unique` up gave it its email.
    pub is_marked: bool,
}

#[derive(Debug, Clone)]
pub enum Change {
    Create(Fields),
    Put(Fields),
    Update { fields: Fields, mask: Vec<&'static str>, is_upsert: bool },
    Add(i64),
    Delete,
}

/// What a write does to one item.
pub struct Outcome {
    pub refusal: Option<&'static str>,
    pub after: Option<Fields>,
    /// Another item has its email, where that may or may not be noticed.
    pub may_clash: bool,
}

#[derive(Debug, Default)]
pub struct Model {
    pub items: BTreeMap<Key, Item>,
    /// The etags that an item was shown with before its last write.
    pub stale_etags: BTreeMap<Key, Vec<Json>>,
    /// The names of notes and events, by the method that lists them and their tenant.
    pub names: BTreeMap<(&'static str, &'static str), BTreeSet<String>>,
}

pub fn integer(fields: &Fields, name: &str) -> i64 {
    fields.get(name).and_then(Json::as_i64).unwrap_or(0)
}

pub fn time(value: &Json) -> Option<DateTime<Utc>> {
    value.as_str()?.parse().ok()
}

pub fn has_expired(fields: &Fields) -> bool {
    fields.get("expiry").and_then(time).is_some_and(|expiry| expiry < Utc::now())
}

/// Whether this version has a way to say these values.
pub fn fits(version: &Version, fields: &Fields) -> bool {
    fields.iter().all(|(name, value)| match name.as_str() {
        "state" => version.has(Archived) || value != "ARCHIVED",
        "stock" => version.has(WideStock) || i32::try_from(integer(fields, name)).is_ok(),
        "tags" => version.has(TagList) || value.get(1).is_none(),
        "expiry" => version.has(ExpireTime),
        _ => true,
    })
}

/// Whether this version can serve an item with these values. An enum that is stored as a number takes any.
pub fn can_read(version: &Version, fields: &Fields) -> bool {
    let is_open = version.has(StateRetyped) == version.leaves_defaults;
    fits(&if is_open { version.with(Archived) } else { version.clone() }, fields)
}

/// An item as a request to this version gives it.
pub fn to_message(version: &Version, (tenant, id): Key, fields: &Fields) -> Json {
    let mut message = json!(fields);
    if let (false, Some(tags)) = (version.has(TagList), fields.get("tags")) {
        message["tags"] = tags[0].clone();
    }
    (message["shelf"], message["id"]) = (json!(tenant), json!(id));
    message
}

impl Model {
    /// `is_unique` says that every email is known to be protected.
    pub fn evaluate(
        &self,
        version: &Version,
        key: Key,
        change: &Change,
        etag: Option<&Json>,
        is_unique: bool,
    ) -> Outcome {
        let item = self.items.get(&key);
        let before = item.map(|item| item.fields.clone()).unwrap_or_default();
        let (after, can_create) = match change {
            Change::Create(fields) | Change::Put(fields) => (Some(fields.clone()), true),
            Change::Update { fields, mask, is_upsert } => {
                let mut after = before.clone();
                after.retain(|name, _| !mask.contains(&name.as_str()));
                after.extend(fields.clone());
                (Some(after), *is_upsert)
            }
            Change::Add(amount) => {
                let mut after = before.clone();
                after.extend(["price", "stock"].map(|name| (name.into(), json!(integer(&before, name) + amount))));
                after.retain(|_, value| *value != 0);
                (Some(after), false)
            }
            Change::Delete => (None, false),
        };
        let email = after.as_ref().and_then(|after| after.get("email")).filter(|_| version.has(UniqueEmail));
        let holders = email.map_or(Vec::new(), |email| self.holders(key, email));
        let takes_email = email != before.get("email") && !after.as_ref().is_some_and(has_expired);
        let refusal = if item.is_none() && (!can_create || etag.is_some()) {
            Some("NOT_FOUND")
        } else if etag.is_some() && etag != item.and_then(|item| item.filled.get("etag")) {
            Some("STALE_ETAG")
        } else if after.as_ref().is_some_and(|after| !can_read(version, after)) {
            Some("BAD_REQUEST")
        } else if item.is_some() && matches!(change, Change::Create(_)) {
            Some("ALREADY_EXISTS")
        } else if takes_email && holders.iter().any(|holder| is_unique || holder.is_marked) {
            Some("NOT_UNIQUE")
        } else {
            None
        };
        Outcome { refusal, may_clash: !holders.is_empty(), after }
    }

    /// The tenant's other items that have this email.
    pub fn holders(&self, key: Key, email: &Json) -> Vec<&Item> {
        let others = self.items.iter().filter(|(other, _)| other.0 == key.0 && **other != key);
        others.map(|(_, item)| item).filter(|item| item.fields.get("email") == Some(email)).collect()
    }

    /// Takes over a write, and gives the item even if it has expired.
    pub fn commit(&mut self, version: &Version, key: Key, after: Option<Fields>) -> Option<Item> {
        let before = self.items.remove(&key);
        let mut filled = before.as_ref().map(|item| item.filled.clone()).unwrap_or_default();
        self.stale_etags.entry(key).or_default().extend(filled.remove("etag"));
        filled.remove("updated");
        let fields = after?;
        let is_marked = match before {
            Some(before) if before.fields.get("email") == fields.get("email") => before.is_marked,
            _ => version.has(UniqueEmail),
        };
        let item = Item { fields, filled, is_marked };
        if !has_expired(&item.fields) {
            self.items.insert(key, item.clone());
        }
        Some(item)
    }
}

impl Item {
    /// Compares a response's item with this one, and learns what the server filled. An error says how they differ.
    pub fn compare(&mut self, (tenant, id): Key, shown: &Json, stale_etags: &[Json]) -> Result<(), String> {
        let mut fields = shown.as_object().cloned().unwrap_or_default();
        let owner = fields.remove("tenant").unwrap_or(json!(tenant));
        if [fields.remove("shelf"), fields.remove("id")] != [Some(json!(tenant)), Some(json!(id))] || owner != tenant {
            return Err("it is another item".into());
        }
        for name in ["created", "updated", "etag"] {
            let Some(value) = fields.remove(name) else {
                if name == "etag" {
                    continue;
                }
                return Err(format!("it has no `{name}`"));
            };
            if name == "etag" && stale_etags.contains(&value) {
                return Err("it has the etag that it had before a write".into());
            }
            let known = self.filled.entry(name).or_insert(value.clone());
            if *known != value {
                return Err(format!("`{name}` was {known}"));
            }
        }
        for (name, value) in &mut fields {
            match (name.as_str(), value.as_str()) {
                ("stock" | "price", Some(digits)) => *value = json!(digits.parse::<i64>().ok()),
                ("tags", Some(tag)) => *value = json!([tag]),
                ("state", None) if *value == 3 => *value = json!("ARCHIVED"),
                _ => {}
            }
        }
        if fields == self.fields { Ok(()) } else { Err(format!("its fields should be {}", json!(self.fields))) }
    }
}
