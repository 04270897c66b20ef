//! Matching the entries of a map, and the elements of a list, with those that are stored.

use std::collections::{HashMap, VecDeque};

use leadkey_store::{Item, Value};

use super::{Overlay, Result, Unpopulated};
use leadkey_schema::Fault;
use leadkey_schema::types::{Field, Type};

impl Overlay<'_> {
    pub(super) fn entries(self, ty: &Type, given: &Item, stored: Option<&Item>) -> Result<Item> {
        let entries = given.iter().map(|(name, value)| {
            let value = match stored.and_then(|stored| stored.get(name)) {
                Some(held) if self.reading(ty, held).is_some_and(|held| self.is_echo(ty, value, &held)) => held.clone(),
                held => self.value(ty, value, held, Unpopulated::Clear)?,
            };
            Ok((name.clone(), value))
        });
        entries.collect()
    }

    /// An element that reads as a stored one is that one, wherever it moved, and keeps what the caller cannot see.
    /// Where the list kept its length, any other is an edit of the one whose place it took.
    pub(super) fn elements(self, ty: &Type, given: &[Value], stored: &[Value]) -> Result<Vec<Value>> {
        let mut left = Vec::from_iter(stored.iter().map(Some));
        let matched = self.take_same(ty, given, &mut left);
        let (mut elements, mut adds) = (Vec::with_capacity(given.len()), false);
        for (position, (value, same)) in given.iter().zip(matched).enumerate() {
            if let Some(same) = same {
                elements.push(same.clone());
                continue;
            }
            let edited = if given.len() == stored.len() { left[position].take() } else { None };
            adds |= edited.is_none();
            let element = self.value(ty, value, edited, Unpopulated::Clear);
            elements.push(element.map_err(|fault| fault.within(&format!("[{position}]")))?);
        }
        if adds && left.iter().any(Option::is_some) {
            self.check_nothing_hidden(ty)?;
        }
        Ok(elements)
    }

    /// For each given element, takes from `stored` one that reads the same: that in its own place, or else the first.
    fn take_same<'v>(self, ty: &Type, given: &[Value], stored: &mut [Option<&'v Value>]) -> Vec<Option<&'v Value>> {
        let mut matched = vec![None; given.len()];
        if stored.is_empty() {
            return matched;
        }
        let sent = Vec::from_iter(given.iter().map(|value| self.full_reading(ty, value)));
        let mut moved = HashMap::<_, VecDeque<usize>>::new();
        for position in 0..stored.len() {
            let reading = stored[position].and_then(|value| self.reading(ty, value));
            if given.len() == stored.len() && sent[position] == reading {
                matched[position] = stored[position].take();
            } else {
                moved.entry(reading).or_default().push_back(position);
            }
        }
        for (same, sent) in matched.iter_mut().zip(&sent).filter(|(same, _)| same.is_none()) {
            *same = moved.get_mut(sent).and_then(VecDeque::pop_front).and_then(|position| stored[position].take());
        }
        matched
    }

    /// A new element beside a missing one may be an edit of it, which would lose what the caller cannot see. This goes
    /// by the type, since going by the stored values would tell of them.
    fn check_nothing_hidden(self, ty: &Type) -> Result<()> {
        let lacking = |field: &&Field| self.scopes.first_lacking(field.read_scopes, self.scope_names);
        match self.messages.fields_inside(ty).iter().find_map(lacking) {
            Some(scope) => Err(Fault::caller(format_args!(
                "has elements with fields that need the scope `{scope}`, and this change could lose them: edit \
                 elements in their places in one write, and add, remove or move them in another"
            ))),
            None => Ok(()),
        }
    }
}
