//! Entities, and the rules that keep their items apart and their fields readable.

use std::collections::HashSet;

use leadkey_store::{Kind, TableDefinition, Text, Value};
use prost_reflect::MessageDescriptor;

use super::messages::{Purpose, UNSTORED};
use super::{Compiler, already_reported, ensure, site_of};
use crate::expr::Predicate;
use crate::problem::{Checked, Issue, refuse};
use crate::types::{Empty, Field, IdFormat, MessageId, Proto, Role, Scalar, ScopeSet, Type};
use crate::{Entity, EntityId, Key, Part, Schema, Tenancy, options};

/// Each is compared with every other of its table.
const MAX_ENTITIES: usize = 1000;

impl Compiler {
    pub(super) fn add_entities(&mut self) {
        let declared = |message: MessageDescriptor| {
            Some((options::read::<options::OnMessage>(message.options()).entity?, message))
        };
        let own = self.schema.pool.all_messages().filter(|message| !message.package_name().starts_with("google."));
        let entities: Vec<_> = own.filter_map(declared).collect();
        if let Some((_, surplus)) = entities.get(MAX_ENTITIES) {
            let message = format!("the schema has more than {MAX_ENTITIES} entities");
            self.report(&site_of(surplus), Issue::new(message, "serve some of them from another sidecar"));
            self.entity_ids.extend(entities.iter().map(|(_, descriptor)| (descriptor.full_name().into(), None)));
            return;
        }
        let mut sites = Vec::new();
        for (declared, descriptor) in entities {
            let message = self.message(&descriptor, Purpose::Stored);
            let entity = self.entity(&descriptor, &declared, message);
            let entity = self.checked(&site_of(&descriptor), entity);
            self.entity_ids.insert(descriptor.full_name().into(), entity.as_ref().map(|entity| entity.id));
            sites.extend(entity.is_some().then(|| site_of(&descriptor)));
            self.schema.entities.extend(entity);
        }
        self.settle_key_kinds();
        self.keep_key_times_exact();
        for (at, site) in sites.iter().enumerate() {
            if self.incomplete.contains(&EntityId(at)) {
                continue;
            }
            let checked = self.find_rivals(EntityId(at));
            self.checked(site, checked);
            self.checked(site, self.check_attributes(&self.schema.entities[at]));
            self.checked(site, self.check_large_fields(&self.schema.entities[at]));
            for part in Vec::from_iter(self.schema.entities[at].former_parts()) {
                let checked = match part {
                    Part::Key(index) => self.check_former_key(&self.schema.entities[at], index),
                    Part::Field(field) => self.check_former_field(&self.schema.entities[at], field),
                };
                self.checked(site, checked);
            }
        }
    }

    /// A request that holds an entity must name a key as exactly as one with loose fields does. An entity that is also
    /// stored inside another is left alone, or the finer time would be stored there.
    fn keep_key_times_exact(&mut self) {
        let Schema { entities, messages, .. } = &mut self.schema;
        let fields = entities.iter().flat_map(|entity| &entity.fields);
        let inside = fields.flat_map(|field| messages.fields_inside(&field.ty).into_iter().chain([field]));
        let nested = HashSet::<MessageId>::from_iter(inside.filter_map(|field| field.ty.message()));
        for entity in entities.iter().filter(|entity| !nested.contains(&entity.message)) {
            for at in &entity.key.spellings.finer_fields {
                if let Type::Scalar(scalar) = &mut messages.0[entity.message.0].fields[*at].ty {
                    scalar.is_exact = true;
                }
            }
        }
    }

    pub(super) fn table_named(&self, name: &str) -> Checked<usize> {
        let names = || self.schema.tables.iter().map(|table| table.definition.name.as_str());
        match (name, self.schema.tables.len()) {
            (_, 0) => refuse(
                "the schema declares no table",
                "add `option (leadkey.v1.table) = { name: \"app\" partition_key: \"PK\" sort_key: \"SK\" };`",
            ),
            ("", 1) => Ok(0),
            ("", _) => {
                Err(Issue::unknown("the schema has several tables, so the entity must name its `table`", "", names()))
            }
            _ => names()
                .position(|table| table == name)
                .ok_or_else(|| Issue::unknown(format!("there is no table `{name}`"), name, names()).near("table:")),
        }
    }

