//! What a write costs, found by running it through the gateway itself.
//!
//! Whether a write reads first, needs a transaction, or moves index keys and unique markers is the write planner's
//! to say. So it is given a made-up request and made-up items, with every condition made to hold.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use leadkey_auth::{DevIssuer, Identity, Sealer};
use leadkey_budget as budget;
use leadkey_budget::{Amount, Budgets};
use leadkey_cache::Cache;
use leadkey_catalog::TableNames;
use leadkey_gateway::{Call, Gateway, Parts};
use leadkey_schema::expr::{Expr, Predicate};
use leadkey_schema::types::{Large, ScopeSet};
use leadkey_schema::{Method, Operation, Schema, Step, Verb};
use leadkey_store::{Kind, Segment};
use prost_reflect::DynamicMessage;
use serde_json::json;

use super::request::request;
use super::stage::{Role, Scene, Stage};
use super::traffic::Calls;
use super::typical::TENANT;
use super::{Typicals, Usage};

/// Keeps what each condition needs to have read, and makes it hold whatever was read.
///
/// Large values are made up at their stored size, so are not packed again.
pub fn relax(schema: &mut Schema) {
    for large in
        schema.entities.iter_mut().flat_map(|entity| &mut entity.fields).filter_map(|field| field.large.as_mut())
    {
        *large = Large { max_bytes: Large::ENTITY_BYTES, compress: false, offload_above: None };
    }
    for method in &mut schema.methods {
        let Operation::Write(writes) = &mut method.operation else { continue };
        method.access.require = Predicate::TRUE;
        for step in writes.steps.iter_mut().filter(|step| step.condition != Predicate::TRUE) {
            step.condition = Predicate::Or(vec![step.condition.clone(), Predicate::Not(step.condition.clone().into())]);
        }
    }
}

pub struct Rehearsal {
    gateway: Arc<Gateway>,
    stage: Arc<Stage>,
    issuer: DevIssuer,
}

impl Rehearsal {
    /// The schema has been through [`relax`].
    pub fn new(schema: Arc<Schema>, typicals: Arc<Typicals>) -> Result<Self, String> {
        let stage = Arc::new(Stage {
            tables: schema.table_definitions(),
            schema: schema.clone(),
            typicals,
            scene: Default::default(),
        });
        let issuer = DevIssuer::random();
        // The calls come as fast as they can, all from one tenant.
        let mut budgets = budget::Settings::default();
        budgets.tenant.read_units_per_second = Some(Amount::UNLIMITED);
        budgets.tenant.write_units_per_second = Some(Amount::UNLIMITED);
        let gateway = Gateway::new(Parts {
            schema,
            tables: TableNames::default(),
            store: stage.clone(),
            identity: Identity::development(&issuer),
            budgets: Budgets::new(&budgets, Path::new(""))?,
            sealer: Arc::new(Sealer::random()),
            cache: Cache::new(Default::default()),
            large: Default::default(),
            responses: Default::default(),
            feed: Default::default(),
            writes: Default::default(),
        });
        Ok(Self { gateway, stage, issuer })
    }

    /// The mean over calls that create their item or not, and that have an idempotency key or not.
    pub async fn usage(&self, method: &Method, calls: &Calls, needs_key: bool) -> Result<Usage, String> {
        let with_key = if needs_key { 1.0 } else { calls.idempotency_keys.map_or(0.0, |share| share.0) };
        let new = calls.new_items.map_or(0.0, |share| share.0);
        let mut usage = Usage::default();
        for (is_new, of_all) in [(true, new), (false, 1.0 - new)] {
            for (has_key, share) in
                [(true, with_key), (false, 1.0 - with_key)].into_iter().filter(|(_, share)| of_all * share > 0.0)
            {
                usage.add(&self.call(method, calls, is_new, has_key).await?, of_all * share);
            }
        }
        Ok(usage)
    }

