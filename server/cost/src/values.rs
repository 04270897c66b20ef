//! Made-up values of any type.

use leadkey_schema::expr::{Expr, Predicate};
use leadkey_schema::types::{DAY_SECONDS, Field, Json, Messages, Proto, Scalar, Type};
use leadkey_store::{Comparison, Item, Number, Value};

/// The length of an id, and of any text that is not made to fill an item.
pub const ID_BYTES: usize = 12;
/// In 2060, so that nothing has expired and a two-digit year still reads back.
const SOME_DAY: i64 = 32_873;
/// Messages inside messages stop here, as they may recurse.
const DEEPEST: usize = 4;

/// Makes values that differ for each `seed`.
#[derive(Clone, Copy)]
pub struct Maker<'a> {
    pub messages: &'a Messages,
    pub seed: usize,
}

impl Maker<'_> {
    pub fn seeded(self, seed: usize) -> Self {
        Self { seed, ..self }
    }

    /// In stored form. The first text or bytes in it has this length.
    pub fn value(self, ty: &Type, bytes: usize) -> Option<Value> {
        self.nested(ty, bytes, 0)
    }

    fn nested(self, ty: &Type, bytes: usize, depth: usize) -> Option<Value> {
        let text = || self.scalar(&Scalar::plain(Proto::String), bytes);
        let in_map = |key: &str, value| Value::M(Item::from_iter([(key, value)]));
        Some(match ty {
            Type::Scalar(scalar) => self.scalar(scalar, bytes)?,
            Type::Set(member) => {
                ty.store(Value::L(vec![member.load(&self.scalar(member, bytes)?).ok()?.into_owned()])).ok()??
            }
            Type::List(element) => Value::L(vec![self.nested(element, bytes, depth)?]),
            Type::Map(key, element) => {
                in_map(if *key == Proto::Bool { "true" } else { "1" }, self.nested(element, bytes, depth)?)
            }
            Type::Json(Json::Value) => text()?,
            Type::Json(Json::List) => Value::L(vec![text()?]),
            Type::Json(Json::Struct) => in_map("1", text()?),
            Type::Message(_) if depth == DEEPEST => return None,
            Type::Message(id) => {
                let fields = Vec::from_iter(settable(&self.messages[*id].fields));
                let grown = fields.iter().position(|field| !field.immutable && field.scalar().is_some_and(grows));
                let member = |(at, field): (usize, &&Field)| {
                    // Every write has to repeat an immutable value.
                    let maker = self.seeded(if field.immutable { 0 } else { self.seed + at });
                    Some((
                        field.attribute.clone(),
                        maker.nested(&field.ty, if grown == Some(at) { bytes } else { ID_BYTES }, depth + 1)?,
                    ))
                };
                Value::M(fields.iter().enumerate().filter_map(member).collect())
            }
        })
    }

    fn scalar(self, scalar: &Scalar, bytes: usize) -> Option<Value> {
        // Digits, since text may be read as a number.
        let text = || {
            let digits = self.seed.to_string();
            "0".repeat(bytes.saturating_sub(digits.len())) + &digits
        };
        let logical = match &scalar.proto {
            Proto::String => Value::S(text().into()),
            Proto::Bytes => Value::B(text().into_bytes().into()),
            Proto::Bool => Value::Bool(self.seed > 0),
            Proto::Enum(known) => {
                let named =
                    Vec::from_iter(known.values.iter().filter(|(number, ..)| *number != 0 || known.values.len() == 1));
                i64::from(named.get(self.seed.min(1) % named.len().max(1))?.0).into()
            }
            Proto::Timestamp | Proto::Date => ((SOME_DAY + self.seed as i64) * DAY_SECONDS).into(),
            _ => (self.seed as i64 + 1).into(),
        };
        scalar.store(logical).ok()
    }

    /// Whether a value of the type can be made as large as wanted.
    pub fn can_grow(self, ty: &Type) -> bool {
        self.value(ty, 2 * ID_BYTES).map(|value| value.size()) > self.value(ty, ID_BYTES).map(|value| value.size())
    }
}

fn grows(scalar: &Scalar) -> bool {
    matches!(scalar.proto, Proto::String | Proto::Bytes)
}

/// All fields but the later members of a oneof.
pub fn settable(fields: &[Field]) -> impl Iterator<Item = &Field> {
    let is_first = |(at, field): &(usize, &Field)| {
        field.oneof.is_none() || fields[..*at].iter().all(|other| other.oneof != field.oneof)
    };
    fields.iter().enumerate().filter(is_first).map(|(_, field)| field)
}

/// Changes a record so that it meets the parts of a predicate that compare a field with a constant.
pub fn satisfy(predicate: &Predicate, record: &mut Item) {
    match predicate {
        Predicate::And(parts) => parts.iter().for_each(|part| satisfy(part, record)),
        Predicate::Or(parts) => parts.iter().take(1).for_each(|part| satisfy(part, record)),
        Predicate::Not(inner) => {
            if let Predicate::Exists(Expr::Field(place)) = &**inner
                && place.path.nested.is_empty()
            {
                record.remove(&place.path.attribute);
            }
        }
        Predicate::Compare(Expr::Field(place), comparison, Expr::Constant(wanted)) if place.path.nested.is_empty() => {
            let held = place.ty.load(place.get(record).unwrap_or(&Value::Null)).map(|held| held.into_owned());
            let beside = |step: i64| {
                wanted.as_number().and_then(|number| number.checked_add(Number::from(step)).ok()).map(Value::N)
            };
            let others =
                [beside(1), beside(-1), Some(Value::Bool(true)), Some(Value::Bool(false))].into_iter().flatten();
            let candidates =
                held.into_iter().chain([wanted.clone()]).chain(others).filter(|value| value.kind() == wanted.kind());
            let stored = candidates
                .filter(|value| comparison.holds(value, wanted))
                .find_map(|value| place.ty.store(value).ok()?);
            // Empty text is never stored.
            match stored.filter(|stored| stored.size() > 0) {
                Some(stored) => record.insert(place.path.attribute.clone(), stored),
                None if *comparison == Comparison::Equal => drop(record.remove(&place.path.attribute)),
                None => {}
            }
        }
        _ => {}
    }
}
