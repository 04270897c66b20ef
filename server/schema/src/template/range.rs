//! From bounds on a field to a range of keys. The range is a superset: each item is checked again.

use leadkey_store::{Number, Value};

use super::{Form, Slot, Template};
use crate::fault::Result;
use crate::types::{DAY_SECONDS, Scalar, Storage, TimeFormat};

/// What a query asks of one field, in logical values. Bounds are taken as inclusive.
#[derive(Debug, Default, Clone, Copy)]
pub struct Bounds<'a> {
    pub equal: Option<&'a Value>,
    pub from: Option<&'a Value>,
    pub to: Option<&'a Value>,
    pub prefix: Option<&'a Value>,
}

/// Keys between inclusive ends; `None` is open.
#[derive(Debug, Default, Clone, PartialEq)]
pub struct Interval {
    pub from: Option<Value>,
    pub to: Option<Value>,
}

impl Interval {
    fn point(key: Value) -> Self {
        Self { from: Some(key.clone()), to: Some(key) }
    }

    pub fn as_point(&self) -> Option<&Value> {
        self.from.as_ref().filter(|_| self.from == self.to)
    }

    pub fn is_empty(&self) -> bool {
        let reversed = self.from.as_ref().zip(self.to.as_ref()).is_some_and(|(from, to)| is_below(to, from));
        reversed || self.to.as_ref().is_some_and(|to| to.size() == 0)
    }

    /// The smallest interval that holds both.
    pub fn hull(self, other: Self) -> Self {
        Self {
            from: self.from.zip(other.from).map(|(a, b)| if is_below(&a, &b) { a } else { b }),
            to: self.to.zip(other.to).map(|(a, b)| if is_below(&a, &b) { b } else { a }),
        }
    }

    fn intersect(self, other: Self) -> Self {
        let pick = |a: Option<Value>, b: Option<Value>, lower: bool| match (a, b) {
            (Some(a), Some(b)) => Some(if is_below(&a, &b) == lower { a } else { b }),
            (a, b) => a.or(b),
        };
        Self { from: pick(self.from, other.from, false), to: pick(self.to, other.to, true) }
    }

    fn starting_with(prefix: Value) -> Self {
        Self { to: successor(&prefix), from: Some(prefix) }
    }

    /// Cuts the ends to what DynamoDB accepts in a key condition. No stored key is longer, or empty.
    fn clamp(self, max_bytes: usize) -> Self {
        let cut = |key: Value| match key {
            Value::S(text) if text.len() > max_bytes => Value::S(text[..text.floor_char_boundary(max_bytes)].into()),
            Value::B(bytes) if bytes.len() > max_bytes => Value::B(bytes.slice(..max_bytes)),
            key => key,
        };
        // Cutting inside a character can leave room for a shorter one, so the upper end moves past the cut.
        let cut_upper = |key: Value| match &key {
            Value::S(text) if text.len() > max_bytes => {
                successor(&Value::S(text[..text.floor_char_boundary(max_bytes - 4)].into()))
            }
            _ => Some(cut(key)),
        };
        Self { from: self.from.map(cut).filter(|from| from.size() > 0), to: self.to.and_then(cut_upper) }
    }
}

impl Template {
    /// The keys of items whose fields lie within `bounds_of`: equalities on a leading run, then one range.
    pub fn interval<'a>(&self, bounds_of: impl Fn(&Slot) -> Bounds<'a>) -> Result<Interval> {
        let mut key = String::from(self.prefix.as_str());
        for slot in &self.slots {
            let bounds = bounds_of(slot);
            let interval = match (bounds.equal, &slot.form) {
                (None, _) if let Some(format) = slot.varying_time() => slot.time_interval(format, &key, bounds),
                (_, Form::Whole) => slot.whole_interval(bounds)?,
                (None, _) => slot.text_interval(&key, bounds),
                (Some(value), _) => {
                    let stored = slot.scalar.store(value.clone()).map_err(|fault| fault.within(&slot.name))?;
                    slot.write_stored(Some(&stored), &mut key)?;
                    key.push_str(&slot.suffix);
                    continue;
                }
            };
            return Ok(interval.clamp(self.max_bytes));
        }
        Ok(Interval::point(Value::S(key.into())).clamp(self.max_bytes))
    }
}

impl Slot {
    fn varying_time(&self) -> Option<&TimeFormat> {
        let Storage::Formatted(format) = &self.scalar.storage else { return None };
        (format.reads_any_fraction() && !self.descending && !self.or_empty).then_some(format)
    }

