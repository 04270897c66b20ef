//! A schema as `.proto` text. Its `slot` goes into its package, entity names and keys, so that many share one table.

use super::expression::{Action, Operand, Place, Verb, apply_text};
use super::message::{Empty, Field, Guard, Label, Message, Storage, Type};
use super::{AllowMissing, Entity, Form, IMPORT_SCOPE, Mask, Method, Operation, SCOPE, Schema, Step};
use crate::value::join;

pub const TABLE_NAME: &str = "library";

/// The file that declares the table for all schemas. Its entity gives each key a type, and needs a table of uniques.
pub const TABLE: &str = r#"syntax = "proto3";
import "leadkey/v1/options.proto";
option (leadkey.v1.table) = {
  name: "library" partition_key: "PK" sort_key: "SK" ttl_attribute: "ttl"
  index: { name: "ByOwner" partition_key: "OwnerPK" sort_key: "OwnerSK" }
  index: { name: "ByTopic" partition_key: "TopicPK" sort_key: "TopicSK" }
};
message Sample {
  option (leadkey.v1.entity) = {
    key: { partition: "sample#{$tenant}" sort: "A#{id}" }
    index: { name: "ByOwner" partition: "sample#{$tenant}" sort: "A#{id}" }
    index: { name: "ByTopic" partition: "sample#{$tenant}" sort: "A#{id}" }
    unique: "email"
  };
  string id = 1;
  string email = 2;
}
service Samples {
  rpc Put(Sample) returns (Sample) { option (leadkey.v1.pattern) = { put: { entity: "Sample" } }; }
}
"#;

const IMPORTS: [&str; 6] = [
    "leadkey/v1/options",
    "google/protobuf/empty",
    "google/protobuf/field_mask",
    "google/protobuf/struct",
    "google/protobuf/timestamp",
    "google/rpc/status",
];

pub struct Printed {
    pub text: String,
    /// The first line of each method's service and messages, counted from 1, with the method's id.
    starts: Vec<(usize, usize)>,
}

impl Printed {
    pub fn method_at(&self, line: usize) -> Option<usize> {
        self.starts.iter().rfind(|(start, _)| *start <= line).map(|(_, id)| *id)
    }
}

pub fn print(schema: &Schema, slot: usize) -> Printed {
    let printer = Printer { schema, slot };
    let mut text = format!("syntax = \"proto3\";\npackage s{slot};\n");
    text += &join(IMPORTS.map(|file| format!("import \"{file}.proto\";\n")), "");
    text += "enum State { STATE_UNSPECIFIED = 0; OPEN = 1; CLOSED = 2; }\n";
    if let Some(address) = schema.entity(Entity::Book).field("address").and_then(Field::message) {
        text += &printer.message(address, "", true);
    }
    for entity in Entity::ALL {
        text += &printer.message(schema.entity(entity), &printer.entity_option(entity), true);
    }
    let (mut starts, mut line) = (Vec::new(), text.lines().count() + 1);
    for (id, method) in &schema.methods {
        let part = printer.method(*id, method);
        starts.push((line, *id));
        line += part.lines().count();
        text += &part;
    }
    Printed { text, starts }
}

fn empty_option(empty: Empty) -> String {
    format!("empty: {}", format!("{empty:?}").to_uppercase())
}

struct Printer<'a> {
    schema: &'a Schema,
    slot: usize,
}

