//! Reads a data model as NoSQL Workbench exports it.

mod values;

use std::collections::HashSet;

use leadkey_store::{IndexDefinition, KeyAttribute, KeySchema, Kind, Projection, TableDefinition, Text, validate_item};
use serde::Deserialize;

use self::values::ModelItem;
use super::names::shown;
use super::{Facet, Sample};

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", expecting = "a NoSQL Workbench model, which is an object with `DataModel`")]
struct Model {
    data_model: Vec<Table>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Table {
    table_name: Text,
    key_attributes: Key,
    #[serde(default)]
    non_key_attributes: Vec<Attribute>,
    #[serde(default)]
    global_secondary_indexes: Vec<Index>,
    #[serde(default)]
    table_facets: Vec<ModelFacet>,
    #[serde(default)]
    table_data: Vec<ModelItem>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Key {
    partition_key: Attribute,
    sort_key: Option<Attribute>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Attribute {
    attribute_name: Text,
    attribute_type: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Index {
    index_name: Text,
    key_attributes: Key,
    projection: Option<ModelProjection>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ModelProjection {
    projection_type: ProjectionType,
    #[serde(default)]
    non_key_attributes: Vec<Text>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum ProjectionType {
    All,
    KeysOnly,
    Include,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ModelFacet {
    facet_name: String,
    #[serde(default)]
    key_attribute_alias: Aliases,
    #[serde(default)]
    non_key_attributes: Vec<Text>,
    #[serde(default)]
    table_data: Vec<ModelItem>,
}

#[derive(Deserialize, Default)]
#[serde(rename_all = "PascalCase", default)]
struct Aliases {
    partition_key_alias: String,
    sort_key_alias: String,
}

/// Each table of the model, with its sample items.
pub fn read(text: &str) -> Result<Vec<Sample>, String> {
    let model: Model =
        serde_json::from_str(text).map_err(|error| format!("not a model as NoSQL Workbench exports one: {error}"))?;
    let sample = |table: Table| {
        let name = shown(&table.table_name);
        table.sample().map_err(|problem| format!("table {name}: {problem}"))
    };
    model.data_model.into_iter().map(sample).collect()
}

impl Table {
    fn sample(self) -> Result<Sample, String> {
        let index = |index: Index| {
            let projection = match index.projection {
                Some(ModelProjection { projection_type: ProjectionType::Include, non_key_attributes }) => {
                    Projection::Include(non_key_attributes)
                }
                Some(ModelProjection { projection_type: ProjectionType::KeysOnly, .. }) => {
                    Projection::Include(Vec::new())
                }
                _ => Projection::All,
            };
            Ok(IndexDefinition {
                name: index.index_name,
                key: index.key_attributes.schema()?,
                local: false,
                projection,
                vector: None,
            })
        };
        let definition = TableDefinition {
            name: self.table_name,
            key: self.key_attributes.schema()?,
            indexes: self.global_secondary_indexes.into_iter().map(index).collect::<Result<_, String>>()?,
            ttl_attribute: None,
        };
        let attributes = self.non_key_attributes.into_iter().map(|it| Ok((it.attribute_name.clone(), it.kind()?)));
        let attributes = attributes.collect::<Result<_, String>>()?;

        // A model may list an item both with its table and with its facet.
        let (mut items, mut keys, mut mended) = (Vec::new(), HashSet::new(), 0);
        let mut add = |list: Vec<ModelItem>, place: &str| {
            let mut added = Vec::new();
            for (ModelItem { item, is_mended }, number) in list.into_iter().zip(1..) {
                validate_item(&definition, &item).map_err(|error| format!("item {number} of {place}: {error}"))?;
                if keys.insert(definition.key.of(&item)) {
                    added.push(items.len());
                    items.push(item);
                    mended += usize::from(is_mended);
                }
            }
            Ok::<_, String>(added)
        };
        let mut facets = Vec::new();
        for ModelFacet { facet_name: name, key_attribute_alias: aliases, non_key_attributes: attributes, table_data } in
            self.table_facets
        {
            let items = add(table_data, &format!("facet {}", shown(&name)))?;
            facets.push(Facet {
                name,
                aliases: [aliases.partition_key_alias, aliases.sort_key_alias],
                attributes,
                items,
            });
        }
        for at in add(self.table_data, "its data")? {
            let has = |facet: &&mut Facet| {
                items[at].iter().all(|(name, _)| definition.key.has(name) || facet.attributes.contains(name))
            };
            // An item that is listed only with its table is of a facet where just that one has its attributes.
            if let [only] = &mut Vec::from_iter(facets.iter_mut().filter(has))[..] {
                only.items.push(at);
            }
        }
        Ok(Sample { definition, items, attributes, facets, mended })
    }
}

impl Attribute {
    fn kind(&self) -> Result<Kind, String> {
        let (name, kind) = (shown(&self.attribute_name), shown(&self.attribute_type));
        Kind::named(&self.attribute_type)
            .ok_or_else(|| format!("attribute {name} has the type {kind}, which DynamoDB does not have"))
    }
}

impl Key {
    fn schema(self) -> Result<KeySchema, String> {
        let attribute = |attribute: Attribute| match attribute.kind()? {
            kind @ (Kind::S | Kind::N | Kind::B) => Ok(KeyAttribute { name: attribute.attribute_name, kind }),
            kind => {
                Err(format!("the key {} is of type {kind}, and a key is S, N or B", shown(&attribute.attribute_name)))
            }
        };
        Ok(KeySchema {
            partition: vec![attribute(self.partition_key)?],
            sort: self.sort_key.into_iter().map(attribute).collect::<Result<_, _>>()?,
        })
    }
}
