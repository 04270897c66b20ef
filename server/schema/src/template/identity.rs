//! Whether a stored key is the one that an item's own fields make.

use leadkey_store::Value;

use super::{Form, Search, Sigma, Slot, Spans, Template, fold};
use crate::fault::Blame;
use crate::types::{Proto, Scalar, Storage};

impl Template {
    /// Where the slots lie by the item's attributes, if that is not where the key alone puts them: `{a}#{b}` reads
    /// `C##1` as `C` and `#1`, unless `a` is `C#`.
    pub fn resplit<'a>(
        &self,
        key: &Value,
        spans: &Spans,
        value_of: impl Fn(&Slot) -> Option<&'a Value>,
    ) -> Option<Spans> {
        let text_of = |slot: &Slot| {
            let delimiter = slot.suffix.chars().next().filter(|_| slot.may_hold_delimiter)?;
            Some(slot.cased(value_of(slot)?.as_text().filter(|text| text.contains(delimiter))?).into_string())
        };
        let first = self.slots.iter().position(|slot| text_of(slot).is_some())?;
        let known = Vec::from_iter(self.slots.iter().map(text_of));
        // The slots before stay where they are, and the tenant is among them.
        let mut search = Search::new(&self.slots, key.as_text()?, spans.clone(), &known);
        (search.fits(first, spans[first].start) && search.spans != *spans).then_some(search.spans)
    }

    /// Whether slot `at` of a key is what this value makes. One that does not fit its type is taken to, so that it is
    /// refused when it is read.
    #[inline]
    pub fn has_part(&self, key: &Value, spans: &Spans, at: usize, value: &Value) -> bool {
        let slot = &self.slots[at];
        let is_written = match key.as_text().filter(|_| slot.form != Form::Whole) {
            Some(text) => {
                slot.is_verbatim(value, &text[spans[at].clone()]) || slot.writes(value, &text[spans[at].clone()])
            }
            None if slot.scalar.compares_as_stored() && !slot.scalar.has_nanoseconds() => value == key,
            None if value == key && slot.is_of_usual_width(key) => true,
            None => slot.scalar.rewritten(value).map_or(value == key, |value| value == *key),
        };
        is_written || self.read(key, spans, at).ok().flatten().is_some_and(|part| slot.is_same_time(&part, value))
    }
}

impl Slot {
    /// Such a time is no finer than its form, which spares parsing it.
    fn is_of_usual_width(&self, time: &Value) -> bool {
        matches!(&self.scalar.storage, Storage::Formatted(format) if format.width == Some(time.size()))
    }

    #[inline]
    fn is_verbatim(&self, value: &Value, text: &str) -> bool {
        (self.form == Form::Text || self.is_of_usual_width(value))
            && !self.lower
            && !self.descending
            && value.as_text() == Some(text)
    }

    fn writes(&self, value: &Value, text: &str) -> bool {
        let rounded = self.scalar.is_a_float().then(|| self.scalar.rewritten(value).ok()).flatten();
        let mut written = String::with_capacity(text.len());
        match self.write_stored(Some(rounded.as_ref().unwrap_or(value)), &mut written) {
            Err(fault) => fault.blame() == Blame::StoredItem,
            Ok(()) if written == text => true,
            Ok(()) => {
                self.lower
                    && self.sigma == Sigma::Standard
                    && Self { sigma: Sigma::Released, ..self.clone() }.writes(value, text)
            }
        }
    }

    /// Whether a key's time is the field's in another zone or spelling. One that is finer than its form counts only
    /// where a request can name it, since any other request for it would be rounded to another item's key.
    fn is_same_time(&self, in_key: &Value, value: &Value) -> bool {
        let time = |stored: &Value| self.scalar.load(stored).ok().filter(|_| self.scalar.rounds())?.as_number();
        let rounded = self.scalar.rewritten(value).ok().and_then(|rounded| time(&rounded));
        let shown = || self.scalar.shown(value).ok()?.as_number().filter(|_| self.can_be_finer());
        time(in_key).is_some_and(|in_key| Some(in_key) == rounded || Some(in_key) == shown())
    }

    /// Whether a request can name a stored key whose time has more digits than Leadkey writes.
    pub(crate) fn can_be_finer(&self) -> bool {
        let Scalar { proto, storage, .. } = &self.scalar;
        *proto == Proto::Timestamp
            && match storage {
                Storage::Formatted(format) => format.reads_any_fraction() && format.width.is_some() && !self.descending,
                Storage::Epoch { .. } => self.form == Form::Whole,
                _ => false,
            }
    }

    /// Whether two stored values make the same part of a key, in any of its spellings.
    pub fn is_same_part(&self, a: &Value, b: &Value) -> bool {
        match [a, b].map(|value| self.scalar.rewritten(value).ok()) {
            [Some(Value::S(a)), Some(Value::S(b))] if self.lower => fold(&a) == fold(&b),
            [a, b] => a.is_some() && a == b,
        }
    }
}
