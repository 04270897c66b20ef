//! The reads of a draft: each entity by its key, by each partition that it is in, and whole.

use leadkey_store::IndexDefinition;

use super::columns::{Column, Spelling};
use super::entity::{Entity, Key};
use super::keys::Part;
use super::names::{Names, camel, quoted};
use super::print::Printer;
use super::shapes::Shape;
use super::{Table, Tenancy, times};

/// The text of a draft's services, and of the messages that they need.
#[derive(Default)]
pub struct Methods {
    /// For any verified caller, within their tenant.
    pub open: Vec<String>,
    /// The same, with the scope to write.
    pub writes: Vec<String>,
    pub guarded: Vec<String>,
    pub messages: Vec<String>,
}

/// A request's fields, as type and name.
type Fields = Vec<(String, String)>;

impl Printer<'_> {
    pub(super) fn reads(&mut self, table: &Table<'_>, entity: &Entity<'_>) {
        let name = &entity.name;
        let page = self.page(&format!("{name}Page"), &[entity]);
        let key = self.inputs(entity, &entity.key.columns());
        self.method(entity, true, &format!("Get{name}"), format!("get: {{ entity: \"{name}\" }}"), key, name);
        if entity.key.columns() != entity.key.partition_columns() {
            self.query(entity, &entity.key, None, &page);
        }
        entity.indexes.iter().for_each(|(index, key)| self.query(entity, key, Some(index), &page));
        self.method(
            entity,
            false,
            &format!("Scan{name}"),
            format!("scan: {{ entity: \"{name}\" }}"),
            paged(Vec::new()),
            &page,
        );
        self.collection(table, entity);
    }

    fn query(&mut self, entity: &Entity<'_>, key: &Key, index: Option<&IndexDefinition>, page: &str) {
        let (is_global, index) = index.map_or((false, ""), |index| (!index.local, &index.name));
        let partition = key.partition_columns();
        let mut fields = self.inputs(entity, &partition);
        let by = Vec::from_iter(fields.iter().map(|(_, name)| camel(name))).join("And");
        let mut read = format!("entity: \"{}\"", entity.name);
        if !index.is_empty() {
            read += &format!(" index: {}", quoted(index));
        }
        if let Some(time) = sorting_time(entity, key) {
            let mut names = entity.other_names();
            let (from, to, ty) = (names.take("from"), names.take("to"), self.type_of(&time.shape, "").0);
            read += &format!(" where: \"{0} >= :{from} AND {0} <= :{to}\"", time.name);
            fields.extend([(ty.clone(), from), (ty, to)]);
        }
        let title = match (by.is_empty(), index.is_empty()) {
            (false, _) => format!("List{}By{by}", entity.name),
            (true, false) => format!("List{}In{}", entity.name, camel(index)),
            (true, true) => format!("List{}", entity.name),
        };
        let is_confined = !is_global || entity.tenant().is_none_or(|tenant| partition.contains(&tenant));
        self.method(entity, is_confined, &title, format!("query: {{ {read} }}"), paged(fields), page);
    }

    /// One query for all that lies in a partition, written with the first of its entities.
    fn collection(&mut self, table: &Table<'_>, entity: &Entity<'_>) {
        let partition = |entity: &Entity<'_>| {
            let shapes =
                Vec::from_iter(entity.key.partition_columns().into_iter().map(|at| entity.columns[at].shape.clone()));
            (
                super::print::templates(entity, &entity.key.partition),
                shapes,
                entity.tenant().is_some(),
                entity.key.shards.clone(),
            )
        };
        let members = Vec::from_iter(table.entities.iter().filter(|other| partition(other) == partition(entity)));
        let fields = self.inputs(entity, &entity.key.partition_columns());
        if members.len() < 2 || members[0].name != entity.name || table.sample.definition.key.sort.is_empty() {
            return;
        }
        let by = Vec::from_iter(fields.iter().map(|(_, name)| camel(name))).join("And");
        let title = if by.is_empty() { "ListAll".into() } else { format!("ListAllBy{by}") };
        let names = Vec::from_iter(members.iter().map(|member| quoted(&member.name))).join(", ");
        let page = self.page(&format!("{title}Response"), &members);
        self.method(entity, true, &title, format!("query: {{ entity: [{names}] }}"), paged(fields), &page);
    }

    pub(super) fn inputs(&mut self, entity: &Entity<'_>, columns: &[usize]) -> Fields {
        let given = columns.iter().filter(|at| Some(**at) != entity.tenant()).map(|at| &entity.columns[*at]);
        given.map(|column| (self.type_of(&column.shape, "").0, column.name.clone())).collect()
    }

    fn page(&mut self, title: &str, entities: &[&Entity<'_>]) -> String {
        let mut names = Names::fields();
        let field = |entity: &&Entity<'_>| {
            (format!("repeated {}", entity.name), names.take(if entities.len() == 1 { "items" } else { &entity.name }))
        };
        let fields = entities.iter().map(field).chain([("string".into(), "next_page_token".into())]).collect();
        self.plain_message(title, fields)
    }

    pub(super) fn plain_message(&mut self, title: &str, fields: Fields) -> String {
        let name = self.types.take(title);
        let lines = fields.iter().zip(1..).map(|((ty, name), number)| format!("  {ty} {name} = {number};\n"));
        self.methods.messages.push(format!("message {name} {{\n{}}}\n", String::from_iter(lines)));
        name
    }

    /// `is_confined` says that the method stays within one tenant's items, where the entity has tenants.
    fn method(
        &mut self,
        entity: &Entity<'_>,
        is_confined: bool,
        title: &str,
        read: String,
        fields: Fields,
        response: &str,
    ) {
        let name = self.types.take(title);
        let request = self.plain_message(&format!("{name}Request"), fields);
        let access = if entity.tenant().is_some() && !is_confined { " access: { cross_tenant: true }" } else { "" };
        let is_open = is_confined && (entity.tenant().is_some() || *self.tenancy == Tenancy::Shared);
        let service = if is_open { &mut self.methods.open } else { &mut self.methods.guarded };
        service.push(rpc(&name, &request, response, &format!("{read}{access}")));
    }
}

pub(super) fn rpc(name: &str, request: &str, response: &str, pattern: &str) -> String {
    format!(
        "  rpc {name}({request}) returns ({response}) {{\n    option (leadkey.v1.pattern) = {{ {pattern} }};\n  }}\n"
    )
}

/// The first field of the sort key, if it is a time and the key is in its order.
fn sorting_time<'e, 'a>(entity: &'e Entity<'a>, key: &Key) -> Option<&'e Column<'a>> {
    let partition = key.partition_columns();
    let first = key.sort.iter().flatten().find(|part| part.column().is_some_and(|at| !partition.contains(&at)))?;
    let Part::Field { column, spelling, .. } = first else { return None };
    let column = &entity.columns[*column];
    let sorts = match column.shape {
        Shape::Time(format) => times::sorts(format),
        Shape::Epoch(_) => *spelling != Spelling::Plain,
        _ => false,
    };
    sorts.then_some(column)
}

fn paged(mut fields: Fields) -> Fields {
    fields.extend([("int32".into(), "page_size".into()), ("string".into(), "page_token".into())]);
    fields
}
