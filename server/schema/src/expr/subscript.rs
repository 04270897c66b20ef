//! Operands in brackets, as in `labels[:key]` and `lines[:position]`.

use std::borrow::Cow;

use leadkey_store::{Segment, Value};

use super::{Bindings, Clause, Edit, Expr, NO_ITEM, Place};
use crate::fault::{Fault, Result};
use crate::types::Integer;

#[derive(Debug, Clone, PartialEq)]
pub struct Subscript {
    /// Among the path's nested segments.
    pub at: usize,
    /// It never reads the item.
    pub value: Expr,
    /// The type of a map's integer keys.
    pub integer_key: Option<Integer>,
    /// Whether it picks an element of a list, and not an entry of a map.
    pub is_position: bool,
}

impl Subscript {
    fn segment(&self, bindings: &Bindings<'_>) -> Result<Segment> {
        let segment = match (&*self.value.evaluate(bindings, NO_ITEM)?, self.integer_key) {
            (Value::N(position), _) if self.is_position => {
                let position = Integer::Int32.fit(*position).and_then(|it| usize::try_from(it).ok());
                position.map(Segment::Index).ok_or_else(|| Fault::request("is not a position in a list"))
            }
            (Value::N(key), Some(integer)) if integer.fit(*key).is_none() => Err(Fault::request(integer.misfit())),
            (Value::N(key), _) => Ok(Segment::Name(key.to_text())),
            (Value::Bool(key), _) => Ok(Segment::Name(key.to_string().into())),
            (Value::S(key), _) if !key.is_empty() => Ok(Segment::Name(key.clone())),
            _ => Err(Fault::request("is a map's key, and may not be empty")),
        };
        segment.map_err(|fault| self.value.source().unwrap_or(&self.value).blamed(fault))
    }
}

impl Place {
    fn resolved(&self, bindings: &Bindings<'_>) -> Result<Self> {
        let mut place = Self { subscripts: Vec::new(), ..self.clone() };
        for subscript in &self.subscripts {
            place.path.nested[subscript.at] = subscript.segment(bindings)?;
        }
        Ok(place)
    }
}

impl Expr {
    pub(super) fn resolved(&self, bindings: &Bindings<'_>) -> Result<Self> {
        let inner = |inner: &Self| inner.resolved(bindings).map(Box::new);
        Ok(match self {
            Self::Field(place) => Self::Field(place.resolved(bindings)?),
            Self::Call(function, argument) => Self::Call(*function, inner(argument)?),
            Self::Binary(operator, left, right) => Self::Binary(*operator, inner(left)?, inner(right)?),
            leaf => leaf.clone(),
        })
    }
}

impl Clause {
    /// The clauses with one call's values in their brackets.
    pub fn resolve_all<'a>(clauses: &'a [Self], bindings: &Bindings<'_>) -> Result<Cow<'a, [Self]>> {
        if !clauses.iter().any(|clause| clause.has_subscripts) {
            return Ok(Cow::Borrowed(clauses));
        }
        let resolved = clauses.iter().map(|clause| clause.resolved(bindings)).collect::<Result<_>>()?;
        Self::in_order(resolved).map(Cow::Owned).map_err(|name| Fault::request("is changed twice").within(&name))
    }

    fn resolved(&self, bindings: &Bindings<'_>) -> Result<Self> {
        let edit = match &self.edit {
            Edit::Set(value) => Edit::Set(value.resolved(bindings)?),
            Edit::Remove => Edit::Remove,
            Edit::AddMembers(members) => Edit::AddMembers(members.resolved(bindings)?),
            Edit::DeleteMembers(members) => Edit::DeleteMembers(members.resolved(bindings)?),
        };
        Ok(Self { target: self.target.resolved(bindings)?, edit, ..*self })
    }
}
