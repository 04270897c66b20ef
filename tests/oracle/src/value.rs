//! Requests, responses and items as plain maps.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::sync::{LazyLock, Mutex};

use chrono::{DateTime, SecondsFormat, Utc};

use crate::decimal::Decimal;

/// The name of a field, or the key of a map. There are few, so they are interned.
pub type Name = &'static str;

/// A message, a map or a `Struct`. A message has no entry for a field that protobuf would not send.
pub type Map = BTreeMap<Name, Value>;

pub const SECOND: i64 = 1_000_000_000;
pub const DAY: i64 = 86_400 * SECOND;

/// Stands for every reading of the server's clock. Generated times are months away from it.
pub static NOW: LazyLock<i64> = LazyLock::new(|| Utc::now().timestamp() / 86_400 * DAY);

pub fn intern(text: &str) -> Name {
    static NAMES: LazyLock<Mutex<HashSet<Name>>> = LazyLock::new(Mutex::default);
    let mut names = NAMES.lock().expect("no thread panics with the lock");
    if let Some(name) = names.get(text) {
        return name;
    }
    let name = String::from(text).leak();
    names.insert(name);
    name
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    Bool(bool),
    Int(i64),
    Double(Decimal),
    /// A string, the name of an enum's value, or the reason in a `google.rpc.Status`.
    Text(String),
    /// Nanoseconds since 1970.
    Time(i64),
    /// A repeated field, or the paths of a `FieldMask`.
    List(Vec<Value>),
    Map(Map),
}

impl Value {
    pub fn text(text: &str) -> Self {
        Self::Text(text.into())
    }

    pub fn as_text(&self) -> &str {
        if let Self::Text(text) = self { text } else { "" }
    }

    pub fn as_int(&self) -> i64 {
        if let Self::Int(number) = self { *number } else { 0 }
    }

    pub fn as_list(&self) -> &[Value] {
        if let Self::List(list) = self { list } else { &[] }
    }

    pub fn as_map(&self) -> &Map {
        static EMPTY: Map = Map::new();
        if let Self::Map(map) = self { map } else { &EMPTY }
    }

    /// Calls `change` on every value inside that is neither a list nor a map.
    pub fn change_scalars(&mut self, change: &mut impl FnMut(&mut Value)) {
        match self {
            Self::List(list) => list.iter_mut().for_each(|value| value.change_scalars(change)),
            Self::Map(map) => map.values_mut().for_each(|value| value.change_scalars(change)),
            scalar => change(scalar),
        }
    }

    /// Removes the entries of this name, at any depth.
    pub fn remove_all(&mut self, name: &str) {
        match self {
            Self::List(list) => list.iter_mut().for_each(|value| value.remove_all(name)),
            Self::Map(map) => {
                map.remove(name);
                map.values_mut().for_each(|value| value.remove_all(name));
            }
            _ => {}
        }
    }

    /// Keeps the elements that pass a test, in the lists at any depth.
    pub fn retain_elements(&mut self, test: &impl Fn(&Value) -> bool) {
        match self {
            Self::List(list) => {
                list.retain(test);
                list.iter_mut().for_each(|value| value.retain_elements(test));
            }
            Self::Map(map) => map.values_mut().for_each(|value| value.retain_elements(test)),
            _ => {}
        }
    }

    /// Whether a list would come back the same from a set, which the backends here give in the order of its text.
    pub fn reads_back_from_a_set(&self) -> bool {
        self.as_list().windows(2).all(|pair| matches!(pair, [Self::Text(first), Self::Text(second)] if first < second))
    }

    /// What a read shows of a stored value: a double loses its further digits.
    pub fn as_read(&self) -> Self {
        let mut value = self.clone();
        value.change_scalars(&mut |scalar| {
            if let Self::Double(number) = scalar {
                *number = number.rounded();
            }
        });
        value
    }
}

/// The map under `name`, which is created if it is missing.
pub fn child(map: &mut Map, name: Name) -> &mut Map {
    match map.entry(name).or_insert_with(|| Value::Map(Map::new())) {
        Value::Map(child) => child,
        other => panic!("`{name}` is {other}, not a map"),
    }
}

pub fn rfc3339(nanoseconds: i64) -> String {
    DateTime::from_timestamp_nanos(nanoseconds).to_rfc3339_opts(SecondsFormat::AutoSi, true)
}

impl fmt::Display for Value {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Bool(flag) => write!(out, "{flag}"),
            Self::Int(number) => write!(out, "{number}"),
            Self::Double(number) => write!(out, "{number}"),
            Self::Text(text) => write!(out, "'{text}'"),
            Self::Time(time) if *time == *NOW => write!(out, "now"),
            Self::Time(time) => write!(out, "'{}'", rfc3339(*time)),
            Self::List(list) => write!(out, "[{}]", join(list, ", ")),
            Self::Map(map) => {
                write!(out, "{{{}}}", join(map.iter().map(|(name, value)| format!("{name}: {value}")), ", "))
            }
        }
    }
}

pub fn join(parts: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    Vec::from_iter(parts.into_iter().map(|part| part.to_string())).join(separator)
}