    /// An entity by its full name, or by the end of it, looking in `package` first.
    pub(super) fn entity_named(&self, name: &str, package: &str) -> Checked<EntityId> {
        let name = name.trim_start_matches('.');
        let exact = self.entity_ids.get(&format!("{package}.{name}")).or_else(|| self.entity_ids.get(name));
        let by_suffix =
            self.entity_ids.iter().filter(|(full, _)| full.ends_with(&format!(".{name}"))).map(|(_, id)| id);
        match exact.map_or_else(|| by_suffix.collect(), |id| vec![id])[..] {
            [id] => id.ok_or_else(already_reported),
            [] => {
                let mut known: Vec<_> = self.entity_ids.keys().filter_map(|full| full.rsplit('.').next()).collect();
                known.sort_unstable();
                Err(Issue::unknown(format!("there is no entity `{name}`"), name, known))
            }
            _ => refuse(format!("several entities are named `{name}`"), "give its package too"),
        }
        .map_err(|issue| issue.near(&format!("\"{name}\"")))
    }

    fn entity(
        &mut self,
        descriptor: &MessageDescriptor,
        declared: &options::Entity,
        message: MessageId,
    ) -> Checked<Entity> {
        let (name, site) = (descriptor.name(), site_of(descriptor));
        let table = self.table_named(&declared.table)?;
        let mut fields = self.schema.messages[message].fields.clone();
        let mut templates =
            declared.index.iter().chain(&declared.key).flat_map(|key| key.partition.iter().chain(&key.sort));
        if templates.any(|template| template.contains("$tenant"))
            && fields.iter().all(|field| field.role != Role::Tenant)
        {
            fields.push(tenant_in_key());
        }
        let definition = &self.schema.tables[table].definition;
        for field in &mut fields {
            let mut index_keys = definition.indexes.iter().flat_map(|index| index.key.names());
            field.is_verbatim = field.large.is_some()
                || definition.key.has(&field.attribute)
                || index_keys.any(|name| *name == field.attribute);
            field.holds_json =
                field.as_json || self.schema.messages.fields_inside(&field.ty).iter().any(|it| it.as_json);
        }
        let key = match &declared.key {
            Some(declared) => self.key(declared, table, &fields, None),
            None => {
                refuse(format!("`{name}` has no key"), "add `key: { partition: \"T#{$tenant}#...\" sort: \"...\" }`")
            }
        };
        let (key, mut indexes) = (self.checked(&site, key), Vec::new());
        // An index key may take templates and shards from the table key.
        for index in declared.index.iter().filter(|_| key.is_some()) {
            let built = self.key(index, table, &fields, key.as_ref());
            indexes.extend(self.checked(&site, built));
        }
        let has_all_keys = key.is_some() && indexes.len() == declared.index.len();
        let unique =
            declared.unique.iter().filter_map(|name| self.checked(&site, unique_field(name, &fields))).collect();
        let id = EntityId(self.schema.entities.len());
        let mut with_role = |role| {
            self.checked(&site, check_role_is_single(&fields, role));
            fields.iter().position(|field| field.role == role)
        };
        let mut entity = Entity {
            id,
            name: name.into(),
            descriptor: descriptor.clone(),
            message,
            table,
            marker: declared
                .marker
                .iter()
                .map(|(attribute, value)| (attribute.into(), Value::S(value.into())))
                .collect(),
            tenancy: with_role(Role::Tenant).map_or(Tenancy::Shared, Tenancy::Owned),
            unique,
            etag: with_role(Role::Etag),
            version: with_role(Role::Version),
            expire_time: with_role(Role::ExpireTime),
            delete_time: with_role(Role::DeleteTime),
            shard: with_role(Role::Shard),
            no_version: None,
            rivals: Vec::new(),
            yields_to_a_marker: false,
            held_back: Default::default(),
            fields,
            key: key.unwrap_or_else(no_key),
            indexes,
        };
        entity.unique.sort_unstable();
        entity.unique.dedup();
        let fitted = self.fit_vector_indexes(&mut entity);
        let is_fitted = self.checked(&site, fitted).is_some();
        settle_keys(&mut entity);
        let has_owner =
            !entity.key.partition.is_empty() && self.checked(&site, check_tenancy(&entity, declared.shared)).is_some();
        self.checked(&site, check_shared_attributes(&entity));
        for (at, field) in entity.fields.iter().enumerate().filter(|_| has_all_keys) {
            self.checked(&site, check_key_field(&entity, at).map_err(|issue| issue.near(&format!("{} =", field.name))));
        }
        if !(has_all_keys && is_fitted && has_owner) {
            self.incomplete.insert(entity.id);
        }
        self.checked(&site, self.check_markers_apart(&entity));
        if !entity.unique.is_empty() {
            let table = &mut self.schema.tables[table];
            table.uniques = Some(format!("{}_uniques", table.definition.name).into());
        }
        Ok(entity)
    }

