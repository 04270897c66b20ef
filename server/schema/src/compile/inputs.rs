//! Where the fields of an entity get their values: from `where`, or from the request by name.

use leadkey_store::{Comparison, Segment};

use super::class::Class;
use super::ensure;
use super::expressions::{Namespace, convert, top_level};
use super::methods::MethodCompiler;
use crate::expr::{Expr, Place, Predicate, syntax};
use crate::problem::{Checked, Issue, refuse};
use crate::types::{Field, Role, Type};
use crate::{Binding, Entity, Schema, Tenancy};

/// The value of `from`, `mask` or `etag` that turns it off.
pub(super) const NONE: &str = "none";
/// The value of `from` for the loose fields of the request and its element.
pub(super) const REQUEST: &str = "$request";

/// The parts of a request that can give an entity's fields.
#[derive(Clone)]
pub(super) struct Inputs<'a> {
    schema: &'a Schema,
    request: &'a [Field],
    pub entity: &'a Entity,
    /// The element of `for_each`.
    each: Option<Place>,
    /// The message that holds the fields. Without one they lie loose in the element and the request.
    pub holder: Option<Expr>,
}

impl<'a> MethodCompiler<'a> {
    /// `from` is the step's option of that name.
    pub fn inputs(&self, entity: &'a Entity, for_each: Option<&Place>, name: &str, from: &str) -> Checked<Inputs<'a>> {
        let namespace = Namespace { for_each, ..self.namespace() };
        let each = for_each.map(|_| namespace.each()).transpose().map_err(|issue| issue.near("for_each"))?;
        let (schema, request) = (&self.compiler.schema, self.request_fields());
        let mut inputs = Inputs { schema, request, entity, each, holder: None };
        inputs.holder = match from {
            "" | NONE => inputs.find_holder(name),
            REQUEST => None,
            path => {
                let holder = namespace.request_path(path).map_err(|issue| issue.near(path))?;
                let is_message = holder.place().is_some_and(|place| matches!(place.ty, Type::Message(_)));
                ensure!(is_message, "`{path}` is not one message", "`from` names a message; go through a list with `for_each`", near path);
                Some(holder)
            }
        };
        Ok(inputs)
    }
}

impl Namespace<'_> {
    /// A path such as `:book` or `$each.etag`. As in `for_each`, the colon may be left out.
    pub fn request_path(&self, source: &str) -> Checked<Expr> {
        let namespace = Namespace { item: None, ..*self };
        let (value, _) = namespace.opaque(&syntax::reference(source)?, None)?;
        ensure!(
            matches!(value, Expr::Request(_) | Expr::Each(_)),
            "`{source}` is not a field of the request",
            "write a path such as `:book` or `$each.book`"
        );
        Ok(value)
    }
}

impl Inputs<'_> {
    /// The element if it is of the entity's type, or else the one field of that type in the request or the element.
    /// Of several, it is the one named like the step.
    fn find_holder(&self, step_name: &str) -> Option<Expr> {
        let own_type = Type::Message(self.entity.message);
        let only = |fields: &[Field]| {
            let candidates = Vec::from_iter(fields.iter().filter(|field| field.ty == own_type));
            let found = candidates.iter().find(|field| candidates.len() == 1 || field.name == step_name);
            found.map(|field| field.name.clone())
        };
        match self.each.as_ref().map(|each| (each, &each.ty)) {
            Some((each, ty)) if *ty == own_type => Some(Expr::Each(each.clone())),
            Some((_, Type::Message(element))) if only(self.request).is_none() => {
                let (fields, entity) = (&self.schema.messages[*element].fields, self.entity);
                let is_value = |(at, field): (usize, &Field)| {
                    field.role == Role::Unspecified
                        && !entity.key.fields.contains(&at)
                        && fields.iter().any(|loose| loose.name == field.name)
                };
                // An element that has values of its own is no mere envelope.
                if entity.fields.iter().enumerate().any(is_value) { None } else { self.in_element(&only(fields)?) }
            }
            _ => self.in_request(&only(self.request)?),
        }
    }

    /// Whether the holder is a value of the entity's own type.
    pub fn holds_entity(&self) -> bool {
        let own_type = Type::Message(self.entity.message);
        self.holder.as_ref().and_then(Expr::place).is_some_and(|place| place.ty == own_type)
    }

    /// Whether the elements of `for_each` are whole entities.
    pub fn is_the_element(&self) -> bool {
        self.holds_entity() && self.holder == self.each.clone().map(Expr::Each)
    }

    /// Whether the holder is a field of the element, as in `$each.book`.
    pub fn is_inside_element(&self) -> bool {
        matches!(&self.holder, Some(Expr::Each(place)) if !place.path.nested.is_empty())
    }

    /// Whether the request field is one of the holder's own.
    pub fn holds(&self, source: &Expr) -> bool {
        let name = source.place().and_then(|place| place.name.rsplit('.').next());
        name.and_then(|name| self.in_holder(name)).as_ref() == Some(source)
    }

    /// Whether the request names the holder like this step.
    pub fn holder_is_named(&self, step_name: &str) -> bool {
        let name = self.holder.as_ref().and_then(Expr::place).map(|place| place.name.as_str());
        name.is_some_and(|name| name.rsplit('.').next() == Some(step_name))
    }

    /// What `from` would say to give this step these inputs.
    pub fn as_option(&self) -> String {
        self.holder.as_ref().map_or(REQUEST.into(), Expr::as_path)
    }

    pub fn in_holder(&self, name: &str) -> Option<Expr> {
        self.inside(self.holder.as_ref()?, name)
    }

    pub fn in_element(&self, name: &str) -> Option<Expr> {
        self.inside(&Expr::Each(self.each.clone()?), name)
    }

    pub fn in_request(&self, name: &str) -> Option<Expr> {
        let at = self.request.iter().position(|field| field.name == name)?;
        Some(Expr::Request(top_level(self.request, at)))
    }

    /// A field of this name in the element, or else in the request.
    pub fn loose(&self, name: &str) -> Option<Expr> {
        self.in_element(name).or_else(|| self.in_request(name))
    }

    /// Where the request has a value to store in the field.
    pub fn value(&self, field: usize) -> Option<Expr> {
        let name = &self.entity.fields[field].name;
        if self.holder.is_some() { self.in_holder(name) } else { self.loose(name) }
    }

    /// Where the request has a field of the key. One beside the holder comes first, so that a batch can give its
    /// elements' parent once.
    pub fn key(&self, field: usize) -> Option<Expr> {
        let name = &self.entity.fields[field].name;
        let beside = if self.is_the_element() { self.in_request(name) } else { self.loose(name) };
        beside.or_else(|| self.in_holder(name))
    }

    /// The element itself, where it is a single value.
    pub fn scalar_element(&self) -> Option<Expr> {
        self.each.clone().filter(|each| each.ty.scalar().is_some()).map(Expr::Each)
    }

    pub fn bind(&self, field: usize, source: Expr) -> Checked<Binding> {
        let Field { name, ty, .. } = &self.entity.fields[field];
        if source == Expr::Tenant {
            return Ok(Binding { field, value: source });
        }
        let class = source.place().map_or(Class::Text, |place| Class::of(&place.ty));
        let value = convert((source, class), &Class::of(ty)).map_err(|issue| {
            Issue::new(format!("{}, to give `{name}` of `{}`", issue.message, self.entity.name), issue.hint)
        })?;
        Ok(Binding { field, value })
    }

    pub fn inside(&self, parent: &Expr, name: &str) -> Option<Expr> {
        let place = parent.place().filter(|place| matches!(place.ty, Type::Message(_)))?;
        let namespace = Namespace::of_item(self.schema, &[]);
        let child = namespace.descend(place.clone(), &[Segment::Name(name.into())]).ok()?;
        Some(if matches!(parent, Expr::Each(_)) { Expr::Each(child) } else { Expr::Request(child) })
    }
}

