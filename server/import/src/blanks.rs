//! How items say that a field has no value, and the declaration that makes a new item say it the same way.

use leadkey_schema::types::Empty;
use leadkey_store::Value;

use super::shapes::Shape;

/// Of the items or maps that could hold an attribute, how many have each kind of blank.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Blanks {
    pub absent: usize,
    pub null: usize,
    pub empty: usize,
}

#[derive(Clone, Copy, Default)]
pub struct Presence {
    pub is_optional: bool,
    /// `None` where the field is stored alike under `STORE` and `OMIT`.
    pub empty: Option<Empty>,
}

impl Blanks {
    /// `values` are those of the attribute in as many of the `holders` as have it.
    pub fn count(values: &[&Value], holders: usize) -> Self {
        Self {
            absent: holders.saturating_sub(values.len()),
            null: values.iter().filter(|value| ***value == Value::Null).count(),
            empty: values.iter().filter(|value| value.is_empty()).count(),
        }
    }

    /// An attribute that every item has is always stored, since other code may count on finding it.
    pub fn presence(self, shape: &Shape) -> Presence {
        let can_be_unset = self.absent + self.null > 0;
        let null = (self.null > self.absent).then_some(Empty::Null);
        match shape {
            Shape::Text | Shape::Bytes if !can_be_unset => Presence { is_optional: false, empty: Some(Empty::Store) },
            Shape::Text | Shape::Bytes | Shape::Integer | Shape::Decimal | Shape::Bool | Shape::Flag => {
                Presence { is_optional: can_be_unset, empty: null }
            }
            // A list or map cannot be unset, so one kind of blank stands for all. Code that appends needs the empty one.
            Shape::List(_) | Shape::Map(_) => {
                let stores = !can_be_unset || (self.empty > 0 && 10 * self.empty >= self.null);
                Presence {
                    is_optional: false,
                    empty: if stores { Some(Empty::Store) } else { null.or(Some(Empty::Omit)) },
                }
            }
            // NULL is one of a free-form value's own values.
            Shape::Free(None) | Shape::Json(None) => Presence::default(),
            _ => Presence { is_optional: false, empty: null },
        }
    }
}
