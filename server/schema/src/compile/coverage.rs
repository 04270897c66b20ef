//! The coverage rule: every leaf of a request has a consumer, so that nothing a caller sends is dropped in silence.
//!
//! Fields are known by their dotted names, which go through lists: `requests.book.title`.

use std::collections::BTreeSet;

use leadkey_store::Text;

use super::inputs::REQUEST;
use super::methods::MethodCompiler;
use crate::expr::{Expr, Function, Place};
use crate::problem::Issue;
use crate::types::{Field, MessageId, Role, Type};
use crate::{Operation, Step};

pub(super) struct Coverage {
    /// Used for a value, a size or whether it is set, but not for what a message in it holds.
    touched: BTreeSet<Text>,
    /// Used with all that they hold.
    consumed: BTreeSet<Text>,
    /// Not used, and no mistake.
    excused: BTreeSet<Text>,
    ignored: Vec<Text>,
}

impl Coverage {
    pub fn ignoring(paths: &[String]) -> Self {
        let ignored = paths.iter().map(|path| path.trim_start_matches(':').into()).collect();
        Self { touched: BTreeSet::new(), consumed: BTreeSet::new(), excused: BTreeSet::new(), ignored }
    }

    pub fn touch(&mut self, place: &Place) {
        self.touched.insert(place.name.clone());
    }

    pub fn consume(&mut self, place: &Place) {
        self.touch(place);
        self.consumed.insert(place.name.clone());
    }

    /// Consumes the request fields that an operand copies.
    pub fn consume_copied(&mut self, operand: &Expr) {
        match operand {
            Expr::Request(place) | Expr::Each(place) => self.consume(place),
            Expr::Call(function, inner) if *function != Function::Size => self.consume_copied(inner),
            Expr::Binary(_, left, right) => [left, right].into_iter().for_each(|part| self.consume_copied(part)),
            _ => {}
        }
    }

    pub fn excuse(&mut self, source: &Expr) {
        self.excused.extend(source.place().map(|place| place.name.clone()));
    }

    pub fn ignores(&self, source: &Expr) -> bool {
        source.place().is_some_and(|place| self.is_ignored(&place.name, false))
    }

    pub fn ignores_etag(&self, source: &Expr) -> bool {
        source.place().is_some_and(|place| self.is_ignored(&place.name, true))
    }

    /// Whether `ignore` names the field, or a message around it. Ignoring the rest of a message leaves its etag in force.
    fn is_ignored(&self, name: &str, is_etag: bool) -> bool {
        self.ignored.iter().any(|ignored| name == ignored || (!is_etag && is_inside(name, ignored)))
    }

    /// Whether the field needs no other consumer: it is copied, alone or in a message, or is excused.
    pub fn is_settled(&self, place: &Place) -> bool {
        let name = place.name.as_str();
        let mut outer = name.match_indices('.').map(|(end, _)| &name[..end]).chain([name]);
        self.excused.contains(name) || outer.any(|name| self.consumed.contains(name))
    }

    pub fn is_used(&self, name: &str) -> bool {
        self.touched.contains(name) || any_inside(&self.touched, name)
    }
}

pub(super) fn is_inside(name: &str, outer: &str) -> bool {
    name.strip_prefix(outer).is_some_and(|rest| rest.starts_with(['.', '[']))
}

fn any_inside(names: &BTreeSet<Text>, outer: &str) -> bool {
    let from_outer = names.range(Text::from(outer)..).take_while(|name| name.starts_with(outer));
    from_outer.into_iter().any(|name| is_inside(name, outer))
}

/// A field that nothing uses.
struct Unused<'a> {
    name: String,
    field: &'a Field,
    /// The message that declares it.
    owner: MessageId,
}

impl<'a> MethodCompiler<'a> {
    pub fn check_coverage(&mut self, operation: &Operation) {
        self.check_ignored(operation.steps());

        // A read may be given a whole item, of which it needs only the key.
        let is_write = matches!(operation, Operation::Write(_));
        let read = operation.entities().into_iter().map(|entity| self.compiler.schema[entity].message);
        let identifiers = if is_write { Vec::new() } else { read.collect() };
        let mut unused = Vec::new();
        self.find_unused(self.request, "", &identifiers, &mut unused);
        // One error is enough for all the values of an entity that no step stores.
        let mut reported = BTreeSet::new();
        for unused in &unused {
            if self.unstored_entity(unused).is_none_or(|holder| reported.insert(holder)) {
                self.issues.push(self.unused_issue(unused, operation));
            }
        }
    }

