//! Resolves and type-checks the values in expressions.

use leadkey_store::{Path, Segment, Value};

use super::class::Class;
use super::{already_reported, ensure};
use crate::expr::syntax::{Node, Root, name_of};
use crate::expr::{EACH, Expr, Function, Operator, Place};
use crate::problem::{Checked, Issue, refuse};
use crate::types::{Field, Json, Role, ScopeSet, TimeFormat, Type};
use crate::{Schema, Step};

/// Each value of a written list nests its expression one deeper.
const MAX_LIST: usize = 100;

pub(super) type Typed = (Expr, Class);

/// What an expression may refer to where it stands.
#[derive(Clone, Copy)]
pub(super) struct Namespace<'a> {
    pub schema: &'a Schema,
    pub item: Option<&'a [Field]>,
    /// With the request come `$tenant`, `$now` and `$claims`.
    pub request: Option<&'a [Field]>,
    pub for_each: Option<&'a Place>,
    pub steps: &'a [Step],
    /// The names of earlier steps that have a problem, and no entity to refer to.
    pub lost_steps: &'a [&'a str],
}

impl<'a> Namespace<'a> {
    pub fn of_item(schema: &'a Schema, fields: &'a [Field]) -> Self {
        Self { schema, item: Some(fields), request: None, for_each: None, steps: &[], lost_steps: &[] }
    }

    /// A value of the wanted class.
    pub fn value_as(&self, node: &Node, wanted: &Class) -> Checked<Expr> {
        convert(self.value(node, Some(wanted))?, wanted)
    }

    /// Literals and claims take their type from `hint`.
    pub fn value(&self, node: &Node, hint: Option<&Class>) -> Checked<Typed> {
        let element_hint = hint.map(|hint| if let Class::List(element) = hint { element } else { hint });
        match node {
            Node::Text(text) => text_literal(text, element_hint),
            Node::Bool(truth) => Ok((Expr::Constant(Value::Bool(*truth)), Class::Bool)),
            Node::Number(number) => {
                let class = element_hint.filter(|hint| **hint == Class::Duration).cloned();
                Ok((Expr::Constant(Value::N(*number)), class.unwrap_or(Class::Number)))
            }
            Node::List(nodes) => {
                let Some(class @ Class::List(_)) = hint else {
                    return refuse(
                        "a list stands where one value is needed",
                        "lists are for `IN`, sets and `list_append`",
                    );
                };
                ensure!(nodes.len() <= MAX_LIST, "a list has more than {MAX_LIST} values", "pass them in the request");
                let empty = Expr::Constant(Value::L(Vec::new()));
                let append = |list, node| {
                    Ok(Expr::Binary(Operator::Append, Box::new(list), Box::new(self.value_as(node, class)?)))
                };
                Ok((nodes.iter().try_fold(empty, append)?, class.clone()))
            }
            Node::Reference(..) | Node::Subscripted(..) => {
                let typed = self.opaque(node, hint)?;
                self.check_not_large(&typed.0).map(|()| typed)
            }
            Node::Call(name, arguments) => self.call(name, arguments, hint),
            Node::Sum { subtracts, left, right } => self.sum(*subtracts, left, right),
        }
    }

    /// As [`Self::value`], where nothing looks inside the value, so that it may be a large field.
    pub fn opaque(&self, node: &Node, hint: Option<&Class>) -> Checked<Typed> {
        match node {
            Node::Reference(root, path) => self.reference(root, path, hint),
            Node::Subscripted(path, operands) => self.subscripted(path, operands),
            _ => self.value(node, hint),
        }
    }

    fn sum(&self, subtracts: bool, left: &Node, right: &Node) -> Checked<Typed> {
        let numeric = |node| {
            let typed = self.value(node, Some(&Class::Number))?;
            if typed.1 == Class::Text {
                Ok((convert(typed, &Class::Number)?, Class::Number))
            } else {
                Ok::<_, Issue>(typed)
            }
        };
        let ((left, left_class), (right, right_class)) = (numeric(left)?, numeric(right)?);
        let class = match (&left_class, &right_class) {
            (Class::Number | Class::Json(Json::Value), Class::Number) => Class::Number,
            (Class::Time | Class::Duration, Class::Number | Class::Duration) => left_class,
            (Class::Time, Class::Time) if subtracts => Class::Duration,
            _ => {
                return refuse(
                    format!("{left_class} and {right_class} cannot be added or subtracted"),
                    "add numbers, or add seconds or a duration to a time",
                );
            }
        };
        Ok((
            Expr::Binary(if subtracts { Operator::Minus } else { Operator::Plus }, Box::new(left), Box::new(right)),
            class,
        ))
    }

