//! Queries and scans.

use super::expressions::{Namespace, top_level};
use super::former_keys::has_same_sort;
use super::inputs::{Inputs, Term};
use super::methods::{MethodCompiler, is_integer, is_text};
use super::{already_reported, demand, ensure};
use crate::expr::{Expr, Function, Predicate};
use crate::problem::{Checked, Issue, refuse};
use crate::template::Form;
use crate::types::{ScopeSet, Storage};
use crate::{Binding, Entity, Key, List, Operation, Selection, Tenancy, options};

const MAX_LIMIT: u32 = 10_000;

impl<'a> MethodCompiler<'a> {
    /// At least one.
    pub fn entities_of_one_table(&self, read: &options::Read) -> Checked<Vec<&'a Entity>> {
        let (compiler, package) = (self.compiler, self.descriptor.parent_service().package_name());
        let named = read.entity.iter().map(|name| Ok(&compiler.schema[compiler.entity_named(name, package)?]));
        let entities = named.collect::<Checked<Vec<_>>>()?;
        let Some(first) = entities.first() else {
            return refuse("the method names no entity", "add `entity: \"...\"`");
        };
        ensure!(entities.iter().all(|entity| entity.table == first.table), "the entities are in different tables", "one list reads one table", near "entity");
        Ok(entities)
    }

    pub fn are_complete(&self, entities: &[&Entity]) -> bool {
        entities.iter().all(|entity| !self.compiler.incomplete.contains(&entity.id))
    }

    pub fn list(&mut self, read: &options::Read, scan: bool) -> Checked<Operation> {
        let (schema, entities) = (&self.compiler.schema, self.entities_of_one_table(read)?);
        let first = entities[0];
        let table = schema.table_of(first);
        let (table_name, index_name) = (&table.name, &read.index);
        demand!(self, read.for_each.is_empty(), "`for_each` is for `get`", "remove it", near "for_each");
        demand!(self, read.limit <= MAX_LIMIT, "`limit` is too large", "a page holds up to {MAX_LIMIT} items", near "limit");
        demand!(self, !scan || (read.r#where.is_empty() && !read.descending), "a scan has no `where` and no order", "use `filter`, or a query", near "scan");
        let index = (!index_name.is_empty()).then(|| {
            let known = table.indexes.iter().map(|index| &index.name);
            let unknown = || {
                Issue::unknown(format!("table `{table_name}` has no index `{index_name}`"), index_name, known)
                    .near("index")
            };
            table.indexes.iter().position(|index| index.name == index_name).ok_or_else(unknown)
        });
        let index = index.transpose()?;
        let definition = index.map(|index| &table.indexes[index]);
        ensure!(definition.is_none_or(|index| index.vector.is_none()), "`{index_name}` is a vector index", "use `search`", near "index");
        demand!(self, !read.consistent || definition.is_none_or(|index| index.local), "a global index cannot be read consistently", "remove `consistent`, or read the table", near "consistent");

        let earlier = self.issues.len();
        let pattern = if scan { "scan" } else { "query" };
        let selections =
            Vec::from_iter(entities.iter().map(|entity| self.selection(entity, &entities, index, read, pattern)));
        if !scan && self.issues.len() == earlier && self.are_complete(&entities) {
            let keys = Vec::from_iter(entities.iter().map(|entity| entity.key_in(index)));
            let shape = |at: usize| Some(partition_shape(keys[at]?, &selections[at]));
            demand!(
                self,
                (1..selections.len()).all(|at| shape(at) == shape(0)),
                "the entities are not in the same partition",
                "one query reads one partition: give them the same partition template, shards and values",
                near "entity",
            );
            let former_shape = |at: usize| Some(partition_shape(keys[at]?.former()?, &selections[at]));
            let keeps_sort = |key: &&Key| key.former().is_none_or(|former| has_same_sort(key, former));
            demand!(
                self,
                (1..selections.len()).all(|at| former_shape(at) == former_shape(0))
                    && (keys.len() == 1 || keys.iter().flatten().all(keeps_sort)),
                "the entities of one query must move together, and keep their sort keys",
                "give each the same `partition` and `shards` in `formerly`, and no other `sort`",
                near "entity",
            );
        }
        let integer = |method: &mut Self, name| method.conventional(name, "an integer", is_integer);
        let segments = if scan { (integer(self, "segment"), integer(self, "total_segments")) } else { (None, None) };
        demand!(
            self,
            segments.0.is_some() == segments.1.is_some(),
            "`segment` and `total_segments` go together",
            "add the other to the request"
        );
        let lacks_some = |definition| {
            entities.iter().zip(&selections).any(|(entity, selection)| {
                let unneeded = self.unneeded(entity, selection, index);
                entity.unprojected(schema, definition).iter().any(|attribute| !unneeded.contains(attribute))
            })
        };
        let fetches = definition.is_some_and(lacks_some);
        Ok(Operation::List(Box::new(List {
            table: first.table,
            index,
            scan,
            selections,
            descending: read.descending,
            consistent: read.consistent,
            limit: Some(read.limit).filter(|limit| *limit > 0),
            fetches,
            page_size: integer(self, "page_size"),
            page_token: self.conventional("page_token", "a string", is_text),
            segments: segments.0.zip(segments.1),
        })))
    }

    /// `pattern` is the operation's name in the schema. A part that has an issue is left out.
    pub fn selection(
        &mut self,
        entity: &Entity,
        together: &[&Entity],
        index: Option<usize>,
        read: &options::Read,
        pattern: &str,
    ) -> Selection {
        let namespace = Namespace { item: Some(&entity.fields), ..self.namespace() };
        let filter = self.filter(namespace, &read.filter);
        let near_where = |issue: Issue| issue.near(if read.r#where.is_empty() { pattern } else { &read.r#where });
        let range = self.part(near_where, |method| {
            let key = method.key_to_read(entity, index, read, pattern)?;
            if pattern == "scan" {
                return Ok((Vec::new(), Predicate::TRUE));
            }
            let (inputs, mut terms) =
                (method.inputs(entity, None, "", "")?, method.terms(namespace, entity, together, &read.r#where)?);
            let partition = method.partition(&inputs, &mut terms, entity, key)?;
            let sort = method.sort(&inputs, terms, entity, key, &partition)?;
            Ok((partition, sort))
        });
        let (partition, sort) = range.unwrap_or((Vec::new(), Predicate::TRUE));
        Selection { entity: entity.id, partition, sort, filter }
    }

    fn key_to_read<'e>(
        &mut self,
        entity: &'e Entity,
        index: Option<usize>,
        read: &options::Read,
        pattern: &str,
    ) -> Checked<&'e Key> {
        if self.compiler.has_lost_key(entity, index) {
            return Err(already_reported());
        }
        let scan = pattern == "scan";
        let (name, index_name) = (&entity.name, &read.index);
        let not_indexed = || {
            Issue::new(format!("`{name}` has no key for index `{index_name}`"), "add an `index` to the entity")
                .near("index")
        };
        let key = entity.key_in(index).ok_or_else(not_indexed)?;
        // A partition of the table is one that a get could read too. Each item's own attribute says whose it is.
        let is_of_the_table = index.is_none_or(|index| self.compiler.schema.table_of(entity).indexes[index].local);
        if let (Tenancy::Owned(tenant), false) = (entity.tenancy, self.access.cross_tenant) {
            demand!(self, !scan, "a scan of `{name}` reads every tenant's items", "add `access: {{ cross_tenant: true scopes: \"...\" }}`, or use a query", near "scan");
            demand!(
                self,
                scan || key.partition_holds(tenant) || is_of_the_table,
                "this key of `{name}` has no tenant in its partition, so the {pattern} reads every tenant's items",
                "put `{{$tenant}}` in that partition template, or add `access: {{ cross_tenant: true scopes: \"...\" }}`",
                near pattern,
            );
        }
        // Being in an index, and the place in it, tell of the fields that the index is made from.
        let revealed = key
            .fields
            .iter()
            .fold(key.when.read_scopes(), |scopes: ScopeSet, field| scopes | entity.fields[*field].read_scopes);
        self.access.field_scopes = self.access.field_scopes | revealed;
        Ok(key)
    }

    fn partition(
        &mut self,
        inputs: &Inputs<'_>,
        terms: &mut Vec<Term>,
        entity: &Entity,
        key: &Key,
    ) -> Checked<Vec<Binding>> {
        let mut bindings: Vec<Binding> = Vec::new();
        for slot in key.partition_slots() {
            let Some(field) = slot.field.or(entity.shard.filter(|_| key.index.is_none())) else { continue };
            if bindings.iter().any(|binding| binding.field == field) {
                continue;
            }
            let name = &entity.fields[field].name;
            let caller = (entity.tenancy == Tenancy::Owned(field)).then_some(Binding { field, value: Expr::Tenant });
            let binding = self.equality(inputs, terms, field)?.or(caller);
            // Without its shard, a query reads them all.
            ensure!(
                binding.is_some() || slot.field.is_none(),
                "the method has no exact value for `{name}`, which is in the partition key",
                "add `{name}` to the request, or `{name} = ...` to `where`"
            );
            bindings.extend(binding);
        }
        Ok(bindings)
    }

    /// Equalities on a leading run of the sort fields, then any range on the next.
    fn sort(
        &mut self,
        inputs: &Inputs<'_>,
        mut terms: Vec<Term>,
        entity: &Entity,
        key: &Key,
        partition: &[Binding],
    ) -> Checked<Predicate> {
        let mut known: Vec<usize> = partition.iter().map(|binding| binding.field).collect();
        let mut served = Vec::new();
        for (slot, field) in
            key.sort.iter().flat_map(|template| &template.slots).filter_map(|slot| Some((slot, slot.field?)))
        {
            if known.contains(&field) {
                continue;
            }
            if let Some(Binding { value, .. }) = self.equality(inputs, &mut terms, field)? {
                known.push(field);
                served.push(Term::equal(field, value));
                continue;
            }
            let name = &slot.name;
            for term in terms.extract_if(.., |term| term.field == field) {
                let is_text = matches!(slot.form, Form::Text | Form::Escaped { .. } | Form::Hex | Form::Whole)
                    && slot.scalar.storage == Storage::Logical;
                ensure!(
                    if term.comparison.is_some() { slot.sorts() } else { is_text },
                    "the key does not keep `{name}` in order, so cannot serve this range",
                    "ranges need text, fixed-width integers, or times that sort; `|escaped` text needs `#` as its delimiter",
                );
                served.push(term);
            }
            break;
        }
        if let Some(term) = terms.first() {
            let message = format!("the key cannot serve this condition on `{}`", entity.fields[term.field].name);
            return refuse(
                message,
                "a key serves `=` on its partition fields and on a leading run of sort fields, then a range on the next; use `filter` for the rest",
            );
        }
        Ok(key_condition(entity, key, served))
    }
}

/// What a record must meet for its key to meet the terms.
pub(super) fn key_condition(entity: &Entity, key: &Key, terms: Vec<Term>) -> Predicate {
    let check = |Term { field, comparison, value }| {
        let fold = |expr| {
            if key.folds(field) && is_text(&entity.fields[field]) {
                Expr::Call(Function::Lower, Box::new(expr))
            } else {
                expr
            }
        };
        let value = match value {
            Expr::Tenant if !is_text(&entity.fields[field]) => Expr::Call(Function::ParseNumber, Box::new(value)),
            value => value,
        };
        let (left, right) = (fold(Expr::Field(top_level(&entity.fields, field))), fold(value));
        match comparison {
            Some(comparison) => Predicate::Compare(left, comparison, right),
            None => Predicate::BeginsWith(left, right),
        }
    };
    if terms.is_empty() { Predicate::TRUE } else { Predicate::And(terms.into_iter().map(check).collect()) }
}

/// All that decides which partitions a selection reads, in a form that can be compared.
fn partition_shape<'a>(key: &'a Key, selection: &'a Selection) -> impl PartialEq + use<'a> {
    let value =
        |field| selection.partition.iter().find(|binding| Some(binding.field) == field).map(|binding| &binding.value);
    let slots = key
        .partition_slots()
        .map(|slot| (&slot.form, slot.lower, slot.descending, &slot.suffix, &slot.scalar.storage, value(slot.field)));
    let prefixes = key.partition.iter().map(|template| &template.prefix);
    (Vec::from_iter(prefixes), Vec::from_iter(slots), key.shards.as_ref().map(|shards| shards.all()))
}
