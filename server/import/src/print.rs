//! A draft as the text of a `.proto` file.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use leadkey_schema::types::Empty;
use leadkey_store::{IndexDefinition, KeyAttribute, Kind, Projection};

use super::blanks::Presence;
use super::conventions::TENANTS;
use super::entity::{Entity, Key, is_declarable};
use super::keys::{Part, Template};
use super::methods::Methods;
use super::names::{Names, camel, quoted, shown};
use super::roles::Role;
use super::shapes::{Member, Shape};
use super::times::{DATE, Epoch};
use super::{Table, Tenancy, tenants};

const WIDTH: usize = 120;

pub(super) struct Printer<'a> {
    pub types: &'a mut Names,
    pub tenancy: &'a Tenancy,
    pub methods: Methods,
    imports: BTreeSet<&'static str>,
    /// The messages inside the entity that is being written.
    nested: Vec<String>,
    decisions: Vec<String>,
}

/// The file, and every decision that it leaves open.
pub(super) fn file(tables: &[Table<'_>], tenancy: &Tenancy, package: &str, types: &mut Names) -> (String, Vec<String>) {
    let stem = package.split('.').next().unwrap_or_default();
    let scope = format!("{stem}.admin");
    let imports = BTreeSet::from(["leadkey/v1/options.proto"]);
    let mut printer =
        Printer { types, tenancy, methods: Methods::default(), imports, nested: Vec::new(), decisions: Vec::new() };
    let mut header = comment(
        "Drafted by `leadkey import`. It fits the items that it saw. Before you serve its writes, settle each DECIDE, and have `leadkey audit` try it on the whole table.",
    );
    if *tenancy == Tenancy::Undecided {
        let entities = tables.iter().flat_map(|table| &table.entities);
        let likely = leadkey_lint::listed(tenants::possible(entities, |name| TENANTS.has_a_word_of(name)));
        let likely = if likely.is_empty() { likely } else { format!(" (perhaps {likely})") };
        header += &printer.decide("", &format!(
            "Whose items are these? Until that is said they count as shared, and only a token with the scope `{scope}` reaches them. Import again with `--tenant FIELD`{likely}, or with `--shared` if there are no tenants."
        ));
    }
    let (mut options, mut entities) = (Vec::new(), Vec::new());
    for table in tables {
        options.push(printer.table(table));
        for entity in &table.entities {
            entities.push(printer.entity(entity, (tables.len() > 1).then_some(&table.name)));
            entities.append(&mut printer.nested);
            printer.reads(table, entity);
            printer.writes(entity);
        }
    }
    let Printer { methods: Methods { open, writes, guarded, messages }, imports, decisions, types, .. } = printer;
    let mut sections = vec![format!("{header}syntax = \"proto3\";\n"), format!("package {package};\n")];
    sections.push(imports.iter().map(|import| format!("import \"{import}\";\n")).collect());
    sections.extend(options.into_iter().chain(entities));
    let services =
        [("Reads", None, open), ("Writes", Some(format!("{stem}.write")), writes), ("Admin", Some(scope), guarded)];
    for (title, scope, methods) in services.into_iter().filter(|(.., methods)| !methods.is_empty()) {
        let access = scope.map(|scope| format!("  option (leadkey.v1.access) = {{ scopes: \"{scope}\" }};\n\n"));
        sections.push(format!(
            "service {} {{\n{}{}}}\n",
            types.take(title),
            access.unwrap_or_default(),
            methods.concat()
        ));
    }
    sections.extend(messages);
    (sections.join("\n"), decisions)
}

impl Printer<'_> {
    fn decide(&mut self, subject: &str, decision: &str) -> String {
        self.decisions.push(if subject.is_empty() { decision.into() } else { format!("{subject}: {decision}") });
        comment(&format!("DECIDE: {decision}"))
    }

    fn table(&mut self, table: &Table<'_>) -> String {
        let definition = &table.sample.definition;
        let mut comments = String::from_iter(table.decisions.iter().map(|decision| self.decide("", decision)));
        let mut lines = vec![format!("name: {}", quoted(&table.name))];
        lines.extend(
            attributes("partition_key", &definition.key.partition)
                .into_iter()
                .chain(attributes("sort_key", &definition.key.sort)),
        );
        lines.extend(definition.ttl_attribute.iter().map(|attribute| format!("ttl_attribute: {}", quoted(attribute))));
        for index in &definition.indexes {
            // A key's type follows from its templates, and is text where there are none.
            let is_used =
                table.entities.iter().any(|entity| entity.indexes.iter().any(|(its, _)| its.name == index.name));
            if is_used || (is_declarable(index) && index.key.attributes().all(|key| key.kind == Kind::S)) {
                lines.push(declaration(index));
            }
            if !is_used {
                let decision = format!(
                    "No entity has a key for index {}. Give one to each whose items can be in it, or writes will not keep it.",
                    shown(&index.name)
                );
                comments += &self.decide("", &decision);
            }
        }
        format!("{comments}option (leadkey.v1.table) = {{\n  {}\n}};\n", lines.join("\n  "))
    }

    fn entity(&mut self, entity: &Entity<'_>, table: Option<&String>) -> String {
        let name = &entity.name;
        let mut comments = String::from_iter(entity.decisions.iter().map(|decision| self.decide(name, decision)));
        if !entity.hazards.is_empty() {
            let hazards = entity.hazards.join("; ");
            comments += &self.decide(
                name,
                &format!("Its writes are commented out, since {hazards}. Enable them once that is settled."),
            );
        }
        let mut lines = Vec::from_iter(table.map(|table| format!("table: {}", quoted(table))));
        lines.push(format!("key: {{ {} }}", key(entity, &entity.key)));
        lines.extend(
            entity
                .indexes
                .iter()
                .map(|(index, its)| format!("index: {{ name: {} {} }}", quoted(&index.name), key(entity, its))),
        );
        for (attribute, value) in &entity.marks {
            lines.push(format!("marker: {{ key: {} value: {} }}", quoted(attribute), quoted(value)));
        }
        lines.extend(entity.tenant().is_none().then(|| "shared: true".into()));
        let in_key = entity.key.columns();
        let presence = |at: usize| entity.columns[at].presence(in_key.contains(&at));
        let stores_empties = (0..entity.columns.len()).any(|at| presence(at).empty == Some(Empty::Store));
        let default = if stores_empties { Empty::Store } else { Empty::Omit };
        lines.extend(stores_empties.then(|| "empty: STORE".into()));
        let order = in_key.iter().copied().chain((0..entity.columns.len()).filter(|at| !in_key.contains(at)));
        let mut fields = String::new();
        for (at, number) in order.zip(1..) {
            let column = &entity.columns[at];
            let (ty, mut options) = self.type_of(&column.shape, &format!("{name}{}", camel(&column.name)));
            if column.role == Some(Role::ExpireTime) && column.shape == Shape::Epoch(Epoch::Seconds) {
                options.clear();
            }
            options.extend(column.role.map(|role| role.options().into()));
            options.extend(column.attribute.is_none().then(|| "key_only: true".into()));
            let attribute = column.attribute.map_or(column.name.as_str(), |attribute| attribute);
            fields += &Field { ty, name: &column.name, number, attribute, options }.text(presence(at), default);
        }
        format!(
            "{comments}message {name} {{\n  option (leadkey.v1.entity) = {{\n    {}\n  }};\n{fields}}}\n",
            lines.join("\n    ")
        )
    }

    pub fn imported(&mut self, ty: &str, file: &'static str) -> String {
        self.imports.insert(file);
        ty.into()
    }

    /// The type, and the options that store it in this shape. A message is declared, under a name like `title`.
    pub fn type_of(&mut self, shape: &Shape, title: &str) -> (String, Vec<String>) {
        let plain = |ty: &str| (ty.to_owned(), Vec::new());
        let mut element = |shape, around: &dyn Fn(String) -> String| {
            let (ty, options) = self.type_of(shape, title);
            (around(ty), options)
        };
        match shape {
            Shape::Text => plain("string"),
            Shape::Integer => plain("int64"),
            Shape::Bool => plain("bool"),
            Shape::Flag => ("bool".into(), vec!["encoding: NUMBER".into()]),
            Shape::Bytes => plain("bytes"),
            Shape::Decimal => ("string".into(), vec!["encoding: NUMBER".into()]),
            Shape::Set(member) => {
                let member = if **member == Shape::Decimal { "double".into() } else { element(member, &|ty| ty).0 };
                (format!("repeated {member}"), vec!["encoding: SET".into()])
            }
            Shape::List(shape) => element(shape, &|ty| format!("repeated {ty}")),
            Shape::Map(shape) => element(shape, &|ty| format!("map<string, {ty}>")),
            Shape::Time(DATE) => plain(&self.imported("google.type.Date", "google/type/date.proto")),
            Shape::Time(format) => (
                self.imported("google.protobuf.Timestamp", "google/protobuf/timestamp.proto"),
                vec![format!("time_format: \"{format}\"")],
            ),
            Shape::Epoch(unit) => (
                self.imported("google.protobuf.Timestamp", "google/protobuf/timestamp.proto"),
                vec![format!("encoding: {}", unit.encoding())],
            ),
            Shape::Json(kind) => (self.type_of(&Shape::Free(*kind), title).0, vec!["encoding: JSON".into()]),
            Shape::Free(kind) => {
                let ty = kind.map_or("Value", |kind| if kind == Kind::L { "ListValue" } else { "Struct" });
                plain(&self.imported(&format!("google.protobuf.{ty}"), "google/protobuf/struct.proto"))
            }
            Shape::Message(members) => {
                let (name, mut names, mut fields) = (self.types.take(title), Names::fields(), String::new());
                for (Member { attribute, shape, blanks }, number) in members.iter().zip(1..) {
                    let own = names.take(attribute);
                    let (ty, options) = self.type_of(shape, &format!("{name}{}", camel(&own)));
                    fields +=
                        &Field { ty, name: &own, number, attribute, options }.text(blanks.presence(shape), Empty::Omit);
                }
                self.nested.push(format!("message {name} {{\n{fields}}}\n"));
                plain(&name)
            }
        }
    }
}