    fn check_ignored(&mut self, steps: &[Step]) {
        for name in self.coverage.ignored.clone() {
            let messages = &self.compiler.schema.messages;
            let field = name.split('.').try_fold((Some(self.request), None), |(message, _), part| {
                let (_, field) = messages[message?].field(part)?;
                Some((fields_of(&field.ty), Some(field)))
            });
            let issue = match field {
                None => Issue::new(
                    format!("the request has no field `{name}` to ignore"),
                    "write its path with dots, such as `requests.request_id`",
                ),
                // Ignoring a field that an expression uses keeps it from being stored too.
                Some((_, Some(field))) if steps.iter().any(|step| self.could_store(step, field)) => continue,
                Some((inner, _))
                    if self.coverage.consumed.contains(&name) || (inner.is_none() && self.coverage.is_used(&name)) =>
                {
                    Issue::new(format!("the method uses `{name}`, so cannot ignore it"), "take it out of `ignore`")
                }
                Some(_) => continue,
            };
            self.issues.push(issue.near("ignore"));
        }
    }

    /// It goes only into messages of which some part is used, so it ends where messages hold themselves.
    fn find_unused(&self, owner: MessageId, prefix: &str, identifiers: &[MessageId], found: &mut Vec<Unused<'a>>) {
        if identifiers.contains(&owner) {
            return;
        }
        let (coverage, compiler) = (&self.coverage, self.compiler);
        for field in &compiler.schema.messages[owner].fields {
            let name = format!("{prefix}{}", field.name);
            if coverage.consumed.contains(name.as_str()) || coverage.excused.contains(name.as_str()) {
                continue;
            }
            let is_entered = coverage.is_used(&name)
                || any_inside(&coverage.excused, &name)
                || coverage.ignored.iter().any(|it| is_inside(it, &name));
            match fields_of(&field.ty) {
                Some(inner) if is_entered => self.find_unused(inner, &format!("{name}."), identifiers, found),
                _ if is_entered || coverage.is_ignored(&name, is_guard(field)) => {}
                _ => found.push(Unused { name, field, owner }),
            }
        }
    }

    /// The name of the entity in the request that the field is, or is a value of.
    fn unstored_entity<'u>(&self, Unused { name, field, owner }: &'u Unused<'_>) -> Option<&'u str> {
        if self.is_entity(*owner) {
            return if is_guard(field) { None } else { parent(name) };
        }
        fields_of(&field.ty).is_some_and(|message| self.is_entity(message)).then_some(name)
    }

    fn could_store(&self, step: &Step, given: &Field) -> bool {
        let entity = &self.compiler.schema[step.entity];
        let at = entity.fields.iter().position(|field| field.name == given.name && field.role == Role::Unspecified);
        step.verb.stores()
            && at
                .is_some_and(|at| !entity.key.fields.contains(&at) && step.apply.iter().all(|it| it.target.field != at))
    }

    fn is_entity(&self, message: MessageId) -> bool {
        self.compiler.schema.entities.iter().any(|entity| entity.message == message)
    }

    fn unused_issue(&self, unused: &Unused<'_>, operation: &Operation) -> Issue {
        let (name, request) = (unused.name.as_str(), &self.compiler.schema.messages[self.request].name);
        let field_mask = self.compiler.message_ids.get("google.protobuf.FieldMask").map(|id| Type::Message(*id));
        let (holder, path) = (self.unstored_entity(unused), |name| as_path(name, operation.steps()));
        let advice = match holder {
            _ if !matches!(operation, Operation::Write(_)) => {
                "name it like a key field, or use it as `:name` in `where`, `filter` or `require`; a sort field binds only after those before it".into()
            }
            Some(holder) => format!("add `from: \"{}\"` to the step that is to store it", path(holder)),
            None if is_guard(unused.field) => format!("add `etag: \"{}\"` to the step that it guards", path(name)),
            None if Some(&unused.field.ty) == field_mask.as_ref() => format!("add `mask: \"{}\"` to the update that it is for", path(name)),
            None if self.is_entity(unused.owner) => format!("add `from: \"{REQUEST}\"` to the step that is to store it"),
            None if unused.field.name == "validate_only" => "add `bool validate_only` to the request itself, which each element's must then match".into(),
            None if fields_of(&unused.field.ty).is_some() => format!("add `from: \"{}\"` to a step that is to take its fields", path(name)),
            None => "name it like a field of the entity, or use it in an expression".into(),
        };
        let hint = format!("{advice}; to drop it, add `ignore: \"{}\"` to the pattern", holder.unwrap_or(name));
        Issue::new(format!("nothing uses `{name}` of `{request}`"), hint).near(request)
    }
}

fn is_guard(field: &Field) -> bool {
    matches!(field.role, Role::Etag | Role::Version)
}

/// A dotted name as `from`, `mask` or `etag` would give it.
fn as_path(name: &str, steps: &[Step]) -> String {
    let mut lists = steps.iter().filter_map(|step| step.for_each.as_ref());
    match lists.find(|list| list.name == name || is_inside(name, &list.name)) {
        Some(list) => format!("$each{}", &name[list.name.len()..]),
        None => format!(":{name}"),
    }
}

/// The message whose fields a dotted name can go on to.
fn fields_of(ty: &Type) -> Option<MessageId> {
    if matches!(ty, Type::Map(..)) { None } else { ty.message() }
}

fn parent(name: &str) -> Option<&str> {
    name.rsplit_once('.').map(|(parent, _)| parent)
}