    async fn call(&self, method: &Method, calls: &Calls, is_new: bool, has_key: bool) -> Result<Usage, String> {
        let (schema, steps, elements) = (&self.stage.schema, method.operation.steps(), calls.items.unwrap_or(1));
        let role = |step: &Step| {
            let is_absent = matches!(step.verb, Verb::Create | Verb::Check { allows_absence: true })
                || (is_new && step.verb.may_create());
            let may_be_read = step.verb != Verb::Create || method.max_write_units.is_some();
            Role {
                entity: step.entity,
                verb: step.verb,
                condition: (!is_absent).then(|| step.condition.clone()),
                may_be_read,
            }
        };
        let cast =
            steps.iter().flat_map(|step| (0..if step.for_each.is_some() { elements } else { 1 }).map(|_| role(step)));
        *self.stage.scene.lock() =
            Scene { cast: cast.collect(), entities: method.operation.entities(), ..Scene::default() };

        let (request, mut body) = (
            request(schema, method, &self.stage.typicals, elements, calls.sets.as_deref().filter(|_| !is_new)),
            Vec::new(),
        );
        let refused = |cause: &dyn std::fmt::Display| format!("a call with these sizes would be refused: {cause}");
        schema.messages.encode(method.request, &request, ScopeSet::ALL, &mut body).map_err(|fault| refused(&fault))?;
        let id = self.gateway.method(&format!("/{}", method.name)).ok_or("the method is not served")?;
        let token = format!("Bearer {}", self.token(method));
        let call = Call {
            body: body.into(),
            authorization: Some(&token),
            idempotency_key: has_key.then_some("key"),
            ..Call::default()
        };
        let reply = self.gateway.call(id, call).await;
        let response = reply.result.map_err(|error| refused(&error.message()))?;
        first_failure(method, &response).map_or(Ok(()), |message| Err(refused(&message)))?;

        let Scene { mut used, receipt_bytes, .. } = std::mem::take(&mut *self.stage.scene.lock());
        // A failed condition is billed, and no store reports that.
        if let Some(step) = steps.first() {
            used.add(&schema.table_of(&schema[step.entity]).name, None, 0.0, reply.write_units - used.write_units());
        }
        Ok(Usage { capacity: used, receipt_bytes: receipt_bytes as f64, ..Usage::default() })
    }

    fn token(&self, method: &Method) -> String {
        let scopes = Vec::from_iter(
            method.access.scopes.iter().chain(&self.stage.schema.field_scopes).map(|scope| scope.as_str()),
        );
        let mut claims = DevIssuer::claims(Some(TENANT), "subject", &scopes, Duration::from_secs(3600));
        for claim in &method.claims {
            let Expr::Claim(path, kind) = claim else { continue };
            let value = match kind {
                Some(Kind::N) => json!(1),
                Some(Kind::Bool) => json!(true),
                _ => json!("claim"),
            };
            let nested = path.nested.iter().rev().fold(value, |inner, segment| match segment {
                Segment::Name(name) => json!({ name.as_str(): inner }),
                Segment::Index(index) => json!(vec![inner; index.min(&64) + 1]),
            });
            merge(&mut claims, json!({ path.attribute.as_str(): nested }));
        }
        self.issuer.sign(&claims)
    }
}

/// Adds what is missing, and replaces nothing.
fn merge(held: &mut serde_json::Value, more: serde_json::Value) {
    if let (Some(held), serde_json::Value::Object(more)) = (held.as_object_mut(), more) {
        more.into_iter().for_each(|(name, value)| merge(held.entry(name).or_insert(value.clone()), value));
    }
}

/// A batch succeeds whatever becomes of its writes.
fn first_failure(method: &Method, response: &[u8]) -> Option<String> {
    let response = DynamicMessage::decode(method.descriptor.output(), response).ok()?;
    let statuses = response.get_field_by_number(method.response.statuses?)?;
    let message =
        |status: &prost_reflect::Value| Some(status.as_message()?.get_field_by_name("message")?.as_str()?.to_owned());
    statuses.as_list()?.iter().filter_map(message).find(|message| !message.is_empty())
}