impl Printer<'_> {
    fn is_entity(&self, message: &Message) -> bool {
        self.schema.entities.iter().any(|entity| entity.name == message.name)
    }

    fn name(&self, message: &Message) -> String {
        if self.is_entity(message) { format!("{}{}", message.name, self.slot) } else { message.name.clone() }
    }

    fn key(&self, partition: &str, sort: &str, shards: u32) -> String {
        let start = format!("partition: \"s{}#{partition}", self.slot);
        match shards {
            1 => format!("{start}\" sort: \"{sort}\""),
            _ => format!("{start}#{{$shard}}\" sort: \"{sort}\" shards: {{ count: {shards} by: \"id\" }}"),
        }
    }

    fn entity_option(&self, entity: Entity) -> String {
        let (schema, message) = (self.schema, self.schema.entity(entity));
        let shelf = if schema.tenant_in_field { "{shelf_id}" } else { "{$tenant}#{shelf_id}" };
        let key = match entity {
            Entity::Shelf => self.key(shelf, "SHELF", 1),
            Entity::Book if schema.lower_ids => self.key(shelf, "BOOK#{id|lower}", schema.table_shards),
            Entity::Book => self.key(shelf, "BOOK#{id}", schema.table_shards),
            Entity::Log => self.key(shelf, "LOG#{number}", 1),
        };
        let mut parts = vec![format!("key: {{ {key} }}")];
        if message.has("owner") {
            let key = self.key("{$tenant}#{owner}", "{seq}#{shelf_id}#{id}", schema.index_shards);
            let when = if schema.sparse { " when: \"admin = true\"" } else { "" };
            parts.push(format!("index: {{ name: \"ByOwner\" {key}{when} }}"));
        }
        if message.has("topic") {
            let key = self.key("{$tenant}#{topic}", "{shelf_id}#{id}", 1);
            parts.push(format!("index: {{ name: \"ByTopic\" {key} }}"));
        }
        if message.has("email") {
            parts.push("unique: \"email\"".into());
        }
        if let (Entity::Book, Some(empty)) = (entity, schema.empty) {
            parts.push(empty_option(empty));
        }
        format!("  option (leadkey.v1.entity) = {{ {} }};\n", parts.join("\n    "))
    }

    fn message(&self, message: &Message, option: &str, is_stored: bool) -> String {
        let (members, others): (Vec<_>, Vec<_>) = message.fields.iter().partition(|field| field.label == Label::Oneof);
        let mut body = join(others.iter().map(|field| format!("  {}\n", self.field(field, is_stored))), "");
        if !members.is_empty() {
            body += &format!("  oneof contact {{ {} }}\n", join(members.iter().map(|it| self.field(it, true)), " "));
        }
        format!("message {} {{\n{option}{body}}}\n", self.name(message))
    }

    fn field(&self, field: &Field, is_stored: bool) -> String {
        let kind = match &field.kind {
            Type::Text => "string",
            Type::Int32 => "int32",
            Type::Int64 => "int64",
            Type::Bool => "bool",
            Type::Double => "double",
            Type::Enum => "State",
            Type::Time => "google.protobuf.Timestamp",
            Type::Struct => "google.protobuf.Struct",
            Type::Mask => "google.protobuf.FieldMask",
            Type::Status => "google.rpc.Status",
            Type::Message(message) => &self.name(message),
        };
        let kind = match field.label {
            Label::Plain | Label::Oneof => kind.into(),
            Label::Optional => format!("optional {kind}"),
            Label::List | Label::Set => format!("repeated {kind}"),
            Label::Map => format!("map<string, {kind}>"),
        };
        let options = if is_stored { self.field_options(field) } else { String::new() };
        let options = if options.is_empty() { options } else { format!(" [(leadkey.v1.field) = {{ {options} }}]") };
        format!("{kind} {} = {}{options};", field.name, field.number)
    }

    fn field_options(&self, field: &Field) -> String {
        let mut options = Vec::new();
        if field.has_role() {
            options.push(format!("role: {}", field.name.to_uppercase()));
        }
        if field.name == "version" && self.schema.may_repeat {
            options.push("may_repeat: true".into());
        }
        if field.name == "generated_id" && self.schema.id_format != "ULID" {
            options.push(format!("id_format: {}", self.schema.id_format));
        }
        if field.label == Label::Set {
            options.push("encoding: SET".into());
        }
        match field.guard {
            Guard::Open => {}
            Guard::Immutable => options.push("immutable: true".into()),
            Guard::ReadOnly => options.push(format!("write_scopes: \"{SCOPE}\"")),
            Guard::Hidden => options.push(format!("read_scopes: \"{SCOPE}\"")),
            Guard::WriteOnly => options.push(format!("read_scopes: \"{SCOPE}\" anyone_writes: true")),
        }
        match field.storage {
            Storage::Usual => {}
            Storage::Renamed => options.push(format!("attribute: \"{}\"", field.attribute())),
            Storage::AsText => options.push("encoding: STRING".into()),
            Storage::AsNumber => options.push("encoding: NUMBER".into()),
            Storage::AsJson => options.push("encoding: JSON".into()),
            Storage::KeyOnly => options.push("key_only: true".into()),
        }
        options.extend(field.empty.map(empty_option));
        options.join(" ")
    }

    fn method(&self, id: usize, method: &Method) -> String {
        let steps = method.steps.iter().map(|step| match step.name {
            Some(name) => format!("\n    step: {{ name: \"{name}\" {} }}", self.step(step)),
            None => format!("\n    step: {{ {} }}", self.step(step)),
        });
        let mut pattern = match method.form {
            Form::Single => format!("\n    {}", self.step(&method.steps[0])),
            Form::Transact => format!("transact: {{{} }}", join(steps, "")),
            Form::Batch => format!("batch_write: {{{} }}", join(steps, "")),
        };
        if method.steps.iter().any(|step| !step.kept_times(self.schema).is_empty()) {
            pattern += &format!(" access: {{ scopes: \"{IMPORT_SCOPE}\" }}");
        }
        if method.omits {
            pattern += " omit: \"body\"";
        }
        if let Some((path, true)) = &method.unused {
            let list = method.for_each().filter(|_| path.in_element).map(|list| list.name);
            pattern += &format!(" ignore: \"{}\"", join(list.iter().chain(&path.names), "."));
        }
        let types = format!("({}) returns ({})", self.name(&method.request), self.name(&method.response));
        let rpc =
            |name, more| format!("  rpc {name}{types} {{ option (leadkey.v1.pattern) = {{ {pattern}{more} }}; }}\n");
        let mut text = format!("service M{id} {{\n{}", rpc("Call", ""));
        if self.schema.capped_twins && method.writes() {
            text += &rpc("Capped", " max_write_units: 100000");
        }
        text += "}\n";
        let element = method.for_each().and_then(Field::message);
        for message in [&method.request, &method.response].into_iter().chain(element) {
            if !self.is_entity(message) && !message.name.starts_with("google.") {
                text += &self.message(message, "", false);
            }
        }
        text
    }

    fn step(&self, step: &Step) -> String {
        let (mut terms, mut apply) = (Vec::new(), step.apply.clone());
        for key in step.keys.iter().filter(|key| key.spelled) {
            if step.operation == Operation::Create && matches!(key.source, Operand::Step(..)) {
                apply.push(Action {
                    verb: Verb::Set,
                    target: Place::Field(key.field),
                    value: Some(key.source.clone()),
                });
            } else {
                terms.push(format!("{} = {}", key.field, key.source));
            }
        }
        terms.extend(step.query.range.iter().map(ToString::to_string));
        let is_read = matches!(step.operation, Operation::Get | Operation::Query);
        let mask = match &step.mask {
            Mask::Populated | Mask::PopulatedAnd(_) => "none".into(),
            Mask::All => "*".into(),
            Mask::Given(path) => path.to_string(),
        };
        let from = step.values.as_ref().map_or("none".into(), |values| values.path.to_string());
        let etag = step.etags.first().map_or("none".into(), ToString::to_string);
        let texts = [
            ("entity", self.name(self.schema.entity(step.entity))),
            ("index", join(step.query.index.map(|index| format!("{index:?}")), "")),
            ("for_each", join(step.for_each, "")),
            ("where", terms.join(" AND ")),
            ("from", join(step.spelled.from.then_some(from), "")),
            ("mask", join(step.spelled.mask.then_some(mask), "")),
            ("etag", join(step.spelled.etag.then_some(etag), "")),
            (if is_read { "filter" } else { "condition" }, join(&step.condition, "")),
            ("error", join(step.error, "")),
            ("apply", apply_text(&apply)),
        ];
        let given = texts.iter().filter(|(_, text)| !text.is_empty());
        let mut options = Vec::from_iter(given.map(|(option, text)| format!("{option}: \"{text}\"")));
        options.extend(step.query.limit.map(|limit| format!("limit: {limit}")));
        if step.query.descending {
            options.push("descending: true".into());
        }
        if step.allow_missing == AllowMissing::Always {
            options.push("allow_missing: true".into());
        }
        if !step.kept_times(self.schema).is_empty() {
            options.push("keep_times: true".into());
        }
        let mut operation = format!("{:?}", step.operation).to_lowercase();
        if step.operation == Operation::Upsert {
            operation = "update".into();
            options.push("upsert: true".into());
        }
        format!("{operation}: {{ {} }}", options.join(" "))
    }
}
