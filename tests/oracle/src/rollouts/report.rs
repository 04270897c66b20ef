//! What a failed rollout prints.

use std::fmt;

use super::model::Key;
use super::pair::Pair;

/// Calls that are printed because they came last.
const LAST_CALLS: usize = 6;

/// A promise that was broken.
#[derive(Debug)]
pub struct Fault {
    pub kind: &'static str,
    pub detail: String,
    /// The item that was wrong, if one was.
    pub key: Option<Key>,
}

impl Fault {
    pub fn new(kind: &'static str, detail: impl ToString) -> Self {
        Self { kind, detail: detail.to_string(), key: None }
    }

    pub fn of(self, key: Key) -> Self {
        Self { key: Some(key), ..self }
    }
}

#[derive(Debug)]
pub enum Entry {
    /// What the operator did, or what befell a sidecar.
    Event(String),
    /// With the items that it writes.
    Call(String, Vec<Key>),
}

#[derive(Debug)]
pub struct Failure {
    pub seed: u64,
    pub pair: Pair,
    pub fault: Fault,
    pub history: Vec<Entry>,
}

impl Failure {
    pub fn summary(&self) -> String {
        let first_line = self.fault.detail.lines().next().unwrap_or_default();
        format!("seed {}, adding {:?}: {}: {first_line}", self.seed, self.pair.changes(), self.fault.kind)
    }
}

/// The history is cut down to its events, the last writes of the item that was wrong, and the last calls.
impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (old, new) = (self.pair.old.text(), self.pair.new.text());
        writeln!(out, "{}\nThe old schema has {:?}. It changes so:", self.summary(), self.pair.old.features)?;
        for (sign, text, other) in [('-', &old, &new), ('+', &new, &old)] {
            for line in text.lines().filter(|line| other.lines().all(|other| other != *line)) {
                writeln!(out, "{sign} {}", line.trim())?;
            }
        }
        let (mut lines, mut calls, mut writes) = (Vec::new(), 0, 0);
        for entry in self.history.iter().rev() {
            match entry {
                Entry::Event(text) => lines.push(text.clone()),
                Entry::Call(text, keys) => {
                    let is_of_item = self.fault.key.is_some_and(|key| keys.contains(&key));
                    (calls, writes) = (calls + 1, writes + usize::from(is_of_item));
                    if calls <= LAST_CALLS || (is_of_item && writes <= LAST_CALLS) {
                        lines.push(format!("    {text}"));
                    }
                }
            }
        }
        lines.iter().rev().try_for_each(|line| writeln!(out, "{line}"))?;
        writeln!(out, "{}: {}", self.fault.kind, self.fault.detail)
    }
}
