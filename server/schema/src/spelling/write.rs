//! From a record's value to what is stored for it. A value that reads the same keeps its spelling, and one that has
//! changed keeps its stored type, since the code that wrote the item expects that type.

use std::collections::{HashMap, HashSet, VecDeque};

use leadkey_store::{Item, Kind, Value};

use super::json;
use crate::fault::{Fault, Result};
use crate::types::{Field, Messages, Scalar, Type, members, set_of};

/// A stored value that a new one takes the place of.
#[derive(Clone, Copy)]
struct Old<'a> {
    stored: &'a Value,
    read: &'a Value,
}

#[derive(Clone, Copy)]
struct Speller<'a> {
    messages: &'a Messages,
    /// Whether the parts of a value are matched with those of the old one.
    matches_parts: bool,
    in_json: bool,
}

impl Messages {
    /// What to store for an attribute that held `stored`, which read as `read`. `None` is an empty set, which DynamoDB
    /// cannot hold. A value that `replaces` the old one takes only its outermost type.
    pub fn spelt(
        &self,
        field: &Field,
        value: Value,
        old: Option<(&Value, &Value)>,
        replaces: bool,
    ) -> Result<Option<Value>> {
        let speller = Speller { messages: self, matches_parts: !replaces, in_json: false };
        let old = old.map(|(stored, read)| Old { stored, read });
        speller.spell(&field.ty, field.as_json, value, old).map_err(|fault| fault.within(&field.name))
    }
}

impl Speller<'_> {
    fn spell(self, ty: &Type, as_json: bool, value: Value, old: Option<Old<'_>>) -> Result<Option<Value>> {
        let is_whole = self.matches_parts || ty.kind() != old.map(|old| old.stored.kind());
        if let Some(old) = old.filter(|old| is_whole && *old.read == value) {
            return Ok(Some(old.stored.clone()));
        }
        // What stands for no value has no type to keep. An empty list for a set is the exception.
        let old = old.filter(|old| *old.read != Value::Null || (matches!(ty, Type::Set(_)) && old.stored.size() > 1));
        if let Type::Scalar(scalar) = ty {
            let converted = old.and_then(|old| scalar.spelt_as(&value, old.stored.kind()));
            return Ok(Some(converted.unwrap_or(value)));
        }
        let parsed = old.filter(|old| old.stored != old.read).and_then(|old| json::parse(old.stored.as_text()?));
        // A `Value` that is declared as JSON could not tell its own text from JSON, so it is always that.
        let is_json = parsed.is_some() || (as_json && (old.is_none() || ty.kind().is_none()));
        let inner = old.map(|old| Old { stored: parsed.as_ref().unwrap_or(old.stored), ..old });
        if value == Value::Null && (inner.is_none() || !matches!(ty, Type::Set(_))) {
            return Ok(Some(value));
        }
        let value = Self { in_json: self.in_json || is_json, ..self }.container(ty, value, inner)?;
        Ok(if is_json { value.map(|value| Value::S(json::print(&value).into())) } else { value })
    }

    fn container(self, ty: &Type, value: Value, old: Option<Old<'_>>) -> Result<Option<Value>> {
        let kind = old.map(|old| old.stored.kind());
        let parts = old.filter(|_| self.matches_parts);
        Ok(Some(match (ty, value) {
            (Type::Message(id), Value::M(mut item)) => {
                for field in &self.messages[*id].fields {
                    let Some(value) = item.remove(&field.attribute) else { continue };
                    let spelt = self.spell(&field.ty, field.as_json, value, entry(parts, &field.attribute));
                    if let Some(value) = spelt.map_err(|fault| fault.within(&field.name))? {
                        item.insert(field.attribute.clone(), value);
                    }
                }
                Value::M(item)
            }
            (Type::Map(_, element), Value::M(map)) => {
                let spell = |(key, value): (leadkey_store::Text, _)| {
                    let spelt = self.spell(element, false, value, entry(parts, &key))?;
                    Ok((key, spelt.unwrap_or(Value::Null)))
                };
                Value::M(map.into_iter().map(spell).collect::<Result<Item>>()?)
            }
            (_, Value::L(list))
                if matches!(kind, Some(Kind::Ss | Kind::Ns | Kind::Bs)) && ty.kind() == Some(Kind::L) =>
            {
                return as_set(ty, list, kind);
            }
            (Type::List(element), Value::L(list)) => Value::L(self.elements(element, list, parts)?),
            (Type::Set(member), set) => match old.map(|old| old.stored) {
                Some(Value::L(list)) => Value::L(self.members_in_order(member, members(&set), list)),
                Some(_) if kind != ty.kind() => return as_set(ty, members(&set), kind),
                _ => set,
            },
            (_, value) => value,
        }))
    }

    /// An element that reads as a stored one is that one. In a list that kept its length, any other is an edit of the
    /// one whose place it took.
    fn elements(self, ty: &Type, list: Vec<Value>, old: Option<Old<'_>>) -> Result<Vec<Value>> {
        let old = match old {
            Some(Old { stored: Value::L(stored), read: Value::L(read) }) => {
                Vec::from_iter(stored.iter().zip(read).map(|(stored, read)| Old { stored, read }))
            }
            _ => Vec::new(),
        };
        let is_in_place = Vec::from_iter(list.iter().zip(&old).map(|(value, old)| old.read == value));
        let mut moved = HashMap::<Value, VecDeque<_>>::new();
        for (_, old) in old.iter().enumerate().filter(|(at, _)| is_in_place.get(*at) != Some(&true)) {
            moved.entry(old.read.clone()).or_default().push_back(*old);
        }
        let (mut spelt_list, keeps_length) = (Vec::with_capacity(list.len()), old.len() == list.len());
        for (at, value) in list.into_iter().enumerate() {
            let in_place = old.get(at).copied();
            let same = if is_in_place.get(at) == Some(&true) {
                in_place
            } else {
                moved.get_mut(&value).and_then(VecDeque::pop_front)
            };
            let spelt = self.spell(ty, false, value, same.or(in_place.filter(|_| keeps_length)))?;
            spelt_list.push(spelt.unwrap_or(Value::Null));
        }
        Ok(spelt_list)
    }

    /// A set that is stored as a list: the elements that stay keep their order, and new ones follow.
    fn members_in_order(self, member: &Scalar, members: Vec<Value>, stored: &[Value]) -> Vec<Value> {
        let read = |value: &Value| member.conformed(value, self.in_json).unwrap_or_else(|| value.clone());
        let (wanted, held) =
            (HashSet::<_>::from_iter(members.iter().cloned()), HashSet::<_>::from_iter(stored.iter().map(read)));
        let kept = stored.iter().filter(|value| wanted.contains(&read(value))).cloned();
        kept.chain(members.into_iter().filter(|value| !held.contains(value))).collect()
    }
}