    fn call(&self, name: &str, arguments: &[Node], hint: Option<&Class>) -> Checked<Typed> {
        match (name, arguments) {
            ("size", [sized]) => {
                let (sized, class) = self.value(sized, Some(&Class::List(Box::new(Class::Text))))?;
                let has_size =
                    matches!(class, Class::Text | Class::Bytes | Class::List(_) | Class::Map(..) | Class::Json(_));
                ensure!(has_size, "{class} has no size", "`size` is for text, bytes, lists, sets and maps");
                Ok((Expr::Call(Function::Size, Box::new(sized)), Class::Number))
            }
            ("if_not_exists", [first @ (Node::Reference(..) | Node::Subscripted(..)), fallback]) => {
                let (first, class) = self.value(first, hint)?;
                let fallback = self.value_as(fallback, &class)?;
                Ok((Expr::Binary(Operator::IfMissing, Box::new(first), Box::new(fallback)), class))
            }
            ("list_append", [left, right]) => {
                let Some(class @ Class::List(_)) = hint else {
                    return refuse("`list_append` gives a list", "assign it to a repeated field");
                };
                let (left, right) = (self.value_as(left, class)?, self.value_as(right, class)?);
                Ok((Expr::Binary(Operator::Append, Box::new(left), Box::new(right)), class.clone()))
            }
            _ => Err(bad_call(name, &["size(field)", "if_not_exists(field, value)", "list_append(list, list)"])),
        }
    }

    pub fn reference(&self, root: &Root, path: &[Segment], hint: Option<&Class>) -> Checked<Typed> {
        let typed = |wrap: &dyn Fn(Place) -> Expr, place: Place| {
            let class = Class::of(&place.ty);
            Ok((wrap(place), class))
        };
        if *root == Root::Item {
            let name = path.first().map(name_of).unwrap_or_default();
            let outside = || {
                Issue::new(
                    format!("`{name}` would be a stored field, and none is read here"),
                    format!("write `:{name}` for the request's field"),
                )
            };
            return typed(&Expr::Field, self.place(self.item.ok_or_else(outside)?, "the entity", path)?);
        }
        let Some(request) = self.request else {
            return refuse(
                "`when` can use only the entity's fields and literals",
                "an index must not depend on who writes, or when",
            );
        };
        match root {
            Root::Item | Root::Request => typed(&Expr::Request, self.place(request, "the request", path)?),
            Root::Step(name) if self.lost_steps.contains(&name.as_str()) => Err(already_reported()),
            Root::Step(name) => {
                let known = self.steps.iter().map(|step| &step.name).filter(|name| !name.is_empty());
                let at = self.steps.iter().position(|step| step.name == name);
                let at = at.ok_or_else(|| {
                    Issue::unknown(format!("no earlier step of a transaction is named `{name}`"), name, known)
                })?;
                ensure!(
                    self.steps[at].for_each.is_none(),
                    "step `{name}` has many items",
                    "refer to a step without `for_each`"
                );
                typed(
                    &|place| Expr::Step(at, place),
                    self.place(&self.schema[self.steps[at].entity].fields, "the step's entity", path)?,
                )
            }
            Root::Variable(name) => match (name.as_str(), path) {
                ("tenant", []) => Ok((Expr::Tenant, Class::Text)),
                ("now", []) => Ok((Expr::Now, Class::Time)),
                ("each", _) => typed(&Expr::Each, self.descend(self.each()?, path)?),
                ("claims", [Segment::Name(claim), nested @ ..]) => {
                    let class = hint.cloned().unwrap_or(Class::ANY);
                    let kind = class.json_kind();
                    ensure!(
                        kind.is_some() || class == Class::ANY,
                        "a claim cannot be {class}",
                        "claims hold text, numbers, booleans and lists"
                    );
                    Ok((Expr::Claim(Path { attribute: claim.clone(), nested: nested.into() }, kind), class))
                }
                _ => Err(Issue::unknown(
                    format!("`${name}` cannot be used like this"),
                    &format!("${name}"),
                    ["$tenant", "$now", "$claims.name", "$each"],
                )),
            },
        }
    }

    /// The element that `for_each` is at.
    pub fn each(&self) -> Checked<Place> {
        let Some(list) = self.for_each else {
            return refuse("`$each` needs `for_each`", "name a repeated request field in `for_each`");
        };
        let ty = match &list.ty {
            Type::List(element) => (**element).clone(),
            Type::Set(member) => Type::Scalar(member.clone()),
            _ => return refuse(format!("`{}` is not a repeated field", list.name), "`for_each` goes through a list"),
        };
        Ok(Place { path: Path::new(EACH), ty, presence: false, enclosing: None, ..list.clone() })
    }

    pub fn place(&self, fields: &[Field], owner: &str, path: &[Segment]) -> Checked<Place> {
        let name = path.first().map(name_of).unwrap_or_default();
        let (at, _) = find_field(fields, owner, &name)?;
        self.descend(top_level(fields, at), path.get(1..).unwrap_or_default())
    }

