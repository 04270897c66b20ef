//! The actions that serving each method takes. IAM judges a transaction by its parts.

use leadkey_gateway::is_confinable;
use leadkey_schema::{EntityId, Method, Operation, RECEIPTS_TABLE, Tenancy, Verb, Writes};

use super::{Allowed, Iam, Role};

impl Iam<'_> {
    pub(super) fn allow_methods(&self, role: Role, allowed: &mut Allowed) {
        for method in self.schema.methods.iter().filter(|method| self.is_sent_by(role, method)) {
            match &method.operation {
                Operation::Get(step) if step.for_each.is_some() => {
                    allowed.dynamodb(&["GetItem", "BatchGetItem"], self.table_of(step.entity));
                }
                Operation::Get(step) => allowed.dynamodb(&["GetItem"], self.table_of(step.entity)),
                Operation::GetTogether(steps) => {
                    steps.iter().for_each(|step| allowed.dynamodb(&["GetItem"], self.table_of(step.entity)));
                }
                Operation::List(list) => {
                    let action = if list.scan { "Scan" } else { "Query" };
                    self.allow_list(action, (list.table, list.index), list.fetches, allowed);
                }
                Operation::Search(search) => {
                    let table = self.schema[search.selection.entity].table;
                    self.allow_list("SearchVectors", (table, Some(search.index)), search.fetches, allowed);
                }
                Operation::Write(writes) => self.allow_writes(writes, allowed),
                // Its table is among those whose streams the sidecar reads.
                Operation::Watch(_) => {}
            }
        }
    }

    /// A caller with no tenant has no session either, and can reach only shared entities.
    fn is_sent_by(&self, role: Role, method: &Method) -> bool {
        let is_confined = self.tenant_role.is_some() && is_confinable(method);
        let needs_no_tenant =
            || method.operation.entities().iter().all(|id| self.schema[*id].tenancy == Tenancy::Shared);
        if role == Role::Tenant { is_confined } else { !is_confined || needs_no_tenant() }
    }

    fn allow_list(&self, action: &str, (table, index): (usize, Option<usize>), fetches: bool, allowed: &mut Allowed) {
        let table = &self.schema.tables[table].definition;
        let index = index.and_then(|index| table.indexes.get(index)).map(|index| format!("/index/{}", index.name));
        allowed.dynamodb(&[action], self.table(&table.name) + &index.unwrap_or_default());
        if fetches {
            allowed.dynamodb(&["BatchGetItem"], self.table(&table.name));
        }
    }

    fn allow_writes(&self, writes: &Writes, allowed: &mut Allowed) {
        allowed.dynamodb(&["GetItem", "PutItem"], self.table(RECEIPTS_TABLE));
        if writes.independent {
            allowed.dynamodb(&["BatchGetItem"], self.table(RECEIPTS_TABLE));
        }
        for step in &writes.steps {
            let entity = &self.schema[step.entity];
            let uniques = self.schema.tables[entity.table].uniques.as_ref();
            let uniques = uniques.filter(|_| step.verb.writes() && !entity.unique.is_empty());
            let is_among_several = !writes.independent && (writes.steps.len() > 1 || step.for_each.is_some());
            let removes = step.verb == Verb::Delete && entity.delete_time.is_none();
            let updates = step.verb.writes() && step.verb != Verb::Create && !removes;
            let actions = [
                ("GetItem", true),
                ("BatchGetItem", is_among_several || uniques.is_some()),
                ("PutItem", step.verb.may_create()),
                ("UpdateItem", updates),
                ("DeleteItem", removes),
                // An update that changes nothing is only a check, and so is the look at a marker's earlier owner.
                ("ConditionCheckItem", !step.verb.writes() || updates || uniques.is_some()),
            ];
            let needed = actions.into_iter().filter_map(|(action, is_needed)| is_needed.then_some(action));
            allowed.dynamodb(&Vec::from_iter(needed), self.table_of(step.entity));
            if let Some(uniques) = uniques {
                allowed.dynamodb(&["GetItem", "BatchGetItem", "PutItem", "DeleteItem"], self.table(uniques));
            }
        }
    }

    fn table_of(&self, entity: EntityId) -> String {
        self.table(&self.schema.table_of(&self.schema[entity]).name)
    }
}
