//! IAM policies that allow what Leadkey sends for one schema and configuration, and no more.

mod commands;
mod control;
mod methods;

use std::collections::{BTreeMap, BTreeSet};

use leadkey_catalog::TableNames;
use leadkey_schema::Schema;
use leadkey_store::Text;
use serde_json::{Value, json};

use crate::Provision;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Role {
    Sidecar,
    /// `backend.tenant_role`, which each session narrows to one tenant.
    Tenant,
    /// The commands that work on tables.
    Commands,
}

/// What a policy is made from. Where the Region or account is not known, it allows any.
pub struct Iam<'a> {
    pub schema: &'a Schema,
    pub names: &'a TableNames,
    pub provision: &'a Provision,
    /// By their names in the schema.
    pub streamed_tables: Vec<Text>,
    pub region: Option<&'a str>,
    pub account: Option<&'a str>,
    pub tenant_role: Option<&'a str>,
    /// Where the control table is, if not in `region`.
    pub control_region: Option<&'a str>,
    /// The bucket and prefix of large values' objects.
    pub objects: Option<(&'a str, String)>,
}

/// The actions allowed on each resource.
#[derive(Default)]
struct Allowed(BTreeMap<String, BTreeSet<String>>);

impl Allowed {
    fn allow(&mut self, service: &str, actions: &[&str], resource: String) {
        self.0.entry(resource).or_default().extend(actions.iter().map(|action| format!("{service}:{action}")));
    }

    fn dynamodb(&mut self, actions: &[&str], resource: String) {
        self.allow("dynamodb", actions, resource);
    }

    /// Resources with the same actions share a statement, as a policy's size is limited.
    fn statements(&self) -> impl Iterator<Item = Value> {
        let mut resources = BTreeMap::<_, Vec<_>>::new();
        self.0.iter().for_each(|(resource, actions)| resources.entry(actions).or_default().push(resource));
        resources
            .into_iter()
            .map(|(actions, resources)| json!({"Effect": "Allow", "Action": actions, "Resource": resources}))
    }
}

impl Iam<'_> {
    pub fn policy(&self, role: Role) -> Value {
        let mut allowed = Allowed::default();
        match role {
            Role::Commands => self.allow_commands(&mut allowed),
            Role::Sidecar => self.allow_sidecar(&mut allowed),
            Role::Tenant => self.allow_methods(role, &mut allowed),
        }
        if role != Role::Tenant
            && let Some((bucket, prefix)) = self.objects.as_ref()
        {
            let bucket = format!("arn:{}:s3:::{bucket}", self.partition());
            allowed.allow("s3", &["GetObject", "PutObject", "DeleteObject"], format!("{bucket}/{prefix}/*"));
            // Not narrowed to the prefix: S3 also asks for it to say that an object is missing, where there is none.
            allowed.allow("s3", &["ListBucket"], bucket);
            for table in self.schema.tables_with_large_fields() {
                allowed.dynamodb(&["GetItem", "DescribeTable"], self.table(&table));
            }
        }
        let of_control = self.allow_control(role, &mut allowed);
        let statements = allowed.statements().chain(of_control).chain(self.use_of_keys(role));
        json!({"Version": "2012-10-17", "Statement": Vec::from_iter(statements)})
    }

    fn allow_sidecar(&self, allowed: &mut Allowed) {
        self.allow_methods(Role::Sidecar, allowed);
        for table in self.schema.table_definitions() {
            if !self.names.is_per_tenant(&table.name) {
                allowed.dynamodb(&["DescribeTable", "DescribeTimeToLive"], self.table(&table.name));
            } else if !table.indexes.is_empty() {
                allowed.dynamodb(&["DescribeTable"], self.table(&table.name));
            }
        }
        for table in &self.streamed_tables {
            allowed.dynamodb(&["DescribeTable"], self.table(table));
            allowed.dynamodb(&["DescribeStream", "GetShardIterator", "GetRecords"], self.table(table) + "/stream/*");
        }
        self.tenant_role.iter().for_each(|role| allowed.allow("sts", &["AssumeRole"], (*role).into()));
    }

    /// DynamoDB uses a table's key on its caller's behalf.
    fn use_of_keys(&self, role: Role) -> Option<Value> {
        let control = (role != Role::Tenant).then(leadkey_schema::control_table);
        let tables = self.schema.table_definitions().into_iter().chain(control);
        let tables = tables.map(|table| self.provision.of_table(&table.name));
        let keys = BTreeSet::from_iter(tables.flat_map(|table| match (role, self.region) {
            (Role::Commands, _) | (_, None) => table.kms_keys.unwrap_or_default(),
            (_, region) => Vec::from_iter(table.kms_key(region)),
        }));
        let actions: &[&str] = match role {
            Role::Commands => &[
                "kms:CreateGrant",
                "kms:Decrypt",
                "kms:DescribeKey",
                "kms:Encrypt",
                "kms:GenerateDataKey*",
                "kms:ReEncrypt*",
            ],
            Role::Sidecar | Role::Tenant => &["kms:Decrypt"],
        };
        let through_dynamodb = json!({"StringLike": {"kms:ViaService": "dynamodb.*.amazonaws.com"}});
        (!keys.is_empty())
            .then(|| json!({"Effect": "Allow", "Action": actions, "Resource": keys, "Condition": through_dynamodb}))
    }

    /// The ARN of a table, by its name in the schema.
    fn table(&self, table: &str) -> String {
        self.table_in(self.region.unwrap_or("*"), table)
    }

    fn table_in(&self, region: &str, table: &str) -> String {
        let (partition, account) = (self.partition(), self.account.unwrap_or("*"));
        format!("arn:{partition}:dynamodb:{region}:{account}:table/{}", self.names.pattern(table))
    }

    fn partition(&self) -> &'static str {
        let others = [("cn-", "aws-cn"), ("us-gov-", "aws-us-gov"), ("eusc-", "aws-eusc")];
        others
            .into_iter()
            .find(|(start, _)| self.region.is_some_and(|it| it.starts_with(start)))
            .map_or("aws", |(_, it)| it)
    }
}