    pub fn descend(&self, place: Place, path: &[Segment]) -> Checked<Place> {
        path.iter().try_fold(place, |parent, segment| {
            let (name, step) = (&parent.name, name_of(segment));
            let mut child = Place {
                name: format!("{name}{}{step}", if step.starts_with('[') { "" } else { "." }).into(),
                path: parent.path.clone().join(segment.clone()),
                presence: true,
                enclosing: Some(parent.path.clone()),
                ..parent.clone()
            };
            child.ty = match (&parent.ty, segment) {
                (Type::Message(id), Segment::Name(_)) => {
                    let (_, field) = find_field(&self.schema.messages[*id].fields, &format!("`{name}`"), &step)?;
                    child.path = parent.path.clone().join(Segment::Name(field.attribute.clone()));
                    child.presence = field.presence;
                    child.read_scopes = parent.read_scopes | field.read_scopes;
                    child.write_scopes = parent.write_scopes | field.write_scopes;
                    child.redacted |= field.redacted;
                    field.ty.clone()
                }
                (Type::Map(_, element), Segment::Name(_)) | (Type::List(element), Segment::Index(_)) => {
                    (**element).clone()
                }
                (Type::Json(_), _) => Type::Json(Json::Value),
                _ => {
                    return refuse(
                        format!("`{name}` has no `{step}` inside it"),
                        "`.name` is for messages and maps, and `[0]` for lists",
                    );
                }
            };
            Ok(child)
        })
    }

    /// The scopes of a place and of all that is inside it.
    pub fn deep_scopes(&self, place: &Place, pick: fn(&Field) -> ScopeSet, own: ScopeSet) -> ScopeSet {
        self.schema.messages.fields_inside(&place.ty).into_iter().fold(own, |scopes, field| scopes | pick(field))
    }
}

pub(super) fn top_level(fields: &[Field], at: usize) -> Place {
    let Field { name, attribute, ty, presence, read_scopes, write_scopes, redacted, .. } = fields[at].clone();
    Place {
        name,
        path: Path::new(attribute),
        field: at,
        ty,
        presence,
        enclosing: None,
        read_scopes,
        write_scopes,
        redacted,
        subscripts: Vec::new(),
    }
}

fn find_field<'a>(fields: &'a [Field], owner: &str, name: &str) -> Checked<(usize, &'a Field)> {
    let known = fields.iter().filter(|field| field.number != 0 || field.role != Role::Tenant).map(|field| &field.name);
    let found = fields.iter().enumerate().find(|(_, field)| field.name == name);
    let message = || format!("{owner} has no field `{name}`");
    let is_capitals = name.len() > 2 && !name.contains(char::is_lowercase);
    found.ok_or_else(|| match is_capitals && !known.clone().any(|known| known.eq_ignore_ascii_case(name)) {
        true => Issue::new(message(), format!("an enum's value goes in quotes: `'{name}'`")),
        false => Issue::unknown(message(), name, known),
    })
}

pub(super) fn bad_call(name: &str, signatures: &[&str]) -> Issue {
    Issue::new(
        format!("`{name}` cannot be called here with these arguments"),
        format!("this place takes {}", signatures.join(", ")),
    )
}

fn text_literal(text: &str, hint: Option<&Class>) -> Checked<Typed> {
    let value = match hint {
        Some(Class::Enum(known)) => {
            let value = known
                .values
                .iter()
                .find(|(_, name, _)| name == text)
                .or_else(|| known.values.iter().find(|value| value.2 == text));
            let names = known.values.iter().map(|(_, name, _)| name);
            let (number, ..) = value
                .ok_or_else(|| Issue::unknown(format!("`{text}` is not a value of {}", known.name), text, names))?;
            i64::from(*number).into()
        }
        Some(Class::Time | Class::Date) => {
            return match (TimeFormat::rfc_3339().parse(text), TimeFormat::date().parse(text)) {
                (Some(time), _) => Ok((Expr::Constant(Value::N(time)), Class::Time)),
                (_, Some(date)) => Ok((Expr::Constant(Value::N(date)), Class::Date)),
                _ => refuse(format!("`{text}` is not a time"), "write '2030-01-31T12:00:00Z' or '2030-01-31'"),
            };
        }
        _ => return Ok((Expr::Constant(text.into()), Class::Text)),
    };
    Ok((Expr::Constant(value), hint.cloned().unwrap_or(Class::Text)))
}

/// The conversions that need no asking.
pub(super) fn convert((expr, class): Typed, wanted: &Class) -> Checked<Expr> {
    let call = |function, expr| Ok(Expr::Call(function, Box::new(expr)));
    match (&class, wanted) {
        _ if class == *wanted => Ok(expr),
        (Class::Text | Class::Number | Class::Bool | Class::Json(_), Class::Json(Json::Value))
        | (Class::Date, Class::Time) => Ok(expr),
        (Class::Number, Class::Duration) => Ok(expr),
        (Class::Time, Class::Date) => call(Function::StartOfDay, expr),
        (Class::Text, Class::Number) if expr.source().is_some() => call(Function::ParseNumber, expr),
        (_, Class::List(element)) if !matches!(class, Class::List(_)) => {
            call(Function::ListOf, convert((expr, class), element)?)
        }
        _ => {
            let subject = expr.place().map_or("the value".into(), |place| format!("`{}`", place.name));
            refuse(format!("{subject} is {class}, where {wanted} is needed"), "give both sides the same type")
        }
    }
}
