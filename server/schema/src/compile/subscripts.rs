//! Type-checks a path that has operands in brackets.

use leadkey_store::Segment;

use super::class::Class;
use super::expressions::{Namespace, Typed, convert};
use super::{already_reported, ensure};
use crate::expr::syntax::{Node, Root, name_of};
use crate::expr::{Expr, Place, Subscript};
use crate::problem::{Checked, refuse};
use crate::types::{Proto, Scalar, Type};

impl Namespace<'_> {
    pub fn subscripted(&self, path: &[Segment], operands: &[(usize, Node)]) -> Checked<Typed> {
        let (Expr::Field(mut place), _) = self.reference(&Root::Item, &path[..1], None)? else {
            return Err(already_reported());
        };
        for (at, segment) in path.iter().enumerate().skip(1) {
            place = match operands.iter().find(|(position, _)| *position == at) {
                Some((_, operand)) => self.subscript(place, segment, operand)?,
                None => self.descend(place, &path[at..=at])?,
            };
        }
        let class = Class::of(&place.ty);
        Ok((Expr::Field(place), class))
    }

    /// Until a call fills it in, the path holds the operand's text, so that equal operands name the same place.
    fn subscript(&self, parent: Place, text: &Segment, operand: &Node) -> Checked<Place> {
        let (name, at) = (format!("{}{}", parent.name, name_of(text)), parent.path.nested.len());
        let (class, key) = match &parent.ty {
            Type::Map(key, _) => (Class::of(&Type::Scalar(Scalar::plain(key.clone()))), Some(key.clone())),
            Type::List(_) => (Class::Number, None),
            Type::Json(_) if self.value(operand, Some(&Class::Text))?.1 == Class::Number => (Class::Number, None),
            Type::Json(_) => (Class::Text, Some(Proto::String)),
            _ => {
                return refuse(
                    format!("`{}` takes no operand in brackets", parent.name),
                    "brackets are for maps and lists",
                );
            }
        };
        let value = convert(self.value(operand, Some(&class))?, &class)?;
        ensure!(
            !value.reads_item(),
            "the brackets of `{name}` hold a stored field",
            "give a value from the request, the token or an earlier step"
        );
        let any_position = Segment::Index(0);
        let mut place = self.descend(parent, std::slice::from_ref(if key.is_some() { text } else { &any_position }))?;
        (place.name, place.path.nested[at]) = (name.into(), text.clone());
        let integer_key = if let Some(Proto::Integer(integer)) = key { Some(integer) } else { None };
        place.subscripts.push(Subscript { at, value, integer_key, is_position: key.is_none() });
        Ok(place)
    }
}