    /// A unique marker names its entity by the short name.
    fn check_markers_apart(&self, entity: &Entity) -> Checked<()> {
        let name = &entity.name;
        let is_namesake =
            |other: &Entity| other.table == entity.table && other.name == name && !other.unique.is_empty();
        ensure!(
            entity.unique.is_empty() || !self.schema.entities.iter().any(is_namesake),
            "two entities named `{name}` have unique fields in one table, and would take each other's values",
            "rename one",
            near "unique",
        );
        Ok(())
    }

    /// Whether the entity lacks its key in the table, or in this index, for a problem that is already reported.
    pub(super) fn has_lost_key(&self, entity: &Entity, index: Option<usize>) -> bool {
        self.incomplete.contains(&entity.id) && (entity.key.partition.is_empty() || entity.key_in(index).is_none())
    }

    /// No two things may be stored in one attribute.
    fn check_attributes(&self, entity: &Entity) -> Checked<()> {
        let table: &TableDefinition = self.schema.table_of(entity);
        for (marker, _) in &entity.marker {
            let templates = || entity.indexes.iter().chain([&entity.key]).flat_map(Key::templates);
            let is_taken = entity.fields.iter().any(|field| field.attribute == marker)
                || templates().any(|template| template.attribute == marker && !template.slots.is_empty());
            ensure!(!marker.is_empty() && !is_taken, "the marker `{marker}` is also a field's or a key's attribute", "rename one", near "marker");
        }
        for (at, field) in entity.fields.iter().enumerate() {
            let Field { name, attribute, .. } = field;
            let near = &format!("{name} =");
            let mut nested = self.schema.messages.fields_inside(&field.ty).into_iter();
            ensure!(!nested.clone().any(|field| field.key_only), "`{name}` stores an entity that has `key_only` fields", "nested, it has no keys: use a plain message", near near);
            ensure!(!nested.any(|field| field.formerly.is_some()), "`{name}` stores an entity that has fields with `formerly`", "nested, they would not be converted: use a plain message", near near);
            for template in entity.key.templates().filter(|template| template.attribute == attribute) {
                ensure!(
                    template.whole().is_some_and(|slot| slot.field == Some(at)),
                    "`{name}` is stored in the key attribute `{attribute}`, which its template fills with other text",
                    "make the field `key_only`, or give it another `attribute`",
                    near near,
                );
            }
            let key_kind = table
                .indexes
                .iter()
                .flat_map(|index| index.key.attributes())
                .find(|key| key.name == attribute)
                .map(|key| key.kind);
            let kind = key_kind.unwrap_or(Kind::S);
            ensure!(
                key_kind.is_none() || field.ty.kind() == key_kind,
                "`{name}` is stored in `{attribute}`, an index key of type {kind}",
                "declare the index on this entity with the template `{{{name}}}`, or give the field another `attribute`",
                near near,
            );
        }
        Ok(())
    }
}

fn settle_keys(entity: &mut Entity) {
    let folded_tenant = match entity.tenancy {
        Tenancy::Owned(tenant) if entity.fields[tenant].key_only && entity.key.folds(tenant) => Some(tenant),
        _ => None,
    };
    let settle = |key: &mut Key| {
        if folded_tenant.is_some() && key.index.is_none() {
            let slots = key.partition.iter_mut().chain(&mut key.sort).flat_map(|it| &mut it.slots);
            slots.for_each(|slot| slot.refuses_capitals = slot.field == folded_tenant);
        }
        key.find_spellings();
    };
    for key in entity.indexes.iter_mut().chain([&mut entity.key]) {
        settle(key);
        key.formerly.iter_mut().for_each(|former| settle(&mut former.form));
    }
}

fn no_key() -> Key {
    Key {
        index: None,
        partition: Vec::new(),
        sort: Vec::new(),
        when: Predicate::TRUE,
        shards: None,
        fields: Vec::new(),
        formerly: None,
        is_former: false,
        spellings: Default::default(),
    }
}

/// Lets `{$tenant}` be handled as any other key field.
fn tenant_in_key() -> Field {
    Field {
        name: Text::const_new("$tenant"),
        number: 0,
        attribute: format!("{UNSTORED}$tenant").into(),
        ty: Type::Scalar(Scalar::plain(Proto::String)),
        presence: false,
        oneof: None,
        role: Role::Tenant,
        key_only: true,
        immutable: false,
        redacted: false,
        read_scopes: ScopeSet::NONE,
        write_scopes: ScopeSet::NONE,
        write_scopes_implied: false,
        may_repeat: false,
        large: None,
        empty: Empty::Omit,
        id_format: IdFormat::Ulid,
        as_json: false,
        holds_json: false,
        is_verbatim: false,
        formerly: None,
    }
}

