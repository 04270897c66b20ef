//! A schema as the page draws it and builds forms from it. `page/types.d.ts` has the shape.

use std::collections::{BTreeMap, HashMap};

use leadkey_explain::declared;
use leadkey_schema::{Entity, Key, Method, Operation, Schema};
use prost_reflect::{FieldDescriptor, FileDescriptor, Kind, MessageDescriptor};
use serde_json::{Value, json};

pub fn of(schema: &Schema) -> Value {
    let outliner = Outliner { schema, comments: Comments::of(schema) };
    let inputs = schema.methods.iter().map(|method| method.descriptor.input());
    json!({
        "tables": Vec::from_iter(schema.tables.iter().map(|table| &table.definition)),
        "entities": Vec::from_iter(schema.entities.iter().map(|entity| outliner.entity(entity))),
        "methods": Vec::from_iter(schema.methods.iter().map(|method| outliner.method(method))),
        "messages": outliner.messages(inputs.chain(schema.entities.iter().map(|entity| entity.descriptor.clone())).collect()),
        "scopes": schema.scopes(),
    })
}

struct Outliner<'a> {
    schema: &'a Schema,
    comments: Comments,
}

impl Outliner<'_> {
    fn entity(&self, entity: &Entity) -> Value {
        let (table, message) = (self.schema.table_of(entity), &entity.descriptor);
        let key = |key: &Key| {
            let templates = key.templates().map(|it| json!({"attribute": it.attribute, "source": it.source}));
            json!({"index": key.index.map(|at| &table.indexes[at].name), "templates": Vec::from_iter(templates)})
        };
        json!({
            "name": message.name(),
            "message": message.full_name(),
            "comment": self.comments.at(&message.parent_file(), message.path()),
            "table": table.name,
            "tenant": entity.tenant().map(|field| &field.name),
            "keys": Vec::from_iter([&entity.key].into_iter().chain(&entity.indexes).map(key)),
            "declared": declared::option(&message.options(), "entity"),
        })
    }

    fn method(&self, method: &Method) -> Value {
        let (schema, descriptor) = (self.schema, &method.descriptor);
        let entities = method.operation.entities().into_iter().map(|id| schema[id].descriptor.full_name());
        let writes = if let Operation::Write(writes) = &method.operation { Some(writes) } else { None };
        json!({
            "name": method.name,
            "comment": self.comments.at(&descriptor.parent_file(), descriptor.path()),
            "operation": declared::operation(method),
            "input": descriptor.input().full_name(),
            "streams": descriptor.is_server_streaming(),
            "resumes": matches!(&method.operation, Operation::Watch(watch) if watch.resume_token.is_some()),
            "writes": writes.is_some(),
            "needs_idempotency_key": writes.is_some_and(|writes| writes.requires_idempotency_key),
            "entities": Vec::from_iter(entities),
            "steps": declared::steps(method),
            "scopes": method.access.scopes,
            "requirements": declared::requirements(method),
            "cross_tenant": method.access.cross_tenant,
            "max_age": declared::option(&descriptor.options(), "pattern")["cache"]["max_age"],
        })
    }

    /// These messages and all inside them, but for the well-known ones, which JSON writes in ways of their own.
    fn messages(&self, mut pending: Vec<MessageDescriptor>) -> BTreeMap<String, Value> {
        let mut messages = BTreeMap::new();
        while let Some(message) = pending.pop() {
            if message.package_name() != "google.protobuf" && !messages.contains_key(message.full_name()) {
                pending.extend(message.fields().filter_map(|field| element(&field).as_message().cloned()));
                messages.insert(message.full_name().into(), message.fields().map(|it| self.field(&it)).collect());
            }
        }
        messages
    }

    fn field(&self, field: &FieldDescriptor) -> Value {
        let kind = element(field);
        let values = kind.as_enum().map(|known| Vec::from_iter(known.values().map(|value| value.name().to_owned())));
        json!({
            "name": field.name(),
            "json_name": field.json_name(),
            "comment": self.comments.at(&field.parent_file(), field.path()),
            "type": format!("{kind:?}"),
            "shape": if field.is_map() { "map" } else if field.is_list() { "list" } else { "single" },
            "values": values,
            "declared": declared::option(&field.options(), "field"),
        })
    }
}

/// The type of a field's value, or of each of its values.
fn element(field: &FieldDescriptor) -> Kind {
    match field.kind() {
        Kind::Message(entry) if field.is_map() => entry.map_entry_value_field().kind(),
        kind => kind,
    }
}

/// The comment before each declaration, by its file and its path there.
struct Comments(HashMap<(String, Vec<i32>), String>);

impl Comments {
    fn of(schema: &Schema) -> Self {
        let mut comments = HashMap::new();
        for file in schema.pool.file_descriptor_protos() {
            for location in file.source_code_info.iter().flat_map(|info| &info.location) {
                let Some(comment) = &location.leading_comments else { continue };
                let words = Vec::from_iter(comment.split_whitespace());
                comments.insert((file.name().into(), location.path.clone()), words.join(" "));
            }
        }
        Self(comments)
    }

    fn at(&self, file: &FileDescriptor, path: &[i32]) -> &str {
        self.0.get(&(file.name().into(), path.into())).map_or("", String::as_str)
    }
}
