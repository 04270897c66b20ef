//! Requests and items made up from descriptors alone, so that no change to the compiler changes them.
//!
//! Every field has the first value of its type, so each key finds its item. What a write stores has the second.
//! `hints.json` gives the fields for which that is not enough, by file and by method or entity.

use std::sync::LazyLock;

use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MessageDescriptor, MethodDescriptor, SerializeOptions};
use serde_json::{Map, Value, json};

pub const ETAG: &str = "01ARZ3NDEKTSV4RRFFQ69G5FAV";
const TEXTS: [&str; 2] = ["a", "b"];

static HINTS: LazyLock<Value> = LazyLock::new(|| crate::docs::page("tests/e2e/baseline/hints.json").parse().unwrap());

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// With no etag, version or mask.
    Plain,
    Etag,
    /// With a mask of one field.
    Mask,
    /// With the mask `*`.
    Star,
}

/// One of Leadkey's options in JSON, or null.
pub fn option(options: &DynamicMessage, name: &str) -> Value {
    let form = SerializeOptions::new().use_proto_field_name(true);
    options.serialize_with_options(serde_json::value::Serializer, &form).unwrap()[format!("[leadkey.v1.{name}]")].take()
}

/// Every text that is, or is inside, a member of this name, at any depth.
pub fn texts_under(json: &Value, name: &str) -> Vec<String> {
    fn collect(json: &Value, name: &str, is_under: bool) -> Vec<String> {
        match json {
            Value::String(text) if is_under => vec![text.clone()],
            Value::Array(all) => all.iter().flat_map(|each| collect(each, name, is_under)).collect(),
            Value::Object(all) => {
                all.iter().flat_map(|(key, each)| collect(each, name, is_under || key == name)).collect()
            }
            _ => Vec::new(),
        }
    }
    collect(json, name, false)
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
}

pub fn role(field: &FieldDescriptor) -> String {
    option(&field.options(), "field")["role"].as_str().unwrap_or_default().into()
}

pub fn etag_of(entity: &MessageDescriptor, item: &Value) -> Option<String> {
    Some(item[entity.fields().find(|field| role(field) == "ETAG")?.name()].as_str()?.into())
}

/// Those of the schema's vector index, if it has one.
pub fn dimensions(schema: &str) -> usize {
    schema.split("dimensions: ").nth(1).and_then(|rest| words(rest).next()?.parse().ok()).unwrap_or(1)
}

/// With every claim that the schema reads.
pub fn claims(schema: &str, scopes: &[String]) -> Value {
    let read = schema.split("$claims.").skip(1).filter_map(|rest| words(rest).next());
    let mut claims = Value::from_iter(read.chain(["tenant_id", "sub"]).map(|name| (name, TEXTS[0])));
    claims["scope"] = scopes.join(" ").into();
    claims
}

pub struct Maker<'a> {
    /// Where the schema is from.
    pub file: &'a str,
    pub entities: &'a [MessageDescriptor],
    /// The length of each list of floats.
    pub dimensions: usize,
}

impl Maker<'_> {
    /// One item, or one for each hint.
    pub fn items(&self, entity: &MessageDescriptor) -> Vec<Value> {
        let item =
            Filling { shape: Shape::Plain, changed: Vec::new(), versions: Vec::new(), dimensions: self.dimensions }
                .message(entity, 0);
        let hints = HINTS[self.file][entity.name()].as_array().cloned().unwrap_or(vec![json!({})]);
        hints.iter().map(|hint| overlaid(item.clone(), hint)).collect()
    }

    pub fn request(&self, method: &MethodDescriptor, shape: Shape) -> Value {
        let pattern = option(&method.options(), "pattern");
        let under = |names: &[&str]| Vec::from_iter(names.iter().flat_map(|name| texts_under(&pattern, name)));
        let (stored, tested) = (under(&["put", "update"]), under(&["where", "condition", "require"]).join(" "));
        let keys = self.entities.iter().flat_map(|entity| texts_under(&option(&entity.options(), "entity"), "key"));
        let keys = Vec::from_iter(keys).join(" ");
        let is_free = |field: &FieldDescriptor| {
            let is_immutable = option(&field.options(), "field")["immutable"] == true;
            role(field).is_empty() && !is_immutable && words(&keys).chain(words(&tested)).all(|it| it != field.name())
        };
        let written = self.entities.iter().filter(|entity| stored.iter().any(|name| name == entity.name()));
        let changed = written.flat_map(|entity| entity.fields()).filter(is_free).collect();
        let versions = self.entities.iter().flat_map(|it| it.fields()).filter(|it| role(it) == "VERSION").collect();
        let request = Filling { shape, changed, versions, dimensions: self.dimensions }.message(&method.input(), 0);
        HINTS[self.file].get(method.name()).map_or(request.clone(), |hint| overlaid(request, hint))
    }
}

