//! Services and methods: access, caching, and which operation a pattern is.

use std::time::Duration;

use leadkey_store::Text;
use prost_reflect::{FileDescriptor, MethodDescriptor};

use super::coverage::Coverage;
use super::expressions::{Namespace, top_level};
use super::messages::{Purpose, check_scope};
use super::{Compiler, already_reported, demand, ensure};
use crate::expr::{Expr, Place, Predicate};
use crate::options::{self, PatternOperation};
use crate::problem::{Checked, Issue, refuse};
use crate::source::Site;
use crate::types::{Field, MessageId, Proto, ScopeSet};
use crate::{Access, Caching, Method, Operation};

const LONGEST_CACHING: Duration = Duration::from_secs(24 * 60 * 60);

/// One method's compilation.
pub(super) struct MethodCompiler<'a> {
    pub compiler: &'a Compiler,
    pub descriptor: &'a MethodDescriptor,
    pub request: MessageId,
    pub access: Access,
    pub coverage: Coverage,
    pub claims: Vec<Expr>,
    pub omit: &'a [String],
    pub issues: Vec<Issue>,
}

impl Compiler {
    pub(super) fn add_services(&mut self, file: &FileDescriptor) {
        for service in file.services() {
            let methods: Vec<_> = service
                .methods()
                .map(|method| (options::read::<options::OnMethod>(method.options()), method))
                .collect();
            let is_listed = self.sources.listed.iter().any(|name| name == file.name());
            if !is_listed && methods.iter().all(|(declared, _)| declared.pattern.is_none()) {
                continue;
            }
            let access = options::read::<options::OnService>(service.options()).access.unwrap_or_default();
            methods.iter().for_each(|(declared, method)| self.add_method(method, declared, &access));
        }
    }

    fn add_method(
        &mut self,
        descriptor: &MethodDescriptor,
        declared: &options::OnMethod,
        of_service: &options::Access,
    ) {
        let request = self.message(&descriptor.input(), Purpose::Request);
        let mut compiler = MethodCompiler {
            compiler: self,
            descriptor,
            request,
            access: Access {
                scopes: Vec::new(),
                field_scopes: ScopeSet::NONE,
                require: Predicate::TRUE,
                cross_tenant: false,
            },
            coverage: Coverage::ignoring(declared.pattern.as_ref().map_or(&[], |pattern| &pattern.ignore)),
            claims: Vec::new(),
            omit: declared.pattern.as_ref().map_or(&[], |pattern| &pattern.omit),
            issues: Vec::new(),
        };
        let method = compiler.method(declared, of_service);
        let issues = compiler.issues;
        let site = Site { file: descriptor.parent_file(), path: descriptor.path().to_vec() };
        issues.into_iter().for_each(|issue| self.report(&site, issue));
        let method = self.checked(&site, method);
        self.schema.methods.extend(method);
    }
}