    /// A shorter fraction can sort anywhere after a longer one of its second, so the range takes all of the last.
    fn time_interval(&self, format: &TimeFormat, before: &str, bounds: Bounds<'_>) -> Interval {
        let starts = |bound: Option<Value>| {
            let time = self.scalar.load(&self.scalar.store(bound?).ok()?).ok()?.as_number()?;
            Some(format.starts(time)?.map(|text| Value::S([before, &self.cased(&text)].concat().into())))
        };
        let from = starts(self.widen(bounds.from, -1)).map(|[least, _]| least);
        let to = starts(self.widen(bounds.to, 1)).and_then(|[_, second]| successor(&second));
        Interval { from, to }.intersect(Interval::starting_with(before.into()))
    }

    fn whole_interval(&self, bounds: Bounds<'_>) -> Result<Interval> {
        if let Some(value) = bounds.equal {
            let key = self.scalar.store(value.clone()).map_err(|fault| fault.within(&self.name))?;
            return if key.size() == 0 { Err(self.empty()) } else { Ok(Interval::point(key)) };
        }
        // A bound that the field cannot hold is left open.
        let stored = |bound: Option<Value>| self.scalar.store(bound?).ok();
        // Another writer's key may be finer than the form, so the upper end is not rounded down.
        let exact =
            |bound: Option<Value>| Scalar { is_exact: self.can_be_finer(), ..self.scalar.clone() }.store(bound?).ok();
        let range = Interval { from: stored(self.widen(bounds.from, -1)), to: exact(self.widen(bounds.to, 1)) };
        Ok(range.intersect(bounds.prefix.cloned().map(Interval::starting_with).unwrap_or_default()))
    }

    fn text_interval(&self, before: &str, bounds: Bounds<'_>) -> Interval {
        let text_of = |bound: Option<Value>| {
            let mut text = String::new();
            self.write(&bound?, &mut text).ok().map(|()| text)
        };
        let (from, to) = (text_of(self.widen(bounds.from, -1)), text_of(self.widen(bounds.to, 1)));
        let (mut from, mut to) = if self.descending { (to, from) } else { (from, to) };
        // An empty part stands for the default value, which has no place in the order of the others.
        if self.or_empty || self.descending {
            let empty_is_least = !self.descending && self.width().is_none();
            from = from.filter(|text| (empty_is_least || !self.or_empty) && !text.is_empty());
            to = to.filter(|text| empty_is_least || (!self.or_empty && !text.is_empty()));
        }
        let key = |text: &str| Value::S([before, text].concat().into());
        let range =
            Interval { from: from.map(|text| key(&text)), to: to.and_then(|text| self.last_key_up_to(before, &text)) };
        let mut prefix = String::new();
        if bounds.prefix.is_some_and(|value| self.write_prefix(value, &mut prefix).is_err()) {
            prefix.clear();
        }
        range.intersect(Interval::starting_with(key(&prefix)))
    }

    /// An upper end for the keys of all values up to the one written as `text`.
    fn last_key_up_to(&self, before: &str, text: &str) -> Option<Value> {
        let key = |parts: &[&str]| Value::S(parts.concat().into());
        let Some(delimiter) = self.suffix.chars().next().filter(|_| self.width().is_none() && !self.ends_itself())
        else {
            let is_last_text = self.suffix.is_empty() && self.width().is_none();
            return if is_last_text { Some(key(&[before, text])) } else { successor(&key(&[before, text])) };
        };
        // A shorter value is followed by the delimiter, which may sort after the next character of this one.
        let mut characters = text.char_indices().skip(usize::from(!self.or_empty));
        let cut = characters.find(|(_, character)| *character <= delimiter).map_or(text.len(), |(at, _)| at);
        successor(&key(&[before, &text[..cut], delimiter.encode_utf8(&mut [0; 4])]))
    }

    /// Times written with a zone sort by local time, which is within a day of the instant.
    fn widen(&self, bound: Option<&Value>, days: i64) -> Option<Value> {
        match (bound?, &self.scalar.storage) {
            (Value::N(time), Storage::Formatted(format)) if format.has_zone => {
                time.checked_add(Number::from(days * DAY_SECONDS)).ok().map(Value::N)
            }
            (bound, _) => Some(bound.clone()),
        }
    }
}

fn is_below(a: &Value, b: &Value) -> bool {
    a.order(b).is_some_and(|order| order.is_lt())
}

/// The first key after all that begin with `prefix`; `None` where there is none.
fn successor(prefix: &Value) -> Option<Value> {
    match prefix {
        Value::S(text) => {
            let (at, next) = text.char_indices().rev().find_map(|(at, last)| Some((at, (last..=char::MAX).nth(1)?)))?;
            Some(Value::S(text[..at].chars().chain([next]).collect()))
        }
        Value::B(bytes) => {
            let at = bytes.iter().rposition(|byte| *byte < u8::MAX)?;
            Some(Value::B([&bytes[..at], &[bytes[at] + 1]].concat().into()))
        }
        _ => None,
    }
}
