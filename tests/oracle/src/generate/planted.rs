//! The items that other writers left in the table.

use fastrand::Rng;

use super::values::{IDS, SHELVES, ids, message, spelling};
use super::{chance, pick};
use crate::case::Planted;
use crate::decimal::Decimal;
use crate::model::identity::lower_each_character;
use crate::schema::message::Message;
use crate::schema::{Entity, Schema};
use crate::site::TENANT_NAMES;
use crate::value::{DAY, Map, NOW, Name, Value, intern};

/// A shelf and some books, with values that Leadkey itself would not have written.
pub fn planted(rng: &mut Rng, schema: &Schema) -> Vec<Planted> {
    let mut items =
        vec![Planted { entity: Entity::Shelf, fields: shelf(schema), id_in_key: "", spelling: rng.u64(..) }];
    for id in &ids(schema)[1..] {
        if !chance(rng, 75) {
            continue;
        }
        let id = spelling(rng, schema, id);
        let id_in_key = match schema.lower_ids {
            false => id,
            true if rng.bool() => intern(&lower_each_character(id)),
            true => intern(&id.to_lowercase()),
        };
        items.push(book(rng, schema, id, id_in_key));
    }
    // Items of a kind that the schema lacks: a child of a book, and one under a key that calls ask for.
    for (percent, id_in_key) in [(40, "b#note#1"), (20, IDS[0])] {
        if !schema.released && chance(rng, percent) {
            let mut item = book(rng, schema, "b", id_in_key);
            item.fields.retain(|name, _| !matches!(*name, "expire_time" | "delete_time"));
            items.push(item);
        }
    }
    items
}

fn shelf(schema: &Schema) -> Map {
    let mut fields = Map::from([("shelf_id", Value::text(SHELVES[0]))]);
    if schema.tenant_in_field {
        fields.insert("tenant", Value::text(TENANT_NAMES[0]));
    }
    fields
}

fn book(rng: &mut Rng, schema: &Schema, id: Name, id_in_key: Name) -> Planted {
    // Other writers' values are not protected as unique.
    let mut fields = message(rng, schema.settable(Entity::Book).filter(|field| field.name != "email"), 70);
    respell(rng, schema.entity(Entity::Book), &mut fields);
    if !schema.released {
        if schema.entity(Entity::Book).has("expire_time") && chance(rng, 40) {
            fields.remove("expire_time");
            fields.extend(pick(rng, &[None, None, Some(("expire_time", Value::Time(*NOW - 2000 * DAY)))]));
        }
        // Only such a list can have been stored as a set.
        if let Some(Value::List(words)) = fields.get_mut("words").filter(|_| rng.bool()) {
            words.sort();
            words.dedup();
        }
    }
    fields.extend(shelf(schema));
    fields.insert("id", Value::text(id));
    Planted { entity: Entity::Book, fields, id_in_key, spelling: rng.u64(..) }
}

fn respell(rng: &mut Rng, book: &Message, fields: &mut Map) {
    for (name, value) in fields.iter_mut().filter(|(name, _)| !matches!(**name, "expire_time" | "extra")) {
        value.change_scalars(&mut |scalar| match scalar {
            Value::Time(time) if chance(rng, 40) => *time += 789,
            Value::Double(number) if *number > Decimal::default() && chance(rng, 40) => {
                *number = *number + Decimal::parse("0.0000000000000000000001");
            }
            // The manual does not say how an index key spells a negative number.
            Value::Int(number) if *name == "seq" => *number = number.abs(),
            _ => {}
        });
        if let ("tags", Value::List(members)) = (*name, value) {
            members.sort();
            members.dedup();
        }
    }
    let past = Value::Time(*NOW - 200 * DAY);
    let filled = [
        (50, "etag", Value::text("planted")),
        (70, "version", Value::Int(3)),
        (70, "create_time", past.clone()),
        (70, "update_time", past.clone()),
        (25, "delete_time", past),
    ];
    for (percent, name, value) in filled {
        if book.has(name) && chance(rng, percent) {
            fields.insert(name, value);
        }
    }
}
