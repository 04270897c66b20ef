//! From a stored value to the form of its field's type. Each function gives `None` for a value that is in that form
//! already, and for one that has no single meaning, which is refused when it is used.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use leadkey_store::{Item, Kind, Number, Value};

use super::json;
use crate::types::{Field, Json, LAST_SECOND, Messages, Proto, Role, Scalar, Type, members, set_of};

impl Messages {
    /// For an attribute of an item.
    #[inline]
    pub fn conformed(&self, field: &Field, stored: &Value) -> Option<Value> {
        match field.role {
            _ if field.is_verbatim => None,
            Role::ExpireTime | Role::DeleteTime if *stored != Value::Null && field.is_no_time(stored) => {
                // A TTL in milliseconds is past the last time there is, and must compare as later than now.
                let is_far_off = field.role == Role::ExpireTime && stored.as_number() > Some(Number::ZERO);
                Some(if is_far_off { LAST_SECOND.into() } else { Value::Null })
            }
            _ => self.conform_field(field, stored, false),
        }
    }

    #[inline]
    pub(super) fn conform_field(&self, field: &Field, stored: &Value, in_json: bool) -> Option<Value> {
        match (&field.ty, stored) {
            (Type::Scalar(Scalar { proto: Proto::String, .. }), Value::S(_)) => None,
            (Type::Scalar(scalar), _) => scalar.conformed(stored, in_json),
            // Any other `Value` that holds text means that text.
            (Type::Json(Json::Value), Value::S(text)) if field.as_json => json::parse(text),
            (ty, _) => self.conform(ty, stored, in_json),
        }
    }

    pub(super) fn conform(&self, ty: &Type, stored: &Value, in_json: bool) -> Option<Value> {
        let or_itself = |value: Value| self.conform(ty, &value, in_json).unwrap_or(value);
        match (ty, stored) {
            (Type::Scalar(scalar), _) => scalar.conformed(stored, in_json),
            (_, Value::Null) | (Type::Json(Json::Value), _) => None,
            (_, Value::S(text)) if text.is_empty() => Some(Value::Null),
            (_, Value::S(text)) => {
                let parsed = json::parse(text).filter(|parsed| parsed.kind() != Kind::S)?;
                let value = self.conform(ty, &parsed, true).unwrap_or(parsed);
                (value == Value::Null || ty.kind() == Some(value.kind())).then_some(value)
            }
            (Type::Message(id), Value::M(item)) => {
                let of_field = |field: &Field| self.conform_field(field, item.get(&field.attribute)?, in_json);
                with_entries(item, self[*id].fields.iter().filter_map(|it| Some((&*it.attribute, of_field(it)?))))
            }
            (Type::Map(_, element), Value::M(map)) => {
                let changed = map.iter().filter_map(|(key, it)| Some((&**key, self.conform(element, it, in_json)?)));
                with_entries(map, changed)
            }
            (Type::List(element), Value::L(list)) => {
                let mut changed = None;
                for (at, value) in list.iter().enumerate() {
                    if let Some(value) = self.conform(element, value, in_json) {
                        changed.get_or_insert_with(|| list.clone())[at] = value;
                    }
                }
                changed.map(Value::L)
            }
            (Type::Set(member), Value::L(list)) => {
                let list = Vec::from_iter(list.iter().map(|it| member.conformed(it, in_json).unwrap_or(it.clone())));
                list.iter().all(|it| it.kind() == member.kind()).then(|| set_of(list).unwrap_or(Value::Null))
            }
            (Type::List(_) | Type::Json(Json::List), Value::Ss(_) | Value::Ns(_) | Value::Bs(_)) => {
                Some(or_itself(Value::L(members(stored))))
            }
            (Type::Set(_), Value::Ss(_) | Value::Ns(_) | Value::Bs(_)) if ty.kind() != Some(stored.kind()) => {
                self.conform(ty, &Value::L(members(stored)), in_json)
            }
            _ => None,
        }
    }
}

fn with_entries<'a>(item: &Item, changed: impl Iterator<Item = (&'a str, Value)>) -> Option<Value> {
    let mut copy = None;
    changed.for_each(|(name, value)| copy.get_or_insert_with(|| item.clone()).insert(name, value));
    copy.map(Value::M)
}

impl Scalar {
    #[inline]
    pub(crate) fn conformed(&self, stored: &Value, in_json: bool) -> Option<Value> {
        match stored {
            Value::S(text) if in_json && self.proto == Proto::Bytes => {
                BASE64_STANDARD.decode(text).ok().map(|bytes| Value::B(bytes.into()))
            }
            Value::S(text) if text.is_empty() => self.load(stored).is_err().then_some(Value::Null),
            _ if stored.kind() == self.kind() => None,
            _ => self.converted(stored, self.kind()).filter(|value| self.load(value).is_ok()),
        }
    }

    /// The same value as another of DynamoDB's types.
    pub(super) fn converted(&self, value: &Value, kind: Kind) -> Option<Value> {
        if self.proto != Proto::Bool {
            return match (value, kind) {
                (Value::N(number), Kind::S) => Some(Value::S(number.to_text())),
                (Value::S(text), Kind::N) => text.parse().ok().map(Value::N),
                _ => None,
            };
        }
        let spelt = |flag: bool, kind| match kind {
            Kind::Bool => Some(Value::Bool(flag)),
            Kind::N => Some(i64::from(flag).into()),
            Kind::S => Some(if flag { "true" } else { "false" }.into()),
            _ => None,
        };
        [true, false]
            .into_iter()
            .find(|flag| spelt(*flag, value.kind()).as_ref() == Some(value))
            .and_then(|flag| spelt(flag, kind))
    }
}

impl Field {
    /// Whether the attribute of an EXPIRE_TIME or DELETE_TIME stands for no time, as -1, empty text and the year 1 do.
    pub(crate) fn is_no_time(&self, stored: &Value) -> bool {
        let Some(scalar) = self.scalar() else { return false };
        if self.role == Role::ExpireTime {
            // DynamoDB ignores a TTL that is no number.
            return stored.as_number().is_none_or(|time| time <= Number::ZERO || scalar.check_range(time).is_err());
        }
        let conformed = scalar.conformed(stored, false);
        match conformed.as_ref().unwrap_or(stored) {
            Value::Null => true,
            time => scalar.load(time).is_ok_and(|time| time.as_number().is_some_and(|time| time <= Number::ZERO)),
        }
    }
}
