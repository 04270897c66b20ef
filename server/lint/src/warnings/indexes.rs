//! Indexes that cost more than they give.

use std::collections::BTreeSet;

use leadkey_schema::types::{Role, Type};
use leadkey_schema::{Entity, Method, Operation, Verb};
use leadkey_store::limits::{INCLUDED_ATTRIBUTES, INCLUDED_IN_ONE_INDEX};
use leadkey_store::{IndexDefinition, Projection, TableDefinition, Text};

use super::{Review, UNUSED_INDEX, WIDE_PROJECTION};
use crate::listed;
use crate::site::Site;

impl<'a> Review<'a> {
    /// The methods that read the entity through one of its table's indexes.
    pub(super) fn readers(&self, entity: &Entity, index: usize) -> Vec<&'a Method> {
        self.methods[entity.id.0].iter().copied().filter(|method| method.operation.index() == Some(index)).collect()
    }

    pub(super) fn indexes(&mut self, table: usize) {
        let schema = self.schema;
        let definition = &schema.tables[table].definition;
        for (at, index) in definition.indexes.iter().enumerate() {
            let (name, site) = (&index.name, Site::table(schema, &definition.name).near_text(&index.name));
            let members =
                schema.entities.iter().filter(|entity| entity.table == table && entity.key_in(Some(at)).is_some());
            let (read, unread): (Vec<&Entity>, Vec<&Entity>) =
                members.partition(|entity| !self.readers(entity, at).is_empty());
            if read.is_empty() {
                let message =
                    format!("no method reads index `{name}`, and each item in it is written and stored twice");
                self.warn(UNUSED_INDEX, site, message, "remove the index, or add the method that needs it");
                continue;
            }
            for (entity, key) in unread.iter().filter_map(|entity| Some((entity, entity.key_in(Some(at))?))) {
                // An index on the table's own key attributes holds every item, whatever the entity declares.
                if key.templates().any(|template| !definition.key.has(&template.attribute)) {
                    let message =
                        format!("no method reads `{}` from index `{name}`, and its writes pay for it", entity.name);
                    let hint = "remove this key, or add the method that needs it";
                    self.warn(UNUSED_INDEX, Site::key(schema, entity, key), message, hint);
                }
            }
            if let Some((message, hint)) = self.projection(&read, at, index) {
                self.warn(WIDE_PROJECTION, site, format!("index `{name}` {message}"), hint);
            }
        }
    }

    /// What is needless in the projection of an index from which methods read these entities.
    fn projection(&self, entities: &[&Entity], at: usize, index: &IndexDefinition) -> Option<(String, String)> {
        let table = self.schema.table_of(entities.first()?);
        let lacked_by = |index| {
            BTreeSet::<Text>::from_iter(entities.iter().flat_map(|it| it.unprojected(self.schema, index)).cloned())
        };
        let keys_only = IndexDefinition { projection: Projection::Include(Vec::new()), ..index.clone() };
        let (needed, missing) = (lacked_by(&keys_only), lacked_by(index));
        let readers = Vec::from_iter(entities.iter().flat_map(|entity| self.readers(entity, at)));
        let is_omitted = |name: &&Text| {
            let omits = |entity: &Entity, field: usize| {
                self.readers(entity, at).iter().all(|it| is_unneeded(it, entity, field))
            };
            let mut holders = entities
                .iter()
                .filter_map(|it| Some((*it, it.fields.iter().position(|field| field.attribute == *name)?)))
                .peekable();
            // A vector index holds its vectors in any case.
            holders.peek().is_some()
                && holders.all(|(entity, field)| omits(entity, field))
                && index.vector.as_ref().is_none_or(|it| it.attribute != *name)
        };
        let unread = BTreeSet::from_iter(needed.iter().filter(is_omitted).cloned());
        let room = room_to_include(table, index);
        match &index.projection {
            Projection::All if needed.is_empty() => Some((
                "copies whole items, though its keys hold all that its readers return".into(),
                "add `keys_only: true`".into(),
            )),
            Projection::All if !unread.is_empty() && needed.len() - unread.len() <= room => {
                let message = format!("copies {}, which every method that reads it omits", listed(&unread));
                let kept = Vec::from_iter(needed.difference(&unread).map(|name| format!("{:?}", name.as_str())));
                Some((
                    message,
                    if kept.is_empty() {
                        "add `keys_only: true`".into()
                    } else {
                        format!("add `include: [{}]`", kept.join(", "))
                    },
                ))
            }
            Projection::All => {
                let finds_one = |method: &&Method| method.response.outputs.iter().all(|output| !output.repeated);
                let is_changed = |entity: &&&Entity| {
                    self.writers(entity).iter().any(|(_, step)| matches!(step.verb, Verb::Put | Verb::Update { .. }))
                };
                let mut fields = entities.iter().filter(is_changed).flat_map(|entity| &entity.fields);
                let bulky = fields.find(|field| field.large.is_some() || self.is_bulky(&field.ty))?;
                if !readers.iter().all(finds_one) {
                    return None;
                }
                Some((
                    format!(
                        "is only used to find one item, and is rewritten, `{}` included, whenever the item changes",
                        bulky.name
                    ),
                    "add `keys_only: true`: a lookup then fetches its item, and most updates cost the index nothing"
                        .into(),
                ))
            }
            Projection::Include(included) => {
                let mut beyond_keys = included.iter().filter(|name| !table.projects(&keys_only, name));
                if readers.iter().all(|method| fetches(method)) {
                    return beyond_keys.next().map(|_| {
                        let message = format!(
                            "lacks {}, so every read fetches from the table, and what it includes is never used",
                            listed(&missing)
                        );
                        let other = match included.len() + missing.len() <= room {
                            true => "include those too",
                            false => "leave out `include`",
                        };
                        (message, format!("use `keys_only: true`, or {other} and spare the fetch"))
                    });
                }
                let is_stored =
                    |name: &Text| entities.iter().flat_map(|it| &it.fields).any(|field| field.attribute == name);
                let unread = Vec::from_iter(
                    beyond_keys.filter(|name| unread.contains(*name) || !(needed.contains(*name) || is_stored(name))),
                );
                let message = format!("includes {}, which no method that reads it returns", listed(&unread));
                (!unread.is_empty()).then(|| (message, "remove from `include` what is not read".into()))
            }
        }
    }

    /// Whether values of the type tend to run to kilobytes.
    fn is_bulky(&self, ty: &Type) -> bool {
        match ty {
            Type::Json(_) => true,
            Type::List(element) | Type::Map(_, element) => element.scalar().is_none(),
            _ => ty.kind() == Some(leadkey_store::Kind::B),
        }
    }
}