impl<'a> MethodCompiler<'a> {
    pub fn request_fields(&self) -> &'a [Field] {
        &self.compiler.schema.messages[self.request].fields
    }

    pub fn namespace(&self) -> Namespace<'a> {
        Namespace {
            schema: &self.compiler.schema,
            item: None,
            request: Some(self.request_fields()),
            for_each: None,
            steps: &[],
            lost_steps: &[],
        }
    }

    /// Notes an issue and goes on, so that the method's other issues are found too.
    pub fn recover<T>(&mut self, checked: Checked<T>) -> Option<T> {
        checked.map_err(|issue| self.issues.push(issue)).ok()
    }

    /// Runs a part of the checks, and gives a place to each issue that it notes or ends with.
    pub fn part<T>(
        &mut self,
        place: impl Fn(Issue) -> Issue,
        check: impl FnOnce(&mut Self) -> Checked<T>,
    ) -> Option<T> {
        let earlier = self.issues.len();
        let checked = check(self);
        let outcome = self.recover(checked);
        let found = self.issues.split_off(earlier);
        self.issues.extend(found.into_iter().map(place));
        outcome
    }

    /// Notes what a leaf of one of the operation's expressions depends on.
    pub fn note(&mut self, leaf: &Expr) {
        match leaf {
            Expr::Request(place) | Expr::Each(place) => self.coverage.touch(place),
            Expr::Claim(..) if !self.claims.contains(leaf) => self.claims.push(leaf.clone()),
            _ => {}
        }
    }

    /// A request field with a meaning of its own, such as `page_size`.
    pub fn conventional(&mut self, name: &str, wanted: &str, fits: impl Fn(&Field) -> bool) -> Option<Place> {
        let fields = self.request_fields();
        let at = fields.iter().position(|field| field.name == name)?;
        self.coverage.consume(&top_level(fields, at));
        demand!(self, fits(&fields[at]), "the request's `{name}` has the wrong type", "make it {wanted}");
        Some(top_level(fields, at))
    }

    fn method(&mut self, declared: &options::OnMethod, of_service: &options::Access) -> Checked<Method> {
        let name = self.descriptor.name();
        let Some((pattern, operation)) =
            declared.pattern.as_ref().and_then(|pattern| Some((pattern, pattern.operation.as_ref()?)))
        else {
            return refuse(
                format!("`{name}` has no operation"),
                "add `option (leadkey.v1.pattern) = { get: { entity: \"...\" } };`",
            );
        };
        self.check_streaming(operation);
        self.check_caps(pattern, operation);
        let cache =
            pattern.cache.as_ref().and_then(|cache| self.part(|it| it.near("cache"), |_| caching(cache, operation)));

        let earlier = self.issues.len();
        [Some(of_service), pattern.access.as_ref()].into_iter().flatten().for_each(|access| self.add_access(access));
        demand!(self, !self.access.cross_tenant || !self.access.scopes.is_empty(), "a `cross_tenant` method needs `scopes`", "name a scope that only trusted callers hold", near "cross_tenant");
        let mut operation = self.operation(operation, declared.idempotency_level == options::IDEMPOTENT)?;
        // A part with an issue may have been meant to use a field, or to fix the shard.
        if self.issues.len() == earlier {
            self.check_coverage(&operation);
            self.recover(self.check_shard_reads(pattern.max_read_units, &operation));
        }
        let response = self.response(&mut operation)?;
        if !self.issues.is_empty() {
            return Err(already_reported());
        }
        let access = Access { scopes: self.access.scopes.clone(), require: self.access.require.clone(), ..self.access };
        Ok(Method {
            descriptor: self.descriptor.clone(),
            name: format!("{}/{name}", self.descriptor.parent_service().full_name()).into(),
            request: self.request,
            pending: None,
            access,
            cache,
            max_read_units: Some(pattern.max_read_units).filter(|units| *units > 0),
            max_write_units: Some(pattern.max_write_units).filter(|units| *units > 0),
            operation,
            response,
            claims: std::mem::take(&mut self.claims),
        })
    }

    fn check_streaming(&mut self, operation: &PatternOperation) {
        let (name, streams) = (self.descriptor.name(), self.descriptor.is_server_streaming());
        let watches = matches!(operation, PatternOperation::Watch(_));
        demand!(self, !self.descriptor.is_client_streaming(), "`{name}` streams its requests", "remove that `stream`: a call has one request", near "stream");
        demand!(self, watches || !streams, "`{name}` streams", "remove `stream`: lists are read in pages", near "stream");
        demand!(self, streams || !watches, "`{name}` is a watch, and does not stream", "write `returns (stream ...)`", near "returns");
    }

    fn add_access(&mut self, declared: &options::Access) {
        self.access.cross_tenant |= declared.cross_tenant;
        self.access.scopes.extend(declared.scopes.iter().map(Text::from));
        self.issues.extend(declared.scopes.iter().filter_map(|scope| check_scope(scope).err()));
        let Some(require) = self.recover(self.namespace().predicate(&declared.require)) else { return };
        require.leaves(&mut |leaf| {
            if let Expr::Request(place) = leaf {
                self.coverage.touch(place);
            }
        });
        let parts = [self.access.require.conjuncts(), require.conjuncts()].concat();
        self.access.require = if parts.is_empty() { Predicate::TRUE } else { Predicate::And(parts) };
    }

    fn operation(&mut self, declared: &PatternOperation, idempotent: bool) -> Checked<Operation> {
        use options::StepOperation as Single;
        let alone = |operation| vec![options::Step { name: String::new(), operation: Some(operation) }];
        let (steps, independent) = match declared.clone() {
            PatternOperation::Search(search) => return self.search(&search),
            PatternOperation::Query(read) => return self.list(&read, false),
            PatternOperation::Watch(read) => return self.watch(&read),
            PatternOperation::Scan(read) => return self.list(&read, true),
            PatternOperation::Get(read) => {
                let step = self.steps(&alone(Single::Get(read)), false)?.pop();
                return Ok(Operation::Get(Box::new(step.ok_or_else(already_reported)?)));
            }
            PatternOperation::Create(write) => (alone(Single::Create(write)), false),
            PatternOperation::Put(write) => (alone(Single::Put(write)), false),
            PatternOperation::Update(write) => (alone(Single::Update(write)), false),
            PatternOperation::Delete(write) => (alone(Single::Delete(write)), false),
            PatternOperation::Transact(steps) => (steps.step, false),
            PatternOperation::BatchWrite(steps) => (steps.step, true),
        };
        self.several_steps(&steps, independent, idempotent)
    }

    fn check_caps(&mut self, pattern: &options::Pattern, operation: &PatternOperation) {
        let writes = match operation {
            PatternOperation::Get(_) | PatternOperation::Query(_) | PatternOperation::Scan(_) => false,
            PatternOperation::Search(_) | PatternOperation::Watch(_) => false,
            PatternOperation::Transact(steps) => {
                !steps.step.iter().all(|step| matches!(step.operation, Some(options::StepOperation::Get(_))))
            }
            _ => true,
        };
        demand!(
            self,
            pattern.max_write_units == 0 || writes,
            "the method writes nothing, so `max_write_units` has no effect",
            "use `max_read_units`",
            near "max_write_units",
        );
        demand!(
            self,
            pattern.max_read_units == 0 || !matches!(operation, PatternOperation::Watch(_)),
            "a watch has no end, so `max_read_units` cannot bound it",
            "remove it: the tenant's budget paces the stream",
            near "max_read_units",
        );
    }

    fn check_shard_reads(&self, max_read_units: u32, operation: &Operation) -> Checked<()> {
        if max_read_units == 0 {
            return Ok(());
        }
        let schema = &self.compiler.schema;
        if let Operation::List(list) = operation
            && let Some(selection) = list.selections.first().filter(|_| !list.scan)
            && let Some(key) = schema[selection.entity].key_in(list.index)
        {
            let partitions: u32 = key.forms().map(|form| selection.partitions(&schema[selection.entity], form)).sum();
            let is_consistent = list.consistent || (key.index.is_none() && key.formerly.is_some());
            let least = if is_consistent { partitions } else { partitions.div_ceil(2) };
            ensure!(max_read_units >= least, "reading every shard once costs more than `max_read_units`", "allow at least {least}", near "max_read_units");
        }
        if operation.steps().iter().any(|step| schema[step.entity].key.formerly.is_some()) {
            ensure!(max_read_units >= 2, "reading both forms of the key costs more than `max_read_units`", "allow at least 2", near "max_read_units");
        }
        Ok(())
    }
}

