//! The traffic file: how large the items are, how often each method is called, and what things cost.

use std::collections::BTreeMap;

use leadkey_budget::Amount;
use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::prices::Overrides;

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Traffic {
    /// The busiest rate, as a multiple of the mean. Provisioned capacity has to cover it.
    pub peak: Amount,
    /// How much of provisioned capacity the peak may use.
    pub utilisation: Share,
    pub entities: BTreeMap<String, Items>,
    pub methods: BTreeMap<String, Calls>,
    pub prices: Overrides,
}

impl Default for Traffic {
    fn default() -> Self {
        let (entities, methods, prices) = Default::default();
        Self { peak: Amount(1.0), utilisation: Share(0.7), entities, methods, prices }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Items {
    /// As DynamoDB counts it: names, values and keys. Its absence is reported with the other mistakes.
    pub size: Option<Size>,
    /// How many are stored.
    pub count: Option<Amount>,
    /// The sizes of some fields. The others share what is left.
    pub fields: BTreeMap<String, Size>,
    /// For sparse indexes, the share of the items that each stores.
    pub indexed: BTreeMap<String, Share>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Calls {
    pub per_second: Option<Amount>,
    pub per_day: Option<Amount>,
    /// That a list reads, that a search returns, or in a `for_each`.
    pub items: Option<u32>,
    pub page_size: Option<u32>,
    pub cache_hits: Option<Share>,
    /// The fields that an update or a put changes.
    pub sets: Option<Vec<String>>,
    /// Of puts and upserts, those that create their item.
    pub new_items: Option<Share>,
    pub idempotency_keys: Option<Share>,
    /// What DynamoDB bills one search for.
    pub searched: Option<Size>,
}

#[derive(Clone, Copy)]
pub struct Share(pub f64);

impl<'de> Deserialize<'de> for Share {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match f64::deserialize(input)? {
            share @ 0.0..=1.0 => Ok(Self(share)),
            other => Err(D::Error::custom(format!("expected a share from 0 to 1, such as 0.9, found {other}"))),
        }
    }
}

/// In bytes.
#[derive(Clone, Copy)]
pub struct Size(pub usize);

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a size: a whole number of bytes, or text such as \"6 KB\"")]
        enum Written {
            Bytes(u32),
            Text(String),
        }
        let text = match Written::deserialize(input)? {
            Written::Bytes(bytes) => return Ok(Self(bytes as usize)),
            Written::Text(text) => text,
        };
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let power = ["B", "KB", "MB", "GB"].iter().position(|known| known.eq_ignore_ascii_case(unit.trim()));
        match number.trim().parse::<f64>().ok().filter(|number| *number >= 0.0).zip(power) {
            Some((number, power)) => Ok(Self((number * 1024f64.powi(power as i32)).ceil() as usize)),
            None => Err(D::Error::custom(format!("`{text}` is not a size such as \"600 B\", \"1.5 KB\" or \"2 MB\""))),
        }
    }
}