fn check_role_is_single(fields: &[Field], role: Role) -> Checked<()> {
    let mut names = fields.iter().filter(|field| field.role == role).map(|field| &field.name);
    let Some((first, second)) = names.next().zip(names.next()) else { return Ok(()) };
    Err(Issue::new(format!("`{first}` and `{second}` have the same role"), "keep it on one")
        .near(&format!("{second} =")))
}

fn unique_field(name: &str, fields: &[Field]) -> Checked<usize> {
    let known = fields.iter().map(|field| &field.name);
    let at = fields.iter().position(|field| field.name == name);
    let at = at.ok_or_else(|| {
        Issue::unknown(format!("the entity has no field `{name}` to keep unique"), name, known).near("unique")
    })?;
    let field = &fields[at];
    let fits = field.scalar().is_some() && matches!(field.role, Role::Unspecified | Role::GeneratedId);
    ensure!(fits, "`{name}` cannot be unique", "a unique field holds one value that callers set", near "unique");
    Ok(at)
}

fn check_tenancy(entity: &Entity, shared: bool) -> Checked<()> {
    let name = &entity.name;
    match entity.tenancy {
        Tenancy::Shared => ensure!(
            shared,
            "`{name}` belongs to no tenant",
            "put `{{$tenant}}` in its partition key, give it a TENANT field, or declare it `shared: true`",
        ),
        Tenancy::Owned(field) => {
            ensure!(!shared, "`{name}` is `shared` and has a tenant too", "keep one", near "shared");
            ensure!(
                entity.key.partition_holds(field) || !entity.fields[field].key_only,
                "`{name}` has the tenant neither in its partition key nor in an attribute",
                "put `{{$tenant}}` in the table's partition template, or add a stored TENANT field",
            );
        }
    }
    Ok(())
}

/// Keys may share an attribute only if they would fill it alike.
fn check_shared_attributes(entity: &Entity) -> Checked<()> {
    let keys: Vec<&Key> = [&entity.key].into_iter().chain(&entity.indexes).collect();
    for (key, earlier) in
        keys.iter().enumerate().flat_map(|(at, key)| keys[..at].iter().map(move |earlier| (key, earlier)))
    {
        ensure!(key.index != earlier.index, "the entity has two keys for one index", "an item has one place in an index", near "index");
        for template in key.templates() {
            let Some(other) = earlier.templates().find(|other| other.attribute == template.attribute) else { continue };
            let (attribute, source, first) = (&template.attribute, &template.source, &other.source);
            let is_sharded = template.slots.iter().any(|slot| slot.field.is_none());
            ensure!(
                source == first && (!is_sharded || key.shards == earlier.shards),
                "`{attribute}` is `{first}` in one key and `{source}` in another, or they shard it differently",
                "one attribute holds one value: use the same template",
                near source,
            );
        }
    }
    Ok(())
}

fn check_key_field(entity: &Entity, at: usize) -> Checked<()> {
    let field = &entity.fields[at];
    let name = &field.name;
    if field.role == Role::Shard {
        let is_random = entity.key.shards.as_ref().is_some_and(|shards| shards.by.is_none());
        ensure!(
            is_random,
            "`{name}` is the SHARD, but the table key has no random shard",
            "add `{{$shard}}` and `shards` without `by`, or remove the role"
        );
        return Ok(());
    }
    if entity.key.fields.contains(&at) {
        let changes =
            matches!(field.role, Role::Etag | Role::Version | Role::UpdateTime | Role::ExpireTime | Role::DeleteTime);
        ensure!(!changes, "`{name}` changes, and the table key never does", "take it out of the table key");
        ensure!(
            (field.read_scopes | field.write_scopes) == ScopeSet::NONE,
            "`{name}` is in the table key, which every caller gives and sees",
            "put the scopes on the methods instead",
        );
    }
    let keeps = |key: &Key| {
        key.when.conjuncts().is_empty() && key.slots().any(|slot| slot.field == Some(at) && slot.reads_back())
    };
    ensure!(
        !field.key_only || field.role == Role::Tenant || entity.indexes.iter().chain([&entity.key]).any(keeps),
        "`{name}` is `key_only`, but no key always holds its value",
        "put it, without `|lower`, in the table key or in an index key that has no `when`; or store it as an attribute",
    );
    Ok(())
}
