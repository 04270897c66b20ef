//! Between the two forms of a field that has `formerly`.

use leadkey_store::{Item, Kind, Value};

use crate::fault::{Fault, Result};
use crate::types::{Field, Messages, Proto, Scalar, Type, members};

impl Messages {
    /// The field's stored value, if the item has it in the earlier form. A write that knows both attributes leaves only
    /// one, so where an item has both, the earlier attribute was written last.
    pub fn held_formerly<'a>(&self, field: &Field, item: &'a Item) -> Option<&'a Value> {
        let former = field.former()?;
        let stored = item.get(&former.attribute)?;
        let is_former = former.attribute != field.attribute
            || match former.stored_kind() {
                kind if kind != field.stored_kind() => kind == Some(stored.kind()),
                _ => is_written_as(&former.ty, &field.ty, stored),
            }
            || (!self.reads(field, stored) && self.reads(former, stored));
        is_former.then_some(stored)
    }

    /// Gives the item the field as a record holds it, if the item has it in the earlier form, and says whether it did.
    pub(crate) fn read_former(&self, field: &Field, item: &mut Item) -> Result<bool> {
        let Some((former, stored)) = field.former().zip(self.held_formerly(field, item)) else { return Ok(false) };
        let value = match self.converted(former, field, stored) {
            Some(value) => value,
            None if former.attribute == field.attribute => return Ok(false),
            // Like any value that does not fit, it is refused when it is used, and a write can replace it.
            None if !self.reads(field, stored) => Some(stored.clone()),
            None => return Err(Fault::stored("has a former value that its new form cannot hold").within(&field.name)),
        };
        field.attributes().for_each(|attribute| drop(item.remove(attribute)));
        if let Some(value) = value {
            item.insert(field.attribute.clone(), value);
        }
        Ok(true)
    }

    /// What a record with the form `to` holds for a value of the form `from`, which may be no value. `None` where `to`
    /// cannot hold it. A time loses what is finer than `to`, as it does in any write.
    pub fn converted(&self, from: &Field, to: &Field, stored: &Value) -> Option<Option<Value>> {
        let value = self.conformed(from, stored).unwrap_or_else(|| stored.clone());
        from.ty.converted(&to.ty, value)
    }

    fn reads(&self, form: &Field, stored: &Value) -> bool {
        form.ty.load(self.conformed(form, stored).as_ref().unwrap_or(stored)).is_ok()
    }
}

impl Type {
    /// As [`Messages::converted`], for a value that a record holds.
    pub fn converted(&self, to: &Self, value: Value) -> Option<Option<Value>> {
        if self == to || value == Value::Null {
            return Some(Some(value));
        }
        match recast(self, to, self.load(&value).ok()?.into_owned())? {
            Value::Null => Some(None),
            logical => to.store(logical).ok(),
        }
    }

    fn element(&self) -> Option<Self> {
        match self {
            Self::List(element) | Self::Map(_, element) => Some((**element).clone()),
            Self::Set(member) => Some(Self::Scalar(member.clone())),
            _ => None,
        }
    }
}

/// A logical value as one of another type. NULL is no value.
fn recast(from: &Type, to: &Type, logical: Value) -> Option<Value> {
    let is_blank = |value: &Value| matches!(value.kind(), Kind::S | Kind::B) && value.is_empty();
    let is_decimal = |ty: &Type| ty.scalar().is_some_and(|scalar| scalar.proto == Proto::Decimal);
    let part = |from, to, value| recast(from, to, value).filter(|value| *value != Value::Null);
    Some(match (&from.element(), &to.element(), logical) {
        (_, _, Value::Null) => Value::Null,
        (Some(from), Some(to), Value::L(list)) => {
            Value::L(list.into_iter().map(|value| part(from, to, value)).collect::<Option<_>>()?)
        }
        (Some(from), Some(to), Value::M(map)) => {
            Value::M(map.into_iter().map(|(key, value)| Some((key, part(from, to, value)?))).collect::<Option<_>>()?)
        }
        (None, Some(_), single) if is_blank(&single) => Value::Null,
        (None, Some(to), single) => Value::L(vec![part(from, to, single)?]),
        (Some(from), None, Value::L(list)) => match &list[..] {
            [] => Value::Null,
            [single] if !is_blank(single) => part(from, to, single.clone())?,
            _ => return None,
        },
        (_, _, Value::S(text)) if is_decimal(to) && text.is_empty() => Value::Null,
        (_, _, Value::S(text)) if is_decimal(to) => Value::N(text.parse().ok()?),
        (_, _, Value::N(number)) if is_decimal(from) && !is_decimal(to) => Value::S(number.to_text()),
        (_, _, value) => value,
    })
}

/// Whether a write of the type `former` leaves such a value, and one of `present` does not.
fn is_written_as(former: &Type, present: &Type, stored: &Value) -> bool {
    if former.kind() != present.kind() {
        return former.kind() == Some(stored.kind());
    }
    let writes = |scalar: &Scalar| scalar.rewritten(stored).is_ok_and(|written| written == *stored);
    match (former.element().zip(present.element()), stored) {
        (None, _) => former.scalar().is_some_and(writes) && !present.scalar().is_some_and(writes),
        (Some((former, present)), Value::L(list)) => list.iter().any(|it| is_written_as(&former, &present, it)),
        (Some((former, present)), Value::M(map)) => map.iter().any(|(_, it)| is_written_as(&former, &present, it)),
        (Some((former, present)), set) => members(set).iter().any(|it| is_written_as(&former, &present, it)),
    }
}
