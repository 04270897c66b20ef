//! Key templates, such as `T#{$tenant}#ORDER#{order_id}`: formatting keys and reading them back.

mod identity;
mod range;
mod slot;

use std::borrow::Cow;
use std::ops::Range;

use leadkey_store::{Kind, Text, Value};
use smallvec::SmallVec;

pub use self::range::{Bounds, Interval};
pub use self::slot::{Form, Sigma, Slot, fold};
use crate::fault::{Fault, Result};

/// The format of one key attribute.
#[derive(Debug, Clone)]
pub struct Template {
    pub source: String,
    pub attribute: Text,
    pub kind: Kind,
    /// The most bytes that DynamoDB allows in this attribute.
    pub max_bytes: usize,
    /// The literal text before the first slot.
    pub prefix: Text,
    pub slots: Vec<Slot>,
}

/// Where each slot's text lies in a key.
pub type Spans = SmallVec<[Range<usize>; 4]>;

impl Template {
    /// The slot of a lone `{field}`, whose key is the field's stored value.
    pub fn whole(&self) -> Option<&Slot> {
        self.slots.first().filter(|slot| slot.form == Form::Whole)
    }

    pub fn literal_bytes(&self) -> usize {
        self.prefix.len() + self.slots.iter().map(|slot| slot.suffix.len()).sum::<usize>()
    }

    /// Formats a key from each slot's stored value, and refuses one that would read back as other values.
    pub fn render<'a>(&self, value_of: impl FnMut(&Slot) -> Option<Cow<'a, Value>>) -> Result<Value> {
        self.render_stored(value_of, |_| false).map(|(key, _)| key)
    }

    /// As [`Self::render`], for a key that another writer may have stored. A slot for which `is_excused` holds may
    /// have the delimiter in it. The spans are then given too, since the key alone would give others.
    pub fn render_stored<'a>(
        &self,
        mut value_of: impl FnMut(&Slot) -> Option<Cow<'a, Value>>,
        is_excused: impl Fn(&Slot) -> bool,
    ) -> Result<(Value, Option<Spans>)> {
        let mut key = String::from(self.prefix.as_str());
        let mut spans = Spans::new();
        for slot in &self.slots {
            let value = value_of(slot);
            if slot.form == Form::Whole {
                return Ok((self.within_limit(value.ok_or_else(|| slot.empty())?.into_owned())?, None));
            }
            let start = key.len();
            slot.write_stored(value.as_deref(), &mut key)?;
            spans.push(start..key.len());
            key.push_str(&slot.suffix);
        }
        let mut misread = None;
        if key.len() <= self.max_bytes {
            let read = self.split(&key).unwrap_or_default();
            misread = (0..spans.len()).find(|at| read.get(*at) != Some(&spans[*at])).map(|at| &self.slots[at]);
        }
        if let Some(slot) = misread.filter(|slot| !(slot.may_hold_delimiter && is_excused(slot))) {
            let problem = format!("would not read back from the key `{}`, whose own text it holds", self.source);
            return Err(Fault::request(problem).within(&slot.name));
        }
        let key = self.within_limit(Value::S(key.into())).map_err(|fault| {
            let longest = self.slots.iter().zip(&spans).max_by_key(|(_, span)| span.len());
            fault.within(longest.map_or("", |(slot, _)| &slot.name))
        })?;
        Ok((key, misread.map(|_| spans)))
    }

    fn within_limit(&self, key: Value) -> Result<Value> {
        if key.size() <= self.max_bytes {
            return Ok(key);
        }
        let fault =
            Fault::request(format_args!("makes the key `{}` longer than {} bytes", self.attribute, self.max_bytes));
        Err(match self.whole() {
            Some(slot) => fault.within(&slot.name),
            None => fault,
        })
    }

    /// Whether a stored key fits the template, and where its slots lie. A lone `{field}` spans all of a text key.
    pub fn matches(&self, key: &Value) -> Option<Spans> {
        match (self.whole(), key) {
            (Some(_), _) => (key.kind() == self.kind).then(|| Spans::from_elem(0..key.size(), 1)),
            (None, Value::S(text)) => self.split(text),
            (None, _) => None,
        }
    }

    /// The stored value of slot `at` in a key that matched; `None` for an empty `|or_empty` part.
    pub fn read(&self, key: &Value, spans: &Spans, at: usize) -> Result<Option<Value>> {
        let slot = &self.slots[at];
        match key.as_text().filter(|_| slot.form != Form::Whole) {
            Some(text) => slot.read(&text[spans[at].clone()]).map_err(|fault| fault.within(&slot.name)),
            None => Ok(Some(key.clone())),
        }
    }

    fn split(&self, key: &str) -> Option<Spans> {
        key.starts_with(self.prefix.as_str()).then_some(())?;
        let mut search = Search::new(&self.slots, key, Spans::from_elem(0..0, self.slots.len()), &[]);
        search.fits(0, self.prefix.len()).then_some(search.spans)
    }
}

/// Finds, for each slot in turn, the first end that lets the rest of the template match.
struct Search<'a> {
    slots: &'a [Slot],
    key: &'a str,
    spans: Spans,
    /// The text of those slots that are known, if any are.
    known: &'a [Option<String>],
    /// Every end from here on has failed for the slot. Remembering that keeps a hostile key from taking long.
    tried_from: SmallVec<[usize; 4]>,
}

impl<'a> Search<'a> {
    fn new(slots: &'a [Slot], key: &'a str, spans: Spans, known: &'a [Option<String>]) -> Self {
        Self { slots, key, spans, known, tried_from: SmallVec::from_elem(usize::MAX, slots.len()) }
    }

    fn fits(&mut self, at: usize, start: usize) -> bool {
        let Some(slot) = self.slots.get(at) else { return start == self.key.len() };
        if let Some(Some(text)) = self.known.get(at) {
            return self.key[start..].starts_with(text) && self.ends_at(at, start, start + text.len());
        }
        let least = start + usize::from(!slot.or_empty);
        if at + 1 == self.slots.len() {
            let end = self.key.len().saturating_sub(slot.suffix.len());
            return end >= least && self.ends_at(at, start, end);
        }
        // A time may hold its own delimiter, so its usual width goes first.
        if slot.width().is_some_and(|width| self.ends_at(at, start, start + width)) {
            return true;
        }
        let beyond = match slot.longest() {
            Some(longest) => start + longest + 1,
            None => {
                let tried_from = self.tried_from[at];
                self.tried_from[at] = tried_from.min(least);
                tried_from
            }
        };
        let delimiter = slot.suffix.bytes().next();
        let bytes = self.key.as_bytes();
        (least..beyond.min(bytes.len())).any(|end| Some(bytes[end]) == delimiter && self.ends_at(at, start, end))
    }

    fn ends_at(&mut self, at: usize, start: usize, end: usize) -> bool {
        let slot = &self.slots[at];
        self.spans[at] = start..end;
        self.key.get(end..).is_some_and(|rest| rest.starts_with(slot.suffix.as_str()))
            && slot.accepts(&self.key[start..end])
            && self.fits(at + 1, end + slot.suffix.len())
    }
}