fn entry<'a>(old: Option<Old<'a>>, name: &str) -> Option<Old<'a>> {
    let Old { stored: Value::M(stored), read: Value::M(read) } = old? else { return None };
    Some(Old { stored: stored.get(name)?, read: read.get(name)? })
}

/// The elements as a set of this kind, or else as their own type has them.
fn as_set(ty: &Type, elements: Vec<Value>, kind: Option<Kind>) -> Result<Option<Value>> {
    let kind = match kind {
        Some(Kind::Ss) => Kind::S,
        Some(Kind::Ns) => Kind::N,
        _ => Kind::B,
    };
    let scalar = match ty {
        Type::List(element) => element.scalar(),
        Type::Set(member) => Some(member),
        _ => None,
    };
    let member = |value: &Value| if value.kind() == kind { Some(value.clone()) } else { scalar?.spelt_as(value, kind) };
    let Some(converted) = elements.iter().map(member).collect::<Option<Vec<_>>>() else {
        return Ok(if matches!(ty, Type::Set(_)) { set_of(elements) } else { Some(Value::L(elements)) });
    };
    let logical = |value: &Value| scalar.and_then(|it| it.shown(value).ok()).unwrap_or_else(|| value.clone());
    if HashSet::<_>::from_iter(elements.iter().map(logical)).len() < elements.len() {
        return Err(Fault::request("is stored as a set, which cannot hold a value twice"));
    }
    Ok(set_of(converted))
}

impl Scalar {
    /// The value as another of DynamoDB's types, if it reads back the same from that.
    pub fn spelt_as(&self, value: &Value, kind: Kind) -> Option<Value> {
        let converted = self.converted(value, kind).filter(|_| kind != self.kind())?;
        (self.conformed(&converted, false).as_ref() == Some(value)).then_some(converted)
    }
}
