//! Vector indexes, and the fields that entities keep in them.

use leadkey_store::{Distance, IndexDefinition, KeySchema, Kind, TableDefinition, Text, Vector};

use super::expressions::top_level;
use super::tables::{attributes, check_layout, check_projection, projection};
use super::{Compiler, ensure};
use crate::expr::{Expr, Predicate};
use crate::problem::Checked;
use crate::types::{Field, Proto, Scalar, Type};
use crate::{Entity, Key, options};

pub(super) fn definition(index: &options::VectorIndex) -> IndexDefinition {
    IndexDefinition {
        name: index.name.as_str().into(),
        key: KeySchema { partition: attributes(std::slice::from_ref(&index.partition_key)), sort: Vec::new() },
        local: false,
        projection: projection(index.keys_only, &index.include),
        vector: Some(Vector {
            attribute: index.attribute.as_str().into(),
            dimensions: index.dimensions,
            distance: distance(index).unwrap_or(Distance::Cosine),
            filters: attributes(&index.filter),
        }),
    }
}

fn distance(index: &options::VectorIndex) -> Option<Distance> {
    match index.distance() {
        options::Distance::Unspecified => None,
        options::Distance::Cosine => Some(Distance::Cosine),
        options::Distance::Euclidean => Some(Distance::Euclidean),
        options::Distance::DotProduct => Some(Distance::DotProduct),
    }
}

/// `sound` is the table with those of its vector indexes that have passed, and gains this one if it does.
pub(super) fn check_index(sound: &mut TableDefinition, index: &options::VectorIndex) -> Checked<()> {
    let name = &index.name;
    ensure!(
        !index.attribute.is_empty(),
        "vector index `{name}` has no `attribute`",
        "name that of a `repeated float` field"
    );
    ensure!(
        distance(index).is_some(),
        "vector index `{name}` has no `distance`",
        "choose COSINE, EUCLIDEAN or DOT_PRODUCT, as your embedding model advises"
    );
    ensure!(
        index.filter.iter().all(|it| !it.is_empty()),
        "vector index `{name}` has an empty `filter`",
        "name an attribute"
    );
    check_projection(name, index.keys_only, &index.include)?;
    sound.indexes.push(definition(index));
    check_layout(sound).inspect_err(|_| drop(sound.indexes.pop()))
}

pub(super) fn is_vector(field: &Field) -> bool {
    field.ty == Type::List(Box::new(Type::Scalar(Scalar::plain(Proto::Float))))
}

impl Compiler {
    /// DynamoDB holds every item to the types of a vector index's attributes, whether or not it is in the index.
    pub(super) fn fit_vector_indexes(&mut self, entity: &mut Entity) -> Checked<()> {
        let indexes = self.schema.tables[entity.table].definition.indexes.clone();
        for (at, index) in indexes.iter().enumerate() {
            let Some(Vector { attribute, filters, .. }) = &index.vector else { continue };
            let (index, stored_in) = (&index.name, |name| entity.fields.iter().find(|field| field.attribute == name));
            if let Some(field @ Field { name, .. }) = stored_in(attribute) {
                ensure!(
                    is_vector(field),
                    "`{name}` is the vector of index `{index}`",
                    "make it a plain `repeated float`",
                    near & format!("{name} =")
                );
            }
            for field @ Field { name, attribute, .. } in filters.iter().filter_map(|filter| stored_in(&filter.name)) {
                let kind = field.scalar().map(Scalar::kind).filter(|kind| *kind != Kind::Bool);
                let claimed = kind.map(|kind| *self.key_kinds.entry((entity.table, attribute.clone())).or_insert(kind));
                ensure!(
                    kind.is_some() && kind == claimed && field.ty.has_one_spelling(),
                    "`{name}` cannot be a filter of index `{index}`",
                    "a filter is text, bytes, an enum or an integer, of one type in every entity; use an enum for a bool",
                    near & format!("{name} ="),
                );
            }
            let has_vector = stored_in(attribute).is_some();
            let Some(key) = entity.indexes.iter_mut().find(|key| key.index == Some(at)) else { continue };
            let near = &format!("\"{index}\"");
            ensure!(has_vector, "no field is stored in `{attribute}`, the vector of index `{index}`", "add `repeated float {attribute}`", near near);
            ensure!(key.shards.is_none(), "the key for vector index `{index}` has shards", "a search reads one partition, which DynamoDB scales by itself", near near);
            // Soft-deleted items would crowd the live ones out of the closest.
            if let Some(field) = entity.delete_time {
                let is_live =
                    Predicate::Not(Box::new(Predicate::Exists(Expr::Field(top_level(&entity.fields, field)))));
                key.when = Predicate::And([key.when.conjuncts(), &[is_live]].concat());
            }
        }
        let table = &self.schema.tables[entity.table].definition;
        for key in entity.indexes.iter().filter(|key| key.when != Predicate::TRUE) {
            let Some(index) = key.index.map(|at| &indexes[at]).filter(|index| index.vector.is_some()) else { continue };
            let can_be_removed = |attribute: &Text| {
                let uses = |other: &&Key| other.templates().any(|template| template.attribute == attribute);
                entity.is_for_indexes_alone(table, attribute)
                    && entity.indexes.iter().filter(uses).all(|other| other.when == key.when)
            };
            let index_name = &index.name;
            ensure!(
                index.key.names().any(can_be_removed),
                "items that are soft-deleted or fail `when` would stay in vector index `{index_name}`, and crowd out the rest",
                "give the index a `partition_key` attribute of its own",
                near & format!("\"{index_name}\""),
            );
        }
        Ok(())
    }
}
