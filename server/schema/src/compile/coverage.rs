//! The coverage rule: every leaf of a request has a consumer, so that nothing a caller sends is dropped in silence.
//!
//! Fields are known by their dotted names, which go through lists: `requests.book.title`.

use std::collections::BTreeSet;

use leadkey_store::Text;

use super::methods::MethodCompiler;
use crate::expr::{Expr, Function, Place};
use crate::problem::Issue;
use crate::types::{Field, MessageId, Role, Type};
use crate::{Hoisted, Operation, Step};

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

    /// Whether `ignore` names the request field, or a message around it.
    pub fn ignores(&self, source: &Expr) -> bool {
        let name = source.place().map_or("", |place| &place.name);
        self.ignored.iter().any(|ignored| name == ignored || is_inside(name, ignored))
    }

    /// Ignoring the rest of a message leaves its etag in force.
    pub fn ignores_etag(&self, source: &Expr) -> bool {
        source.place().is_some_and(|place| self.ignored.contains(&place.name))
    }

    fn is_used(&self, name: &str) -> bool {
        self.touched.contains(name) || any_inside(&self.touched, name)
    }
}

fn is_inside(name: &str, outer: &str) -> bool {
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
    pub fn check_coverage(&mut self, operation: &mut Operation) {
        let steps = match operation {
            Operation::Get(step) => std::slice::from_mut(&mut **step),
            Operation::GetTogether(steps) => steps,
            Operation::Write(writes) => &mut writes.steps,
            _ => &mut [],
        };
        let hoisted = Vec::from_iter(steps.iter().map(|step| self.hoisted(step)));
        for (step, hoisted) in steps.iter_mut().zip(hoisted) {
            hoisted
                .iter()
                .flat_map(|it| [&it.in_element, &it.in_request])
                .for_each(|place| self.coverage.consume(place));
            step.hoisted.extend(hoisted);
        }
        self.check_ignored();

        // A read may be given a whole item, of which it needs only the key.
        let is_write = matches!(operation, Operation::Write(_));
        let read = operation.entities().into_iter().map(|entity| self.compiler.schema[entity].message);
        let identifiers = if is_write { Vec::new() } else { read.collect() };
        let mut unused = Vec::new();
        self.find_unused(self.request, "", &identifiers, &mut unused);
        // One error is enough for all the fields of an entity that no step stores.
        unused.dedup_by(|next, first| {
            self.is_entity(first.owner) && parent(&first.name).is_some_and(|it| Some(it) == parent(&next.name))
        });
        for unused in unused {
            self.issues.push(self.unused_issue(&unused, is_write));
        }
    }

    /// Fields of one name and type in the element and the request, of which the method uses just one.
    fn hoisted(&self, step: &Step) -> Vec<Hoisted> {
        let Ok(inputs) = self.inputs(&self.compiler.schema[step.entity], step.for_each.as_ref(), "", "") else {
            return Vec::new();
        };
        let pair = |field: &Field| {
            let (of_element, of_request) = (inputs.in_element(&field.name)?, inputs.in_request(&field.name)?);
            let (in_element, in_request) = (of_element.place()?.clone(), of_request.place()?.clone());
            let is_settled = |it: &Expr, place: &Place| {
                self.coverage.is_used(&place.name)
                    || self.coverage.excused.contains(&place.name)
                    || self.coverage.ignores(it)
            };
            let serves_both =
                |used: &Place, other: &Expr, its: &Place| self.coverage.is_used(&used.name) && !is_settled(other, its);
            let is_hoisted = serves_both(&in_element, &of_request, &in_request)
                || serves_both(&in_request, &of_element, &in_element);
            // One etag cannot be that of every element.
            let is_etag = step.expected.iter().any(|guard| guard.value.source() == Some(&of_element));
            (is_hoisted && !is_etag && field.scalar().is_some() && in_element.ty == in_request.ty)
                .then_some(Hoisted { in_element, in_request })
        };
        self.request_fields().iter().filter_map(pair).collect()
    }

    fn check_ignored(&mut self) {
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
            let is_named_in = |names: &BTreeSet<Text>| names.contains(name.as_str());
            if is_named_in(&coverage.consumed)
                || is_named_in(&coverage.excused)
                || coverage.ignored.iter().any(|it| *it == name)
            {
                continue;
            }
            let is_entered = coverage.is_used(&name)
                || any_inside(&coverage.excused, &name)
                || coverage.ignored.iter().any(|it| is_inside(it, &name));
            match fields_of(&field.ty) {
                _ if !is_entered => found.push(Unused { name, field, owner }),
                Some(inner) => self.find_unused(inner, &format!("{name}."), identifiers, found),
                None => {}
            }
        }
    }

    fn is_entity(&self, message: MessageId) -> bool {
        self.compiler.schema.entities.iter().any(|entity| entity.message == message)
    }

    fn unused_issue(&self, Unused { name, field, owner }: &Unused<'_>, is_write: bool) -> Issue {
        let request = &self.compiler.schema.messages[self.request].name;
        let is_mask = field.ty.message() == self.compiler.message_ids.get("google.protobuf.FieldMask").copied();
        let advice = match field.role {
            _ if !is_write => {
                "name it like a key field, or use it as `:name` in `where`, `filter` or `require`; a sort field binds only after those before it"
            }
            Role::Etag | Role::Version => "name it in the `etag` of the step that it guards",
            _ if self.is_entity(*owner) => "name its message in the `from` of the step that is to store it",
            _ if fields_of(&field.ty).is_some_and(|message| self.is_entity(message)) => {
                "name it in the `from` of the step that is to store it"
            }
            _ if is_mask && field.ty.message().is_some() => "name it in the `mask` of an update",
            _ => "name it like a field of the entity, or use it in an expression",
        };
        let ignored = match parent(name) {
            Some(parent) if self.is_entity(*owner) && !matches!(field.role, Role::Etag | Role::Version) => parent,
            _ => name,
        };
        let hint = format!("{advice}; to drop it, add `ignore: \"{ignored}\"` to the pattern");
        Issue::new(format!("nothing uses `{name}` of `{request}`"), hint).near(request)
    }
}

/// The message whose fields a dotted name can go on to.
fn fields_of(ty: &Type) -> Option<MessageId> {
    if matches!(ty, Type::Map(..)) { None } else { ty.message() }
}

fn parent(name: &str) -> Option<&str> {
    name.rsplit_once('.').map(|(parent, _)| parent)
}
