//! A CloudFormation template.

use leadkey_store::settings::{Throughput, Units};
use leadkey_store::{IndexDefinition, KeySchema, Vector};
use serde_json::{Map, Value, json};

use super::{Blueprint, key_roles, projection_parts};
use crate::{Error, Result};

pub fn cloudformation(tables: &[Blueprint]) -> Result<Value> {
    let resources = tables.iter().map(|table| {
        let (kind, own) =
            if table.is_replicated() { ("GlobalTable", replicated(table)) } else { ("Table", regional(table)) };
        let resource = json!({
            "Type": format!("AWS::DynamoDB::{kind}"),
            "DeletionPolicy": "Retain",
            "UpdateReplacePolicy": "Retain",
            "Properties": merged([shape(table), own]),
        });
        // CloudFormation has no way to escape it.
        if resource.to_string().contains("{{resolve:") {
            return Err(Error::DynamicReference(table.definition.name.clone()));
        }
        Ok((table.identifier(), resource))
    });
    Ok(pruned(json!({
        "AWSTemplateFormatVersion": "2010-09-09",
        "Description": "The tables of a Leadkey schema, from `leadkey table cloudformation`",
        "Resources": resources.collect::<Result<Map<_, _>>>()?,
    })))
}

/// What the two kinds of resource spell alike.
fn shape(table: &Blueprint) -> Value {
    let Blueprint { definition, settings, .. } = table;
    let attributes =
        table.attributes().into_iter().map(|(name, kind)| json!({"AttributeName": name, "AttributeType": kind}));
    let vector_indexes = definition.indexes.iter().filter_map(|it| Some(vector_index(it, it.vector.as_ref()?)));
    json!({
        "TableName": definition.name,
        "BillingMode": table.billing_mode(),
        "AttributeDefinitions": Vec::from_iter(attributes),
        "KeySchema": key_schema(&definition.key),
        "LocalSecondaryIndexes": Vec::from_iter(definition.indexes.iter().filter(|it| it.local).map(index)),
        "VectorIndexes": Vec::from_iter(vector_indexes),
        "TimeToLiveSpecification": definition.ttl_attribute.as_ref().map(|name| json!({"AttributeName": name, "Enabled": true})),
        "StreamSpecification": {"StreamViewType": settings.stream},
    })
}

fn regional(table: &Blueprint) -> Value {
    let throughput = |Throughput { provisioned, maximum, warm: units }| {
        json!({
            "ProvisionedThroughput": provisioned.map(|it| json!({"ReadCapacityUnits": it.read, "WriteCapacityUnits": it.write})),
            "OnDemandThroughput": {"MaxReadRequestUnits": if_set(maximum.read), "MaxWriteRequestUnits": if_set(maximum.write)},
            "WarmThroughput": warm(units),
        })
    };
    let key =
        table.settings.kms_key.as_ref().map(|key| json!({"SSEEnabled": true, "SSEType": "KMS", "KMSMasterKeyId": key}));
    let rest = json!({"GlobalSecondaryIndexes": global_indexes(table, index, throughput), "SSESpecification": key});
    merged([throughput(table.settings.throughput), in_each_region(table), rest])
}

fn replicated(table: &Blueprint) -> Value {
    let Blueprint { settings, home, replication, .. } = table;
    let writes = |it: Throughput| json!({"WriteOnDemandThroughputSettings": {"MaxWriteRequestUnits": if_set(it.maximum.write)}, "WarmThroughput": warm(it.warm)});
    let reads =
        |it: Throughput| json!({"ReadOnDemandThroughputSettings": {"MaxReadRequestUnits": if_set(it.maximum.read)}});
    let others = replication.replicas.iter().map(|(region, key)| (Some(region.as_str()), key));
    let replicas = [(home.as_deref(), &settings.kms_key)].into_iter().chain(others).map(|(region, key)| {
        let indexes = global_indexes(table, |index| json!({"IndexName": index.name}), reads);
        let own =
            json!({"Region": region, "SSESpecification": {"KMSMasterKeyId": key}, "GlobalSecondaryIndexes": indexes});
        merged([own, reads(settings.throughput), in_each_region(table)])
    });
    let rest = json!({
        "GlobalSecondaryIndexes": global_indexes(table, index, writes),
        "SSESpecification": settings.kms_key.as_ref().map(|_| json!({"SSEEnabled": true, "SSEType": "KMS"})),
        "Replicas": Vec::from_iter(replicas),
        "MultiRegionConsistency": replication.strongly_consistent.then_some("STRONG"),
        "GlobalTableWitnesses": Vec::from_iter(replication.witness.iter().map(|region| json!({"Region": region}))),
    });
    merged([writes(settings.throughput), rest])
}

fn in_each_region(table: &Blueprint) -> Value {
    let days = table.recovery_days();
    json!({
        "TableClass": table.settings.class.name(),
        "DeletionProtectionEnabled": table.settings.deletion_protection,
        "PointInTimeRecoverySpecification": {"PointInTimeRecoveryEnabled": days.is_some(), "RecoveryPeriodInDays": days},
    })
}

fn global_indexes(
    table: &Blueprint,
    shape: fn(&IndexDefinition) -> Value,
    throughput: impl Fn(Throughput) -> Value,
) -> Value {
    let global = table.definition.indexes.iter().filter(|index| index.is_global());
    global.map(|index| merged([shape(index), throughput(table.settings.throughput_of(Some(&index.name)))])).collect()
}

fn index(index: &IndexDefinition) -> Value {
    json!({"IndexName": index.name, "KeySchema": key_schema(&index.key), "Projection": projection(index)})
}

fn vector_index(index: &IndexDefinition, vector: &Vector) -> Value {
    let elements = key_roles(&index.key).chain(vector.filters.iter().map(|filter| (&filter.name, "INLINE_FILTER")));
    let elements = elements.map(|(name, role)| json!({"AttributeName": name, "SearchSchemaElementType": role}));
    json!({
        "IndexName": index.name,
        "VectorAttribute": {"AttributeName": vector.attribute},
        "Dimensions": vector.dimensions,
        "DistanceFunction": vector.distance.name(),
        "SearchSchema": Vec::from_iter(elements),
        "Projection": projection(index),
    })
}

fn key_schema(key: &KeySchema) -> Value {
    key_roles(key).map(|(name, role)| json!({"AttributeName": name, "KeyType": role})).collect()
}

fn projection(index: &IndexDefinition) -> Value {
    let (kind, names) = projection_parts(&index.projection);
    json!({"ProjectionType": kind, "NonKeyAttributes": names})
}

fn warm(units: Units) -> Value {
    json!({"ReadUnitsPerSecond": if_set(units.read), "WriteUnitsPerSecond": if_set(units.write)})
}

fn if_set(units: u32) -> Option<u32> {
    (units > 0).then_some(units)
}

fn merged(objects: impl IntoIterator<Item = Value>) -> Value {
    objects
        .into_iter()
        .flat_map(|object| if let Value::Object(members) = object { members } else { Map::new() })
        .collect()
}

/// Without the members that are null or empty, which stand for what is not set.
fn pruned(value: Value) -> Value {
    let is_set = |value: &Value| !value.is_null() && *value != json!({}) && *value != json!([]);
    match value {
        Value::Array(elements) => elements.into_iter().map(pruned).collect(),
        Value::Object(members) => {
            members.into_iter().map(|(name, it)| (name, pruned(it))).filter(|(_, it)| is_set(it)).collect()
        }
        scalar => scalar,
    }
}
