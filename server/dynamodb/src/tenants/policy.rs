//! The IAM session policy that confines one tenant.

use std::collections::{BTreeMap, BTreeSet};

use leadkey_store::{Error, Grant, Result};
use serde_json::json;

/// STS's limit on an inline session policy.
const MAX_POLICY_CHARACTERS: usize = 2048;

/// Never `Scan`: it names no key, so no condition on keys can confine it.
const READS: [&str; 3] = ["dynamodb:GetItem", "dynamodb:BatchGetItem", "dynamodb:Query"];
const WRITES: [&str; 4] =
    ["dynamodb:PutItem", "dynamodb:UpdateItem", "dynamodb:DeleteItem", "dynamodb:ConditionCheckItem"];

pub fn session_policy(grants: &[Grant]) -> Result<String> {
    let mut patterns = BTreeMap::<_, BTreeSet<_>>::new();
    for Grant { table, index, writable, partition } in grants {
        let index = index.as_ref().map(|index| format!("/index/{index}")).unwrap_or_default();
        let resource = format!("arn:*:dynamodb:*:*:table/{table}{index}");
        // A request may name keys of several entities, and one statement must allow them all.
        for writable in [false, *writable] {
            patterns.entry((resource.clone(), writable)).or_default().insert(pattern(partition));
        }
    }
    // Resources with the same keys share a statement, as the limit is tight.
    let mut resources = BTreeMap::<_, Vec<_>>::new();
    for ((resource, writable), keys) in &patterns {
        if *writable || patterns.get(&(resource.clone(), true)) != Some(keys) {
            resources.entry((keys, *writable)).or_default().push(resource);
        }
    }
    let statements = resources.into_iter().map(|((patterns, writable), resources)| {
        let actions: Vec<_> = READS.iter().chain(if writable { &WRITES[..] } else { &[] }).collect();
        let mut statement = json!({ "Effect": "Allow", "Action": actions, "Resource": resources });
        if !patterns.contains("*") {
            statement["Condition"] = json!({
                "ForAllValues:StringLike": { "dynamodb:LeadingKeys": patterns },
                // `ForAllValues` holds of a request that names no key.
                "Null": { "dynamodb:LeadingKeys": "false" },
            });
        }
        statement
    });
    let policy = json!({ "Version": "2012-10-17", "Statement": statements.collect::<Vec<_>>() }).to_string();
    match policy.chars().count() {
        ..=MAX_POLICY_CHARACTERS => Ok(policy),
        length => Err(Error::Failed(format!(
            "a tenant's session policy takes {length} characters, and STS allows {MAX_POLICY_CHARACTERS}"
        ))),
    }
}

/// The literals with a wildcard between each two.
fn pattern(literals: &[String]) -> String {
    let escape = |found: char| if "*?$".contains(found) { format!("${{{found}}}") } else { found.into() };
    literals.iter().map(|literal| literal.chars().map(escape).collect::<String>()).collect::<Vec<_>>().join("*")
}
