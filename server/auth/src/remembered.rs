//! Values by token, in bounded memory. Every call looks one up, so a hit writes nothing down.
//!
//! New entries fill a young generation. When that is full it becomes the old one, whose entries are forgotten at the
//! next such turn unless they were used in between.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use parking_lot::RwLock;

pub(super) struct Remembered<T> {
    generations: RwLock<Generations<T>>,
    generation_bytes: usize,
}

/// Each value with its weight.
type Generation<T> = HashMap<Box<str>, (Arc<T>, usize), foldhash::fast::RandomState>;

struct Generations<T> {
    young: Generation<T>,
    young_bytes: usize,
    old: Generation<T>,
}

impl<T> Remembered<T> {
    pub fn new(max_bytes: usize) -> Self {
        let generations = Generations { young: Generation::default(), young_bytes: 0, old: Generation::default() };
        Self { generations: RwLock::new(generations), generation_bytes: max_bytes / 2 }
    }

    pub fn get(&self, token: &str) -> Option<Arc<T>> {
        let generations = self.generations.read();
        if let Some((value, _)) = generations.young.get(token) {
            return Some(value.clone());
        }
        let (value, bytes) = generations.old.get(token)?.clone();
        drop(generations);
        self.insert(token, value.clone(), bytes);
        Some(value)
    }

    pub fn insert(&self, token: &str, value: Arc<T>, bytes: usize) {
        let mut generations = self.generations.write();
        let mut forgotten = None;
        if generations.young_bytes + bytes > self.generation_bytes {
            let young = mem::take(&mut generations.young);
            forgotten = Some(mem::replace(&mut generations.old, young));
            generations.young_bytes = 0;
        }
        let replaced = generations.young.insert(token.into(), (value, bytes)).map_or(0, |(_, bytes)| bytes);
        generations.young_bytes = generations.young_bytes + bytes - replaced;
        // Freeing a generation takes milliseconds, which other calls need not wait for.
        drop(generations);
        drop(forgotten);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_in_use_outlasts_a_flood_that_stays_within_the_bound() {
        let (remembered, flood) = (Remembered::new(100), Arc::new(0));
        remembered.insert("in use", Arc::new(1), 10);
        for number in 0..1000 {
            remembered.insert(&number.to_string(), flood.clone(), 10);
            assert_eq!(remembered.get("in use").as_deref(), Some(&1));
            assert!(Arc::strong_count(&flood) <= 10);
        }
        assert_eq!(remembered.get("0"), None);
    }
}
