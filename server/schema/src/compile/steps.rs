//! Gets and writes, alone or as the steps of a transaction or batch.

use leadkey_store::{Text, limits};

use super::expressions::Scope;
use super::inputs::{Inputs, Term};
use super::methods::Planner;
use super::{already_reported, demand, ensure};
use crate::expr::{Clause, Edit, Expr, Predicate, syntax};
use crate::options::{self, StepOperation};
use crate::problem::{Checked, Issue, refuse};
use crate::types::{Proto, Role};
use crate::{Binding, Entity, Operation, Step, Tenancy, Verb, Writes};

impl Planner<'_> {
    pub fn several_steps(
        &mut self,
        declared: &[options::Step],
        independent: bool,
        idempotent: bool,
    ) -> Checked<Operation> {
        let most = limits::TRANSACTION_ACTIONS;
        ensure!(
            (1..=most).contains(&declared.len()),
            "the method has no steps, or too many",
            "give 1 to {most}, each as `step: {{ ... }}`"
        );
        let steps = self.steps(declared, independent)?;
        demand!(self, !independent || steps.iter().all(|step| step.verb.writes()), "a batch has only writes", "`get` and `check` are for `transact`", near "batch_write");
        if steps.iter().all(|step| step.verb == Verb::Get) {
            demand!(self, steps.iter().all(|step| step.exports.is_empty()), "a transactional read takes all its keys at once, so none can depend on another step", "make two calls", near "@");
            return Ok(Operation::GetTogether(steps));
        }
        let validate_only = self.conventional("validate_only", "a bool", |field| {
            field.scalar().is_some_and(|scalar| scalar.proto == Proto::Bool)
        });
        Ok(Operation::Write(Box::new(Writes {
            steps,
            independent,
            requires_idempotency_key: idempotent,
            validate_only,
        })))
    }

    /// A step with an issue is kept if it has an entity, so that the steps after it and the response are checked too.
    pub fn steps(&mut self, declared: &[options::Step], independent: bool) -> Checked<Vec<Step>> {
        let (mut steps, mut sound, mut lost) = (Vec::<Step>::new(), Vec::new(), Vec::new());
        for (at, declared) in declared.iter().enumerate() {
            let (name, earlier) = (&declared.name, self.issues.len());
            let scope = Scope { steps: if independent { &[] } else { &steps }, lost_steps: &lost, ..self.scope() };
            let step = self.part(in_step(at), |planner| {
                demand!(planner, name.is_empty() || steps.iter().all(|step| step.name != name), "two steps are named `{name}`", "rename one", near name);
                planner.step(declared, scope)
            });
            let Some(step) = step else {
                lost.push(name.as_str());
                continue;
            };
            step.leaves(&mut |leaf| {
                if let Expr::Step(from, place) = leaf {
                    steps[*from].exports.push(place.field);
                }
            });
            sound.extend((self.issues.len() == earlier).then_some((at, steps.len())));
            steps.push(step);
        }
        let operands =
            (sound.len() == declared.len()).then(|| Vec::from_iter(steps.iter().flat_map(|it| self.operands(it))));
        let mut left = Vec::new();
        for (at, built) in sound.iter().copied() {
            let withheld = self.withheld_from(&steps[built], &steps);
            left.push(self.part(in_step(at), |it| it.add_values(&mut steps[built], withheld, operands.as_deref())));
        }
        let mut guards = self.guards(&steps);
        for ((at, built), left) in sound.into_iter().zip(left) {
            self.part(in_step(at), |planner| {
                for (_, source, binding) in guards.extract_if(.., |(step, ..)| *step == built) {
                    planner.note(&source);
                    steps[built].expected.push(binding?);
                }
                planner.check_values_have_one_home(&steps[built], &steps)?;
                planner.check_values_have_a_home(&steps[built], &left.unwrap_or_default(), &steps)
            });
        }
        if lost.is_empty() { Ok(steps) } else { Err(already_reported()) }
    }

    fn step(&mut self, declared: &options::Step, scope: Scope<'_>) -> Checked<Step> {
        let (verb, write, read) = normalise(declared)?;
        self.check_options(verb, &write, &read);
        let compiler = self.compiler;
        let entity =
            &compiler.schema[compiler.entity_named(&write.entity, self.descriptor.parent_service().package_name())?];
        let (name, is_shared) =
            (&entity.name, entity.tenancy == Tenancy::Shared && !compiler.incomplete.contains(&entity.id));
        demand!(
            self,
            !verb.writes() || !is_shared || !self.access.scopes.is_empty(),
            "`{name}` is shared, so every tenant's callers could change it",
            "add `access: {{ scopes: \"...\" }}`",
        );
        let for_each = (!write.for_each.is_empty())
            .then(|| self.scope().place(self.request_fields(), "the request", &syntax::path(&write.for_each)?));
        let for_each = for_each.transpose().map_err(|issue| issue.near("for_each"))?;
        for_each.iter().for_each(|place| self.used[place.field] = true);
        let scope = Scope { item: Some(&entity.fields), for_each: for_each.as_ref(), ..scope };
        let inputs = Inputs::new(scope, entity, &declared.name).map_err(|issue| issue.near("for_each"))?;

        let near_apply = |issue: Issue| issue.near(&write.apply);
        let condition = self.recover(scope.predicate(&write.condition)).unwrap_or(Predicate::TRUE);
        let mut apply = self.part(near_apply, |_| scope.clauses(&write.apply));
        let near_where = |issue: Issue| issue.near(if write.r#where.is_empty() { "entity" } else { &write.r#where });
        let key = self.part(near_where, |planner| {
            let mut terms = planner.terms(scope, entity, &[], &write.r#where)?;
            if compiler.has_lost_key(entity, None) {
                return Err(already_reported());
            }
            if verb == Verb::Create {
                let apply = apply.as_mut().ok_or_else(already_reported)?;
                terms.extend(computed_key(entity, apply).map_err(near_apply)?);
            }
            planner.address(&inputs, terms, entity, verb)
        });
        // Without its key, a create's clauses cannot be told from those that compute the key.
        let apply = apply.filter(|_| key.is_some() || verb != Verb::Create);
        let step = Step {
            name: Text::from(&declared.name),
            entity: entity.id,
            verb: match verb {
                Verb::Check { .. } => Verb::Check { allows_absence: asks_for_absence(&condition, entity) },
                verb => verb,
            },
            key: key.unwrap_or_default(),
            for_each: for_each.clone(),
            values: Vec::new(),
            update_mask: None,
            expected: Vec::new(),
            apply: apply.unwrap_or_default(),
            condition,
            error: (!write.error.is_empty()).then(|| Text::from(&write.error)),
            consistent: read.consistent,
            limit: Some(read.limit).filter(|limit| *limit > 0),
            exports: Vec::new(),
            returned: false,
        };
        step.leaves(&mut |leaf| self.note(leaf));
        self.part(near_apply, |planner| planner.check_changes(&step, entity, scope));
        Ok(step)
    }

    fn check_options(&mut self, verb: Verb, write: &options::Write, read: &options::Read) {
        let error = &write.error;
        demand!(self, read.index.is_empty() && !read.descending, "a get reads the table by its key, so takes no `index` or `descending`", "use a query whose response is the entity: it gives the first match", near "get");
        demand!(self, read.limit == 0 || !read.for_each.is_empty(), "`limit` on a get bounds its `for_each`", "remove it", near "limit");
        demand!(self, !write.upsert || matches!(verb, Verb::Update { .. }), "`upsert` is for `update`", "remove it", near "upsert");
        demand!(self, error.is_empty() || !write.condition.is_empty(), "`error` names the failure of a `condition`, and there is none", "add one, or remove `error`", near "error");
        demand!(
            self,
            error.len() <= 63 && error.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_'),
            "`{error}` is not an error reason",
            "write up to 63 characters in UPPER_SNAKE_CASE",
            near error,
        );
    }

    /// A binding for each field of the table key, and for the tenant.
    fn address(
        &mut self,
        inputs: &Inputs<'_>,
        mut terms: Vec<Term>,
        entity: &Entity,
        verb: Verb,
    ) -> Checked<Vec<Binding>> {
        let entity_name = &entity.name;
        let is_random = entity.key.shards.as_ref().is_some_and(|shards| shards.by.is_none());
        ensure!(
            !is_random || verb == Verb::Create || entity.shard.is_some(),
            "`{entity_name}` is on a random shard, so cannot be found by its key",
            "give it a SHARD field, or hash the shard with `by`"
        );
        let tenant = if let Tenancy::Owned(field) = entity.tenancy { Some(field) } else { None };
        let mut fields = entity.key.fields.clone();
        fields.extend(tenant.filter(|tenant| !entity.key.fields.contains(tenant)).into_iter().chain(entity.shard));
        if let Some(Term { field, .. }) = terms.iter().find(|term| !fields.contains(&term.field)) {
            return refuse(
                format!("`{}` is not in the table key of `{entity_name}`", entity.fields[*field].name),
                "`where` picks one item by its key; query an index to find it by another field, or test that with `condition` or `filter`",
            );
        }
        let (mut bindings, mut element) = (Vec::new(), inputs.scalar_element());
        for field in fields {
            let (name, role) = (&entity.fields[field].name, entity.fields[field].role);
            if verb == Verb::Create && matches!(role, Role::CreateTime | Role::Shard) {
                continue;
            }
            match self.equality(inputs, &mut terms, field)? {
                Some(binding) => bindings.push(binding),
                // A cross-tenant call that gives the whole key needs no tenant.
                None if role == Role::Tenant && !entity.key.fields.contains(&field) && !verb.may_create() => {}
                None if role == Role::Tenant => bindings.push(Binding { field, value: Expr::Tenant }),
                None if role == Role::GeneratedId && verb == Verb::Create => {}
                None => match element.take() {
                    Some(element) => bindings.push(inputs.bind(field, element)?),
                    None => {
                        self.issues.push(Issue::new(
                            format!("nothing gives `{name}`, which is in the key of `{entity_name}`"),
                            format!("add `{name}` to the request, or `where: \"{name} = ...\"`"),
                        ));
                    }
                },
            }
        }
        match terms.first().map(|term| &entity.fields[term.field].name) {
            Some(name) => refuse(
                format!("this condition on `{name}` does not pick one item"),
                "`where` gives each table key field with `=`; use `condition` or `filter` for the rest",
            ),
            None => Ok(bindings),
        }
    }
}

fn in_step(at: usize) -> impl Fn(Issue) -> Issue {
    move |issue| Issue { step: Some(at), ..issue }
}

/// Takes from a create's clauses those that give a field of its key.
fn computed_key(entity: &Entity, apply: &mut Vec<Clause>) -> Checked<Vec<Term>> {
    let term = |Clause { target, edit }| match edit {
        Edit::Set(value) if !value.reads_item() && entity.fields[target.field].role != Role::Tenant => {
            Ok(Term::equal(target.field, value))
        }
        _ => refuse(
            format!("`{}` is in the table key", target.name),
            "set it from the request, a literal or an earlier step",
        ),
    };
    apply.extract_if(.., |clause| entity.key.fields.contains(&clause.target.field)).map(term).collect()
}

fn asks_for_absence(condition: &Predicate, entity: &Entity) -> bool {
    match condition {
        Predicate::Not(inner) => {
            matches!(&**inner, Predicate::Exists(Expr::Field(place)) if entity.key.fields.contains(&place.field))
        }
        Predicate::And(parts) | Predicate::Or(parts) => parts.iter().any(|part| asks_for_absence(part, entity)),
        _ => false,
    }
}

/// A get has the parts of a write, with its filter as the condition.
fn normalise(declared: &options::Step) -> Checked<(Verb, options::Write, options::Read)> {
    let no_operation = || {
        Issue::new("a step has no operation", "give it one of get, check, create, put, update and delete").near("step")
    };
    let (verb, write) = match declared.operation.clone().ok_or_else(no_operation)? {
        StepOperation::Get(read) => {
            let [entity] = &read.entity[..] else {
                return Err(Issue::new("a get reads one entity", "name exactly one, or use a query").near("get"));
            };
            let options::Read { r#where, filter: condition, for_each, .. } = read.clone();
            return Ok((
                Verb::Get,
                options::Write { entity: entity.clone(), r#where, condition, for_each, ..Default::default() },
                read,
            ));
        }
        StepOperation::Check(write) => (Verb::Check { allows_absence: false }, write),
        StepOperation::Create(write) => (Verb::Create, write),
        StepOperation::Put(write) => (Verb::Put, write),
        StepOperation::Update(write) => (Verb::Update { upsert: write.upsert }, write),
        StepOperation::Delete(write) => (Verb::Delete, write),
    };
    Ok((verb, write, options::Read::default()))
}
