//! Setting one member of a oneof, which removes the others.

use leadkey_store::{Item, Segment, Value};

use super::{Overlay, Result};
use leadkey_schema::Fault;
use leadkey_schema::types::{Field, Type};

impl Overlay<'_> {
    /// Refuses to drop a member of a oneof that the caller could not clear, or that holds such a field.
    fn check_displaceable(self, member: &Field, held: &Value) -> Result<()> {
        self.named_field(member, None, Some(held))?;
        let Some(kept) = self.within(member.read_scopes).protected_in(&member.ty, held) else { return Ok(()) };
        let fault = match self.scopes.first_lacking(kept.read_scopes | kept.write_scopes, self.scope_names) {
            Some(scope) => {
                Fault::caller(format_args!("would be replaced, and holds a field that needs the scope `{scope}`"))
            }
            None => Fault::request(format_args!("would be replaced, and holds `{}`, which is immutable", kept.name)),
        };
        Err(fault.within(&member.name))
    }

    /// Clears the other members of each oneof that a path has been set through.
    pub fn displace_along(self, ty: &Type, path: &[Segment], value: &mut Value) -> Result<()> {
        let Some((segment, rest)) = path.split_first() else { return Ok(()) };
        let (ty, child) = match (ty, segment, value) {
            (Type::Message(id), Segment::Name(attribute), Value::M(item)) => {
                let fields = &self.messages[*id].fields;
                let Some(field) = fields.iter().find(|field| field.attribute == attribute) else { return Ok(()) };
                self.displace(fields, field, item)?;
                (&field.ty, item.get_mut(attribute))
            }
            (Type::Map(_, element), Segment::Name(name), Value::M(map)) => (&**element, map.get_mut(name)),
            (Type::List(element), Segment::Index(at), Value::L(list)) => (&**element, list.get_mut(*at)),
            _ => return Ok(()),
        };
        child.map_or(Ok(()), |child| self.displace_along(ty, rest, child))
    }

    fn displace(self, fields: &[Field], set: &Field, item: &mut Item) -> Result<()> {
        let mut removed = set.rivals(fields).filter_map(|(_, other)| Some((other, item.remove(&other.attribute)?)));
        removed.try_for_each(|(other, held)| self.check_displaceable(other, &held))
    }

    /// Puts a field's new value, or the one that it keeps, into its message.
    pub fn place(
        self,
        fields: &[Field],
        field: &Field,
        value: Option<Value>,
        is_given: bool,
        item: &mut Item,
    ) -> Result<()> {
        let Some(value) = value else {
            item.remove(&field.attribute);
            return Ok(());
        };
        if item.get(&field.attribute) != Some(&value) || (is_given && field.has_rival_in(fields, item)) {
            self.displace(fields, field, item)?;
            item.insert(field.attribute.clone(), value);
        }
        Ok(())
    }
}
