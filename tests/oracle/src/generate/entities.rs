//! The entities of a schema, each with some of the fields that it could have.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;

use super::{chance, pick};
use crate::schema::message::{Empty, FILLED, Field, Guard, Label, Message, Storage, Type};
use crate::schema::{Load, Schema};
use crate::value::intern;

/// More attributes than one condition can hold.
const WIDE: usize = 140;

pub fn schema(rng: &mut Rng, released: bool, hides: bool) -> Schema {
    let mut book = book(rng, released, hides);
    let empty = if released { None } else { pick(rng, &[None, None, Some(Empty::Store), Some(Empty::Null)]) };
    if !released {
        book.iter_mut().for_each(|field| choose_storage(rng, field, empty));
    }
    let mut shelf = vec![text("shelf_id"), text("name"), Field::plain("last", Type::Int64)];
    let mut log = vec![text("shelf_id"), Field::plain("number", Type::Int64), text("text"), text("new_title")];
    log.push(Field::plain("copy", Type::Int64));
    if rng.bool() {
        shelf.push(text("etag"));
    }
    if chance(rng, 20) {
        log.push(text("title"));
    }
    if !released && rng.bool() {
        log.push(text("generated_id"));
    }
    let lower_ids = !released && chance(rng, 20);
    let tenant_in_field = !released && chance(rng, 15);
    if tenant_in_field {
        [&mut shelf, &mut book, &mut log].into_iter().for_each(|fields| fields.push(text("tenant")));
    }
    let book = Message::new("Book", book);
    Schema {
        sparse: book.has("admin") && rng.bool(),
        entities: [Message::new("Shelf", shelf), book, Message::new("Log", log)],
        // The manual does not say which spelling of a lower-cased id picks its shard.
        table_shards: if lower_ids { 1 } else { pick(rng, &[1, 1, 1, 3]) },
        index_shards: if lower_ids { 1 } else { pick(rng, &[1, 1, 2]) },
        may_repeat: false,
        empty,
        lower_ids,
        tenant_in_field,
        id_format: pick(rng, &["ULID", "UUID_V4", "UUID_V7"]),
        released,
        load: Load::Must,
        capped_twins: false,
        methods: BTreeMap::new(),
    }
}

/// Now and then gives a field an `encoding`, or an `empty` other than the one that it has from its entity.
fn choose_storage(rng: &mut Rng, field: &mut Field, inherited: Option<Empty>) {
    if field.name == "version" && chance(rng, 35) {
        field.label = Label::Optional;
    }
    let is_key = matches!(field.name, "shelf_id" | "id") || field.storage == Storage::KeyOnly;
    if is_key || FILLED.contains(&field.name) || matches!(field.label, Label::Set | Label::Oneof) {
        return;
    }
    if let Type::Message(inner) = &mut field.kind {
        Arc::make_mut(inner).fields.iter_mut().for_each(|member| choose_storage(rng, member, None));
    }
    let is_collection = matches!(field.label, Label::List | Label::Map);
    if chance(rng, 25) {
        field.storage = match field.kind {
            _ if is_collection => Storage::AsJson,
            Type::Message(_) | Type::Struct => Storage::AsJson,
            Type::Bool | Type::Time => Storage::AsNumber,
            _ => field.storage,
        };
    }
    if field.name != "expire_time" && chance(rng, 25) {
        let choices: &[Empty] = match field.default() {
            None => &[Empty::Null],
            Some(_) if is_collection || field.kind == Type::Text => &[Empty::Store, Empty::Omit, Empty::Null],
            Some(_) => &[],
        };
        field.empty = rng.choice(choices).copied().filter(|empty| *empty != inherited.unwrap_or(Empty::Omit));
    }
}

fn text(name: &'static str) -> Field {
    Field::plain(name, Type::Text)
}

fn book(rng: &mut Rng, released: bool, hides: bool) -> Vec<Field> {
    let guarded = |name, guard| Field { guard, ..text(name) };
    let mut address = vec![text("city"), Field::plain("zip", Type::Int32)];
    if chance(rng, if hides { 70 } else { 25 }) {
        address.push(guarded("door", Guard::Hidden));
    }
    let secret = guarded("secret", if !released && rng.bool() { Guard::WriteOnly } else { Guard::Hidden });
    // Each with the percentage of schemas that have it.
    let optional = [
        (50, Field::plain("admin", Type::Bool)),
        (30, Field::plain("pages", Type::Int32)),
        (40, Field::plain("score", Type::Double)),
        (20, Field::plain("state", Type::Enum)),
        (20, Field::plain("due", Type::Time)),
        (15, Field { storage: Storage::AsText, ..Field::plain("price", Type::Int64) }),
        (20, Field::new("note", Type::Text, Label::Optional)),
        (20, Field::new("rank", Type::Int64, Label::Optional)),
        (25, Field::new("tags", Type::Text, Label::Set)),
        (20, Field::new("words", Type::Text, Label::List)),
        (20, Field::new("times", Type::Time, Label::List)),
        (15, Field::new("weights", Type::Double, Label::List)),
        (30, Field::new("labels", Type::Text, Label::Map)),
        (15, Field::plain("extra", Type::Struct)),
        (35, Field::plain("address", Type::Message(Message::new("Address", address)))),
        (25, text("body")),
        (40, text("owner")),
        (20, Field { storage: Storage::KeyOnly, ..text("topic") }),
        (20, text("email")),
        (15, guarded("isbn", Guard::Immutable)),
        (15, guarded("grade", Guard::ReadOnly)),
        (if hides { 100 } else { 25 }, secret),
        (60, text("etag")),
        (30, Field::plain("version", Type::Int64)),
        (20, Field::plain("create_time", Type::Time)),
        (20, Field::plain("update_time", Type::Time)),
        (20, Field::plain("expire_time", Type::Time)),
        (20, Field::plain("delete_time", Type::Time)),
    ];
    let title = Field { storage: pick(rng, &[Storage::Usual, Storage::Usual, Storage::Renamed]), ..text("title") };
    let mut fields = vec![text("shelf_id"), text("id"), title, Field::plain("seq", Type::Int64)];
    fields.extend(optional.into_iter().filter(|(percent, _)| chance(rng, *percent)).map(|(_, field)| field));
    // Expiry is what leaves a unique marker without its item.
    let has = |name| fields.iter().any(|field| field.name == name);
    if has("email") && !has("expire_time") && rng.bool() {
        fields.push(Field::plain("expire_time", Type::Time));
    }
    if chance(rng, 25) {
        fields.extend([Field::new("phone", Type::Text, Label::Oneof), Field::new("desk", Type::Int64, Label::Oneof)]);
    }
    if chance(rng, 2) {
        fields.extend((0..WIDE).map(|index| text(intern(&format!("w{index}")))));
    }
    fields
}
