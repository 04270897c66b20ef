//! The actions of `table plan` and `apply`, `load`, `export`, `audit`, `backfill` and `tenant`.

use super::{Allowed, Iam};

pub(super) const SETTINGS: &[&str] =
    &["CreateTable", "DescribeTable", "UpdateTable", "DescribeContinuousBackups", "UpdateContinuousBackups"];
/// What AWS asks of whoever adds a replica, in the replica's Region.
const REPLICATION: &[&str] =
    &["CreateTableReplica", "Query", "Scan", "GetItem", "PutItem", "UpdateItem", "DeleteItem", "BatchWriteItem"];

impl Iam<'_> {
    pub(super) fn allow_commands(&self, allowed: &mut Allowed) {
        for table in self.schema.table_definitions() {
            let (name, arn) = (&table.name, || self.table(&table.name));
            allowed.dynamodb(SETTINGS, arn());
            allowed.dynamodb(&["DescribeTimeToLive", "Scan", "BatchWriteItem", "DeleteItem"], arn());
            // AWS asks for this, and for a witness, in every Region of the table.
            let expiry = Vec::from_iter(table.ttl_attribute.as_ref().map(|_| "UpdateTimeToLive"));
            allowed.dynamodb(&expiry, arn());
            if !table.indexes.is_empty() {
                allowed.dynamodb(&["UpdateItem"], arn());
            }
            let replication = self.provision.of_table(name).replication(self.region);
            for (region, _) in &replication.replicas {
                allowed.dynamodb(&[SETTINGS, REPLICATION, &expiry].concat(), self.table_in(region, name));
            }
            if let Some(witness) = &replication.witness {
                let others = replication.replicas.iter().map(|(region, _)| region).chain([witness]);
                for table in others.map(|region| self.table_in(region, name)).chain([arn()]) {
                    allowed.dynamodb(&["CreateGlobalTableWitness"], table);
                }
            }
        }
        for entity in self.schema.entities.iter().filter(|entity| entity.former_parts().next().is_some()) {
            let moves = entity.key.formerly.as_ref().map(|_| "PutItem");
            let actions = Vec::from_iter(moves.into_iter().chain(["UpdateItem"]));
            allowed.dynamodb(&actions, self.table(&self.schema.table_of(entity).name));
        }
        for table in &self.schema.tables {
            let arn = || self.table(&table.definition.name);
            match &table.uniques {
                Some(uniques) => {
                    allowed.dynamodb(&["GetItem", "BatchGetItem", "ConditionCheckItem"], arn());
                    allowed.dynamodb(&["GetItem", "BatchGetItem", "PutItem"], self.table(uniques));
                }
                // `tenant` looks for the markers of an earlier schema.
                None => {
                    allowed.dynamodb(&["DescribeTable", "DescribeTimeToLive", "Scan", "DeleteItem"], arn() + "_uniques")
                }
            }
        }
    }
}
