//! Fuzz targets for what Leadkey parses itself. Each takes any bytes, and panics where a property fails.

#![allow(clippy::unwrap_used)]

mod backups;
mod calls;
mod engine;
mod files;
mod input;
mod keys;
mod numbers;
mod protos;
mod requests;
mod schemas;
mod stage;
mod tokens;

#[derive(Clone, Copy)]
pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    pub seeds: fn() -> Vec<Vec<u8>>,
}

macro_rules! targets {
    ($($name:ident),*) => {
        pub const TARGETS: [Target; 8] = [$(Target { name: stringify!($name), run: $name::run, seeds: $name::seeds }),*];

        #[cfg(test)]
        mod holds_on_seeds_and_their_mutations {
            $(#[test] fn $name() { super::sample(crate::$name::run, &crate::$name::seeds()) })*
        }
    };
}

targets!(numbers, keys, schemas, calls, tokens, files, engine, backups);

#[cfg(test)]
fn sample(run: fn(&[u8]), seeds: &[Vec<u8>]) {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..12 {
        let mut bytes = random.choice(seeds).unwrap().clone();
        run(&bytes);
        let at = random.usize(..bytes.len());
        bytes[at] = random.u8(..);
        run(&bytes);
    }
}
