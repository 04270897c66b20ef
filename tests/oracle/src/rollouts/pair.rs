//! Pairs of schemas from seeds, and what `docs/schema-changes.md` says of going from one to the other.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::version::Feature::{self, *};
use super::version::{ADDITIONS, FIELD_MOVES, INDEX_MOVES, TABLE_MOVES, Version};
use crate::generate::{chance, pick};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Side {
    Old,
    New,
}

#[derive(Debug, Clone)]
pub struct Pair {
    pub old: Version,
    pub new: Version,
}

/// A schema that must not start until it is accepted.
pub struct Break {
    pub version: Version,
    /// Such as `orphans-items`. Each is about the entity `Item`.
    pub kind: &'static str,
}

impl Pair {
    /// A base schema, and one to three changes. Unless the first is given, seeds take the features in turn.
    pub fn generate(seed: u64, first: Option<Feature>, rng: &mut Rng) -> Self {
        let all = [&ADDITIONS[..], &FIELD_MOVES, &TABLE_MOVES, &INDEX_MOVES].concat();
        let mut changes = BTreeSet::from([first.unwrap_or(all[seed as usize % all.len()])]);
        for _ in 0..rng.usize(..3) {
            changes.insert(pick(rng, &all));
        }
        let mut features = BTreeSet::from_iter(all.iter().copied().filter(|_| chance(rng, 45)));
        features.retain(|feature| !changes.contains(feature));
        let old = Version {
            has_tenant_field: !features.contains(&TableTenant) || chance(rng, 20),
            features,
            formerly: BTreeSet::new(),
            shards: pick(rng, &[[1, 3], [2, 5], [2, 4], [4, 2], [3, 1]]),
            leaves_defaults: rng.bool(),
        };
        let formerly = &changes - &BTreeSet::from(ADDITIONS);
        Self { new: Version { features: &old.features | &changes, formerly, ..old.clone() }, old }
    }

    /// The rollout that removes `formerly`, if the new schema has any.
    pub fn clean_up(&self) -> Option<Self> {
        let new = Version { formerly: BTreeSet::new(), ..self.new.clone() };
        (new != self.new).then(|| Self { old: self.new.clone(), new })
    }

    pub fn version(&self, side: Side) -> &Version {
        if side == Side::Old { &self.old } else { &self.new }
    }

    pub fn changes(&self) -> BTreeSet<Feature> {
        &self.new.features - &self.old.features
    }

    pub fn adds(&self, feature: Feature) -> bool {
        self.new.has(feature) && !self.old.has(feature)
    }

    pub fn needs_backfill(&self) -> bool {
        self.adds(ColourIndex) || self.adds(UniqueEmail) || !self.new.formerly.is_empty()
    }

    /// Whether the old schema could orphan or expose what the new one stores once nothing holds it back.
    pub fn is_one_way(&self) -> bool {
        self.changes().iter().any(|feature| !matches!(feature, ColourIndex | UniqueEmail))
    }

    /// Changes that are breaks at every moment of the rollout.
    pub fn breaks(&self) -> Vec<Break> {
        let of_item = |version, kind| Break { version, kind };
        let mut breaks = vec![
            of_item(self.new.with(OtherKey), "orphans-items"),
            of_item(self.new.with(OtherAttribute), "orphans-items"),
            of_item(self.new.with(OpenSecret), "exposes-items"),
            of_item(self.new.with(OwnersOnNewIndex), "stale-index"),
        ];
        for feature in [DeleteTime, ExpireTime].into_iter().filter(|feature| self.old.has(*feature)) {
            breaks.push(of_item(self.new.without(feature), "exposes-items"));
        }
        breaks
    }
}
