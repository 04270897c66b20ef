//! An item must behave as an ordered map, whatever its names have in common.

use std::collections::BTreeMap;

use leadkey_store::{Item, Value};

/// Names of every length around the eight bytes that are compared first, with shared starts and NULs.
fn name(random: &mut fastrand::Rng) -> String {
    let shared = &"abcdefghij"[..random.usize(..=10)];
    shared.chars().chain((0..random.usize(..3)).map(|_| ['\0', 'a', 'z', 'é'][random.usize(..4)])).collect()
}

#[test]
fn an_item_agrees_with_an_ordered_map() {
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let given = Vec::from_iter((0..random.i64(0..60)).map(|at| (name(&mut random), Value::from(at))));
        let (mut item, mut map) = (Item::from_iter(given.clone()), BTreeMap::from_iter(given));
        for at in 0..40 {
            let name = name(&mut random);
            assert_eq!(item.get(&name), map.get(&name), "seed {seed}, {name:?}");
            if random.bool() {
                assert_eq!(item.remove(&name), map.remove(&name), "seed {seed}, {name:?}");
            } else {
                item.insert(name.as_str(), at.into());
                map.insert(name, at.into());
            }
        }
        assert!(item.iter().map(|(name, it)| (name.as_str(), it)).eq(map.iter().map(|(name, it)| (name.as_str(), it))));
    }
}