struct Field<'f> {
    ty: String,
    name: &'f str,
    number: u32,
    attribute: &'f str,
    options: Vec<String>,
}

impl Field<'_> {
    /// `default` is what its message does with an empty value.
    fn text(self, presence: Presence, default: Empty) -> String {
        let Self { ty, name, number, attribute, mut options } = self;
        if attribute != name {
            options.insert(0, format!("attribute: {}", quoted(attribute)));
        }
        options.extend(
            presence.empty.filter(|empty| *empty != default).map(|empty| format!("empty: {}", empty.as_str_name())),
        );
        let options = if options.is_empty() {
            String::new()
        } else {
            format!(" [(leadkey.v1.field) = {{ {} }}]", options.join(" "))
        };
        format!("  {}{ty} {name} = {number}{options};\n", if presence.is_optional { "optional " } else { "" })
    }
}

/// An option with one text or a list of them; nothing where there is none.
fn option<T: AsRef<str>>(name: &str, texts: impl IntoIterator<Item = T>) -> Option<String> {
    match &Vec::from_iter(texts.into_iter().map(|text| quoted(text.as_ref())))[..] {
        [] => None,
        [only] => Some(format!("{name}: {only}")),
        several => Some(format!("{name}: [{}]", several.join(", "))),
    }
}

