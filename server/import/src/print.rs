//! A draft as the text of a `.proto` file.

use std::collections::BTreeSet;

use leadkey_store::{IndexDefinition, KeyAttribute, Kind, Projection};

use super::entity::{Entity, Key, is_declarable, possible_tenants};
use super::keys::{Part, Template};
use super::methods::Methods;
use super::names::{Names, camel, quoted, shown, words};
use super::shapes::{DATE, Shape};
use super::{Table, Tenancy};

const WIDTH: usize = 120;
/// Words in the name of a field that is worth suggesting as the tenant.
const TENANT_WORDS: [&str; 10] =
    ["tenant", "org", "organization", "organisation", "account", "company", "workspace", "customer", "client", "shard"];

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
    let scope = format!("{}.admin", package.split('.').next().unwrap_or_default());
    let imports = BTreeSet::from(["leadkey/v1/options.proto"]);
    let mut printer =
        Printer { types, tenancy, methods: Methods::default(), imports, nested: Vec::new(), decisions: Vec::new() };
    let mut header = comment(
        "Drafted by `leadkey import`. Types and keys fit the items that it saw: `leadkey audit` tries them on the whole table. Once that is clean and each DECIDE is settled, add the writes.",
    );
    if *tenancy == Tenancy::Undecided {
        let is_likely = |name: &str| words(name).iter().any(|word| TENANT_WORDS.contains(&&**word));
        let likely = leadkey_lint::listed(possible_tenants(tables.iter().flat_map(|table| &table.entities), is_likely));
        let likely = if likely.is_empty() { likely } else { format!(" (perhaps {likely})") };
        header += &printer.decide("", &format!(
            "Whose items are these? Until that is said they count as shared, and only a token with the scope `{scope}` reads them. Import again with `--tenant FIELD`{likely}, or with `--shared` if there are no tenants."
        ));
    }
    let (mut options, mut entities) = (Vec::new(), Vec::new());
    for table in tables {
        options.push(printer.table(table));
        for entity in &table.entities {
            entities.push(printer.entity(entity, (tables.len() > 1).then_some(&table.name)));
            entities.append(&mut printer.nested);
            printer.reads(table, entity);
        }
    }
    let Printer { methods: Methods { open, guarded, messages }, imports, decisions, types, .. } = printer;
    let mut sections = vec![format!("{header}syntax = \"proto3\";\n"), format!("package {package};\n")];
    sections.push(imports.iter().map(|import| format!("import \"{import}\";\n")).collect());
    sections.extend(options.into_iter().chain(entities));
    sections.extend((!open.is_empty()).then(|| format!("service {} {{\n{}}}\n", types.take("Reads"), open.concat())));
    let access = format!("  option (leadkey.v1.access) = {{ scopes: \"{scope}\" }};\n");
    sections.push(format!("service {} {{\n{access}\n{}}}\n", types.take("Admin"), guarded.concat()));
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
                    "No entity has a key for index {}. Give one to each whose items are in it before you add writes.",
                    shown(&index.name)
                );
                comments += &self.decide("", &decision);
            }
        }
        format!("{comments}option (leadkey.v1.table) = {{\n  {}\n}};\n", lines.join("\n  "))
    }

    fn entity(&mut self, entity: &Entity<'_>, table: Option<&String>) -> String {
        let name = &entity.name;
        let comments = String::from_iter(entity.decisions.iter().map(|decision| self.decide(name, decision)));
        let mut lines = Vec::from_iter(table.map(|table| format!("table: {}", quoted(table))));
        lines.push(format!("key: {{ {} }}", key(entity, &entity.key)));
        lines.extend(
            entity
                .indexes
                .iter()
                .map(|(index, its)| format!("index: {{ name: {} {} }}", quoted(&index.name), key(entity, its))),
        );
        lines.extend(
            entity
                .marker
                .map(|(attribute, value)| format!("marker: {{ key: {} value: {} }}", quoted(attribute), quoted(value))),
        );
        lines.extend(entity.tenant.is_none().then(|| "shared: true".into()));
        let in_key = entity.key.columns();
        let order = in_key.iter().copied().chain((0..entity.columns.len()).filter(|at| !in_key.contains(at)));
        let mut fields = String::new();
        for (at, number) in order.zip(1..) {
            let column = &entity.columns[at];
            let (ty, mut options) = match entity.expiry == Some(at) {
                true => (
                    self.imported("google.protobuf.Timestamp", "google/protobuf/timestamp.proto"),
                    vec!["role: EXPIRE_TIME".into()],
                ),
                false => self.type_of(&column.shape, &format!("{name}{}", camel(&column.name))),
            };
            options.extend((entity.tenant == Some(at)).then(|| "role: TENANT".into()));
            options.extend(column.attribute.is_none().then(|| "key_only: true".into()));
            fields +=
                &field(&ty, &column.name, number, column.attribute.map_or(&column.name, |it| it.as_str()), options);
        }
        format!(
            "{comments}message {name} {{\n  option (leadkey.v1.entity) = {{\n    {}\n  }};\n{fields}}}\n",
            lines.join("\n    ")
        )
    }

    fn imported(&mut self, ty: &str, file: &'static str) -> String {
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
            Shape::Free(kind) => {
                let ty = kind.map_or("Value", |kind| if kind == Kind::L { "ListValue" } else { "Struct" });
                plain(&self.imported(&format!("google.protobuf.{ty}"), "google/protobuf/struct.proto"))
            }
            Shape::Message(members) => {
                let (name, mut names, mut fields) = (self.types.take(title), Names::fields(), String::new());
                for ((attribute, shape), number) in members.iter().zip(1..) {
                    let own = names.take(attribute);
                    let (ty, options) = self.type_of(shape, &format!("{name}{}", camel(&own)));
                    fields += &field(&ty, &own, number, attribute, options);
                }
                self.nested.push(format!("message {name} {{\n{fields}}}\n"));
                plain(&name)
            }
        }
    }
}

fn field(ty: &str, name: &str, number: u32, attribute: &str, mut options: Vec<String>) -> String {
    if attribute != name {
        options.insert(0, format!("attribute: {}", quoted(attribute)));
    }
    let options =
        if options.is_empty() { String::new() } else { format!(" [(leadkey.v1.field) = {{ {} }}]", options.join(" ")) };
    format!("  {ty} {name} = {number}{options};\n")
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
    let options =
        [option("partition", templates(entity, &key.partition)), option("sort", templates(entity, &key.sort))];
    Vec::from_iter(options.into_iter().flatten()).join(" ")
}

pub fn templates(entity: &Entity<'_>, templates: &[Template]) -> Vec<String> {
    let part = |part: &Part| match part {
        Part::Literal(text) => text.clone(),
        Part::Field { column, .. } if entity.tenant == Some(*column) => "{$tenant}".into(),
        Part::Field { column, spelling, may_be_empty } => {
            format!(
                "{{{}{}{}}}",
                entity.columns[*column].name,
                spelling.modifier(),
                if *may_be_empty { "|or_empty" } else { "" }
            )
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
