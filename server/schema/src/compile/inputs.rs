//! Where the fields of an entity get their values: from `where`, or from the request by name.

use leadkey_store::{Comparison, Segment};

use super::class::Class;
use super::ensure;
use super::expressions::{Scope, convert, top_level};
use super::methods::Planner;
use crate::expr::{Expr, Place, Predicate};
use crate::problem::{Checked, Issue, refuse};
use crate::types::{Field, Type};
use crate::{Binding, Entity, Tenancy};

/// The parts of a request that can give an entity's fields, in order of precedence.
pub(super) struct Inputs<'a> {
    scope: Scope<'a>,
    entity: &'a Entity,
    /// The element of `for_each`.
    each: Option<Place>,
    /// The element or request field of the entity's own type.
    whole: Option<Expr>,
}

impl<'a> Inputs<'a> {
    pub fn new(scope: Scope<'a>, entity: &'a Entity, step_name: &str) -> Checked<Self> {
        let each = scope.for_each.map(|_| scope.each()).transpose()?;
        let (request, own_type) = (scope.request.unwrap_or_default(), Type::Message(entity.message));
        let mut candidates: Vec<usize> = (0..request.len()).filter(|at| request[*at].ty == own_type).collect();
        if candidates.len() > 1 {
            candidates.retain(|at| request[*at].name == step_name);
        }
        let whole = match &each {
            Some(each) if each.ty == own_type => Some(Expr::Each(each.clone())),
            _ => candidates.first().map(|at| Expr::Request(top_level(request, *at))),
        };
        Ok(Self { scope, entity, each, whole })
    }

    pub fn whole(&self) -> Option<&Expr> {
        self.whole.as_ref()
    }

    /// The field inside the request's own entity.
    pub fn in_whole(&self, field: usize) -> Option<Expr> {
        self.inside(self.whole.as_ref()?, &self.entity.fields[field].name)
    }

    /// A field of this name in the element, or else in the request.
    pub fn by_name(&self, name: &str) -> Option<Expr> {
        let request = self.scope.request.unwrap_or_default();
        let in_each = self.each.as_ref().and_then(|each| self.inside(&Expr::Each(each.clone()), name));
        in_each
            .or_else(|| Some(Expr::Request(top_level(request, request.iter().position(|field| field.name == name)?))))
    }

    pub fn find(&self, field: usize) -> Option<Expr> {
        let name = &self.entity.fields[field].name;
        // A request field of the key's name gives the key of every element, such as their parent's id.
        let request_only = Self { each: None, whole: None, ..*self };
        match self.whole {
            Some(Expr::Each(_)) => request_only.by_name(name),
            _ => self.by_name(name),
        }
        .or_else(|| self.in_whole(field))
    }

    /// The element itself, where it is a single value.
    pub fn scalar_element(&self) -> Option<Expr> {
        self.each.clone().filter(|each| each.ty.scalar().is_some()).map(Expr::Each)
    }

    pub fn bind(&self, field: usize, source: Expr) -> Checked<Binding> {
        let Field { name, ty, .. } = &self.entity.fields[field];
        let class = source.place().map_or(Class::Text, |place| Class::of(&place.ty));
        let value = convert((source, class), &Class::of(ty)).map_err(|issue| {
            Issue::new(format!("{}, to give `{name}` of `{}`", issue.message, self.entity.name), issue.hint)
        })?;
        Ok(Binding { field, value })
    }

    fn inside(&self, parent: &Expr, name: &str) -> Option<Expr> {
        let place = parent.place().filter(|place| matches!(place.ty, Type::Message(_)))?;
        let child = self.scope.descend(place.clone(), &[Segment::Name(name.into())]).ok()?;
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

impl Planner<'_> {
    /// Of entities read `together`, each takes the comparisons on its own fields: a parent has none of its children's.
    pub fn terms(
        &mut self,
        scope: Scope<'_>,
        entity: &Entity,
        together: &[&Entity],
        source: &str,
    ) -> Checked<Vec<Term>> {
        let has = |entity: &Entity, name: &str| entity.fields.iter().any(|field| field.name == name);
        let is_anothers = |name: &str| !has(entity, name) && together.iter().any(|other| has(other, name));
        let predicate = scope.predicate_without(source, &is_anothers)?;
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
        let source = if named || (is_tenant && !self.access.cross_tenant) { None } else { inputs.find(field) };
        source.iter().for_each(|source| self.note(source));
        let source = source.or((is_tenant && !self.access.cross_tenant).then_some(Expr::Tenant));
        source.map(|source| inputs.bind(field, source)).transpose()
    }
}
