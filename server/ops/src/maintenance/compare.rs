//! How an item differs from what a `create` of its fields would store.
//!
//! No detail quotes a value, which may be guarded by scopes.

use std::fmt::Write;

use leadkey_planner::stored::Stored;
use leadkey_schema::types::{Field, Proto, Role, Type};
use leadkey_schema::{Entity, Key, Schema, parse_json};
use leadkey_store::{IndexDefinition, Item, Text, Value};

use super::Problem;
use super::finding::quoted;
use super::ids::id_format;
use super::kinds::MOST_UNDECLARED;

pub struct Difference {
    pub problem: Problem,
    /// Such as `address.city`, `lines[].sku` or `labels.*`.
    pub path: Text,
    pub detail: String,
    /// Whether Leadkey's own writes can have left it.
    pub may_be_ours: bool,
}

#[derive(Default)]
pub struct Comparison {
    pub differences: Vec<Difference>,
    /// Where the item could have had one of these problems, and is as a `create` would store it.
    pub agreements: Vec<(Text, Problem)>,
}

/// `may_have_emptied` says that Leadkey can have left its empty values, and `deployed` are the table's indexes.
pub fn compare(
    schema: &Schema,
    stored: &Stored<'_, '_>,
    rebuilt: &Item,
    may_have_emptied: bool,
    deployed: &[IndexDefinition],
) -> Comparison {
    let (entity, item) = (stored.entity, stored.item);
    let mut walk = Walk { schema, may_have_emptied, path: String::new(), found: Comparison::default() };
    for field in entity.fields.iter().filter(|field| !field.key_only && field.large.is_none()) {
        let (held, wanted) = (item.get(&field.attribute), rebuilt.get(&field.attribute));
        walk.within(&field.attribute, |walk| walk.own_field(field, held, wanted));
    }
    for template in
        entity.key.templates().filter(|it| entity.fields.iter().all(|field| field.attribute != it.attribute))
    {
        let (held, wanted) = (item.get(&template.attribute), rebuilt.get(&template.attribute));
        walk.within(&template.attribute, |walk| walk.table_key(held, wanted));
    }
    let declared = &schema.table_of(entity).indexes;
    for (name, _) in item.iter().filter(|(name, _)| !is_declared(entity, name)) {
        let keys_by_it = |index: &&IndexDefinition| index.key.has(name) && index.holds(item);
        match deployed.iter().filter(keys_by_it).find(|index| declared.iter().all(|it| it.name != index.name)) {
            Some(IndexDefinition { name: index, .. }) => {
                let detail = format!(
                    "it is a key of index `{index}`, which the schema lacks, so writes neither set it nor keep it current"
                );
                walk.within(name, |walk| walk.differs(Problem::UndeclaredKey, detail));
            }
            None => walk.within(name, Walk::undeclared),
        }
    }
    walk.found
}

/// Whether a write of the entity sets the attribute.
pub fn is_declared(entity: &Entity, attribute: &str) -> bool {
    entity.fields.iter().any(|field| field.attribute == attribute)
        || entity.marker.iter().any(|(marker, _)| marker == attribute)
        || entity.indexes.iter().chain([&entity.key]).flat_map(Key::templates).any(|it| it.attribute == attribute)
}

struct Walk<'a> {
    schema: &'a Schema,
    may_have_emptied: bool,
    path: String,
    found: Comparison,
}