fn attributes(name: &str, attributes: &[KeyAttribute]) -> Option<String> {
    option(name, attributes.iter().map(|attribute| &attribute.name))
}

fn declaration(index: &IndexDefinition) -> String {
    let projection = match &index.projection {
        Projection::All => None,
        Projection::Include(names) => option("include", names).or_else(|| Some("keys_only: true".into())),
    };
    let partition =
        if index.local { Some("local: true".into()) } else { attributes("partition_key", &index.key.partition) };
    let options = [option("name", [&index.name]), partition, attributes("sort_key", &index.key.sort), projection];
    format!("index: {{ {} }}", Vec::from_iter(options.into_iter().flatten()).join(" "))
}

fn key(entity: &Entity<'_>, key: &Key) -> String {
    let shards = |all: &RangeInclusive<u8>| format!("shards: {{ first: {} count: {} }}", all.start(), all.len());
    let options = [
        option("partition", templates(entity, &key.partition)),
        option("sort", templates(entity, &key.sort)),
        option("when", &key.when),
        key.shards.as_ref().map(shards),
    ];
    Vec::from_iter(options.into_iter().flatten()).join(" ")
}

pub fn templates(entity: &Entity<'_>, templates: &[Template]) -> Vec<String> {
    let part = |part: &Part| match part {
        Part::Literal(text) => text.clone(),
        Part::Shard { .. } => "{$shard}".into(),
        Part::Field { column, spelling, may_be_empty } => {
            let column = &entity.columns[*column];
            let name = if column.role == Some(Role::Tenant) { "$tenant" } else { &column.name };
            format!("{{{name}{}{}}}", spelling.modifier(), if *may_be_empty { "|or_empty" } else { "" })
        }
    };
    templates.iter().map(|template| template.iter().map(part).collect()).collect()
}

/// No line starts with a word that would read as a directive.
fn comment(text: &str) -> String {
    let mut lines = vec![String::from("//")];
    for word in text.split(' ') {
        match lines.last_mut().filter(|line| line.len() + word.len() < WIDTH || word.contains("leadkey:")) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(format!("// {word}")),
        }
    }
    lines.join("\n") + "\n"
}