/// How many attributes the index may `include`, beside those that the table's other indexes do.
fn room_to_include(table: &TableDefinition, index: &IndexDefinition) -> usize {
    let included = |it: &IndexDefinition| if let Projection::Include(names) = &it.projection { names.len() } else { 0 };
    let by_others: usize = table.indexes.iter().filter(|other| other.name != index.name).map(included).sum();
    INCLUDED_IN_ONE_INDEX.min(INCLUDED_ATTRIBUTES.saturating_sub(by_others))
}

/// Whether the method neither returns the field nor tests it.
fn is_unneeded(method: &Method, entity: &Entity, field: usize) -> bool {
    let selections =
        method.operation.list().into_iter().flat_map(|list| &list.selections).filter(|it| it.entity == entity.id);
    let when = entity.key_in(method.operation.index()).map(|key| &key.when);
    let mut tested = selections.flat_map(|it| [&it.sort, &it.filter]).chain(when).flat_map(|it| it.places());
    method.response.omits(entity.id, field)
        && entity.fields[field].role == Role::Unspecified
        && tested.all(|place| place.field != field)
}

fn fetches(method: &Method) -> bool {
    match &method.operation {
        Operation::Search(search) => search.fetches,
        other => other.list().is_some_and(|list| list.fetches),
    }
}
