//! Searches of a vector index.

use leadkey_store::{Comparison, Text, Vector, limits};
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};

use super::methods::{MethodCompiler, is_integer};
use super::vectors::is_vector;
use super::{already_reported, demand, ensure};
use crate::expr::{Expr, Predicate};
use crate::problem::{Checked, Issue, refuse};
use crate::{Entity, Key, Operation, Output, Response, Schema, Score, Search, options};

/// More names than this would not fit one expression.
const MAX_ATTRIBUTES: usize = 500;

impl MethodCompiler<'_> {
    pub fn search(&mut self, declared: &options::Search) -> Checked<Operation> {
        let (compiler, schema) = (self.compiler, &self.compiler.schema);
        let entity =
            &schema[compiler.entity_named(&declared.entity, self.descriptor.parent_service().package_name())?];
        let (table, name) = (schema.table_of(entity), &declared.index);
        let known =
            || table.indexes.iter().enumerate().filter_map(|(at, index)| Some((at, index, index.vector.as_ref()?)));
        let (at, index, vector) = known().find(|(_, index, _)| index.name == name).ok_or_else(|| {
            let message = format!("table `{}` has no vector index `{name}`", table.name);
            Issue::unknown(message, name, known().map(|(_, index, _)| &index.name)).near("search")
        })?;
        let most = limits::SEARCH_RESULTS;
        demand!(self, declared.limit <= most, "`limit` is too large", "a search returns up to {most} items", near "limit");

        let (r#where, filter) = (declared.r#where.clone(), declared.filter.clone());
        let read = options::Read { index: name.clone(), r#where, filter, ..Default::default() };
        let selection = self.selection(entity, &[entity], Some(at), &read, "search");
        self.recover(check_filter(entity, vector, &selection.filter).map_err(|issue| issue.near(&declared.filter)));

        let field = entity.fields.iter().position(|field| field.attribute == vector.attribute);
        let field = field.ok_or_else(already_reported)?;
        // Scores tell of the vectors.
        self.access.field_scopes = self.access.field_scopes | entity.fields[field].read_scopes;
        let own_name = &entity.fields[field].name;
        let mut named = |name| self.conventional(name, "a `repeated float`", is_vector);
        let Some(place) = named(own_name).or_else(|| named("vector")) else {
            return refuse("the request has no vector to search with", format!("add `repeated float {own_name}`"));
        };

        let unneeded = self.unneeded(entity, &selection, Some(at));
        let mut attributes = stored_attributes(schema, entity);
        attributes.retain(|attribute| table.projects(index, attribute) && !unneeded.contains(&attribute));
        let fetches = attributes.len() > MAX_ATTRIBUTES
            || entity.unprojected(schema, index).iter().any(|attribute| !unneeded.contains(attribute));
        attributes.retain(|attribute| !fetches || table.key.has(attribute) || index.key.has(attribute));
        Ok(Operation::Search(Box::new(Search {
            index: at,
            selection,
            vector: place,
            top_k: self.conventional("top_k", "an integer", is_integer),
            limit: Some(declared.limit).filter(|limit| *limit > 0).unwrap_or(most),
            attributes,
            fetches,
            score: None,
        })))
    }

    /// One repeated field: of the entity, or of a message that holds the entity and its `score`.
    pub fn search_response(&self, message: &MessageDescriptor, search: &mut Search) -> Checked<Response> {
        let entity = &self.compiler.schema[search.selection.entity];
        let is_entity = |field: &FieldDescriptor| {
            field.kind().as_message().is_some_and(|message| self.entity_of(message).ok() == Some(Some(entity.id)))
        };
        let scored = |matches: &FieldDescriptor| {
            let each = matches.kind().as_message().filter(|each| each.fields().len() == 2)?.clone();
            let item = each.fields().find(|field| is_entity(field) && !field.is_list())?;
            let score = each.get_field_by_name("score").filter(|score| !score.is_list())?;
            let is_double = [Kind::Float, Kind::Double].iter().position(|kind| *kind == score.kind())? == 1;
            Some((item.number(), Score { number: score.number(), is_double }))
        };
        let only = message.fields().next().filter(|field| message.fields().len() == 1 && field.is_list());
        let wrapper = only.as_ref().filter(|field| !is_entity(field)).and_then(scored);
        let Some(matches) = only.filter(|field| is_entity(field) || wrapper.is_some()) else {
            let name = &entity.name;
            return refuse(
                format!("`{}` does not fit a search", message.name()),
                format!(
                    "give it one field: `repeated {name}`, or a repeated message of a `{name}` and a `double score`"
                ),
            );
        };
        let (member, score) = wrapper.unzip();
        search.score = score;
        let output =
            Output { entity: entity.id, number: Some(matches.number()), member, repeated: true, steps: Vec::new() };
        Ok(Response { outputs: vec![output], ..Response::default() })
    }
}

/// Whatever is not applied by the index would take items away from the closest, after they were chosen.
fn check_filter(entity: &Entity, vector: &Vector, filter: &Predicate) -> Checked<()> {
    let mut compared = Vec::new();
    for part in filter.conjuncts() {
        let field = match part {
            Predicate::Compare(Expr::Field(place), Comparison::Equal, value)
                if place.path.nested.is_empty() && !value.reads_item() =>
            {
                &entity.fields[place.field]
            }
            _ => return refuse("a vector index cannot serve this filter", "it takes `field = value`, joined by AND"),
        };
        let (name, attribute) = (&field.name, &field.attribute);
        let is_declared = vector.filters.iter().any(|filter| filter.name == attribute);
        ensure!(
            is_declared,
            "`{name}` is not a filter of the index",
            "add `filter: \"{name}\"` to the index, naming its attribute"
        );
        ensure!(!compared.contains(&name), "the filter compares `{name}` twice", "keep one");
        compared.push(name);
    }
    Ok(())
}

/// All that it takes to recognize an item of the entity, and to make its record.
fn stored_attributes(schema: &Schema, entity: &Entity) -> Vec<Text> {
    let fields = entity.fields.iter().filter(|field| !field.key_only).flat_map(|field| field.attributes());
    let keys = entity.indexes.iter().chain([&entity.key]).flat_map(Key::templates).map(|template| &template.attribute);
    let markers = entity.rivals.iter().map(|rival| &schema[*rival]).chain([entity]).flat_map(|entity| &entity.marker);
    let all = fields.chain(keys).chain(markers.map(|(attribute, _)| attribute));
    std::collections::BTreeSet::from_iter(all).into_iter().cloned().collect()
}