/// One comparison of `where`: a key field against a value that does not depend on the item.
pub(super) struct Term {
    pub field: usize,
    /// `None` is `begins_with`.
    pub comparison: Option<Comparison>,
    pub value: Expr,
}

impl Term {
    pub fn equal(field: usize, value: Expr) -> Self {
        Self { field, comparison: Some(Comparison::Equal), value }
    }
}

impl MethodCompiler<'_> {
    /// Of entities read `together`, each takes the comparisons on its own fields: a parent has none of its children's.
    pub fn terms(
        &mut self,
        namespace: Namespace<'_>,
        entity: &Entity,
        together: &[&Entity],
        source: &str,
    ) -> Checked<Vec<Term>> {
        let has = |entity: &Entity, name: &str| entity.fields.iter().any(|field| field.name == name);
        let is_anothers = |name: &str| !has(entity, name) && together.iter().any(|other| has(other, name));
        let predicate = namespace.predicate_without(source, &is_anothers)?;
        predicate.leaves(&mut |leaf| self.note(leaf));
        let term = |part: &Predicate| {
            let (left, comparison, value) = match part {
                Predicate::Compare(left, comparison, value) if *comparison != Comparison::NotEqual => {
                    (left, Some(*comparison), value)
                }
                Predicate::BeginsWith(left, value) => (left, None, value),
                _ => {
                    return refuse(
                        "a key cannot serve this condition",
                        "`where` joins =, <, <=, >, >=, BETWEEN and begins_with by AND; put the rest in `filter`",
                    );
                }
            };
            let field = match (left, entity.tenancy) {
                (Expr::Field(place), _) if place.path.nested.is_empty() && !value.reads_item() => place.field,
                (Expr::Tenant, Tenancy::Owned(field)) => field,
                _ => {
                    return refuse(
                        "`where` compares a key field with a value",
                        "write the field on one side, and `:name` or a literal on the other",
                    );
                }
            };
            ensure!(
                entity.tenancy != Tenancy::Owned(field)
                    || self.access.cross_tenant
                    || (*value == Expr::Tenant && comparison == Some(Comparison::Equal)),
                "the tenant comes from the caller's token, not from `where`",
                "leave it out, or declare the method `cross_tenant`",
            );
            Ok(Term { field, comparison, value: value.clone() })
        };
        predicate.conjuncts().iter().map(term).collect::<Checked<_>>().map_err(|issue| issue.near(source))
    }

    /// The value of a field that must be known exactly: from `where`, else from the request, else the caller's tenant.
    pub fn equality(&mut self, inputs: &Inputs<'_>, terms: &mut Vec<Term>, field: usize) -> Checked<Option<Binding>> {
        if let Some(at) =
            terms.iter().position(|term| term.field == field && term.comparison == Some(Comparison::Equal))
        {
            return Ok(Some(Binding { field, value: terms.remove(at).value }));
        }
        let is_tenant = inputs.entity.tenancy == Tenancy::Owned(field);
        let named = terms.iter().any(|term| term.field == field);
        let source = if named || (is_tenant && !self.access.cross_tenant) { None } else { inputs.key(field) };
        source.iter().for_each(|source| self.note(source));
        let source = source.or((is_tenant && !self.access.cross_tenant).then_some(Expr::Tenant));
        source.map(|source| inputs.bind(field, source)).transpose()
    }
}
