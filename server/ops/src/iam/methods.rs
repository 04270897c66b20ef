//! The actions that serving each method takes. IAM judges a transaction by its parts.

use leadkey_catalog::{Access, AccessKind, accesses, is_confinable, needs_tenant};
use leadkey_schema::{Entity, Method, Step, Verb, Writes};

use super::{Allowed, Iam, Role};

impl Iam<'_> {
    pub(super) fn allow_methods(&self, role: Role, allowed: &mut Allowed) {
        for method in self.schema.methods.iter().filter(|method| self.is_sent_by(role, method)) {
            for access in accesses(self.schema, method) {
                let actions = self.actions(&access);
                if !actions.is_empty() {
                    let index = access.index.map(|index| format!("/index/{index}")).unwrap_or_default();
                    allowed.dynamodb(&actions, self.table(access.table) + &index);
                }
            }
        }
    }

    /// A caller with no tenant has no session either, and can reach only shared entities.
    fn is_sent_by(&self, role: Role, method: &Method) -> bool {
        let is_confined = self.tenant_role.is_some() && is_confinable(method);
        if role == Role::Tenant { is_confined } else { !is_confined || !needs_tenant(self.schema, method) }
    }

    fn actions(&self, access: &Access<'_>) -> Vec<&'static str> {
        match access.kind {
            AccessKind::Get => vec!["GetItem"],
            AccessKind::BatchGet | AccessKind::Fetch => vec!["BatchGetItem"],
            AccessKind::Query => vec!["Query"],
            AccessKind::Scan => vec!["Scan"],
            AccessKind::Search => vec!["SearchVectors"],
            AccessKind::Step(writes, step) => step_actions(writes, step, &self.schema[step.entity]),
            AccessKind::IndexUpdate => Vec::new(),
            AccessKind::UniqueMarkers => vec!["GetItem", "BatchGetItem", "PutItem", "DeleteItem"],
            AccessKind::Receipts(writes) if writes.independent => vec!["GetItem", "BatchGetItem", "PutItem"],
            AccessKind::Receipts(_) => vec!["GetItem", "PutItem"],
        }
    }
}

fn step_actions(writes: &Writes, step: &Step, entity: &Entity) -> Vec<&'static str> {
    let has_markers = step.verb.writes() && !entity.unique.is_empty();
    let is_among_several = !writes.independent && (writes.steps.len() > 1 || step.for_each.is_some());
    // A write that finds no item checks the other form of its key.
    let is_moving = entity.key.formerly.is_some();
    let removes = step.removes_item;
    let updates = step.verb.writes() && step.verb != Verb::Create && !removes;
    let actions = [
        ("GetItem", true),
        ("BatchGetItem", is_among_several || has_markers),
        ("PutItem", step.verb.may_create()),
        ("UpdateItem", updates),
        ("DeleteItem", removes),
        // An update that changes nothing is only a check, and so is the look at a marker's earlier owner.
        ("ConditionCheckItem", !step.verb.writes() || updates || has_markers || is_moving),
    ];
    actions.into_iter().filter_map(|(action, is_needed)| is_needed.then_some(action)).collect()
}
