//! Gets and writes, alone or as the steps of a transaction or batch.

use leadkey_store::{Text, Value, limits};

use super::class::Class;
use super::expressions::{Namespace, top_level};
use super::inputs::{Inputs, NONE, Term};
use super::methods::MethodCompiler;
use super::subjects::Subject;
use super::{already_reported, demand, ensure};
use crate::expr::{Clause, Edit, Expr, Operator, Place, Predicate, syntax};
use crate::options::{self, StepOperation};
use crate::problem::{Checked, Issue, refuse};
use crate::types::{Proto, Role};
use crate::{Binding, Entity, Mask, Operation, Step, Tenancy, Verb, Writes};

impl<'a> MethodCompiler<'a> {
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
        let (mut steps, mut subjects, mut lost) = (Vec::<Step>::new(), Vec::new(), Vec::new());
        let earlier = self.issues.len();
        for (at, declared) in declared.iter().enumerate() {
            let name = &declared.name;
            let namespace =
                Namespace { steps: if independent { &[] } else { &steps }, lost_steps: &lost, ..self.namespace() };
            let step = self.part(in_step(at), |method| {
                demand!(method, name.is_empty() || steps.iter().all(|step| step.name != name), "two steps are named `{name}`", "rename one", near name);
                method.step(declared, namespace)
            });
            let Some((step, subject)) = step else {
                lost.push(name.as_str());
                continue;
            };
            step.leaves(&mut |leaf| {
                if let Expr::Step(from, place) = leaf {
                    steps[*from].exports.push(place.field);
                }
            });
            steps.push(step);
            subjects.push(subject);
        }
        // What a step takes from the request depends on all the others, so they must be sound.
        if self.issues.len() == earlier && lost.is_empty() {
            Subject::compare_keys(&mut subjects, &steps);
            self.bind_values(&mut steps, &subjects);
            self.check_shared_masks(&steps, &subjects);
            self.bind_etags(&mut steps, &subjects);
            self.bind_repeats(&mut steps, &subjects);
        }
        if self.issues.len() == earlier && lost.is_empty() {
            for (at, step) in steps.iter().enumerate() {
                self.part(in_step(at), |_| check_element_is_used(step));
            }
        }
        for step in &mut steps {
            let entity = &self.compiler.schema[step.entity];
            step.apply.extend(role_clauses(entity, step));
            step.may_go_blind = may_go_blind(entity, step);
        }
        if lost.is_empty() { Ok(steps) } else { Err(already_reported()) }
    }

    fn step(&mut self, declared: &options::Step, namespace: Namespace<'_>) -> Checked<(Step, Subject<'a>)> {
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
            .then(|| self.namespace().place(self.request_fields(), "the request", &syntax::path(&write.for_each)?));
        let for_each = for_each.transpose().map_err(|issue| issue.near("for_each"))?;
        for_each.iter().for_each(|place| self.coverage.touch(place));
        let namespace = Namespace { item: Some(&entity.fields), for_each: for_each.as_ref(), ..namespace };
        let inputs = self.inputs(entity, for_each.as_ref(), &declared.name, &write.from)?;

        let near_apply = |issue: Issue| issue.near(&write.apply);
        let condition = self.recover(namespace.predicate(&write.condition)).unwrap_or(Predicate::TRUE);
        let mut apply = self.part(near_apply, |_| namespace.clauses(&write.apply));
        let near_where = |issue: Issue| issue.near(if write.r#where.is_empty() { "entity" } else { &write.r#where });
        let mut written_key = Vec::new();
        let key = self.part(near_where, |method| {
            let mut terms = method.terms(namespace, entity, &[], &write.r#where)?;
            if compiler.has_lost_key(entity, None) {
                return Err(already_reported());
            }
            if verb == Verb::Create {
                let apply = apply.as_mut().ok_or_else(already_reported)?;
                terms.extend(computed_key(entity, apply).map_err(near_apply)?);
            }
            written_key.extend(terms.iter().map(|term| term.field));
            method.address(&inputs, terms, entity, verb)
        });
        // Without its key, a create's clauses cannot be told from those that compute the key.
        let mut apply = if key.is_some() || verb != Verb::Create { apply.unwrap_or_default() } else { Vec::new() };
        for clause in &mut apply {
            clause.normalizes = must_normalize(clause, entity, &condition);
            clause.operand().into_iter().for_each(|operand| self.coverage.consume_copied(operand));
        }
        let step = Step {
            name: Text::from(&declared.name),
            entity: entity.id,
            verb: match verb {
                Verb::Check { .. } => Verb::Check { allows_absence: asks_for_absence(&condition, entity, false) },
                verb => verb,
            },
            key: key.unwrap_or_default(),
            for_each: for_each.clone(),
            values: Vec::new(),
            takes_whole_entity: inputs.holds_entity() || (inputs.holder.is_none() && entity.message == self.request),
            mask: if verb == Verb::Put { Mask::All } else { Mask::Populated { always: Vec::new() } },
            kept_times: if write.keep_times { self.kept_times(verb, &write, &inputs) } else { Vec::new() },
            expected: Vec::new(),
            hoisted: Vec::new(),
            repeated_key: Vec::new(),
            apply,
            condition,
            error: (!write.error.is_empty()).then(|| Text::from(&write.error)),
            consistent: read.consistent,
            limit: Some(read.limit).filter(|limit| *limit > 0),
            exports: Vec::new(),
            returned: false,
            removes_item: verb == Verb::Delete && entity.delete_time.is_none(),
            allow_missing: if verb == Verb::Delete { self.allow_missing(&write, &inputs) } else { None },
            omitted_unseen: Vec::new(),
            may_go_blind: false,
        };
        step.leaves(&mut |leaf| self.note(leaf));
        self.part(near_apply, |method| method.check_changes(&step, entity, namespace));
        Ok((step, Subject::new(inputs, write, written_key)))
    }

    fn allow_missing(&mut self, write: &options::Write, inputs: &Inputs<'_>) -> Option<Expr> {
        if write.allow_missing {
            return Some(Expr::Constant(Value::Bool(true)));
        }
        let flag = inputs.loose("allow_missing").filter(|flag| !self.coverage.ignores(flag))?;
        let is_bool = flag.place().is_some_and(|place| Class::of(&place.ty) == Class::Bool);
        demand!(self, is_bool, "the request's `allow_missing` has the wrong type", "make it a bool");
        Some(flag)
    }

    fn check_options(&mut self, verb: Verb, write: &options::Write, read: &options::Read) {
        let error = &write.error;
        demand!(self, read.index.is_empty() && !read.descending, "a get reads the table by its key, so takes no `index` or `descending`", "use a query whose response is the entity: it gives the first match", near "get");
        demand!(self, read.limit == 0 || !read.for_each.is_empty(), "`limit` on a get bounds its `for_each`", "remove it", near "limit");
        demand!(self, !write.upsert || matches!(verb, Verb::Update { .. }), "`upsert` is for `update`", "remove it", near "upsert");
        demand!(self, !write.allow_missing || verb == Verb::Delete, "`allow_missing` is for `delete`", "remove it; an `update` takes `upsert`", near "allow_missing");
        demand!(self, write.mask.is_empty() || matches!(verb, Verb::Update { .. }), "`mask` is for `update`", "remove it", near "mask");
        demand!(self, write.etag.is_empty() || verb != Verb::Create, "a `create` has no item whose etag it could check", "remove `etag`", near "etag");
        demand!(self, write.from != NONE || verb.stores(), "this step stores no values, so `from: \"none\"` has no effect", "remove it", near "from");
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

pub(super) fn in_step(at: usize) -> impl Fn(Issue) -> Issue {
    move |issue| Issue { step: Some(at), ..issue }
}

/// Takes from a create's clauses those that give a field of its key.
fn computed_key(entity: &Entity, apply: &mut Vec<Clause>) -> Checked<Vec<Term>> {
    let term = |Clause { target, edit, .. }| match edit {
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

fn check_element_is_used(step: &Step) -> Checked<()> {
    let Some(Place { name, .. }) = &step.for_each else { return Ok(()) };
    let mut is_used = step.values.iter().any(|binding| matches!(binding.value.source(), Some(Expr::Each(_))));
    step.leaves(&mut |leaf| is_used |= matches!(leaf, Expr::Each(_)));
    ensure!(is_used, "the step goes through `{name}`, and uses none of its elements", "give a key field from the element, as in `where: \"id = $each\"`", near "for_each");
    Ok(())
}

/// Whether the condition, under any number of `NOT`s, can be met by a key field that does not exist.
fn asks_for_absence(condition: &Predicate, entity: &Entity, is_negated: bool) -> bool {
    match condition {
        Predicate::Exists(Expr::Field(place)) => is_negated && entity.key.fields.contains(&place.field),
        Predicate::Not(inner) => asks_for_absence(inner, entity, !is_negated),
        Predicate::And(parts) | Predicate::Or(parts) => {
            parts.iter().any(|part| asks_for_absence(part, entity, is_negated))
        }
        _ => false,
    }
}

/// See [`Clause::normalizes`].
fn must_normalize(clause: &Clause, entity: &Entity, condition: &Predicate) -> bool {
    let target = &clause.target;
    let tests_it = |predicate: &Predicate| predicate.places().iter().any(|place| place.field == target.field);
    let is_in_a_key = entity.indexes.iter().any(|key| key.fields.contains(&target.field));
    if target.is_a_float() {
        return is_in_a_key || tests_it(condition) || entity.indexes.iter().any(|key| tests_it(&key.when));
    }
    is_in_a_key && !target.ty.has_one_spelling()
}

/// The version and times that every write of this kind sets.
fn role_clauses(entity: &Entity, step: &Step) -> Vec<Clause> {
    if !step.leaves_item() {
        return Vec::new();
    }
    let clause = |at: usize| {
        let target = || top_level(&entity.fields, at);
        let value = match entity.fields[at].role {
            Role::Version => {
                Expr::Binary(Operator::Plus, Box::new(Expr::Field(target())), Box::new(Expr::Constant(1.into())))
            }
            Role::UpdateTime => Expr::Now,
            Role::DeleteTime if step.verb == Verb::Delete => Expr::Now,
            _ => return None,
        };
        Some(Clause::new(target(), Edit::Set(value)))
    };
    (0..entity.fields.len()).filter_map(clause).collect()
}

/// What rules out a blind write whatever the request says. The method decides the rest for each call.
fn may_go_blind(entity: &Entity, step: &Step) -> bool {
    let expects_an_item = match step.verb {
        Verb::Update { .. } => step.mask != Mask::All,
        Verb::Delete => entity.unique.is_empty(),
        Verb::Check { allows_absence } => !allows_absence,
        Verb::Get | Verb::Create | Verb::Put => false,
    };
    expects_an_item && !entity.yields_to_a_marker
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
