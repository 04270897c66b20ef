//! The actions on the control table, confined to the records of this deployment's tables.

use leadkey_schema::CONTROL_TABLE;
use serde_json::{Value, json};

use super::commands::SETTINGS;
use super::{Allowed, Iam, Role};

impl Iam<'_> {
    /// Gives the statements that have a condition.
    pub(super) fn allow_control(&self, role: Role, allowed: &mut Allowed) -> Vec<Value> {
        if role == Role::Tenant {
            return Vec::new();
        }
        let region = self.control_region.or(self.region).unwrap_or("*");
        let control = self.table_in(region, CONTROL_TABLE);
        let declared = || self.schema.tables.iter().map(|table| &table.definition.name);
        let shared = || declared().filter(|table| !self.names.is_per_tenant(table));
        // A table with replicas is known by its id in the control table's Region.
        shared().for_each(|table| allowed.dynamodb(&["DescribeTable"], self.table_in(region, table)));

        let on_records = |actions: &[&str], partitions: &[&str]| {
            let of_table = |table| partitions.iter().map(move |kind| format!("{kind}#{}#*", self.names.pattern(table)));
            let keys = Vec::from_iter(declared().flat_map(|table| of_table(table)));
            statement(
                actions,
                vec![control.clone()],
                json!({"ForAllValues:StringLike": {"dynamodb:LeadingKeys": keys}}),
            )
        };
        let (reads, writes) = (["GetItem", "Query"], ["DeleteItem", "PutItem", "UpdateItem"]);
        if role == Role::Commands {
            allowed.dynamodb(&[SETTINGS, &["DescribeTimeToLive", "UpdateTimeToLive"]].concat(), control.clone());
            if declared().any(|table| self.names.is_per_tenant(table)) {
                allowed.dynamodb(&["ListTables"], "*".into());
            }
            return vec![on_records(&[&reads[..], &writes].concat(), &["state", "schemas", "orders"])];
        }
        let mut statements =
            vec![on_records(&reads, &["state", "schemas", "orders"]), on_records(&writes, &["state", "schemas"])];
        // Whether a table is empty, and so needs no backfill. A count shows no item.
        let counted = Vec::from_iter(shared().map(|table| self.table(table)));
        if !counted.is_empty() {
            statements.push(statement(&["Scan"], counted, json!({"StringEquals": {"dynamodb:Select": "COUNT"}})));
        }
        statements
    }
}

fn statement(actions: &[&str], resources: Vec<String>, condition: Value) -> Value {
    let actions = Vec::from_iter(actions.iter().map(|action| format!("dynamodb:{action}")));
    json!({"Effect": "Allow", "Action": actions, "Resource": resources, "Condition": condition})
}
