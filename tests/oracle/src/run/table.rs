//! The table after a history, as other code would find it.

use std::collections::HashMap;

use serde_json::Value as Json;

use crate::case::{Case, Planted};
use crate::finding::{Check, Finding};
use crate::model::Model;
use crate::model::forms::{Forms, Stored};
use crate::planted::{UNDECLARED, stored};
use crate::schema::message::Message;
use crate::site::Site;

/// Items in DynamoDB JSON, by their partition and sort keys.
pub struct Table(HashMap<(String, String), Json>);

/// An attribute that is not as the model says.
struct Difference {
    check: Check,
    name: String,
    detail: String,
}

impl Table {
    pub fn new(items: Vec<Json>) -> Self {
        let text = |key: &Json| key["S"].as_str().unwrap_or_default().to_owned();
        Self(items.into_iter().map(|item| ((text(&item["PK"]), text(&item["SK"])), item)).collect())
    }

    /// Compares the attributes of every item that is live, or is no entity's, with the model's.
    pub fn check(&self, case: &Case, site: Site, planted: &[Planted], model: &Model) -> Option<Finding> {
        let schema = &case.schema;
        let mut items = model.items.iter().filter(|(_, item)| item.is_live() || item.is_foreign);
        items.find_map(|(key, item)| {
            let table_key = site.table_key(schema, key);
            let now = self.0.get(&table_key).unwrap_or(&Json::Null);
            let original = planted.iter().find(|other| item.is_planted && other.key() == *key);
            let original = original.map_or(Json::Null, |item| stored(schema, site, item));
            let difference = if now.is_null() {
                Some(Difference { check: Check::Form, name: "the key".into(), detail: "no item has this key".into() })
            } else if item.is_foreign {
                respelled("an item of no entity", &original, now)
            } else {
                respelled(UNDECLARED, &original[UNDECLARED], &now[UNDECLARED])
                    .or_else(|| compare(schema.entity(key.1), &item.forms, &original, now))
            }?;
            let detail = format!("in run {}, at {table_key:?}: {}", site.run, difference.detail);
            Some(Finding::new(difference.check, case, case.history.last()?, difference.name, detail))
        })
    }
}

fn respelled(name: &str, original: &Json, now: &Json) -> Option<Difference> {
    let detail = || format!("`{name}` was planted as {original}, and is now {now}");
    (original != now).then(|| Difference { check: Check::Spelling, name: name.into(), detail: detail() })
}

fn compare(message: &Message, forms: &Forms, original: &Json, now: &Json) -> Option<Difference> {
    message.fields.iter().find_map(|field| {
        let form = forms.get(field.name)?;
        let (original, now) = (&original[field.attribute()], &now[field.attribute()]);
        if form.is_as_planted {
            return respelled(field.name, original, now);
        }
        if !form.types.contains(&Stored::of(now)) {
            let detail = format!("`{}` should be one of {:?}, and is {now}", field.name, form.types);
            return Some(Difference { check: Check::Form, name: field.name.into(), detail });
        }
        let inner = field.message().filter(|_| Stored::of(now) == Stored::Map)?;
        compare(inner, &form.members, &original["M"], &now["M"])
    })
}
