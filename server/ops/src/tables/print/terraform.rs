//! Resources for version 6 of Terraform's AWS provider.

use leadkey_store::IndexDefinition;
use leadkey_store::settings::{Throughput, Units};

use super::blueprint::Existing;
use super::hcl::{Block, quoted};
use super::{Blueprint, key_roles, projection_parts};

const HEADING: &str =
    "# The tables of a Leadkey schema, from `leadkey table terraform`. For the AWS provider 6.46 or later.\n";

/// A table is the same resource whatever it has, since Terraform destroys one that is no longer printed.
pub fn terraform(tables: &[Blueprint]) -> String {
    let mut text = HEADING.to_owned();
    for table in tables {
        text += "\n";
        for index in table.definition.indexes.iter().filter(|index| index.vector.is_some()) {
            text += &format!("# The provider has no vector indexes: `leadkey table apply` adds `{}`.\n", index.name);
        }
        text += &dynamodb_table(&table.without_vector_indexes()).to_string();
    }
    text
}

fn resource(table: &Blueprint) -> Block {
    let deployed = table.definition.name.as_str();
    let is_label = !deployed.contains('.') && deployed.starts_with(|first: char| first.is_ascii_alphabetic());
    let label = if is_label { deployed.into() } else { table.identifier() };
    let block = Block::new(format!("resource \"aws_dynamodb_table\" \"{label}\"")).text("name", deployed);
    block.text("region", if table.is_replicated() { table.home.as_deref() } else { None })
}

fn dynamodb_table(table: &Blueprint) -> Block {
    let Blueprint { definition, settings, replication, .. } = table;
    let attribute = |(name, kind): (&leadkey_store::Text, &str)| {
        Block::new("attribute").text("name", name.as_str()).text("type", kind)
    };
    let ttl = definition.ttl_attribute.as_deref().map(|name| enabled("ttl", true).text("attribute_name", name));
    let days = table.recovery_days();
    let key = settings.kms_key.as_deref().map(|key| enabled("server_side_encryption", true).text("kms_key_arn", key));
    let replicas = replication.replicas.iter().map(|(region, key)| {
        (Block::new("replica").text("region_name", region.as_str()).text("kms_key_arn", key.as_deref()))
            .text("consistency_mode", replication.strongly_consistent.then_some("STRONG"))
            .set("deletion_protection_enabled", Some(settings.deletion_protection))
            .set("point_in_time_recovery", Some(days.is_some()))
    });
    let block = resource(table)
        .text("hash_key", definition.partition_attribute())
        .text("range_key", definition.key.sort.first().map(|key| key.name.as_str()))
        .text("billing_mode", table.billing_mode())
        .text("table_class", settings.class.name())
        .set("deletion_protection_enabled", Some(settings.deletion_protection))
        .set("stream_enabled", settings.stream.as_ref().map(|_| true))
        .text("stream_view_type", settings.stream.as_deref())
        .with(table.attributes().into_iter().map(attribute))
        .with(definition.indexes.iter().map(|it| index(table, it)));
    (with_throughput(block, settings.throughput).with(ttl))
        .with([enabled("point_in_time_recovery", days.is_some()).set("recovery_period_in_days", days)])
        .with(key.into_iter().chain(replicas))
        .with([Block::new("global_table_witness").text("region_name", replication.witness.as_deref())])
        .with(table.existing.as_ref().map(lifecycle))
}

/// Terraform removes the tags that a resource does not list, and would undo what auto scaling does.
fn lifecycle(existing: &Existing) -> Block {
    let ignored = if existing.has_unmanaged_units { "[tags, read_capacity, write_capacity]" } else { "[tags]" };
    Block::new("lifecycle").set("ignore_changes", Some(ignored))
}

fn index(table: &Blueprint, index: &IndexDefinition) -> Block {
    let (kind, names) = projection_parts(&index.projection);
    let names = names.map(|names| format!("[{}]", Vec::from_iter(names.iter().map(|name| quoted(name))).join(", ")));
    let block = Block::new(if index.local { "local_secondary_index" } else { "global_secondary_index" });
    let block = block.text("name", index.name.as_str()).text("projection_type", kind).set("non_key_attributes", names);
    if index.local {
        return block.text("range_key", index.key.sort.first().map(|key| key.name.as_str()));
    }
    let key = key_roles(&index.key)
        .map(|(name, role)| Block::new("key_schema").text("attribute_name", name.as_str()).text("key_type", role));
    with_throughput(block.with(key), table.settings.throughput_of(Some(&index.name)))
}

fn with_throughput(block: Block, Throughput { provisioned, maximum, warm }: Throughput) -> Block {
    let with_units = |block: Block, [read, write]: [&'static str; 2], units: Units| {
        block.set(read, (units.read > 0).then_some(units.read)).set(write, (units.write > 0).then_some(units.write))
    };
    with_units(block, ["read_capacity", "write_capacity"], provisioned.unwrap_or_default()).with([
        with_units(Block::new("on_demand_throughput"), ["max_read_request_units", "max_write_request_units"], maximum),
        with_units(Block::new("warm_throughput"), ["read_units_per_second", "write_units_per_second"], warm),
    ])
}

fn enabled(block: &str, is_on: bool) -> Block {
    Block::new(block).set("enabled", Some(is_on))
}