fn overlaid(mut base: Value, hint: &Value) -> Value {
    let Some(members) = hint.as_object().filter(|_| base.is_object()) else { return hint.clone() };
    for (name, member) in members {
        base[name] = overlaid(base[name].take(), member);
    }
    base
}

struct Filling {
    shape: Shape,
    /// Request fields of these names take the second value.
    changed: Vec<FieldDescriptor>,
    versions: Vec<FieldDescriptor>,
    dimensions: usize,
}

impl Filling {
    fn message(&self, message: &MessageDescriptor, depth: usize) -> Value {
        let is_first = |field: &FieldDescriptor| {
            field.containing_oneof().is_none_or(|it| it.fields().next().as_ref() == Some(field))
        };
        let fields = message.fields().filter(|field| depth < 4 && is_first(field));
        Map::from_iter(fields.filter_map(|field| Some((field.name().into(), self.field(&field, depth)?)))).into()
    }

    fn field(&self, field: &FieldDescriptor, depth: usize) -> Option<Value> {
        let (name, role) = (field.name(), role(field));
        let is_among = |fields: &[FieldDescriptor]| fields.iter().any(|it| it.name() == name);
        match (name, role.as_str()) {
            _ if role == "ETAG" || name.ends_with("etag") => (self.shape == Shape::Etag).then(|| ETAG.into()),
            _ if is_among(&self.versions) => (self.shape == Shape::Etag).then(|| 1.into()),
            (_, "CREATE_TIME" | "UPDATE_TIME" | "DELETE_TIME") => None,
            ("page_size" | "page_token" | "resume_token" | "start_time" | "validate_only" | "top_k", "")
            | ("segment" | "total_segments", "") => None,
            _ if name.ends_with("update_mask") => match self.shape {
                Shape::Mask => self.changed.first().map(|field| field.json_name().into()),
                Shape::Star => Some("*".into()),
                Shape::Plain | Shape::Etag => None,
            },
            _ => {
                let (kind, nth) = (field.kind(), usize::from(is_among(&self.changed)));
                let one = |kind: &Kind| self.value(kind, &option(&field.options(), "field"), nth, depth);
                Some(match kind.as_message().filter(|_| field.is_map()) {
                    Some(entry) => json!({"1": one(&entry.map_entry_value_field().kind())}),
                    None if field.is_list() => {
                        vec![one(&kind); if kind == Kind::Float { self.dimensions } else { 1 }].into()
                    }
                    None => one(&kind),
                })
            }
        }
    }

    fn value(&self, kind: &Kind, options: &Value, nth: usize, depth: usize) -> Value {
        match kind {
            Kind::String if options["encoding"] == "NUMBER" => (nth + 1).to_string().into(),
            Kind::String => TEXTS[nth].into(),
            Kind::Bytes => ["YQ==", "Yg=="][nth].into(),
            Kind::Bool => true.into(),
            Kind::Enum(values) => values.values().take(nth + 2).last().unwrap().name().into(),
            Kind::Message(message) => match message.full_name() {
                "google.protobuf.Timestamp" => format!("2100-01-0{}T00:00:00Z", nth + 1).into(),
                "google.type.Date" => json!({"year": 2100, "month": 1, "day": nth + 1}),
                "google.protobuf.Duration" => format!("{}s", nth + 1).into(),
                "google.protobuf.Struct" | "google.protobuf.Value" => json!({"a": TEXTS[nth]}),
                "google.protobuf.ListValue" => json!([TEXTS[nth]]),
                name if name.starts_with("google.protobuf.") && name.ends_with("Value") => {
                    self.value(&message.get_field(1).unwrap().kind(), options, nth, depth)
                }
                _ => self.message(message, depth + 1),
            },
            _ => (nth + 1).into(),
        }
    }
}
