//! Whether a given value is what its caller would read of a stored one.

use std::borrow::Cow;

use leadkey_store::Value;

use super::Overlay;
use leadkey_schema::types::{Field, ScopeSet, Type};

impl Overlay<'_> {
    /// Whether the caller sent back exactly what they would read. All that they sent counts, so a value for a hidden
    /// field is never taken for no change, nor compared with the stored one.
    pub(super) fn reads_same(self, field: &Field, given: Option<&Value>, stored: Option<&Value>) -> bool {
        if field.large.is_some() && matches!(stored, Some(Value::M(_))) {
            return given == stored;
        }
        let (mut sent, mut read) = (Vec::new(), Vec::new());
        let stored = stored.map(|stored| self.rounded(&field.ty, stored));
        self.messages.encode_field(field, given, ScopeSet::ALL, &mut sent).is_ok()
            && self.messages.encode_field(field, stored.as_deref(), self.scopes, &mut read).is_ok()
            && sent == read
    }

    pub(super) fn is_echo(self, ty: &Type, given: &Value, reading: &[u8]) -> bool {
        self.full_reading(ty, given).is_some_and(|sent| sent == reading)
    }

    pub(super) fn full_reading(self, ty: &Type, value: &Value) -> Option<Vec<u8>> {
        Self { scopes: ScopeSet::ALL, ..self }.reading(ty, value)
    }

    pub(super) fn reading(self, ty: &Type, value: &Value) -> Option<Vec<u8>> {
        let mut encoded = Vec::new();
        self.messages.encode_value(ty, &self.rounded(ty, value), 1, self.scopes, &mut encoded).ok().map(|()| encoded)
    }

    /// Other writers may store times more finely than a field's form holds, and a request's are rounded to that form.
    fn rounded<'v>(self, ty: &Type, stored: &'v Value) -> Cow<'v, Value> {
        let inner = |ty: &Type, value| self.rounded(ty, value).into_owned();
        Cow::Owned(match (ty, stored) {
            (_, Value::Null) => return Cow::Borrowed(stored),
            (Type::Scalar(scalar) | Type::Set(scalar), _) if scalar.rounds() => {
                let rounded = ty.load(stored).and_then(|logical| ty.store(logical.into_owned()));
                return rounded.ok().flatten().map_or(Cow::Borrowed(stored), Cow::Owned);
            }
            (Type::List(element), Value::L(list)) => Value::L(list.iter().map(|value| inner(element, value)).collect()),
            (Type::Map(_, element), Value::M(map)) => {
                Value::M(map.iter().map(|(name, value)| (name.clone(), inner(element, value))).collect())
            }
            (Type::Message(id), Value::M(item)) => {
                let field =
                    |field: &Field| Some((field.attribute.clone(), inner(&field.ty, item.get(&field.attribute)?)));
                Value::M(self.messages[*id].fields.iter().filter_map(field).collect())
            }
            _ => return Cow::Borrowed(stored),
        })
    }
}