impl Walk<'_> {
    fn within(&mut self, name: &str, visit: impl FnOnce(&mut Self)) {
        let (length, separator) = (self.path.len(), if self.path.is_empty() || name == "[]" { "" } else { "." });
        let _ = write!(self.path, "{separator}{name:.200}");
        visit(self);
        self.path.truncate(length);
    }

    fn differs(&mut self, problem: Problem, detail: String) {
        self.note(problem, detail, false);
    }

    /// An item counts once, however many elements of a list differ alike.
    fn note(&mut self, problem: Problem, detail: String, may_be_ours: bool) {
        let differences = &mut self.found.differences;
        let is_repeated = self.path.contains(['[', '*'])
            && differences.iter().any(|other| other.problem == problem && other.path == self.path);
        let is_surplus = problem == Problem::UndeclaredAttribute && differences.len() > MOST_UNDECLARED;
        if !is_repeated && !is_surplus {
            differences.push(Difference { problem, path: self.path.as_str().into(), detail, may_be_ours });
        }
    }

    fn agrees(&mut self, problem: Problem) {
        let agreement = (Text::from(self.path.as_str()), problem);
        if !self.path.contains(['[', '*']) || !self.found.agreements.contains(&agreement) {
            self.found.agreements.push(agreement);
        }
    }

    fn undeclared(&mut self) {
        self.differs(
            Problem::UndeclaredAttribute,
            "the schema does not name it, so writes keep it and new items lack it".into(),
        );
    }

    /// The rebuilt item has the stored value of a field that Leadkey fills, so at most its form differs.
    fn own_field(&mut self, field: &Field, held: Option<&Value>, wanted: Option<&Value>) {
        match (field.role, held) {
            (Role::GeneratedId, Some(Value::S(id))) => {
                if let Some(format) = id_format(id).filter(|format| *format != field.id_format) {
                    let (held, made) = (format.as_str_name(), field.id_format.as_str_name());
                    let detail =
                        format!("it is a {held}, and a create would make a {made}; declare `id_format: {held}`");
                    self.differs(Problem::OtherIdFormat, detail);
                }
            }
            (Role::CreateTime | Role::UpdateTime | Role::Version, Some(value)) if *value != Value::Null => {
                self.value(Some(&field.ty), held, wanted);
            }
            // Other code's way to say never, such as a TTL of 0, is no value that a caller could give.
            (Role::ExpireTime | Role::DeleteTime, Some(held))
                if self.schema.messages.conformed(field, held) == Some(Value::Null) =>
            {
                let detail =
                    format!("it stands for no time, and a create would store {}", form(field.when_new().as_ref()));
                self.note(Problem::OtherEmpty, detail, true);
            }
            (Role::Unspecified | Role::ExpireTime | Role::DeleteTime | Role::Tenant, _) => {
                self.value(Some(&field.ty), held, wanted)
            }
            _ => {}
        }
    }

    fn table_key(&mut self, held: Option<&Value>, wanted: Option<&Value>) {
        let (Some(held), Some(wanted)) = (held, wanted) else { return };
        if held != wanted {
            // Earlier releases lower-cased a final sigma as any other.
            let unfinal = |key: &Value| key.as_text().map(|text| text.replace('ς', "σ"));
            let may_be_ours = held.as_text().is_some() && unfinal(held) == unfinal(wanted);
            let detail = format!("a create would spell it {}, where other code may not look", quoted(wanted));
            self.note(Problem::OtherKey, detail, may_be_ours);
        } else {
            self.agrees(Problem::OtherKey);
        }
    }

    /// `ty` is `None` inside free-form data.
    fn value(&mut self, ty: Option<&Type>, held: Option<&Value>, wanted: Option<&Value>) {
        let is_blank = |value: Option<&Value>| value.is_none_or(|it| *it == Value::Null || it.is_empty());
        match (held, wanted) {
            _ if is_blank(held) && held == wanted => {
                self.agrees(Problem::OtherEmpty);
                self.agrees(Problem::AddedAttribute);
                if let Some(Value::M(empty)) = held {
                    self.map(ty, empty, empty);
                }
            }
            (Some(Value::M(held)), Some(Value::M(wanted))) => self.map(ty, held, wanted),
            (None, _) => {
                let advice =
                    if is_blank(wanted) { "`empty: OMIT`" } else { "it `optional`, or `key_only` if a key holds it" };
                let detail = format!("it is absent, and a create would store {}; declare {advice}", form(wanted));
                self.differs(Problem::AddedAttribute, detail);
            }
            (Some(value), _) if is_blank(held) => {
                let advice = match (value, wanted) {
                    (Value::Null, Some(wanted)) if !wanted.is_empty() => "it `optional`, with `empty: NULL`",
                    (Value::Null, _) => "`empty: NULL`",
                    _ => "`empty: STORE`",
                };
                let detail =
                    format!("it is {}, and a create would store {}; declare {advice}", form(held), form(wanted));
                self.note(Problem::OtherEmpty, detail, self.may_have_emptied && *value != Value::Null);
            }
            (Some(held), Some(wanted)) if held.kind() == wanted.kind() => self.same_kind(ty, held, wanted),
            (_, Some(wanted)) if *wanted != Value::Null => {
                let detail = format!(
                    "it is {}, and a create would store {}; declare its `encoding` or type",
                    form(held),
                    form(Some(wanted))
                );
                self.differs(Problem::OtherType, detail);
            }
            _ => self.differs(
                Problem::OtherValue,
                format!("it is {}, and a create would store {}", form(held), form(wanted)),
            ),
        }
    }

    fn map(&mut self, ty: Option<&Type>, held: &Item, wanted: &Item) {
        if let Some(Type::Message(id)) = ty {
            let fields = &self.schema.messages[*id].fields;
            for Field { attribute, ty, .. } in fields {
                self.within(attribute, |walk| walk.value(Some(ty), held.get(attribute), wanted.get(attribute)));
            }
            for (name, _) in held.iter().filter(|(name, _)| fields.iter().all(|field| field.attribute != **name)) {
                self.within(name, Self::undeclared);
            }
            return;
        }
        // The names in any other map are data.
        let element = if let Some(Type::Map(_, element)) = ty { Some(&**element) } else { None };
        for (name, value) in held.iter() {
            self.element("*", element, value, wanted.get(name));
        }
    }

    fn element(&mut self, name: &str, ty: Option<&Type>, held: &Value, wanted: Option<&Value>) {
        if Some(held) != wanted || matches!(ty, Some(Type::Message(_))) || ty.is_some_and(is_time) {
            self.within(name, |walk| walk.value(ty, Some(held), wanted));
        }
    }

    fn same_kind(&mut self, ty: Option<&Type>, held: &Value, wanted: &Value) {
        let is_time = ty.is_some_and(is_time);
        match (held, wanted) {
            (Value::L(held), Value::L(wanted)) if held.len() == wanted.len() => {
                let element = if let Some(Type::List(element)) = ty { Some(&**element) } else { None };
                held.iter().zip(wanted).for_each(|(held, wanted)| self.element("[]", element, held, Some(wanted)));
            }
            _ if held == wanted && is_time => self.agrees(Problem::OtherPrecision),
            _ if held == wanted => {}
            (Value::S(held), Value::S(wanted)) if is_time => {
                let is_alike = without_fraction(held) == without_fraction(wanted);
                let problem = if is_alike { Problem::OtherPrecision } else { Problem::OtherSpelling };
                let (held, wanted) = (outline(held), outline(wanted));
                self.differs(
                    problem,
                    format!(
                        "it is written like {held:?}, and a create would write {wanted:?}; declare its `time_format`"
                    ),
                );
            }
            (Value::N(_), _) if is_time => {
                self.differs(
                    Problem::OtherPrecision,
                    "it has a fraction that a create would drop; for seconds, declare `encoding: NUMBER`".into(),
                );
            }
            // A counter keeps digits that a read does not show.
            (Value::N(_) | Value::Ns(_), _) => {
                self.differs(
                    Problem::RoundedNumber,
                    "it has more digits than a read shows; a `string` with `encoding: NUMBER` keeps them".into(),
                );
            }
            (Value::S(held), Value::S(wanted)) if ty.is_some_and(|ty| ty.scalar().is_none()) => {
                self.json(ty, held, wanted)
            }
            (Value::S(_) | Value::Ss(_), _) => {
                self.differs(Problem::OtherSpelling, "a create would write the same value as other text".into());
            }
            _ => self.differs(Problem::OtherValue, "a create would store another value".into()),
        }
    }

    fn json(&mut self, ty: Option<&Type>, held: &str, wanted: &str) {
        match parse_json(held).zip(parse_json(wanted)) {
            Some((held, wanted)) if held != wanted => self.value(ty, Some(&held), Some(&wanted)),
            Some(_) => self.differs(
                Problem::ReformattedJson,
                "a create would write the same JSON with other spacing or order".into(),
            ),
            None => self.differs(Problem::OtherValue, "a create would store other text".into()),
        }
    }
}

fn is_time(ty: &Type) -> bool {
    ty.scalar().is_some_and(|scalar| matches!(scalar.proto, Proto::Timestamp | Proto::Date))
}

fn form(value: Option<&Value>) -> String {
    match value {
        None => "no attribute".into(),
        Some(value) if value.is_empty() => format!("an empty {}", value.kind()),
        Some(value) => value.kind().to_string(),
    }
}

fn outline(time: &str) -> String {
    format!("{time:.60}").replace(|found: char| found.is_ascii_digit(), "0")
}

/// The text around a time's fraction of a second.
fn without_fraction(time: &str) -> String {
    let Some((start, rest)) = time.split_once('.') else { return time.into() };
    format!("{start}{}", rest.trim_start_matches(|found: char| found.is_ascii_digit()))
}
