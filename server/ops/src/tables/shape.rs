//! Where a deployed table's keys, indexes and TTL disagree with the schema in a way that no addition mends.

use leadkey_store::{IndexDefinition, KeyAttribute, KeySchema, Projection, TableDefinition};

/// A deployed table may have more than the schema names: other indexes, wider projections, a TTL attribute.
pub fn differences(wanted: &TableDefinition, deployed: &TableDefinition) -> Vec<String> {
    let mut found = Vec::from_iter(key_difference(&wanted.key, &deployed.key));
    for index in &wanted.indexes {
        let difference = match deployed.index(&index.name) {
            Some(existing) => index_difference(index, existing, deployed),
            None if index.local => Some("it is missing, and a local index can only be created with its table".into()),
            None => index.typed_attributes().find_map(|wanted| {
                let KeyAttribute { name, kind } =
                    deployed.typed_attributes().find(|held| held.name == wanted.name && held.kind != wanted.kind)?;
                Some(format!("it has `{name}` as {}, which another key of the table has as {kind}", wanted.kind))
            }),
        };
        found.extend(difference.map(|difference| format!("index `{}`: {difference}", index.name)));
    }
    if let (Some(wanted), Some(deployed)) = (&wanted.ttl_attribute, &deployed.ttl_attribute)
        && wanted != deployed
    {
        found.push(format!("its TTL attribute is `{deployed}`, but the schema has `{wanted}`"));
    }
    found
}

pub fn index_difference(
    wanted: &IndexDefinition,
    existing: &IndexDefinition,
    table: &TableDefinition,
) -> Option<String> {
    let scope = |index: &IndexDefinition| if index.local { "local" } else { "global" };
    if wanted.local != existing.local {
        return Some(format!("it is {}, but the schema has it {}", scope(existing), scope(wanted)));
    }
    if wanted.vector != existing.vector {
        return Some("its vector attribute, dimensions, distance or filters are not the schema's".into());
    }
    key_difference(&wanted.key, &existing.key).or_else(|| match &wanted.projection {
        Projection::All => (existing.projection != Projection::All)
            .then(|| "it projects only some attributes; declare them with `include` or `keys_only`".into()),
        Projection::Include(names) => (names.iter().find(|name| !table.projects(existing, name)))
            .map(|name| format!("it does not project `{name}`, which the schema includes")),
    })
}

pub fn key_difference(wanted: &KeySchema, deployed: &KeySchema) -> Option<String> {
    let list = |attributes: &[KeyAttribute]| match attributes {
        [] => "none".into(),
        _ => Vec::from_iter(attributes.iter().map(|each| format!("`{}` ({})", each.name, each.kind))).join(", "),
    };
    let show = |key: &KeySchema| format!("partition {} and sort {}", list(&key.partition), list(&key.sort));
    (wanted != deployed).then(|| format!("its key is {}, but the schema has {}", show(deployed), show(wanted)))
}