pub(super) fn is_integer(field: &Field) -> bool {
    field.scalar().is_some_and(|scalar| matches!(scalar.proto, Proto::Integer(_)) && scalar.compares_as_stored())
}

pub(super) fn is_text(field: &Field) -> bool {
    field.scalar().is_some_and(|scalar| scalar.proto == Proto::String)
}

fn caching(declared: &options::Cache, operation: &PatternOperation) -> Checked<Caching> {
    let consistent = match operation {
        PatternOperation::Get(read) | PatternOperation::Query(read) => read.consistent,
        PatternOperation::Search(_) => false,
        _ => return refuse("only `get`, `query` and `search` are cached", "remove `cache`"),
    };
    ensure!(!consistent, "a consistent read is never cached", "remove `cache` or `consistent`");
    let duration = |text: &str| {
        let parsed =
            humantime::parse_duration(text).ok().filter(|duration| !duration.is_zero() && *duration <= LONGEST_CACHING);
        parsed.ok_or_else(|| {
            Issue::new(
                format!("`{text}` is not a duration above zero and up to a day"),
                "write it like \"500ms\", \"5s\" or \"2m\"",
            )
        })
    };
    let stale_if_error =
        if declared.stale_if_error.is_empty() { Duration::ZERO } else { duration(&declared.stale_if_error)? };
    Ok(Caching { max_age: duration(&declared.max_age)?, stale_if_error })
}
