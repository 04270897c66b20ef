//! Matching the entries of a map, and the elements of a list, with those that are stored.

use std::collections::{HashMap, VecDeque};
use std::hash::Hash;

use leadkey_store::{Item, Value};

use super::{Overlay, Unpopulated};
use crate::fault::{Fault, Result};
use crate::types::{Field, Type};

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

    /// An element that reads as a stored one is that one, wherever it moved. Where the list kept its length, each
    /// other element is an edit of the one whose place it took. An element that is left out goes with all that it holds.
    pub(super) fn elements(self, ty: &Type, given: &[Value], stored: &[Value]) -> Result<Vec<Value>> {
        let readings = Vec::from_iter(stored.iter().map(|value| self.reading(ty, value)));
        let sent = Vec::from_iter(given.iter().map(|value| (!stored.is_empty()).then(|| self.full_reading(ty, value))));
        let mut claims = claims_of(&sent, &readings, |_| false);
        // Among elements that read alike, the edited one is that whose place has changed.
        if given.len() == stored.len() && claims.contains(&None) {
            claims = claims_of(&sent, &readings, |position| sent[position].as_ref() == Some(&readings[position]));
        }
        let mut unclaimed = vec![true; stored.len()];
        claims.iter().flatten().for_each(|position| unclaimed[*position] = false);
        let is_edit =
            |position: usize| given.len() == stored.len() && unclaimed[position] && claims[position].is_none();
        let adds = (0..given.len()).any(|position| claims[position].is_none() && !is_edit(position));
        if adds && (0..stored.len()).any(|position| unclaimed[position] && !is_edit(position)) {
            self.check_nothing_hidden(ty)?;
        }
        let overlay = |(position, (value, claim)): (usize, (&Value, &Option<usize>))| match claim {
            Some(claimed) => Ok(stored[*claimed].clone()),
            None => {
                let edited = stored.get(position).filter(|_| is_edit(position));
                self.value(ty, value, edited, Unpopulated::Clear)
                    .map_err(|fault| fault.within(&format!("[{position}]")))
            }
        };
        given.iter().zip(&claims).enumerate().map(overlay).collect()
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

/// The stored position that each sent element reads as: its own where it `stays`, and else the first that is free.
fn claims_of<T: Eq + Hash>(sent: &[Option<T>], stored: &[T], stays: impl Fn(usize) -> bool) -> Vec<Option<usize>> {
    let mut free = HashMap::<_, VecDeque<usize>>::new();
    for (position, reading) in stored.iter().enumerate().filter(|(position, _)| !stays(*position)) {
        free.entry(reading).or_default().push_back(position);
    }
    let claim = |position: usize| match stays(position) {
        true => Some(position),
        false => free.get_mut(sent[position].as_ref()?)?.pop_front(),
    };
    (0..sent.len()).map(claim).collect()
}
